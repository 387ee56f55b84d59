"""The baseline under a spectrum's peaks, and the penalty that suits it."""

from statistics import NormalDist

import numpy as np

from lsqcore._core.smoothing.peaks import weigh_peaks
from lsqcore._core.smoothing.smoother import Smoother
from lsqcore._smoothing.knots import Knots
from lsqcore._smoothing.reweighting import LEAST_NOISE, LEAST_WEIGHT, Reweighted, Rule, reweight
from lsqcore._smoothing.samples import Samples
from lsqcore._types import Flags, Floats

#: The candidates. One with more detail would follow the peaks.
_DETAILS = 1.5 * 1.4 ** np.arange(13)
#: The fewest points that a baseline starts on.
_SKETCH = 1000
#: As shares of the points. What rises for long at an end is more likely the baseline itself.
_WIDEST_PEAK, _WIDEST_AT_AN_END = 0.3, 0.0375


def find_baseline(
    samples: Samples, knots: Knots, alphas: Floats | None, asymmetry: float
) -> Reweighted:
    quantile = NormalDist().inv_cdf(1 - asymmetry)

    def rule(residuals: Floats, *_: object) -> tuple[Floats, Floats]:
        return weigh_peaks(residuals, quantile, LEAST_NOISE, LEAST_WEIGHT)

    alphas = _choose_baseline(samples, knots, rule) if alphas is None else alphas
    return _settle(samples, knots.smoother(knots.detail(alphas)), alphas, rule, 1e-3)


def _settle(
    samples: Samples, smoother: Smoother, alphas: Floats, rule: Rule, tol: float
) -> Reweighted:
    """A few of the points first find the peaks, at a part of the cost."""
    n_terms, start = smoother.spline.n_terms, None
    stride = len(samples.x) // max(_SKETCH, 8 * n_terms)
    if stride > 2 and (few := samples.thinned(stride)).nobs.min() > n_terms:
        sketch = reweight(few, Smoother(smoother.spline, few.x), alphas / stride, rule, 1e-2)
        residuals = smoother.residuals(samples.y, sketch.fit.coef)
        start = rule(samples.weighed(residuals), sketch.fit.edf, slice(None))[0]
    return reweight(samples, smoother, alphas, rule, tol, start)


def _choose_baseline(samples: Samples, knots: Knots, rule: Rule) -> Floats:
    """The stiffest baseline that leaves about the least noise on the side without peaks."""
    noises, sound = [], []
    for detail in _DETAILS[max(knots.n_distinct / 8, 2) >= _DETAILS].tolist():
        found = _settle(samples, knots.smoother(detail, 2), knots.alphas(detail), rule, 3e-3)
        noises.append(found.scale / np.sqrt(1 - found.fit.edf / samples.nobs))
        sound.append(_has_only_peaks(found.weights))
    scores = np.where(np.array(sound) | ~np.any(sound, axis=0), noises, np.inf)
    is_near = scores <= scores.min(axis=0) * (1.06 + 3 / np.sqrt(samples.nobs))
    return knots.alphas(_DETAILS[is_near.argmax(axis=0)] * 1.4)


def _has_only_peaks(weights: Floats) -> Flags:
    """A baseline that is too stiff follows one stretch well, and takes the rest for a peak."""
    n = weights.shape[1]
    places = np.arange(1, n + 1)
    runs = places - np.maximum.accumulate(np.where(weights > 0.5, places, 0), axis=1)
    at_ends = np.maximum(runs[:, -1], (weights > 0.5).argmax(axis=1))
    return (runs.max(axis=1) < _WIDEST_PEAK * n) & (at_ends < _WIDEST_AT_AN_END * n)
