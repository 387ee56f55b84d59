"""A fitted curve as a function of x alone, for derivatives, integrals and inverses.

Those call the model at points of their own choosing. A model may mind: an ODE solver needs them in
order and starts at the first, and a convolution has a meaning only on its own grid.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lsqcore._nonlinear.calling import Caller
from lsqcore._results.solution import Solution
from lsqcore._results.univariate import Estimate, Sampled
from lsqcore._types import Array, Floats

if TYPE_CHECKING:
    from lsqcore._nonlinear.results import Curve

#: Calls a sampler on points that suit the model, and gives a row for each of those asked for.
Arrange = Callable[[Callable[[Floats], Floats], Floats], Floats]

#: Shares of the fitted range; and some of them, out of order, unevenly spread and without the ends.
_GRID = np.linspace(0, 1, 257)
_SOME = np.arange(1, 150) * 89 % 211 + 9
#: How far to follow a tail, in powers of 4 times the fitted range. Far out, a model may overflow.
_REACHES = 0, 3, 45


class CurveSamples(Sampled):
    """Of one of the real values that the model gives for each point."""

    has_tails = True
    model: "Curve"

    def __init__(self, model: "Curve", solution: Solution, piece: int) -> None:
        super().__init__(model, solution, solution.details.span)
        self.piece, self.size = piece, model.outputs.size if model.outputs else 1
        self.arrange: Arrange = _as_given
        coef = solution.coef.reshape(-1, solution.coef.shape[-1])
        if self._span is not None and not np.isnan(coef[i := np.isnan(coef[:, 0]).argmin(), 0]):
            self.arrange = self._what_suits(coef[i], *np.reshape(self._span, (-1, 2))[i])

    def _what_suits(self, params: Floats, low: float, high: float) -> Arrange:
        """The first way of calling under which a point's value does not depend on the others."""
        model, grid = self.model, np.minimum(low + (high - low) * _GRID, high)
        function = model.function

        def sample(x: Floats) -> Floats:
            caller = Caller(function, x[None], None, model.layout, model.schema, model.outputs)
            return caller.values(params).reshape(self.size, -1).T

        ways: list[Arrange] = [_as_given, partial(_rising, low, high)]
        if model.ends is not None and min(model.ends) <= low and high <= max(model.ends):
            ways.append(partial(_between, *model.ends))
        for way in ways:
            try:
                with np.errstate(all="ignore"):
                    whole = way(sample, grid)[_SOME]
                    misses = np.abs(way(sample, grid[_SOME]) - whole)
                    slack = 1e-5 * np.fmax.reduce(np.abs(whole - whole[0])) + 1e-12 * np.abs(whole)
            except (ValueError, IndexError):
                continue
            if not (misses > slack).any():
                return way
        raise TypeError(
            "this model's value at a point depends on the other points, as a convolution's does, "
            "so it is no function of x alone: work from predict(x) on the fitted points"
        )

    def _rows(self, found: Solution, x: Floats, with_spreads: bool) -> Floats:
        def sample(at: Floats) -> Floats:
            rows = Sampled._rows(self, found, at, with_spreads)
            return rows[self.piece * len(at) : (self.piece + 1) * len(at)]

        return self.arrange(sample, x)

    def integral(self, a: Floats, b: Floats) -> Estimate:
        """To infinity, it is NaN unless the tail dies away."""
        limits, count = np.array([a, b]), len(a)
        if not np.isinf(limits).any():
            return super().integral(a, b)
        known = np.append(limits, [-1, 1] if self._span is None else self._span)
        low, high = np.percentile(known[np.isfinite(known)], [0, 100])
        needs = [(limits == end).any(axis=0) for end in (-np.inf, np.inf)]
        found = np.full((2, *self.found.shape, count), np.nan)
        for reach in _REACHES:
            # Further limits make panels that grow with the distance. The last two are the tails.
            steps = (high - low) * 4.0 ** np.arange(-3, reach + 1)[:, None]
            sides = np.where([side.any() for side in needs], steps * [-1, 1] + [low, high], np.nan)
            near = np.where(np.isinf(limits), sides[-1][(limits > 0).astype(int)], limits)
            values, norms = super().integral(
                np.append(near[0], sides[:-1]), np.append(near[1], sides[1:])
            )
            tails = np.where(needs, np.abs(values[..., -2:, None]), 0).sum(axis=-2)
            is_found = np.isnan(found[0]) & (tails <= 1e-10 * np.abs(values[..., :count]))
            found[:, is_found] = values[..., :count][is_found], norms[..., :count][is_found]
            if not np.isnan(found[0]).any():
                break
        return found[0], found[1]


def _as_given(sample: Callable[[Floats], Floats], x: Floats) -> Floats:
    return sample(x)


def _rising(low: float, high: float, sample: Callable[[Floats], Floats], x: Floats) -> Floats:
    """A solver that refuses some of the points still takes those of the fitted range."""
    if (is_known := ~np.isnan(x)).any():
        try:
            points, places = np.unique(x[is_known], return_inverse=True)
            return _spread(sample(points)[places], is_known)
        except ValueError:
            pass
    return _between(low, high, sample, x)


def _between(first: float, last: float, sample: Callable[[Floats], Floats], x: Floats) -> Floats:
    """In order from the first point to the last, with NaN for what lies outside."""
    sign = 1 if first <= last else -1
    is_inside = (sign * x >= sign * first) & (sign * x <= sign * last)
    points, places = np.unique(sign * np.append(x[is_inside], [first, last]), return_inverse=True)
    return _spread(sample(sign * points)[places[:-2]], is_inside)


def _spread(rows: Floats, is_known: Array) -> Floats:
    spread = np.full((len(is_known), rows.shape[1]), np.nan)
    spread[is_known] = rows
    return spread
