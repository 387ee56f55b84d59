"""Bases on an interval: orthogonal polynomials and B-splines."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np

from lsqcore._core.data import expansions
from lsqcore._design.bases.base import (
    Family,
    as_tuples,
    whole,
)
from lsqcore._design.bases.inputs import Input, Ranges, Rows
from lsqcore._inputs.numbers import read_finite
from lsqcore._limits import MOST_COLUMNS
from lsqcore._storage import stored


@dataclass(frozen=True, repr=False)
class _OnDomain(Family):
    """Functions of each column over an interval, which is the data's range unless it is given."""

    #: (low, high), or a pair for each column.
    domain: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.domain is None:
            return
        domain = read_finite(self.domain, "domain")
        if domain.ndim not in (1, 2) or domain.shape[-1] != 2:
            raise ValueError("domain must be (low, high), or such a pair for each column")
        if not (domain[..., 0] < domain[..., 1]).all():
            raise ValueError(f"domain must run from low to high, not {domain.tolist()}")
        self._set(domain=as_tuples(domain[0] if domain.shape == (1, 2) else domain))

    def _domains(self, n_inputs: int) -> Ranges:
        if not isinstance(self.domain[0], tuple):
            return [self.domain] * n_inputs
        if len(self.domain) != n_inputs:
            raise ValueError(f"domain has {len(self.domain)} pairs, for {n_inputs} columns")
        return self.domain

    def _fixed(self, inputs: Sequence[Input], ranges: Ranges) -> Self:
        if self.domain is not None:
            return self
        domain = tuple(self._cover(*ends) for ends in ranges)
        for column, (low, high) in zip(inputs, domain, strict=True):
            if not low < high:
                raise ValueError(
                    f"{column.name} has the single value {low:g}, so {type(self).__name__} "
                    "cannot take its range from the data: give domain=(low, high)"
                )
        fixed = object.__new__(type(self))
        fixed._set(**self.__dict__ | {"domain": domain[0] if len(domain) == 1 else domain})
        return fixed

    def _cover(self, least: float, greatest: float) -> tuple[float, float]:
        return least if math.isfinite(least) else -1.0, greatest if math.isfinite(greatest) else 1.0


@dataclass(frozen=True, repr=False)
class _Orthogonal(_OnDomain):
    degree: int

    letter = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(degree=whole(self.degree, "degree", 1, MOST_COLUMNS))

    def _count(self, inputs: Sequence[Input]) -> int:
        return len(inputs) * self.degree

    def _names(self, inputs: Sequence[Input]) -> list[str]:
        return [f"{self.letter}{k + 1}({x.name})" for x in inputs for k in range(self.degree)]

    def _expand(self, inputs: Sequence[Input], rows: Rows) -> list[Any]:
        return [
            expansions.Ladder(
                source,
                self.degree,
                (low / 2 - source.origin / 2) + (high / 2 - source.origin / 2),
                high / 2 - low / 2,
                self.letter == "P",
            )
            for source, (low, high) in zip(rows.sources, self._domains(len(inputs)), strict=True)
        ]


@stored("chebyshev basis")
class Chebyshev(_Orthogonal):
    """Chebyshev's polynomials of each column, with its domain mapped to [-1, 1].

    Args:
        degree: The highest. The lowest is 1.
        domain: (low, high), or a pair for each column. By default the range of the data.
        columns: The columns of `X` that it applies to, as `on` sets them. By default all.

    Examples:
        >>> Chebyshev(2, domain=(0, 4)).transform([3]).tolist()
        [[0.5, -0.5]]
    """

    letter = "T"


@stored("legendre basis")
class Legendre(_Orthogonal):
    """Legendre's polynomials of each column, with its domain mapped to [-1, 1].

    Args:
        degree: The highest. The lowest is 1.
        domain: (low, high), or a pair for each column. By default the range of the data.
        columns: The columns of `X` that it applies to, as `on` sets them. By default all.

    Examples:
        >>> Legendre(2, domain=(0, 4)).transform([3]).tolist()
        [[0.5, -0.125]]
    """

    letter = "P"


@stored("spline basis")
@dataclass(frozen=True, repr=False)
class BSpline(_OnDomain):
    """B-splines of each column, less the first, since together they make the constant.

    In a fit without an intercept, the first spline keeps all of them, to stand in for it.

    Args:
        knots: Where the pieces meet, or a number of evenly spaced knots that counts both ends.
        degree: That of the pieces.
        domain: The ends, as (low, high) or a pair for each column. By default the range of the
            data, widened to hold the knots. Beyond them the end pieces continue.
        columns: The columns of `X` that it applies to, as `on` sets them. By default all.

    Examples:
        >>> x = np.arange(-5.0, 6)
        >>> lsq.fit(x, abs(x), basis=BSpline([0], degree=1))(-2.5).round(9).item()
        2.5
    """

    knots: Any
    degree: int = 3
    #: Whether the first column keeps its first B-spline. Each fit settles this anew.
    _is_constant: bool = field(default=False, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(degree=whole(self.degree, "degree", 0, expansions.HIGHEST_SPLINE_DEGREE))
        if np.ndim(self.knots) == 0:
            self._set(knots=whole(self.knots, "a number of knots", 2, MOST_COLUMNS))
            return
        knots = read_finite(self.knots, "knots")
        if knots.ndim != 1 or not len(knots) or not (knots[1:] > knots[:-1]).all():
            raise ValueError("knots must be a number of knots, or a list of rising values")
        if self.domain is not None:
            low, high = np.transpose(self.domain)
            if np.any(knots[0] < low) or np.any(knots[-1] > high):
                raise ValueError(f"the knots must lie within the domain {self.domain}")
        self._set(knots=as_tuples(knots))

    def _cover(self, least: float, greatest: float) -> tuple[float, float]:
        if isinstance(self.knots, int):
            return super()._cover(least, greatest)
        first, last = self.knots[0], self.knots[-1]
        # A sliver of data past the last knot is no reason for another piece.
        sliver, margin = 1e-3 * (last - first), len(self.knots) == 1
        low = least if first - least > sliver else first
        high = greatest if greatest - last > sliver else last
        return (
            low if math.isfinite(least) else first - margin,
            high if math.isfinite(greatest) else last + margin,
        )

    def _breaks(self, n_inputs: int) -> list[list[float]]:
        if not isinstance(self.knots, int):
            return [sorted({low, *self.knots, high}) for low, high in self._domains(n_inputs)]
        spans = self.knots - 1
        return [
            [i * ((high - low) / spans) + low for i in range(spans)] + [high]
            for low, high in self._domains(n_inputs)
        ]

    def _count(self, inputs: Sequence[Input]) -> int:
        if isinstance(self.knots, int):
            return len(inputs) * (self.knots + self.degree - 2) + self._is_constant
        counts = (len(breaks) + self.degree - 2 for breaks in self._breaks(len(inputs)))
        return sum(counts) + self._is_constant

    def _names(self, inputs: Sequence[Input]) -> list[str]:
        pairs = zip(inputs, self._breaks(len(inputs)), strict=True)
        names = [f"B{k}({x.name})" for x, at in pairs for k in range(1, len(at) + self.degree - 1)]
        return [f"B0({inputs[0].name})"] * self._is_constant + names

    def _expand(self, inputs: Sequence[Input], rows: Rows) -> list[Any]:
        splines: list[Any] = []
        for x, source, breaks in zip(inputs, rows.sources, self._breaks(len(inputs)), strict=True):
            if not all(starmap(operator.lt, pairwise(breaks))):
                raise ValueError(f"the range of {x.name} is too narrow for {len(breaks)} knots")
            own = [at - source.origin for at in breaks] if source.origin else breaks
            first = 0 if self._is_constant and not splines else 1
            splines.append(expansions.Splines(source, own, self.degree, first))
        if rows.table.n_targets:
            self._check_within(inputs, rows.ranges, 1)
        return splines

    def _check_within(self, inputs: Sequence[Input], ranges: Ranges, overhang: float) -> None:
        """Rows to fit may lie outside the domain by this share of an end piece."""
        for x, at, (least, greatest) in zip(inputs, self._breaks(len(inputs)), ranges, strict=True):
            if (
                max((at[0] - least) / (at[1] - at[0]), (greatest - at[-1]) / (at[-1] - at[-2]))
                > overhang
            ):
                raise ValueError(
                    f"{x.name} runs from {least:g} to {greatest:g}, far outside the domain "
                    f"({at[0]:g}, {at[-1]:g}): give a domain= that holds all the data"
                )
