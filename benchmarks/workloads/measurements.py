"""Errors in x, correlated noise and complex data."""

from collections.abc import Callable
from functools import partial

import numpy as np
import odrpack
import statsmodels.api as sm
from numpy.polynomial.polynomial import polyval
from scipy import linalg, optimize, sparse

import lsqcore
from benchmarks.harness import Call, Contest, Workload


def decay(x: np.ndarray, a: float, b: float, c: float) -> np.ndarray:
    return a * np.exp(-b * x) + c


def errors_in_x(n: int, kind: str) -> Contest:
    """odrpack is given a start near the truth, which our linear fits do without."""
    rng, true_x = np.random.default_rng(n), np.linspace(0, 5, n)
    sigma_x, sigma = rng.uniform(0.03, 0.07, (2, n))
    x = true_x + sigma_x * rng.standard_normal(n)
    truth = np.array({"line": [1, 2], "cubic": [1, 2, -1, 0.2], "decay": [3, 1, 0.5]}[kind], float)
    model: Callable[..., np.ndarray] = polyval
    call = partial(lsqcore.polyfit, deg=len(truth) - 1)
    if kind == "decay":
        model, call = (
            lambda x, b: decay(x, *b),
            partial(lsqcore.fit_curve, decay, start=0.8 * truth),
        )
    y, weights = model(true_x, truth) + sigma * rng.standard_normal(n), (sigma_x**-2, sigma**-2)

    def peer() -> np.ndarray:
        return odrpack.odr_fit(
            model, x, y, 0.8 * truth, weight_x=weights[0], weight_y=weights[1]
        ).beta

    return Contest(
        lambda: call(x, y, sigma=sigma, sigma_x=sigma_x).coef,
        {"odrpack": peer},
        {("odrpack",): 5 if n < 10_000 else 10},
        1e-4,
    )


def correlated(n: int, kind: str) -> Contest:
    rng, t = np.random.default_rng(n), np.linspace(0, 5, n)
    cov = 0.01 * (np.eye(n) + np.exp(-np.abs(t - t[:, None])))
    noise = np.linalg.cholesky(cov) @ rng.standard_normal(n)
    if kind == "decay":
        y, start = decay(t, 3, 1, 0.5) + noise, [2, 0.8, 0.3]
        peers: dict[str, Call] = {
            "curve_fit": lambda: optimize.curve_fit(decay, t, y, start, cov)[0]
        }
        return Contest(
            lambda: lsqcore.fit_curve(decay, t, y, start, noise_cov=cov).coef,
            peers,
            {("curve_fit",): 2},
            1e-5,
        )
    X = rng.standard_normal((n, 5))
    y, A = 1 + X.sum(axis=1) + noise, sm.add_constant(X)
    peers = {"GLS": lambda: sm.GLS(y, A, cov).fit().params}
    return Contest(lambda: lsqcore.fit(X, y, noise_cov=cov).coef, peers, {("GLS",): 2})


def banded(n: int) -> Contest:
    """The peer is given the band, and checks nothing."""
    rng = np.random.default_rng(n)
    X, y = rng.standard_normal((n, 5)), rng.standard_normal(n)
    cov = sparse.diags_array([0.4, 1.0, 0.4], offsets=[-1, 0, 1], shape=(n, n), format="csr")

    def by_hand() -> np.ndarray:
        lower = linalg.cholesky_banded(np.repeat([[1], [0.4]], n, axis=1), lower=True)
        rows = linalg.solve_banded((1, 0), lower, np.column_stack([np.ones(n), X, y]))
        return np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]

    return Contest(
        lambda: lsqcore.fit(X, y, noise_cov=cov).coef,
        {"SciPy by hand": by_hand},
        {("SciPy by hand",): 1},
    )


def complex_rows(n: int, p: int) -> Contest:
    rng = np.random.default_rng(n + p)
    X, noise = (
        rng.standard_normal((n, 2 * p)).view(complex),
        rng.standard_normal(2 * n).view(complex),
    )
    y = X.sum(axis=1) + noise
    peers: dict[str, Call] = {"lstsq": lambda: np.linalg.lstsq(X, y)[0]}
    return Contest(lambda: lsqcore.fit(X, y, intercept=False).coef, peers, {("lstsq",): 2})


WORKLOADS = [
    *(
        Workload(f"errors in x, {kind} of {n:,}", partial(errors_in_x, n, kind))
        for kind in ("line", "cubic", "decay")
        for n in (50, 10_000, 100_000)
    ),
    *(
        Workload(f"noise_cov, {kind} of 2,000", partial(correlated, 2000, kind))
        for kind in ("plane", "decay")
    ),
    Workload("noise_cov, banded, 200,000 × 5", partial(banded, 200_000)),
    *(
        Workload(f"complex {n:,} × {p}", partial(complex_rows, n, p))
        for n, p in [(100_000, 10), (10_000, 100)]
    ),
]
