"""Drop-ins for `scipy.optimize`, with its signatures, conventions and results."""

from lsqcore.optimize._curve_fit import curve_fit
from lsqcore.optimize._least_squares import least_squares
from lsqcore.optimize._nnls import nnls

__all__ = ["curve_fit", "least_squares", "nnls"]
