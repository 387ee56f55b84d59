"""Windows within groups, by time, centred on their row, or with rows that fade with age."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.batch.batch import IN_LANES, PENDING, Batch
from lsqcore._core.batch.members import Members
from lsqcore._core.batch.panels import fit_panel
from lsqcore._core.batch.spans import Spans
from lsqcore._core.data.table import Table
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel
from lsqcore._errors import Status
from lsqcore._inputs.labels import group_rows
from lsqcore._inputs.rows import check_values, usable_rows
from lsqcore._inputs.times import Times, read_length, read_times
from lsqcore._layouts.layout import Solved
from lsqcore._layouts.windows import Rules, Windows, read_rules
from lsqcore._methods.fading import count_with_effects, faded, shares_at, with_faded_rows
from lsqcore._methods.method import Method
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import noise_of
from lsqcore._types import Array, Data, Flags, Floats, Missing


class Timeline(NamedTuple):
    spans: Spans
    rules: Rules
    #: In the ticks of the times, or in rows. Infinite if rows do not fade.
    halflife: float


def read_timeline(
    n_rows: int,
    window: Any,
    min_rows: int | None,
    groups: Data,
    times: Data,
    halflife: Any,
    center: bool,
    missing: Missing,
) -> Timeline:
    if center and (window is None or halflife is not None):
        raise ValueError("center needs a window, and cannot go with halflife, which looks back")
    known = None if times is None else read_times(times, n_rows, missing)
    spans = _in_order(n_rows, groups, known, missing)
    rules = read_rules(window if known is None else None, min_rows, n_rows)
    if known is None:
        after = (rules.most_rows - 1) // 2 * center
        spans.set_rows(min(rules.most_rows - 1 - after, n_rows), min(after, n_rows))
    else:
        length = math.inf if window is None else read_length(window, "window", known)
        spans.set_times(length / 2 if center else length, length / 2 if center else 0)
    halflife = math.inf if halflife is None else read_length(halflife, "halflife", known)
    return Timeline(spans, rules._replace(most_rows=spans.longest), halflife)


def _in_order(n_rows: int, groups: Data, times: Times | None, missing: Missing) -> Spans:
    """The rows by group, and within each by time. Those without a label or a time are in none."""
    index, bounds = None, np.array([0, n_rows], np.intp)
    if groups is not None:
        _, index, bounds = group_rows(groups, n_rows, missing)
    if times is None:
        return Spans(index, bounds)
    if times.gaps is not None:
        index = np.arange(bounds[-1]) if index is None else index[: bounds[-1]]
        kept = ~times.gaps[index]
        index, bounds = index[kept], np.append(0, kept.cumsum())[bounds]
    ordered = times.values if index is None else times.values[index]
    if (spans := Spans(index, bounds, ordered)).is_in_order():
        return spans
    owners = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    order = lapack.run(lambda times: np.lexsort((times, owners)), ordered[: bounds[-1]])
    return Spans(order if index is None else index[order], bounds, ordered[order])


class Panel(Windows):
    """A member is numbered by its row of the table, which has a place in the timeline."""

    def __init__(self, table: Table, model: LinearModel, timeline: Timeline) -> None:
        super().__init__(table, model, timeline.rules)
        self.spans, self.halflife = timeline.spans, timeline.halflife
        self.fades = self.halflife < math.inf
        self.faded_rows: Floats | None = None

    @cached_property
    def places(self) -> Array:
        """Each row's, or -1."""
        places, index = np.full(self.shape, -1), self.spans.index
        end = self.spans.bounds[-1]
        places[slice(end) if index is None else index[:end]] = np.arange(end)
        return places

    @cached_property
    def ranges(self) -> Array:
        """The (start, stop) of each member's places."""
        ranges = np.zeros((*self.shape, 2), np.intp)
        ranges[self.places >= 0] = self.spans.at(self.places[self.places >= 0])
        return ranges

    def rows_of(self, member: int) -> slice | Array:
        places = slice(*self.ranges[member])
        return places if self.spans.index is None else self.spans.index[places]

    def spans_of(self, chosen: Array) -> tuple[Array | None, Array]:
        return self.spans.index, self.ranges[chosen]

    def table_of(self, member: int) -> Table:
        table = super().table_of(member)
        return faded(table, self._ages(member)) if self.fades else table

    def _ages(self, member: int) -> Floats:
        """Those of its rows, in half-lives."""
        start, stop = self.ranges[member]
        return self.spans.ages(start, stop, self.places[member]) / self.halflife

    def has_enough_rows(self, nobs: Array) -> Flags:
        return (nobs >= self.fewest) & (np.diff(self.ranges)[:, 0] >= self.full_length)

    def put_weights(self, weights: Floats, member: int, own: Floats) -> None:
        weights[member] = own[self.places[member] - self.ranges[member, 0]]

    def accelerated(
        self, method: Method, plain: Solution, weights: Floats | None
    ) -> tuple[Solution | None, Flags]:
        # The kernel keeps the robust weight of each window's last row, which must be its own.
        is_centred = weights is not None and (self.ranges[:, 1] != self.places + 1).any()
        if (self.fades and method.needs_rows) or is_centred:
            return None, np.ones(self.shape, bool)
        return super().accelerated(method, plain, weights)

    def solve(self, method: Method) -> Solved:
        if self.fades and method.is_robust:
            raise ValueError(
                "loss cannot go with halflife: faded rows would pass for precise ones, and shrink "
                "the scale that outliers are judged by"
            )
        if self.fades and method.measurement is not None:
            raise ValueError(
                f"{method.measurement.name} cannot go with halflife, which would change the known "
                "errors of a row as it ages"
            )
        if not method.is_plain:
            self.members = self._members(self.ranges)
        model, found = super().solve(method)
        if self.faded_rows is None:
            return model, found
        noise, rows = noise_of(self.members.table), self.faded_rows
        rows, spared = self._counted(method, found) if method.absorbed else (rows, None)
        settings = rows, noise, method.covariance.name, spared
        if method.family:
            return model, with_faded_rows(found, *settings)
        counted = Solution.deferred(found.coef, lambda _: with_faded_rows(found, *settings))
        return model, counted.described(found.details)

    def _counted(self, method: Method, found: Solution) -> Floats:
        """`count_with_effects` for each member."""
        assert method.absorbed is not None
        usable, counts = usable_rows(self.members.table), np.zeros((2, *self.shape))
        for member in np.flatnonzero(found.status == Status.OK).tolist():
            rows = self.rows_of(member)
            codes = [own.codes[rows][usable[rows]] for own in method.absorbed.factors]
            shares = shares_at(self._ages(member))[usable[rows]]
            counts[:, member] = count_with_effects(shares, codes)
        return counts

    @property
    def n_filling(self) -> int:
        return 0  # they are not the first ones, so the spans tell

    def is_last_resort(self) -> bool:
        return self.fades or super().is_last_resort()

    def merge_windows(self, batch: Batch) -> None:
        table, terms = self.members.table, self.model.terms
        self.faded_rows = fit_panel(
            table, self.spans, terms, batch, self.full_length, self.halflife
        )
        if self.fades and (lost := batch.status == Status.NOT_FINITE).any():
            check_values(table, self.model.schema)
            batch.status[lost] = Status.RANK_DEFICIENT  # the rows that told a term apart have faded

    def pending_members(self, batch: Batch) -> Members:
        index, end = self.spans.index, self.spans.bounds[-1]
        if end < len(batch.routes):
            outside = self.places < 0
            batch.routes[outside], batch.own[outside] = IN_LANES, 0
            batch.status[outside] = Status.TOO_FEW_ROWS
        if not batch.has_pending:
            return self.members
        is_pending = batch.routes == PENDING
        places = np.flatnonzero(is_pending if index is None else is_pending[index[:end]])
        rows, spans = places if index is None else index[places], self.spans.at(places)
        ranges = np.empty((*self.shape, 2), np.intp)  # the other members' are never read
        ranges[rows] = spans
        batch.status[rows[spans[:, 1] - spans[:, 0] < self.full_length]] = Status.TOO_FEW_ROWS
        return self._members(ranges)

    def _members(self, ranges: Array) -> Members:
        return Members.spans(self.members.table, self.spans.index, ranges, self.spans.longest)
