"""What a fit remembers about its inputs, to name its terms and to read new rows the same way."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from lsqcore._inputs.matching import are_same
from lsqcore._inputs.units import ANY, NUMBER, TIMES, Unit, describe
from lsqcore._storage import stored
from lsqcore._types import Array


@stored("schema")
@dataclass(frozen=True, eq=False)
class Schema:
    #: One for each of the user's columns.
    variables: tuple[str, ...]
    #: For each categorical variable its labels. The first has no column, unless `complete`.
    levels: dict[str, tuple[Any, ...]]
    #: Whether the names came from a data frame, so that new frames are matched by them.
    by_name: bool = False
    target: str = "y"
    #: The arguments that the variables came in: ("X",), or one for each variable.
    arguments: tuple[str, ...] = ("X",)
    target_argument: str = "y"
    #: The categorical variables that have a column for every label.
    complete: tuple[str, ...] = ()
    #: Whether their first labels enter a polynomial's products too, as a penalty needs.
    penalised: bool = False
    #: One for each variable, or none if all are plain numbers.
    units: tuple[Unit, ...] = ()
    target_unit: Unit = NUMBER
    weights_unit: Unit = NUMBER
    #: The dimension that held the variables, if X was an xarray.
    column_dim: str | None = None
    #: The names of y's dimensions, if it was an xarray.
    target_dims: tuple[str, ...] = ()
    #: For each axis of y, the labels of its series or None. Empty if y had no labels.
    series_labels: tuple[Array | None, ...] = ()
    #: The categories that occurred only in rows that were left out. Their predictions are NaN.
    left_out: dict[str, tuple[Any, ...]] = field(default_factory=dict)

    #: The module of the data frames that were fitted, unless it is pandas or there were none.
    library: str | None = None

    def changed(self, **fields: Any) -> "Schema":
        """As `dataclasses.replace`, which would be a third of a small fit's time."""
        other = Schema.__new__(Schema)
        state = other.__dict__
        state.update(self.__dict__, **fields)
        for derived in "inputs", "owners":
            state.pop(derived, None)
        return other

    def unit_of(self, variable: int) -> Unit:
        return self.units[variable] if self.units else NUMBER

    @property
    def has_times(self) -> bool:
        """Whether plain numbers cannot stand for some variable."""
        return not TIMES.isdisjoint(self.units)

    def with_units(self, units: Iterable[Unit]) -> "Schema":
        return self.changed(units=own) if any(own := tuple(units)) else self

    def of_members(self, index: Any, shape: tuple[int, ...], axis: int, new_axis: int) -> "Schema":
        """With the labels of the members at `index`. The axes are those of the samples."""
        unlabelled = self.changed(target_dims=(), series_labels=())
        dims = self.target_dims or ("",) * len(self.series_labels)
        axes = list(zip(dims, self.series_labels, strict=True))
        extra = len(shape) + 1 - len(axes)  # as a path's penalties are, in front of the series
        parts = list(index) if isinstance(index, tuple) else [index]
        stop = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
        rest = parts[stop + 1 :]
        parts = [*parts[:stop], *[slice(None)] * (len(shape) - stop - len(rest)), *rest]
        listed = [i for i, part in enumerate(parts) if not isinstance(part, slice)]
        ranks = [np.ndim(parts[i]) for i in listed]
        keeps_order = not any(ranks) or (sum(ranks) == 1 and listed[-1] - listed[0] < len(listed))
        if not keeps_order or any(part is None for part in parts) or not 0 <= extra <= axis:
            return unlabelled
        samples, kept = axes.pop(axis - extra), []
        for (dim, labels), part, length in zip(axes, parts[extra:], shape[extra:], strict=True):
            if labels is not None and len(labels) != length:
                return unlabelled
            if isinstance(part, slice) or np.ndim(part):
                kept.append((dim, None if labels is None else labels[part]))
        n_leading = sum(isinstance(part, slice) or np.ndim(part) for part in parts[:extra])
        kept.insert(max(new_axis - n_leading, 0), samples)
        dims, taken = zip(*kept, strict=True)
        return self.changed(target_dims=dims if self.target_dims else (), series_labels=taken)

    def check_same_meaning(self, other: "Schema") -> None:
        """Raise unless rows that were read with the two schemas can be added together."""
        names = [*map(repr, self.variables), self.target_argument, "weights"]
        ours, theirs = (
            [
                *map(schema.unit_of, range(len(self.variables))),
                schema.target_unit,
                schema.weights_unit,
            ]
            for schema in (self, other)
        )
        for name, one, two in zip(names, ours, theirs, strict=True):
            if one != two and ANY not in (one, two):
                raise TypeError(f"cannot merge: {name} holds {describe(one)}, and {describe(two)}")
        dims = self.target_dims, other.target_dims
        if dims[0] != dims[1] and set(dims[0]) == set(dims[1]):
            raise ValueError(f"cannot merge: y has the dimensions {dims[0]}, and {dims[1]}")
        for own, new in zip(self.series_labels, other.series_labels, strict=False):
            if own is not None and new is not None and not are_same(own, new):
                raise ValueError(f"cannot merge: the series of y are {own}, and {new}")

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """One name for each column that the core sees."""
        if not self.levels:
            return self.variables
        return tuple(name for variable in self.variables for name in self._expand(variable))

    def named(self, variables: tuple[str, ...], target: str) -> "Schema":
        """This schema with the names that series brought along."""
        if len(set(variables)) < len(variables):
            variables = self.variables
        if (variables, target) == (self.variables, self.target):
            return self
        return self.changed(variables=variables, target=target)

    def first_level(self, variable: str) -> int:
        """The position of a categorical variable's first label that has a column."""
        return int(variable not in self.complete)

    @cached_property
    def owners(self) -> tuple[str, ...]:
        """The variable behind each of `inputs`."""
        widths = {name: len(own) - self.first_level(name) for name, own in self.levels.items()}
        return tuple(owner for name in self.variables for owner in [name] * widths.get(name, 1))

    def _expand(self, variable: str) -> list[str]:
        if variable not in self.levels:
            return [variable]
        levels = self.levels[variable][self.first_level(variable) :]
        return [f"{variable}[{level}]" for level in levels]

    def describe_input(self, column: int) -> str:
        """Where a column of the core came from, in words for an error."""
        if self.arguments != ("X",):
            one_each = len(self.arguments) == len(self.variables)
            return (self.arguments if one_each else self.variables)[column]
        if self.by_name:
            return f"column {self.owners[column]!r} of X"
        return f"column {column} of X" if len(self.variables) > 1 else "X"


@lru_cache(maxsize=64)
def array_schema(n_columns: int) -> Schema:
    return Schema(("x",) if n_columns == 1 else tuple(f"x{j}" for j in range(n_columns)), {})


@lru_cache(maxsize=16)
def frame_schema(names: tuple[str, ...], by_name: bool, library: str | None) -> Schema:
    """For columns of plain numbers."""
    return Schema(names, {}, by_name, library=library)


CURVE_SCHEMA = Schema(("x",), {}, arguments=("x",))
SURFACE_SCHEMA = Schema(("x", "y"), {}, target="z", arguments=("x", "y"), target_argument="z")
