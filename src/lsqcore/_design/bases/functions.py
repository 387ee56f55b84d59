"""Bases that need nothing from the data: waves, bells and the user's own functions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsqcore._core.data import expansions
from lsqcore._core.data.table import Table
from lsqcore._design.bases.base import (
    Family,
    as_tuples,
    positive,
    whole,
)
from lsqcore._design.bases.inputs import Input, Rows
from lsqcore._inputs.columns import read_array
from lsqcore._inputs.numbers import read_finite, with_nan
from lsqcore._inputs.rows import usable_rows
from lsqcore._inputs.sources import Source
from lsqcore._inputs.units import require_radians
from lsqcore._limits import MOST_COLUMNS
from lsqcore._storage import read_only, stored
from lsqcore._types import Data, Floats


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
        centers, width = read_finite(self.centers, "centers"), positive(self.width, "width")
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
    return with_nan(source).ravel()
