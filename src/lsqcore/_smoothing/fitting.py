"""Fits with a given penalty, and the penalty of least generalised cross-validation error."""

import math
from typing import NamedTuple

import numpy as np

from lsqcore._core.smoothing.smoother import Smoother
from lsqcore._smoothing.knots import Knots
from lsqcore._smoothing.samples import Samples
from lsqcore._types import Floats

#: The candidates' details start where the fit is all but a polynomial, and grow by this factor.
_LEAST_DETAIL, _STEP = 0.4, 1.5
#: Each term costs this much more than in plain GCV, which now and then follows the noise.
_CAUTION = 0.2


class Smoothed(NamedTuple):
    """Factors, effective terms and alphas have one row if the series share them."""

    smoother: Smoother
    weights: Floats
    alphas: Floats
    coef: Floats
    #: None until they are needed, if each series has its own.
    factors: Floats | None
    edf: Floats
    #: A row (rss, tss) for each series.
    sums: Floats


def fit_with(smoother: Smoother, y: Floats, weights: Floats, alphas: Floats) -> Smoothed:
    if len(alphas) < len(weights):
        alphas = np.repeat(alphas, len(weights))
    return Smoothed(smoother, weights, alphas, *smoother.solve(y, weights, alphas))


def factors_of(smoother: Smoother, weights: Floats, alphas: Floats) -> Floats:
    zeros = np.broadcast_to(0.0, (len(alphas), weights.shape[1]))
    return np.asarray(smoother.solve(zeros, weights, alphas, True)[1])


def fit_given(samples: Samples, knots: Knots, alphas: Floats) -> Smoothed:
    return fit_with(knots.smoother(knots.detail(alphas)), samples.y, samples.weights, alphas)


class Choice(NamedTuple):
    alphas: Floats
    #: (1 or series, candidates)
    candidates: Floats
    #: (series, candidates): weighted mean squared errors.
    errors: Floats


def choose_alphas(samples: Samples, knots: Knots, is_robust: bool = False) -> Choice:
    """Tries every scale down to single points: a trend and its seasons each have a minimum."""
    count = math.ceil(math.log(4 * knots.n_distinct / _LEAST_DETAIL, _STEP))
    details, nobs = _LEAST_DETAIL * _STEP ** np.arange(count + 1), samples.nobs[:, None]
    candidates = knots.alphas(details[:, None]).T
    rss, edf = np.empty((len(samples.y), len(details))), np.empty_like(candidates)
    for i, (detail, alphas) in enumerate(zip(details.tolist(), candidates.T.copy(), strict=True)):
        *_, edf[:, i], sums = knots.smoother(detail, 4).solve(samples.y, samples.weights, alphas)
        rss[:, i] = sums[:, 0]
    left = np.maximum(1 - edf / nobs, 1e-150)
    errors = rss / left**2 / samples.totals[:, None]
    exact = 1e-26 * sums[:, 1:] + 1e-300  # then the stiffest wins
    scores = np.log(np.maximum(rss, exact)) - 2 * np.log(left) + 2 * _CAUTION * edf / nobs
    # GCV can have a false minimum where the curve passes through every point. And with a term for
    # every other point, an outlier could not be told from the curve.
    most, steepness = (nobs / 2, 2) if is_robust else (nobs, 0.5)
    scores -= steepness * np.log(np.maximum(1 - (edf / most) ** 4, 1e-150))
    return Choice(knots.alphas(_LEAST_DETAIL * _STEP ** _least(scores)), candidates, errors)


def _least(scores: Floats) -> Floats:
    """Where each row is least, by a parabola through its best three."""
    best = scores.argmin(axis=1)
    middle = np.clip(best, 1, scores.shape[1] - 2)
    low, at, high = (scores[np.arange(len(best)), middle + i] for i in (-1, 0, 1))
    bend = low - 2 * at + high
    return best + np.where((best == middle) & (bend > 0), low - high, 0) / np.maximum(
        2 * bend, 1e-300
    )
