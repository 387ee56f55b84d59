"""Any method on many members: by an accelerator where one will, and otherwise one by one."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._core.data.table import Table
from lsqcore._core.robust.losses import Loss
from lsqcore._design.models import LinearModel
from lsqcore._errors import (
    RankWarning,
    Status,
    TooFewRowsError,
    UndeterminedError,
    muted,
    warn,
)
from lsqcore._layouts.accelerators import accelerate
from lsqcore._layouts.layout import Layout, Solved
from lsqcore._layouts.members import MemberModel, cut_rows
from lsqcore._methods.method import Method
from lsqcore._results.assembly import Part, assemble
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import name_terms
from lsqcore._solve.solvers import LEAST_SQUARES
from lsqcore._types import Array, Flags, Floats, PerFit

#: How many solutions wait to be assembled. Each takes far more memory than its numbers.
_BLOCK = 512


class Many(Layout):
    """Members are numbered in the C order of `shape`, and have their samples at `axis`."""

    members: Members
    model: LinearModel
    shape: tuple[int, ...]
    axis: int

    @abstractmethod
    def least_squares(self) -> Solved:
        """The plain fits. They also check the data, and tell which members can be fitted."""

    @abstractmethod
    def rows_of(self, member: int) -> slice | Array:
        """Which of the table's rows a member has."""

    def table_of(self, member: int) -> Table:
        return cut_rows(self.members.table, self.rows_of(member))

    def rows_given(self) -> PerFit:
        return self.members.most_rows

    @cached_property
    def shares_rows(self) -> bool:
        """Whether the members differ only in their targets, so that all are collinear or none."""
        return False

    def evaluator(self) -> Model:
        return MemberModel(self.model)

    def has_enough_rows(self, nobs: Array) -> Flags:
        """By the layout's own rule, however few coefficients are free."""
        return nobs > 0

    def new_weights(self) -> Floats:
        """Zeros, for the robust weights of all the members."""
        return np.zeros((self.members.count, self.members.most_rows))

    def put_weights(self, weights: Floats, member: int, own: Floats) -> None:
        weights[member] = own

    def weight_details(self, weights: Floats) -> dict[str, Any]:
        return {"weights": weights.reshape(*self.shape, -1)}

    def accelerated(
        self, method: Method, plain: Solution, weights: Floats | None
    ) -> tuple[Solution | None, Flags]:
        return accelerate(self.members, self.model, method, plain, weights)

    def solve(self, method: Method) -> Solved:
        if method.is_plain:
            return self.least_squares()
        with muted():
            plain = self.least_squares()[1].reshaped((prod(self.shape),), 0)
            weights = None if method.loss == Loss.SQUARED else self.new_weights()
            found, declined = self.accelerated(method, plain, weights)
            # Bounds and constraints may supply what the rows lack.
            retried = self.has_enough_rows(plain.nobs) & (method.solver != LEAST_SQUARES)
            declined = np.where(plain.status != 0, retried, declined)
            if found is None or declined.any():
                found = self._one_by_one(method, plain, found, np.flatnonzero(declined), weights)
        if plain.undetermined is not None and np.any(found.undetermined):
            names = name_terms(self.model, found.undetermined)
            warn(f"the columns are collinear, so the data does not determine {names}", RankWarning)
        found = found.reshaped(self.shape, self.axis)
        if weights is not None:
            found = found.adding(**self.weight_details(weights))
        return self.evaluator(), found

    def _one_by_one(
        self,
        method: Method,
        plain: Solution,
        others: Solution | None,
        chosen: Array,
        weights: Floats | None,
    ) -> Solution:
        before = np.broadcast_to(plain.status, plain.shape)

        def fit_member(member: int) -> Solution | Status:
            own = method._replace(covariance=method.covariance.of_rows(self.rows_of(member)))
            found = own.fit(self.table_of(member), self.model)
            if found.details.converged is False:
                return Status.NOT_CONVERGED
            if not self.shares_rows and _is_collinear(found):
                return Status(before[member] or Status.RANK_DEFICIENT)
            if weights is None:
                return found
            self.put_weights(weights, member, found.details.weights)
            return found.adding(weights=None, history=None)

        status = np.array(before if others is None else np.broadcast_to(others.status, plain.shape))
        parts = fit_each(fit_member, chosen, status)
        if others is not None:
            kept = np.setdiff1d(np.flatnonzero(status == 0), chosen)
            parts += [(kept, others.take(kept))] if len(kept) else []
        parts = parts or [(chosen[:0], plain.take(chosen[:0]))]
        return assemble(parts, plain.shape, 0, status=status, nobs=plain.nobs)


def _is_collinear(found: Solution) -> bool:
    """A sandwich also leaves errors undetermined, but no direction."""
    if not np.any(found.undetermined):
        return False
    free = len(found.coef) - (0 if found.held is None else np.count_nonzero(found.held))
    return bool(found.rank < free)


def fit_each(
    fit_member: Callable[[int], Solution | Status], chosen: Iterable[int], status: Array
) -> list[Part]:
    """The parts for `assemble`, with the members on their last batch axis. Sets their `status`."""
    parts: list[Part] = []
    waiting: dict[int, Solution] = {}

    def gather() -> None:
        own = [((..., i), found) for i, found in enumerate(waiting.values())]
        shape = (*own[0][1].shape, len(own))
        parts.append(((..., np.array(list(waiting))), assemble(own, shape, 0)))
        waiting.clear()

    for member in map(int, chosen):
        try:
            found = fit_member(member)
        except TooFewRowsError:
            found = Status.TOO_FEW_ROWS
        except UndeterminedError:
            found = Status.RANK_DEFICIENT
        status[member] = found if isinstance(found, Status) else Status.OK
        if not isinstance(found, Status):
            waiting[member] = found
        if len(waiting) == _BLOCK:
            gather()
    if waiting:
        gather()
    return parts
