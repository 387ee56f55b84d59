"""What all the flexible estimators promise."""

import _thread
import pickle
import pickletools
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from threadpoolctl import threadpool_limits

from lsqcore.estimators import (
    SVR,
    GradientBoostingRegressor,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    RandomForestRegressor,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MODELS = [
    RandomForestRegressor(6, random_state=0),
    GradientBoostingRegressor(n_estimators=8, max_depth=5, random_state=0),
    SVR(),
    MLPRegressor((64, 64), max_iter=3, random_state=0),
    MLPClassifier((64, 64), max_iter=3, random_state=0),
    LogisticRegression(),
]


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


def data_for(model, n_rows=200, n_features=5):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * random.normal(size=n_rows)
    return X, (y > 0).astype(int) if is_classifier(model) else y


def answer(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def inexact_checks(model):
    """scikit-learn's own forest and SVR fail this check too. The settings after them pass it."""
    if getattr(model, "bootstrap", False):
        return {"check_sample_weight_equivalence_on_dense_data": "repeated rows change the draws"}
    if getattr(model, "gamma", None) == "scale":
        return {"check_sample_weight_equivalence_on_dense_data": "they change 'scale'; tol is 1e-3"}
    return {}


@pytest.mark.filterwarnings("ignore:.*drawn by every tree")
@parametrize_with_checks(
    [
        RandomForestRegressor(5),
        RandomForestRegressor(5, bootstrap=False),
        GradientBoostingRegressor(),
        SVR(),
        SVR(gamma="auto", tol=1e-11),
        MLPRegressor(max_iter=100),
        MLPClassifier(max_iter=100),
        LogisticRegression(),
    ],
    expected_failed_checks=inexact_checks,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_column_names(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize(
    ("estimator", "n_rows"),
    [
        (RandomForestRegressor(5, max_features=0.5, oob_score=False, random_state=0), 5000),
        (GradientBoostingRegressor(n_estimators=4, max_depth=9, random_state=0), 70_000),
        (
            GradientBoostingRegressor(
                n_estimators=4, subsample=0.7, max_features=2, random_state=0
            ),
            70_000,
        ),
        (SVR(C=10), 2000),
        (MLPRegressor((64, 64), max_iter=2, random_state=0), 2000),
        (MLPClassifier((64, 64), batch_size=1000, max_iter=2, random_state=0), 2000),
        (MLPRegressor((128, 128), solver="lbfgs", max_iter=4, random_state=0), 300),
        (LogisticRegression(), 70_000),
    ],
)
def test_threads_do_not_change_the_bits(estimator, n_rows):
    X, y = data_for(estimator, n_rows, 8)
    answers = []
    for threads in 1, 2, 5:
        with threadpool_limits(threads):
            answers.append(answer(clone(estimator).fit(X, y), X))
    assert_array_equal(answers[0], answers[1])
    assert_array_equal(answers[0], answers[2])


def test_a_row_alone_gets_what_it_gets_in_a_batch(model, kernel_set):
    X, y = data_for(model)
    together = answer(model.fit(X, y), X[:37])
    assert_array_equal(np.concatenate([answer(model, row[None]) for row in X[:37]]), together)


def unaligned(X):
    buffer = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    buffer[...] = X
    return buffer


@pytest.mark.parametrize(
    "hold",
    [
        np.asfortranarray,
        unaligned,
        pd.DataFrame,
        np.ma.masked_invalid,
        np.ndarray.tolist,
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.int16),
        lambda X: X.astype(">f8"),
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    ],
)
def test_any_dtype_and_layout(model, hold):
    X, y = data_for(model)
    X = np.rint(8 * X)
    expected = answer(clone(model).fit(X, y), X)
    assert_allclose(answer(model.fit(hold(X), y), hold(X)), expected, rtol=1e-12)


def test_unaligned_targets_and_weights(model):
    X, y = data_for(model)
    weight = np.linspace(1, 2, len(y))
    expected = answer(clone(model).fit(X, y, weight), X)
    assert_array_equal(answer(model.fit(X, unaligned(y), unaligned(weight)), X), expected)


def test_rows_of_zero_weight_are_left_out(model):
    X, y = data_for(model)
    weight = np.append(np.ones(150), np.zeros(50))
    if isinstance(model, RandomForestRegressor):
        model.set_params(max_samples=150)
    expected = answer(clone(model).fit(X[:150], y[:150], weight[:150]), X[:150])
    X[150:] = 1e300
    assert_allclose(answer(model.fit(X, y, weight), X[:150]), expected, rtol=1e-9)


def test_masked_entries_are_missing(model):
    X, y = data_for(model)
    masked = np.ma.masked_array(X, X > 1)
    with pytest.raises(ValueError, match="masked"):
        model.fit(X, np.ma.masked_array(y, y > 0))
    if model.__sklearn_tags__().input_tags.allow_nan:
        expected = clone(model).fit(masked.filled(np.nan), y).predict(masked.filled(np.nan))
        assert_array_equal(model.fit(masked, y).predict(masked), expected)
    else:
        with pytest.raises(ValueError, match="NaN in row"):
            model.fit(masked, y)


@pytest.mark.parametrize("hold", [np.asarray, pd.DataFrame])
def test_dates_are_refused(model, hold):
    dates = np.array([["2020-01-01"], ["NaT"]], "datetime64[s]")
    with pytest.raises(TypeError, match="dates"):
        model.fit(hold(dates), [0, 1])
    with pytest.raises(TypeError, match="dates"):
        model.fit(pl.DataFrame({"day": dates[:, 0].astype("M8[ms]"), "x": [1, 2]}), [0, 1])
    if not is_classifier(model):
        with pytest.raises(TypeError, match="dates"):
            model.fit([[0], [1]], hold(dates[[0, 0]]))


def test_bad_input_is_named_and_changes_nothing(model):
    X, y = data_for(model)
    before = answer(model.fit(X, y), X)
    bad = X[:, :4].copy()
    bad[7, 2] = -np.inf
    for arguments, message in [
        ((bad, y), "infinity in row 7, column 2"),
        ((X, y[1:]), "inconsistent numbers"),
        ((X, y, -np.arange(len(y))), "negative in row 1"),
        ((X, y, np.zeros(len(y))), "weight is zero"),
        ((X, y, np.ones(3)), "sample_weight has shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    assert_array_equal(answer(model, X), before)
    with pytest.raises(ValueError, match="4 features"):
        model.predict(X[:, :4])


def test_every_option_is_checked(model):
    X, y = data_for(model)
    for name in model.get_params():
        for value in "nonsense", np.nan:
            with pytest.raises(ValueError, match="seed" if name == "random_state" else name):
                clone(model).set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestRegressor(criterion="poisson"),
        RandomForestRegressor(bootstrap=False, oob_score=True),
        GradientBoostingRegressor(loss="huber", reg_lambda=1),
        SVR(kernel="sigmoid"),
        MLPRegressor(hidden_layer_sizes=(3, 0)),
        LogisticRegression(penalty="elasticnet", l1_ratio=None),
    ],
)
def test_unsupported_options_are_errors(estimator):
    with pytest.raises(ValueError, match=r"must be|need"):
        estimator.fit(*data_for(estimator))


def test_verbose_shows_progress(model, capsys):
    model.fit(*data_for(model))
    assert not capsys.readouterr().out
    model.set_params(verbose=1).fit(*data_for(model))
    least = 1 if isinstance(model, LogisticRegression) else 2  # it says only how the fit ended
    assert capsys.readouterr().out.count("\n") >= least


@pytest.mark.parametrize(
    ("estimator", "n_rows"),
    [
        (RandomForestRegressor(10_000), 50_000),
        (GradientBoostingRegressor(n_estimators=10**6, max_depth=12), 50_000),
        (SVR(C=1000), 100_000),
        (MLPRegressor((1000, 1000, 1000), batch_size=10**6), 200_000),
    ],
)
def test_ctrl_c_stops_a_fit(estimator, n_rows):
    X, y = data_for(estimator, n_rows)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y)
    timer.join()
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_pickles_hold_only_plain_values(model):
    X, y = data_for(model)
    stored = pickle.dumps(model.fit(X, y), protocol=2)
    named = {name for op, name, _ in pickletools.genops(stored) if op.name == "GLOBAL"}
    ours = {name for name in named if not name.startswith(("numpy", "_codecs", "__builtin__"))}
    ours.discard("lsqcore._storage restore")  # for a result_
    assert ours - {"lsqcore._storage restore"} == {f"lsqcore.estimators {type(model).__name__}"}
    assert_array_equal(answer(pickle.loads(stored), X), answer(model, X))


def restored(model, state):
    copy = type(model).__new__(type(model))
    copy.__setstate__(state)
    return copy


def test_a_newer_format_is_refused(model):
    with pytest.raises(ValueError, match="format 2"):
        restored(model, model.__getstate__() | {"format": 2})


def test_a_damaged_model_is_refused(model):
    state = model.fit(*data_for(model)).__getstate__()
    state["attributes"]["n_features_in_"] = 1
    with pytest.raises(ValueError, match="damaged"):
        restored(model, state)


@pytest.mark.parametrize(
    "name", ["support_vectors_", "dual_coef_", "coef_", "coefs_", "intercepts_"]
)
def test_edited_attributes_are_checked(model, name):
    X, y = data_for(model)
    if hasattr(model.fit(X, y), name):
        value = getattr(model, name)
        setattr(model, name, [a[:-1] for a in value] if isinstance(value, list) else value[:, :-1])
        with pytest.raises(ValueError, match=r"shape|features"):
            model.predict(X)


def test_the_core_does_not_import_the_estimators():
    code = "import sys, lsqcore; lsqcore.fit([1, 2, 4], [1, 2, 3]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "lsqcore.estimators" not in modules
    assert "sklearn" not in modules
