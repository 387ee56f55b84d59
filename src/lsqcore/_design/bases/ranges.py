"""What a basis takes from the data: the range of each input over the usable rows."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.linear.ranges import input_ranges
from lsqcore._design.bases.inputs import Ranges
from lsqcore._design.bases.parts import Part, check_type, lay_out
from lsqcore._inputs.columns import read_matrix
from lsqcore._inputs.indicators import single_columns
from lsqcore._inputs.rows import check_values, usable_rows
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import Dataset
from lsqcore._types import Data, Flags, Floats

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis


#: How much longer a stream may make the end pieces of a spline, as later rows of one range do.
_MOST_OVERHANG = 0.2


class _Survey(NamedTuple):
    #: The user's inputs, for telling which rows are usable.
    table: Table
    ranges: Ranges
    #: The rows that are masked in an input that the basis uses.
    hidden: Flags | None


def survey_inputs(
    columns: list[Source], parts: list[Part], schema: Schema, data: Table | None
) -> _Survey:
    """Checks the inputs of a fit, or of a prediction, while an error can still name them."""
    used = {i for part in parts for i in part.chosen}
    if len(used) < len(columns):
        blank = Source(np.broadcast_to(0.0, len(columns[0].values)))
        columns = [column if i in used else blank for i, column in enumerate(columns)]
    table = Table(columns, drop_nan=True) if data is None else data.changed(columns)
    ends, valid = input_ranges(table)
    if not valid:
        check_values(table, schema)
    masks = [column.mask for column in columns if column.mask is not None]
    ranges = [
        (low + c.origin, high + c.origin) for c, (low, high) in zip(columns, ends, strict=True)
    ]
    return _Survey(table, ranges, np.any(masks, axis=0) if masks else None)


def settle(basis: "Basis", parts: list[Part], ranges: Ranges) -> "Basis":
    fixed = tuple(
        part.family._fixed(part.inputs, part.among(ranges)) for part in parts[: len(basis.parts)]
    )
    return basis._with_parts(fixed)


def gaps_by_series(data: Dataset) -> Flags | None:
    """Where each series of y is masked, missing or of zero weight. None for a single one."""
    table = data.table
    if table.n_targets == 1 and data.noise is None:
        return None
    gaps = np.zeros((table.n_rows, 1), bool)
    for source in table.targets[0], *(data.noise or ())[:1]:
        if source.mask is not None:
            gaps = gaps | source.mask
        if table.drop_nan:
            gaps = gaps | np.isnan(source.values)
    if data.noise is not None and data.noise[1] == Weighting.WEIGHTS:
        gaps = gaps | (data.noise[0].values == 0)
    return gaps


def any_series(table: Table, gaps: Flags) -> Table:
    """A table whose usable rows are those that some series uses."""
    target = Source(np.broadcast_to(0.0, table.n_rows), np.asarray(gaps.all(axis=1)))
    return table.changed(targets=[target])


def shared_ranges(survey: _Survey, gaps: Any) -> Ranges:
    """The part of each input's range that every series with any rows covers."""
    used = ~gaps & usable_rows(survey.table)[:, None]
    used, ranges = used[:, used.any(axis=0)], np.array(survey.ranges)
    for column, span in zip(survey.table.inputs, ranges, strict=True):
        x = np.broadcast_to(
            Table([column]).read(0, len(used))[0][:, :1] + column.origin, used.shape
        )
        span[0] = x.min(axis=0, where=used, initial=np.inf).max(initial=span[0])
        span[1] = x.max(axis=0, where=used, initial=-np.inf).min(initial=span[1])
    # Where the series share no range at all, it counts as unknown.
    return np.where(ranges[:, :1] < ranges[:, 1:], ranges, [-np.inf, np.inf]).tolist()


def needs_ranges(basis: "Basis") -> bool:
    """Whether the basis leaves something to the data, which pieces of it must then agree on."""
    check_type(basis)
    return any(getattr(family, "domain", ()) is None for family in basis.parts)


def ranges_of(data: Dataset, basis: "Basis") -> Floats:
    table, schema, gaps = data.table, data.table.schema, gaps_by_series(data)
    rows = table if gaps is None else any_series(table, gaps)
    survey = survey_inputs(single_columns(table.inputs), lay_out(basis, schema), schema, rows)
    return np.array(survey.ranges)


def with_ranges(basis: "Basis", schema: Schema, ranges: Floats) -> "Basis":
    return settle(basis, lay_out(basis, schema), ranges.tolist())


def check_first_range(data: Dataset, given: "Basis", model: Any) -> None:
    """Raise if these rows of a stream would have moved the knots that its first rows settled."""
    pairs = zip(given.parts, model.parts, strict=False)
    parts = [
        part for own, part in pairs if hasattr(own, "knots") and getattr(own, "domain", ()) is None
    ]
    ranges = ranges_of(data, model.basis).tolist() if parts else []
    for part in parts:
        part.family._check_within(part.inputs, part.among(ranges), _MOST_OVERHANG)


def settled(basis: "Basis", X: Data) -> "Basis":
    """`basis`, with whatever it leaves to the data taken from these rows."""
    sources, schema, _ = read_matrix(X)
    parts = lay_out(basis, schema)
    return settle(basis, parts, survey_inputs(single_columns(sources), parts, schema, None).ranges)
