"""Curves for `fit_curve` that find their own start.

They are plain NumPy functions, so they can be called, and combined into other models.
A start that gives all the parameters but `offset` holds it at 0.
"""

from lsqcore._nonlinear.shapes import (
    exponential,
    gaussian,
    gaussian2d,
    logistic,
    lorentzian,
    michaelis_menten,
    peaks,
    power_law,
    pseudo_voigt,
    rotated_gaussian2d,
    sine,
    voigt,
)

__all__ = [
    "exponential",
    "gaussian",
    "gaussian2d",
    "logistic",
    "lorentzian",
    "michaelis_menten",
    "peaks",
    "power_law",
    "pseudo_voigt",
    "rotated_gaussian2d",
    "sine",
    "voigt",
]

# Pickles name a function by its module, and this is the one that will not move.
for _name in __all__:
    globals()[_name].__module__ = __name__
