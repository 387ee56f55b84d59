from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import BayesianRidge, Ridge, RidgeCV

import lsqcore as lsq

SHAPES = [(200, 7), (13, 11), (12, 11), (30, 90), (700, 150)]


def make(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=p)
    return X, 3 + X[:, :5] @ rng.normal(size=min(p, 5)) + rng.normal(size=n), rng.uniform(0.2, 3, n)


def coef_of(peer):
    return np.append([peer.intercept_] * peer.fit_intercept, peer.coef_)


def exact_ridge(X, y, alpha):
    rows = np.array([[Fraction(v) for v in (1, *x, t)] for x, t in zip(X, y, strict=True)])
    system = (rows.T @ rows)[:-1]
    for j in range(1, len(system)):
        system[j, j] += Fraction(alpha)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


def test_intercept_is_not_penalised():
    x = np.arange(-2, 3)
    assert_allclose(lsq.ridge(x, 100 + 2 * x, 1).coef, [100, 20 / 11], rtol=1e-15)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
def test_matches_scikit_learn(kernel_set, shape, intercept):
    X, y, w = make(*shape)
    alphas = np.geomspace(1e-2, 1e3, 9)
    path = lsq.ridge(X, y, alphas, weights=w, intercept=intercept)
    for i in 0, 4, 8:
        peer = Ridge(alphas[i], fit_intercept=intercept, solver="svd").fit(X, y, w)
        single = lsq.ridge(X, y, alphas[i], weights=w, intercept=intercept)
        for fit in path[i], single:
            assert fit.alpha == alphas[i]
            assert_allclose(fit.coef, coef_of(peer), atol=1e-10)
            assert_allclose(fit(X), peer.predict(X), atol=1e-10)
            assert_allclose(fit.rss, w @ (y - peer.predict(X)) ** 2, rtol=1e-8)


@given(st.integers(0, 999), st.sampled_from([(25, 4), (4, 6)]), st.integers(-6, 6), st.booleans())
def test_columns_in_very_different_units(seed, shape, power, as_path):
    X, y, _ = make(*shape, seed)
    X = X * 10.0 ** np.random.default_rng(seed).integers(-8, 9, shape[1])
    alpha = 10.0**power
    fit = lsq.ridge(X, y, [alpha] * 9)[0] if as_path else lsq.ridge(X, y, alpha)
    exact, sizes = exact_ridge(X, y, alpha), np.append(1, X.std(axis=0))
    assert_allclose(fit.coef * sizes, exact * sizes, rtol=1e-8, atol=1e-10)


def test_duplicate_columns_share_evenly_under_a_tiny_penalty():
    X, y, _ = make(60, 3)
    X = np.column_stack([X, X[:, 0]]) * 1e9
    assert_allclose(lsq.ridge(X, y, 1e-3).coef, exact_ridge(X, y, 1e-3), rtol=1e-9)


@pytest.mark.parametrize("shape", [(40, 3), (8, 20)])
def test_alpha_zero_is_least_squares(shape):
    X, y, _ = make(*shape)
    X[:, 2] = 2 * X[:, 1]
    with pytest.warns(lsq.RankWarning):
        expected = lsq.fit(X, y).coef
    for penalised in lsq.ridge, lsq.lasso:
        with pytest.warns(lsq.RankWarning):
            assert_allclose(penalised(X, y, 0).coef, expected, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
def test_cv_matches_scikit_learn(kernel_set, shape, intercept):
    X, y, w = make(*shape)
    alphas = np.geomspace(0.1, 1e3, 29)
    fit = lsq.ridge(X, y, "cv", alphas=alphas, weights=w, intercept=intercept)
    peer = RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True).fit(X, y, w)
    assert_allclose(fit.cv_errors, peer.cv_results_.sum(axis=0) / w.sum(), rtol=1e-8)
    assert fit.alpha == peer.alpha_
    assert_allclose(fit.coef, coef_of(peer), atol=1e-9)


@pytest.mark.parametrize("shape", [(15, 3), (9, 20)])
def test_cv_errors_are_those_of_refitting(shape):
    X, y, _ = make(*shape)
    X[1] = X[0]
    fit = lsq.ridge(X, y, "cv")
    held = [
        y[i] - lsq.ridge(np.delete(X, i, 0), np.delete(y, i), fit.cv_alphas)(X[i])
        for i in range(len(y))
    ]
    assert_allclose(fit.cv_errors, np.mean(np.square(held), axis=0), rtol=1e-8)
    assert_allclose(lsq.ridge(X * 1e7, y, "cv").alpha, fit.alpha * 1e14)


@pytest.mark.parametrize("shape", [(300, 20), (900, 150), (60, 400)])
@pytest.mark.parametrize("alpha", [1e-3, 10, "cv"])
def test_sparse_equals_dense(shape, alpha):
    X, y, w = make(*shape)
    X[:, 1:] *= np.random.default_rng(1).random(X[:, 1:].shape) < 0.1
    X[:, 0] += 1e6
    ours = lsq.ridge(sparse.csr_array(X), y, alpha, weights=w)
    dense = lsq.ridge(X, y, alpha, weights=w)
    assert_allclose(ours.coef[1:], dense.coef[1:], atol=1e-8)
    assert_allclose(ours(sparse.coo_matrix(X)), dense(X), atol=1e-7)


@pytest.mark.parametrize("shape", [(200, 7), (40, 60)])
def test_bayesian_ridge_matches_scikit_learn(shape):
    X, y, _ = make(*shape)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = BayesianRidge(fit_intercept=False, tol=1e-14, max_iter=20000, **flat).fit(X, y)
    fit = lsq.bayesian_ridge(X, y, intercept=False)
    assert_allclose(fit.coef, peer.coef_, atol=1e-9)
    assert_allclose(fit.alpha, peer.lambda_ / peer.alpha_, rtol=1e-7)
    assert_allclose(fit.residual_std, peer.alpha_**-0.5, rtol=1e-7)
    precision = peer.alpha_ * X.T @ X + peer.lambda_ * np.eye(shape[1])
    assert_allclose(fit.cov, np.linalg.inv(precision), atol=1e-8)


@pytest.mark.parametrize("known", [False, True])
def test_bayesian_posterior_with_an_intercept(known):
    from scipy import linalg, stats

    X, y, _ = make(30, 4)
    fit = lsq.bayesian_ridge(X, y, sigma=0.7 if known else None)
    noise, weight = (0.7, 1 / 0.49) if known else (fit.residual_std, 1)
    contrasts = linalg.null_space(np.ones((1, 30))).T

    def evidence(alpha, noise):
        cov = noise**2 * contrasts @ (np.eye(30) + weight * X @ X.T / alpha) @ contrasts.T
        return stats.multivariate_normal.logpdf(contrasts @ y, cov=cov)

    for step in 0.999, 1.001:
        assert evidence(fit.alpha * step, noise) < evidence(fit.alpha, noise)
        assert known or evidence(fit.alpha, noise * step) < evidence(fit.alpha, noise)
    terms = np.column_stack([np.ones(30), X])
    cov = noise**2 * np.linalg.inv(terms.T @ terms + np.diag([0, *[fit.alpha / weight] * 4]))
    assert_allclose(fit.cov, cov, rtol=1e-9)
    spread = np.sqrt(np.sum(terms @ cov * terms, axis=1) + noise**2)
    quantile = stats.norm.ppf(0.975) if known else stats.t.ppf(0.975, fit.dof)
    assert_allclose(fit.interval(X, "prediction")[1], fit(X) + quantile * spread)
    assert not hasattr(fit, "pvalues")
    assert "97.5%" in fit.summary()


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_bayesian_ridge_needs_sigma_and_y_in_like_units(unit):
    x = np.arange(9.0)
    y = x + np.sin(x)
    expected = lsq.bayesian_ridge(x, y, sigma=1).coef
    assert_allclose(lsq.bayesian_ridge(x * unit, y * unit, sigma=unit).coef[1], expected[1])
    with pytest.raises(ValueError, match="check their units"):
        lsq.bayesian_ridge(x, y, sigma=unit)


@pytest.mark.parametrize("alpha", [0, 3.0, 1e12])
@pytest.mark.parametrize("intercept", [True, False])
def test_hundreds_of_series_equal_their_own_ridges(alpha, intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3)) * [1e-3, 1, 1e4] + [0, 1e5 * intercept, 0]
    Y, options = 50 + rng.normal(size=(20, 40, 15)), {"weights": rng.uniform(0.5, 2, 40)}
    fits = lsq.ridge(X, Y, alpha, intercept=intercept, axis=1, **options)
    assert fits.alpha.shape == fits.shape == (20, 15)
    for i, j in (0, 0), (19, 7):
        single = lsq.ridge(X, Y[i, :, j], alpha, intercept=intercept, **options)
        assert_allclose(fits.coef[i, j], single.coef, 1e-11)
        assert_allclose([fits.rss[i, j], fits.r2[i, j]], [single.rss, single.r2], 1e-11, 1e-13)
        assert_allclose(fits(X)[i, :, j], single(X), 1e-10)
