import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lsqcore as lsq


def make(n, p, entries):
    rng = np.random.default_rng(0)
    at = rng.integers(0, n, entries), rng.integers(0, p, entries)
    X = sparse.csr_array((rng.normal(size=entries), at), (n, p))
    return X, 2 + X @ rng.normal(size=p) + rng.normal(size=n), rng.uniform(0.5, 2, n)


@pytest.mark.parametrize("shape", [(200, 6), (1500, 120)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("closeness", [1, 1e-6])
def test_tall_fit_has_every_statistic(shape, intercept, closeness):
    X, y, w = make(*shape, shape[0] * 3)
    X = X.toarray()
    X[:, 1], X[:, 2] = X[:, 0] + closeness * X[:, 1], 1e8 * X[:, 2]
    fit = lsq.fit(sparse.csr_array(X), y, weights=w, intercept=intercept)
    dense = lsq.fit(X, y, weights=w, intercept=intercept)
    for name in "coef", "stderr", "r2", "dof", "aic", "cond":
        assert_allclose(getattr(fit, name), getattr(dense, name), rtol=1e-10)
    assert_allclose(fit.interval(sparse.csr_array(X)), dense.interval(X), atol=1e-9)


@pytest.mark.parametrize("shape", [(20, 50), (150, 900)])
def test_wide_fit_has_the_least_norm(shape):
    X, y, w = make(*shape, shape[1] * 3)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.fit(X, y, weights=w)
    with pytest.warns(lsq.RankWarning):
        assert_allclose(fit.coef, lsq.fit(X.toarray(), y, weights=w).coef, atol=1e-9)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_formats(kind, dtype):
    X, y, _ = make(50, 4, 90)
    dense = (3 * X.toarray()).astype(dtype)
    X, expected = sparse.coo_matrix(dense).asformat(kind), lsq.fit(dense, y)
    assert_array_equal(lsq.fit(X, y).coef, expected.coef)
    assert_allclose(expected(X), expected(dense), rtol=1e-14)


def test_repeated_and_unsorted_entries_are_summed_and_left_as_they_were():
    X = sparse.csr_array(([1.0, 2, 3, 4, 5], [3, 0, 3, 2, 1], [0, 3, 4, 5]), (3, 4))
    fit = lsq.lasso(X, [1, 2, 4], 0.1, tol=1e-12)
    assert_array_equal(X.indices, [3, 0, 3, 2, 1])
    assert_array_equal(X.data, [1, 2, 3, 4, 5])
    assert_allclose(fit.coef, lsq.lasso(X.toarray(), [1, 2, 4], 0.1, tol=1e-12).coef)


def test_bad_matrices():
    X, y, _ = make(50, 4, 90)
    with pytest.raises(TypeError, match="complex"):
        lsq.lasso(X * 1j, y, 0.1)
    with pytest.raises(ValueError, match="needs 4 columns"):
        lsq.fit(X, y)(X[:, :3])
    with pytest.raises(TypeError, match="sparse"):
        lsq.fit(X, y, basis=lsq.basis.Fourier(1.0, 2))
    X.indices[5] = 99
    with pytest.raises(ValueError, match="ind"):
        lsq.fit(X, y)


@pytest.mark.parametrize(
    ("call", "alpha"), [(lsq.fit, 0), (partial(lsq.ridge, alpha=3), 3), (lsq.lasso, None)]
)
def test_a_large_matrix_stays_sparse(call, alpha):
    X, y, _ = make(60_000, 12_000, 300_000)
    tracemalloc.start()
    fit = call(X, y, 1e-4) if alpha is None else call(X, y)
    residuals = fit.residuals(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    if alpha is None:
        assert_allclose(np.abs(residuals @ X).max() / len(y), 1e-4, rtol=1e-4)
    else:
        assert_allclose(residuals @ X, alpha * fit.coef[1:], atol=1e-9)


def test_limits():
    X, y, _ = make(20_000, 12_000, 100)
    for call in partial(lsq.ridge, alpha="cv"), lsq.bayesian_ridge:
        with pytest.raises(ValueError, match="past the limit"):
            call(X, y)


@pytest.mark.parametrize("shape", [(200, 6), (1500, 120)])
@pytest.mark.parametrize("closeness", [1, 1e-6])
def test_series_with_their_own_gaps(shape, closeness):
    X, y, _ = make(*shape, shape[0] * 3)
    X, Y = X.toarray(), np.column_stack([y, y[::-1]])
    X[:, 1], Y[:9, 1] = X[:, 0] + closeness * X[:, 1], np.nan
    fits, dense = (lsq.fit(form, Y, missing="drop") for form in (sparse.csr_array(X), X))
    assert_allclose(fits.stderr, dense.stderr, rtol=1e-8)
    assert_allclose(fits(sparse.csr_array(X)), dense(X), atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "huber"},
        {"loss": "tukey", "cov": "hc1"},
        {"bounds": (0, None)},
        {"bounds": (-1, 1), "loss": "huber"},
        {"cov": "hc3"},
    ],
)
def test_losses_bounds_and_sandwiches_keep_a_tall_matrix_sparse(options):
    X, y, w = make(30_000, 110, 60_000)
    dense = lsq.fit(X.toarray(), y, weights=w, **options)
    tracemalloc.start()
    fit = lsq.fit(X, y, weights=w, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 30_000 * 110 / 2
    assert_allclose(fit.coef, dense.coef, rtol=1e-9)
    assert_allclose(fit.stderr, dense.stderr, rtol=1e-9)


@pytest.mark.parametrize("shape", [(3000, 200_000), (50_000, 20_000)])
@pytest.mark.parametrize("options", [{"loss": "huber"}, {"bounds": (0, None)}, {"cov": "hc1"}])
def test_they_refuse_a_huge_dense_form(shape, options):
    X, y, _ = make(*shape, 1000)
    with pytest.raises(ValueError, match="would need a dense matrix"):
        lsq.fit(X, y, **options)


@pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize(
    "solve",
    [
        lsq.gradient_descent,
        partial(lsq.gradient_descent, method="sgd", seed=0),
        partial(lsq.ridge, alpha=1e-20),
        lsq.fit,
    ],
)
def test_ill_conditioned_matrices_are_solved(solve, is_wide):
    a, b = np.hsplit(make(300, 120, 2500)[0].toarray(), 2)
    X = np.hstack([a, a + b * np.geomspace(1, 1e-6, 60)])
    X = X.T if is_wide else X
    y = np.random.default_rng(1).normal(size=len(X))
    best = y if is_wide else lsq.fit(X, y)(X)
    assert_allclose(solve(sparse.csr_array(X), y)(X), best, atol=1e-5)


@pytest.mark.parametrize("shape", [(3000, 7), (40, 90), (700, 300)])
@pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
@pytest.mark.parametrize(
    "solve", [lsq.fit, partial(lsq.lasso, alpha="cv"), partial(lsq.fit, bounds=(0, None))]
)
@pytest.mark.parametrize("weight", [0, 1])
def test_storage_by_columns_gives_what_storage_by_rows_does(shape, solve, weight):
    X, y, w = make(*shape, 4000)
    w[::9] = weight
    by_columns = X.tocsc()
    before = by_columns.copy()
    fit = solve(by_columns, y, weights=w)
    assert_array_equal(fit.coef, solve(X, y, weights=w).coef)
    assert_allclose(fit(by_columns), fit(X), atol=1e-12)
    assert (before != by_columns).nnz == 0


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("offset", [0, 1.8e9])
def test_sparse_predictions_are_the_dense_ones(intercept, offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 7)) * (rng.random((60, 7)) < 0.3)
    X[:, 0] += offset
    for y in rng.normal(size=60), rng.normal(size=(60, 2, 3)):
        for fit in lsq.fit(X, y, intercept=intercept), lsq.lasso(X, y, [0.1, 0.01]):
            assert_allclose(fit(sparse.csr_array(X)), fit(X), rtol=0, atol=1e-13)
