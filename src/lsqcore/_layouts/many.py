"""Any method on many members: by an accelerator where one will, and otherwise one by one."""

import contextlib
import copy
import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from math import prod
from typing import Any, Self

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._errors import (
    RankWarning,
    Status,
    TooFewRowsError,
    UndeterminedError,
    muted,
    warn,
)
from lsqcore._inputs.rows import RowError, cut_rows, describe_row, usable_rows
from lsqcore._layouts.accelerators import accelerate
from lsqcore._layouts.lacking import Narrowing, by_pattern, find_indicators, mark_lacking
from lsqcore._layouts.layout import Layout, Solved, centre
from lsqcore._layouts.members import MemberModel
from lsqcore._methods.method import Method
from lsqcore._results.assembly import Part, assemble
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import name_terms
from lsqcore._solve.solvers import LEAST_SQUARES
from lsqcore._types import Array, Flags, Floats, PerFit

#: How many solutions wait to be assembled. Each takes far more memory than its numbers.
_BLOCK = 512
#: With fewer members, looking for one that failed costs less than looking for categories.
_FEW_MEMBERS = 4096
#: One member fitted alone costs about as much as this many in a batch.
_WORK_ALONE = 200


class Many(Layout):
    """Members are numbered in the C order of `shape`, and have their samples at `axis`."""

    members: Members
    model: LinearModel
    shape: tuple[int, ...]
    axis: int

    @property
    def n_filling(self) -> int:
        """How many of the first members have too few rows."""
        return 0

    @abstractmethod
    def least_squares(self) -> Solved:
        """The plain fits. They also check the data, and tell which members can be fitted."""

    @abstractmethod
    def rows_of(self, member: int) -> slice | Array:
        """Which of the table's rows a member has."""

    def table_of(self, member: int) -> Table:
        return cut_rows(self.members.table, self.rows_of(member))

    def method_of(self, member: int, method: Method) -> Method:
        return method.of_rows(self.rows_of(member))

    def place_of(self, member: int, row: int) -> str:
        """Where the user has one of a member's rows."""
        table = self.members.table
        return describe_row(table, int(np.arange(table.n_rows)[self.rows_of(member)][row]))

    def rows_given(self) -> PerFit:
        return self.members.most_rows

    @cached_property
    def shares_rows(self) -> bool:
        """Whether the members differ only in their targets, so that all are collinear or none."""
        return False

    def about_constant(self, found: Solution, method: Method) -> Solution:
        return centre(self, self.members.table, self.model, found, method, self.shares_rows)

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

    def narrowed(self, narrowing: Narrowing) -> Self:
        """The same members, with fewer inputs."""
        own = copy.copy(self)
        own.members, own.model = (
            self.members.over(narrowing.table(self.members.table)),
            narrowing.model,
        )
        return own

    def spans_of(self, chosen: Array) -> tuple[Array | None, Array]:
        """(index, spans): member chosen[i] has the rows index[spans[i, 0]:spans[i, 1]]."""
        return self.members.spans_of(chosen)

    def counter(self, chosen: Array) -> Callable[[Flags], Array]:
        """Given a flag for each of the table's rows, counts each of these members' usable ones."""
        (index, spans), usable = self.spans_of(chosen), usable_rows(self.members.table)

        def count(flags: Flags) -> Array:
            counted = flags & usable
            totals = np.append(0, np.cumsum(counted if index is None else counted[index]))
            return totals[spans[:, 1]] - totals[spans[:, 0]]

        return count

    def _lacking(self, plain: Solution) -> Array | None:
        """Solution.lacking, if any member has failed for want of a category."""
        table, firsts = self.members.table, plain.coef[..., 0]
        if firsts.size < _FEW_MEMBERS and np.count_nonzero(np.isnan(firsts)) <= self.n_filling:
            return None
        blocks = find_indicators(table, self.model.has_intercept)
        if not blocks or not len(failed := np.flatnonzero(np.isnan(firsts))):
            return None
        count, nobs = self.counter(failed), np.zeros(firsts.size, np.intp)
        nobs[failed] = count(np.ones(table.n_rows, bool))
        counts = (count(column) for block in blocks for column in block.columns())
        marks = np.zeros((firsts.size, table.n_inputs), np.int8)
        marks[failed] = mark_lacking(blocks, counts, nobs[failed], table.n_inputs)
        marks[
            ~self.has_enough_rows(nobs) | (marks.all(axis=1) & (not self.model.has_intercept))
        ] = 0
        return marks if marks.any() else None

    def solve(self, method: Method) -> Solved:
        is_plain, is_flat = method.is_plain, len(self.shape) == 1
        with contextlib.nullcontext() if is_plain else muted():
            solved = self.least_squares()
        lacking = self._lacking(solved[1])
        if is_plain and lacking is None:
            return solved
        with muted():
            plain = solved[1] if is_flat else solved[1].reshaped((prod(self.shape),), 0)
            weights = self.new_weights() if method.is_robust else None
            found, declined = self.accelerated(method, plain, weights)
            if np.count_nonzero(plain.status):  # limits may supply what the rows lack
                retried = method.solver != LEAST_SQUARES and self.has_enough_rows(plain.nobs)
                declined = np.where(plain.status, retried, declined)
            if found is None or np.count_nonzero(declined) or lacking is not None:
                found = self._the_rest(method, plain, found, declined, weights, lacking)
        if (plain.undetermined is not None or method.absorbed) and _has_any(found.undetermined):
            is_shown = np.arange(found.coef.shape[-1]) >= bool(
                method.absorbed and self.model.has_intercept
            )
            names = name_terms(self.model, found.undetermined & is_shown)
            warn(f"the columns are collinear, so the data does not determine {names}", RankWarning)
        found = found.reshaped(self.shape, self.axis)
        if weights is not None:
            found = found.adding(**self.weight_details(weights))
        return self.evaluator(), found

    def _the_rest(
        self,
        method: Method,
        plain: Solution,
        others: Solution | None,
        declined: Flags,
        weights: Floats | None,
        lacking: Array | None,
    ) -> Solution:
        """`others`, with the members that were declined and those that lack a category."""
        before = np.broadcast_to(plain.status, plain.shape)

        def fit_member(
            method: Method, narrowing: Narrowing | None, member: int
        ) -> Solution | Status:
            table, model = self.table_of(member), self.model
            if narrowing is not None:
                table, model = narrowing.table(table), narrowing.model
            try:
                found = self.method_of(member, method).fit(table, model)
            except RowError as error:
                raise error.at(self.place_of(member, error.row)) from None
            if found.details.converged is False:
                return Status.NOT_CONVERGED
            if not self.shares_rows and _is_collinear(found):
                return Status(before[member] or Status.RANK_DEFICIENT)
            found = found if narrowing is None else narrowing.widen(found)
            if weights is None:
                return found.adding(history=None) if method.family else found
            self.put_weights(weights, member, found.details.weights)
            return found.adding(weights=None, history=None)

        status = np.array(before if others is None else np.broadcast_to(others.status, plain.shape))
        lacks = np.zeros(plain.shape, bool) if lacking is None else lacking.any(axis=1)
        kept = np.flatnonzero((status == 0) & ~declined & ~lacks)
        parts = fit_each(
            partial(fit_member, method, None), np.flatnonzero(declined & ~lacks), status
        )
        parts += [(kept, others.take(kept))] if others is not None and len(kept) else []
        for marks, chosen in by_pattern(lacking) if lacking is not None else ():
            narrowing = Narrowing(self.model, marks)
            if (
                method.is_plain
                and len(chosen) * _WORK_ALONE > len(status) + self.members.table.n_rows / 20
            ):
                found = (
                    self.narrowed(narrowing)
                    .least_squares()[1]
                    .reshaped(plain.shape, 0)
                    .take(chosen)
                )
                status[chosen] = found.status
                parts.append((chosen, narrowing.widen(found)))
            else:
                own = method.of_terms(narrowing.model, self.model, narrowing.terms)
                parts += fit_each(partial(fit_member, own, narrowing), chosen, status)
        parts = parts or [(kept[:0], plain.take(kept[:0]))]
        found = assemble(parts, plain.shape, 0, status=status, lacking=lacking)
        return dataclasses.replace(found, nobs=np.where(status == 0, found.nobs, plain.nobs))


def _has_any(flags: Flags | None) -> bool:
    return flags is not None and bool(flags.any())


def _is_collinear(found: Solution) -> bool:
    """A sandwich also leaves errors undetermined, but no direction."""
    if not _has_any(found.undetermined):
        return False
    free = len(found.coef) - (0 if found.held is None else np.count_nonzero(found.held))
    return bool(found.rank < free + (found.effects.rank if found.effects else 0))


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
