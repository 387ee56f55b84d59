"""`lsqcore.numba_api` beside what Numba itself offers, in compiled loops over many problems."""

from functools import partial

import numba
import numpy as np

from benchmarks.harness import Contest, Workload
from lsqcore import numba_api


def over_members(function):
    """A compiled loop that gives the first value of each member's answer."""
    compiled = numba.njit(function, inline="always")

    @numba.njit
    def loop(a, b):
        firsts = np.empty(len(a))
        for i in range(len(a)):
            firsts[i] = compiled(a[i], b[i]).flat[0]
        return firsts

    return loop


def numba_cubic(x, y):
    powers = np.empty((4, len(x)))
    powers[0] = 1
    for k in range(1, 4):
        powers[k] = powers[k - 1] * x
    return np.linalg.lstsq(powers.T, y)[0]


CUBIC = np.array([1.0, -2, 3, 0.5])
PAIRS = {
    "solve": (lambda a, b: numba_api.solve(a, b), lambda a, b: np.linalg.solve(a, b)),
    "inv": (lambda a, _: numba_api.inv(a), lambda a, _: np.linalg.inv(a)),
    "lstsq": (lambda a, b: numba_api.lstsq(a, b), lambda a, b: np.linalg.lstsq(a, b)[0]),
    "polyfit": (lambda x, y: numba_api.polyfit(x, y, 3), numba_cubic),
    "polyval": (
        lambda x, _: numba_api.polyval(x, CUBIC),
        lambda x, _: np.polynomial.polynomial.polyval(x, CUBIC),
    ),
}


def contest(name: str, shape: tuple[int, ...], target: float) -> Contest:
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=shape), rng.normal(size=shape[:2])
    ours, theirs = (partial(over_members(function), a, b) for function in PAIRS[name])
    return Contest(ours, {"Numba": theirs}, {("Numba",): target})


WORKLOADS = [
    Workload(
        f"numba_api.{name}, {shape[0]:,} of {' × '.join(f'{n:,}' for n in shape[1:])}",
        partial(contest, name, shape, target),
    )
    for name, shape, target in [
        ("solve", (1000, 4, 4), 3),
        ("solve", (1000, 8, 8), 2),
        ("solve", (100, 32, 32), 2),
        ("inv", (1000, 3, 3), 3),
        ("lstsq", (1000, 25, 2), 2),
        ("lstsq", (10, 10_000, 10), 2),
        ("polyfit", (1000, 50), 2),
        ("polyval", (100, 1000), 2),
    ]
]
