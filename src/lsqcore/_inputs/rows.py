"""Which rows count, and the first one that breaks a rule.

The core notices a bad value from its sums. Only then does this slower search find it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lsqcore._core.data.sparse import SomeRows
from lsqcore._core.data.table import Computed, Table, Weighting
from lsqcore._inputs.indicators import first_indicators, width_of
from lsqcore._inputs.schema import Schema, array_schema
from lsqcore._inputs.sources import Source
from lsqcore._types import Array, Flags, Floats

_VALUES_PER_CHUNK = 1 << 17


class RowError(ValueError):
    """Its message has a {} for the place, which a layout may know better than its member does."""

    row = 0
    message = "{}"

    @classmethod
    def of(cls, message: str, table: Table, row: int) -> "RowError":
        error = cls(message.replace("{}", describe_row(table, row)))
        error.row, error.message = row, message
        return error

    def at(self, place: str) -> ValueError:
        return ValueError(self.message.replace("{}", place))


def cut_rows(table: Table, rows: slice | Array) -> Table:
    """The table of some rows: a view for a slice, and otherwise a copy."""

    def cut(part: Any) -> Any:
        if isinstance(part, Computed):
            return SomeRows(part, rows)
        return part.apply(lambda a: a[rows]) if isinstance(part, Source) else part[rows]

    inputs, targets = list(map(cut, table.inputs)), list(map(cut, table.targets))
    weights = None if table.weights is None else cut(table.weights)
    return Table(inputs, targets, weights, table.weighting, table.drop_nan)


def with_rows(table: Table, target: Floats, weights: Floats | None) -> Table:
    """The same inputs with another target and weights, which are zero on the unusable rows."""
    shape = getattr(table.targets[0], "values", table.targets[0]).shape
    noise = () if weights is None else (weights.reshape(shape), Weighting.WEIGHTS)
    other = Table(table.inputs, [target.reshape(shape)], *noise)
    other.schema, other.points = table.schema, table.points
    return other


def laid_out(weights: Floats, table: Table) -> Floats:
    """A copy, in the shape of the user's points."""
    shape, transposed = table.points or (weights.shape, False)
    return weights.copy().reshape(shape, order="F" if transposed else "C")


def chunks(table: Table) -> Iterator[tuple[int, Floats, Flags]]:
    """(first row, [inputs | targets | weights], usable), a piece at a time.

    A categorical has only its first indicator there.
    """
    parts = first_indicators(table.inputs)
    table = table.changed(parts)
    step = _VALUES_PER_CHUNK // (table.n_inputs + table.n_targets + 1) + 1
    for start in range(0, table.n_rows, step):
        values, left_out = table.read(start, start + step)
        if table.weighting == Weighting.WEIGHTS:
            left_out |= values[:, -1] == 0
        if table.drop_nan:
            left_out |= np.isnan(values).any(axis=1)
        yield start, values, ~left_out


def usable_rows(table: Table) -> Flags:
    parts = (*table.inputs, *table.targets, table.weights)
    has_masks = any(getattr(part, "mask", None) is not None for part in parts)
    if not (has_masks or table.drop_nan or table.weighting == Weighting.WEIGHTS):
        return np.ones(table.n_rows, bool)
    return np.concatenate([np.zeros(0, bool), *(usable for _, _, usable in chunks(table))])


def check_values(table: Table, schema: Schema, allow_nan: bool = False) -> None:
    """Raise for the first usable row with NaN, infinity, or a weight that is not positive."""
    for start, values, usable in chunks(table):
        bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
        bad[:, -1] |= values[:, -1] <= 0
        bad &= usable[:, None]
        if bad.any():
            row, column = (int(i) for i in np.argwhere(bad)[0])
            value, where = values[row, column], describe_row(table, start + row)
            message = f"{_describe_column(table, schema, column)} {_describe(value)} at {where}"
            hint = ". Pass missing='drop' to leave out such rows" if np.isnan(value) else ""
            raise ValueError(message + hint)


def no_rows_error(table: Table) -> ValueError:
    if table.n_rows == 0:
        return ValueError("no usable rows: the data is empty")
    message = f"no usable rows: all {table.n_rows} are masked, missing or of zero weight"
    empty: Any = True
    for _, values, _ in chunks(table):
        if not (empty := empty & np.isnan(values).all(axis=0)).any():
            return ValueError(message)
    schema = table.schema or array_schema(table.n_inputs)
    column = _describe_column(table, schema, int(empty.argmax()))
    return ValueError(f"{message}, since {column} is empty")


def _describe(value: float) -> str:
    if np.isnan(value):
        return "is missing (NaN)"
    if np.isinf(value):
        return f"is infinite ({value})"
    return f"is negative ({value:g})" if value < 0 else "is zero"


def _describe_column(table: Table, schema: Schema, column: int) -> str:
    """`column` counts as in `chunks`."""
    start = 0
    for part, shown in zip(table.inputs, first_indicators(table.inputs), strict=True):
        if column >= start + width_of(shown):
            column += width_of(part) - width_of(shown)
        start += width_of(part)
    if column < table.n_inputs:
        return schema.describe_input(column)
    column -= table.n_inputs
    if column == table.n_targets:
        return "sigma" if table.weighting == Weighting.SIGMAS else "weights"
    return schema.target_argument if table.n_targets == 1 else f"column {column} of y"


def describe_row(table: Table, row: int) -> str:
    if table.points is None or len(table.points[0]) < 2:
        return f"row {row}"
    shape, transposed = table.points
    index = np.unravel_index(row, shape, order="F" if transposed else "C")
    if transposed is None:  # a stack
        return f"row {index[-1]} of member {', '.join(map(str, index[:-1]))}"
    return f"row {index[0]}, column {index[1]}" if len(shape) == 2 else str(list(map(int, index)))
