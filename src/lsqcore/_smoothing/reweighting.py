"""Refits a smoother until the weights that a rule gives its points have settled."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsqcore._core.smoothing.smoother import Smoother
from lsqcore._smoothing.fitting import Smoothed, fit_with
from lsqcore._smoothing.samples import Samples
from lsqcore._types import Array, Flags, Floats

#: From residuals of unit weight, the effective terms, and which series: new weights, and the noise.
Rule = Callable[[Floats, Floats, Array | slice], tuple[Floats, Floats]]

#: Of y's largest value. A smaller noise is rounding.
LEAST_NOISE = 1e-13
#: Rejected points still hold a stretch that has no others.
LEAST_WEIGHT = 1e-12
_MOST_STEPS = 500
#: Weights can cycle or crawl. From here on they are averaged with the earlier ones, and may stop
#: at moves from _LOOSE to ten times that, which are still far below the noise.
FREE_STEPS = 50
_LOOSE = 1e-4


class Reweighted(NamedTuple):
    fit: Smoothed
    #: These multiply the user's weights.
    weights: Floats
    residuals: Floats
    scale: Floats
    n_iter: Array
    converged: Flags


def reweight(
    samples: Samples,
    smoother: Smoother,
    alphas: Floats,
    rule: Rule,
    tol: float,
    start: Floats | None = None,
) -> Reweighted:
    """Until the weights move by under `tol` in root mean square. Series stop one by one."""
    y, given, k = samples.y, samples.weights, len(samples.y)
    roots, alphas = None if samples.is_even else np.sqrt(given), alphas * np.ones(k)
    nobs, weights = samples.nobs * np.ones(k), np.ones(y.shape) if start is None else start.copy()
    goals = tol**2 * nobs
    n_iter, converged = np.zeros(k, int), np.zeros(k, bool)

    def step(active: Array | slice) -> tuple[Smoothed, Floats, Floats, Floats]:
        shared, own = active if len(given) > 1 else slice(None), weights[active]
        fit = fit_with(
            smoother, y[active], own if roots is None else own * given[shared], alphas[active]
        )
        residuals = smoother.residuals(y[active], fit.coef)
        residuals = residuals if roots is None else residuals * roots[shared]
        return fit, residuals, *rule(residuals, fit.edf, active)

    active: Array | slice = slice(None)
    for count in range(1, _MOST_STEPS + 1):
        fit, residuals, change, scale = step(active)
        change -= weights[active]
        if count > FREE_STEPS:
            goals = max(tol, _LOOSE * count / FREE_STEPS) ** 2 * nobs
            change *= 8 / (count - FREE_STEPS + 8)
        n_iter[active], converged[active] = count, np.vecdot(change, change) <= goals[active]
        if (n_done := np.count_nonzero(converged)) == k:
            break
        if n_done:
            change, active = change[~converged[active]], np.flatnonzero(~converged)
        weights[active] += change
    if len(residuals) < k or n_done < k:
        fit, residuals, _, scale = step(slice(None))
    return Reweighted(fit, weights, residuals, scale, n_iter, converged)
