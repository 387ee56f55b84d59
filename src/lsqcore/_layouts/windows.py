"""A member for each row: the rows that end there."""

import operator
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.batch.batch import PENDING, Batch
from lsqcore._core.batch.members import Members
from lsqcore._core.batch.windows import fit_windows
from lsqcore._core.data.table import Table
from lsqcore._core.linear.survey import Outcome
from lsqcore._design.models import LinearModel
from lsqcore._errors import Status
from lsqcore._inputs.rows import check_values
from lsqcore._layouts.layout import Solved
from lsqcore._layouts.many import Many
from lsqcore._layouts.members import collect, is_of_columns, new_batch, solve_pending
from lsqcore._limits import MOST_ROWS_REFITTED
from lsqcore._methods.method import Method
from lsqcore._solve.plain import raise_for
from lsqcore._types import Array, Flags, Floats, PerFit

#: Hard windows up to this length are refitted alone. Longer ones would cost their length each.
_LONGEST_REFIT = 256
#: In short windows, and in long ones, whose powers are taken about their middles.
_MOST_POWERS = 7, 11


class Rules(NamedTuple):
    most_rows: int
    #: A window is fitted if it has this many rows, and `fewest` usable ones.
    full_length: int
    fewest: int


def read_rules(window: Any, min_rows: Any, n_rows: int) -> Rules:
    length = n_rows if window is None else _whole(window, "window")
    fewest = 1 if min_rows is None else _whole(min_rows, "min_rows")
    if window is not None and fewest > length:
        raise ValueError(f"min_rows is {fewest}, which a window of {length} rows cannot reach")
    needs_all = window is not None and min_rows is None
    return Rules(length, min(length, n_rows + 1) if needs_all else 1, min(fewest, n_rows + 1))


class Windows(Many):
    def __init__(self, table: Table, model: LinearModel, rules: Rules) -> None:
        length, self.full_length, self.fewest = rules
        self.members, self.model = Members.windows(table, min(length, table.n_rows)), model
        self.shape, self.axis = (table.n_rows,), 1

    def rows_of(self, member: int) -> slice | Array:
        return slice(max(0, member + 1 - self.members.most_rows), member + 1)

    def rows_given(self) -> PerFit:
        return None

    def has_enough_rows(self, nobs: Array) -> Flags:
        return (nobs >= self.fewest) & (np.arange(self.members.count) >= self.n_filling)

    def new_weights(self) -> Floats:
        """Each row's, in the window that it ends. All of them would take `window` times more."""
        return np.zeros(self.members.count)

    def put_weights(self, weights: Floats, member: int, own: Floats) -> None:
        weights[member] = own[-1]

    def weight_details(self, weights: Floats) -> dict[str, Any]:
        return {"weights": weights}

    def solve(self, method: Method) -> Solved:
        if method.needs_rows:
            self._check_refits(
                "loss, family and cov take a pass over each window", "Use a shorter window"
            )
        return super().solve(method)

    def least_squares(self) -> Solved:
        members, model, n = self.members, self.model, self.members.count
        merges = can_merge(model, members.most_rows)
        batch = new_batch(members, model, centres=merges)
        batch.set_rules(self.fewest, self.n_filling, self.is_last_resort())
        if merges:
            self.merge_windows(batch)
            if (batch.status == Status.NOT_FINITE).any():
                check_values(members.table, model.schema)
        if not is_of_columns(model) and n * members.most_rows > MOST_ROWS_REFITTED:
            check_values(members.table, model.schema)
            self._check_refits(
                "this polynomial must be fitted anew in each of its windows",
                "Centre X, and pass basis.transform(X) in its place",
                int(np.count_nonzero(batch.routes == PENDING)),
            )
        if solve_pending(self.pending_members(batch), model, batch) is not None:
            raise_for(Outcome.BAD_VALUE, members.table, model)
        batch.status[: self.n_filling] = Status.TOO_FEW_ROWS
        return self.evaluator(), collect(members, batch, (n,), axis=1)

    @property
    def n_filling(self) -> int:
        """How many of the first members have too few rows."""
        return self.full_length - 1

    def is_last_resort(self) -> bool:
        """Whether the merged factors decide, with no window fitted alone."""
        return self.members.most_rows > _LONGEST_REFIT and is_of_columns(self.model)

    def merge_windows(self, batch: Batch) -> None:
        fit_windows(self.members, self.model.terms, batch)

    def pending_members(self, batch: Batch) -> Members:
        """With the rows of at least those that are still to be fitted."""
        return self.members

    def _check_refits(self, reason: str, advice: str, count: int | None = None) -> None:
        n, length = self.members.count if count is None else count, self.members.most_rows
        if n * length > MOST_ROWS_REFITTED:
            raise ValueError(
                f"{reason}, and {n:,} windows of {length:,} rows are past the limit. {advice}"
            )


def can_merge(model: LinearModel, length: int) -> bool:
    """True for columns, and for 1, x, x² and so on up to a degree that a window keeps apart."""
    if is_of_columns(model):
        return True
    powers, most = model.terms.powers, _MOST_POWERS[length > _LONGEST_REFIT]
    return len(powers) <= most and powers.tolist() == [[k] for k in range(len(powers))]


def _whole(value: Any, label: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        hint = ". A length of time needs times=" * (label == "window")
        message = f"{label} must be a whole number of rows or None, not {value!r}{hint}"
        raise TypeError(message) from None
    if number < 1:
        raise ValueError(f"{label} must be at least 1, not {number}")
    return number
