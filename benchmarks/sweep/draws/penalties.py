"""Penalties and gradient descent."""

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import TimeSeriesSplit

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep.draw import Draw, Sample, contest
from benchmarks.sweep.draws.linear import design
from lsqcore._penalties.splits import Partition


def problem(draw: Draw, columns: int, effort: float, spare: float = 1.5) -> Sample:
    X = draw.normal(*draw.shape(columns, effort, rows=10, spare=spare))
    return Sample(*draw.held(X, draw.response(X[:, :20])))


def ridge(draw: Draw) -> Contest:
    X, y, *_ = problem(draw, 2000, 1, spare=0.1)
    if len(y) > 2 * X.shape[1] and draw.sometimes("cv"):
        alpha, peer = "cv", linear_model.RidgeCV(lsq.ridge(X, y, "cv").cv_alphas)
    else:
        alpha, peer = 1.0, linear_model.Ridge(1.0)
    peers = {"scikit-learn": lambda: peer.fit(X, y).coef_}
    return contest(lambda: lsq.ridge(X, y, alpha).coef[1:], peers)


def elastic_net(draw: Draw) -> Contest:
    X, y, *_ = problem(draw, 2000, 2, spare=0.1)
    ratio = draw.choose(1, 1, 0.5, note="l1_ratio {}")
    peer = linear_model.ElasticNet(0.05, l1_ratio=ratio, tol=1e-6, max_iter=100_000)
    peers = {"scikit-learn": lambda: peer.fit(X, y).coef_}
    return contest(lambda: lsq.elastic_net(X, y, 0.05, l1_ratio=ratio).coef[1:], peers, 1e-2)


def lasso_cv(draw: Draw) -> Contest:
    X, y, *_ = problem(draw, 200, 10, spare=5)
    rows, folds = np.arange(len(y)), 5
    splits = [(np.delete(rows, held), held) for held in Partition(5).held_out(len(y))]
    if draw.sometimes("splitter"):
        splits = folds = list(TimeSeriesSplit(3).split(rows))
    peers = {"LassoCV": lambda: linear_model.LassoCV(cv=splits).fit(X, y).coef_}
    return contest(lambda: lsq.lasso(X, y, "cv", folds=folds).coef[1:], peers, 2e-2)


def bayesian_ridge(draw: Draw) -> Contest:
    X, y, *_ = problem(draw, 500, 5, spare=3)
    peers = {"scikit-learn": lambda: linear_model.BayesianRidge().fit(X, y).coef_}
    return contest(lambda: lsq.bayesian_ridge(X, y).coef[1:], peers, 1e-2)


def gradient_descent(draw: Draw) -> Contest:
    data, steps = problem(draw, 200, 10), draw.choose(100, 1000, note="{} steps")
    settings = {"learning_rate": 0.01, "max_iter": steps, "standardize": False, "tol": 0}

    def loop() -> np.ndarray:
        A, y = design(data)
        w, history = np.zeros(A.shape[1]), []
        for _ in range(steps):
            errors = A @ w - y
            history.append(errors @ errors / len(y))
            w -= 0.02 / len(y) * (errors @ A)
        return w

    return contest(
        lambda: lsq.gradient_descent(data.X, data.y, method="plain", **settings).coef,
        {"NumPy loop": loop},
    )


DRAWS = [ridge, elastic_net, lasso_cv, bayesian_ridge, gradient_descent]
