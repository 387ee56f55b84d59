"""What a fit remembers about its inputs, to name its terms and to read new rows the same way."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from lsqcore._storage import stored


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
        return replace(self, variables=variables, target=target)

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


CURVE_SCHEMA = Schema(("x",), {}, arguments=("x",))
SURFACE_SCHEMA = Schema(("x", "y"), {}, target="z", arguments=("x", "y"), target_argument="z")
