import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

from lsqcore.estimators import SVR


def gram(model, X, Z):
    options = {"gamma": model.gamma, "degree": model.degree, "coef0": model.coef0}
    return pairwise_kernels(X, Z, model.kernel, filter_params=True, **options)


def dual_objective(model, y):
    beta, vectors = model.dual_coef_[0], model.support_vectors_
    quadratic = beta @ gram(model, vectors, vectors) @ beta / 2
    return quadratic - beta @ y[model.support_] + model.epsilon * np.abs(beta).sum()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 30, "epsilon": 0.5},
        {"C": 30, "epsilon": 0, "shrinking": False},
        {"C": 30, "cache_size": 0.3, "shrinking": False},
        {"kernel": "linear"},
        {"kernel": "poly", "coef0": 1},
    ],
    ids=str,
)
def test_dual_objective_is_libsvms(friedman, kernel_set, options):
    X, y, X_new, _ = friedman(1200)
    w = np.linspace(0.5, 2, len(y))
    ours, theirs = (kind(gamma=0.7, **options).fit(X, y, w) for kind in (SVR, svm.SVR))
    assert dual_objective(ours, y) == pytest.approx(dual_objective(theirs, y), rel=1e-7)
    assert_allclose(ours.predict(X_new), theirs.predict(X_new), atol=0.02)


@given(
    st.integers(1, 70),
    st.integers(1, 9),
    st.sampled_from(["rbf", "linear", "poly"]),
    st.sampled_from([0, 0.1, 9]),
    st.booleans(),
)
def test_the_solution_is_optimal(kernel_set, n, p, kernel, epsilon, repeats):
    random = np.random.default_rng(n * p)
    X, y = random.normal(size=(n, p)), random.normal(size=n)
    X = np.rint(X) if repeats else X
    model = SVR(kernel=kernel, gamma=0.3, degree=2, epsilon=epsilon, tol=1e-8).fit(X, y)
    beta = np.zeros(n)
    beta[model.support_] = model.dual_coef_[0]
    assert_allclose(model.predict(X), gram(model, X, X) @ beta + model.intercept_, atol=1e-10)
    assert abs(beta.sum()) < 1e-10
    assert np.abs(beta).max() <= 1
    residual = y - model.predict(X)
    duality_gap = np.sum(
        np.maximum(np.abs(residual) - epsilon, 0) + epsilon * np.abs(beta) - beta * residual
    )
    assert duality_gap < 1e-8 * n


@pytest.mark.parametrize("gamma", ["scale", "auto"])
def test_named_gammas(friedman, gamma):
    X, y, X_new, _ = friedman(200)
    ours, theirs = (kind(gamma=gamma, tol=1e-8).fit(X, y) for kind in (SVR, svm.SVR))
    assert_allclose(ours.predict(X_new), theirs.predict(X_new), atol=1e-4)
    assert_array_equal(ours.support_, theirs.support_)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_offsets_do_not_matter(friedman, kernel):
    X, y, _, _ = friedman(300)
    X = np.rint(X * 16) / 16
    model = SVR(kernel=kernel, tol=1e-7)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X + 1.8e9, y + 1e9).predict(X + 1.8e9) - 1e9, expected, atol=1e-4)


def test_max_iter_warns(friedman):
    with pytest.warns(ConvergenceWarning, match="after 7 steps"):
        model = SVR(max_iter=7).fit(*friedman(500)[:2])
    assert (model.n_iter_, model.fit_status_) == (7, 1)


def test_an_unreachable_tolerance_ends(friedman):
    X, y, _, _ = friedman(600)
    assert_allclose(SVR(tol=1e-300).fit(X, y).predict(X), SVR(tol=1e-9).fit(X, y).predict(X))


@pytest.mark.parametrize("model", [SVR(), SVR(kernel="poly", gamma=1), SVR(kernel="linear")])
def test_overflow_is_an_error(friedman, model):
    X, y, _, _ = friedman(50)
    with pytest.raises(ValueError, match="scale the data"):
        model.fit(X * 1e200, y)
