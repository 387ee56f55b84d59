"""Systems, factorisations and least squares, with the signatures of `numpy.linalg`.

Its other names are passed through, so changing the import loses none.
"""

from numpy.linalg import (
    LinAlgError,
    cond,
    cross,
    diagonal,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    matmul,
    matrix_norm,
    matrix_power,
    matrix_transpose,
    multi_dot,
    norm,
    outer,
    svd,
    svdvals,
    tensordot,
    tensorinv,
    tensorsolve,
    trace,
    vecdot,
    vector_norm,
)

from lsqcore.linalg._arguments import NotPositiveDefiniteError, SingularMatrixError
from lsqcore.linalg._echelon import RrefResult, rref
from lsqcore.linalg._factors import QRResult, cholesky, qr
from lsqcore.linalg._lstsq import lstsq
from lsqcore.linalg._lu import LU, lu
from lsqcore.linalg._pinv import pinv
from lsqcore.linalg._rank import matrix_rank
from lsqcore.linalg._square import SlogdetResult, det, inv, slogdet, solve
from lsqcore.linalg._triangular import solve_triangular

__all__ = [
    "LU",
    "LinAlgError",
    "NotPositiveDefiniteError",
    "QRResult",
    "RrefResult",
    "SingularMatrixError",
    "SlogdetResult",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "lu",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "rref",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]
