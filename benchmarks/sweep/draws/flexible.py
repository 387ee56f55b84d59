"""Forests, boosting, SVR, perceptrons and logistic regression.

Random models differ row by row, so the answers only have to be roughly alike.
"""

from functools import partial

import numpy as np

from benchmarks.harness import Contest
from benchmarks.sweep.draw import Draw, contest
from benchmarks.workloads import flexible

#: Ours and its peers, the data, and the peers' effort for each value.
MODELS = {
    "forest": (partial(flexible.forests, 10), flexible.friedman, 300),
    "boosting": (partial(flexible.boosters, 30, 4), flexible.friedman, 50),
    "SVR": (flexible.svrs, flexible.friedman, 5000),
    "MLP": (partial(flexible.perceptrons, "MLPRegressor", (50,), 10), flexible.friedman, 200),
    "logistic": (flexible.logistics, flexible.labelled, 10),
}


def flexible_estimator(draw: Draw) -> Contest:
    models, data, effort = MODELS[draw.choose(*MODELS)]
    n, p = draw.shape(40, effort, rows=200, spare=10)
    draw.notes.append("5 more columns")
    (X, y), (ours, peers) = draw.held(*data(n, p + 5)), models()
    predicts = draw.sometimes("predict", 0.4)

    def run(model) -> np.ndarray:
        values = model.predict(X) if predicts else model.fit(X, y).predict(X[:100])
        return values.mean(keepdims=True) + 2

    for model in (ours, *peers.values()) if predicts else ():
        model.fit(X, y)
    return contest(partial(run, ours), {name: partial(run, m) for name, m in peers.items()}, 0.3)


DRAWS = [flexible_estimator, flexible_estimator]
