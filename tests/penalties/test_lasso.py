import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import ElasticNet, ElasticNetCV, Lasso, Ridge
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import lsqcore as lsq


def make(n, p, seed=0, correlation=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * np.sqrt(1 - correlation)
    X += rng.normal(size=(n, 1)) * np.sqrt(correlation) + rng.normal(size=p)
    return X, 3 + X[:, :5] @ rng.normal(size=min(p, 5)) + rng.normal(size=n), rng.uniform(0.2, 3, n)


def relative_gap(X, y, fit):
    X, y = (a - a.mean(axis=0) for a in (X.astype(np.longdouble), y.astype(np.longdouble)))
    w, penalty = fit.coef[1:], len(y) * fit.alpha
    r = y - X @ w
    dual = r * min(1, penalty / np.abs(X.T @ r).max())
    primal = r @ r / 2 + penalty * np.abs(w).sum()
    return 1 - (dual @ y - dual @ dual / 2) / primal


@pytest.mark.parametrize("shape", [(200, 9), (40, 300), (500, 140)])
@pytest.mark.parametrize("l1_ratio", [1, 0.4])
@pytest.mark.parametrize("intercept", [True, False])
def test_matches_scikit_learn(kernel_set, shape, l1_ratio, intercept):
    X, y, w = make(*shape)
    options = {"l1_ratio": l1_ratio, "tol": 1e-13}
    path = lsq.elastic_net(X, y, [0.05, 9, 0.3], weights=w, intercept=intercept, **options)
    for i, alpha in enumerate(path.alpha):
        peer = ElasticNet(alpha, fit_intercept=intercept, max_iter=10**5, **options).fit(X, y, w)
        assert_allclose(path.coef[i, intercept:], peer.coef_, atol=1e-8)
        assert_array_equal(path.coef[i, intercept:] == 0, peer.coef_ == 0)
        assert_allclose(path(X)[i], peer.predict(X), atol=1e-7)
        assert_allclose(path.rss[i], w @ (y - peer.predict(X)) ** 2, rtol=1e-7)


@given(
    st.integers(3, 60),
    st.integers(1, 200),
    st.sampled_from([0, 0.9, 0.999999]),
    st.integers(-5, 0),
    st.sampled_from(["plain", "duplicates", "units", "sparse"]),
)
def test_default_gap_is_certified(monkeypatch, n, p, correlation, power, kind):
    monkeypatch.setattr("lsqcore._solve.centred._SMALL", 0)
    X, y, _ = make(n, p, n * p, correlation)
    rng = np.random.default_rng(p)
    if kind == "duplicates":
        X[:, p // 2 :] = X[:, : p - p // 2]
    if kind == "units":
        X *= 10.0 ** rng.uniform(-2, 2, p)
    if kind == "sparse":
        X[1:] *= rng.random((n - 1, p)) < 0.2
    alpha = 10.0**power * np.abs((y - y.mean()) @ X).max() / n
    fit = lsq.lasso(sparse.csc_array(X) if kind == "sparse" else X, y, alpha)
    assert fit.converged
    assert relative_gap(X, y, fit) <= 1.01e-6


def test_raw_powers_converge():
    x = np.linspace(1, 100, 300)
    X, y = x[:, None] ** np.arange(1, 8), np.sin(x / 15)
    fit = lsq.lasso(X, y, 1e-9)
    assert_allclose(fit(X), lsq.polyfit(x, y, 7)(x), atol=1e-6)


@pytest.mark.parametrize("shape", [(103, 8), (31, 50)])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("folds", [2, 5])
def test_cv_matches_scikit_learn(shape, l1_ratio, folds):
    X, y, w = make(*shape, correlation=0)
    fit = lsq.elastic_net(X, y, "cv", l1_ratio=l1_ratio, folds=KFold(folds), weights=w, tol=1e-13)
    peer = ElasticNetCV(l1_ratio=l1_ratio, cv=folds, tol=1e-12, max_iter=10**6).fit(X, y, w)
    assert_allclose(fit.cv_alphas, peer.alphas_)
    assert_allclose(fit.cv_errors, peer.mse_path_.mean(axis=1), rtol=1e-6)
    assert_allclose(fit.alpha, peer.alpha_)
    assert_allclose(fit.coef[1:], peer.coef_, atol=1e-7)


@pytest.mark.parametrize("shape", [(300, 20), (900, 150), (60, 400)])
@pytest.mark.parametrize("alpha", [0.003, "cv"])
def test_sparse_equals_dense(shape, alpha):
    X, y, w = make(*shape)
    X[:, 1:] *= np.random.default_rng(1).random(X[:, 1:].shape) < 0.1
    X[:, 0] += 1e6
    ours = lsq.lasso(sparse.csr_array(X), y, alpha, weights=w, tol=1e-12)
    assert_allclose(ours.coef[1:], lsq.lasso(X, y, alpha, weights=w, tol=1e-12).coef[1:], atol=1e-8)


def test_without_l1_it_is_a_ridge():
    X, y, _ = make(50, 4)
    assert_allclose(lsq.elastic_net(X, y, 0.1, l1_ratio=0).coef, lsq.ridge(X, y, 5).coef)


def test_history_is_the_objective():
    X, y, _ = make(80, 30)
    fit = lsq.lasso(X, y, 0.01)
    assert len(fit.history) == fit.n_iter
    assert (np.diff(fit.history) <= 1e-12).all()
    assert_allclose(fit.history[-1], fit.rss / 160 + 0.01 * np.abs(fit.coef[1:]).sum())


def test_max_iter_gives_the_iterate():
    X, y, _ = make(80, 30)
    with pytest.warns(lsq.ConvergenceWarning, match="duality gap"):
        fit = lsq.lasso(X, y, 0.01, max_iter=2)
    assert (fit.converged, fit.n_iter) == (False, 2)
    assert_array_equal(lsq.lasso(X, y, 0.01, max_iter=2, tol=0).coef, fit.coef)


def test_falling_short_by_default_raises(monkeypatch):
    monkeypatch.setattr("lsqcore._penalties.net.MOST_SWEEPS", 2)
    with pytest.raises(lsq.ConvergenceError) as caught:
        lsq.lasso(*make(80, 30)[:2], 0.01)
    assert caught.value.fit.n_iter == 2


def test_threads_do_not_change_the_bits():
    X, y, _ = make(300, 5000)
    with threadpool_limits(1):
        alone = lsq.lasso(X, y, 0.03)
    assert_array_equal(lsq.lasso(X, y, 0.03).coef, alone.coef)


def test_bike_sharing(reference_data):
    import pandas as pd

    data = pd.read_csv(reference_data / "bike_sharing_hour.csv")
    X, y = data.loc[:, "season":"windspeed"], data["cnt"]
    pairs = [
        (lsq.lasso(X, y, 0.5), Lasso(0.5, tol=1e-14, max_iter=10**5, precompute=True)),
        (lsq.ridge(X, y, 10), Ridge(10, solver="svd")),
    ]
    for fit, peer in pairs:
        assert fit.names[1:] == list(X)
        assert_allclose(fit.coef[1:], peer.fit(X, y).coef_, rtol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_a_tiny_alpha_on_wide_data_gives_the_least_l1_norm(seed):
    from scipy.optimize import linprog

    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(6, 30)) * 1e6, rng.normal(size=6)
    least = linprog(np.ones(60), A_eq=np.hstack([X, -X]) / 1e6, b_eq=y).fun / 1e6
    fit = lsq.lasso(X, y, 1e-11, intercept=False)
    assert_allclose(fit(X), y, atol=1e-12)
    assert_allclose(np.abs(fit.coef).sum(), least, rtol=2e-6)


@pytest.mark.parametrize("alpha", [0.1, 1e-9])
def test_nearly_square_data_gives_what_its_triangle_does(alpha):
    X, y, w = make(300, 160)
    X[:, 1], w[::7] = X[:, 0], 0
    alone, path = lsq.lasso(X, y, alpha, weights=w), lsq.lasso(X, y, [alpha, alpha], weights=w)
    assert_allclose(alone(X), path[0](X), atol=1e-4)
    assert np.abs(alone.coef).max() < 100
