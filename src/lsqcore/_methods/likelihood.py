"""A family's statistics: its deviance and likelihood, and its sums on the scale of the mean.

Each is a sum over rows, so that rows in memory and blocks on workers share the formulas.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.robust.families import Family
from lsqcore._core.robust.losses import Loss
from lsqcore._methods.outcomes import link_name, link_of
from lsqcore._results.solution import Solution
from lsqcore._types import Floats

#: The sum over all the rows of function(family), or of function(family, linear predictor).
AddUp = Callable[[Callable[..., Any]], Any]


def _dot(a: Floats, b: Floats | None) -> float:
    if b is None:
        return float(a.sum())
    return float(a.dot(b) if len(a) < 5000 else np.einsum("i,i", a, b))  # BLAS would start threads


def _totals(family: Family) -> Floats:
    y, weights, offsets = family.y, family.weights, family.offsets
    counts = (len(y),) * 2 if weights is None else (np.count_nonzero(weights), weights.sum())
    return np.array([*counts, _dot(y, weights), 0 if offsets is None else _dot(offsets, weights)])


class Totals(NamedTuple):
    loss: Loss
    nobs: int
    weight: float
    mean: float
    mean_offset: float

    @classmethod
    def of(cls, loss: Loss, add_up: AddUp) -> "Totals":
        nobs, weight, *sums = add_up(_totals).tolist()
        return cls(loss, int(nobs), weight, *(total / weight for total in sums))

    @property
    def inner_mean(self) -> float:
        """The mean of y, or if that is at an end of the range, something inside."""
        return 0.5 if self.loss == Loss.BINOMIAL and self.mean in (0, 1) else self.mean or 1.0

    def start(self, y: Floats) -> Floats:
        """A linear predictor from y itself, drawn halfway to the mean."""
        return link_of(self.loss, 0.5 * (y + self.inner_mean))


def _null_step(level: float, family: Family) -> Floats:
    assert family.offsets is not None
    weights, targets = np.empty((2, len(family.y)))
    family.linearise(family.offsets + level, weights, targets)
    return np.array([_dot(targets, weights), weights.sum()])


def _null_cost(level: float, family: Family) -> float:
    assert family.offsets is not None
    return family.cost(family.offsets + level)


class Null(NamedTuple):
    """The fit of the constant alone, or of no terms."""

    level: float
    cost: float

    @classmethod
    def of(cls, totals: Totals, has_constant: bool, has_offset: bool, add_up: AddUp) -> "Null":
        loss = totals.loss
        level = float(link_of(loss, totals.inner_mean) - totals.mean_offset) * has_constant
        if not has_offset:  # the cost is linear in y, so one row at the mean stands for all
            cost = Family(loss, np.array([totals.mean])).cost(np.array([level]))
            return cls(level, totals.weight * cost)
        is_finite = totals.mean == totals.inner_mean  # or the best level is not
        for _ in range(100 * (has_constant and is_finite)):
            step = np.divide(*add_up(partial(_null_step, level))) - level
            is_exact = loss != Loss.BINOMIAL and step > -0.999
            level += float(np.log1p(step) if is_exact else np.clip(step, -2, 2))
            if is_exact or not abs(step) > 1e-9:
                break
        return cls(level, add_up(partial(_null_cost, level)))


def _summary(centre: float, family: Family, eta: Floats) -> Floats:
    return family.summarise(eta, centre)


def _saturated_gamma(dispersion: float, family: Family, eta: Floats) -> float:
    """Each row's shape is its weight over the dispersion."""
    y, weights = family.y, family.weights
    if weights is not None:
        y, weights = y[weights > 0], weights[weights > 0]
    if not len(y):
        return 0.0
    shapes = np.divide(np.ones(1) if weights is None else weights, dispersion)
    # A perfect Poisson fit of a count has the same remainder of Stirling's formula.
    remainders = Family(Loss.POISSON, shapes).summarise(np.zeros(len(shapes)))[4]
    return float((np.log(shapes).sum() + remainders) * (len(y) / len(shapes)) - np.log(y).sum())


class Likelihood(NamedTuple):
    totals: Totals
    cost: float
    deviance: float
    pearson: float
    #: Pearson's estimate for gamma; otherwise 1.
    dispersion: float
    loglik: float
    rss: float
    tss: float

    @classmethod
    def of(
        cls, totals: Totals, rank: int, centred: bool, add_up: AddUp, dispersion: Any = None
    ) -> "Likelihood":
        sums = add_up(partial(_summary, totals.mean * centred))
        cost, deviance, pearson, rss, saturated, tss = sums
        deviance = np.maximum(deviance, 0.0)
        if totals.loss != Loss.GAMMA:
            dispersion = 1.0
        else:
            if dispersion is None:
                dispersion = pearson / (totals.nobs - rank) if totals.nobs > rank else np.nan
            saturated = add_up(partial(_saturated_gamma, dispersion))
        loglik = saturated - deviance / (2 * dispersion)
        return cls(totals, cost, deviance, pearson, dispersion, loglik, rss, tss)

    def with_noise(self, found: Solution) -> Solution:
        """A solution of the working problem, whose classic errors are now the family's."""
        return found.changed(robust_noise=found.root_scale * self.dispersion**0.5)

    def describe(
        self, found: Solution, null: Null, costs: Floats | None, **fields: Any
    ) -> Solution:
        """The same, with sums of y - mean under the rows' own weights."""
        totals, unit = self.totals, found.target_scale * found.root_scale
        return found.changed(
            nobs=totals.nobs,
            weight_sum=totals.weight * found.root_scale**2,
            rss=self.rss * unit * unit,
            tss=self.tss * unit * unit,
            **fields,
        ).adding(
            family=totals.loss.name.lower(),
            link=link_name(totals.loss),
            deviance=self.deviance,
            null_deviance=self.deviance + (null.cost - self.cost),
            pearson_chi2=self.pearson,
            loglik=self.loglik,
            scale=self.dispersion,
            history=None
            if costs is None
            else (costs + (self.deviance - self.cost)) / totals.weight,
            n_iter=None if costs is None else len(costs),
            within_r2=None,
        )
