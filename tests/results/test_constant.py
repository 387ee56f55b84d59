"""R² and the F test are about the mean whenever the terms span a constant."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lsqcore as lsq

N = 120
rng = np.random.default_rng(0)
x = rng.normal(size=(N, 2))
y = np.round(100 + 3 * x[:, 0] + 4 * rng.normal(size=N))
ROWS = {
    "plain": {},
    "weights": {"weights": rng.uniform(0.5, 2, N)},
    "sigma": {"sigma": rng.uniform(0.5, 2, N)},
}
OPTIONS = ROWS | {
    "huber": {"loss": "huber"},
    "hc1": {"cov": "hc1"},
    "cluster": {"cov": "cluster", "clusters": np.arange(N) % 7},
    "bounds": {"bounds": (-1e3, 1e3)},
    "poisson": {"family": "poisson"},
    "noise_cov": {"noise_cov": 0.5 ** abs(np.subtract.outer(np.arange(N), np.arange(N)))},
}
CALLS = {
    "array": lambda X, **options: lsq.fit(X, y, **options),
    "frame": lambda X, **options: lsq.fit(pd.DataFrame(X), pd.Series(y), **options),
    "sparse": lambda X, **options: lsq.fit(sparse.csr_array(X), y, **options),
    "series": lambda X, **options: lsq.fit(X, np.c_[y, y[::-1]], **options),
    "stack": lambda X, **options: lsq.fit_stack(np.stack([X, X[::-1]]), y, **options),
    "groups": lambda X, **options: lsq.fit_groups(X, y, np.arange(N) % 2, **options),
    "windows": lambda X, **options: lsq.fit_rolling(X, y, N - 3, **options),
    "windows of series": lambda X, **options: lsq.fit_rolling(X, np.c_[y, y], N - 1, **options),
    "dask": lambda X, **options: lsq.fit(da.from_array(X, 50), y, **options),
    "dask series": lambda X, **options: lsq.fit(X, da.from_array(np.c_[y, y], (N, 1)), **options),
}
CASES = [(c, o) for c in CALLS for o in OPTIONS if not (o == "noise_cov" and "dask" in c)]


@pytest.mark.parametrize(("call", "option"), CASES)
def test_a_column_of_ones_is_an_intercept(call, option):
    expected = CALLS[call](x, **OPTIONS[option])
    own = CALLS[call](np.c_[x, np.ones(N)], intercept=False, **OPTIONS[option])
    assert np.nanmax(expected.r2) < 0.7
    for name in "r2", "r2_adj", "fvalue":
        assert_allclose(getattr(own, name), getattr(expected, name), rtol=1e-6)


@pytest.mark.parametrize("option", ROWS)
def test_a_stream_finds_its_constant(option):
    total = lsq.Accumulator(intercept=False).update(np.c_[x, np.ones(N)], y, **ROWS[option])
    assert_allclose(total.fit().r2, lsq.fit(x, y, **ROWS[option]).r2)


def test_instruments_leave_the_constant_in_place():
    options = {"endogenous": 0, "instruments": x[:, 0] + np.cos(np.arange(N))}
    own = lsq.fit_iv(np.c_[x, np.ones(N)], y, intercept=False, **options)
    assert_allclose(own.r2, lsq.fit_iv(x, y, **options).r2)


@pytest.mark.parametrize("call", CALLS)
def test_a_full_set_of_dummies_spans_a_constant(call):
    dummies = np.eye(3)[np.arange(N) % 3]
    own = CALLS[call](np.c_[x, dummies], intercept=False)
    assert_allclose(own.r2, CALLS[call](np.c_[x, dummies[:, 1:]]).r2)


def test_the_exact_value():
    k = np.arange(12.0)
    values = 100 + 0.05 * k + (7 * k % 11 - 5) / 8
    own = lsq.fit(pd.DataFrame({"one": 1, "k": k}), values, intercept=False)
    assert_allclose(own.r2, np.corrcoef(k, values)[0, 1] ** 2)


@pytest.mark.parametrize("call", CALLS)
def test_without_a_constant_it_is_about_zero(call):
    fit = CALLS[call](x + 50, intercept=False)
    assert np.nanmin(fit.r2) > 0.99


@pytest.mark.parametrize("has_constant", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_many_sparse_columns(has_constant, weighted):
    rng = np.random.default_rng(2)
    n, p = 20_000, 400
    entries = np.ones(n) if has_constant else rng.uniform(1, 2, n)
    X = sparse.csr_array((entries, (np.arange(n), rng.integers(0, p, n))))
    y, weights = 100 + rng.normal(size=n), rng.uniform(0.5, 2, n) if weighted else np.ones(n)
    fit = lsq.fit(X, y, intercept=False, weights=weights if weighted else None)
    level = np.average(y, weights=weights) * has_constant
    assert_allclose(fit.r2, 1 - fit.rss / (weights @ (y - level) ** 2))
    dense = lsq.fit(X.toarray(), y, intercept=False, weights=weights)
    assert_allclose([fit.r2_adj, fit.fvalue], [dense.r2_adj, dense.fvalue], rtol=1e-6)
    pair = lsq.fit(X, np.c_[y, y], intercept=False, weights=np.c_[weights, weights])
    robust = lsq.fit(X, y, intercept=False, weights=weights, cov="hc1")
    assert_allclose([*pair.r2, robust.r2, pickle.loads(pickle.dumps(fit)).r2], fit.r2)


@pytest.mark.parametrize("output", ["pandas", "sparse"])
def test_a_formula_s_design_matrix(output):
    formulaic = pytest.importorskip("formulaic")
    X = formulaic.model_matrix("a + b", pd.DataFrame(x, columns=["a", "b"]), output=output)
    assert_allclose(lsq.fit(X, y, intercept=False).r2, lsq.fit(x, y).r2)


@pytest.mark.parametrize("shape", [(N, 40), (N, 5, 8), (N, 1)])
@pytest.mark.parametrize("own", ["weights", "gaps", "masks"])
def test_series_with_rows_of_their_own(shape, own):
    rng = np.random.default_rng(1)
    Y, weights = 100 + rng.normal(size=shape), rng.integers(0, 3, shape)
    options = {"weights": weights} if own == "weights" else {"missing": "drop"}
    if own != "weights":
        Y = np.where(weights, Y, np.nan) if own == "gaps" else np.ma.array(Y, mask=weights == 0)
    found = lsq.fit(np.c_[x, np.ones(N)], Y, intercept=False, **options)
    assert_allclose(found.r2, lsq.fit(x, Y, **options).r2, atol=1e-9)


def test_a_constant_in_the_rows_of_only_one_series():
    X, weights = np.c_[x, np.ones(N)], np.ones((N, 2))
    X[0, 2], weights[0, 0] = 5, 0
    both = lsq.bayesian_ridge(X, np.c_[y, y], intercept=False, weights=weights)
    for k in range(2):
        own = lsq.bayesian_ridge(X, y, intercept=False, weights=weights[:, k])
        assert_allclose([both.r2[k], both.r2_adj[k]], [own.r2, own.r2_adj])
    assert both.r2[0] < 0.7 < both.r2[1]
