"""Fits with many terms or many targets, whose work is matrix products."""

from decimal import Decimal, localcontext
from functools import cache, partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

import lsqcore as lsq
from lsqcore import linalg

as_decimals = np.vectorize(Decimal, [object])


def solve_precisely(gram, sides):
    rows = np.column_stack([gram, sides])
    for i in range(len(rows)):
        top = rows[i, i:] / rows[i, i]
        rows[:, i:] -= np.outer(rows[:, i], top)
        rows[i, i:] = top
    return rows[:, len(rows) :]


def precise_fit(A, y, weights):
    """The coefficients, their errors and the residual sum, in 80 digits."""
    with localcontext(prec=80):
        A, y, w = map(as_decimals, (A, y, weights))
        n, p = A.shape
        found = solve_precisely(A.T * w @ A, np.c_[A.T * w @ y, as_decimals(np.eye(p))])
        rss = w @ (y - A @ found[:, 0]) ** 2
        variances = (found[:, 1:].diagonal() * rss / (n - p)).astype(float)
        return found[:, 0].astype(float), np.sqrt(variances), float(rss)


def conditioned(rng, n, p, condition):
    left, right = (np.linalg.qr(rng.standard_normal((rows, p)))[0] for rows in (n, p))
    return left * np.geomspace(1, 1 / condition, p) @ right * np.sqrt(n)


@cache
def problem(n, condition, noise, intercept):
    rng = np.random.default_rng([n, int(np.log10(condition))])
    X = (conditioned(rng, n, 50, condition) + intercept / 3) * 2.0 ** rng.integers(-30, 30, 50)
    y = 1e3 * intercept + X @ (rng.normal(size=50) / np.abs(X).max(0)) + noise * rng.normal(size=n)
    weights = rng.uniform(0.1, 10, n) if intercept else np.ones(n)
    return X, y, weights, precise_fit(np.c_[np.ones((n, int(intercept))), X], y, weights)


@pytest.mark.parametrize("condition", [30, 200, 1e4, 1e7, 1e8, 1e10, 1e12])
@pytest.mark.parametrize(("n", "noise", "intercept"), [(55, 1, False), (300, 1e-6, True)])
def test_against_80_digits(n, noise, intercept, condition, kernel_set):
    X, y, weights, (coef, stderr, rss) = problem(n, condition, noise, intercept)
    fit = lsq.fit(X, y, intercept=intercept, weights=weights if intercept else None)
    # A thousandth of what the rounding of X alone could do, once that is over 1e-13.
    allowed = max(1e-13, 2e-19 * condition)
    sizes = np.r_[[1] * intercept, np.abs(X).max(0)]
    assert np.linalg.norm((fit.coef - coef) * sizes) <= allowed * np.linalg.norm(coef * sizes)
    assert_allclose(fit.stderr, stderr, rtol=allowed)
    assert_allclose(fit.rss, rss, rtol=allowed)
    centre = np.average(y, weights=weights) if intercept else 0
    assert_allclose(fit.r2, 1 - rss / (weights @ (y - centre) ** 2), rtol=1e-13)


@pytest.mark.parametrize("condition", [1, 1e5, 1e9])
def test_a_collinear_column_is_still_found(condition):
    rng = np.random.default_rng(0)
    X = conditioned(rng, 200, 60, condition)
    X[:, 40] = X[:, 3] - X[:, 7]
    with pytest.warns(lsq.RankWarning):
        assert lsq.fit(X, rng.normal(size=200)).rank == 60


@pytest.mark.parametrize("condition", [100, 1e9])
def test_threads_within_a_tile_change_no_bit(condition):
    rng = np.random.default_rng(0)
    X, y = conditioned(rng, 340, 301, condition), rng.normal(size=340)
    with threadpool_limits(1):
        alone = lsq.fit(X, y)
    shared = lsq.fit(X, y)
    assert_array_equal(shared.coef, alone.coef)
    assert_array_equal(shared.stderr, alone.stderr)
    reference = np.linalg.lstsq(np.c_[np.ones(340), X], y)[0]
    assert_allclose(shared.coef, reference, atol=1e-13 * condition * np.abs(reference).max())


@pytest.mark.parametrize("condition", [30, 200, 1e4])
def test_lstsq_of_a_nearly_square_matrix(condition, kernel_set):
    X, y, _, (coef, _, rss) = problem(55, condition, 1, False)
    x, residuals, _, values = linalg.lstsq(X, y)
    sizes = np.abs(X).max(0)
    assert np.linalg.norm((x - coef) * sizes) <= 1e-13 * np.linalg.norm(coef * sizes)
    assert_allclose(residuals, rss, rtol=1e-13)
    assert_allclose(values, np.linalg.svdvals(X), atol=1e-13 * values[0])


@pytest.mark.parametrize("shape", [(3, 7), (20, 300)])
@pytest.mark.parametrize("condition", [1, 1e3, 1e8])
@pytest.mark.parametrize("unit", [1, 1e7])
def test_wide_lstsq_keeps_every_digit(shape, condition, unit, kernel_set):
    rng = np.random.default_rng(1)
    a, b = conditioned(rng, *shape[::-1], condition).T, rng.normal(size=(shape[0], 2))
    a[:, 1] *= unit if condition == 1 else 1
    with localcontext(prec=80):
        rows = as_decimals(a)
        expected = (rows.T @ solve_precisely(rows @ rows.T, as_decimals(b))).astype(float)
    x, _, rank, values = linalg.lstsq(a, b)
    assert rank == shape[0]
    assert_allclose(x, expected, rtol=1e-12)
    assert_allclose(values, np.linalg.svdvals(a), atol=1e-13 * values[0])


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("noise", [1, 1e-9])
def test_sparse_rows_as_they_lie(intercept, noise):
    rng = np.random.default_rng(3)
    dense = rng.normal(size=(6000, 120)) * (rng.random((6000, 120)) < 0.05)
    dense[:, 0], dense[:, 1] = 1e6 * intercept + rng.normal(size=6000), dense[:, 1] * 1e150
    y = dense[:, 2:] @ rng.normal(size=118) + 5 * intercept + noise * rng.normal(size=6000)
    options = {"intercept": intercept, "weights": rng.uniform(0, 2, 6000).round(1)}
    X = sparse.csr_array(dense)
    halves = (np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr)
    expected = lsq.fit(dense, y, **options)
    for held in X, X.tocsc(), sparse.csr_array(halves, X.shape):
        fit = lsq.fit(held, y, **options)
        assert (np.abs(fit.coef - expected.coef) <= 1e-13 / noise * 100 * expected.stderr).all()
        assert_allclose(fit.stderr, expected.stderr, rtol=max(1e-12, 1e-15 / noise))
        assert_allclose(fit.r2, expected.r2, rtol=1e-13)


@pytest.mark.parametrize("shape", [(60, 5), (600, 70)])
@pytest.mark.parametrize("intercept", [False, True])
def test_very_many_series_equal_a_few(kernel_set, shape, intercept):
    rng = np.random.default_rng(4)
    X = rng.normal(size=shape) + intercept
    Y = X @ rng.normal(size=(shape[1], 401)) + 1e3 * intercept
    Y += rng.normal(size=Y.shape) * np.geomspace(1e-3, 100, 401)
    options = {"intercept": intercept, "weights": rng.uniform(0.5, 2, len(X))}
    for call in lsq.fit, partial(lsq.ridge, alpha=3.0):
        many, few = (call(X, targets, **options) for targets in (Y, Y[:, ::100]))
        assert_allclose(many.coef[::100], few.coef, rtol=1e-13, atol=1e-12)
        assert_allclose(many.rss[::100], few.rss, rtol=1e-10)
        assert_allclose(many.r2[::100], few.r2, atol=1e-13)
        assert_allclose(many(X[:37])[:, ::100], few(X[:37]), rtol=1e-13, atol=1e-11)
