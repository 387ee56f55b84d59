"""The Cholesky and QR factorisations."""

from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from lsqcore._core.elimination import stack
from lsqcore._core.elimination.factoring import Verdict
from lsqcore._core.runtime import lapack
from lsqcore._types import Array
from lsqcore.linalg._arguments import (
    as_flag,
    as_matrices,
    as_squares,
    in_triangle,
    raise_failure,
    require_finite,
    wrapped_like,
)

#: A matrix of up to so many columns is factored in pieces of about so many values.
_NARROW, _PIECE = 64, 8192
#: The last four are NumPy's deprecated ones.
_MODES = "reduced", "complete", "r", "raw", "full", "f", "economic", "e"


class QRResult(NamedTuple):
    """What `qr` returns: `Q` has orthonormal columns, and `R` is upper triangular.

    Examples:
        >>> qr([[3], [4]]).Q.round(2).tolist()
        [[-0.6], [-0.8]]
    """

    Q: Array
    R: Array


def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    """The lower triangular `L` with `L @ L.conj().T == a`, for each positive definite matrix.

    Args:
        a: `(..., n, n)`. As in NumPy, only the lower triangle is read.
        upper: Read the upper triangle instead, and return `L.conj().T`.

    Returns:
        An array of the shape of `a`, with zeros in its other triangle.

    Raises:
        NotPositiveDefiniteError: Its `index` names the first such member.
        LinAlgError: The triangle holds NaN or infinity.

    Examples:
        >>> cholesky([[4, 2], [2, 10]]).tolist()
        [[2.0, 0.0], [1.0, 3.0]]
    """
    matrices = as_squares(a)
    flags = stack.UPPER if as_flag(upper, "upper") else stack.LOWER
    if matrices.dtype.kind == "c":
        return wrapped_like(a, complex_cholesky(matrices, flags))
    lower = np.empty(matrices.shape, matrices.dtype)
    if failure := stack.cholesky(matrices, lower, flags):
        raise_failure(failure, lower.shape[:-2], in_triangle(matrices, flags))
    return wrapped_like(a, lower.mT if upper else lower)


def complex_cholesky(a: Array, flags: int) -> Array:
    upper = flags == stack.UPPER
    if not np.isfinite(a).all():
        require_finite(in_triangle(a, flags), "a")
    try:
        return lapack.cholesky(a, upper=upper)
    except LinAlgError:
        # Halve the stack until the first member that fails is alone.
        members, first = a.reshape(-1, *a.shape[-2:]), 0
    while half := len(members) // 2:
        try:
            lapack.cholesky(members[:half], upper=upper)
            members, first = members[half:], first + half
        except LinAlgError:
            members = members[:half]
    raise_failure((first, Verdict.NOT_DEFINITE), a.shape[:-2], a)


@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> Array: ...
@overload
def qr(a: ArrayLike, mode: Literal["raw"]) -> tuple[Array, Array]: ...
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """Factor each matrix as `Q @ R`, with orthonormal columns in `Q` and an upper triangular `R`.

    The signs are NumPy's.

    Args:
        a: `(..., m, n)`. Below, k is `min(m, n)`.
        mode: `"reduced"` gives `(m, k)` and `(k, n)`, and `"complete"` gives `(m, m)` and
            `(m, n)`. `"r"` gives `R` alone, and `"raw"` LAPACK's reflectors.

    Returns:
        The named tuple `(Q, R)`, unless `mode` asks for something else.

    Raises:
        LinAlgError: `a` holds NaN or infinity.

    Examples:
        >>> qr([[3], [4]]).R.tolist()
        [[-5.0]]
    """
    if not (isinstance(mode, str) and mode in _MODES):
        error = ValueError if isinstance(mode, str) else TypeError
        raise error(f"mode must be 'reduced', 'complete', 'r' or 'raw', not {mode!r}")
    matrices = as_matrices(a)
    shape, dtype = matrices.shape, matrices.dtype
    if mode not in ("reduced", "complete", "r") or dtype.kind == "c" or not matrices.size:
        require_finite(matrices, "a")
        found = lapack.qr(matrices, mode)
        if not isinstance(found, tuple):
            return wrapped_like(a, found)
        return found if mode == "raw" else QRResult(*(wrapped_like(a, part) for part in found))
    k = shape[-2] if mode == "complete" else min(shape[-2:])
    q = None if mode == "r" else np.empty((*shape[:-1], k), dtype)
    r = np.empty((*shape[:-2], k, shape[-1]), dtype)
    is_tall = len(shape) == 2 and k <= _NARROW and shape[0] * k >= 8 * _PIECE
    if not (is_tall and fill_by_pieces(matrices, q, r)) and (failure := stack.qr(matrices, q, r)):
        raise_failure(failure, shape[:-2], matrices)
    return wrapped_like(a, r) if q is None else QRResult(wrapped_like(a, q), wrapped_like(a, r))


def fill_by_pieces(a: Array, q: Array | None, r: Array) -> bool:
    """Factor pieces of a tall matrix in the cache, and then their triangles. False on failure.

    The top rows go to the second step as they are, since they decide the signs.
    """
    n = a.shape[1]
    rows = max(8 * n, _PIECE // n)
    count = (len(a) - n) // rows
    top = len(a) - count * rows
    pieces, shorter = a[top:].reshape(count, rows, n), np.empty((top + count * n, n))
    shorter[:top] = a[:top]
    inner, outer = (None if q is None else np.empty(it.shape) for it in (pieces, shorter))
    if stack.qr(pieces, inner, shorter[top:].reshape(count, n, n)) or stack.qr(shorter, outer, r):
        return False
    if q is not None and inner is not None and outer is not None:
        q[:top] = outer[:top]
        np.matmul(inner, outer[top:].reshape(count, n, n), out=q[top:].reshape(pieces.shape))
    return True
