"""The estimators, beside scikit-learn's with the same name and parameters."""

import numpy as np
from sklearn import linear_model

from benchmarks.harness import Contest
from benchmarks.sweep.draw import Draw, contest
from lsqcore import estimators

LINEAR = {
    "LinearRegression": {},
    "Ridge": {},
    "RidgeCV": {"alphas": (0.1, 1, 10)},
    "Lasso": {"alpha": 0.05},
    "ElasticNet": {"alpha": 0.05},
    "BayesianRidge": {},
}


def linear_estimator(draw: Draw) -> Contest:
    name = draw.choose(*LINEAR)
    X = draw.normal(*draw.shape(500, effort=5, rows=20, spare=3))
    X, y = draw.held(X, draw.response(X[:, :20]))
    ours, peer = (getattr(module, name)(**LINEAR[name]) for module in (estimators, linear_model))
    if draw.sometimes("predict", 0.4):
        ours, peer = ours.fit(X, y), peer.fit(X, y)
        return contest(lambda: ours.predict(X), {"scikit-learn": lambda: peer.predict(X)}, 1e-2)
    peers = {"scikit-learn": lambda: np.ravel(peer.fit(X, y).coef_)}
    return contest(lambda: ours.fit(X, y).coef_, peers, 1e-2)


DRAWS = [linear_estimator, linear_estimator]
