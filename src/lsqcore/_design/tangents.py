"""Errors in x: the ordinary problem that agrees with them to first order, at a given model.

Each row moves to its foot, the nearest place on the model, and takes the error of its distance from
the tangent there. A fit that is its own such problem's solution has the least sum of distances.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from lsqcore._core.linear.tile import TermKind, Terms
from lsqcore._core.nonlinear.model import TracedModel
from lsqcore._core.nonlinear.orthogonal import OrthogonalModel, find_feet
from lsqcore._core.nonlinear.program import Program
from lsqcore._core.nonlinear.tape import Tape
from lsqcore._types import Array, Floats

_EPS = float(np.finfo(float).eps)
#: Each factor of a term takes a place on a tape, which is not much longer.
MOST_FACTORS = 1000


@lru_cache(maxsize=32)
def traced_terms(terms: Terms, basis: int, order: tuple[int, ...], k: int) -> OrthogonalModel:
    """The sum of beta times the terms. It reads the inputs in this order, the `k` inexact first."""
    p, m = terms.n_terms, len(order)
    tape = Tape(p + k, 2**62, None)
    params: list[Any] = tape.parameters()
    ladders: list[Any] = [None] * m
    for place, j in enumerate(order):
        x: Any = tape.input(place)
        ladders[j] = [1.0, x + params[p + place] if place < k else x]
    total: Any = 0.0
    powers = np.eye(p, m, m - p, int) if basis == TermKind.COLUMNS else terms.powers
    for term, own in zip(params, powers.tolist(), strict=False):
        for ladder, power in zip(ladders, own, strict=True):
            while len(ladder) <= power:
                rung = ladder[1] * ladder[-1]
                ladder.append(2 * rung - ladder[-2] if basis == TermKind.CHEBYSHEV else rung)
            term = term * ladder[power] if power else term
        total = total + term
    return OrthogonalModel(TracedModel(Program(tape, total)), m, k)


def project(
    function: Callable[[Floats], Array], x: Floats, sigma_x: Floats, y: Floats, sigma: Floats
) -> tuple[Floats, Floats, Floats]:
    """The feet, distances and shares for any function of `x`, which is (variables, rows)."""
    precision = float(np.finfo(function(x).dtype).eps)
    steps = np.where(sigma_x > 0, np.maximum(precision**0.25 * sigma_x, 64 * _EPS * np.abs(x)), 0)

    def evaluate(feet: Floats) -> tuple[Floats, Floats]:
        values, slopes = function(feet).astype(float), np.zeros_like(x)
        for j in np.flatnonzero(steps.any(axis=1)):
            ends = []
            for side in steps[j], -steps[j]:
                moved = feet.copy()
                moved[j] += side
                there = function(moved)
                known = np.isfinite(there)  # at an edge, the difference is to one side
                ends.append((np.where(known, there, values), np.where(known, moved[j], feet[j])))
            (above, right), (below, left) = ends
            np.divide((above - below) * sigma_x[j], right - left, out=slopes[j], where=steps[j] > 0)
        return values, slopes

    return find_feet(evaluate, x, sigma_x, y, 1 / sigma, precision)


def resolvable(sigma: Floats, y: Floats, x: Floats, sigma_x: Floats) -> Floats:
    """Raises a sigma that stands for an exact y to where rounding does not drown its residual.

    It stays far below the error that x brings, so the distances do not change.
    """
    floor = 1e-10 * np.abs(y)
    if not (sigma < floor).any():
        return sigma
    with np.errstate(all="ignore"):
        spreads = np.nanstd(x, axis=1, keepdims=True)
        shares = np.where(spreads > 0, sigma_x / spreads, 0).max(axis=0)
        return np.fmax(sigma, np.minimum(floor, 1e-6 * np.nanstd(y) * shares))
