"""Gradient descent beside the NumPy loop and scikit-learn's SGD."""

from functools import partial

import numpy as np
from sklearn.linear_model import SGDRegressor

import lsqcore as lsq
from benchmarks.harness import Contest, Workload

STEPS = 1000
EPOCHS = 10


def make(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, 3 + X @ rng.normal(size=p) + 0.01 * rng.normal(size=n)


def plain(n: int, p: int) -> Contest:
    X, y = make(n, p)
    settings = {"learning_rate": 0.002, "max_iter": STEPS, "standardize": False, "tol": 0}

    def loop() -> np.ndarray:
        terms, w, history = np.vstack([np.ones(n), X.T]), np.zeros(p + 1), []
        for _ in range(STEPS):
            errors = w @ terms - y
            history.append(errors @ errors / n)
            w -= 0.002 * 2 / n * (terms @ errors)
        return w

    return Contest(
        lambda: lsq.gradient_descent(X, y, method="plain", **settings).coef,
        {"NumPy loop": loop},
        {("NumPy loop",): 50},
        tolerance=1e-12,
    )


def sgd(n: int, p: int) -> Contest:
    X, y = make(n, p)
    settings = {"learning_rate": 0.002, "max_iter": EPOCHS, "standardize": False, "tol": 0}

    def peer() -> np.ndarray:  # its loss is half the squared error, so its rate is double
        model = SGDRegressor(
            penalty=None, learning_rate="constant", eta0=0.004, max_iter=EPOCHS, tol=None
        ).fit(X, y)
        return np.append(model.intercept_, model.coef_)

    return Contest(
        lambda: lsq.gradient_descent(X, y, method="sgd", seed=0, **settings).coef,
        {"SGDRegressor": peer},
        {("SGDRegressor",): 3},
        tolerance=2e-3,
    )


WORKLOADS = [
    *(
        Workload(f"{STEPS:,} plain steps, {n:,} × {p}", partial(plain, n, p))
        for n, p in [(100, 1), (1000, 5), (10_000, 10), (1_000_000, 1)]
    ),
    *(
        Workload(f"{EPOCHS} SGD epochs, {n:,} × {p}", partial(sgd, n, p))
        for n, p in [(1000, 5), (100_000, 20), (20_000, 100)]
    ),
]
