"""The reduced row echelon form."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lsqcore._core.elimination import echelon
from lsqcore.linalg._arguments import (
    Array,
    as_matrices,
    require_finite,
    require_one_matrix,
    wrapped_like,
)


class RrefResult(NamedTuple):
    matrix: Array
    pivots: tuple[int, ...]


def rref(a: ArrayLike, *, rtol: float | None = None) -> RrefResult:
    """The reduced row echelon form of one matrix, and its pivot columns.

    An entry counts as zero once elimination has cancelled it to `rtol` times the terms that went
    into it, so the units of rows and columns do not matter. The default suits rounding error;
    for measured data, pass its relative precision.
    """
    matrix = as_matrices(a)
    require_one_matrix(matrix, "rref")
    require_finite(matrix, "a")
    if rtol is None:
        # Arithmetic is in double precision, so single-precision data adds only its own rounding.
        rtol = max(8 * max(matrix.shape) * np.finfo(float).eps, 8 * float(np.finfo(matrix.dtype).eps))
    elif not 0 <= rtol < 1:
        raise ValueError(f"rtol must be at least 0 and below 1, not {rtol}")
    work = np.array(matrix, np.promote_types(matrix.dtype, float), order="C")
    parts = work.view(float).reshape(*work.shape, work.itemsize // 8)

    def normalize(axis: int) -> Array:
        largest = np.abs(parts).max((axis, 2), initial=0, keepdims=True)
        exponents: Array = np.frexp(largest)[1]
        np.ldexp(parts, -exponents, out=parts)
        return exponents

    normalize(axis=1)
    columns = normalize(axis=0)[0]
    pivots = echelon.reduce(work, rtol)
    reduced = parts[: len(pivots)]
    np.ldexp(reduced, columns - columns[list(pivots), None], out=reduced)
    work += 0  # no negative zeros
    return RrefResult(wrapped_like(a, work.astype(matrix.dtype, copy=False)), pivots)
