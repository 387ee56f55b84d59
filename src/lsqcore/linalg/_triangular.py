"""Triangular systems."""

import numpy as np
from numpy.typing import ArrayLike

from lsqcore._core.elimination import stack
from lsqcore._core.elimination.jobs import Operation
from lsqcore._types import Array
from lsqcore.linalg import _complex
from lsqcore.linalg._arguments import as_flag, in_triangle, raise_failure, stack_of, wrapped_like
from lsqcore.linalg._square import read_system

_TRIANGULAR = int(Operation.SOLVE_TRIANGULAR)


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solve `a @ x = b` for a triangular `a`, as `scipy.linalg.solve_triangular` does.

    Args:
        a: `(..., n, n)`. Only one triangle is read.
        b: One vector `(n,)`, or `(..., n, k)`. The stacks broadcast.
        trans: 1 or `"T"` solves with the transpose of `a`, and 2 or `"C"` with its conjugate.
        lower: Whether the triangle is the lower one.
        unit_diagonal: Take the diagonal as ones, without reading it.
        overwrite_b: Has no effect: `b` is never modified.
        check_finite: Has no effect: the check costs nothing, and is always made.

    Returns:
        `x`: `(..., n)` for a vector `b`, or else `(..., n, k)`.

    Raises:
        SingularMatrixError: The diagonal holds a zero. Its `index` names the member.
        LinAlgError: The triangle or `b` holds NaN or infinity.

    Examples:
        >>> solve_triangular([[2, 0], [1, 4]], [2, 9], lower=True).tolist()
        [1.0, 2.0]
    """
    if isinstance(trans, np.ndarray) or trans not in (0, "N", 1, "T", 2, "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    matrices, sides, x = read_system(a, b)
    stored = stack.LOWER if as_flag(lower, "lower") else stack.UPPER
    stored |= stack.UNIT if as_flag(unit_diagonal, "unit_diagonal") else 0
    flags = stored if trans in (0, "N") else stored | stack.TRANSPOSED
    if x.dtype.kind == "c":
        failure = solve_complex(matrices.conj() if trans in (2, "C") else matrices, sides, x, flags)
    else:
        failure = stack.solve(matrices, sides, x, False, _TRIANGULAR, flags)
    if failure:
        raise_failure(failure, stack_of(x, sides), in_triangle(matrices, stored), sides)
    return wrapped_like(b, x)


def solve_complex(a: Array, b: Array, x: Array, flags: int) -> tuple[int, int] | None:
    if flags & stack.TRANSPOSED:
        a, flags = a.mT, flags ^ (stack.LOWER | stack.UPPER | stack.TRANSPOSED)
    if b.ndim == 1:
        b, x = b[:, np.newaxis], x[..., np.newaxis]
    return stack.solve(_complex.in_rows(a), _complex.in_rows(b), x, False, _TRIANGULAR, flags)
