"""Between a family's mean and its linear predictor. A curve has no link: None."""

from typing import Any

import numpy as np

#: As a share of the mean of y. Where y is at an end of its range, a curve's best mean may be there
#: too. Its variance stops falling this near the end, which makes a steep wall of what lies beyond.
EDGE = 1e-10


def linear_of(link: str | None, mean: Any) -> Any:
    if link is None:
        return mean
    return np.log(mean) - np.log1p(-mean) if link == "logit" else np.log(mean)


def mean_of(link: str | None, linear: Any) -> Any:
    if link == "logit":
        from scipy.special import expit

        return expit(linear)
    with np.errstate(over="ignore"):
        return linear if link is None else np.exp(linear)


def variance_of(family: str, mean: Any) -> Any:
    """At a weight and a dispersion of 1."""
    return mean if family == "poisson" else mean * (mean if family == "gamma" else 1 - mean)


def resolvable_means(family: str, y: Any, weights: Any, means: Any) -> Any:
    """What a curve's errors take for its means, with the points along the last axis.

    A fit to empty bins can press its mean against 0, where the variance vanishes too. Yet those
    bins cannot tell 0 from a mean that puts one count among them all.
    """
    top = 1 if family == "binomial" else np.inf
    levels = np.nansum(weights * y, -1, keepdims=True) / np.sum(weights, -1, keepdims=True)
    slacks = np.where(weights > 0, np.minimum(means / levels, top - means), np.inf)
    slack = slacks.min(axis=-1, keepdims=True)
    # The search stops at about EDGE or past it. A tail that merely dies away goes far closer.
    is_pressed = (slack < 0) | ((slack > EDGE / 1000) & (slack < 10 * EDGE))
    low, high = (np.sum(weights * (y == end), axis=-1, keepdims=True) for end in (0, top))
    moved = np.where(y == 0, np.maximum(means, np.minimum(1 / low, top / 2)), means)
    moved = np.where(y == top, np.minimum(means, np.maximum(top - 1 / high, top / 2)), moved)
    return np.where(is_pressed, moved, means)


def slope_of(link: str | None, mean: Any) -> Any:
    """Of the mean, against the model's value."""
    return 1.0 if link is None else mean * (1 - mean) if link == "logit" else mean
