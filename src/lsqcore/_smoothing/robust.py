"""Smoothers under Huber's and Tukey's losses."""

import itertools
from typing import NamedTuple

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.remote import MEDIAN_PER_SCALE, tied_scale_of
from lsqcore._core.robust.residuals import Passes
from lsqcore._core.robust.reweighting import curvatures_of, weights_of
from lsqcore._design.models import array_model
from lsqcore._smoothing.fitting import Choice, choose_alphas
from lsqcore._smoothing.knots import Knots
from lsqcore._smoothing.reweighting import (
    FREE_STEPS,
    LEAST_NOISE,
    LEAST_WEIGHT,
    Reweighted,
    reweight,
)
from lsqcore._smoothing.samples import Samples
from lsqcore._solve.rescaling import scale_for
from lsqcore._types import Array, Flags, Floats

_MOST_ROUNDS = 12
_FIRST_DETAIL = 4.0
#: The points at each end that are judged by the others.
_END = 3
#: In errors of that prediction: how far off a stray lies, and how far one beyond another stray.
_STRAY, _NEXT_STRAY = 4.0, 2.0
#: A point whose prediction has less than this of its own variance cannot drag the curve.
_HELD = 0.1
#: For each order of the penalty, a factor that leaves about four times the detail.
_SUPPLE = 1 / 16
#: How many times a step towards a steep end can be the one before it.
_STEEPENING = 4
#: In interquartile ranges of y. Values further out, such as fill values, would swamp the others.
_FURTHEST = 1e4
#: Tukey's usual cutoff over that which withstands half of the points.
_TIGHTENING = 3


class Robust(NamedTuple):
    #: In the scale that the fit has.
    samples: Samples
    found: Reweighted
    choice: Choice | None


def smooth_robustly(samples: Samples, knots: Knots, alphas: Floats | None, loss: Loss) -> Robust:
    """Neither loss minds how far out an outlier lies, so the wildest are first brought nearer."""
    ordered = np.sort(np.where(samples.weights > 0, samples.y, np.nan), axis=1)
    series, nobs = np.arange(len(ordered))[:, None], samples.nobs[:, None]
    low, high = ordered[series, nobs // 4], ordered[series, nobs - 1 - nobs // 4]
    has_ties = (ordered[:, 1:] == ordered[:, :-1]).any(axis=1)
    reach = np.where(high > low, _FURTHEST * (high - low), np.inf)
    tamed = np.clip(samples.y, low - reach, high + reach)
    if (is_wild := (tamed != samples.y) & (samples.weights > 0)).any():
        units = scale_for(np.abs(tamed).max(axis=1))
        own = samples._replace(
            y=tamed * units[:, None], target_scales=samples.target_scales * units
        )
        found, choice = _Search(own, knots, has_ties).run(alphas, loss)
        if (found.weights[is_wild] < 0.01).all():  # or else they are a feature of the curve
            return Robust(own._replace(y=samples.y * units[:, None]), found, choice)
    return Robust(samples, *_Search(samples, knots, has_ties).run(alphas, loss))


class _Search:
    def __init__(self, samples: Samples, knots: Knots, has_ties: Flags) -> None:
        self.samples, self.knots, self.tied = samples, knots, np.flatnonzero(has_ties)
        self.nobs = np.broadcast_to(samples.nobs, len(samples.y))
        self.least_scales = np.full(len(self.nobs), LEAST_NOISE)
        #: The points that get no weight, whatever the loss says.
        self.aside = np.zeros(samples.y.shape, bool)
        #: And those that keep all of it.
        self.trusted = np.zeros(samples.y.shape, bool)

    def run(self, alphas: Floats | None, loss: Loss) -> tuple[Reweighted, Choice | None]:
        """Huber's loss chooses the penalty, and gives Tukey's its start."""
        is_used, every = self.samples.weights > 0, np.ones(len(self.nobs), bool)
        places = is_used.cumsum(axis=1)
        depths = np.array([places, places[:, -1:] + 1 - places])
        depths *= is_used
        judged = depths * (depths <= np.minimum(_END, self.samples.nobs[:, None] // 10))
        self.aside |= judged.any(axis=0)
        choice = weights = None
        if alphas is None:
            # From stiff to supple, since a supple curve would pass through the outliers.
            choice, weights = self.choose(Loss.HUBER, self.knots.alphas(_FIRST_DETAIL), None, every)
            alphas = choice.alphas
        found = self.settle(Loss.HUBER, alphas, 1e-3, weights)
        self.trust_steep_ends(found.scale, depths)
        weights = self.admit_ends(found, judged)
        if choice is not None:
            choice, weights = self.choose(Loss.HUBER, alphas, weights, every)
            alphas = choice.alphas
        found = self.settle(Loss.HUBER, alphas, 1e-6 if loss == Loss.HUBER else 1e-3, weights)
        if loss == Loss.HUBER:
            return found, choice
        found = self.settle(loss, alphas, 1e-6, found.weights)
        # Many outliers on one side drag that start along. A tighter cutoff finds the majority.
        tight = self.settle(loss, alphas, 1e-2, found.weights, _TIGHTENING)
        is_dragged = (tight.scale < found.scale / 2) & (found.fit.edf < self.nobs / 8)
        if not is_dragged.any():
            return found, choice
        weights = np.where(is_dragged[:, None], tight.weights, found.weights)
        if choice is not None:
            choice, weights = self.choose(loss, alphas, weights, is_dragged)
            alphas = choice.alphas
        return self.settle(loss, alphas, 1e-6, weights), choice

    def trust_steep_ends(self, noise: Floats, depths: Array) -> None:
        """A decay leads up to its first points step by step, where outliers jump."""
        samples, n = self.samples, _END + 1
        places = np.stack([(depths == depth).argmax(axis=-1) for depth in range(1, n + 1)], -1)
        y, weights = (np.take_along_axis(a[None], places, -1) for a in (samples.y, samples.weights))
        steps = np.diff(y) * np.sign(y[..., 1:2] - y[..., :1])
        leads = (steps[..., :-1] > 0) & (steps[..., :-1] < _STEEPENING * steps[..., 1:])
        is_clear = steps[..., 1] * np.sqrt(weights[..., 1]) > _STRAY * noise
        is_steep = is_clear & leads.all(axis=-1) & (samples.nobs > n)
        self.trusted |= (is_steep[..., None] & (depths > 0) & (depths <= _END)).any(axis=0)
        self.aside &= ~self.trusted

    def admit_ends(self, found: Reweighted, depths: Array) -> Floats:
        """Takes back the end points that those further in predict, and returns the weights.

        A curve is free to bend to an outlier at its end, so the residual there tells nothing.
        `depths` counts the points from either end, and is 0 for the others.
        """
        samples, smoother, weights = self.samples, found.fit.smoother, found.weights
        limits = np.full((2, len(weights), 1), _STRAY)
        for depth in range(depths.max(), 0, -1):
            at = np.flatnonzero((depths == depth).any(axis=(0, 1)))
            own, is_next = samples.weights[:, at], depths[..., at] == depth
            held, alphas = weights * samples.weights, found.fit.alphas
            coef, factors, *_ = smoother.solve(samples.y, held, alphas, True)
            assert factors is not None
            supple = smoother.solve(samples.y, held, alphas * _SUPPLE**self.knots.order)[0]
            misses, near_misses = (
                np.abs(samples.y[:, at] - smoother.spline.values(samples.x[at], fit, 0))
                for fit in (coef, supple)
            )
            doubts = own * smoother.spline.variances(samples.x[at], factors, 0)
            sizes = misses * np.sqrt(own / (1 + doubts)) / found.scale[:, None]
            is_stray = is_next & (sizes > limits) & (doubts > _HELD) & ~self.trusted[:, at]
            is_stray &= near_misses > misses / 2  # or else a suppler curve leads to it
            limits[is_stray.any(axis=-1)] = _NEXT_STRAY
            is_back = (is_next & ~is_stray).any(axis=0)
            self.aside[:, at] &= ~is_back
            drawn = weights_of(Loss.HUBER, sizes.ravel(), 1).reshape(sizes.shape)
            weights[:, at] = np.where(is_back, drawn, weights[:, at])
        return weights

    def choose(
        self, loss: Loss, alphas: Floats, weights: Floats | None, moving: Flags
    ) -> tuple[Choice, Floats | None]:
        """With its outliers drawn in, y gives the same curve by plain least squares."""
        y, is_used = self.samples.y, self.samples.weights > 0
        for _ in range(_MOST_ROUNDS):
            found = self.settle(loss, alphas, 1e-3, weights)
            weights, residuals = found.weights, found.fit.smoother.residuals(y, found.fit.coef)
            drawn = y - (1 - weights * is_used) * residuals
            choice = choose_alphas(self.samples._replace(y=drawn), self.knots, True)
            last, alphas = alphas, np.where(moving, choice.alphas, alphas)
            if not (moving := np.abs(np.log(alphas / last)) > 0.2).any():
                break
        return choice._replace(alphas=alphas), weights

    def settle(
        self, loss: Loss, alphas: Floats, tol: float, start: Floats | None, tightening: float = 1
    ) -> Reweighted:
        scales, steps = np.zeros(len(self.nobs)), itertools.count()

        def rule(residuals: Floats, edf: Floats, series: Array | slice) -> tuple[Floats, Floats]:
            # A scale that followed the fit for ever could cycle with it, or creep towards zero.
            if next(steps) < FREE_STEPS:
                scales[series] = _median_size(residuals, self.nobs[series], edf) / MEDIAN_PER_SCALE
            scale = np.maximum(scales[series], self.least_scales[series])
            weights = weights_of(loss, (residuals / scale[:, None]).ravel(), 1 / tightening)
            weights = weights.reshape(residuals.shape)
            weights[self.aside[series]], weights[self.trusted[series]] = 0, 1
            return np.maximum(weights, LEAST_WEIGHT), scale

        smoother = self.knots.smoother(self.knots.detail(alphas))
        start = np.where(self.aside, LEAST_WEIGHT, 1.0) if start is None else start
        found = reweight(self.samples, smoother, alphas, rule, tol, start)
        if not ((held := _scales_of_ties(self.samples, found, self.tied)) > found.scale).any():
            return found
        np.maximum(self.least_scales, held, out=self.least_scales)
        return reweight(self.samples, smoother, alphas, rule, tol, found.weights)


def _scales_of_ties(samples: Samples, found: Reweighted, tied: Array) -> Floats:
    """A sound scale for each series whose own has collapsed on rounded data, and else 0."""
    held, terms = np.zeros(len(samples.y)), array_model(0, True).terms
    for i in tied.tolist():
        weights, unit = samples.weights[i % len(samples.weights)], samples.target_scales[i]
        used = weights > 0
        y, residuals = samples.y[i, used] / unit, found.residuals[i, used] / unit
        table = Table([np.empty((len(y), 0))], [y], weights[used], Weighting.WEIGHTS)
        passes = Passes(table, terms, 0, [], [], [], 1, 1.0)
        held[i] = unit * tied_scale_of(passes, residuals, found.scale[i] / unit, 1)
    return held


def _median_size(residuals: Floats, nobs: Array, edf: Floats) -> Floats:
    """Without the smallest few, which the terms could make zero. Gaps are zeros, and sort first."""
    sizes, count = np.sort(np.abs(residuals), axis=1), np.maximum(nobs - edf + 1, 1)
    place = np.maximum(residuals.shape[1] - (count + 1) / 2, 0)
    series, below = np.arange(len(sizes)), np.minimum(place.astype(int), residuals.shape[1] - 2)
    low, high = sizes[series, below], sizes[series, below + 1]
    return low + (place - below) * (high - low)


def robust_noise(samples: Samples, found: Reweighted, loss: Loss) -> Floats:
    """The noise that gives Huber's covariance, beside the factor of the final weights."""
    used, nobs = samples.weights > 0, samples.nobs
    sizes = (found.residuals / found.scale[:, None]).ravel()
    slope = (curvatures_of(loss, sizes, 1.0).reshape(found.weights.shape) * used).sum(axis=1) / nobs
    pulls = np.square(found.weights * found.residuals).sum(axis=1) / (nobs - found.fit.edf)
    return np.sqrt(pulls * (found.weights * used).sum(axis=1) / nobs) / slope
