"""Columns whose units differ by many orders, which penalties do not standardise."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from exact import exact_fit
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import KFold

import lsqcore as lsq
from lsqcore.estimators import LassoCV

CHOOSERS = [
    partial(lsq.lasso, alpha="cv"),
    partial(lsq.elastic_net, alpha="cv"),
    partial(lsq.ridge, alpha="cv"),
    lsq.bayesian_ridge,
]


def with_large_column(n, p, unit, slope):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < (0.2 if p > 100 else 1))
    y = slope * X[:, 0] + 3 * X[:, 1] - 2 * X[:, 2] + 0.1 * rng.normal(size=n)
    X[:, 0] *= unit
    return X, y


@pytest.mark.parametrize("choose", CHOOSERS)
@pytest.mark.parametrize("shape", [(200, 5), (90, 100), (600, 120)])
@pytest.mark.parametrize(("unit", "slope", "y_unit"), [(1e7, 1, 1), (1e13, 0, 1), (1, 1, 1e9)])
def test_alpha_is_found_past_a_plateau(choose, shape, unit, slope, y_unit):
    if choose is lsq.bayesian_ridge and not slope and shape[0] < shape[1]:
        pytest.skip("on so few rows, zero slopes do have the greatest evidence")
    X, y = with_large_column(*shape, unit, slope)
    fit = choose(sparse.csr_array(X) if shape[1] > 100 else X, y * y_unit)
    assert fit.r2 > 0.98


def test_each_series_gets_its_own_candidates():
    X, y = with_large_column(200, 5, 1e7, 1)
    Y = np.column_stack([y, X[:, 0] / 1e7 + np.sin(np.arange(200))])
    both = lsq.lasso(X, Y, "cv")
    for k in range(2):
        alone = lsq.lasso(X, Y[:, k], "cv")
        assert_allclose(both.coef[k], alone.coef, rtol=1e-6)
        assert_allclose(both.cv_alphas[k][~np.isnan(both.cv_alphas[k])], alone.cv_alphas)


@pytest.mark.parametrize("cv", [None, KFold(4, shuffle=True, random_state=0)])
def test_the_estimator_goes_on_too(cv):
    X, y = with_large_column(200, 5, 1e7, 1)
    assert LassoCV(cv=cv).fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("choose", CHOOSERS)
def test_exact_data_is_not_shrunk(choose):
    X = np.random.default_rng(0).normal(size=(20, 3))
    assert_allclose(choose(X, 1 + X @ [2, 3, 4]).coef, [1, 2, 3, 4], rtol=1e-5)


@pytest.mark.parametrize("choose", CHOOSERS)
def test_bike_sharing_with_its_dates(reference_data, choose):
    frame = pd.read_csv(reference_data / "bike_sharing_hour.csv")
    frame["dteday"] = pd.to_datetime(frame["dteday"], format="%m/%d/%y")
    X, y = frame.drop(columns=["cnt", "casual", "registered", "instant"]), frame["cnt"]
    assert choose(X, y).r2 > lsq.fit(X, y).r2 - 0.01


@pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
@pytest.mark.parametrize(
    "solve",
    [
        partial(lsq.lasso, alpha=1e-6),
        partial(lsq.elastic_net, alpha=1e-6),
        partial(lsq.ridge, alpha=1e-6),
        partial(lsq.ridge, alpha=0),
        lsq.gradient_descent,
    ],
)
@pytest.mark.parametrize(("n", "p"), [(10, 20), (15, 23), (30, 22), (500, 17)])
@pytest.mark.parametrize(("low", "width"), [(1, 900), (100, 10), (2000, 900)])
def test_extreme_raw_powers(solve, n, p, low, width):
    """They are dependent to rounding, but hold every quartic, at a negligible penalty."""
    rng = np.random.default_rng(n)
    u = rng.random(n)
    x, y = low + width * u, np.sin(5 * u) + 0.1 * rng.normal(size=n)
    X = x[:, None] ** np.arange(1, p + 1)
    fit = solve(X, y)
    squares = np.sum((y - fit(X)) ** 2)
    assert squares < lsq.polyfit(x, y, 4).rss
    assert abs(squares - fit.rss) < 2e-3 * n * y.var()
    assert getattr(fit, "n_iter", 0) < 1000


@pytest.mark.parametrize("unit", [1e8, 1e12, 1e30])
def test_a_wide_ridge_keeps_its_digits_beside_a_large_column(unit):
    X, y = with_large_column(20, 30, unit, 1)
    stacked = np.vstack([X, 2 * np.eye(30)])
    exact = exact_fit(stacked, np.append(y, np.zeros(30)), intercept=False)
    assert_allclose(lsq.ridge(X, y, 4, intercept=False).coef, exact.coef, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
@pytest.mark.parametrize("unit", [1e3, 1e9, 1e14])
@pytest.mark.parametrize(
    "solve", [lsq.fit, partial(lsq.ridge, alpha="cv"), partial(lsq.ridge, alpha=0)]
)
def test_a_wide_sparse_matrix_gives_what_its_array_does(solve, unit):
    X, y = with_large_column(100, 200, unit, 1)
    assert_allclose(solve(sparse.csr_array(X), y).coef, solve(X, y).coef, atol=1e-8)
