"""Knots and penalties for a wanted amount of detail.

A penalty alpha of order m, on points of weighted density rho, leaves about
integral((rho / alpha)^(1/2m) dx) / (2m sin(pi/2m)) effective terms. That is called its detail here.
Knots follow the same integrand, several to each term, so that the penalty alone sets the shape.
"""

import math

import numpy as np

from lsqcore._core.smoothing.smoother import Smoother
from lsqcore._core.smoothing.splines import Spline
from lsqcore._smoothing.samples import Samples
from lsqcore._types import Floats

_SPANS_PER_TERM = 4
_FEWEST_SPANS = 32
#: The points that the integral is taken on, at least. There are more where knots need them.
_OUTLINE = 1024
_ROUNDING, _MOST_ERROR = 1e-15, 1e-3
#: Of the penalty that leaves a term for each point. Below this, rounding would shape the curve.
_WEAKEST = 1e-8


class Knots:
    """Smoothers for one set of samples, on the user's breaks or on as many as a detail needs."""

    def __init__(self, samples: Samples, order: int, given: int | Floats | None) -> None:
        x, weights = samples.x, samples.weights
        self.x, self.order, self._given = x, order, given
        #: For each row of weights.
        self._totals = samples.totals
        shares = weights[0] if len(weights) == 1 else np.einsum("i,ij", 1 / self._totals, weights)
        self._shares = np.cumsum(shares) - shares / 2
        self._shares /= self._shares[-1] + shares[-1] / 2
        self.n_distinct = 1 + int(np.count_nonzero(x[1:] > x[:-1]))
        self._outlines: dict[int, tuple[Floats, Floats]] = {}
        self._reach = self._outline(0)[1][-1] / (2 * order * math.sin(math.pi / 2 / order))
        self._last: tuple[int, Smoother] | None = None
        # A stiffer penalty's rounding would bend the polynomial that it should leave free. At this
        # detail that error equals what the fit still lacks of the polynomial.
        widths = np.diff(self._breaks(_FEWEST_SPANS)) / self._reach
        rounding = _ROUNDING * math.sqrt(np.sum(widths ** (1 - 2 * order)))
        self._least_detail = rounding ** (0.5 / order)

    def alphas(self, detail: float | Floats) -> Floats:
        """For each row of weights, the penalty that leaves this detail."""
        detail = np.maximum(detail, self._least_detail)
        return self._totals * (self._reach / detail) ** (2 * self.order)

    def in_range(self, alphas: float) -> Floats:
        """The nearest that float64 can hold, which give the same fit."""
        stiffest = self.alphas(0.0)
        if self._least_detail ** (2 * self.order) > _MOST_ERROR and (alphas > stiffest).any():
            raise ValueError("some knots are too close together for so large an alpha: use fewer")
        return np.clip(alphas, _WEAKEST * self.alphas(self.n_distinct), stiffest)

    def detail(self, alphas: Floats) -> float:
        """The most that any of these penalties leaves."""
        return float(self._reach * np.max(self._totals / alphas) ** (0.5 / self.order))

    def smoother(self, detail: float, step: int = 1) -> Smoother:
        """With a `step`, the spans grow by powers of it, so that details share them."""
        spans = max(min(_SPANS_PER_TERM * detail, 4.0 * self.n_distinct), _FEWEST_SPANS)
        if step > 1:
            spans = _FEWEST_SPANS * step ** math.ceil(math.log(spans / _FEWEST_SPANS, step))
        count = min(math.ceil(spans), max(self.n_distinct - 1, _FEWEST_SPANS))
        count = count if self._given is None else 0
        if self._last is None or self._last[0] != count:
            self._last = None  # to free its memory first
            self._last = count, Smoother(Spline(self._breaks(count), self.order), self.x)
        return self._last[1]

    def _breaks(self, spans: int) -> Floats:
        if isinstance(self._given, np.ndarray):
            return np.union1d(
                self._given,
                [self._given.min(initial=self.x[0]), self._given.max(initial=self.x[-1])],
            )
        spans = spans if self._given is None else self._given - 1
        x, integral = self._outline(spans)
        breaks = np.interp(np.arange(spans + 1) * (integral[-1] / spans), integral, x)
        breaks[0], breaks[-1] = x[0], x[-1]
        return breaks if (breaks[1:] > breaks[:-1]).all() else np.unique(breaks)

    def _outline(self, spans: int) -> tuple[Floats, Floats]:
        """Some of the points, and the integral up to each."""
        step = max(len(self.x) // max(2 * spans, _OUTLINE), 1)
        if step not in self._outlines:
            self._outlines = {step: self._integrate(step)}
        return self._outlines[step]

    def _integrate(self, step: int) -> tuple[Floats, Floats]:
        x, shares = (np.append(a[:-1:step], a[-1]) for a in (self.x, self._shares))
        if self.n_distinct < len(self.x):  # the weight of repeats counts on either side of them
            x, first, counts = np.unique(x, return_index=True, return_counts=True)
            shares = (shares[first] + shares[first + counts - 1]) / 2
        widths = x[1:] - x[:-1]
        densities = np.maximum((shares[1:] - shares[:-1]) / np.maximum(widths, 1e-300), 1e-12)
        return x, np.append(0, np.cumsum(widths * densities ** (0.5 / self.order)))
