"""Estimators beside their namesakes on small data, and beside the bare functions on large data."""

from functools import partial

import numpy as np
from sklearn import linear_model

import lsqcore
from benchmarks.harness import Contest, Workload
from lsqcore import estimators
from lsqcore.basis import Polynomial

#: Options for the estimator and its namesake, and the function that does the same.
MODELS = {
    "LinearRegression": ({}, lsqcore.fit),
    "Ridge": ({}, partial(lsqcore.ridge, alpha=1)),
    "RidgeCV": ({}, partial(lsqcore.ridge, alpha="cv", alphas=[0.1, 1, 10])),
    "Lasso": ({"alpha": 0.1}, partial(lsqcore.lasso, alpha=0.1)),
    "LassoCV": ({}, partial(lsqcore.lasso, alpha="cv")),
    "ElasticNet": ({"alpha": 0.1}, partial(lsqcore.elastic_net, alpha=0.1)),
    "ElasticNetCV": ({}, partial(lsqcore.elastic_net, alpha="cv")),
    "BayesianRidge": ({}, lsqcore.bayesian_ridge),
    "PolynomialRegression": ({}, partial(lsqcore.fit, basis=Polynomial(2))),
    "RobustRegressor": ({}, partial(lsqcore.fit, loss="huber")),
    "GradientDescentRegressor": ({}, lsqcore.gradient_descent),
}


def data(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows)


def slopes(module, name: str, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return getattr(module, name)(**MODELS[name][0]).fit(X, y).coef_


def small(name: str) -> Contest:
    X, y = data(100, 5)
    ours, theirs = (partial(slopes, module, name, X, y) for module in (estimators, linear_model))
    return Contest(ours, {"scikit-learn": theirs}, {("scikit-learn",): 2}, tolerance=1e-3)


def large(name: str) -> Contest:
    X, y = data(500_000, 10)
    peers = {"the function": lambda: MODELS[name][1](X, y).coef[1:]}
    return Contest(partial(slopes, estimators, name, X, y), peers, {tuple(peers): 0.91})


def with_options(name: str, options: dict, rows: int, columns: int) -> Contest:
    X, y = data(rows, columns)
    ours, theirs = (
        lambda module=module: getattr(module, name)(**options).fit(X, y).coef_
        for module in (estimators, linear_model)
    )
    return Contest(ours, {"scikit-learn": theirs}, {("scikit-learn",): 2}, tolerance=1e-2)


OPTIONS = [
    ("Ridge", {"positive": True}),
    ("Lasso", {"alpha": 0.1, "positive": True}),
    ("RidgeCV", {"scoring": "neg_mean_absolute_error"}),
    ("ElasticNetCV", {"l1_ratio": [0.5, 0.9, 1], "alphas": 50}),
]


def predict(rows: int) -> Contest:
    X, y = data(max(rows, 100), 10)
    ours, theirs = (
        partial(module.LinearRegression().fit(X, y).predict, X[:rows])
        for module in (estimators, linear_model)
    )
    return Contest(ours, {"scikit-learn": theirs}, {("scikit-learn",): 2})


WORKLOADS = [
    *(
        Workload(f"estimators.{name}, 100 × 5", partial(small, name))
        for name in MODELS
        if hasattr(linear_model, name)
    ),
    *(Workload(f"estimators.{name}, 500,000 × 10", partial(large, name)) for name in MODELS),
    *(
        Workload(
            f"estimators.{name} with {', '.join(options)}, 20,000 × 50",
            partial(with_options, name, options, 20_000, 50),
        )
        for name, options in OPTIONS
    ),
    *(
        Workload(f"estimators.LinearRegression.predict, {rows:,} × 10", partial(predict, rows))
        for rows in (1, 500_000)
    ),
]
