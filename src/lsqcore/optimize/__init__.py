"""Drop-ins for `scipy.optimize`, with its signatures, conventions and results."""

from lsqcore.optimize._curve_fit import curve_fit
from lsqcore.optimize._least_squares import least_squares

__all__ = ["curve_fit", "least_squares"]
