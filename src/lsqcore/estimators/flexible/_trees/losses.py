"""The losses of gradient boosting other than the squared one, whose leaves need no second look."""

import math
from dataclasses import dataclass

import numpy as np

from lsqcore._types import Floats


def quantile(values: Floats, weight: Floats | None, level: float) -> float:
    """The least value with at least this share of the weight at or below it."""
    if weight is None:
        rank = max(math.ceil(level * len(values)) - 1, 0)
        return float(np.partition(values, rank)[rank])
    return float(np.quantile(values, level, weights=weight, method="inverted_cdf"))


@dataclass
class Pinball:
    """`size` times the loss whose minimiser is the quantile. Twice the median's is |r|."""

    level: float
    size: float = 1.0
    #: The power of the target's unit in the loss.
    degree = 1

    def adapt(self, residual: Floats, weight: Floats | None) -> None:
        """Nothing here depends on the data."""

    def descent(self, residual: Floats) -> Floats:
        return self.size * (self.level - (residual < 0))

    def best_constant(self, residual: Floats, weight: Floats | None) -> float:
        return quantile(residual, weight, self.level)

    def mean(self, residual: Floats, weight: Floats | None) -> float:
        return float(np.average(residual * self.descent(residual), weights=weight))


@dataclass
class Huber:
    """Quadratic for this share of the residuals, and linear for the largest."""

    share: float
    knee: float = math.inf
    degree = 2

    def adapt(self, residual: Floats, weight: Floats | None) -> None:
        self.knee = quantile(np.abs(residual), weight, self.share)

    def descent(self, residual: Floats) -> Floats:
        return np.clip(residual, -self.knee, self.knee)

    def best_constant(self, residual: Floats, weight: Floats | None) -> float:
        """Friedman's one step from the median."""
        median = quantile(residual, weight, 0.5)
        return median + float(np.average(self.descent(residual - median), weights=weight))

    def mean(self, residual: Floats, weight: Floats | None) -> float:
        clipped = self.descent(residual)
        return float(np.average(clipped * (residual - clipped / 2), weights=weight))
