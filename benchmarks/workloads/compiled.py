"""`lsqcore.numba_api` beside what Numba itself offers, in compiled loops over many problems."""

from functools import partial

import numba
import numpy as np

from benchmarks.harness import Contest, Workload
from lsqcore import numba_api as nb


def over_members(function, shape):
    """A compiled loop that gives the first value of each member's answer, of this shape."""
    compiled = numba.njit(function, inline="always")

    @numba.njit
    def loop(a, b):
        firsts, out = np.empty(len(a)), np.empty(shape)
        for i in range(len(a)):
            firsts[i] = compiled(a[i], b[i], out).flat[0]
        return firsts

    return loop


def numba_cubic(x, y, _):
    powers = np.empty((4, len(x)))
    powers[0] = 1
    for k in range(1, 4):
        powers[k] = powers[k - 1] * x
    return np.linalg.lstsq(powers.T, y)[0]


CUBIC = np.array([1.0, -2, 3, 0.5])
PAIRS = {
    "solve": (lambda a, b, out: nb.solve(a, b, out=out), lambda a, b, _: np.linalg.solve(a, b)),
    "solve_definite": (
        lambda a, b, out: nb.solve_definite(a, b, out=out),
        lambda a, b, _: np.linalg.solve(a, b),
    ),
    "inv": (lambda a, b, out: nb.inv(a, out=out), lambda a, b, _: np.linalg.inv(a)),
    "cholesky": (lambda a, b, out: nb.cholesky(a, out=out), lambda a, b, _: np.linalg.cholesky(a)),
    "lstsq": (lambda a, b, out: nb.lstsq(a, b, out=out), lambda a, b, _: np.linalg.lstsq(a, b)[0]),
    "polyfit": (lambda x, y, out: nb.polyfit(x, y, 3, out=out), numba_cubic),
    "polyval": (
        lambda x, y, out: nb.polyval(x, CUBIC, out=out),
        lambda x, y, _: np.polynomial.polynomial.polyval(x, CUBIC),
    ),
}


def contest(name: str, shape: tuple[int, ...], target: float) -> Contest:
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=shape), rng.normal(size=shape[:2])
    if name in ("cholesky", "solve_definite"):
        a = a @ a.mT + np.eye(shape[-1])
    answer = {"inv": shape[1:], "cholesky": shape[1:], "polyfit": (4,)}.get(name, shape[-1:])
    ours, theirs = (partial(over_members(function, answer), a, b) for function in PAIRS[name])
    return Contest(ours, {"Numba": theirs}, {("Numba",): target})


WORKLOADS = [
    Workload(
        f"numba_api.{name}, {shape[0]:,} of {' × '.join(f'{n:,}' for n in shape[1:])}",
        partial(contest, name, shape, target),
    )
    for name, shape, target in [
        ("solve", (1000, 2, 2), 3),
        ("solve", (1000, 5, 5), 3),
        ("solve", (1000, 8, 8), 3),
        ("solve", (100, 32, 32), 2),
        ("solve_definite", (1000, 3, 3), 3),
        ("solve_definite", (1000, 8, 8), 3),
        ("inv", (1000, 3, 3), 3),
        ("inv", (1000, 8, 8), 3),
        ("cholesky", (1000, 3, 3), 3),
        ("cholesky", (1000, 8, 8), 3),
        ("lstsq", (1000, 25, 2), 2),
        ("lstsq", (10, 10_000, 10), 2),
        ("polyfit", (1000, 50), 2),
        ("polyval", (100, 1000), 2),
    ]
]
