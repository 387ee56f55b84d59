"""Which inputs each family of a basis applies to."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from lsqcore._design.bases.inputs import Input, Ranges
from lsqcore._design.coding import coded_for
from lsqcore._inputs.schema import Schema

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis, Family


class _Unchanged:
    """Stands for the indicators that no family takes."""

    _power = 1

    def _count(self, inputs: Sequence[Input]) -> int:
        return len(inputs)

    def _names(self, inputs: Sequence[Input]) -> list[str]:
        return [column.name for column in inputs]

    def _products(self, inputs: Sequence[Input]) -> tuple[tuple[int, ...], ...]:
        return tuple((i,) for i in range(len(inputs)))


class Part(NamedTuple):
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


def check_type(basis: Any) -> None:
    if not hasattr(type(basis), "_with_parts"):
        raise TypeError(f"basis must come from lsqcore.basis, such as Polynomial(2), not {basis!r}")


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


def lay_out(basis: "Basis", schema: Schema) -> list[Part]:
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
        parts.append(Part(family, chosen, [inputs[i] for i in chosen]))
    if rest := sorted(indicators - covered):
        parts.append(Part(_Unchanged(), rest, [inputs[i] for i in rest]))
    return parts


def choose_constant(basis: "Basis", schema: Schema, intercept: bool) -> tuple["Basis", str | None]:
    """Without an intercept, the first spline or categorical column among the terms makes one.

    Gives the basis with such a spline marked, or else the name of such a column.
    """
    check_type(basis)
    splines = [i for i, family in enumerate(basis.parts) if hasattr(family, "_is_constant")]
    first, category = splines[0] if splines and not intercept else len(basis.parts) + 1, None
    if schema.levels and not intercept:
        parts = lay_out(basis, coded_for(schema, None, True))[:first]
        kept = (x.category for part in parts if part.degree for x in part.inputs if x.category)
        category = next(kept, None)
    families: list[Any] = list(basis.parts)
    for i in splines:
        if families[i]._is_constant != (is_constant := i == first and category is None):
            families[i] = replace(families[i], _is_constant=is_constant)
    return basis._with_parts(families), category
