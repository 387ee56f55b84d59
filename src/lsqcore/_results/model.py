"""What a Fit needs to know about the function that was fitted."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from lsqcore._inputs.points import Points, read_points
from lsqcore._inputs.schema import Schema
from lsqcore._results.solution import Solution
from lsqcore._types import Array, Data, Floats, PerFit

if TYPE_CHECKING:
    from lsqcore._results.statistics import Statistics
    from lsqcore._results.univariate import Univariate

    #: From a fit, its x, y and their errors by name, and a level, to profile-likelihood intervals.
    Profiler = Callable[[Statistics, Data, Data, Mapping[str, Data], float], Floats]


class Model(ABC):
    """A family of functions. A Solution picks one from it, or one for each batch member."""

    schema: Schema
    #: Whether the values are terms times `beta`.
    is_linear = False
    #: Whether its coefficients are the real and imaginary parts of a linear model's.
    has_parts = False

    @property
    @abstractmethod
    def title(self) -> str:
        """What kind of fit this is, to head a summary."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """One for each coefficient."""

    @property
    @abstractmethod
    def has_intercept(self) -> bool:
        """Whether the first coefficient is a constant term."""

    @property
    def explains_mean(self) -> bool:
        """Whether R² is measured about the mean."""
        return self.has_intercept

    @property
    def n_listed(self) -> int:
        """How many of the coefficients a summary lists."""
        return len(self.names)

    def notes(self, solution: Solution) -> list[str]:
        """What a summary should add about this kind of model."""
        return []

    def terms_of(self, variable: str) -> list[int]:
        """The coefficients whose terms use this column."""
        return []

    def is_same_function(self, other: "Model") -> bool:
        """Whether equal coefficients give equal values, as far as that is known."""
        return False

    def with_schema(self, schema: Schema) -> Self:
        """The same functions, with other labels for their inputs or series."""
        return dataclasses.replace(self, schema=schema)  # type: ignore[type-var]

    def read(self, X: Sequence[Data]) -> Points:
        return read_points(X, self.schema)

    def shortcut(self, solution: Solution) -> Callable[[Data], Any] | None:
        """A quicker `predict` of one argument, which returns None for what it cannot do."""
        return None

    @abstractmethod
    def values(self, solution: Solution, points: Points) -> Floats:
        """A new array of (batch..., rows), in the user's units."""

    @abstractmethod
    def leverage(self, solution: Solution, points: Points) -> Floats:
        """The norm of (d value / d beta) @ root for each row. Shared batch axes may be left out."""

    def widened(self, solution: Solution, norms: Floats) -> Floats:
        """The leverages for a band, with any doubt that the coefficients' errors leave out."""
        return norms

    @abstractmethod
    def user_root(self, solution: Solution) -> tuple[Floats, Array]:
        """(matrix, exponents): matrix * 2**exponents[..., None] is to `coef` as root is to beta."""

    def errors(self, solution: Solution, noise: PerFit) -> Floats | None:
        """The standard errors in one step, or None to have them from `user_root`."""
        return None

    def spreads(self, solution: Solution, points: Points) -> Floats:
        """For one fit, the rows whose norms are the leverages."""
        raise TypeError(f"a {self.title.lower()} has no derivatives or integrals")

    def profiler(self, solution: Solution) -> "Profiler":
        if self.is_linear:
            raise TypeError("profile is for the parameters of fit_curve: here, use conf_int")
        raise TypeError(f"profile refits the model, which a {self.title.lower()} cannot do")

    def univariate(self, solution: Solution) -> "Univariate":
        """For a model of one variable."""
        from lsqcore._results.univariate import Sampled

        return Sampled(self, solution, solution.details.span)
