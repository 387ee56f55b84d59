"""The reduced row echelon form."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lsqcore._core.elimination import echelon
from lsqcore._types import Array
from lsqcore.linalg._arguments import (
    as_cutoff,
    as_matrices,
    require_finite,
    require_one_matrix,
    wrapped_like,
)
from lsqcore.linalg._square import inv, solve

BELOW_ANY_EXPONENT = -10_000
#: From this many pivots, it pays to try solving a system in place of eliminating row by row.
_MANY_PIVOTS = 32


class RrefResult(NamedTuple):
    """What `rref` returns: the reduced `matrix`, and the numbers of the columns of its `pivots`.

    Examples:
        >>> rref([[1, 2, 0], [2, 4, 1]]).pivots
        (0, 2)
    """

    matrix: Array
    pivots: tuple[int, ...]


def rref(a: ArrayLike, *, rtol: float | None = None) -> RrefResult:
    """The reduced row echelon form of one matrix, and its pivot columns.

    Args:
        a: `(m, n)`.
        rtol: An entry counts as zero once elimination has cancelled it to this times the terms
            that went into it, so the units of rows and columns do not matter. The default suits
            rounding error; for measured data, pass its relative precision.

    Returns:
        The named tuple `(matrix, pivots)`.

    Raises:
        LinAlgError: `a` is not one matrix, or holds NaN or infinity.

    Examples:
        >>> rref([[1, 2], [2, 4]]).matrix.tolist()
        [[1.0, 2.0], [0.0, 0.0]]
    """
    matrix = as_matrices(a)
    require_one_matrix(matrix, "rref")
    require_finite(matrix, "a")
    if rtol is None:
        # Arithmetic is in double precision, so single-precision data adds only its own rounding.
        rtol = max(
            8 * max(matrix.shape) * np.finfo(float).eps, 8 * float(np.finfo(matrix.dtype).eps)
        )
    elif not 0 <= as_cutoff(rtol, "rtol") < 1:
        raise ValueError(f"rtol must be at least 0 and below 1, not {rtol}")
    work = np.array(matrix, np.promote_types(matrix.dtype, float), order="C")
    pivots = reduce_by_solving(work, rtol) or eliminate(work, rtol)
    work += 0  # no negative zeros
    return RrefResult(wrapped_like(a, work.astype(matrix.dtype, copy=False)), pivots)


def reduce_by_solving(work: Array, rtol: float) -> tuple[int, ...] | None:
    """In place, if the leading square is so far from singular that no pivot could be cut."""
    k = min(work.shape)
    if k < _MANY_PIVOTS:
        return None
    square = work[:k, :k]
    with np.errstate(all="ignore"):
        inverse = inv(square, singular="nan") * np.abs(work[:, :k]).max()
        condition_squared = np.square(np.abs(inverse)).sum()
    if not max(rtol, 1e-14) * condition_squared < 1e-3:
        return None
    work[:k, k:] = solve(square, work[:k, k:])
    work[:, :k] = np.eye(len(work), k)
    return tuple(range(k))


def eliminate(work: Array, rtol: float) -> tuple[int, ...]:
    """In place. Returns the pivot columns."""
    parts = work.view(float).reshape(*work.shape, work.itemsize // 8)
    # Bring the largest entry of each row, then of each column, near 1, in one exact step.
    sizes = np.abs(parts).max(-1, keepdims=True)
    exponents = np.where(sizes > 0, np.frexp(sizes)[1], BELOW_ANY_EXPONENT)
    rows = exponents.max(1, keepdims=True, initial=BELOW_ANY_EXPONENT // 2)
    columns = (exponents - rows).max(0, initial=BELOW_ANY_EXPONENT)
    np.ldexp(parts, -rows - columns, out=parts)
    pivots = echelon.reduce(work, rtol)
    reduced = parts[: len(pivots)]
    np.ldexp(reduced, columns - columns[list(pivots), None], out=reduced)
    return pivots
