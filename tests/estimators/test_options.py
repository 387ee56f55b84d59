"""scikit-learn's options: those that change the answer do, and the others are accepted."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold

from lsqcore import estimators
from lsqcore.estimators import ElasticNet, ElasticNetCV, Lasso, LassoCV, Ridge, RidgeCV

NAMESAKES = "LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV BayesianRidge"
ALGORITHMS = {
    "solver": "saga",
    "gcv_mode": "svd",
    "selection": "random",
    "precompute": True,
    "copy_X": False,
    "n_jobs": -1,
    "verbose": 1,
    "warm_start": True,
    "random_state": 3,
    "alpha_init": 5.0,
    "lambda_init": 0.1,
    "max_iter": 1000,
}


def problem(n=60, p=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 2
    return X, X @ rng.normal(size=p) + rng.normal(size=n), rng.uniform(0.2, 5, n)


@pytest.mark.parametrize("name", NAMESAKES.split())
def test_every_option_of_the_namesake_is_taken(name):
    ours, (X, y, _) = getattr(estimators, name), problem()
    theirs = inspect.signature(getattr(linear_model, name)).parameters.keys() - {"n_alphas"}
    assert inspect.signature(ours).parameters.keys() >= theirs
    options = {key: ALGORITHMS[key] for key in ALGORITHMS.keys() & theirs}
    assert_array_equal(ours(**options).fit(X, y).coef_, ours().fit(X, y).coef_)
    for key in options.keys() - {"random_state"}:
        with pytest.raises(ValueError, match=f"{key} must be"):
            ours(**{key: "nonsense"}).fit(X, y)


@pytest.mark.parametrize("seed", range(24))
def test_positive_fits_are_the_minimum(seed):
    """With w >= 0 the l1 penalty is linear, so the optimality conditions are plain to check."""
    rng = np.random.default_rng(seed)
    n, p = [(60, 8), (20, 50), (200, 170), (130, 300)][seed % 4]
    X, y, weights = problem(n, p, seed)
    X = X * (rng.random(X.shape) < 0.2) if seed % 3 == 0 else X * 10 ** rng.uniform(-2, 2, p)
    X[:, 1] = X[:, 0] if seed % 5 == 0 else X[:, 1]
    alpha, ratio = rng.choice([0, 1e-3, 0.1]), rng.choice([0, 0.5, 1])
    given = sparse.csr_array(X) if seed % 3 == 0 else X
    model = ElasticNet(alpha, l1_ratio=ratio, positive=True, tol=1e-9).fit(given, y, weights)
    residuals, coef = (y - model.predict(X)) * weights / weights.sum(), model.coef_
    pulls = X.T @ residuals - alpha * (ratio + (1 - ratio) * coef)
    pulls /= (X.std(axis=0) + 1e-3) * y.std()
    assert coef.min() >= 0
    assert abs(residuals.sum()) < 1e-9 * y.std()
    assert np.where(coef > 0, np.abs(pulls), pulls).max() < 1e-7


@pytest.mark.parametrize("shape", [(60, 8), (20, 50)])
def test_a_positive_ridge_with_an_alpha_for_each_target(shape):
    X, y, weights = problem(*shape)
    Y, alphas = np.c_[y, -y, y**2], np.array([30, 0.1, 2])
    model = Ridge(alphas, positive=True, fit_intercept=False).fit(X, Y, 1e6 * weights)
    roots = np.sqrt(1e6 * weights)
    for target, alpha, coef in zip(Y.T, alphas, model.coef_, strict=True):
        A = np.vstack([X * roots[:, None], alpha**0.5 * np.eye(shape[1])])
        expected = optimize.nnls(A, np.append(target * roots, np.zeros(shape[1])))[0]
        assert_allclose(coef, expected, rtol=1e-6, atol=1e-7)
    assert_array_equal(model.result_.alpha, alphas)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "model", [estimators.LinearRegression(positive=True), RidgeCV(), RidgeCV(scoring="r2")]
)
def test_targets_in_a_frame(model, frame):
    X, y, _ = problem()
    Y = frame({"u": y, "v": -y})
    assert_allclose(model.fit(X, Y).coef_, model.fit(X, Y.to_numpy()).coef_, rtol=1e-12)
    assert model.fit(X, Y).score(X, Y[["v", "u"]]) == model.score(X, Y)


def test_a_warm_start_goes_on():
    X, y, _ = problem(40, 60)
    model, gaps = Lasso(0.05, max_iter=2, warm_start=True), []
    best = Lasso(0.05, tol=1e-12).fit(X, y).result_.history[-1]
    for _ in range(4):
        with pytest.warns(ConvergenceWarning):
            gaps.append(model.fit(X, y).result_.history[-1] - best)
        assert 0 < gaps[-1] <= model.dual_gap_
    assert (np.diff(gaps) < 0).all()
    assert pickle.loads(pickle.dumps(model)).dual_gap_ == model.dual_gap_
    assert_array_equal(model.sparse_coef_.toarray(), [model.coef_])
    assert model.set_params(max_iter=None, positive=True).fit(X, y).coef_.min() == 0
    first = model.fit(X[:, :5], y).coef_
    for unit in 1e-100, 1e100:  # a start from other units does no harm
        assert_allclose(model.fit(X[:, :5] * unit, y / unit).coef_ * unit**2, first, rtol=1e-4)


@pytest.mark.parametrize("shape", [(700, 3), (12, 30)])
def test_held_out_predictions_are_those_of_refits(shape):
    X, y, weights = problem(*shape)
    weights[1], X[2, 0] = 0, 1e9
    X, Y = np.ma.masked_greater(X, 1e8), np.ma.column_stack([y, y**2])
    Y[3, 1] = np.ma.masked
    model = RidgeCV([0.1, 50], scoring="r2", store_cv_results=True).fit(X, Y, weights)
    assert np.argwhere(np.isnan(model.cv_results_[..., 0])).tolist() == [
        [1, 0], [1, 1], [2, 0], [2, 1], [3, 1]
    ]  # fmt: skip
    assert 0 < abs(model.best_score_) < 10
    for row in 0, 4, len(y) - 1:
        others = np.where(np.arange(len(y)) == row, 0, weights)
        for i, alpha in enumerate(model.alphas):
            expected = Ridge(alpha).fit(X, Y, others).predict(X.data[row : row + 1])[0]
            assert_allclose(model.cv_results_[row, :, i], expected, rtol=1e-9)


@pytest.mark.parametrize("kind", [RidgeCV, LassoCV, ElasticNetCV])
def test_groups_reach_the_splitter(kind):
    X, y, weights = problem()
    groups, splitter = np.arange(60) % 7, GroupKFold(3)
    expected = kind(cv=list(splitter.split(X, y, groups))).fit(X, y, weights)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        kind(cv=splitter).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        model = kind(cv=splitter).fit(X, y, weights, groups=groups)
    assert_array_equal(model.coef_, expected.coef_)


def test_paths_of_different_lengths():
    X, y, _ = problem()
    model = ElasticNetCV(l1_ratio=[1e-4, 1]).fit(X, y)
    assert model.alphas_.shape == model.mse_path_.shape[:2]
    assert np.isnan(model.alphas_[:, -1]).sum() == 1
    best = np.nanargmin(model.mse_path_.mean(axis=-1))
    assert model.alpha_ == model.alphas_.flat[best]
    assert model.result_.r2 > 0.8
