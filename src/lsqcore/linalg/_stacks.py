"""Stacks of small least-squares systems, one in each vector lane."""

from math import prod
from typing import Any

import numpy as np

from lsqcore._core.batch.batch import IN_LANES, Batch
from lsqcore._core.batch.members import Members
from lsqcore._core.batch.stacks import factors_in_lanes, fit_in_lanes
from lsqcore._core.data.table import Table
from lsqcore._core.linear import tall
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Array

_FEWEST_MEMBERS, _MOST_COLUMNS, _MOST_VALUES = 32, 32, 8192
#: Each right-hand side factors its matrix again.
_MOST_SIDES = 6


def solve_members(a: Array, b: Array, stack: tuple[int, ...]) -> tuple[Any, ...]:
    """As `tall.solve_members`, which gets the members that the lanes decline."""
    (m, n), k, count = a.shape[-2:], b.shape[-1], prod(stack)
    if count < _FEWEST_MEMBERS or n > _MOST_COLUMNS or m * n > _MOST_VALUES or k > _MOST_SIDES:
        return tall.solve_members(a, b, stack)
    a = np.broadcast_to(a, (*stack, m, n)).reshape(count, m, n)
    b = np.broadcast_to(b, (*stack, m, k)).reshape(count, m, k)
    x, rss, left = np.empty((count, n, k)), np.empty((count, k)), np.zeros(count, bool)
    for j in range(k):
        batch = _fit(a, b[..., j : j + 1])
        x[..., j], rss[:, j] = batch.coef, batch.sums[:, 0]
        left |= batch.routes != IN_LANES
    factors, states = factors_in_lanes(batch), np.zeros(count, np.uint8)
    failed, unfinished, huge = None, False, False
    if len(others := np.flatnonzero(left)):
        found = tall.solve_members(a[others], b[others], others.shape)
        x[others], rss[others], factors[others], states[others], (failed, unfinished, huge) = found
        failed = None if failed is None else int(others[failed])
    results = (part.reshape(*stack, *part.shape[1:]) for part in (x, rss, factors, states))
    return *results, (failed, unfinished, huge)


def _fit(a: Array, b: Array) -> Batch:
    count, m, n = a.shape
    if all(part.strides[0] == m * part.strides[1] for part in (a, b)):
        a, b = a.reshape(-1, n), b.reshape(-1)
    table, terms = Table([a], [b]), Terms(n, False)
    batch = Batch(count, table, terms, False)
    fit_in_lanes(Members.equal(table, count), terms, batch, m)
    return batch
