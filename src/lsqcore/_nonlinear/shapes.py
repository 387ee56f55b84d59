"""The built-in curves, which `lsqcore.models` publishes."""

from typing import Any

import numpy as np


def gaussian(x: Any, amplitude: Any, center: Any, sigma: Any, offset: Any = 0.0) -> Any:
    """A bell of height `amplitude`, and standard deviation `sigma`."""
    return amplitude * np.exp(-0.5 * (np.subtract(x, center) / sigma) ** 2) + offset


def lorentzian(x: Any, amplitude: Any, center: Any, width: Any, offset: Any = 0.0) -> Any:
    """A peak of height `amplitude`, which falls to half of that at `center` ± `width`."""
    return amplitude / (1 + (np.subtract(x, center) / width) ** 2) + offset


def exponential(x: Any, amplitude: Any, rate: Any, offset: Any = 0.0) -> Any:
    """amplitude · exp(rate · x) + offset. A decay has a negative rate."""
    return amplitude * np.exp(np.multiply(rate, x)) + offset


def power_law(x: Any, amplitude: Any, exponent: Any, offset: Any = 0.0) -> Any:
    """amplitude · x^exponent + offset"""
    return amplitude * np.float_power(x, exponent) + offset


def logistic(x: Any, amplitude: Any, center: Any, rate: Any, offset: Any = 0.0) -> Any:
    """A smooth step from `offset` to `offset + amplitude`, half done at `center`."""
    with np.errstate(over="ignore"):
        return amplitude / (1 + np.exp(rate * np.subtract(center, x))) + offset


def michaelis_menten(x: Any, vmax: Any, km: Any) -> Any:
    """vmax · x / (km + x)"""
    return vmax * np.divide(x, np.add(km, x))


def sine(x: Any, amplitude: Any, frequency: Any, phase: Any, offset: Any = 0.0) -> Any:
    """amplitude · sin(2π · frequency · x + phase) + offset"""
    return amplitude * np.sin(np.multiply(2 * np.pi * frequency, x) + phase) + offset


def gaussian2d(
    xy: Any, amplitude: Any, x0: Any, y0: Any, sigma_x: Any, sigma_y: Any, offset: Any = 0.0
) -> Any:
    """A bell over the plane, with its axes along x and y. `xy` is the pair (x, y)."""
    x, y = xy
    squares = (np.subtract(x, x0) / sigma_x) ** 2 + (np.subtract(y, y0) / sigma_y) ** 2
    return amplitude * np.exp(-0.5 * squares) + offset
