"""Square systems, inverses and determinants."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lsqcore._core.elimination import stack
from lsqcore._core.elimination.jobs import Operation
from lsqcore._core.runtime import lapack
from lsqcore._types import Array
from lsqcore.linalg import _complex
from lsqcore.linalg._arguments import (
    as_array,
    as_flag,
    as_squares,
    in_triangle,
    raise_failure,
    require_finite,
    require_same_rows,
    stack_of,
    stack_shape,
    wrapped_like,
)

OnSingular = Literal["raise", "nan"]
Structure = Literal["gen", "general", "pos", "positive definite"] | None

_GENERAL, _DEFINITE = int(Operation.SOLVE), int(Operation.SOLVE_DEFINITE)


class SlogdetResult(NamedTuple):
    """What `slogdet` returns: the determinant is `sign * exp(logabsdet)`.

    Examples:
        >>> float(slogdet([[0, 1], [1, 0]]).sign)
        -1.0
    """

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


def read_system(a: ArrayLike, b: ArrayLike) -> tuple[Array, Array, Array]:
    """Both as arrays, and room for the solution."""
    matrices = as_squares(a)
    sides = as_right_side(b, matrices.shape[-1])
    require_same_rows(a, b)
    dtype = matrices.dtype
    if dtype is not sides.dtype:
        dtype = np.promote_types(dtype, sides.dtype)
    return matrices, sides, np.empty(stack_shape(matrices, sides) + sides.shape[-2:], dtype)


def fill_solution(
    a: Array, b: Array | None, x: Array, singular: OnSingular, triangle: int = 0
) -> None:
    """The flag of a triangle means that it holds a positive definite matrix."""
    if singular != "raise" and singular != "nan":
        raise ValueError(f"singular must be 'raise' or 'nan', not {singular!r}")
    route = _complex if x.dtype.kind == "c" else stack
    failure = route.solve(a, b, x, singular == "nan", _DEFINITE if triangle else _GENERAL, triangle)
    if failure:
        raise_failure(failure, stack_of(x, b), in_triangle(a, triangle) if triangle else a, b)


def triangle_of(assume_a: str, lower: bool) -> int:
    """The flag of the triangle that holds a positive definite matrix, or 0 for a general one."""
    if isinstance(assume_a, str) and assume_a in ("gen", "general"):
        return 0
    if isinstance(assume_a, str) and assume_a in ("pos", "positive definite"):
        return stack.LOWER if as_flag(lower, "lower") else stack.UPPER
    raise ValueError(f"assume_a must be 'general' or 'pos', not {assume_a!r}")


def solve(
    a: ArrayLike,
    b: ArrayLike,
    *,
    assume_a: Structure = None,
    lower: bool = False,
    singular: OnSingular = "raise",
) -> Array:
    """Solve `a @ x = b` by Gaussian elimination with partial pivoting, or by Cholesky's method.

    Args:
        a: `(..., n, n)`.
        b: One vector `(n,)`, or `(..., n, k)`. The stacks broadcast.
        assume_a: `"pos"` takes `a` as positive definite, which halves the work. As in SciPy, only
            its upper triangle is then read.
        lower: With `"pos"`, read the lower triangle instead.
        singular: With `"nan"`, a member that would raise gives NaN, and the others are solved.

    Returns:
        `x`: `(..., n)` for a vector `b`, or else `(..., n, k)`.

    Raises:
        SingularMatrixError: A matrix is singular to working precision. Its `index` says which.
        NotPositiveDefiniteError: With `"pos"`, a matrix is not.
        LinAlgError: An argument holds NaN or infinity.

    Examples:
        >>> solve([[4, 2], [2, 10]], [8, 22], assume_a="pos").tolist()
        [1.0, 2.0]
    """
    triangle = 0 if assume_a is None else triangle_of(assume_a, lower)
    if singular == "raise" and (x := stack.quick_solve(a, b, triangle)) is not None:
        return x
    matrices, sides, x = read_system(a, b)
    fill_solution(matrices, sides, x, singular, triangle)
    return wrapped_like(b, x)


def inv(a: ArrayLike, *, singular: OnSingular = "raise") -> Array:
    """The inverse of each matrix. To solve a system, `solve` is faster and more accurate.

    Args:
        a: `(..., n, n)`.
        singular: With `"nan"`, a member that would raise gives NaN, and the others are inverted.

    Returns:
        An array of the shape of `a`.

    Raises:
        SingularMatrixError: A matrix is singular to working precision. Its `index` says which.
        LinAlgError: `a` is not square, or holds NaN or infinity.

    Examples:
        >>> inv([[2, 1], [0, 4]]).tolist()
        [[0.5, -0.125], [0.0, 0.25]]
    """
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
    """The determinant of each matrix in `a`. It overflows only if the answer itself does.

    Args:
        a: `(..., n, n)`.

    Returns:
        A number, or an array with one for each member.

    Raises:
        LinAlgError: `a` is not square, or holds NaN or infinity.

    Examples:
        >>> float(det([[4, 2], [2, 10]]))
        36.0
    """
    if (value := stack.quick_determinant(a)) is not None:
        return value
    matrices = as_squares(a)
    x = np.empty(matrices.shape[:-2], matrices.dtype)
    if not fill_determinants(matrices, x, None):
        with np.errstate(all="ignore"):  # on Arm, LAPACK leaves flags set for a singular matrix
            return lapack.det(matrices)
    return x if x.ndim else x[()]


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The sign of each determinant, and the natural logarithm of its magnitude.

    Args:
        a: `(..., n, n)`.

    Returns:
        `(sign, logabsdet)`, which is `(0, -inf)` for a determinant of zero.

    Raises:
        LinAlgError: `a` is not square, or holds NaN or infinity.

    Examples:
        >>> round(float(slogdet(10 * np.eye(400)).logabsdet), 2)
        921.03
    """
    matrices = as_squares(a)
    shape, dtype = matrices.shape[:-2], matrices.dtype
    signs, logs = np.empty(shape, dtype), np.empty(shape, dtype.char.lower())
    if not fill_determinants(matrices, logs, signs):
        with np.errstate(all="ignore"):
            return SlogdetResult(*lapack.slogdet(matrices))
    return SlogdetResult(signs, logs) if shape else SlogdetResult(signs[()], logs[()])
