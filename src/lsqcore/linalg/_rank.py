"""`numpy.linalg.matrix_rank`, without the singular values wherever none could be cut."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqcore._core.linear import spectrum
from lsqcore._core.runtime import lapack
from lsqcore._types import Array
from lsqcore.linalg._arguments import as_array, as_cutoff, require_finite
from lsqcore.linalg._factors import qr
from lsqcore.linalg._square import inv

#: In values. With fewer, the singular values take less time than trying to do without them.
_FEW = 900


def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> Any:
    """How many singular values of each matrix exceed a tolerance, as in NumPy.

    Args:
        A: `(..., m, n)`. A vector has rank 1 unless it is zero.
        tol: The tolerance, as one number or one for each member.
        hermitian: Read the lower triangle alone, as a Hermitian matrix.
        rtol: The tolerance as a share of the largest singular value. By default `max(m, n)`
            roundings of `A`'s precision.

    Returns:
        A whole number, or an array with one for each member.

    Raises:
        LinAlgError: `A` holds NaN or infinity.

    Examples:
        >>> int(matrix_rank([[1, 2], [2, 4]]))
        1
    """
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    a = as_array(A, "A")
    require_finite(a, "A")
    stack = a.shape[:-2]
    absolute: Any = 0.0 if tol is None else as_cutoff(tol, "tol", stack)
    relative: Any = 0.0 if rtol is None else as_cutoff(rtol, "rtol", stack)
    if a.ndim < 2:
        return int(a.any())
    if tol is None and rtol is None:
        relative = max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)
    if hermitian or a.dtype.kind == "c" or not a.size:
        values = lapack.svd(a, compute_uv=False, hermitian=hermitian)
        return count_above(values, absolute, relative)
    square = as_square(a.astype(np.float64, copy=False))
    if square.size < _FEW:
        return count_above(spectrum.singular_values(square), absolute, relative)
    ranks = np.full(stack, square.shape[-1], np.intp)
    if (doubtful := may_be_cut(square, absolute, relative)).any():
        cutoffs = (np.broadcast_to(it, stack)[doubtful] for it in (absolute, relative))
        ranks[doubtful] = count_above(spectrum.singular_values(square[doubtful]), *cutoffs)
    return ranks[()]


def as_square(a: Array) -> Array:
    """With the same singular values."""
    m, n = a.shape[-2:]
    return a if m == n else qr(a if m > n else a.mT, "r")


def may_be_cut(a: Array, absolute: Any, relative: Any) -> Array:
    """Frobenius norms bound the largest singular value and the least."""
    with np.errstate(all="ignore"):
        size, inverse_size = (
            np.sqrt(np.einsum("...ij,...ij", it, it)) for it in (a, inv(a, singular="nan"))
        )
        bound = inverse_size * np.maximum(absolute, relative * size)
    # The margin covers the inverse's own errors, and the limits keep the squares in range.
    return ~((bound < 0.5) & (size > 1e-140) & (size < 1e140))


def count_above(values: Array, absolute: Any, relative: Any) -> Any:
    if values.ndim == 1:
        return np.intp(np.count_nonzero(values > absolute + relative * values[:1]))
    least = np.asarray(absolute)[..., None] + np.asarray(relative)[..., None] * values[..., :1]
    return np.count_nonzero(values > least, axis=-1)
