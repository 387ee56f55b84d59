import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info, threadpool_limits

import lsqcore as lsq
from lsqcore.estimators import LogisticRegression
from lsqcore.estimators.flexible._logistic.softmax import Objective


def problem(n, p, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p))
    y = random.random(n) < expit(X @ random.normal(size=p) / np.sqrt(p) - 0.5)
    y[:2] = False, True
    return X, y


def reference(X, y, w=None, **options):
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **options).fit(
        X, y, w
    )


def test_a_table_of_counts_gives_its_log_odds():
    model = LogisticRegression(C=np.inf).fit([[0], [0], [1], [1]], list("abab"), [3, 1, 2, 8])
    assert model.intercept_ == pytest.approx(np.log(1 / 3), rel=1e-7)
    assert model.coef_[0] == pytest.approx(np.log(12), rel=1e-7)


@given(st.integers(2, 150), st.integers(1, 70), st.sampled_from([0.01, 1, 1e3]), st.booleans())
def test_the_gradient_vanishes(kernel_set, n, p, C, intercept):
    X, y = problem(n, p, n)
    w = np.linspace(0.5, 2, n)
    model = LogisticRegression(C=C, fit_intercept=intercept, tol=1e-7).fit(X, y, w)
    odds = X @ model.coef_[0] + model.intercept_
    slopes = w * (expit(odds) - y)
    assert_allclose(X.T @ slopes + model.coef_[0] / C, 0, atol=1e-9)
    assert (slopes.sum() if intercept else model.intercept_[0]) == pytest.approx(0, abs=1e-9)
    assert_allclose(model.predict_proba(X), expit(np.outer(odds, [-1, 1])), rtol=1e-11)


@pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")
@pytest.mark.parametrize("class_weight", [None, "balanced", {False: 3, True: 0.5}])
def test_agrees_with_scikit_learn(class_weight):
    X, y = problem(500, 6)
    w = np.linspace(0, 2, len(y))
    ours = LogisticRegression(C=0.1, class_weight=class_weight).fit(X, y, w)
    theirs = reference(X, y, w, C=0.1, class_weight=class_weight)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-7)


@pytest.mark.parametrize("twist", ["none", "rare column", "rare class", "outliers", "heavy rows"])
def test_sampling_does_not_change_the_answer(twist):
    X, y = problem(100_000, 4)
    w = np.ones(len(y))
    if twist == "rare column":
        X[:, 0] = 0
        X[5:50_000:4999, 0] = 100
    elif twist == "rare class":
        y[200:] = False
    elif twist == "outliers":
        X[::5003] *= 1000
    elif twist == "heavy rows":
        w[::5003] = 1e4
    ours, theirs = LogisticRegression().fit(X, y, w), reference(X, y, w)
    assert_allclose(ours.coef_, theirs.coef_, atol=5e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=5e-5)


def test_units_and_offsets_do_not_matter():
    X, y = problem(400, 3)
    X = np.rint(X * 64)
    model = LogisticRegression(penalty=None)
    expected, units = model.fit(X, y).coef_, np.array([1e-150, 1, 1e150])
    assert_allclose(model.fit(X * units + [0, 1.8e9, 0], y).coef_ * units, expected, rtol=1e-9)


def test_collinear_columns_without_a_penalty():
    X, y = problem(400, 2)
    expected = LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    X = np.column_stack([X, X.sum(axis=1), np.ones(len(X))])
    assert_allclose(LogisticRegression(C=np.inf).fit(X, y).predict_proba(X), expected, atol=1e-7)


def test_separable_classes_without_a_penalty_warn():
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    assert model.predict([[1.4], [1.6]]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("y", "w", "message"),
    [
        ([1, 1, 1], None, "one class"),
        ([0.5, 1.5, 0.5], None, "continuous"),
        ([0, 1, 1], [0, 1, 1], "each class"),
    ],
)
def test_two_classes_are_needed(y, w, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit([[0], [1], [2]], y, w)


@pytest.mark.parametrize("shape", [(2000, 60), (900, 200), (200, 400)])
@pytest.mark.parametrize("spread", [0, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_many_columns_reach_the_minimum_with_or_without_a_triangle(shape, spread, fit_intercept):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=shape), rng.uniform(0, 2, shape[0])
    y = X[:, 0] + rng.normal(size=len(X)) > 0.5
    X *= 10 ** rng.uniform(-spread, spread, shape[1])
    model = LogisticRegression(fit_intercept=fit_intercept).fit(X, y, weight)
    odds, terms = model.decision_function(X), np.c_[X, np.ones((len(X), int(fit_intercept)))]
    chance, ridge = 1 / (1 + np.exp(-odds)), np.arange(terms.shape[1]) < shape[1]
    gradient = terms.T @ (weight * (chance - y)) + ridge * np.resize(model.coef_, len(ridge))
    hessian = terms.T * (weight * chance * (1 - chance)) @ terms + np.diag(ridge)
    loss = weight @ np.logaddexp(0, np.where(y, -odds, odds)) + np.sum(model.coef_**2) / 2
    assert gradient @ np.linalg.solve(hessian, gradient) <= model.tol**2 * loss


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(("classes", "p"), [(2, 5), (4, 5), (3, 60)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_more_classes_and_sparse_rows(hold, classes, p, fit_intercept):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(300, p)) * (rng.random((300, p)) < 0.4), rng.uniform(0, 2, 300)
    y = np.array(list("abcd"))[(X[:, :classes] + rng.gumbel(size=(300, classes))).argmax(axis=1)]
    ours = LogisticRegression(tol=1e-8, fit_intercept=fit_intercept).fit(hold(X), y, w)
    theirs = reference(X, y, w, fit_intercept=fit_intercept)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    ours = pickle.loads(pickle.dumps(ours))
    assert_allclose(ours.predict_proba(hold(X)), theirs.predict_proba(X), atol=1e-6)
    assert (ours.predict(hold(X)) == theirs.predict(X)).all()


@pytest.mark.parametrize("shape", [(300, 3), (9000, 70)])
def test_the_result_is_the_binomial_fit(shape):
    X, y = problem(*shape)
    result, fit = LogisticRegression(C=np.inf).fit(X, y).result_, lsq.fit(X, y, family="binomial")
    for name in "coef", "stderr", "deviance", "null_deviance", "aic":
        assert_allclose(getattr(result, name), getattr(fit, name), 1e-4, 1e-7, err_msg=name)
    for rows in X, sparse.csr_array(X):
        model = pickle.loads(pickle.dumps(LogisticRegression().fit(rows, y)))
        assert_allclose(model.result_(X), model.predict_proba(X)[:, 1])
        assert not hasattr(model.result_, "stderr")
        assert "deviance" in model.result_.summary()
    assert not hasattr(model.fit(X, np.arange(len(X)) % 3), "result_")


def test_options_that_choose_an_algorithm_change_nothing():
    X, y = problem(100, 3)
    model = LogisticRegression(solver="saga", n_jobs=2, warm_start=True, dual=False, random_state=1)
    assert (model.fit(X, y).coef_ == LogisticRegression().fit(X, y).coef_).all()


def test_concurrent_fits_leave_blas_as_it_was():
    X, y = problem(600, 80)
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: LogisticRegression().fit(X, y), range(12)))
        assert threadpool_info() == before


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
def test_a_class_without_weight_is_never_predicted(n_classes, form):
    rng = np.random.default_rng(0)
    y = np.arange(120) % n_classes
    X = rng.normal(size=(120, 3)) + y[:, None]
    options = {"class_weight": {1: 0}, "tol": 1e-10, "max_iter": 1000}
    ours = LogisticRegression(**options).fit(form(X), y)
    theirs = linear_model.LogisticRegression(**options).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert 1 not in ours.predict(X)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(200, 6), (30, 60)])
@pytest.mark.parametrize("n_classes", [2, 3, 4])
@pytest.mark.parametrize(("share", "intercept"), [(1, True), (1, False), (0.5, True)])
def test_an_l1_penalty_meets_the_conditions_of_a_minimum(
    container, shape, n_classes, share, intercept
):
    random = np.random.default_rng(0)
    X, w = random.normal(size=shape), random.integers(0, 4, shape[0])
    y = (X[:, :n_classes] + random.normal(size=(len(X), n_classes))).argmax(axis=1)
    X = (X + 2) * np.geomspace(30, 0.01, shape[1])
    model = LogisticRegression(C=0.5, l1_ratio=share, fit_intercept=intercept, tol=1e-7)
    coef = model.fit(container(X), y, w).coef_
    errors = ((model.predict_proba(X) - np.eye(n_classes)[y]) * w[:, None])[:, -len(coef) :]
    gradient = 0.5 * errors.T @ X + (1 - share) * coef
    assert 0 < np.count_nonzero(coef) < coef.size
    assert_allclose(gradient[coef != 0], -share * np.sign(coef[coef != 0]), atol=1e-4)
    assert (abs(gradient[coef == 0]) < share + 1e-4).all()
    assert_allclose(errors.sum(axis=0) * intercept, 0, atol=1e-5)


def test_an_l1_penalty_is_scikit_learns():
    X, y = problem(200, 8)
    theirs = linear_model.LogisticRegression(C=0.1, l1_ratio=1, solver="saga", tol=1e-10)
    ours = LogisticRegression("l1", C=0.1).fit(X, y)
    assert_allclose(ours.coef_, theirs.fit(X, y).coef_, atol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(ours)).result_(X), ours.predict_proba(X)[:, 1])


def test_an_elastic_net_with_a_class_of_no_weight():
    X, y = problem(200, 8)
    y, model = np.where(np.arange(200) < 9, 2, y), LogisticRegression(C=0.3, l1_ratio=0.5)
    wanted = model.fit(X, y, np.where(y == 2, 1e-9, 1)).predict_proba(X)
    assert_allclose(model.fit(X, y, y < 2).predict_proba(X), wanted, atol=1e-5)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32])
@pytest.mark.parametrize("n", [3, 63, 65, 1500])
def test_one_reading_gives_the_loss_and_gradient_of_two(kernel_set, layout, n):
    (X, y), random = problem(n, 51), np.random.default_rng(0)
    for weights in None, np.append([1.0, 2.0], random.integers(0, 3, n - 2)):
        objective = Objective(layout(X), y.astype(np.uint8), weights, 0.5, True)
        loss, slopes, _ = objective.at(coef := random.normal(size=(52, 1)))
        at_once = objective.loss_and_gradient(coef)
        assert_allclose(at_once[0], loss, rtol=1e-12)
        assert_allclose(at_once[1], objective.sums(slopes, coef), atol=1e-8)


@pytest.mark.parametrize("share", [0, 1])
def test_more_classes_keep_to_max_iter_and_to_float64(share):
    X, y = problem(60, 3)[0], np.arange(60) % 3
    with pytest.warns(ConvergenceWarning):
        assert LogisticRegression(l1_ratio=share, max_iter=1).fit(X, y).n_iter_ == 1
    with pytest.raises(ValueError, match="too large"):
        LogisticRegression(l1_ratio=share).fit(X * 1e300, y)


def test_a_weak_elastic_net_on_columns_of_any_size():
    model = LogisticRegression(C=1e4, l1_ratio=0.5).fit(*load_wine(return_X_y=True))
    assert model.n_iter_ < 40


@pytest.mark.parametrize("shape", [(200, 4), (20, 30)])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("share", [0, 1])
def test_warm_steps_add_up(shape, n_classes, share):
    X = problem(*shape)[0] + 3
    y, model = X[:, :n_classes].argmax(axis=1), LogisticRegression(l1_ratio=share, tol=1e-7)
    wanted = model.fit(X, y).predict_proba(X)
    model.fit(X, np.arange(len(X)) % 4).set_params(warm_start=True, max_iter=1)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(12):
            model.fit(X, y)
    assert_allclose(model.predict_proba(X), wanted, atol=1e-6)
    model.set_params(max_iter=100).fit(X, y[::-1])
    assert_allclose(
        model.predict_proba(X), clone(model).fit(X, y[::-1]).predict_proba(X), atol=1e-5
    )
