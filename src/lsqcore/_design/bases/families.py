"""The kinds of basis."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, pairwise, starmap
from typing import Any, Self

import numpy as np

from lsqcore._core.data import expansions
from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import HIGHEST_DEGREE
from lsqcore._design.bases.base import (
    Family,
    as_tuples,
    finite,
    positive,
    whole,
)
from lsqcore._design.bases.inputs import Input, Ranges, Rows
from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._inputs.rows import usable_rows
from lsqcore._inputs.sources import Source
from lsqcore._inputs.units import require_radians
from lsqcore._limits import MOST_COLUMNS
from lsqcore._storage import read_only, stored
from lsqcore._types import Data, Floats

_UNCOUNTABLE = 10**15


@stored("polynomial basis")
@dataclass(frozen=True, repr=False)
class Polynomial(Family):
    """All products of up to `degree` columns, in scikit-learn's order: a, b, a², ab, b², ...

    Args:
        degree: From 1 to 100.
        interaction_only: Whether no column appears twice in a product. A categorical never does.
        columns: The columns of `X` that it applies to, as `on` sets them. By default all.

    Examples:
        >>> Polynomial(2).transform([[2, 3]]).tolist()
        [[2.0, 3.0, 4.0, 6.0, 9.0]]
    """

    degree: int
    interaction_only: bool = False

    takes_indicators = True

    def __post_init__(self) -> None:
        degree = whole(self.degree, "degree", 1, HIGHEST_DEGREE)
        self._set(degree=degree, interaction_only=bool(self.interaction_only))

    @property
    def _power(self) -> int:
        return self.degree

    def _count(self, inputs: Sequence[Input]) -> int:
        by_degree = [1] + [0] * self.degree
        for owner, size in Counter(_owners([x for x in inputs if not x.is_constant])).items():
            repeats = isinstance(owner, int) and not self.interaction_only
            for k in range(1, self.degree + 1) if repeats else range(self.degree, 0, -1):
                by_degree[k] += size * by_degree[k - 1]
            if sum(by_degree) > _UNCOUNTABLE:
                break
        return sum(by_degree) - 1 + sum(x.is_constant for x in inputs)

    def _products(self, inputs: Sequence[Input]) -> tuple[tuple[int, ...], ...]:
        """For each term, the inputs that it multiplies."""
        return _list_products(tuple(inputs), self.degree, self.interaction_only)

    def _names(self, inputs: Sequence[Input]) -> list[str]:
        def name(term: tuple[int, ...]) -> str:
            powers = ((inputs[i].name, len(list(repeats))) for i, repeats in groupby(term))
            return " ".join(x if power == 1 else f"{x}^{power}" for x, power in powers)

        return list(map(name, self._products(inputs)))

    def _expand(self, inputs: Sequence[Input], rows: Rows) -> list[Any]:
        products = self._products(inputs)
        reach = np.where(np.isfinite(rows.ranges), np.abs(rows.ranges), 0).max(axis=1)
        exponents = np.log2(np.where(reach > 0, reach, 1)).tolist()
        for j, term in enumerate(products[len(inputs) :], len(inputs)):
            if sum(exponents[i] for i in term) >= 1024:
                name = self._names(inputs)[j]
                raise ValueError(f"{name} is too large for float64; change the units of the data")
        position = {term: j for j, term in enumerate(products)}
        steps = [(position[term[:-1]], term[-1]) for term in products[len(inputs) :]]
        return [expansions.Monomials(rows.sources, steps)]


def _owners(inputs: Sequence[Input]) -> list[str | int]:
    return [i if column.category is None else column.category for i, column in enumerate(inputs)]


@lru_cache(maxsize=8)
def _list_products(
    inputs: tuple[Input, ...], degree: int, interaction_only: bool
) -> tuple[tuple[int, ...], ...]:
    owners = _owners(inputs)
    past = {owner: i + 1 for i, owner in enumerate(owners)}
    follows = [
        i if isinstance(owner, int) and not interaction_only else past[owner]
        for i, owner in enumerate(owners)
    ]
    terms: list[tuple[int, ...]] = [(i,) for i in range(len(inputs))]
    level = [term for term in terms if not inputs[term[0]].is_constant]
    for _ in range(degree - 1):
        level = [
            (*term, i)
            for term in level
            for i in range(follows[term[-1]], len(inputs))
            if not inputs[i].is_constant
        ]
        terms += level
    return tuple(terms)


@dataclass(frozen=True, repr=False)
class _OnDomain(Family):
    """Functions of each column over an interval, which is the data's range unless it is given."""

    #: (low, high), or a pair for each column.
    domain: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.domain is None:
            return
        domain = finite(self.domain, "domain")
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
        knots = finite(self.knots, "knots")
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


@stored("fourier basis")
@dataclass(frozen=True, repr=False)
class Fourier(Family):
    """sin(2πkx / period) and cos(2πkx / period) of each column, for k from 1 to `order`.

    Args:
        period: For dates, a duration or a number of seconds.
        order: The number of harmonics.
        columns: The columns of `X` that it applies to, as `on` sets them. By default all.

    Examples:
        >>> Fourier(12, 1).transform([1]).round(3).tolist()
        [[0.5, 0.866]]
    """

    period: Any
    order: int

    def __post_init__(self) -> None:
        period = positive(self.period, "period")
        if period.ndim:
            raise ValueError("period must be one number; for several, join bases with +")
        self._set(period=float(period), order=whole(self.order, "order", 1, MOST_COLUMNS))

    def _count(self, inputs: Sequence[Input]) -> int:
        return 2 * self.order * len(inputs)

    def _names(self, inputs: Sequence[Input]) -> list[str]:
        return [
            f"{wave}({2 * k}pi {x.name}/{self.period:.10g})"
            for x in inputs
            for k in range(1, self.order + 1)
            for wave in ("sin", "cos")
        ]

    def _expand(self, inputs: Sequence[Input], rows: Rows) -> list[Any]:
        return [
            expansions.Waves(source, self.order, self.period, math.fmod(source.origin, self.period))
            for source in rows.sources
        ]


@stored("gaussian basis")
@dataclass(frozen=True, repr=False)
class Gaussian(Family):
    """exp(-|x - center|² / (2 width²)) for each center.

    Args:
        centers: A list of numbers, for each column in turn; or a row for each point in the space of
            all the columns.
        width: One number, or one for each center.
        columns: The columns of `X` that it applies to, as `on` sets them. By default all.

    Examples:
        >>> Gaussian([0, 1], 1).transform([0]).round(3).tolist()
        [[1.0, 0.607]]
    """

    centers: Any
    width: Any

    def __post_init__(self) -> None:
        centers, width = finite(self.centers, "centers"), positive(self.width, "width")
        if centers.ndim not in (1, 2) or not centers.size:
            raise ValueError("centers must be a list of numbers, or have a row for each center")
        if width.shape not in ((), centers.shape[:1]):
            raise ValueError(f"width must be one number, or one for each of {len(centers)} centers")
        self._set(centers=as_tuples(centers), width=as_tuples(width))

    def _groups(self, n_inputs: int) -> list[slice]:
        """The inputs that each set of bells is a function of."""
        if isinstance(self.centers[0], float):
            return [slice(i, i + 1) for i in range(n_inputs)]
        if len(self.centers[0]) != n_inputs:
            raise ValueError(f"centers has {len(self.centers[0])} columns, and X has {n_inputs}")
        return [slice(None)]

    def _count(self, inputs: Sequence[Input]) -> int:
        return len(self.centers) * len(self._groups(len(inputs)))

    def _names(self, inputs: Sequence[Input]) -> list[str]:
        def name(group: Sequence[Input], center: Floats) -> str:
            pairs = zip(group, center, strict=True)
            return f"gauss({', '.join(f'{x.name}={at:.10g}' for x, at in pairs)})"

        centers = np.reshape(self.centers, (len(self.centers), -1))
        return [name(inputs[group], at) for group in self._groups(len(inputs)) for at in centers]

    def _expand(self, inputs: Sequence[Input], rows: Rows) -> list[Any]:
        centers = np.reshape(self.centers, (len(self.centers), -1))
        return [
            expansions.Bells(sources, centers - [source.origin for source in sources], self.width)
            for sources in (rows.sources[group] for group in self._groups(len(inputs)))
        ]


@stored("custom basis")
@dataclass(frozen=True, repr=False, init=False)
class Custom(Family):
    """Your own functions, each of which makes one column.

    Args:
        *given: Each gets the usable rows of `X` as a read-only float64 array: (rows,) for one
            column, else (rows, columns). It returns a value for each row, from that row alone.
        **fields: `functions` and `columns`, for `dataclasses.replace`.

    Examples:
        >>> lsq.fit([1, 4, 9], [3, 5, 7], basis=Custom(np.sqrt)).coef.round(9).tolist()
        [1.0, 2.0]
    """

    functions: tuple[Callable[[Floats], Data], ...]

    takes_indicators = True

    def __init__(self, *given: Callable[[Floats], Data], **fields: Any) -> None:
        functions, columns = fields.pop("functions", given), fields.pop("columns", None)
        if fields or not functions or not all(map(callable, functions)):
            raise TypeError("Custom takes one or more functions, each as an argument of its own")
        self._set(functions=functions, columns=columns)

    def _count(self, inputs: Sequence[Input]) -> int:
        return len(self.functions)

    def _names(self, inputs: Sequence[Input]) -> list[str]:
        names = [str(getattr(function, "__name__", "")) for function in self.functions]
        of = ", ".join(x.name for x in inputs) if len(inputs) <= 3 else "X"
        return [
            f"{name if name.isidentifier() and names.count(name) == 1 else f'f{k}'}({of})"
            for k, name in enumerate(names, 1)
        ]

    def _expand(self, inputs: Sequence[Input], rows: Rows) -> list[Any]:
        for source in rows.sources:
            require_radians(source.unit, "X")
        usable = usable_rows(rows.table)
        table = Table([source._replace(origin=0.0) for source in rows.sources])
        X = table.read(0, table.n_rows)[0][:, :-1]
        X = X if usable.all() else X[usable]
        X = read_only(X[:, 0] if len(inputs) == 1 else X)
        columns = []
        for name, function in zip(self._names(inputs), self.functions, strict=True):
            values = _call(function, X, name) if len(X) else np.empty(0)
            if not (good := np.isfinite(values)).all():
                row = np.flatnonzero(usable)[np.argmin(good)]
                raise ValueError(f"the basis function {name} is {values[~good][0]} at row {row}")
            column = np.full(len(usable), np.nan)
            column[usable] = values
            columns.append(Source(column))
        return columns


def _call(function: Callable[[Floats], Data], X: Floats, name: str) -> Floats:
    source = read_array(function(X), f"the result of {name}")
    if source.values.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(
            f"the basis function {name} must return one value for each of the {len(X)} rows, "
            f"not shape {source.values.shape}"
        )
    values = to_floats(source)
    return (values if source.mask is None else np.where(source.mask, np.nan, values)).ravel()
