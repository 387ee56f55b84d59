"""Solves the dual of support vector regression.

    minimise b'Kb / 2 - y'b + epsilon |b|_1  subject to  |b| <= bound and sum(b) = 0

SMO runs on a working set whose kernel matrix stays in the CPU's cache. All other gradients then
follow in one pass, which is dense arithmetic that threads can share.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from lsqcore._types import Floats
from lsqcore.estimators.flexible._support.similarity import Similarity, combine, optimise, padded

Indices: TypeAlias = NDArray[np.intp]

WORKING_SET = 512
#: The free variables that moved most stay for the next round. Without them the rounds zigzag.
KEPT = 256
#: A working set, or a shrunken problem, is left once the violation has fallen to this share.
PROGRESS, SHRUNKEN_PROGRESS = 0.1, 0.01
STEPS_PER_VARIABLE = 20
#: The problem shrinks once at most this share of its variables can still move.
SHRINK_AT = 0.6
#: Storing a kernel value in fresh memory costs as much as computing this many features of it.
#: So a row is stored once it has been computed for about that cost.
STORING_COST = 200


class RowCache:
    """Rows of the kernel matrix of X, in bounded memory. The least recently used make room."""

    def __init__(self, similarity: Similarity, X: Floats, uses: Indices, memory: Floats) -> None:
        self.similarity, self.X, self.uses = similarity, X, uses
        capacity = min(len(memory) // padded(len(X)), len(X))
        self.table = memory[: capacity * padded(len(X))].reshape(capacity, padded(len(X)))
        self.owner = np.full(capacity, len(X))  # a free slot belongs to the spare last entry
        self.slot = np.full(len(X) + 1, -1)
        self.last_use = np.zeros(capacity, np.intp)
        self.clock, self.least_uses = 0, 2 + STORING_COST // (X.shape[1] + 10)

    def product(self, rows: Indices, coef: Floats) -> Floats:
        """coef @ K[rows]"""
        self.clock += 1
        slots = self.slot[rows]
        self.last_use[slots[slots >= 0]] = self.clock
        self._admit(rows[(slots < 0) & (self.uses[rows] >= self.least_uses)])
        self.uses[rows] += 1
        slots = self.slot[rows]
        cached = slots >= 0
        total = self.similarity.expand(self.X, self.X[rows[~cached]], coef[~cached])
        if cached.any():
            total += combine(self.table, slots[cached], coef[cached])[: len(total)]
        return total

    def _admit(self, rows: Indices) -> None:
        if len(rows):
            slots = np.argsort(self.last_use, kind="stable")[: len(rows)]
            slots = slots[self.last_use[slots] < self.clock]
            rows = rows[: len(slots)]
            self.slot[self.owner[slots]] = -1
            self.slot[rows], self.owner[slots], self.last_use[slots] = slots, rows, self.clock
            self.similarity.tabulate(self.X, self.X[rows], self.table, slots)


def cache_memory(n_rows: int, megabytes: float) -> Floats:
    """Room for the rows that recur: up to half the matrix, with a tenth kept for working sets."""
    return np.empty(int(min(0.9 * megabytes * 2**17, padded(n_rows) ** 2 / 2)))


@dataclass
class Variables:
    X: Floats
    bound: Floats
    beta: Floats
    #: K beta - y
    gradient: Floats
    #: How often each has moved.
    uses: Indices

    def subset(self, rows: Indices) -> "Variables":
        return Variables(*(array.take(rows, axis=0) for array in vars(self).values()))

    def slopes(self, epsilon: float) -> tuple[Floats, Floats]:
        """The objective's slope just above and just below each variable; infinite at a bound.

        At the optimum no slope below exceeds any slope above.
        """
        above = self.gradient + np.copysign(epsilon, self.beta + 0.0)
        below = self.gradient - np.copysign(epsilon, 0.0 - self.beta)
        np.putmask(above, self.beta >= self.bound, np.inf)
        np.putmask(below, self.beta <= -self.bound, -np.inf)
        return above, below

    def is_free(self) -> NDArray[np.bool_]:
        return (self.beta != 0) & (np.abs(self.beta) < self.bound)

    def intercept(self, epsilon: float) -> float:
        above, below = self.slopes(epsilon)
        free = self.is_free()
        return -float(above[free].mean() if free.any() else (above.min() + below.max()) / 2)


@dataclass
class DualSolver:
    similarity: Similarity
    linear: bool
    epsilon: float
    shrinking: bool
    cache_memory: Floats
    max_steps: int
    verbose: bool
    n_steps: int = 0
    next_report: int = 0

    def solve(self, variables: Variables, tolerance: float) -> bool:
        """Improve the variables in place. Returns whether they reached the tolerance."""
        cache, recent = None, np.empty(0, np.intp)
        while True:
            above, below = variables.slopes(self.epsilon)
            least, greatest = above.min(), below.max()
            violation = greatest - least
            if not violation < 1e150:
                raise ValueError("the kernel or y is too large for float64: scale the data")
            self._report(len(above), violation)
            # Rounding of the gradients puts a floor under any tolerance.
            floor = max(tolerance, 1e-14 * max(abs(least), abs(greatest), self.epsilon))
            if violation < floor or self.n_steps >= self.max_steps:
                return bool(violation < floor)
            movable = (above <= greatest) | (below >= least)
            if self.shrinking and WORKING_SET < len(above) * SHRINK_AT >= np.count_nonzero(movable):
                cache, recent = None, recent[:0]
                self._solve_shrunken(variables, movable, max(floor, SHRUNKEN_PROGRESS * violation))
                continue
            rows = _working_set(above, below, recent)
            part = variables.subset(rows)
            change = self._optimise(part, max(floor, PROGRESS * violation))
            moved = np.flatnonzero(change)
            if not len(moved):
                return False
            variables.beta[rows] = part.beta
            free = moved[part.is_free()[moved]]
            recent = rows[free[np.argsort(-np.abs(change[free]), kind="stable")[:KEPT]]]
            if self.linear:
                variables.gradient += self._product(variables.X, part.X, change)
            else:
                cache = cache or RowCache(
                    self.similarity, variables.X, variables.uses, self.cache_memory
                )
                variables.gradient += cache.product(rows[moved], change[moved])

    def _optimise(self, part: Variables, tolerance: float) -> Floats:
        """Set the betas of a working set, and return their change."""
        n, before = len(part.X), part.beta
        matrix = np.empty((n, padded(n)))
        self.similarity.tabulate(part.X, part.X, matrix, np.arange(n))
        if not np.diagonal(matrix).max() < 1e150:
            raise ValueError("the kernel is too large for float64: scale the data")
        limit = min(self.max_steps - self.n_steps, STEPS_PER_VARIABLE * WORKING_SET)
        part.beta, n_steps = optimise(
            matrix, before, part.gradient, part.bound, self.epsilon, tolerance, limit
        )
        self.n_steps += n_steps
        return part.beta - before

    def _solve_shrunken(
        self, variables: Variables, movable: NDArray[np.bool_], goal: float
    ) -> None:
        rows, others = np.flatnonzero(movable), np.flatnonzero(~movable)
        part = variables.subset(rows)
        if not self.solve(part, goal):
            self.max_steps = self.n_steps  # rounding has stopped all progress, if no limit has
        change = part.beta - variables.beta[rows]
        moved = change != 0
        variables.beta[rows], variables.gradient[rows] = part.beta, part.gradient
        variables.uses[rows] = part.uses
        variables.gradient[others] += self._product(
            variables.X[others], part.X[moved], change[moved]
        )

    def _product(self, X: Floats, centres: Floats, coef: Floats) -> Floats:
        if self.linear:  # the centres add up to one
            centres, coef = np.einsum("i,ij->j", coef, centres)[None], np.ones(1)
        return self.similarity.expand(X, centres, coef)

    def _report(self, n_active: int, violation: float) -> None:
        if self.verbose and self.n_steps >= self.next_report:
            print(f"step {self.n_steps}: violation {violation:.3g}, {n_active} active", flush=True)
            self.next_report = self.n_steps + max(1000, self.n_steps // 10)


def _working_set(above: Floats, below: Floats, recent: Indices) -> Indices:
    """The recent variables, and the worst violators each way among the others."""
    if len(above) <= WORKING_SET:
        return np.arange(len(above))
    count = (WORKING_SET - len(recent)) // 2
    above, below = above.copy(), -below
    above[recent] = below[recent] = np.inf
    chosen = np.zeros(len(above), bool)
    chosen[recent] = True
    for slopes in above, below:
        chosen[np.argpartition(slopes, count)[:count]] = True
    return np.flatnonzero(chosen)
