"""Trials of the scikit-learn estimators."""

import pickle

import numpy as np
from sklearn import base, linear_model, svm
from stress.inputs import disguise, draw_rows, draw_unit, draw_values
from stress.misuse_cases import JUNK
from stress.trial import assert_near

import lsqcore as lsq
from lsqcore import estimators

NAMES = [name for name in estimators.__all__ if hasattr(getattr(estimators, name), "predict")]
QUICK = {"n_estimators": 3, "random_state": 0, "hidden_layer_sizes": (5,)}


def draw_estimator(trial):
    estimator = getattr(estimators, name := trial.pick(*NAMES))()
    quick = {key: QUICK[key] for key in QUICK.keys() & estimator.get_params()}
    return estimator.set_params(**quick, **{"max_iter": 5} if "MLP" in name else {})


def draw_data(trial, estimator):
    n, p = min(draw_rows(trial, 30), 600), trial.between(1, 5)
    X = np.rint(4 * trial.rng.normal(size=(n, p))) / trial.pick(1, 4)
    y = X[:, 0] + trial.rng.normal(size=n)
    return X, (y > np.median(y)) * 1.0 if base.is_classifier(estimator) else y


def any_form(trial):
    """The container, dtype and layout make no difference, and nor does pickling."""
    estimator = draw_estimator(trial)
    (X, y), other = draw_data(trial, estimator), base.clone(estimator)
    expected, given = trial.call(estimator.fit, X, y).predict(X), disguise(trial, X)
    other = pickle.loads(pickle.dumps(trial.call(other.fit, given, y)))
    assert_near(trial.call(other.predict, given), expected, 1e-6, repr(other))


def like_scikit_learn(trial):
    """Where the answer is a unique minimum."""
    name, options = trial.pick(
        ("LinearRegression", {"positive": trial.chance(0.5)}),
        ("Ridge", {"alpha": 3}),
        (trial.pick("Lasso", "ElasticNet"), {"alpha": 0.1, "tol": 1e-12}),
        ("LogisticRegression", {"tol": 1e-9}),
        ("SVR", {"tol": 1e-6, "gamma": 0.1}),
    )
    if name in NAMES:
        ours = getattr(estimators, name)(**options)
        theirs = getattr(svm if name == "SVR" else linear_model, name)(**options)
        X, y = draw_data(trial, ours)
        w, method = trial.rng.uniform(1, 3, len(y)), "predict" + "_proba" * base.is_classifier(ours)
        trial.call(ours.fit, disguise(trial, X, frames=False), y, disguise(trial, w))
        expected = getattr(theirs.fit(X, y, w), method)(X)
        assert_near(trial.call(getattr(ours, method), X), expected, 1e-3, name)


def misused(trial):
    """Bad options and wild values. Here scikit-learn words some of the errors."""
    estimator = draw_estimator(trial)
    X, y = draw_data(trial, estimator)
    names = sorted(estimator.get_params().keys() - {"verbose"})
    if trial.chance(0.5) and names:
        sane = [junk for junk in JUNK if not (type(junk) is int and junk > 100)]
        estimator.set_params(**{trial.pick(*names): trial.pick(*sane)})
    elif base.is_classifier(estimator) or trial.chance(0.5):
        X = X * draw_unit(trial, 990, X.shape[1])
    else:
        y = draw_values(trial, len(y)) * draw_unit(trial, 990)
    try:
        trial.call(estimator.fit, X, y)
    except (ValueError, TypeError, lsq.ConvergenceError):
        assert not hasattr(estimator, "n_features_in_"), estimator
    else:
        assert np.isfinite(trial.call(estimator.predict, X)).all(), estimator


CASES = [any_form, like_scikit_learn, misused]
