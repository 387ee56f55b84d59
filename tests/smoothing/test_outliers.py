"""Smoothers that set aside outliers, or the peaks of a spectrum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq

BASELINES = {
    "decay": lambda t: 10 * np.exp(-3 * t),
    "wave": lambda t: 5 + 3 * np.sin(9 * t),
    "hump": lambda t: 10 * np.exp(-(((t - 0.5) / 0.2) ** 2)),
    "line": lambda t: 3 * t,
}


def spectrum(n, baseline, noise, seed=0):
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, n)
    peaks = np.exp(-(((t[:, None] - rng.uniform(0.05, 0.95, 10)) / 0.004) ** 2) / 2)
    return t, baseline(t) + peaks @ rng.uniform(2, 10, 10) + noise * rng.normal(size=n)


@pytest.mark.parametrize("share", [0.05, 0.25, 0.38])
@pytest.mark.parametrize("seed", range(3))
def test_tukeys_loss_ignores_outliers(seed, share):
    rng = np.random.default_rng(seed)
    x, is_bad = rng.uniform(0, 10, 400), rng.random(400) < share
    y = np.sin(x) + 0.1 * rng.normal(size=400) + 8 * is_bad
    fit = lsq.smooth(x, y, loss="tukey")
    assert np.sqrt(np.mean((fit(x) - np.sin(x)) ** 2)) < 0.05
    assert (fit.weights[is_bad] == 0).all()
    assert np.median(fit.weights[~is_bad]) > 0.9


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_a_robust_fit_is_the_plain_fit_of_its_weights(loss):
    rng = np.random.default_rng(0)
    x, weights = rng.uniform(0, 10, 200), rng.uniform(1, 3, 200)
    y, options = np.sin(x) + 0.1 * rng.standard_t(2, 200), {"alpha": 1, "knots": np.arange(1, 10)}
    fit = lsq.smooth(x, y, loss=loss, weights=weights, **options)
    assert_allclose(fit(x), lsq.smooth(x, y, weights=weights * fit.weights, **options)(x), 0, 1e-8)
    sizes = abs(fit.residuals(x, y)) * np.sqrt(weights)
    assert_allclose(fit.scale, np.quantile(sizes, 0.5 + (fit.rank - 1) / 400) / 0.67449, 1e-3)


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_rounded_data_gives_no_certainty(loss):
    x = np.arange(1000.0)
    y = np.rint(3 + 0.0004 * x + 0.3 * np.random.default_rng(0).normal(size=1000))
    fit = lsq.smooth(x, y, loss=loss)
    low, high = fit.interval(x)
    assert (high - low).min() > 0.01
    assert fit(999) - fit(0) > 0.15


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_a_spike_on_an_exact_line(loss):
    x = np.arange(100.0)
    assert_allclose(lsq.smooth(x, 2 * x + 500 * (x == 40), loss=loss)(x), 2 * x, atol=1e-3)


@pytest.mark.parametrize("loss", ["huber", "tukey"])
@pytest.mark.parametrize("fill", [-1e8, 9.97e36, 1e300])
def test_a_fill_value_is_an_outlier_like_any_other(fill, loss):
    x = np.linspace(0, 10, 300)
    y, is_bad = np.sin(x) + 0.1 * np.random.default_rng(0).normal(size=300), x % 2 < 0.04
    fit, expected = (
        lsq.smooth(x, np.where(is_bad, value, y), loss=loss) for value in (fill, np.sign(fill) * 50)
    )
    assert_allclose(fit.interval(x), expected.interval(x), atol=0.01)
    assert fit.rmse > abs(fill) / 10


@pytest.mark.parametrize("loss", ["huber", "tukey"])
@pytest.mark.parametrize("n", [60, 400])
def test_outliers_at_the_ends(n, loss):
    x = np.linspace(0, 10, n)
    y = np.sin(x) + 0.1 * np.random.default_rng(0).normal(size=n) + 1000 * (x % 10 == 0)
    assert abs(lsq.smooth(x, y, loss=loss)(x) - np.sin(x)).max() < 0.6


@pytest.mark.parametrize("loss", ["huber", "tukey"])
@pytest.mark.parametrize(("n", "bad"), [(30, [0]), (30, [-1, -2]), (60, [-1, -2])])
def test_moderate_outliers_at_the_ends_of_few_points(n, bad, loss):
    x = np.linspace(0, 10, n)
    y = np.sin(x) + 0.1 * np.random.default_rng(0).normal(size=n)
    y[bad] += 3
    assert abs(lsq.smooth(x, y, loss=loss)(x) - np.sin(x)).max() < 0.6


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_a_steep_end_is_no_outlier(loss):
    x = np.linspace(0, 10, 100)
    y = 5 * np.exp(-3 * x) + 0.1 * np.random.default_rng(0).normal(size=100)
    assert abs(lsq.smooth(x, y, loss=loss)(x) - 5 * np.exp(-3 * x)).max() < 0.6
    assert abs(lsq.smooth(-x, y, loss=loss)(-x) - 5 * np.exp(-3 * x)).max() < 0.6


def test_a_steep_end_of_a_baseline_is_no_peak():
    for seed in range(4):
        t, y = spectrum(1000, lambda t: 10 * np.exp(-15 * t), 0.2, seed)
        misses = lsq.smooth(t, y, asymmetry=0.02)(t) - 10 * np.exp(-15 * t)
        assert np.sqrt(np.mean(misses**2)) < 0.2


def test_a_peak_is_no_outlier():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 400)
    peak = 5 * np.exp(-(((x - 0.5) / 0.02) ** 2))
    y = peak + 0.1 * rng.normal(size=400) + 5 * (rng.random(400) < 0.1)
    assert abs(lsq.smooth(x, y, loss="tukey")(x) - peak).max() < 0.5


@pytest.mark.parametrize("seed", range(24))
def test_the_weights_settle_on_awkward_data(seed):
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, 1, int(10 ** rng.uniform(0.8, 2.5)))
    y = [np.sin(10 * t), t > 0.5, np.exp(-(((t - 0.5) / 0.02) ** 2))][seed % 3]
    y = y + rng.choice([0, 1e-6, 0.3]) * rng.standard_t(2, len(t))
    options = {"order": rng.integers(1, 4), "weights": 10 ** rng.uniform(-2, 2, len(t))}
    fit = lsq.smooth(t, y, loss=["huber", "tukey"][seed % 2], **options)
    assert np.isfinite(fit.interval(t)).all()
    assert np.median(abs(fit.residuals(t, y))) < np.ptp(y) / 3 + 1e-12


@pytest.mark.parametrize("n", [1000, 10_000])
@pytest.mark.parametrize("name", BASELINES)
def test_it_finds_a_baseline_unaided(name, n):
    t, y = spectrum(n, BASELINES[name], 0.05)
    fit = lsq.smooth(t, y, asymmetry=0.02)
    assert np.sqrt(np.mean((fit(t) - BASELINES[name](t)) ** 2)) < 0.03
    assert_allclose(fit.scale, 0.05, 0.25)
    assert (fit.weights[y - BASELINES[name](t) > 1] == 0).all()
    assert_allclose(lsq.smooth(t, -y, asymmetry=0.98)(t), -fit(t), atol=1e-6)


@pytest.mark.parametrize("name", ["decay", "wave"])
def test_a_baseline_is_that_of_arpls(name, kernel_set):
    pybaselines = pytest.importorskip("pybaselines")
    y, x = spectrum(2003, BASELINES[name], 0.05)[1], np.arange(2003.0)
    expected = pybaselines.Baseline(x).arpls(y, lam=1e6)[0]
    assert_allclose(lsq.smooth(x, y, alpha=1e6, asymmetry=0.02)(x), expected, atol=0.01)
