"""Members that lack a category. Each is fitted without it, as it would be alone.

A column of zeros and ones counts as a categorical with two levels, whose first has no column.
"""

from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.labels import code_by_bytes
from lsqcore._core.data.table import Computed, Table
from lsqcore._design.models import Columns, LinearModel, Products
from lsqcore._inputs.indicators import columns_of, is_indicators, width_of
from lsqcore._inputs.schema import Schema
from lsqcore._results.sites import LACKS_BASELINE, LACKS_LEVEL
from lsqcore._results.solution import Solution
from lsqcore._types import Array, Flags

#: The rows that rule out most columns as flags, and the most columns that are looked at.
_SAMPLE, _MOST_INPUTS = 16, 4096


class Indicators(NamedTuple):
    """One categorical's columns among a table's inputs."""

    part: Any
    start: int
    #: Whether the rows in none of them are a level too, which a constant takes care of.
    has_baseline: bool

    def columns(self) -> Iterator[Flags]:
        for j in range(width_of(self.part)):
            table = Table([columns_of(self.part, j, j + 1)])
            yield table.read(0, table.n_rows)[0][:, 0] == 1


def find_indicators(table: Table, has_intercept: bool) -> list[Indicators]:
    head = Table(table.inputs).read(0, _SAMPLE)[0] if 0 < table.n_inputs <= _MOST_INPUTS else None
    found, start = [], 0
    for part in table.inputs:
        width = width_of(part)
        if is_indicators(part):
            found.append(Indicators(part, start, part.level > 0))
        elif head is not None and not isinstance(part, Computed):
            for j in np.flatnonzero(
                _are_flags(head[:, start : start + width]).all(axis=0)
            ).tolist():
                column = columns_of(part, j, j + 1)
                values, hidden = Table([column]).read(0, table.n_rows)
                if (_are_flags(values[:, 0]) | hidden).all() and {0, 1} <= set(
                    np.unique(values[:, 0])
                ):
                    found.append(Indicators(column, start + j, has_intercept))
        start += width
    return found


def _are_flags(values: Any) -> Any:
    return (values == 0) | (values == 1) | np.isnan(values)


def mark_lacking(
    blocks: list[Indicators], counts: Iterator[Array], nobs: Array, n_inputs: int
) -> Array:
    """For Solution.lacking, from each member's count of rows in each of the blocks' columns."""
    marks = np.zeros((len(nobs), n_inputs), np.int8)
    for part, start, has_baseline in blocks:
        own = np.array([next(counts) for _ in range(width_of(part))]).reshape(-1, len(nobs)).T
        marks[:, start : start + own.shape[1]] = (own == 0) * LACKS_LEVEL
        if has_baseline and own.size:
            members = np.flatnonzero(own.sum(axis=1) == nobs)
            marks[members, start + (own[members] > 0).argmax(axis=1)] = LACKS_BASELINE
    return marks


def by_pattern(marks: Array) -> Iterator[tuple[Array, Array]]:
    """Each distinct row of marks that has any, and the members that have it."""
    members = np.flatnonzero(marks.any(axis=1))
    codes, patterns = code_by_bytes(marks[members].view(f"V{marks.shape[1]}")[:, 0])
    order, ends = codes.argsort(kind="stable"), np.bincount(codes).cumsum()
    for chosen in np.split(members[order], ends[: len(patterns) - 1]):
        yield marks[chosen[0]], chosen


class Narrowing:
    """A model without the marked inputs, and without every term that has one of them."""

    def __init__(self, whole: LinearModel, marks: Array) -> None:
        self.whole, self.inputs = whole, marks == 0
        names, powers = getattr(whole, "core_inputs", whole.schema.inputs), whole.terms.powers
        schema = Schema(tuple(compress(names, self.inputs)), {})
        if powers is None:
            self.terms = np.append(np.ones(int(whole.has_intercept), bool), self.inputs)
            self.model: LinearModel = Columns(schema, whole.has_intercept)
            return
        self.terms = ~powers[:, ~self.inputs].any(axis=1)
        kept = tuple(map(tuple, powers[np.ix_(self.terms, self.inputs)].tolist()))
        self.model = Products(schema, kept, None)

    def table(self, whole: Table) -> Table:
        parts, start = [], 0
        for part in whole.inputs:
            kept = self.inputs[start : start + width_of(part)]
            runs = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
            parts += [part] if kept.all() else [columns_of(part, *run) for run in runs.tolist()]
            start += len(kept)
        return whole.changed(parts)

    def widen(self, found: Solution) -> Solution:
        """For the whole model, with NaN for the coefficients that were left out."""
        fields: dict[str, Any] = {}
        for name, kept, fill in (
            *(("coef", self.terms, np.nan), ("beta", self.terms, 0), ("constant", self.terms, 0)),
            *((name, self.terms, False) for name in ("undetermined", "held")),
            *((name, self.inputs, 1) for name in ("scales", "stretches")),
            *((name, self.inputs, 0) for name in ("offsets", "origins")),
        ):
            if (own := getattr(found, name)) is not None:
                fields[name] = np.full((*own.shape[:-1], len(kept)), fill, own.dtype)
                fields[name][..., kept] = own
        places = np.flatnonzero(self.terms)
        for name in "root", "classic_root", "blind":
            if (own := getattr(found, name)) is not None:
                fields[name] = np.zeros((*own.shape[:-2], len(self.terms), len(self.terms)))
                fields[name][..., places[:, None], places[: own.shape[-1]]] = own
        return found.changed(**fields)
