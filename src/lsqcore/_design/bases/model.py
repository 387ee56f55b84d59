"""The model and the table that a basis gives.

A polynomial's inputs go to the core as they are, and the core multiplies them in its own
well-conditioned scaling. Every other basis is a block of columns that is computed tile by tile.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import Terms
from lsqcore._design.bases.inputs import Ranges, Rows
from lsqcore._design.bases.parts import Part, check_type, lay_out
from lsqcore._design.bases.ranges import (
    any_series,
    gaps_by_series,
    settle,
    shared_ranges,
    survey_inputs,
)
from lsqcore._design.models import Columns, LinearModel, Products
from lsqcore._inputs.columns import read_matrix
from lsqcore._inputs.indicators import joined_indicators, single_columns, with_origins
from lsqcore._inputs.points import Points
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import Dataset
from lsqcore._limits import LARGEST_TRIANGLE, MOST_COLUMNS, check_columns
from lsqcore._results.solution import Solution
from lsqcore._storage import stored
from lsqcore._types import Array, Data, Flags, Floats

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis
    from lsqcore._results.univariate import Univariate


#: The core keeps a power of each input for each term.
_MOST_POWERS = 2_000_000


@lru_cache(maxsize=16)
def _columns_model(width: int, intercept: bool) -> Columns:
    return Columns(Schema(("",) * width, {}), intercept)


@stored("expanded")
@dataclass(frozen=True, eq=False)
class Expanded(LinearModel):
    schema: Schema
    #: With its ranges settled, so that it gives the same columns for any rows.
    basis: "Basis"
    intercept: bool
    #: Whether the core's inputs are the terms themselves, even a polynomial's.
    as_columns: bool

    @cached_property
    def parts(self) -> list[Part]:
        return lay_out(self.basis, self.schema)

    @cached_property
    def n_columns(self) -> int:
        return sum(part.family._count(part.inputs) for part in self.parts)

    @property
    def title(self) -> str:
        return f"Linear fit ({' + '.join(type(part).__name__ for part in self.basis.parts)} basis)"

    @property
    def has_intercept(self) -> bool:
        return self.intercept

    @property
    def may_be_collinear(self) -> bool:  # type: ignore[override]
        return self.as_columns

    @cached_property
    def names(self) -> tuple[str, ...]:
        terms = (name for part in self.parts for name in part.family._names(part.inputs))
        return ("intercept",) * self.intercept + tuple(terms)

    @property
    def core_inputs(self) -> list[str]:
        """A name for each of the core's inputs."""
        return [
            name
            for part in self.parts
            for name in (
                [x.name for x in part.inputs]
                if self.passes_through(part)
                else part.family._names(part.inputs)
            )
        ]

    def passes_through(self, part: Part) -> bool:
        """Whether the core gets this part's inputs instead of its terms."""
        return part.degree == 1 or (part.degree > 1 and not self.as_columns)

    @cached_property
    def inner(self) -> LinearModel:
        """The same model, as a function of the core's inputs."""
        if self.as_columns:
            return _columns_model(self.n_columns, self.intercept)
        products: list[tuple[int, ...]] = [()] * self.intercept
        width = 0
        for part in self.parts:
            if self.passes_through(part):
                count, own = len(part.inputs), part.family._products(part.inputs)
            else:
                count = part.family._count(part.inputs)
                own = tuple((j,) for j in range(count))
            products += [tuple(width + i for i in term) for term in own]
            width += count
        schema = Schema(("",) * width, {})
        return Products(schema, tuple(tuple(map(t.count, range(width))) for t in products), None)

    @property
    def terms(self) -> Terms:
        return self.inner.terms

    def user_root(self, solution: Solution) -> tuple[Floats, Array]:
        return self.inner.user_root(solution)

    def _named_parts(self) -> Iterator[tuple[Part, int, list[str]]]:
        """Each part, the place of its first term, and its terms' names."""
        start = int(self.intercept)
        for part in self.parts:
            yield part, start, (names := part.family._names(part.inputs))
            start += len(names)

    def terms_of(self, variable: str) -> list[int]:
        places: list[int] = []
        for part, start, names in self._named_parts():
            own = {i for i, j in enumerate(part.chosen) if self.schema.owners[j] == variable}
            if part.degree:
                products = part.family._products(part.inputs)
                uses = [not own.isdisjoint(term) for term in products]
            else:  # functions of one column each are named after it
                uses = [bool(own) and (f"({variable})" in n or f" {variable}/" in n) for n in names]
                uses = uses if any(uses) else [bool(own)] * len(names)
            places += compress(range(start, start + len(names)), uses)
        return places

    @cached_property
    def known_constant(self) -> Floats | None:
        for part, start, names in self._named_parts():
            if getattr(part.family, "_is_constant", False):
                count = sum(name.endswith(f"({part.inputs[0].name})") for name in names)
                return np.isin(np.arange(len(self.names)), range(start, start + count)).astype(
                    float
                )
        return super().known_constant

    def univariate(self, solution: Solution) -> "Univariate":
        if self.reads_in_place:
            return self.inner.univariate(solution)
        from lsqcore._results.univariate import Sampled

        domains = [own for part in self.basis.parts if (own := getattr(part, "domain", None))]
        return Sampled(self, solution, np.ravel(domains[0]) if domains else None)

    def read(self, X: Sequence[Data]) -> Points:
        return self.expanded(super().read(X))

    def expanded(self, inputs: Points) -> Points:
        """Points whose table has the core's inputs, from those of the user's."""
        points = _ExpandedPoints(*inputs)
        points.model = self
        return points

    def _check_points(self, table: Table) -> None:
        if self.reads_in_place:  # other points were checked before they were expanded
            super()._check_points(table)

    @cached_property
    def reads_in_place(self) -> bool:
        """Whether the core's inputs are just the user's."""
        first, *others = self.parts
        every = list(range(len(self.schema.inputs)))
        return not others and self.passes_through(first) and first.chosen == every

    def expand(self, columns: list[Source], table: Table, ranges: Ranges) -> list[Any]:
        """The core's inputs, from the user's."""
        blocks: list[Any] = []
        for part in self.parts:
            sources = [columns[i] for i in part.chosen]
            if self.passes_through(part):
                blocks += sources
            else:
                timed = [source.near_its_origin() for source in sources]
                blocks += part.family._expand(part.inputs, Rows(timed, table, part.among(ranges)))
        return joined_indicators(blocks)


class _ExpandedPoints(Points):
    model: Expanded

    def table(self, origins: Sequence[float] | Floats = ()) -> Table:
        model = self.model
        if model.reads_in_place:
            return super().table(origins)
        columns = single_columns(self.sources)
        survey = survey_inputs(columns, model.parts, model.schema, None)
        blocks = model.expand(columns, survey.table, survey.ranges)
        return Table(with_origins(blocks, origins) if any(origins) else blocks)


@lru_cache(maxsize=16)
def _polynomial_model(
    schema: Schema, basis: "Basis", intercept: bool, as_columns: bool
) -> Expanded:
    return _model(schema, basis, intercept, as_columns)


def _model(schema: Schema, basis: "Basis", intercept: bool, as_columns: bool) -> Expanded:
    model = Expanded(schema, basis, intercept, True)
    if (count := model.n_columns) > MOST_COLUMNS:
        raise ValueError(
            f"the basis gives {count:.3g} columns or more, past the limit of {MOST_COLUMNS:,}"
        )
    if as_columns or not any(part.degree for part in model.parts):
        return model
    width = sum(len(p.inputs) if p.degree else p.family._count(p.inputs) for p in model.parts)
    if width == count or count > min(LARGEST_TRIANGLE, _MOST_POWERS / width):
        return model
    return Expanded(schema, basis, intercept, False)


def with_basis(
    data: Dataset, basis: "Basis", intercept: bool, as_columns: bool = False
) -> tuple[Dataset, Expanded]:
    """The data and the model in terms of a basis. `model.basis` gives other rows the same terms."""
    check_type(basis)
    given, schema = data.table, data.table.schema
    if basis._power:
        model = _polynomial_model(schema, basis, intercept, as_columns)
        check_columns(given.n_rows, model.n_columns)
        if model.reads_in_place:
            return data, model
    columns, parts = single_columns(given.inputs), lay_out(basis, schema)
    gaps = gaps_by_series(data)
    survey = survey_inputs(
        columns, parts, schema, given if gaps is None else any_series(given, gaps)
    )
    settled = settle(basis, parts, survey.ranges)
    may_differ = gaps is not None and gaps.shape[1] > 1 and settled != basis
    if may_differ and settle(basis, parts, shared_ranges(survey, gaps)) != settled:
        raise ValueError(
            "the series of y cover different ranges of X, so each would get other basis "
            "functions: give the basis a domain=(low, high)"
        )
    model = _model(schema, settled, intercept, as_columns)
    check_columns(given.n_rows, model.n_columns)
    targets = [_hide_rows(target, survey.hidden) for target in given.targets]
    blocks = model.expand(columns, survey.table, survey.ranges)
    return data._replace(table=given.changed(blocks, targets)), model


def _hide_rows(target: Source, hidden: Flags | None) -> Source:
    """Computed columns have no mask of their own, so the target carries it."""
    if hidden is None:
        return target
    mask = np.broadcast_to(hidden, target.values.shape[::-1]).T
    return target._replace(mask=mask if target.mask is None else mask | target.mask)


def transform(basis: "Basis", X: Data) -> Floats:
    sources, schema, n_rows = read_matrix(X)
    columns, parts = single_columns(sources), lay_out(basis, schema)
    survey = survey_inputs(columns, parts, schema, None)
    model = _model(schema, settle(basis, parts, survey.ranges), False, True)
    values = Table(model.expand(columns, survey.table, survey.ranges)).read(0, n_rows)[0][:, :-1]
    if survey.hidden is None:
        return values
    values[survey.hidden] = np.nan
    return np.ma.masked_array(values, np.broadcast_to(survey.hidden[:, None], values.shape).copy())
