"""Poisson and binomial families."""

import warnings
from functools import partial
from typing import Any

import fereg
import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import lsqcore
from benchmarks.harness import Call, Contest, Workload
from benchmarks.sweep import expert


def outcomes(family: str, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if family == "poisson":
        return rng.poisson(np.exp(eta)).astype(float)
    return (rng.random(len(eta)) * (1 + np.exp(-eta)) < 1).astype(float)


def coef_of(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
    return np.append(model.intercept_, model.coef_)


def dense(n: int, p: int, family: str) -> Contest:
    """The peers are asked for about six digits, where we give nine and the errors too."""
    rng = np.random.default_rng(n + p)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    y = outcomes(family, 0.5 + X @ rng.standard_normal(p) / (2 * p**0.5), rng)
    make: Any = partial(PoissonRegressor, alpha=0)
    if family == "binomial":
        make = partial(LogisticRegression, C=np.inf)
    models = {solver: make(solver=solver, tol=1e-6) for solver in ("lbfgs", "newton-cholesky")}
    models["glum"] = GeneralizedLinearRegressor(family=family, alpha=0)
    peers: dict[str, Call] = {name: partial(coef_of, own, X, y) for name, own in models.items()}
    return Contest(lambda: lsqcore.fit(X, y, family=family).coef, peers, {tuple(peers): 10}, 1e-4)


def with_labels(n: int, sizes: tuple[int, ...]) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(n + sum(sizes))
    X = pd.DataFrame(rng.standard_normal((n, 3)), columns=list("uvw"))
    labels = pd.DataFrame({f"f{j}": rng.integers(0, size, n) for j, size in enumerate(sizes)})
    effects = sum(rng.normal(0, 0.4, codes.max() + 1)[codes] for codes in labels.to_numpy().T)
    return X, labels, outcomes("poisson", 0.5 + X.to_numpy() @ [0.3, -0.2, 0.1] + effects, rng)


def categorical(n: int, sizes: tuple[int, ...]) -> Contest:
    X, labels, y = with_labels(n, sizes)
    X = X.join(labels.astype("category"))
    model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
    peers: dict[str, Call] = {"glum": partial(coef_of, model, X, y)}
    return Contest(lambda: lsqcore.fit(X, y, family="poisson").coef, peers, {("glum",): 2}, 1e-4)


def absorbed(n: int, sizes: tuple[int, ...]) -> Contest:
    X, labels, y = with_labels(n, sizes)
    data, formula = X.join(labels).assign(y=y), f"y ~ u + v + w | {' + '.join(labels)}"

    def ours() -> np.ndarray:
        options = {"absorb": labels, "cov": "cluster", "clusters": labels["f0"]}
        fit = lsqcore.fit(X, y, family="poisson", **options)
        return np.append(fit.coef, fit.stderr)

    def peer() -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            fit = fereg.fepois(formula, data, vcov={"CRV1": "f0"}, lean=True)
        return np.append(fit.coef(), fit.se())

    return Contest(ours, {"fereg": peer}, {("fereg",): 2}, 1e-5)


def series(n: int, count: int, family: str) -> Contest:
    rng, x = np.random.default_rng(n), np.linspace(-1, 1, n)
    Y = outcomes(family, np.repeat(0.5 + x, count), rng).reshape(n, count)
    A = np.column_stack([np.ones(n), x])
    peers: dict[str, Call] = {"NumPy": lambda: expert.scoring(family, A, Y.T)}
    return Contest(lambda: lsqcore.fit(x, Y, family=family).coef, peers, {("NumPy",): 2})


def _times(sizes: tuple[int, ...]) -> str:
    return " × ".join(f"{size:,}" for size in sizes)


WORKLOADS = [
    *(
        Workload(f"{family} {n:,} × {p}", partial(dense, n, p, family))
        for family in ("poisson", "binomial")
        for n, p in [(100_000, 5), (100_000, 50), (1_000_000, 10)]
    ),
    *(
        Workload(f"{family} lines, 20,000 of 100", partial(series, 100, 20_000, family))
        for family in ("poisson", "binomial")
    ),
    *(
        Workload(f"poisson, {n:,} rows, {_times(sizes)} levels", partial(categorical, n, sizes))
        for n, sizes in [(200_000, (500,)), (200_000, (300, 100))]
    ),
    *(
        Workload(f"poisson, {n:,} rows, absorbing {_times(sizes)}", partial(absorbed, n, sizes))
        for n, sizes in [(500_000, (10_000,)), (500_000, (20_000, 1000))]
    ),
]
