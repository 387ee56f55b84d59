"""Square systems, inverses and determinants."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lsqcore._core.elimination import stack
from lsqcore._types import Array
from lsqcore.linalg import _complex
from lsqcore.linalg._arguments import (
    as_array,
    as_squares,
    raise_failure,
    require_finite,
    require_same_rows,
    stack_shape,
    wrapped_like,
)

OnSingular = Literal["raise", "nan"]


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def as_right_side(b: ArrayLike, n: int) -> Array:
    array = as_array(b, "b")
    shape = array.shape
    if not shape or shape[0 if len(shape) == 1 else -2] != n:
        raise ValueError(
            f"b must have shape ({n},) or (..., {n}, k) to match a, but has shape {shape}"
            + ("; for a stack of vectors pass b[..., None]" if shape[1:][-1:] == (n,) else "")
        )
    return array


def fill_solution(a: Array, b: Array | None, x: Array, singular: OnSingular) -> None:
    if singular != "raise" and singular != "nan":
        raise ValueError(f"singular must be 'raise' or 'nan', not {singular!r}")
    route = _complex if x.dtype.kind == "c" else stack
    failure = route.solve(a, b, x, singular == "nan")
    if failure:
        raise_failure(failure, x.shape[: -1 if b is not None and b.ndim == 1 else -2], a, b)


def solve(a: ArrayLike, b: ArrayLike, *, singular: OnSingular = "raise") -> Array:
    """Solve `a @ x = b` by Gaussian elimination with partial pivoting.

    `a` is `(..., n, n)`. `b` is one vector `(n,)`, or `(..., n, k)`, and the stacks broadcast.
    A matrix that is singular to working precision raises `SingularMatrixError`, and NaN or
    infinity raises `LinAlgError`. With `singular="nan"`, either gives NaN for that member.
    """
    if singular == "raise" and (x := stack.quick_solve(a, b)) is not None:
        return x
    matrices = as_squares(a)
    sides = as_right_side(b, matrices.shape[-1])
    require_same_rows(a, b)
    dtype = matrices.dtype
    if dtype is not sides.dtype:
        dtype = np.promote_types(dtype, sides.dtype)
    x = np.empty(stack_shape(matrices, sides) + sides.shape[-2:], dtype)
    fill_solution(matrices, sides, x, singular)
    return wrapped_like(b, x)


def inv(a: ArrayLike, *, singular: OnSingular = "raise") -> Array:
    """The inverse of each matrix in `a`, which is `(..., n, n)`. Errors are as in `solve`."""
    if singular == "raise" and (x := stack.quick_inverse(a)) is not None:
        return x
    matrices = as_squares(a)
    x = np.empty(matrices.shape, matrices.dtype)
    fill_solution(matrices, None, x, singular)
    return wrapped_like(a, x)


def fill_determinants(a: Array, x: Array, signs: Array | None) -> bool:
    """False for complex matrices that are empty, nearly singular or near the ends of the range."""
    if a.dtype.kind != "c":
        if failure := stack.determinants(a, x, signs):
            raise_failure(failure, x.shape, a)
        return True
    if a.size and not stack.determinants(_complex.in_rows(a), x, signs):
        return True
    require_finite(a, "a")
    return False


def det(a: ArrayLike) -> Any:
    """The determinant of each matrix in `a`. It overflows only if the answer itself does."""
    if (value := stack.quick_determinant(a)) is not None:
        return value
    matrices = as_squares(a)
    x = np.empty(matrices.shape[:-2], matrices.dtype)
    if not fill_determinants(matrices, x, None):
        with np.errstate(all="ignore"):  # on Arm, LAPACK leaves flags set for a singular matrix
            return np.linalg.det(matrices)
    return x if x.ndim else x[()]


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The sign of each determinant, and the natural logarithm of its magnitude."""
    matrices = as_squares(a)
    shape, dtype = matrices.shape[:-2], matrices.dtype
    signs, logs = np.empty(shape, dtype), np.empty(shape, dtype.char.lower())
    if not fill_determinants(matrices, logs, signs):
        with np.errstate(all="ignore"):
            return SlogdetResult(*np.linalg.slogdet(matrices))
    return SlogdetResult(signs, logs) if shape else SlogdetResult(signs[()], logs[()])
