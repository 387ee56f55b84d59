"""Collinear and wide problems."""

import numpy as np
import pytest
from exact import exact_least_norm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq


def deficient_fit(*arguments, **options):
    with pytest.warns(lsq.RankWarning) as caught:
        fit = lsq.fit(*arguments, **options)
    assert caught[0].filename == __file__
    return fit


@given(st.integers(3, 400), st.integers(3, 40), st.integers(1, 30), st.booleans(), st.booleans())
def test_slopes_have_the_least_norm(kernel_set, n, p, rank, intercept, weighted):
    rng = np.random.default_rng([n, p])
    rank = min(rank, p - 1, n - intercept)
    X = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, p)) + 3 * intercept
    y, w = rng.standard_normal(n), rng.uniform(1, 4, n) if weighted else np.ones(n)
    fit = deficient_fit(X, y, intercept=intercept, weights=w)
    centre, level = (np.average(a, axis=0, weights=w) * intercept for a in (X, y))
    roots = np.sqrt(w)
    slopes = np.linalg.pinv((X - centre) * roots[:, None], rtol=1e-10) @ ((y - level) * roots)
    assert fit.rank == rank + intercept
    assert_allclose(fit.coef[int(intercept) :], slopes, atol=1e-9 * np.abs(slopes).max())
    assert fit.intercept == pytest.approx(level - centre @ slopes, rel=1e-8, abs=1e-9)
    assert fit.rss == pytest.approx(w @ fit.residuals(X, y) ** 2, abs=1e-9)


@pytest.mark.parametrize("unit", [1, 1e-100, 1e100])
def test_only_the_undetermined_coefficients_lose_their_errors(unit):
    a, b, c, y = np.random.default_rng(0).standard_normal((4, 200))
    with pytest.warns(lsq.RankWarning, match="determine x0, x3;"):
        fit = lsq.fit(np.column_stack([a, b * unit, c, 2 * a]), y)
    reduced = lsq.fit(np.column_stack([a, b * unit, c]), y)
    assert_array_equal(np.isnan(fit.stderr), [False, True, False, False, True])
    assert_allclose(fit.stderr[[0, 2, 3]], reduced.stderr[[0, 2, 3]], rtol=1e-12)
    assert_allclose(fit.coef[[0, 2, 3]], reduced.coef[[0, 2, 3]], rtol=1e-12)
    assert_allclose(fit.coef[[1, 4]], reduced.coef[1] * np.array([0.2, 0.4]), rtol=1e-12)
    assert (fit.dof, fit.cond) == (reduced.dof, np.inf)
    assert fit.r2 == pytest.approx(reduced.r2, rel=1e-10)


@given(st.lists(st.integers(-120, 120), min_size=5, max_size=5))
def test_units_do_not_change_the_predictions(exponents):
    a, b, c, y = np.random.default_rng(0).integers(-50, 50, (4, 80)).astype(float)
    X = np.column_stack([a, b, a + b, c, 3 * c])
    scaled = X * 10.0 ** np.array(exponents)
    fit = deficient_fit(scaled, y)
    assert fit.rank == 4
    assert_allclose(fit(scaled), lsq.fit(X[:, [0, 1, 3]], y)(X[:, [0, 1, 3]]), atol=1e-11)


def test_a_dependency_that_rounding_blurs():
    celsius, y = np.random.default_rng(0).uniform(15, 16, (2, 500))
    fit = deficient_fit(np.column_stack([celsius, celsius + 273.15]), y)
    assert_allclose(fit.coef[1:], lsq.fit(celsius, y).coef[1] / 2, rtol=1e-9)
    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("value", [0, 0.1, 7e12])
def test_a_constant_column(value):
    x = np.arange(30.0)
    fit = deficient_fit(np.column_stack([np.full(30, value), x]), 1 + 2 * x + x % 2)
    assert_allclose(fit.coef[[0, 2]], lsq.fit(x, 1 + 2 * x + x % 2).coef, rtol=1e-13)
    assert fit.coef[1] == 0
    assert_array_equal(np.isnan(fit.stderr), [value != 0, True, False])


def test_a_single_row():
    fit = deficient_fit([[2.0, 3.0]], [5.0])
    assert_array_equal(fit.coef, [5, 0, 0])


def test_very_wide_with_several_targets_and_a_gap():
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((12, 30_000)), rng.standard_normal((12, 2))
    X[0, 5] = np.nan
    fits = deficient_fit(X, Y, missing="drop")
    assert_allclose(fits(X[1:]), Y[1:], atol=1e-12)
    assert_array_equal(fits.dof, [0, 0])


@pytest.mark.parametrize("bits", [0, 8, 40, 150, 450, 900])
@pytest.mark.parametrize("seed", range(12))
def test_least_norm_in_any_units(kernel_set, seed, bits):
    rng = np.random.default_rng([seed, bits])
    rank = rng.integers(1, 7)
    n, p = rank + rng.integers(0, 20), rank + rng.integers(1, 9)
    left = rng.integers(-9, 10, (n, rank)) + 40.0 * np.eye(n, rank)
    shares = rng.integers(-3, 4, (rank, p - rank)) * (rng.random((rank, p - rank)) < 0.6)
    right = rng.permutation(np.c_[np.eye(rank), shares], axis=1)
    right *= 2.0 ** rng.integers(-bits, bits + 1, p)
    X, y = left @ right, rng.standard_normal(n)
    expected = exact_least_norm(left, right, y)
    for found in deficient_fit(X, y, intercept=False).coef, lsq.linalg.lstsq(X, y)[0]:
        assert_allclose(found, expected, rtol=0, atol=1e-12 * np.abs(expected).max())
        assert_allclose(X @ found, X @ expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("low", "high"), [(100, 110), (1, 2), (0, 1000), (0, 0.01)])
@pytest.mark.parametrize(("n", "degree"), [(60, 25), (15, 20), (2000, 25), (60, 40)])
def test_raw_powers_predict_what_the_fit_reports(kernel_set, low, high, n, degree):
    rng = np.random.default_rng(n)
    t, group = rng.random(n), np.arange(n) % 3
    X = np.c_[np.eye(3)[group], (low + (high - low) * t)[:, None] ** np.arange(1, degree + 1)]
    y = np.sin(3 * t) + group + 0.1 * rng.standard_normal(n)
    fit = deficient_fit(X, y)
    assert np.sum(fit.residuals(X, y) ** 2) == pytest.approx(fit.rss, abs=1e-3 * n * y.var())
    assert fit.r2 > 0.98
    assert np.std(X @ lsq.linalg.lstsq(X, y)[0] - y) < 0.12


@pytest.mark.parametrize("closeness", [1e-4, 1e-7, 1e-10])
def test_a_copy_of_an_ill_conditioned_column(closeness):
    a, b, c, y = np.random.default_rng(0).standard_normal((4, 100))
    X = np.c_[a, a + closeness * b, c]
    reduced, fit = lsq.fit(X, y), deficient_fit(np.c_[X, a], y)
    assert_allclose(fit(np.c_[X, a]), reduced(X), atol=1e-14 / closeness)
    assert_allclose(fit.coef[[1, 4]], reduced.coef[1] / 2, rtol=1e-3)
