"""Known errors that one sigma for each row cannot describe."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor
from lsqcore._types import Array

if TYPE_CHECKING:
    from lsqcore._inputs.errors import KnownErrors
    from lsqcore._methods.method import Method


@dataclass(frozen=True, eq=False)
class Measurement(ABC):
    """It turns a member into problems with independent errors in y, for the rest of a method."""

    errors: "KnownErrors"

    #: Whether it has a `factor`, which is all that a solver needs, so that series can share one.
    has_factor = False

    @property
    def name(self) -> str:
        """The option that it stands for."""
        return self.errors.argument

    def of_rows(self, rows: slice | Array) -> Self:
        """The same, for a member that has only these rows."""
        return replace(self, errors=self.errors.of_rows(rows))

    def for_two_parts(self) -> Self:
        """The same, where each row has become a real and an imaginary one."""
        raise ValueError(f"complex data does not go with {self.name}")

    @abstractmethod
    def fit(self, rest: "Method", table: Table, model: LinearModel) -> Solution:
        """The solution for a table with one target."""

    def factor(self, table: Table, model: LinearModel) -> Factor:
        """For any number of targets with the same usable rows."""
        raise NotImplementedError
