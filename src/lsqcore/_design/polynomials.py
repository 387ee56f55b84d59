"""Polynomials and surfaces: their terms, and what their fits add."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from lsqcore._core.linear.tile import HIGHEST_DEGREE
from lsqcore._design.models import Products
from lsqcore._inputs.columns import read_array
from lsqcore._inputs.schema import CURVE_SCHEMA, SURFACE_SCHEMA, Schema
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import broadcast_shape, read_surface
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._results.fit import Fit
from lsqcore._storage import read_only, stored
from lsqcore._types import Array, Data, Floats


def _power(value: Any, name: str = "deg") -> int:
    try:
        power = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} takes whole numbers, not {value!r}") from None
    if not 0 <= power <= HIGHEST_DEGREE:
        raise ValueError(
            f"{name} must lie between 0 and the limit of {HIGHEST_DEGREE}, not {power}"
        )
    return power


def read_degree(deg: Any) -> int | tuple[int, ...]:
    if isinstance(deg, list | tuple | range) or (isinstance(deg, np.ndarray) and deg.ndim):
        return tuple(map(_power, deg))
    return _power(deg)


def is_auto(deg: Any, max_degree: Any) -> bool:
    """Whether the degree is to be chosen. Checks `max_degree` too."""
    if not isinstance(deg, str):
        if max_degree is not None:
            raise ValueError("max_degree applies only to deg='auto'")
        return False
    if deg != "auto":
        raise ValueError(f"deg takes whole numbers or 'auto', not {deg!r}")
    if max_degree is not None:
        _power(max_degree, "max_degree")
    return True


def _products(schema: Schema, powers: list[Any], degree: Any, intercept: bool) -> Products:
    powers = [term for term in powers if intercept or any(term)]
    if not powers:
        raise ValueError("deg leaves no terms to fit")
    if len(powers) > LARGEST_TRIANGLE:
        raise ValueError(f"deg gives {len(powers):,} terms, past the limit of {LARGEST_TRIANGLE:,}")
    return Products(schema, tuple(powers), degree)


@lru_cache(maxsize=64)
def curve_model(deg: int | tuple[int, ...], intercept: bool) -> Products:
    powers = range(deg + 1) if isinstance(deg, int) else sorted(deg)
    if len(set(powers)) < len(powers):
        raise ValueError(f"deg repeats a power: {list(powers)}")
    return _products(CURVE_SCHEMA, [(k,) for k in powers], max(powers, default=0), intercept)


@lru_cache(maxsize=64)
def surface_model(deg: int | tuple[int, ...], intercept: bool) -> Products:
    """Terms go by total degree, then by the power of y: 1, x, y, x², xy, y², ..."""
    if not isinstance(deg, int) and len(deg) != 2:
        raise ValueError(f"deg must be a total degree or a pair (dx, dy), not {deg}")
    dx, dy, total = (deg, deg, deg) if isinstance(deg, int) else (*deg, sum(deg))
    powers = [(i, j) for i in range(dx + 1) for j in range(min(dy, total - i) + 1)]
    return _products(SURFACE_SCHEMA, sorted(powers, key=lambda t: (sum(t), t[1])), deg, intercept)


@dataclass(frozen=True, eq=False, repr=False)
class _ProductsFit(Fit):
    _model: Products

    @property
    def degree(self) -> Any:
        """The highest power; for a surface, the total degree or (dx, dy)."""
        return self._model.degree

    def plot_degrees(self, *, ax: Any = None) -> Any:
        """Draw a deg="auto" fit's `train_error` and `validation_error` against `degrees`.

        Args:
            ax: Matplotlib's axes to draw on. By default new ones.

        Returns:
            The axes.

        Raises:
            ValueError: If the degree was given.

        Examples:
            >>> x = np.linspace(0, 3, 20)
            >>> ax = polyfit(x, np.sin(x), "auto", max_degree=6).plot_degrees()
        """
        from lsqcore._results.plotting.progress import plot_degrees

        if not hasattr(self, "degrees"):
            raise ValueError("plot_degrees needs a fit with deg='auto'")
        return plot_degrees(self, self.degree, ax)

    def _dense(self, coef: Floats) -> Floats:
        """Coefficients placed at their powers, with zeros between."""
        powers = np.array(self._model.powers)
        dense = np.zeros((*self.shape, *powers.max(axis=0) + 1))
        dense[(..., *powers.T)] = coef
        return dense


@stored("polynomial fit")
class PolynomialFit(_ProductsFit):
    """The fit of a polynomial in one variable.

    Examples:
        >>> polyfit([0, 1, 2, 3], [1, 4, 9, 16], 2).degree
        2
    """

    def to_numpy(self) -> "np.polynomial.Polynomial | np.polynomial.Chebyshev":
        """The same function as a NumPy `Polynomial`, with `coef` as its coefficients.

        Where plain powers would cancel, as far from x = 0, it has the fitted range as its `domain`
        instead. At a degree so high that those cancel too, it is a `Chebyshev` series.

        Raises:
            ValueError: For many fits.

        Examples:
            >>> polyfit([0, 1, 3, 4], [2, 0, 2, 6], 2).to_numpy().roots().round(9).tolist()
            [1.0, 2.0]
        """
        from lsqcore._design.conversion import as_numpy

        if self.shape:
            raise ValueError("to_numpy needs one fit; index this one first")
        if self._solution.details.link:
            raise ValueError("a family's mean is no polynomial: `coef` is that of its link")
        found = self._solution
        return as_numpy(self._dense(self.coef), self._dense(found.beta), found)


@stored("surface fit")
class SurfaceFit(_ProductsFit):
    """The fit of a polynomial in two variables.

    Examples:
        >>> polyfit2d([0, 1], [0, 1], [[1, 3], [4, 6]], 1).powers.tolist()
        [[0, 0], [1, 0], [0, 1]]
    """

    @property
    def powers(self) -> Array:
        """A row (power of x, power of y) for each coefficient."""
        return read_only(np.array(self._model.powers))

    @property
    def coef_matrix(self) -> Floats:
        """[i, j] is the coefficient of x^i y^j, as `polyval2d` takes it."""
        return read_only(self._dense(self.coef))

    def _split(self, data: Sequence[Data]) -> tuple[Sequence[Data], Source]:
        X, observed = super()._split(data)
        schema = self._model.schema
        x, y = (read_array(X[j], name, schema.unit_of(j)) for j, name in enumerate("xy"))
        x, y, z = read_surface(x, y, observed)
        shape = broadcast_shape({"x": x, "y": y, "z": z})
        x, y, z = (s.apply(lambda a: np.broadcast_to(a, shape)) for s in (x, y, z))
        return [x, y], z
