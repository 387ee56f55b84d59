"""Columns of labels that sort rows into levels: absorbed effects, and clusters."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.labels import count_codes
from lsqcore._core.data.table import Table
from lsqcore._inputs import frames
from lsqcore._inputs.columns import name_of
from lsqcore._inputs.containers import bare, is_instance
from lsqcore._inputs.labels import code_labels
from lsqcore._inputs.rows import usable_rows
from lsqcore._inputs.sources import Source
from lsqcore._types import Array, Data, Flags

MISSING, MASKED = -1, -2


class Labelled(NamedTuple):
    """Row i has labels[codes[i]], unless its code is MISSING or MASKED."""

    name: str
    #: Sorted, or in a categorical's declared order. Each has rows, as many as `counts` says.
    labels: Array
    codes: Array
    counts: Array

    @property
    def has_gaps(self) -> bool:
        return bool(np.add.reduce(self.counts) < len(self.codes))

    def counts_among(self, rows: Flags | None) -> Array:
        """Each label's count in these rows, which must all have one. None stands for all."""
        return (
            self.counts if rows is None else count_codes(self.codes[rows], 0, len(self.labels))[0]
        )

    def of_rows(self, rows: slice | Array) -> "Labelled":
        """With only the labels that these rows have."""
        codes = self.codes[rows]
        present, places = np.unique(codes, return_inverse=True)
        if len(present) and present[0] < 0:
            places = np.where(codes < 0, codes, places - np.count_nonzero(present < 0))
        known = present[present >= 0]
        counts = np.bincount(places[places >= 0], minlength=len(known))
        return Labelled(self.name, self.labels[known], places.astype(np.int32), counts)


def label_columns(value: Data, argument: str) -> dict[str, Data]:
    """By name: a frame's, a dict's or a matrix's columns, a list of columns, or one column."""
    if type(value) is np.ndarray and value.ndim == 1:
        return {argument: value}
    if is_instance(value, "pandas", "MultiIndex"):  # as a frame, it would get an index of its own
        value = [value.get_level_values(level) for level in range(value.nlevels)]
    columns: Any = [value]
    if isinstance(value, str):
        raise TypeError(
            f"{argument} takes the labels themselves, such as df[{value!r}], not a name"
        )
    if isinstance(value, Mapping):
        columns = {str(name): column for name, column in value.items()}
    elif isinstance(value, list | tuple):
        is_several = all(isinstance(item, list) or np.ndim(item) > 0 for item in value[:1])
        columns = (
            value if is_several and not any(type(item) is tuple for item in value[:1]) else columns
        )
    elif hasattr(value, "map_partitions"):
        columns = {str(name): value[name] for name in value.columns} if value.ndim == 2 else columns
    elif (
        hasattr(value, "columns")
        and (frame := frames.as_frame_or_series(value, argument)) is not None
    ):
        columns = frames.named_columns(frame, argument)
    elif getattr(value, "ndim", 1) == 2:
        columns = [value[:, j] for j in range(value.shape[1])]
    if not len(columns):
        raise ValueError(f"{argument} has no columns")
    if isinstance(columns, dict):
        return columns
    defaults = [f"{argument}{j}" for j in range(len(columns))] if len(columns) > 1 else [argument]
    names = list(map(name_of, columns, defaults))
    return dict(zip(names if len(set(names)) == len(names) else defaults, columns, strict=True))


def read_labels(column: Data, name: str, argument: str, n_rows: int) -> Labelled:
    if n_rows >= 2**31:
        raise ValueError(f"{argument} takes at most {2**31 - 1:,} rows")
    coded = code_labels(column, n_rows, describe(name, argument))
    counts = count_codes(coded.codes, coded.lowest, len(coded.ranks))[0]
    places = counts.nonzero()[0]
    ranks = coded.ranks[places]
    if not len(places) or (
        ranks.item(0) >= 0
        and places.item(-1) - places.item(0) < len(places)
        and not np.count_nonzero(ranks[1:] <= ranks[:-1])
    ):
        lowest = coded.lowest + (int(places[0]) if len(places) else 0)
        codes = (coded.codes - np.int64(lowest) if lowest else coded.codes).astype(
            np.int32, "C", copy=False
        )
        return Labelled(name, coded.labels[ranks], codes, counts[places])
    totals = np.bincount(ranks - MASKED, counts[places], len(coded.labels) - MASKED)[-MASKED:]
    renumbered = np.append(np.cumsum(totals > 0) - 1, [MASKED, MISSING]).astype(np.int32)
    codes = renumbered[coded.ranks][coded.codes - np.int64(coded.lowest)]
    return Labelled(name, coded.labels[totals > 0], codes, totals[totals > 0].astype(np.intp))


def describe(name: str, argument: str) -> str:
    return argument if name == argument else f"column {name!r} of {argument}"


def pairs_of(first: Labelled, second: Labelled) -> Labelled:
    """The combinations that occur, as one factor without labels of its own. Gaps count too."""
    pairs = first.codes.astype(np.int64) * (len(second.labels) - MASKED) + second.codes
    return read_labels(pairs, "pairs", "pairs", len(pairs))


def without_gaps(factors: Sequence[Labelled]) -> list[tuple[Array, int]]:
    """Codes and sizes for the core, which needs a level even for the rows that it leaves out."""
    return [
        (factor.codes.clip(0) if factor.has_gaps else factor.codes, max(len(factor.labels), 1))
        for factor in factors
    ]


class RowLabels:
    """An option's columns of labels. They are read when the data is, which tells their length."""

    def __init__(self, argument: str, given: Data, earlier: "RowLabels | None" = None) -> None:
        """A column that `earlier` has too is read only once."""
        self.argument, self.given, self.earlier = argument, given, earlier
        self.factors: list[Labelled] = []

    @cached_property
    def columns(self) -> dict[str, Data]:
        return label_columns(self.given, self.argument)

    def named_columns(self) -> list[tuple[str, Data]]:
        return [(describe(name, self.argument), column) for name, column in self.columns.items()]

    def lay_out(self, shape: tuple[int, ...], transposed: bool = False) -> None:
        """For points that fill an array: each column broadcasts to it, and is flattened alike."""
        if len(shape) < 2:
            return
        columns = self.given if isinstance(self.given, list | tuple | Mapping) else [self.given]
        self.columns = {}
        for name, column in label_columns(columns, self.argument).items():
            values = np.asanyarray(bare(column, self.argument))
            try:
                places = np.broadcast_to(np.arange(values.size).reshape(values.shape), shape)
            except ValueError:
                raise ValueError(
                    f"{self.argument} has shape {values.shape}, and the points {shape}"
                ) from None
            self.columns[name] = values.ravel()[places.ravel("F" if transposed else "C")]

    def read(self, table: Table) -> Table:
        """Reads the labels of a table's rows, and gives it without the rows that lack one."""
        n_rows, hidden = table.n_rows, None
        if not self.factors:
            self.factors = [
                self._read_before(column, name) or read_labels(column, name, self.argument, n_rows)
                for name, column in self.columns.items()
            ]
        for factor in self.factors:
            if len(factor.codes) != n_rows:
                raise ValueError(
                    f"X has {n_rows} rows, but {self.argument} has {len(factor.codes)}"
                )
            if not factor.has_gaps:
                continue
            if not table.drop_nan:
                self.check_present(factor, (factor.codes == MISSING) & may_count(table))
            hidden = factor.codes < 0 if hidden is None else hidden | (factor.codes < 0)
        return table if hidden is None else without_rows(table, hidden)

    def check_present(self, factor: Labelled, missing: Flags) -> None:
        if missing.any():
            raise ValueError(
                f"{describe(factor.name, self.argument)} is missing at row {missing.argmax()}. "
                "Pass missing='drop' to leave out such rows"
            )

    def _read_before(self, column: Data, name: str) -> Labelled | None:
        if self.earlier is None or (place := _place_of(column)) is None:
            return None
        pairs = zip(self.earlier.columns.values(), self.earlier.factors, strict=True)
        return next(
            (own._replace(name=name) for other, own in pairs if _place_of(other) == place), None
        )

    def of_rows(self, rows: slice | Array) -> "RowLabels":
        if isinstance(rows, slice) and rows == slice(None):
            return self
        own = RowLabels(self.argument, None)
        own.factors = [factor.of_rows(rows) for factor in self.factors]
        return own


def _place_of(column: Data) -> dict[str, Any] | None:
    """Where and how an array or a pandas series of plain numbers lies in memory."""
    values = frames.plain_series(column) if frames.is_pandas(column, "Series") else column
    return values.__array_interface__ if type(values) is np.ndarray else None


def may_count(table: Table) -> Flags:
    """The usable rows, where a gap in one series of several does not count."""
    targets = table.targets if table.n_targets == 1 else ()
    return usable_rows(Table(table.inputs, targets, table.weights, table.weighting))


def without_rows(table: Table, hidden: Flags) -> Table:
    """The same table, with these rows masked in its targets."""
    target = table.targets[0]
    target = target if isinstance(target, Source) else Source(target)
    mask = np.broadcast_to(
        hidden.reshape(
            *target.values.shape[: max(target.values.ndim - 1, 1)], *[1] * (target.values.ndim > 1)
        ),
        target.values.shape,
    )
    target = target._replace(mask=mask if target.mask is None else mask | target.mask)
    return table.changed(targets=[target])
