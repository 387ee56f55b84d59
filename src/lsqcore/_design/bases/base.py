"""What all bases share."""

import dataclasses
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from lsqcore._design.bases.inputs import Input, Ranges, Rows
from lsqcore._design.bases.model import transform
from lsqcore._inputs.numbers import read_finite
from lsqcore._storage import stored
from lsqcore._types import Data, Floats


@dataclass(frozen=True, repr=False)
class Basis(ABC):
    """Functions of the columns of `X`, to fit in their place. Immutable; `a + b` joins two.

    Examples:
        >>> seasons = Polynomial(1) + Fourier(12, 1)
        >>> lsq.fit(range(24), range(24), basis=seasons).names
        ['intercept', 'x', 'sin(2pi x/12)', 'cos(2pi x/12)']
    """

    @property
    @abstractmethod
    def parts(self) -> tuple["Family", ...]:
        """The bases that were joined, or this one alone."""

    @property
    def _power(self) -> int:
        """The degree, if its terms are plain powers, which `fit` works in better ones. Else 0."""
        return 0

    @property
    def _has_powers(self) -> bool:
        return any(part._power > 1 for part in self.parts)

    def _with_parts(self, parts: Sequence["Family"]) -> "Basis":
        return Joined(tuple(parts)) if isinstance(self, Joined) else parts[0]

    def __add__(self, other: "Basis") -> "Basis":
        return Joined(self.parts + other.parts) if isinstance(other, Basis) else NotImplemented

    def transform(self, X: Data) -> Floats:
        """The basis's columns at the rows of `X`, without a constant.

        A basis that takes its range from the data takes it from this `X`. To get the columns
        behind a fit, use the fit's own: `fit.basis.transform(X)`.

        Args:
            X: As for `lsqcore.fit`.

        Returns:
            A matrix with a row for each row of `X`.

        Examples:
            >>> Polynomial(3).transform([1, 2]).tolist()
            [[1.0, 1.0, 1.0], [2.0, 4.0, 8.0]]
        """
        return transform(self, X)


@stored("joined basis")
@dataclass(frozen=True, repr=False)
class Joined(Basis):
    families: tuple["Family", ...]

    @property
    def parts(self) -> tuple["Family", ...]:
        return self.families

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.families))


@dataclass(frozen=True, repr=False)
class Family(Basis):
    """One kind of function."""

    #: The names or positions of the columns that it applies to, or None for all.
    columns: tuple[str | int, ...] | None = field(default=None, kw_only=True)

    #: Whether the functions apply to a category's indicators too. If not, those enter as they are.
    takes_indicators = False

    @property
    def parts(self) -> tuple["Family", ...]:
        return (self,)

    def on(self, *columns: str | int) -> Self:
        """This basis on only some columns of `X`.

        Args:
            *columns: Their names or positions.

        Returns:
            A new basis.

        Examples:
            >>> Polynomial(2).on(1).transform([[5, 3]]).tolist()
            [[3.0, 9.0]]
        """
        if not columns:
            raise ValueError("on() needs at least one column")
        chosen = tuple(c if isinstance(c, str) else whole(c, "a column", None) for c in columns)
        return dataclasses.replace(self, columns=chosen)

    @abstractmethod
    def _count(self, inputs: Sequence[Input]) -> int:
        """The number of terms, found without listing them."""

    @abstractmethod
    def _names(self, inputs: Sequence[Input]) -> list[str]: ...

    @abstractmethod
    def _expand(self, inputs: Sequence[Input], rows: Rows) -> list[Any]:
        """The terms, as parts of a Table."""

    def _fixed(self, inputs: Sequence[Input], ranges: Ranges) -> Self:
        """This basis, with whatever it left to the data settled by these ranges."""
        return self

    def _check_within(self, inputs: Sequence[Input], ranges: Ranges, overhang: float) -> None:
        """Raise if rows to fit lie too far outside the domain. Only pieces have such a limit."""

    def _set(self, **fields: Any) -> None:
        self.__dict__.update(fields)

    def __repr__(self) -> str:
        shown = (
            f"{f.name}={getattr(self, f.name)!r}"
            for f in dataclasses.fields(self)[1:]
            if f.repr and getattr(self, f.name) != f.default
        )
        on = f".on({', '.join(map(repr, self.columns))})" if self.columns else ""
        return f"{type(self).__name__}({', '.join(shown)}){on}"


def whole(value: Any, label: str, least: int | None, most: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{label} must be a whole number, not {value!r}") from None
    if least is not None and number < least:
        raise ValueError(f"{label} must be at least {least}, not {number}")
    if most is not None and number > most:
        raise ValueError(f"{label} is {number:,}, past the limit of {most:,}")
    return number


def positive(value: Data, label: str) -> Floats:
    values = read_finite(value, label)
    if not (values >= 1e-300).all():
        raise ValueError(f"{label} must be positive, not {values.min():g}")
    return values


def as_tuples(values: Floats) -> Any:
    """Plain numbers, which compare, hash and pickle."""
    return tuple(map(as_tuples, values)) if values.ndim else float(values)
