"""Smoothers under Huber's and Tukey's losses."""

from functools import partial

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.remote import MEDIAN_PER_SCALE, tied_scale_of
from lsqcore._core.robust.residuals import Passes
from lsqcore._core.robust.reweighting import curvatures_of, weights_of
from lsqcore._design.models import array_model
from lsqcore._smoothing.fitting import Choice, choose_alphas
from lsqcore._smoothing.knots import Knots
from lsqcore._smoothing.reweighting import LEAST_NOISE, LEAST_WEIGHT, Reweighted, reweight
from lsqcore._smoothing.samples import Samples
from lsqcore._types import Array, Floats

_MOST_ROUNDS = 12


def smooth_robustly(
    samples: Samples, knots: Knots, alphas: Floats | None, loss: Loss
) -> tuple[Reweighted, Choice | None]:
    """Huber's loss chooses the penalty, and gives Tukey's its start."""
    nobs = np.broadcast_to(samples.nobs, len(samples.y))
    least_scales = np.full(len(nobs), LEAST_NOISE)

    def rule(loss: Loss, residuals: Floats, series: Array | slice) -> tuple[Floats, Floats]:
        scale = _median_size(residuals, nobs[series]) / MEDIAN_PER_SCALE
        scale = np.maximum(scale, least_scales[series])
        weights = weights_of(loss, (residuals / scale[:, None]).ravel(), 1.0)
        return np.maximum(weights, LEAST_WEIGHT).reshape(residuals.shape), scale

    def settle(loss: Loss, alphas: Floats, tol: float, start: Floats | None) -> Reweighted:
        smoother = knots.smoother(knots.detail(alphas))
        found = reweight(samples, smoother, alphas, partial(rule, loss), tol, start)
        if not ((held := _scales_of_ties(samples, found)) > found.scale).any():
            return found
        np.maximum(least_scales, held, out=least_scales)
        return reweight(samples, smoother, alphas, partial(rule, loss), tol, found.weights)

    choice = weights = None
    if alphas is None:
        choice, moving = choose_alphas(samples, knots), np.ones(len(nobs), bool)
        for _ in range(_MOST_ROUNDS):
            found = settle(Loss.HUBER, last := choice.alphas, 1e-3, weights)
            # With its outliers drawn in, y gives the same curve by plain least squares.
            weights, residuals = (
                found.weights,
                found.fit.smoother.residuals(samples.y, found.fit.coef),
            )
            choice = choose_alphas(samples._replace(y=samples.y - (1 - weights) * residuals), knots)
            choice = choice._replace(alphas=np.where(moving, choice.alphas, last))
            if not (moving := np.abs(np.log(choice.alphas / last)) > 0.2).any():
                break
        alphas = choice.alphas
    found = settle(Loss.HUBER, alphas, 1e-6, weights)
    return found if loss == Loss.HUBER else settle(loss, alphas, 1e-6, found.weights), choice


def _scales_of_ties(samples: Samples, found: Reweighted) -> Floats:
    """A sound scale for each series whose own has collapsed on rounded data, and else 0."""
    held, terms = np.zeros(len(samples.y)), array_model(0, True).terms
    ordered = np.sort(np.where(samples.weights > 0, samples.y, np.nan), axis=1)
    for i in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1)).tolist():
        weights, unit = samples.weights[i % len(samples.weights)], samples.target_scales[i]
        used = weights > 0
        y, residuals = samples.y[i, used] / unit, found.residuals[i, used] / unit
        table = Table([np.empty((len(y), 0))], [y], weights[used], Weighting.WEIGHTS)
        passes = Passes(table, terms, 0, [], [], [], 1, 1.0)
        held[i] = unit * tied_scale_of(passes, residuals, found.scale[i] / unit, 1)
    return held


def _median_size(residuals: Floats, nobs: Array) -> Floats:
    """The gaps are zeros, so they sort first."""
    sizes, first = np.sort(np.abs(residuals), axis=1), residuals.shape[1] - nobs
    series = np.arange(len(sizes))
    return (sizes[series, first + (nobs - 1) // 2] + sizes[series, first + nobs // 2]) / 2


def robust_noise(samples: Samples, found: Reweighted, loss: Loss) -> Floats:
    """The noise that gives Huber's covariance, beside the factor of the final weights."""
    used, nobs = samples.weights > 0, samples.nobs
    sizes = (found.residuals / found.scale[:, None]).ravel()
    slope = (curvatures_of(loss, sizes, 1.0).reshape(found.weights.shape) * used).sum(axis=1) / nobs
    pulls = np.square(found.weights * found.residuals).sum(axis=1) / (nobs - found.fit.edf)
    return np.sqrt(pulls * (found.weights * used).sum(axis=1) / nobs) / slope
