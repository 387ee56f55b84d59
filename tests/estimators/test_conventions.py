"""What all the linear estimators promise."""

import pickle
import pickletools
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import lsqcore
from lsqcore.basis import BSpline, Chebyshev, Fourier
from lsqcore.estimators import (
    BasisFeatures,
    BayesianRidge,
    ElasticNet,
    ElasticNetCV,
    GradientDescentRegressor,
    Lasso,
    LassoCV,
    LinearRegression,
    PolynomialRegression,
    Ridge,
    RidgeCV,
    RobustRegressor,
)

REGRESSORS = [
    LinearRegression(),
    LinearRegression(positive=True),
    PolynomialRegression(),
    Ridge(),
    RidgeCV(),
    Lasso(0.1),
    LassoCV(),
    ElasticNet(0.1),
    ElasticNetCV(l1_ratio=[0.5, 1], positive=True),
    Ridge(positive=True),
    BayesianRidge(),
    RobustRegressor(),
    GradientDescentRegressor(),
]
each_regressor = pytest.mark.parametrize("model", REGRESSORS, ids=repr)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 9, (80, 3)).astype(float)
    return X, X @ [1, 2, 0.5] + 4 + rng.normal(size=80)


@estimator_checks.parametrize_with_checks(
    [*REGRESSORS, RidgeCV(scoring="r2"), BasisFeatures(), BasisFeatures(Fourier(3, 2))]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [*REGRESSORS, BasisFeatures()], ids=repr)
def test_feature_names(model):
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_get_feature_names_out_error,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_transformer_output(check):
    check("BasisFeatures", BasisFeatures())


@each_regressor
def test_data_as_users_hold_it(model, data):
    X, y = data
    expected = clone(model).fit(X, y)
    frame = pd.DataFrame(X, columns=["x2", "x1", "x0"])
    forms = [
        X.astype(np.int8),
        X.astype(">f4", order="F"),
        X.astype(object),
        X.tolist(),
        pd.DataFrame(X),
        frame,
        frame.astype({"x2": "Int64", "x1": np.float32}),
        frame.astype({"x1": "category"}),  # scikit-learn takes the labels as numbers
        pl.from_pandas(frame),
    ]
    if expected.__sklearn_tags__().input_tags.sparse:
        forms += [sparse.csr_matrix(X), sparse.coo_array(X)]
    for form in forms:
        fitted = clone(model).fit(form, pd.Series(y, index=range(80, 0, -1)))
        assert_allclose(fitted.coef_, expected.coef_, rtol=1e-5)
        assert_allclose(fitted.predict(form), expected.predict(X), atol=1e-4, strict=True)
    assert clone(model).fit(frame, pl.Series(y)).result_.names[1:4] == ["x2", "x1", "x0"]
    with pytest.warns(UserWarning, match="X has feature names"):
        assert_allclose(expected.predict(frame), expected.predict(X), atol=1e-12)


@each_regressor
def test_masked_rows_are_left_out(model, data):
    X, y = data
    spoilt = np.ma.masked_greater(np.vstack([X, [0, 1e9, 0]]), 100)
    fitted = clone(model).fit(spoilt, np.append(y, 0))
    assert_allclose(fitted.coef_, clone(model).fit(X, y).coef_, rtol=1e-6)
    assert fitted.predict(spoilt).mask.tolist() == [False] * 80 + [True]


@each_regressor
def test_a_failed_fit_changes_nothing(model, data):
    X, y = data
    fitted = clone(model).fit(X, y)
    before, bad = fitted.__dict__.copy(), X[:, :2].copy()
    bad[7, 1] = np.nan
    with pytest.raises(ValueError, match=r"column 1 of X is missing \(NaN\) at row 7$"):
        fitted.fit(bad, y)
    assert fitted.__dict__.keys() == before.keys()
    assert all(fitted.__dict__[name] is before[name] for name in before)
    with pytest.raises(ValueError, match="fit_intercept must be True or False, not 'no'"):
        fitted.set_params(fit_intercept="no").fit(X, y)


def test_nan_is_refused_even_where_its_coefficient_is_zero(data):
    X, y = data
    fitted = Lasso(1e3).fit(X, y)
    X[5, 2] = np.nan
    for form in X, sparse.csr_array(X):
        with pytest.raises(ValueError, match="NaN in row 5"):
            fitted.predict(form)


@each_regressor
def test_the_attributes_cannot_drift_from_the_predictions(model, data):
    fitted = clone(model).fit(*data)
    assert isinstance(fitted.result_, lsqcore.Fit)
    assert_array_equal([fitted.intercept_, *fitted.coef_], fitted.result_.coef)
    with pytest.raises(AttributeError):
        fitted.coef_ = np.zeros(3)
    with pytest.raises(ValueError, match="read-only"):
        fitted.coef_[0] = 0
    assert fitted.set_params(fit_intercept=False).intercept_ == fitted.result_.intercept
    assert fitted.fit(*data).intercept_ == 0
    assert_array_equal(fitted.coef_, fitted.result_.coef)


@each_regressor
@pytest.mark.parametrize(
    "form", [np.asarray, np.float32, lambda X: pd.DataFrame(X).add_prefix("c")]
)
def test_the_data_is_not_copied(model, form):
    rng = np.random.default_rng(0)
    # The partial sums of a quadratic's 153 terms take up to 8 MB, however many the rows.
    values = rng.normal(size=(200_000 if "Polynomial" in repr(model) else 50_000, 16))
    X, y = form(values), values.sum(axis=1) + rng.normal(size=len(values))
    clone(model).fit(X[:500], y[:500])  # so that imports are not counted
    tracemalloc.start()
    try:
        clone(model).fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes * 0.7


@pytest.mark.parametrize("model", [*REGRESSORS, BasisFeatures(Chebyshev(2))], ids=repr)
def test_pickles_name_only_public_places(model, data):
    stored = pickle.dumps(clone(model).fit(*data), protocol=2)
    modules = {arg.split()[0] for op, arg, _ in pickletools.genops(stored) if op.name == "GLOBAL"}
    ours = {name for name in modules if name.startswith(("lsqcore", "sklearn"))}
    assert ours == {"lsqcore.estimators", "lsqcore._storage"}


def test_a_parallel_search_over_a_pipeline():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (300, 1))
    y = np.sin(5 * X[:, 0]) + 0.05 * rng.normal(size=300)
    pipeline = make_pipeline(BasisFeatures(), StandardScaler(), Ridge())
    grid = {
        "basisfeatures__basis": [Chebyshev(2), BSpline(12)],
        "ridge": [model for model in REGRESSORS if not isinstance(model, PolynomialRegression)],
    }
    serial, parallel = (
        GridSearchCV(pipeline, grid, cv=3, n_jobs=jobs, error_score="raise").fit(X, y)
        for jobs in (1, 2)
    )
    assert parallel.best_params_["basisfeatures__basis"] == BSpline(12)
    assert parallel.best_score_ > 0.99
    assert_allclose(parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"])


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV"])
@pytest.mark.parametrize("cv", ["5", b"5"])
def test_text_is_no_splitter(name, cv):
    with pytest.raises(ValueError, match="cv must be"):
        getattr(lsqcore.estimators, name)(cv=cv).fit(np.eye(9), np.arange(9))
