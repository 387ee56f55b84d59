"""Between a family's mean and its linear predictor. A curve has no link: None."""

from typing import Any

import numpy as np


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


def slope_of(link: str | None, mean: Any) -> Any:
    """Of the mean, against the model's value."""
    return 1.0 if link is None else mean * (1 - mean) if link == "logit" else mean
