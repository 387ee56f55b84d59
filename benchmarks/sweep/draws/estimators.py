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
    "ElasticNetCV": {"l1_ratio": (0.5, 1), "alphas": 10},
    "BayesianRidge": {},
}


def linear_estimator(draw: Draw) -> Contest:
    name = draw.choose(*LINEAR)
    X = draw.normal(*draw.shape(500, effort=5, rows=20, spare=3))
    X, y = draw.held(X, draw.response(X[:, :20]))
    options = LINEAR[name]
    if name == "RidgeCV" and draw.sometimes("scoring", 0.4):
        options = options | {"scoring": "neg_mean_absolute_error", "store_cv_results": True}
    elif name not in ("RidgeCV", "BayesianRidge") and draw.sometimes("positive", 0.25):
        options = options | {"positive": True}
    ours, peer = (getattr(module, name)(**options) for module in (estimators, linear_model))
    if draw.sometimes("predict", 0.4):
        ours, peer = ours.fit(X, y), peer.fit(X, y)
        return contest(lambda: ours.predict(X), {"scikit-learn": lambda: peer.predict(X)}, 1e-2)
    peers = {"scikit-learn": lambda: np.ravel(peer.fit(X, y).coef_)}
    return contest(lambda: ours.fit(X, y).coef_, peers, 1e-2)


DRAWS = [linear_estimator, linear_estimator]
