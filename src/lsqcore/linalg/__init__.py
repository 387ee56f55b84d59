"""Gaussian elimination, inversion and least squares, with the signatures of `numpy.linalg`."""

from numpy.linalg import LinAlgError

from lsqcore.linalg._arguments import SingularMatrixError
from lsqcore.linalg._echelon import RrefResult, rref
from lsqcore.linalg._lstsq import lstsq
from lsqcore.linalg._lu import LU, lu
from lsqcore.linalg._pinv import pinv
from lsqcore.linalg._square import SlogdetResult, det, inv, slogdet, solve

__all__ = [
    "LU",
    "LinAlgError",
    "RrefResult",
    "SingularMatrixError",
    "SlogdetResult",
    "det",
    "inv",
    "lstsq",
    "lu",
    "pinv",
    "rref",
    "slogdet",
    "solve",
]
