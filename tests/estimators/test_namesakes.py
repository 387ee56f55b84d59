"""Each estimator gives its namesake's numbers, in its namesake's shapes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import lsqcore
from lsqcore import estimators
from lsqcore.basis import Chebyshev, Fourier, Polynomial

TIGHT = {"tol": 1e-13, "max_iter": 100_000}
FLAT_PRIORS = {"alpha_1": 0, "alpha_2": 0, "lambda_1": 0, "lambda_2": 0, "tol": 1e-13}
ALPHAS = np.geomspace(1e-2, 1e3, 11)


def problem(*targets, rows=90, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6)) + 1
    slopes = rng.normal(size=(*targets, 6)) * [2, -1, 1, 0, 0, 0.2]
    noise = rng.normal(size=(rows, *targets)) * np.arange(1, 9, 3)[: np.prod(targets, dtype=int)]
    return X, X @ slopes.T + 3 + noise, rng.uniform(0.5, 3, rows)


def compare(name, options, attributes, X, y, weights, theirs_too=None):
    ours = getattr(estimators, name)(**options).fit(X, y, sample_weight=weights)
    dense = X.toarray() if sparse.issparse(X) else X
    theirs = getattr(linear_model, name)(**options, **theirs_too or {}).fit(dense, y, weights)
    for attribute in "coef_", *attributes:
        found, expected = getattr(ours, attribute), getattr(theirs, attribute)
        assert_allclose(found, expected, rtol=1e-6, atol=1e-7, strict=True, err_msg=attribute)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)
    assert_allclose(ours.predict(X), theirs.predict(dense), atol=1e-6, strict=True)
    return ours, theirs


@pytest.fixture(params=["plain", "weighted", "sparse", "through the origin"])
def setting(request):
    def make(*targets):
        X, y, weights = problem(*targets)
        X = sparse.csc_array(X * (X > 1)) if request.param == "sparse" else X
        return X, y, None if request.param == "plain" else weights

    return {"fit_intercept": request.param != "through the origin"}, make


@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize(
    ("name", "options", "attributes"),
    [
        ("LinearRegression", {}, ["rank_", "singular_"]),
        ("LinearRegression", {"positive": True}, []),
        ("Ridge", {"alpha": 7}, []),
        ("RidgeCV", {"alphas": ALPHAS}, ["alpha_", "best_score_"]),
        ("RidgeCV", {"alphas": ALPHAS, "alpha_per_target": True}, ["alpha_"]),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True}, ["best_score_", "cv_results_"]),
        ("RidgeCV", {"alphas": ALPHAS, "scoring": "r2", "store_cv_results": True}, ["cv_results_"]),
        ("RidgeCV", {"alphas": ALPHAS, "scoring": "neg_mean_absolute_error"}, ["best_score_"]),
        ("Lasso", {"alpha": 0.2, **TIGHT}, []),
        ("Lasso", {"alpha": 0.2, "positive": True, **TIGHT}, []),
        ("ElasticNet", {"alpha": 0.2, "positive": True, **TIGHT}, []),
        ("ElasticNet", {"alpha": 0.2, "l1_ratio": 0.3, **TIGHT}, []),
    ],
)
def test_any_number_of_targets(setting, name, options, attributes, targets):
    shared, make = setting
    compare(name, options | shared, attributes, *make(*targets))


def test_ridge_with_an_alpha_for_each_target():
    X, y, weights = problem(3)
    ours, _ = compare("Ridge", {"alpha": np.array([50, 0.1, 50])}, [], X, y, weights)
    assert_array_equal(ours.result_.alpha, [50, 0.1, 50])
    with pytest.raises(ValueError, match=r"alpha has 3 values, but y has shape \(90,\)"):
        ours.fit(X, y[:, 0])


def test_a_scorer_chooses_for_each_target():
    options = {"alphas": ALPHAS, "scoring": "r2", "alpha_per_target": True}
    compare("RidgeCV", options, ["alpha_", "best_score_"], *problem(3))


def test_ridge_on_folds():
    options = {"alphas": ALPHAS[::3], "cv": 3, "scoring": "neg_mean_absolute_error"}
    compare("RidgeCV", options, ["alpha_", "best_score_"], *problem())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": 3, "alphas": 7, "eps": 0.01},
        {"cv": KFold(4, shuffle=True, random_state=0), "alphas": 9},
        {"cv": TimeSeriesSplit(3), "alphas": [0.01, 1, 0.1]},
    ],
)
def test_lasso_on_folds(setting, options):
    shared, make = setting
    compare("LassoCV", options | shared | TIGHT, ["alpha_", "alphas_", "mse_path_"], *make())


@pytest.mark.parametrize(
    "options",
    [
        {"alphas": 8},
        {"l1_ratio": [0.2, 0.7, 1], "alphas": 8, "cv": 3, "positive": True},
        {"l1_ratio": [0.05, 0.5], "alphas": [0.01, 1, 0.1], "cv": TimeSeriesSplit(3)},
    ],
)
def test_elastic_net_on_folds(setting, options):
    shared, make = setting
    attributes = ["alpha_", "alphas_", "mse_path_"]
    ours, theirs = compare("ElasticNetCV", options | shared | TIGHT, attributes, *make())
    assert ours.l1_ratio_ == theirs.l1_ratio_


@pytest.mark.parametrize("priors", [(1e-6, 1e-6, 1e-6, 1e-6), (3, 50, 0.5, 2), (0, 0, 1e4, 1)])
def test_gamma_priors(priors):
    options = dict(zip(FLAT_PRIORS, priors, strict=False), fit_intercept=False, compute_score=True)
    X, y, weights = problem()
    attributes, X = ["alpha_", "lambda_", "sigma_"], X * [1, 1, 1, 1, 1, 100]
    ours, theirs = compare("BayesianRidge", options | TIGHT, attributes, X, 9 * y, weights)
    assert_allclose(ours.scores_[-1], theirs.scores_[-1])


@pytest.mark.parametrize("weighted", [False, True])
def test_bayesian_ridge(weighted):
    # With an intercept, scikit-learn leaves out its degree of freedom and its uncertainty.
    X, y, weights = problem()
    attributes, weights = ["alpha_", "lambda_", "sigma_"], weights if weighted else None
    pair = compare(
        "BayesianRidge", {"fit_intercept": False}, attributes, X, y, weights, FLAT_PRIORS
    )
    assert_allclose(*(model.predict(X, return_std=True) for model in pair), rtol=1e-7)
    centred = estimators.BayesianRidge().fit(X, y)
    spread = centred.predict(X.mean(axis=0)[None], return_std=True)[1]
    assert_allclose(spread**2, (1 + 1 / len(y)) / centred.alpha_)
    with pytest.raises(ValueError, match="weights count observations"):
        centred.fit(X, y, sample_weight=0.001)


@pytest.mark.parametrize("interaction_only", [False, True])
def test_polynomials(interaction_only):
    X, y, _ = problem(2)
    features = PolynomialFeatures(2, interaction_only=interaction_only, include_bias=False)
    theirs = make_pipeline(features, linear_model.LinearRegression()).fit(X, y)
    ours = estimators.PolynomialRegression(2, interaction_only=interaction_only).fit(X, y)
    assert_allclose(ours.coef_, theirs[-1].coef_, atol=1e-10, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10, strict=True)
    same = estimators.BasisFeatures(Polynomial(2, interaction_only)).fit(X)
    assert_allclose(same.transform(X), features.transform(X), rtol=1e-15, strict=True)
    assert_array_equal(same.get_feature_names_out(), features.get_feature_names_out())


def test_a_chosen_degree():
    X = pd.DataFrame({"t": np.linspace(-1, 1, 60)})
    model = estimators.PolynomialRegression("auto").fit(X, 1 + X["t"] ** 3)
    assert model.degree_ == 3
    assert_allclose(model.predict(pd.DataFrame({"t": [2.0]})), [9.0], strict=True)
    with pytest.raises(ValueError, match="one column"):
        model.fit(*problem())


def test_features_keep_the_range_and_the_columns_of_their_fit():
    train = pd.DataFrame({"hour": [0.0, 6, 12], "size": [0.0, 1, 4]})
    model = estimators.BasisFeatures(Fourier(24, 1).on("hour") + Chebyshev(2).on("size"))
    whole = model.fit_transform(train)
    assert_array_equal(model.transform(train[1:2]), whole[1:2])
    assert_allclose(whole[1, 2:], [-0.5, -0.5])
    assert ["hour" in name for name in model.get_feature_names_out()] == [1, 1, 0, 0]


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_robust(loss):
    X, y, weights = problem()
    y[:4] += 500
    model = estimators.RobustRegressor(loss=loss).fit(X, y, weights)
    assert_array_equal(model.result_.coef, lsqcore.fit(X, y, loss=loss, weights=weights).coef)
    assert model.weights_[:4].max() < 0.01 < np.median(model.weights_)


@pytest.mark.parametrize("method", ["nesterov", "plain", "sgd", "adam"])
def test_descent(method):
    X, y, _ = problem()
    model = estimators.GradientDescentRegressor(method=method, random_state=1)
    assert_allclose(model.fit(X, y).coef_, lsqcore.fit(X, y).coef[1:], atol=1e-7)
    with pytest.warns(ConvergenceWarning) as caught:
        first, second = (model.set_params(max_iter=2).fit(X, y).coef_ for _ in range(2))
    assert {warning.filename for warning in caught} == {__file__}
    assert_array_equal(first, second)
    assert model.n_iter_ == 2


def test_collinear_columns_pass_in_silence():
    X, y, _ = problem()
    one_hot = np.eye(3)[np.arange(len(y)) % 3]
    compare("LinearRegression", {}, ["rank_"], np.hstack([X, one_hot]), y, None)


@given(
    st.lists(st.integers(1, 89), unique=True, max_size=4),
    st.sampled_from([(), (3,)]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_partial_fit_is_the_fit_of_all_the_rows(cuts, targets, intercept, weighted, after_fit):
    X, y, weights = problem(*targets)
    X, y = (X + 1e3, y + 1e6) if intercept else (X, y)
    weights = weights if weighted else None
    model = estimators.LinearRegression(fit_intercept=intercept)
    for rows in np.split(np.arange(len(y)), sorted(cuts)):
        start = model.fit if after_fit and rows[0] == 0 and len(rows) > 7 else model.partial_fit
        start(X[rows], y[rows], weights[rows] if weighted else None).predict(X[:1])
        model = pickle.loads(pickle.dumps(model))
    whole = lsqcore.fit(X, y, intercept=intercept, weights=weights)
    assert_allclose(model.predict(X), whole(X), rtol=1e-12, atol=1e-12, strict=True)
    for name in "coef", "stderr", "r2", "aic", "nobs":
        assert_allclose(getattr(model.result_, name), getattr(whole, name), rtol=1e-8)


def test_partial_fit_refuses_what_it_cannot_do_exactly():
    X, y, _ = problem()
    assert not hasattr(estimators.LinearRegression(positive=True), "partial_fit")
    for model in (
        estimators.LinearRegression().fit(X[:3], y[:3]),
        estimators.LinearRegression(positive=True).fit(X, y).set_params(positive=False),
    ):
        with pytest.raises(ValueError, match="cannot go on from this fit"):
            model.partial_fit(X, y)
    model = estimators.LinearRegression().partial_fit(sparse.csr_array(X), y)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X * np.nan, y)
    assert model.result_.nobs == len(y)
    assert model.fit(X[:20], y[:20]).partial_fit(X[:5], y[:5]).result_.nobs == 25
