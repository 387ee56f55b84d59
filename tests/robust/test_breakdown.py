"""Tukey's loss with up to 40% of bad rows, and scales that would collapse."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq
from lsqcore.basis import BSpline

each_loss = pytest.mark.parametrize("loss", ["huber", "tukey"])


def line(n=100):
    k = np.arange(float(n))
    return k, 1 + 2 * k + np.random.default_rng(0).normal(size=n)


def assert_ignores(fit, bad, clean):
    """The bad rows have no weight, and the fit is within the errors of that of the others."""
    assert not fit.weights[bad].any()
    assert (np.abs(fit.coef - clean.coef) < 3 * clean.stderr).all()
    assert_allclose(fit.stderr, clean.stderr, rtol=0.6)


@pytest.mark.parametrize("fault", ["stuck", "raised", "typo", "huge typo"])
def test_a_line_with_faults(fault, kernel_set):
    x, y = line()
    bad = {"stuck": x >= 80, "raised": x % 20 < 7}.get(fault, x == 17)
    clean = lsq.fit(x[~bad], y[~bad])
    if "typo" in fault:
        x[bad] = 9999 if fault == "typo" else 1e13
    else:
        y[bad] = 0 if fault == "stuck" else y[bad] + 500
    assert_ignores(lsq.fit(x, y, loss="tukey"), bad, clean)
    assert_ignores(lsq.polyfit(x, y, 1, loss="tukey"), bad, clean)


def test_published_outliers(reference_data):
    stars = pd.read_csv(reference_data / "published" / "starsCYG.csv").iloc[:, -2:]
    fit = lsq.fit(stars.iloc[:, 0], stars.iloc[:, 1], loss="tukey")
    assert_array_equal(np.flatnonzero(fit.weights < 0.05) + 1, [11, 20, 30, 34])
    assert_array_equal(np.sort(np.argsort(fit.weights)[:6]) + 1, [7, 9, 11, 20, 30, 34])
    hbk = pd.read_csv(reference_data / "published" / "hbk.csv").iloc[:, -4:]
    fit = lsq.fit(hbk.iloc[:, :3], hbk.iloc[:, 3], loss="tukey")
    assert_array_equal(np.flatnonzero(fit.weights == 0), range(10))
    assert fit.weights[10:].min() > 0.7


def spoil(X, y, kind, rng):
    bad = np.arange(len(y)) < 0.4 * len(y)
    bad = X[:, 0] > np.quantile(X[:, 0], 0.6) if kind == "one end" else rng.permutation(bad)
    if kind in ("raised", "one end"):
        y[bad] += 200
    elif kind == "scattered":
        X[bad] += rng.choice([-1, 1], (bad.sum(), 1)) * 30
        y[bad] = -1000
    else:
        X[bad] = 20 + 0.1 * X[bad]
        y[bad] = rng.normal(size=bad.sum())
    return bad


@given(
    st.integers(0, 10**6),
    st.sampled_from([(60, 1), (150, 3), (400, 8), (3000, 2), (3000, 20)]),
    st.sampled_from(["raised", "one end", "scattered", "cluster"]),
)
def test_two_rows_in_five_may_be_bad(seed, shape, kind):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape)
    y = 3 + X @ rng.uniform(1, 3, shape[1]) + rng.normal(size=shape[0])
    bad = spoil(X, y, kind, rng)
    assert_ignores(lsq.fit(X, y, loss="tukey"), bad, lsq.fit(X[~bad], y[~bad]))


@pytest.mark.parametrize(("n", "levels"), [(400, 5), (20_000, 60)])
@pytest.mark.parametrize("fault", ["y", "X"])
def test_every_category_keeps_its_rows(n, levels, fault):
    rng = np.random.default_rng(1)
    shares = 1 / np.arange(1, levels + 1) ** 1.3
    codes = rng.choice(levels, n, p=shares / shares.sum())
    X = pd.DataFrame({"x": rng.normal(size=n), "kind": pd.Categorical(codes)})
    y = 2 * X.x + 100 * rng.normal(size=levels)[codes] + rng.normal(size=n)
    bad = pd.Series(codes).groupby(codes).cumcount().to_numpy() % 10 < 3
    clean = lsq.fit(X[~bad], y[~bad])
    if fault == "y":
        y[bad] += 60
    else:
        X.loc[bad, "x"] += 50
    assert_ignores(lsq.fit(X, y, loss="tukey"), bad, clean)


def test_good_rows_are_kept_however_far_or_few():
    rng = np.random.default_rng(2)
    x = np.append(rng.normal(size=70), rng.normal(1000, 1, 30))
    y = 1 + 2 * x + rng.normal(size=100)
    y[:15] += 50
    assert_array_equal(lsq.fit(x, y, loss="tukey").weights > 0.3, np.arange(100) >= 15)
    x = np.linspace(0, 10, 300)
    y = 50 * np.exp(-((x - 3) ** 2)) + rng.normal(size=300)
    assert lsq.fit(x, y, basis=BSpline(20), loss="tukey").weights.min() > 0.2


def test_the_start_depends_only_on_the_usable_rows():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(2000, 3))
    y = X.sum(axis=1) + rng.normal(size=2000)
    spoil(X, y, "cluster", rng)
    fit, order = lsq.fit(X, y, loss="tukey"), rng.permutation(2000)
    assert_array_equal(lsq.fit(X, y, loss="tukey").coef, fit.coef)
    assert_allclose(lsq.fit(X[order], y[order], loss="tukey").coef, fit.coef, atol=1e-8)
    padded = lsq.fit(
        X.repeat(2, axis=0), np.insert(y, range(2000), np.nan), loss="tukey", missing="drop"
    )
    assert_allclose(padded.coef, fit.coef, atol=1e-8)


def test_bounds_and_curves_survive_too():
    x, y = line()
    bad = x % 5 < 2
    clean = lsq.fit(x[~bad], y[~bad])
    y[bad] += 500
    assert_ignores(lsq.fit(x, y, loss="tukey", bounds=(-9, None)), bad, clean)
    curve = lsq.fit_curve(lambda x, a, b: a + b * x, x, y, [0, 1], loss="tukey")
    assert_allclose(curve.coef, clean.coef, rtol=0.05)


@each_loss
@pytest.mark.parametrize(("unit", "zero"), [(1, 0), (0.1, 273.15), (1e-9, -3e-9)])
def test_rounded_data_keeps_its_noise(loss, unit, zero):
    k = np.arange(1000.0)
    y = zero + unit * np.round(3 + 0.0004 * k + 0.3 * np.random.default_rng(0).normal(size=1000))
    plain = lsq.fit(k, y)
    y[5] = zero + 1234.567 * unit
    for fit in (
        lsq.fit(k, y, loss=loss),
        lsq.polyfit(k, np.column_stack([y, y]), 1, loss=loss)[1],
        lsq.fit_curve(lambda x, a, b: a + b * x, k, y, plain.coef, loss=loss),
    ):
        assert abs(fit.coef[1] - plain.coef[1]) < 1.5 * plain.stderr[1]
        assert_allclose(fit.stderr, plain.stderr, rtol=0.15)
        assert_allclose(fit.scale, unit / 1.345, rtol=1e-6)


@each_loss
def test_other_kinds_of_ties(loss):
    rng = np.random.default_rng(1)
    k = np.arange(400.0)
    on_a_slope = np.round(2 * k + 0.3 * rng.normal(size=400))
    counts, rain = rng.poisson(0.1 + k / 1000), (rng.random(400) < 0.3) * rng.exponential(5, 400)
    for y in on_a_slope, counts, rain:
        ratio = lsq.fit(k, y, loss=loss).stderr / lsq.fit(k, y).stderr
        assert_allclose(ratio, 1, atol=0.6)


@each_loss
@pytest.mark.parametrize("fault", [0, 9999, 65535.5])
def test_a_constant_with_faults_stays_exact_and_shows_no_slope(loss, fault):
    k = np.arange(500.0)
    fit = lsq.fit(k, np.where(k % 7 == 0, fault, 7.0), loss=loss)
    assert_allclose(fit.coef, [7, 0], atol=1e-12)
    assert fit.pvalues[1] > 0.05


@each_loss
@given(st.integers(0, 10**6), st.integers(4, 7))
def test_terms_that_could_fit_half_the_rows_give_no_certainty(loss, seed, n):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n, n - 3)), rng.normal(size=n)
    assert lsq.fit(X, y, loss=loss).scale > 1e-6
