"""The option `offset`: a known part of a family's linear predictor."""

from functools import cached_property

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._inputs.containers import is_data_array
from lsqcore._inputs.factors import without_rows
from lsqcore._inputs.sources import Source, spread_to
from lsqcore._types import Array, Data, Floats


class Offset:
    """It rides in Options.labels, so that it is paired and laid out as the data is read."""

    argument = "offset"

    #: (rows,), or (rows, series), in the order of the table's. Reading the data sets it.
    rows: Source

    def __init__(self, given: Data) -> None:
        self.given = given

    def named_columns(self) -> list[tuple[str, Data]]:
        return [("offset", self.given)]

    def lay_out(self, shape: tuple[int, ...], transposed: bool = False) -> None:
        self.source = self.spread(shape).apply(lambda a: a.ravel("F" if transposed else "C"))

    def read(self, table: Table) -> Table:
        """The table without the rows that lack an offset, if the series have those in common."""
        if table.n_targets != 1:
            return table
        if hasattr(self, "rows"):
            self.rows = self.rows.apply(np.ravel)
        else:
            self.rows = self.spread((table.n_rows,))
        if self.rows.mask is None and not table.drop_nan:
            return table
        hidden = np.zeros(1, bool) if self.rows.mask is None else self.rows.mask
        if table.drop_nan:
            hidden = hidden | np.isnan(to_floats(self.rows))
        return without_rows(table, hidden) if hidden.any() else table

    @cached_property
    def source(self) -> Source:
        if is_data_array(self.given) and self.given.ndim > 1:
            raise TypeError(
                "an offset of several dimensions is paired with y by position: pass "
                "offset.transpose(*y.dims).values"
            )
        source = read_array(self.given, "offset")
        if source.values.dtype.kind in "mM":
            raise TypeError("offset is added to the linear predictor: pass the log of a duration")
        return source

    def spread(self, shape: tuple[int, ...]) -> Source:
        """A view with a value for each point."""
        given = self.source.values.shape
        if given == (*shape, 1):
            return self.source.apply(lambda a: a[..., 0])
        try:
            return self.source.apply(lambda a: spread_to(a, shape))
        except ValueError:
            raise ValueError(f"offset has shape {given}, and the points {shape}") from None

    def along(self, shape: tuple[int, ...], axis: int) -> Source:
        """The same for series whose samples lie along `axis`, as a vector's values then do."""
        if self.source.values.ndim != 1:
            return self.spread(shape)
        others = [i for i in range(len(shape)) if i != axis]
        rows = self.spread(shape[axis : axis + 1])
        return rows.apply(lambda a: np.broadcast_to(np.expand_dims(a, others), shape))

    def by_series(self) -> Floats:
        """(series, rows), or (1, rows) if they have it in common. NaN where it is masked."""
        rows = self.rows
        is_shared = rows.values.strides[1:] in ((), (0,))
        rows = rows.apply(lambda a: a.reshape(len(a), -1)[:, : 1 if is_shared else None].T)
        values = to_floats(rows)
        return np.ascontiguousarray(
            values if rows.mask is None else np.where(rows.mask, np.nan, values)
        )

    def of_rows(self, rows: slice | Array) -> "Offset":
        own = Offset(None)
        own.rows = self.rows.apply(lambda a: a[rows])
        return own

    def of_series(self, series: int) -> "Offset":
        own = Offset(None)
        own.rows = self.rows.apply(lambda a: a[:, series] if a.ndim > 1 else a)
        return own
