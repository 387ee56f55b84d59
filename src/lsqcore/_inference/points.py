"""Errors for data with several rows for each point: its two parts, or a model's several values."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lsqcore._errors import TooFewRowsError
from lsqcore._inference.covariances import Covariance
from lsqcore._inference.dependence import Dependence, NeweyWest, Scores, Share, Summing, WindowSums
from lsqcore._inputs.factors import Labelled
from lsqcore._results.solution import Solution
from lsqcore._types import Array, Floats


def for_points(covariance: Covariance, points: Array) -> Covariance:
    """The same, where row i belongs to points[i], and shares its cluster and its place in time."""
    if isinstance(covariance, NeweyWest):
        return ByPoint(covariance.name, windows=covariance, points=points)
    return covariance.of_rows(points)


@dataclass(frozen=True, eq=False, kw_only=True)
class ByPoint(Dependence):
    """Newey and West's errors, on the sum of each point's scores."""

    windows: NeweyWest
    points: Array

    def of_rows(self, rows: slice | Array) -> "ByPoint":
        return dataclasses.replace(self, points=self.points[rows])

    def summing(self, found: Solution) -> Summing:
        return partial(_sum_points, self)

    def fill(self, share: Share, found: Solution) -> tuple[Floats, Solution]:
        return self.windows.fill(share, found)


def _sum_points(own: ByPoint, scores: Scores, ways: Sequence[Labelled]) -> tuple[WindowSums]:
    used = slice(None) if scores.usable is None else scores.usable
    present, places = np.unique(own.points[used], return_inverse=True)
    if (lags := int(own.windows.lags_for(len(present)))) >= len(present):
        raise TooFewRowsError(
            f"lags is {lags:,}, and must be less than the {len(present):,} usable points"
        )
    rows = scores.passes.scores(scores.beta, scores.factors)[:, used] * scores.size
    return (WindowSums.of(lags, np.array([np.bincount(places, row) for row in rows])),)
