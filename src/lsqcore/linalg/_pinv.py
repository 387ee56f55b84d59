"""`numpy.linalg.pinv`, without the SVD wherever that would cut no singular value."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqcore._core.linear import tall
from lsqcore._core.runtime import lapack
from lsqcore._inputs.devices import on_host
from lsqcore._types import Array
from lsqcore.linalg import _complex
from lsqcore.linalg._arguments import (
    as_cutoff,
    as_matrices,
    raise_failure,
    require_finite,
    wrapped_like,
)
from lsqcore.linalg._least_norm import EPS
from lsqcore.linalg._square import inv

UNSET: Any = object()  # rtol=None has a meaning of its own
DEFAULT_RCOND = 1e-15
DEFAULT_CUTOFFS = np.array([DEFAULT_RCOND])


def pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = UNSET,
) -> Array:
    """The Moore-Penrose pseudo-inverse of each matrix.

    Args:
        a: `(..., m, n)`.
        rcond: Singular values up to this times the largest count as zero, as in NumPy.
        hermitian: Read the lower triangle alone, as a Hermitian matrix.
        rtol: Another name for `rcond`. Here `None` means `max(m, n)` roundings.

    Returns:
        An array of shape `(..., n, m)`.

    Raises:
        LinAlgError: `a` holds NaN or infinity.

    Examples:
        >>> pinv([[3], [4]]).round(6).tolist()
        [[0.12, 0.16]]
    """
    matrices = as_matrices(a)
    m, n = matrices.shape[-2:]
    if rtol is not UNSET:
        if rcond is not None:
            raise ValueError("`rtol` and `rcond` can't be both set.")
        rcond = max(m, n) * np.finfo(matrices.dtype).eps if rtol is None else rtol
    if rcond is not None:
        rcond = as_cutoff(rcond, "rcond" if rtol is UNSET else "rtol", matrices.shape[:-2])
    if matrices.size == 0:
        return wrapped_like(a, lapack.pinv(on_host(a, "a")))
    if hermitian:
        require_finite(matrices, "a")
        cutoff = DEFAULT_RCOND if rcond is None else rcond
        return wrapped_like(a, lapack.pinv(matrices, cutoff, hermitian))

    if m == n:
        result = invert_square(matrices, rcond)
    elif m > n:
        result = invert_tall(matrices, rcond, matrices)
    else:
        result = np.ascontiguousarray(invert_tall(matrices.mT, rcond, matrices).mT)
    return wrapped_like(a, result.astype(matrices.dtype, copy=False))


def fill_by_svd(
    result: Array, chosen: Array, a: Array, rcond: Array | None, deficient: Array
) -> None:
    if rcond is None:
        # NumPy's default can lie below the rounding errors of an SVD, and would then invert them.
        noise = max(DEFAULT_RCOND, EPS * min(max(a.shape[-2:]), 128))
        rcond = np.where(deficient, noise, DEFAULT_RCOND)
    cutoffs = np.broadcast_to(rcond, chosen.shape)[chosen]
    result[chosen] = lapack.pinv(a[chosen].astype(np.result_type(a, float)), cutoffs)


def invert_square(a: Array, rcond: Array | None) -> Array:
    result = inv(a, singular="nan")
    with np.errstate(all="ignore"):
        squares = [np.einsum("...ij,...ij", x.conj(), x).real for x in (a, result)]
        # The product of Frobenius norms bounds the condition number.
        done = np.sqrt(squares[0] * squares[1]) * (DEFAULT_RCOND if rcond is None else rcond) < 1
    if not done.all():
        require_finite(a, "a")
        fill_by_svd(result, ~done, a, rcond, np.isnan(squares[1]))
    return result


def invert_tall(a: Array, rcond: Array | None, given: Array) -> Array:
    cutoffs = DEFAULT_CUTOFFS if rcond is None else rcond.ravel()
    real = _complex.real_form(a) if a.dtype.kind == "c" else a
    result, _, states, (failed, unfinished, _) = tall.invert_members(real, cutoffs)
    if real is not a:
        result = _complex.from_real_columns(result[..., : a.shape[-2]])
    if failed is not None:
        raise_failure((failed, False), given.shape[:-2], given)
    if unfinished:
        left, deficient = states != tall.State.DONE, states == tall.State.RANK_DEFICIENT
        fill_by_svd(result, left, a, rcond, deficient)
    return result
