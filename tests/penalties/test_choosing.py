"""The choice of a penalty claims only what the data supports."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit

import lsqcore as lsq
from lsqcore._penalties.splits import Partition
from lsqcore.estimators import BayesianRidge


@pytest.mark.parametrize("shape", [(40, 20), (150, 3), (22, 19)])
@pytest.mark.parametrize("intercept", [True, False])
def test_leave_one_out_at_leverage_one(kernel_set, shape, intercept):
    rng, n = np.random.default_rng(0), shape[0]
    X = np.column_stack([rng.normal(size=shape), np.arange(n) == 7])
    y = X[:, 0] + 2 * rng.normal(size=n)
    fit = lsq.ridge(X, y, "cv", intercept=intercept)
    refits = (
        lsq.ridge(np.delete(X, i, 0), np.delete(y, i), fit.cv_alphas, intercept=intercept)
        for i in range(n)
    )
    held = [y[i] - refit(X[i]) for i, refit in enumerate(refits)]
    assert_allclose(fit.cv_errors, np.mean(np.square(held), axis=0), rtol=1e-7)


@pytest.mark.parametrize("order", ["sorted", "cyclic"])
def test_folds_suit_rows_in_any_order(order):
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(5), 60) if order == "sorted" else np.tile(np.arange(5), 60)
    X = pd.DataFrame({"kind": pd.Categorical(codes)})
    y = np.array([0, 5, -3, 2, 9])[codes] + rng.normal(size=300)
    fit = lsq.lasso(X, y, "cv")
    assert fit.r2 > lsq.fit(X, y).r2 - 1e-3
    assert fit.cv_errors.min() < 1.2
    assert_array_equal(fit.cv_errors, lsq.lasso(X, y, "cv").cv_errors)


@given(st.integers(2, 12), st.integers(0, 30_000))
def test_dealt_folds_share_out_every_row_evenly(k, extra):
    folds = Partition(k).held_out(k + extra)
    assert_array_equal(np.sort(np.concatenate(folds)), np.arange(k + extra))
    assert np.ptp([len(rows) for rows in folds]) <= 1


@pytest.mark.parametrize("shape", [(103, 8), (31, 50)])
@pytest.mark.parametrize("kind", ["dealt", "times", "shuffled", "groups"])
@pytest.mark.parametrize("container", [np.array, np.asfortranarray, sparse.csr_array])
def test_splitters_match_scikit_learn(shape, kind, container):
    rng, rows = np.random.default_rng(0), np.arange(shape[0])
    X, w = rng.normal(size=shape) + 3, rng.uniform(0.5, 2, shape[0])
    y = X[:, 0] - X[:, 1] + rng.normal(size=shape[0])
    splits = {
        "dealt": [(np.delete(rows, held), held) for held in Partition(5).held_out(len(rows))],
        "times": TimeSeriesSplit(3),
        "shuffled": ShuffleSplit(4, test_size=0.3, random_state=0),
        "groups": list(GroupKFold(3).split(X, groups=rows % 7)),
    }[kind]
    alphas, folds = np.geomspace(1, 0.03, 6), 5 if kind == "dealt" else splits
    fit = lsq.lasso(container(X), y, "cv", alphas=alphas, folds=folds, weights=w, tol=1e-13)
    peer = LassoCV(alphas=alphas, cv=splits, tol=1e-12, max_iter=10**6).fit(X, y, w)
    assert_allclose(fit.cv_errors, peer.mse_path_.mean(axis=1), rtol=1e-6)
    assert_allclose(fit.coef[1:], peer.coef_, atol=1e-7)


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ([], "pairs"),
        ([1, 2], "pairs"),
        ([([0, 1], [99])], "from 0 to 19"),
        ([([0, 1, 1], [5])], "twice"),
        ([([0, 1, 2], [3])], "no usable rows"),
    ],
)
def test_bad_splits(folds, message):
    x = np.arange(20.0)
    with pytest.raises(ValueError, match=message):
        lsq.lasso(x, np.ma.masked_equal(x, 3), "cv", folds=folds)


@pytest.mark.parametrize("unit", [1e6, 1e-6, 1e12])
def test_bayesian_intervals_cover_in_mixed_units(unit):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        X = rng.normal(size=(12, 2)) * [1, unit]
        low, high = lsq.bayesian_ridge(X, X[:, 0] + 0.3 * rng.normal(size=12)).conf_int()[1]
        covered += low < 1 < high
    assert covered >= 88


def test_bayesian_penalty_factors_give_the_ridge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 2)) * [1, 1e6]
    y = X[:, 0] + 0.3 * rng.normal(size=12)
    fit = lsq.bayesian_ridge(X, y)
    assert_allclose(fit.penalty_factors, X.var(axis=0))
    ridge = lsq.ridge(X / X.std(axis=0), y, fit.alpha)
    assert_allclose(fit.coef[1:] * X.std(axis=0), ridge.coef[1:])
    model, centred = BayesianRidge().fit(X, y), X - X.mean(axis=0)
    precision = model.alpha_ * centred.T @ centred + np.diag(model.lambda_)
    assert_allclose(model.sigma_, np.linalg.inv(precision), rtol=1e-8)


def test_no_effect_is_not_a_certainty_of_none():
    x = np.arange(-5.0, 6)
    assert_allclose(lsq.bayesian_ridge(x, x**2, sigma=1).stderr[1], (2 * x @ x) ** -0.5)
