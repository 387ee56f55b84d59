"""The model and the table that a basis gives.

A polynomial's inputs go to the core as they are, and the core multiplies them in its own
well-conditioned scaling. Every other basis is a block of columns that is computed tile by tile.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.linear.ranges import input_ranges
from lsqcore._core.linear.tile import Terms
from lsqcore._design.bases.inputs import Input, Ranges, Rows
from lsqcore._design.coding import coded_for
from lsqcore._design.models import Columns, LinearModel, Products
from lsqcore._inputs.columns import read_matrix
from lsqcore._inputs.indicators import joined_indicators, single_columns, with_origins
from lsqcore._inputs.points import Points
from lsqcore._inputs.rows import check_values, usable_rows
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import Dataset
from lsqcore._limits import LARGEST_TRIANGLE, MOST_COLUMNS, check_columns
from lsqcore._results.solution import Solution
from lsqcore._storage import stored
from lsqcore._types import Array, Data, Flags, Floats

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis, Family
    from lsqcore._results.univariate import Univariate

#: The core keeps a power of each input for each term.
_MOST_POWERS = 2_000_000
#: How much longer a stream may make the end pieces of a spline, as later rows of one range do.
_MOST_OVERHANG = 0.2


class _Unchanged:
    """Stands for the indicators that no family takes."""

    _power = 1

    def _count(self, inputs: Sequence[Input]) -> int:
        return len(inputs)

    def _names(self, inputs: Sequence[Input]) -> list[str]:
        return [column.name for column in inputs]

    def _products(self, inputs: Sequence[Input]) -> tuple[tuple[int, ...], ...]:
        return tuple((i,) for i in range(len(inputs)))


class _Part(NamedTuple):
    #: A Family, or _Unchanged.
    family: Any
    #: Which of the schema's inputs it applies to.
    chosen: list[int]
    inputs: list[Input]

    @property
    def degree(self) -> int:
        """The degree of a polynomial part, or 0."""
        return self.family._power

    def among(self, ranges: Ranges) -> Ranges:
        return [ranges[i] for i in self.chosen]


def _choose(family: "Family", schema: Schema) -> list[int]:
    owners = schema.owners
    if family.columns is None:
        return list(range(len(owners)))
    names = []
    for column in family.columns:
        known = schema.variables
        if column not in (known if isinstance(column, str) else range(-len(known), len(known))):
            raise ValueError(f"X has no column {column!r}, which the basis needs")
        names.append(column if isinstance(column, str) else known[column])
    if len(set(names)) < len(names):
        raise ValueError(f"the basis repeats a column: {family.columns}")
    return [i for name in names for i, owner in enumerate(owners) if owner == name]


@lru_cache(maxsize=16)
def _inputs_of(schema: Schema) -> tuple[list[Input], set[int]]:
    """The inputs, and which of them are the indicators of a variable's first category."""
    firsts = {schema.owners.index(name) for name in schema.complete if schema.levels[name]}
    inputs = [
        Input(name, owner if owner in schema.levels else None, i in firsts and not schema.penalised)
        for i, (name, owner) in enumerate(zip(schema.inputs, schema.owners, strict=True))
    ]
    return inputs, firsts


def _lay_out(basis: "Basis", schema: Schema) -> list[_Part]:
    """Each family with its inputs, then any indicators that the families leave as they are."""
    inputs, firsts = _inputs_of(schema)
    indicators: set[int] = set()
    covered: set[int] = set()
    parts = []
    for family in basis.parts:
        chosen = _choose(family, schema)
        if family._power:
            covered.update(chosen)
        elif family.takes_indicators:  # the user's functions get the same columns in every fit
            chosen = [i for i in chosen if i not in firsts]
        if schema.levels and not family.takes_indicators:
            indicators.update(i for i in chosen if inputs[i].category is not None)
            chosen = [i for i in chosen if inputs[i].category is None]
        if not chosen:
            raise ValueError(f"X has no column of numbers for {type(family).__name__}")
        parts.append(_Part(family, chosen, [inputs[i] for i in chosen]))
    if rest := sorted(indicators - covered):
        parts.append(_Part(_Unchanged(), rest, [inputs[i] for i in rest]))
    return parts


def choose_constant(basis: "Basis", schema: Schema, intercept: bool) -> tuple["Basis", str | None]:
    """Without an intercept, the first spline or categorical column among the terms makes one.

    Gives the basis with such a spline marked, or else the name of such a column.
    """
    _check_type(basis)
    splines = [i for i, family in enumerate(basis.parts) if hasattr(family, "_is_constant")]
    first, category = splines[0] if splines and not intercept else len(basis.parts) + 1, None
    if schema.levels and not intercept:
        parts = _lay_out(basis, coded_for(schema, None, True))[:first]
        kept = (x.category for part in parts if part.degree for x in part.inputs if x.category)
        category = next(kept, None)
    families: list[Any] = list(basis.parts)
    for i in splines:
        if families[i]._is_constant != (is_constant := i == first and category is None):
            families[i] = replace(families[i], _is_constant=is_constant)
    return basis._with_parts(families), category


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
    def parts(self) -> list[_Part]:
        return _lay_out(self.basis, self.schema)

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

    def passes_through(self, part: _Part) -> bool:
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

    def _named_parts(self) -> Iterator[tuple[_Part, int, list[str]]]:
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
        survey = _survey(columns, model.parts, model.schema, None)
        blocks = model.expand(columns, survey.table, survey.ranges)
        return Table(with_origins(blocks, origins) if any(origins) else blocks)


class _Survey(NamedTuple):
    #: The user's inputs, for telling which rows are usable.
    table: Table
    ranges: Ranges
    #: The rows that are masked in an input that the basis uses.
    hidden: Flags | None


def _survey(
    columns: list[Source], parts: list[_Part], schema: Schema, data: Table | None
) -> _Survey:
    """Checks the inputs of a fit, or of a prediction, while an error can still name them."""
    used = {i for part in parts for i in part.chosen}
    if len(used) < len(columns):
        blank = Source(np.broadcast_to(0.0, len(columns[0].values)))
        columns = [column if i in used else blank for i, column in enumerate(columns)]
    if data is None:
        table = Table(columns, drop_nan=True)
    else:
        table = Table(columns, data.targets, data.weights, data.weighting, data.drop_nan)
    ends, valid = input_ranges(table)
    if not valid:
        check_values(table, schema)
    masks = [column.mask for column in columns if column.mask is not None]
    ranges = [
        (low + c.origin, high + c.origin) for c, (low, high) in zip(columns, ends, strict=True)
    ]
    return _Survey(table, ranges, np.any(masks, axis=0) if masks else None)


def _settle(basis: "Basis", parts: list[_Part], ranges: Ranges) -> "Basis":
    fixed = tuple(
        part.family._fixed(part.inputs, part.among(ranges)) for part in parts[: len(basis.parts)]
    )
    return basis._with_parts(fixed)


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


def _check_type(basis: Any) -> None:
    if not hasattr(type(basis), "_with_parts"):
        raise TypeError(f"basis must come from lsqcore.basis, such as Polynomial(2), not {basis!r}")


def with_basis(
    data: Dataset, basis: "Basis", intercept: bool, as_columns: bool = False
) -> tuple[Dataset, Expanded]:
    """The data and the model in terms of a basis. `model.basis` gives other rows the same terms."""
    _check_type(basis)
    given, schema = data.table, data.table.schema
    if basis._power:
        model = _polynomial_model(schema, basis, intercept, as_columns)
        check_columns(given.n_rows, model.n_columns)
        if model.reads_in_place:
            return data, model
    columns, parts = single_columns(given.inputs), _lay_out(basis, schema)
    gaps = _gaps_by_series(data)
    survey = _survey(columns, parts, schema, given if gaps is None else _any_series(given, gaps))
    settled = _settle(basis, parts, survey.ranges)
    may_differ = gaps is not None and gaps.shape[1] > 1 and settled != basis
    if may_differ and _settle(basis, parts, _shared(survey, gaps)) != settled:
        raise ValueError(
            "the series of y cover different ranges of X, so each would get other basis "
            "functions: give the basis a domain=(low, high)"
        )
    model = _model(schema, settled, intercept, as_columns)
    check_columns(given.n_rows, model.n_columns)
    targets = [_hide_rows(target, survey.hidden) for target in given.targets]
    blocks = model.expand(columns, survey.table, survey.ranges)
    table = Table(blocks, targets, given.weights, given.weighting, given.drop_nan)
    table.schema = schema
    return data._replace(table=table), model


def _gaps_by_series(data: Dataset) -> Flags | None:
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


def _any_series(table: Table, gaps: Flags) -> Table:
    """A table whose usable rows are those that some series uses."""
    target = Source(np.broadcast_to(0.0, table.n_rows), np.asarray(gaps.all(axis=1)))
    return Table(table.inputs, [target], table.weights, table.weighting, table.drop_nan)


def _shared(survey: _Survey, gaps: Any) -> Ranges:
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
    _check_type(basis)
    return any(getattr(family, "domain", ()) is None for family in basis.parts)


def ranges_of(data: Dataset, basis: "Basis") -> Floats:
    table, schema, gaps = data.table, data.table.schema, _gaps_by_series(data)
    rows = table if gaps is None else _any_series(table, gaps)
    survey = _survey(single_columns(table.inputs), _lay_out(basis, schema), schema, rows)
    return np.array(survey.ranges)


def with_ranges(basis: "Basis", schema: Schema, ranges: Floats) -> "Basis":
    return _settle(basis, _lay_out(basis, schema), ranges.tolist())


def check_first_range(data: Dataset, given: "Basis", model: Any) -> None:
    """Raise if these rows of a stream would have moved the knots that its first rows settled."""
    pairs = zip(given.parts, model.parts, strict=False)
    parts = [
        part for own, part in pairs if hasattr(own, "knots") and getattr(own, "domain", ()) is None
    ]
    ranges = ranges_of(data, model.basis).tolist() if parts else []
    for part in parts:
        part.family._check_within(part.inputs, part.among(ranges), _MOST_OVERHANG)


def _hide_rows(target: Source, hidden: Flags | None) -> Source:
    """Computed columns have no mask of their own, so the target carries it."""
    if hidden is None:
        return target
    mask = np.broadcast_to(hidden, target.values.shape[::-1]).T
    return target._replace(mask=mask if target.mask is None else mask | target.mask)


def settled(basis: "Basis", X: Data) -> "Basis":
    """`basis`, with whatever it leaves to the data taken from these rows."""
    sources, schema, _ = read_matrix(X)
    parts = _lay_out(basis, schema)
    return _settle(basis, parts, _survey(single_columns(sources), parts, schema, None).ranges)


def transform(basis: "Basis", X: Data) -> Floats:
    sources, schema, n_rows = read_matrix(X)
    columns, parts = single_columns(sources), _lay_out(basis, schema)
    survey = _survey(columns, parts, schema, None)
    model = _model(schema, _settle(basis, parts, survey.ranges), False, True)
    values = Table(model.expand(columns, survey.table, survey.ranges)).read(0, n_rows)[0][:, :-1]
    if survey.hidden is None:
        return values
    values[survey.hidden] = np.nan
    return np.ma.masked_array(values, np.broadcast_to(survey.hidden[:, None], values.shape).copy())
