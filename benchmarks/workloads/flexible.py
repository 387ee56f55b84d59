"""Forests, boosting, SVR, perceptrons and logistic regression.

A fit's answer is its root mean squared error on held-out rows, which must be within 2% of each
peer's. Slow peers get few trees or epochs, as the time is proportional to their number.
"""

import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
from lightgbm import LGBMRegressor
from sklearn import ensemble, linear_model, neural_network, svm
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from xgboost import XGBRegressor

from benchmarks.harness import Contest, Workload
from lsqcore import estimators

SKLEARN, INTELEX = "scikit-learn", "scikit-learn-intelex"
HAS_INTELEX = find_spec("sklearnex") is not None


def friedman(n_rows, n_features=20, seed=0):
    """Friedman's first function, in standard units."""
    X, y = make_friedman1(n_rows, n_features, noise=2, random_state=seed)
    return (X - 0.5) * 12**0.5, (y - 14.4) / 5


def labelled(n_rows, n_features=20, seed=0):
    X, y = friedman(n_rows, n_features, seed)
    return X, (y > 0).astype(int)


def forests(n_trees, with_sklearn=True, **options):
    options |= {"n_estimators": n_trees, "n_jobs": -1, "random_state": 0}
    peers = {SKLEARN: ensemble.RandomForestRegressor(**options)} if with_sklearn else {}
    if HAS_INTELEX:
        from sklearnex.ensemble import RandomForestRegressor

        peers[INTELEX] = RandomForestRegressor(**options)
    return estimators.RandomForestRegressor(**options), peers


def boosters(n_trees, depth):
    options = {"n_estimators": n_trees, "max_depth": depth, "learning_rate": 0.1, "reg_lambda": 1}
    return estimators.GradientBoostingRegressor(**options), {
        "XGBoost": XGBRegressor(tree_method="hist", **options),
        "LightGBM": LGBMRegressor(num_leaves=2**depth, force_row_wise=True, verbose=-1, **options),
    }


def svrs(with_sklearn=True):
    peers = {SKLEARN: svm.SVR()} if with_sklearn else {}
    if HAS_INTELEX:
        from sklearnex.svm import SVR

        peers[INTELEX] = SVR()
    return estimators.SVR(), peers


def perceptrons(name, layers, epochs, **options):
    options |= {"hidden_layer_sizes": layers, "max_iter": epochs, "random_state": 0}
    return getattr(estimators, name)(**options), {SKLEARN: getattr(neural_network, name)(**options)}


def logistics(solvers=("lbfgs", "newton-cholesky")):
    peers = {solver: linear_model.LogisticRegression(solver=solver) for solver in solvers}
    return estimators.LogisticRegression(), peers


def fitted(model, X, y):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, y)


def fitting(models, n_rows, target, data=friedman, n_held_out=20_000):
    """`target` is for the fastest peer but scikit-learn-intelex, for which it is 1.5."""
    (X, y), (X_new, y_new) = data(n_rows), data(n_held_out, seed=1)

    def error(model):
        return np.sqrt(np.mean((fitted(model, X, y).predict(X_new) - y_new) ** 2))

    ours, peers = models()
    groups = {tuple(peers.keys() - {INTELEX}): target, tuple(peers.keys() & {INTELEX}): 1.5}
    return Contest(
        partial(error, ours),
        {name: partial(error, peer) for name, peer in peers.items()},
        {group: ratio for group, ratio in groups.items() if group},
        tolerance=0.02,
    )


def predicting(models, n_fitted, n_rows, data=friedman):
    """Random models differ row by row, so the answer is a mean, moved away from zero."""
    (X, y), (X_new, _) = data(n_fitted), data(n_rows, seed=1)
    ours, peers = models()

    def call(model):
        fitted(model, X, y)
        return lambda: model.predict(X_new)[:1000].mean(keepdims=True) + 2

    calls = {name: call(peer) for name, peer in peers.items()}
    return Contest(call(ours), calls, {tuple(peers): 1}, tolerance=0.02 if n_rows > 1 else 0.2)


def workload(name, contest, *arguments, **options):
    return Workload(name, partial(contest, *arguments, **options))


WORKLOADS = [
    workload("forest, 10,000 × 20, 20 trees", fitting, partial(forests, 20), 10**4, 5),
    workload("forest, 100,000 × 20, 4 trees", fitting, partial(forests, 4, False), 10**5, 5),
    workload(
        "boosting, 100,000 × 20, 100 trees of depth 3",
        fitting,
        partial(boosters, 100, 3),
        10**5,
        1.5,
    ),
    workload(
        "boosting, 100,000 × 20, 100 trees of depth 6",
        fitting,
        partial(boosters, 100, 6),
        10**5,
        1.5,
    ),
    workload(
        "boosting, 1,000,000 × 20, 20 trees of depth 6",
        fitting,
        partial(boosters, 20, 6),
        10**6,
        1.5,
    ),
    workload("SVR, 5,000 × 20", fitting, svrs, 5000, 5, n_held_out=200),
    workload("SVR, 12,000 × 20", fitting, partial(svrs, False), 12_000, 5, n_held_out=200),
    workload(
        "MLP, 20-100-1, 10,000 rows, 20 epochs",
        fitting,
        partial(perceptrons, "MLPRegressor", (100,), 20),
        10**4,
        3,
        n_held_out=1000,
    ),
    workload(
        "MLP, 20-128-128-1, 10,000 rows, 10 epochs",
        fitting,
        partial(perceptrons, "MLPClassifier", (128, 128), 10),
        10**4,
        3,
        labelled,
        1000,
    ),
    workload(
        "MLP, 20-128-128-128-1, 10,000 rows, 5 epochs",
        fitting,
        partial(perceptrons, "MLPRegressor", (128, 128, 128), 5),
        10**4,
        3,
        n_held_out=1000,
    ),
    workload(
        "MLP, 20-128-128-1, batches of 2,000, 10 epochs",
        fitting,
        partial(perceptrons, "MLPRegressor", (128, 128), 10, batch_size=2000),
        10**4,
        3,
        n_held_out=1000,
    ),
    workload("logistic, 1,000,000 × 20", fitting, logistics, 10**6, 3, labelled),
    workload(
        "logistic, 5,000 × 1,000",
        fitting,
        partial(logistics, ["lbfgs"]),
        5000,
        1,
        partial(labelled, n_features=1000),
        1000,
    ),
]
for kind, models, n_fitted, many, data in [
    ("forest", partial(forests, 10), 3000, 10**6, friedman),
    ("boosting", partial(boosters, 100, 3), 10**4, 10**6, friedman),
    ("SVR", svrs, 500, 100_000, friedman),
    ("MLP", partial(perceptrons, "MLPRegressor", (100,), 2), 1000, 10**6, friedman),
    ("logistic", logistics, 1000, 10**6, labelled),
]:
    WORKLOADS += [
        workload(f"{kind} predict, 1 row", predicting, models, n_fitted, 1, data),
        workload(f"{kind} predict, {many:,} rows", predicting, models, n_fitted, many, data),
    ]
