"""Correlated noise becomes independent noise when the rows are divided by a Cholesky factor."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from scipy.linalg import lapack as routines

from lsqcore._core.data.correlations import band_of, correlations_of, substitute
from lsqcore._core.elimination import stack
from lsqcore._core.elimination.jobs import Operation
from lsqcore._core.runtime import lapack
from lsqcore._limits import MOST_CORRELATED_POINTS
from lsqcore._types import Array, Floats

_EPS = float(np.finfo(float).eps)
#: A band is factored as such if it is under this share of a dense matrix's side, or if a sparse
#: matrix fills this share of it.
_NARROW = 1 / 8
_NOT_POSITIVE = "it has an eigenvalue that is not positive"


class Whitening(ABC):
    """For a correlation matrix L @ L.T, which must be positive definite."""

    #: The logarithm of the matrix's determinant.
    log_determinant: float

    @abstractmethod
    def whiten(self, columns: Floats) -> Floats:
        """inv(L) @ columns, for a matrix that it may overwrite."""

    @abstractmethod
    def _solve(self, vector: Floats) -> Floats:
        """inv(L @ L.T) @ vector"""

    def _check(self, roots: Floats, width: int, label: str) -> None:
        """Rounding can leave a singular matrix positive pivots, but not a fair least eigenvalue."""
        probe = (np.arange(1, len(roots) + 1) ** 2 * 2654435761 >> 16 & 0xFFFF) - 32767.5  # a hash
        with np.errstate(all="ignore"):
            solved = self._solve(probe) if len(roots) > 1 else probe
            least = (probe @ solved) / (solved @ solved)
        if not least > 4 * _EPS * width**0.5:
            _refuse(label, "it is singular to within rounding")
        self.log_determinant = 2 * float(np.log(roots).sum())


def _refuse(label: str, reason: str) -> NoReturn:
    raise ValueError(
        f"{label} must be positive definite, but {reason}. Every combination of the points needs "
        "a positive variance: check the matrix, or add their own variances to its diagonal"
    )


class _Dense(Whitening):
    def __init__(self, upper: Floats, label: str) -> None:
        self.lower = upper  # the factor is made in its result's upper triangle, so in place
        if stack.cholesky(upper, self.lower, stack.UPPER):
            _refuse(label, _NOT_POSITIVE)
        self._check(self.lower.diagonal(), len(upper), label)

    def whiten(self, columns: Floats, flags: int = stack.LOWER) -> Floats:
        found = np.empty(columns.shape)
        if stack.solve(self.lower, columns, found, False, Operation.SOLVE_TRIANGULAR, flags):
            found[...] = np.nan
        return found

    def _solve(self, vector: Floats) -> Floats:
        return self.whiten(self.whiten(vector), stack.LOWER | stack.TRANSPOSED)


class _Banded(Whitening):
    """From LAPACK's storage, where row k holds the k-th diagonal below the main one."""

    def __init__(self, band: Floats, label: str) -> None:
        self.band, info = lapack.run(routines.dpbtrf, band, lower=True, overwrite_ab=True)
        if info:
            _refuse(label, _NOT_POSITIVE)
        self._check(self.band[0], len(band), label)

    def whiten(self, columns: Floats) -> Floats:
        found: Floats = np.require(columns, float, ["F", "W"])
        substitute(self.band, found if found.ndim > 1 else found[:, None])
        return found

    def _solve(self, vector: Floats) -> Floats:
        found: Floats = routines.dpbtrs(self.band, vector, lower=True)[0]
        return found


class _Sparse(Whitening):
    """Elimination without pivoting, in an order that keeps the fill low, gives L D L.T."""

    def __init__(self, matrix: Any, label: str) -> None:
        from scipy.sparse.linalg import splu

        symmetric = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        try:
            self.lu = lu = lapack.run(splu, matrix.tocsc(), "MMD_AT_PLUS_A", **symmetric)
        except RuntimeError:
            _refuse(label, "it is singular")
        pivots = lu.U.diagonal()
        if not (np.array_equal(lu.perm_r, lu.perm_c) and pivots.min() > 0):
            _refuse(label, _NOT_POSITIVE)
        self.lower, self.roots, self.order = lu.L, np.sqrt(pivots), np.argsort(lu.perm_r)
        self._check(self.roots, self.lower.nnz // len(pivots), label)

    def whiten(self, columns: Floats) -> Floats:
        from scipy.sparse.linalg import spsolve_triangular

        found: Floats = spsolve_triangular(self.lower, columns[self.order], unit_diagonal=True)
        return found / self.roots[:, None]

    def _solve(self, vector: Floats) -> Floats:
        found: Floats = self.lu.solve(vector)
        return found


def whitening_of(matrix: Any, rows: Array, sigma: Floats, label: str) -> Whitening:
    """For these rows of a dense or CSR covariance matrix, once they are divided by `sigma`."""
    n, scales = len(rows), 1 / sigma
    tolerance = float(np.finfo(matrix.dtype if matrix.dtype.kind == "f" else float).eps) ** 0.5
    if sparse.issparse(matrix):
        return _of_sparse(matrix, rows, scales, tolerance, label)
    if n > MOST_CORRELATED_POINTS:
        raise ValueError(
            f"{label} is dense, and {n:,} points are past the limit of "
            f"{MOST_CORRELATED_POINTS:,} for that: pass a sparse matrix"
        )
    if matrix.dtype == np.float64:
        upper, found = correlations_of(matrix, rows, scales, tolerance)
    else:
        own = matrix[np.ix_(rows, rows)].astype(np.float64)
        upper, found = correlations_of(own, np.arange(n), scales, tolerance)
    if upper is None:
        _explain(matrix, rows[found[0]], rows[found[1]], label)
    if found >= _NARROW * n:
        return _Dense(upper, label)
    band = np.zeros((found + 1, n), order="F")
    for k in range(found + 1):
        band[k, : n - k] = upper.diagonal(k)
    return _Banded(band, label)


def _of_sparse(matrix: Any, rows: Array, scales: Floats, tolerance: float, label: str) -> Whitening:
    n = len(rows)
    is_whole = n == matrix.shape[0] and not np.count_nonzero(rows[1:] <= rows[:-1])
    own = matrix if is_whole else matrix[rows][:, rows]
    band, bad = band_of(own, scales, tolerance, _NARROW)
    if bad is not None:
        _explain(matrix, rows[bad[0]], rows[bad[1]], label)
    if band is not None:
        return _Banded(band, label)
    i, j = (own := own.tocoo()).coords
    own = sparse.csr_array((own.data * scales[i] * scales[j], (i, j)), own.shape)
    gaps = (own - own.T).tocoo()
    for at in np.flatnonzero(~(np.abs(gaps.data) <= tolerance))[:1]:
        _explain(matrix, rows[gaps.row[at]], rows[gaps.col[at]], label)
    return _Sparse((own + own.T) / 2, label)


def _explain(matrix: Any, i: int, j: int, label: str) -> NoReturn:
    for a, b in (i, j), (j, i):
        if not np.isfinite(matrix[a, b]):
            raise ValueError(f"{label}[{a}, {b}] is {matrix[a, b]}, and both its rows are in use")
    raise ValueError(
        f"{label} must be symmetric, but [{i}, {j}] is {matrix[i, j]:g} and [{j}, {i}] is "
        f"{matrix[j, i]:g}"
    )
