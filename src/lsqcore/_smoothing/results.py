"""A fitted smoother as a Model. Its solution's root is the banded factor of the precision."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np

from lsqcore._core.smoothing.splines import Spline, inverse_bands, whiten
from lsqcore._inputs.points import Points
from lsqcore._inputs.rows import check_values
from lsqcore._inputs.schema import Schema
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._results.fit import Fit
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import Statistics, statistic
from lsqcore._results.univariate import Estimate, Univariate
from lsqcore._storage import read_only, stored
from lsqcore._types import Array, Floats

_GAUSS = 0.5 + np.array([-1, 1]) / 12**0.5
_PANELS = 64
#: Of the curve's typical bend. With this much, 95% bands held in simulated gaps and forecasts.
_LASTING_BEND = 1.5


@stored("smoother")
@dataclass(frozen=True, eq=False)
class SmoothModel(Model):
    schema: Schema
    #: Counted from the solution's origin, and times its scale.
    breaks: Floats
    order: int
    asymmetry: float | None = None

    n_listed = 0

    @property
    def title(self) -> str:
        return "Smoothing spline" if self.asymmetry is None else "Baseline"

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"B{k}({self.schema.variables[0]})" for k in range(len(self.breaks) + 2))

    @property
    def has_intercept(self) -> bool:
        return False

    @property
    def explains_mean(self) -> bool:
        return True

    @cached_property
    def spline(self) -> Spline:
        return Spline(np.ascontiguousarray(self.breaks), self.order)

    def notes(self, solution: Solution) -> list[str]:
        terms = "" if solution.shape else f", which leaves {solution.rank:.4g} effective terms"
        notes = [f"{len(self.breaks):,} knots, with a penalty of order {self.order}{terms}."]
        return notes + [f"Asymmetry: {self.asymmetry}."] * (self.asymmetry is not None)

    def _read_x(self, solution: Solution, points: Points) -> Floats:
        table = points.table(solution.origins)
        x = table.read(0, table.n_rows)[0][:, 0]
        if np.isinf(x).any():
            check_values(table, self.schema, allow_nan=True)
        return x

    def values(self, solution: Solution, points: Points) -> Floats:
        return self.univariate(solution).values(self._read_x(solution, points))

    def leverage(self, solution: Solution, points: Points) -> Floats:
        return self.univariate(solution).norms(self._read_x(solution, points), 0)

    def widened(self, solution: Solution, norms: Floats) -> Floats:
        return np.hypot(norms, self.univariate(solution).straying(norms))

    def user_root(self, solution: Solution) -> tuple[Floats, Array]:
        if (p := self.spline.n_terms) > LARGEST_TRIANGLE:
            raise ValueError(
                f"this needs the whole covariance of {p:,} coefficients, past the limit of "
                f"{LARGEST_TRIANGLE:,}. stderr, interval, derivative and integral do not"
            )
        roots = np.tile(np.eye(p), (*solution.root.shape[:-2], 1, 1))
        for i in np.ndindex(roots.shape[:-2]):
            whiten(np.ascontiguousarray(solution.root[i]), roots[i])
        return roots, np.zeros(p, int)

    def univariate(self, solution: Solution) -> "_Smoothed":
        return _Smoothed(self, solution)


class _Smoothed(Univariate):
    def __init__(self, model: SmoothModel, found: Solution) -> None:
        self.model, self.spline, self.found = model, model.spline, found
        self.origin, self.scale = float(found.origins[0]), float(found.scales[0])
        self.resolution = 8 * len(model.breaks)

    def span(self) -> Floats:
        return self.model.breaks[[0, -1]] / self.scale

    @cached_property
    def _coef(self) -> Floats:
        return np.ascontiguousarray(self.found.coef.reshape(-1, self.spline.n_terms))

    @cached_property
    def _factors(self) -> Floats:
        return np.ascontiguousarray(self.found.root.reshape(-1, self.spline.n_terms, 4))

    def values(self, x: Floats, order: int = 0) -> Floats:
        at = x * self.scale
        if x.ndim == 1:
            values = self.spline.values(at, self._coef, order)
        else:
            pairs = zip(at.reshape(len(self._coef), -1), self._coef, strict=True)
            values = np.array([self.spline.values(own, coef[None], order) for own, coef in pairs])
        values = values.reshape(*self.found.shape, x.shape[-1])
        return values * self.scale**order if order else values

    def norms(self, x: Floats, order: int) -> Floats:
        at, factors = x * self.scale, self._factors
        if x.ndim == 1:
            squares = self.spline.variances(at, factors, order).reshape(
                *self.found.root.shape[:-2], len(x)
            )
        else:
            rows = enumerate(at.reshape(len(self._coef), -1))
            squares = np.reshape(
                [
                    self.spline.variances(own, factors[i % len(factors), None], order)
                    for i, own in rows
                ],
                x.shape,
            )
        beyond = np.maximum(self.model.breaks[0] - at, at - self.model.breaks[-1])
        if (beyond > 0).any():
            squares = squares + self._drift(np.maximum(beyond, 0), self.model.order - order)
        return np.sqrt(np.maximum(squares, 0)) * self.scale**order

    def _drift(self, distance: Floats, times: int) -> Floats:
        """The variance that the penalty's white noise adds past the ends, integrated `times`."""
        if times < 1:
            return np.where(distance > 0, np.inf, 0)
        alpha = np.asarray(self.found.details.scaled_alpha)[..., None]
        return distance ** (2 * times - 1) / (
            math.factorial(times - 1) ** 2 * (2 * times - 1) * alpha
        )

    def straying(self, norms: Floats, order: int = 0) -> Floats:
        """How far a curve would stray if it kept bending one way where there are no points.

        The penalty takes the bends for white noise, which cancels, while a smooth curve's add up.
        The norm of a value tells how far it is from the points, as `_drift` has it.
        """
        found, m = self.found, self.model.order
        if order >= m:
            return np.zeros(1)
        alpha = np.asarray(found.details.scaled_alpha)[..., None]
        at_an_end = np.asarray(2 * m * found.rank / found.weight_sum)[..., None]
        far, near = (
            (squares * alpha * math.factorial(m - 1) ** 2 * (2 * m - 1))
            ** ((m - order) / (2 * m - 1))
            for squares in (norms**2, at_an_end)
        )
        reach = np.fmax(far - near, 0) / math.factorial(m - order)
        return _LASTING_BEND * self._bend * reach * self.scale**order

    @cached_property
    def _bend(self) -> Floats:
        """The root mean square of the derivative that is penalised, in units of the noise."""
        breaks, noise = self.model.breaks, Statistics(self.model, self.found)._unit_noise
        widths = np.diff(breaks)
        bends = self.spline.values(breaks[:-1] + widths / 2, self._coef, self.model.order)
        bends = np.nan_to_num(bends / np.reshape(noise, (-1, 1)), posinf=0, neginf=0)
        return np.sqrt(bends**2 @ widths / widths.sum()).reshape(*self.found.shape, 1)

    def derivative(self, x: Floats, order: int) -> Estimate:
        if order > 3:
            raise ValueError("a cubic spline has derivatives only up to the third")
        norms = self.norms(x, order)
        straying = self.straying(self.norms(x, 0) if order else norms, order)
        return self.values(x, order) + 0 * x, np.hypot(norms, straying)

    def integral(self, a: Floats, b: Floats) -> Estimate:
        values, squares = (
            np.full((len(self._coef), len(a)), np.nan),
            np.full((len(self._factors), len(a)), np.nan),
        )
        for i in np.flatnonzero(~np.isnan(a + b)):
            terms = self._integrate_terms(*sorted((a[i] * self.scale, b[i] * self.scale)))
            values[:, i] = self._coef @ terms * np.sign(b[i] - a[i])
            for k, factor in enumerate(self._factors):
                whiten(factor, row := terms[None].copy())
                squares[k, i] = row[0] @ row[0]
        squares = squares.reshape(*self.found.root.shape[:-2], len(a))
        first, last = self.model.breaks[[0, -1]]
        for side in (
            (first - a * self.scale, first - b * self.scale),
            (a * self.scale - last, b * self.scale - last),
        ):
            near, far = (np.sqrt(self._drift(np.maximum(d, 0), self.model.order + 1)) for d in side)
            squares = squares + (far - near) ** 2
        nodes = a[:, None] + (b - a)[:, None] * (np.arange(_PANELS) + 0.5) / _PANELS
        straying = self.straying(self.norms(nodes.ravel(), 0))
        straying = straying.reshape(*self.found.shape, *nodes.shape).mean(axis=-1) * (b - a)
        norms = np.hypot(np.sqrt(squares) / self.scale, straying)
        return values.reshape(*self.found.shape, len(a)) / self.scale, norms

    def _integrate_terms(self, low: float, high: float) -> Floats:
        breaks = self.model.breaks
        edges = np.r_[
            low, breaks[np.searchsorted(breaks, low) : np.searchsorted(breaks, high)], high
        ]
        widths = np.diff(edges)[:, None]
        firsts, terms = self.spline.terms((edges[:-1, None] + widths * _GAUSS).ravel())
        shares = terms * np.repeat(widths, 2, axis=0) / 2
        return np.bincount(
            (firsts[:, None] + np.arange(4)).ravel(), shares.ravel(), self.spline.n_terms
        ).astype(float)


@stored("smooth fit")
@dataclass(frozen=True, eq=False, repr=False)
class SmoothFit(Fit):
    """A penalised spline. `rank` is its effective number of terms, and its errors are Bayesian.

    Examples:
        >>> lsq.smooth([0, 1, 2, 3, 4], [1, 2, 0, 3, 2], knots=3).knots.round(9).tolist()
        [0.0, 2.0, 4.0]
    """

    _model: SmoothModel

    @property
    def knots(self) -> Floats:
        """Where the cubic pieces meet, with both ends. For dates, in seconds since 1970."""
        return read_only(self._model.breaks / self._solution.scales[0] + self._solution.origins[0])

    @statistic
    def stderr(self) -> Floats:
        """The standard error of each B-spline's coefficient."""
        root = self._root
        bands = inverse_bands(np.ascontiguousarray(root.reshape(-1, *root.shape[-2:])))
        return (
            np.sqrt(bands[..., 0].reshape(root.shape[:-1]))
            * np.asarray(self._unit_noise)[..., None]
        )

    def _absent(self) -> NoReturn:
        raise AttributeError("a smoother's coefficients mean little one by one: use interval")

    tvalues = pvalues = cond = vif = property(_absent)
