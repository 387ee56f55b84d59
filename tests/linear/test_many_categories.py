"""Categorical columns that are fitted from their codes."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._results.block_root import BlockRoot
from lsqcore.basis import BSpline, Polynomial


def sample(levels, numbers=2, n=4000, seed=0):
    rng = np.random.default_rng(seed)
    columns, y = {}, rng.normal(size=n)
    for j in range(max(len(levels), numbers)):
        if j < len(levels):
            codes = rng.permutation(np.arange(n) % levels[j])
            columns[f"c{j}"] = pd.Categorical(codes)
            y += rng.normal(size=levels[j])[codes]
        if j < numbers:
            columns[f"x{j}"] = 10.0**j * (3 + rng.normal(size=n) + (y if j == 1 else 0))
            y += columns[f"x{j}"] / 10.0**j
    return pd.DataFrame(columns), y


def as_columns(X, fit):
    """The same terms as plain numbers, which go through the pipe."""
    columns = {name: X[name] for name in X if name[0] != "c"}
    for name in X.columns.difference(list(columns)):
        codes = X[name].to_numpy(float)
        for level in X[name].cat.categories:
            columns[f"{name}[{level}]"] = np.where(np.isnan(codes), np.nan, codes == level)
    return pd.DataFrame(columns)[[name for name in fit.names if name != "intercept"]]


def assert_same_fit(fit, X, plain, columns):
    assert isinstance(fit._solution.root, BlockRoot)
    size = np.linalg.norm(plain.coef, axis=-1).max()
    assert_allclose(fit.coef, plain.coef, rtol=0, atol=1e-13 * size)
    for name in "stderr", "rss", "r2", "aic", "nobs", "dof", "rmse":
        assert_allclose(getattr(fit, name), getattr(plain, name), rtol=2e-13, err_msg=name)
    assert_allclose(fit.cov, plain.cov, rtol=0, atol=1e-13 * plain.cov.max())
    assert_allclose(fit.interval(X), plain.interval(columns), rtol=1e-13, atol=1e-12 * size)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("numbers", [0, 1, 5])
@pytest.mark.parametrize("levels", [(60,), (3, 60), (60, 2, 12), (200, 45)], ids=str)
def test_it_is_the_fit_of_the_indicators(levels, numbers, intercept, kernel_set):
    X, y = sample(levels, numbers)
    fit = lsq.fit(X, y, intercept=intercept)
    columns = as_columns(X, fit)
    assert_same_fit(fit, X, lsq.fit(columns, y, intercept=intercept), columns)


@pytest.mark.parametrize("noise", ["weights", "sigma"])
@pytest.mark.parametrize("levels", [(60,), (7, 60)], ids=str)
def test_weights_gaps_masks_and_series(levels, noise):
    X, y = sample(levels)
    own = {noise: 1e20 * np.random.default_rng(1).uniform(0.1, 3, len(y)), "missing": "drop"}
    X.iloc[5, 0], X.iloc[9, 1] = np.nan, np.nan
    for target in np.ma.masked_greater(y, 12), np.c_[y, 1e9 - y**2]:
        fit = lsq.fit(X, target, **own)
        columns = as_columns(X, fit)
        assert_same_fit(fit, X, lsq.fit(columns, target, **own), columns)


def test_dates_and_a_basis_beside_categories():
    X, y = sample((60,), 1)
    X["t"] = np.datetime64("2024-01-01") + np.arange(len(y)).astype("m8[s]")
    fit = lsq.fit(X, y)
    assert_same_fit(fit, X, lsq.fit(as_columns(X, fit), y), as_columns(X, fit))
    basis = BSpline(4).on("x0") + Polynomial(1).on("c0")
    fit, columns = lsq.fit(X, y, basis=basis), basis.transform(X)
    assert_same_fit(fit, X, lsq.fit(columns, y), columns)


def test_bad_values_are_named():
    X, y = sample((60, 9))
    fit = lsq.fit(X, y)
    for column, value, words in ("c1", np.nan, "is missing"), ("x1", np.inf, "is infinite"):
        bad = X.copy()
        bad.loc[17, column] = value
        with pytest.raises(ValueError, match=f"column '{column}' of X {words}.* row 17"):
            lsq.fit(bad, y)
    with pytest.raises(ValueError, match="column 'x1' of X is infinite"):
        fit(bad)
    X.loc[3, "c0"] = np.nan
    assert np.flatnonzero(np.isnan(fit(X))).tolist() == [3]


@pytest.mark.parametrize("extra", ["number", "category"])
def test_collinear_columns_get_the_least_norm(extra):
    X, y = sample((60,))
    codes = X.c0.to_numpy(int)
    X["x9" if extra == "number" else "c9"] = (
        codes / 7 if extra == "number" else pd.Categorical(codes // 6)
    )
    with pytest.warns(lsq.RankWarning):
        fit = lsq.fit(X, y)
    assert fit.rank == 62
    assert_allclose(fit(X), lsq.fit(X.iloc[:, :-1], y)(X), atol=1e-11)


def test_other_options_take_the_same_solution():
    X, y = sample((60, 4))
    fit = lsq.fit(X, y, cov="hc3")
    assert_allclose(fit.stderr, lsq.fit(as_columns(X, fit), y, cov="hc3").stderr, rtol=1e-11)


def test_a_hundred_thousand_levels_cost_their_codes():
    n_levels, rng = 100_000, np.random.default_rng(0)
    codes, x = np.arange(3 * n_levels) % n_levels, np.repeat([-1.0, 0, 1], n_levels)
    y = 2 * x + codes % 5 + rng.normal(size=len(x))
    X = pd.DataFrame({"x": x, "c": pd.Categorical(codes)})
    tracemalloc.start()
    fit = lsq.fit(X, y)
    errors, (low, high) = fit.stderr, fit.interval(X[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    means = y.reshape(3, -1).mean(axis=0)
    assert_allclose(fit.coef, np.r_[means[0], x @ y / (x @ x), means[1:] - means[0]], atol=1e-13)
    variances = np.r_[1 / 3, 1 / (x @ x), np.full(n_levels - 1, 2 / 3)]
    assert_allclose(errors, fit.residual_std * np.sqrt(variances), rtol=1e-13)
    assert (low < fit(X[:5])).all() & (fit(X[:5]) < high).all()
    assert_allclose(pickle.loads(pickle.dumps(fit)).stderr, errors, rtol=0)
    assert "intercept" in str(fit.summary())
    with pytest.raises(ValueError, match="whole covariance of 100,001 coefficients"):
        fit.cov  # noqa: B018
    for call in lambda: lsq.fit(X, y, cov="hc1"), lambda: lsq.ridge(X, y, 1.0):
        with pytest.raises(ValueError, match="past the limit"):
            call()
    with pytest.raises(ValueError, match=r"explain z.*absorb="):
        lsq.fit(X.assign(z=codes / 3), y)


def test_polars_gives_the_same():
    X, y = sample((60,))
    labels = [f"{code:02}" for code in X.c0]
    frame = pl.DataFrame({"c0": pl.Series(labels, dtype=pl.Categorical), "x0": X.x0, "x1": X.x1})
    assert_allclose(lsq.fit(frame, y)(frame), lsq.fit(X, y)(X), rtol=0)
