"""Least squares on a large sparse matrix, by LSMR, with or without a ridge."""

from typing import Any

import numpy as np
from scipy.sparse import linalg

from lsqcore._results.scaling import exponent_of
from lsqcore._solve.centred import Centred
from lsqcore._types import Floats

_TOLERANCE = 1e-14
_GAVE_UP = 7  # LSMR's code


def iterate(problem: Centred, target: Floats, damping: Floats) -> tuple[Floats, bool]:
    """The slopes w of least |target - values @ w|² + |damping * w|², and whether they converged.

    Steps in the user's units keep to the solution of least norm. Steps on columns of equal norm
    then finish any work that the units hid from the stopping rule.
    """
    n, p = problem.values.shape
    exponents = exponent_of(problem.scales)
    lengths = np.hypot(problem.norms, damping)
    in_user_units = np.ldexp(1.0, exponents.min() - exponents)
    equalising = 1 / np.where(lengths > 0, lengths, np.inf)
    stages = [(equalising, 1000 + 20 * min(n, p))]
    if n <= p or not damping.any():
        stages.insert(0, (in_user_units, 1000 + 2 * min(n, p)))
    slopes, wanted = np.zeros(p), np.append(target, np.zeros(p))
    for factors, most_steps in stages:
        start = np.divide(slopes, factors, out=np.zeros(p), where=factors > 0)
        found, reason = linalg.lsmr(
            _operator(problem, damping, factors),
            wanted,
            atol=_TOLERANCE,
            btol=_TOLERANCE,
            conlim=0,
            maxiter=most_steps,
            x0=start,
        )[:2]
        slopes = found * factors
    return slopes, reason != _GAVE_UP


def _operator(problem: Centred, damping: Floats, factors: Floats) -> Any:
    """[values; diag(damping)] * factors"""
    (n, p), matrix = problem.values.shape, problem.matrix
    zeros = np.zeros(n)

    def forward(x: Floats) -> Floats:
        return np.append(matrix.residuals(zeros, -factors * x), damping * factors * x)

    def backward(r: Floats) -> Floats:
        return factors * (matrix.correlate(r[:n]) + damping * r[n:])

    return linalg.LinearOperator((n + p, p), forward, backward, dtype=float)
