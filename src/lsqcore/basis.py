"""Basis functions, for the `basis=` of any function that takes a matrix `X`.

`a + b` joins two, `.on(columns)` limits one to some columns, and `.transform(X)` returns the
columns. None includes the constant, which comes from `intercept`.
"""

from lsqcore._design.bases.base import Basis
from lsqcore._design.bases.functions import Custom, Fourier, Gaussian
from lsqcore._design.bases.intervals import BSpline, Chebyshev, Legendre
from lsqcore._design.bases.polynomial import Polynomial

__all__ = [
    "BSpline",
    "Basis",
    "Chebyshev",
    "Custom",
    "Fourier",
    "Gaussian",
    "Legendre",
    "Polynomial",
]
