"""smooth, beside SciPy's smoothing spline and the dense form of the same problem."""

import json
import pickle
import tracemalloc
import weakref
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline, make_smoothing_spline

import lsqcore as lsq


def wave(n=200, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n)
    return x, np.sin(x) + noise * rng.normal(size=n)


def dense(fit, x, y, weights, order):
    """The splines, their coefficients, the covariance at unit noise, and the effective terms."""
    knots = fit.knots
    splines = BSpline(np.pad(knots, 3, "edge"), np.eye(len(knots) + 2), 3)
    nodes, shares = np.polynomial.legendre.leggauss(3)
    half = np.diff(knots)[:, None] / 2
    penalty = splines((knots[:-1, None] + half * (1 + nodes)).ravel(), order)
    penalty *= np.sqrt(fit.alpha * half * shares).reshape(-1, 1)
    terms = splines(x) * np.sqrt(weights)[:, None]
    inverse = np.linalg.pinv(np.vstack([terms, penalty]))
    solver = inverse[:, : len(x)]
    return splines, solver @ (y * np.sqrt(weights)), inverse @ inverse.T, np.trace(solver @ terms)


@mock.patch("lsqcore._smoothing.results._LASTING_BEND", 0)  # which leaves Wahba's errors
@settings(max_examples=25)
@given(st.integers(0, 99), st.integers(1, 3), st.floats(-4, 4), st.sampled_from([None, 2, 9, 80]))
def test_it_solves_the_penalised_problem(seed, order, exponent, knots):
    x, y = wave(40, seed)
    x, weights = x.round(1), np.random.default_rng(seed).uniform(0.1, 5, 40)
    fit = lsq.smooth(x, y, alpha=10**exponent, order=order, knots=knots, weights=weights)
    splines, coef, cov, edf = dense(fit, x, y, weights, order)
    assert_allclose(fit.coef, coef, atol=1e-7)
    assert_allclose([fit.rank, fit.dof], [edf, 40 - edf], 1e-6)
    assert_allclose(fit.rss, weights @ (y - splines(x) @ coef) ** 2, 1e-6)
    cov *= fit.rss / fit.dof
    assert_allclose(fit.cov, cov, atol=1e-6 * cov.max())
    assert_allclose(fit.stderr, np.sqrt(cov.diagonal()), 1e-6)
    a, b = x.min() + 0.03, x.max() - 0.51
    for (value, error), row in (
        (fit.derivative(a, 0), splines(a)),
        (fit.derivative(b), splines(b, 1)),
        (fit.integral(b, a), splines.integrate(b, a)),
    ):
        assert_allclose([value, error], [row @ coef, np.sqrt(row @ cov @ row)], 1e-5, 1e-7)


@pytest.mark.parametrize("alpha", [1e-3, 1, 100])
def test_it_is_scipys_smoothing_spline(alpha):
    x = np.linspace(0, 10, 80)
    y = np.sin(x) + 0.1 * np.random.default_rng(0).normal(size=80)
    expected = make_smoothing_spline(x, y, lam=alpha)(x)
    assert_allclose(lsq.smooth(x, y, alpha=alpha, knots=x)(x), expected, atol=1e-9)
    assert_allclose(lsq.smooth(x, y, alpha=alpha)(x), expected, atol=2e-3)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_stiffest_fit_is_a_polynomial(order):
    x, y = wave(5000)
    fit, at = lsq.smooth(x, y, alpha=1e300, order=order), np.linspace(-5, 15, 9)
    assert_allclose(fit(at), lsq.polyfit(x, y, order - 1)(at), atol=1e-6)
    assert_allclose(fit.rank, order, 1e-5)


def test_the_weakest_penalty_interpolates():
    x, y = np.arange(20.0), wave(20)[1]
    fit = lsq.smooth(x, y, alpha=1e-300)
    assert_allclose(fit(x), y, atol=1e-8)
    at = np.linspace(0, 19, 100)
    assert_allclose(fit(at), lsq.smooth(x, y, alpha=1e-8)(at), atol=1e-3)


def test_a_chosen_penalty_is_as_good_as_scipys():
    x, errors = np.linspace(0, 10, 100), []
    for seed in range(4):
        y = np.sin(x) + 0.2 * np.random.default_rng(seed).normal(size=100)
        fits = lsq.smooth(x, y), make_smoothing_spline(x, y)
        errors.append([np.mean((fit(x) - np.sin(x)) ** 2) for fit in fits])
    ours, theirs = np.mean(errors, axis=0)
    assert ours < 1.1 * theirs


@pytest.mark.parametrize("loss", ["squared", "huber", "tukey"])
def test_bands_cover_the_truth(loss):
    x = wave(300)[0]
    noise = 0.2 * np.random.default_rng(1).normal(size=(2, 300, 60))
    truth = np.sin(x)[:, None]
    fits = lsq.smooth(x, truth + noise[0], loss=loss)
    low, high = fits.interval(x)
    assert 0.93 < np.mean((low < truth) & (truth < high)) < 0.99
    low, high = fits.interval(x, kind="prediction")
    assert 0.93 < np.mean((low < truth + noise[1]) & (truth + noise[1] < high)) < 0.97


def test_bands_hold_in_a_gap_and_past_the_ends():
    """On curves that wander as the penalty expects: with white noise for a second derivative."""
    rng, x = np.random.default_rng(0), np.linspace(0, 13, 521)
    truth = rng.normal(0, 0.004, (521, 1000)).cumsum(axis=0).cumsum(axis=0)
    kept, at = (abs(x - 5) > 2) & (x < 10), [60, 200, 520]
    y = truth + 0.1 * rng.normal(size=truth.shape)
    for alpha in (0.1 / 0.004) ** 2 * 0.025**3, "cv":
        low, high = lsq.smooth(x[kept], y[kept], alpha=alpha).interval(x[at])
        widths = np.median(high - low, axis=1)
        assert (widths[1:] > 8 * widths[0]).all()
        shares = np.mean((low < truth[at]) & (truth[at] < high), axis=1)
        assert 0.93 < shares.min() <= shares[0] < 0.98


def test_errors_hold_where_a_smooth_curve_goes_on_bending():
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 300)
    x, phases, at = x[abs(x - 5) > 2], rng.uniform(0, 7, 200), np.array([5, 10.5, 12])
    fits = lsq.smooth(x, np.sin(x[:, None] + phases) + 0.1 * rng.normal(size=(len(x), 200)))
    (low, high), truth = fits.interval(at), np.sin(at[:, None] + phases)
    assert np.mean((low < truth) & (truth < high), axis=1).min() > 0.93
    area, error = fits.integral(3, 7)
    assert np.mean(abs(area - np.cos(3 + phases) + np.cos(7 + phases)) < 2 * error) > 0.93
    slope, error = fits.derivative(10.5)
    assert np.mean(abs(slope - np.cos(10.5 + phases)) < 2 * error) > 0.93


def test_it_follows_the_seasons_of_the_co2_record():
    from statsmodels.datasets import co2

    record = co2.load_pandas().data.co2
    fit = lsq.smooth(record.index, record, missing="drop")
    assert fit.residual_std < 0.4  # a trend alone leaves 2
    may, october = fit(pd.to_datetime(["1990-05-15", "1990-10-01"]))
    assert 5 < may - october < 8
    assert "effective terms" in fit.summary()
    assert fit.knots[0] == record.index[0].timestamp()


@pytest.mark.parametrize("loss", ["squared", "tukey"])
@pytest.mark.parametrize(("a", "b"), [(1e-200, 1e200), (1e30, 1e-200), (-3, -7)])
def test_units_and_order_change_nothing(a, b, loss):
    x, y = wave()
    expected = lsq.smooth(x, y, loss=loss).interval(1.1 * x)
    low, high = np.array(lsq.smooth(a * x[::-1], b * y[::-1], loss=loss).interval(1.1 * a * x)) / b
    assert_allclose(np.sort([low, high], axis=0), expected, atol=1e-4)


def test_far_from_zero():
    x, y = wave()
    x = np.rint(x * 1e3)
    dates = np.datetime64("2026-01-01", "ns") + x.astype("m8[ns]")
    expected = lsq.smooth(x, y)(x)
    assert_allclose(lsq.smooth(x + 1e15, y + 1e8)(x + 1e15) - 1e8, expected, atol=1e-6)
    assert_allclose(lsq.smooth(dates, y)(dates), expected, atol=1e-6)


def test_repeats_are_weights():
    x, y = wave(50)
    counts = 1 + np.arange(50) % 3
    options = {"alpha": 0.5, "knots": np.arange(1.0, 10)}
    repeated = lsq.smooth(x.repeat(counts), y.repeat(counts), **options)
    assert_allclose(repeated.coef, lsq.smooth(x, y, weights=counts, **options).coef, 1e-10)


def test_known_errors_are_not_rescaled():
    x, y = wave()
    known, relative = (
        lsq.smooth(x, y, alpha=3, **noise) for noise in ({"sigma": 0.5}, {"weights": 4})
    )
    assert_allclose(known.stderr, relative.stderr / relative.residual_std)
    assert_allclose(known.chi2, np.sum(known.residuals(x, y) ** 2) * 4)


@pytest.mark.parametrize("alpha", [0.3, "cv"])
def test_every_kind_of_gap_is_left_out(alpha):
    x, y = wave()
    gaps = np.arange(200) % 7 == 0
    expected, holed = lsq.smooth(x[~gaps], y[~gaps], alpha=alpha), np.where(gaps, np.nan, y)
    for fit in (
        lsq.smooth(x, holed, alpha=alpha, missing="drop"),
        lsq.smooth(np.where(gaps, np.nan, x), y, alpha=alpha, missing="drop"),
        lsq.smooth(x, np.ma.masked_invalid(holed), alpha=alpha),
        lsq.smooth(x, holed, alpha=alpha, weights=1.0 * ~gaps),
    ):
        assert fit.nobs == expected.nobs
        assert_allclose(fit.interval(x), expected.interval(x), 1e-9)


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize(
    "options", [{"alpha": 0.3}, {}, {"loss": "tukey"}, {"alpha": 1, "asymmetry": 0.02}], ids=str
)
def test_each_member_is_its_single_fit(options, has_gaps, kernel_set):
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 120)
    Y = np.sin(x[:, None] * rng.uniform(0.2, 2, (6, 1, 3))) + 0.1 * rng.normal(size=(6, 120, 3))
    Y[:, 1:-1][rng.random((6, 118, 3)) < 0.1 * has_gaps] = np.nan
    fits = lsq.smooth(x, Y, axis=1, missing="drop", **options)
    assert fits(x).shape == Y.shape
    for i, j in (0, 0), (5, 2):
        alone = lsq.smooth(x, Y[i, :, j], missing="drop", **options)
        assert_allclose(np.array(fits.interval(x))[:, i, :, j], alone.interval(x), atol=0.01)
        assert_allclose(fits[i, j].integral(1, 5), np.array(fits.integral(1, 5))[:, i, j])
        assert_allclose(fits[i, j].stderr, fits.stderr[i, j])
        assert_allclose([fits.rank[i, j], fits.r2[i, j]], [alone.rank, alone.r2], 0.02)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_series_with_their_own_weights(order, kernel_set):
    rng, x = np.random.default_rng(0), wave(60)[0]
    Y, weights = 1e6 + rng.normal(size=(60, 35)), rng.choice([0, 0.5, 3], (60, 35))
    weights[x < 4, 3] = 0
    options, held = {"alpha": 0.1, "order": order, "knots": np.linspace(0, 10, 40)}, weakref.ref(Y)
    fits = lsq.smooth(x, Y, weights=weights, **options)
    singles = {i: lsq.smooth(x, Y[:, i], weights=weights[:, i], **options) for i in (0, 3, 31, 34)}
    weights[:] = 1
    del Y
    assert held() is None
    for i, alone in singles.items():
        assert_allclose(fits.coef[i] - 1e6, alone.coef - 1e6, atol=1e-7)
        for name in "stderr", "rank", "rss", "r2", "loglik":
            assert_allclose(getattr(fits, name)[i], getattr(alone, name), 1e-8)


@pytest.mark.parametrize("options", [{"alpha": 1}, {}, {"loss": "huber"}, {"asymmetry": 0.02}])
def test_a_member_without_points_gets_a_status(options):
    x, y = wave()
    Y = pd.DataFrame({"full": y, "empty": np.nan, "flat": 3.0})
    fits = lsq.smooth(x, Y, missing="drop", **options)
    assert_array_equal(fits.status, [0, lsq.Status.TOO_FEW_ROWS, 0])
    assert np.isnan(fits.member("empty").interval(x)).all()
    assert_allclose(fits.member("flat")(x), 3)
    assert "TOO_FEW_ROWS" in fits.summary()


def test_what_follows_a_fit():
    x, y = wave()
    fit = lsq.smooth(x, y)
    found = fit.diagnostics(x, y)
    assert_allclose(found.leverage.sum(), fit.rank)
    without = lsq.smooth(x[1:], y[1:], alpha=fit.alpha, knots=fit.knots)
    assert_allclose(fit.residuals(x, y)[0] / (1 - found.leverage[0]), y[0] - without(x[0]))
    root, error = fit.inverse(0, within=(2, 4))
    assert abs(root - np.pi) < 3 * error < 0.15
    assert lsq.compare(lsq.polyfit(x, y, 3), fit).aic.argmin() == 1
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["alpha"] == fit.alpha
    assert not any(hasattr(fit, name) for name in ("pvalues", "fvalue", "vif"))
    assert abs(np.log(fit.cv_alphas[fit.cv_errors.argmin()] / fit.alpha)) < 3


def test_a_cube_keeps_its_labels_through_a_pickle():
    x, y = wave()
    cube = xarray.DataArray([y, 2 * y], {"site": ["a", "b"], "t": x}, ("site", "t"))
    fits = lsq.smooth(cube.t, cube, axis="t", loss="huber")
    again = pickle.loads(pickle.dumps(fits))
    assert_array_equal(again.interval(x), fits.interval(x))
    assert again.weights.shape == (2, 200)
    assert_allclose(again.member("b")(x), 2 * fits.member("a")(x), atol=1e-6)
    assert again.to_xarray().alpha.sel(site="a") == fits.alpha[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"alpha": 0}, "alpha"),
        ({"alpha": "gcv"}, "'cv'"),
        ({"alpha": np.nan}, "alpha"),
        ({"order": 4}, "1, 2 or 3"),
        ({"order": 0}, "order"),
        ({"knots": 1}, "between 2"),
        ({"knots": [1, np.nan]}, "finite"),
        ({"asymmetry": 0.5}, "0.2 for peaks"),
        ({"asymmetry": 0.02, "loss": "huber"}, "itself a loss"),
        ({"x": [1, 1, 2, 2]}, "3 or more distinct"),
        ({"x": [1, 2, 3]}, "rows"),
        ({"x": [], "y": []}, "no .*rows"),
        ({"x": [1, 2, np.inf, 3]}, "row 2"),
        ({"y": [1, np.nan, 0, 1]}, "row 1"),
        ({"y": np.array([1, np.inf, 0, 1]), "alpha": 1}, "row 1"),
        ({"weights": [1, -1, 1, 1]}, "row 1"),
        ({"cov": "hc1"}, "cov"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lsq.smooth(**{"x": [0, 1, 2, 3], "y": [1, 0, 2, 1]} | arguments)


@given(st.integers(0, 999), st.integers(4, 60), st.integers(1, 3), st.floats(0, 8))
def test_bunched_points_keep_the_free_polynomial(seed, n, order, spread):
    rng = np.random.default_rng(seed)
    x = np.cumsum(10 ** rng.uniform(-spread, 0, n))
    y = 2 + (x / x[-1]) ** (order - 1)
    assert_allclose(lsq.smooth(x, y, order=order)(x), y, 1e-5)


def test_memory_grows_with_the_points():
    x, y = wave(100_000)
    tracemalloc.start()
    fit = lsq.smooth(x, y)
    fit.interval(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * x.nbytes
    assert abs(fit(x) - np.sin(x)).max() < 0.02


@pytest.mark.parametrize("n", [8, 12, 20])
def test_few_noisy_points_are_never_interpolated(n):
    x = np.linspace(0, 1, n)
    y = x[:, None] + np.random.default_rng(0).normal(0, 0.1, (n, 200))
    assert lsq.smooth(x, y).dof.min() > 0.5
