"""Checks of the arguments and the status, in compiled code and in the interpreter alike."""

from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload
from numpy.linalg import LinAlgError

from lsqcore._core.linear.tile import HIGHEST_DEGREE
from lsqcore._errors import ConvergenceError
from lsqcore._types import Array, Floats
from lsqcore.linalg import NotPositiveDefiniteError, SingularMatrixError
from lsqcore.numba_api import _bridge as c

_BAD_DEGREE = f"deg must be a whole number between 0 and the limit of {HIGHEST_DEGREE}"
_BAD_OUT = "out must be a writable array of float64"


def rows(array: Any) -> Floats:
    return np.ascontiguousarray(c.dense(array))


def square(a: Array) -> Floats:
    matrix = rows(a)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[-1]:
        raise ValueError("a must be a square matrix")
    return matrix


def coefficients(coef: Array) -> Floats:
    values = rows(coef)
    if values.ndim != 1 or values.size == 0:
        raise ValueError("coef must be a vector of at least one value")
    return values.reshape(values.size)


def address_of_weights(weights: Array | None, n: int) -> Any:
    return c.NULL if weights is None else _given_weights(weights, n)


def _given_weights(weights: Array, n: int) -> Any:
    values = rows(weights)
    if values.ndim != 1 or values.size != n:
        raise ValueError("weights must be a vector as long as x or b")
    return values.ctypes


def _compile_weights(weights: Any, n: Any) -> Any:
    absent = isinstance(weights, types.NoneType | types.Omitted)
    return (lambda weights, n: c.NULL) if absent else _given_weights


def count_sides(b: Floats, n_rows: int) -> int:
    if b.ndim > 2 or len(b) != n_rows:
        raise ValueError("b must be a vector or a matrix, with as many rows as a")
    return 1 if b.ndim == 1 else b.shape[-1]


def fills_nan(singular: str) -> bool:
    if singular != "raise" and singular != "nan":
        raise ValueError("singular must be 'raise' or 'nan'")
    return singular == "nan"


def _compile_fills(singular: Any) -> Any:
    """Comparing strings would take a fifth of a small solve, so a constant is read now."""
    if isinstance(singular, types.Omitted):
        return lambda singular: False
    if isinstance(singular, types.StringLiteral) and singular.literal_value in ("raise", "nan"):
        return (
            (lambda singular: True) if fills_nan(singular.literal_value) else lambda singular: False
        )
    return fills_nan


def check(status: int, answer: Floats, fills: bool) -> None:
    if status == c.BAD_ARGUMENT or status == c.SMALL_WORKSPACE:
        raise ValueError("the arrays are too large")
    if status != c.OK and fills:
        answer.fill(np.nan)
    elif status == c.SINGULAR:
        raise SingularMatrixError("the data does not determine the answer: its matrix is singular")
    elif status == c.BAD_VALUE:
        raise LinAlgError("the data holds NaN, infinity or a negative weight")
    elif status == c.OVERFLOW:
        raise LinAlgError("the answer is too large for float64; change the units of the data")
    elif status == c.NOT_DEFINITE:
        raise NotPositiveDefiniteError("the matrix is not positive definite")
    elif status == c.UNSETTLED:
        raise ConvergenceError("the search for the coefficients that are zero did not settle")


def regression(a: Array, b: Array) -> tuple[int, int, int, Floats, int, Floats]:
    """The layout, sizes, values and leading dimension of a, and the vector b."""
    given, side = c.dense(a), rows(b)
    if given.ndim != 2 or given.shape[-1] == 0:
        raise ValueError("a must be a matrix with at least one column")
    m, n = len(given), given.shape[-1]
    if side.ndim != 1 or len(side) != m:
        raise ValueError("b must be a vector, with as many rows as a")
    if given.flags.f_contiguous:
        return c.COLUMN_MAJOR, m, n, np.ascontiguousarray(given.T), m, side
    return c.ROW_MAJOR, m, n, np.ascontiguousarray(given), n, side


def degree_of(deg: int) -> int:
    if int(deg) != deg or not 0 <= deg <= HIGHEST_DEGREE:
        raise ValueError(_BAD_DEGREE)
    return int(deg)


def result(out: Floats | None, shape: tuple[int, ...]) -> Floats:
    """Where the answer goes. Pass it through `owned` before returning it."""
    if out is None:
        return np.empty(shape)
    if not (isinstance(out, np.ndarray) and out.dtype == np.float64 and out.flags.behaved):
        raise TypeError(_BAD_OUT)
    return _given_result(out, shape)


def _given_result(out: Floats, shape: tuple[int, ...]) -> Floats:
    if out.shape != shape or not out.flags.c_contiguous:
        raise ValueError("out must have the shape of the result, in C order")
    return out


def _compile_result(out: Any, shape: Any) -> Any:
    if isinstance(out, types.NoneType | types.Omitted):
        return lambda out, shape: np.empty(shape)
    is_array = isinstance(out, types.Array) and out.mutable and out.aligned
    if not (is_array and out.dtype == types.float64 and out.ndim == len(shape)):
        raise TypingError(f"{_BAD_OUT}, with the dimensions of the result")
    return lambda out, shape: _given_result(c.borrow(out), shape)


def owned(out: Floats | None, answer: Floats) -> Floats:
    return answer if out is None else out


def _compile_owned(out: Any, answer: Any) -> Any:
    absent = isinstance(out, types.NoneType | types.Omitted)
    return (lambda out, answer: answer) if absent else lambda out, answer: out


def compile_as(function: Any, choose: Any = None) -> None:
    """Let compiled code call `function`, or the form that `choose` picks for the types."""
    choose = choose or (lambda *arguments, **options: function)
    overload(function, strict=False, prefer_literal=True, jit_options={"forceinline": True})(choose)


for _function in (
    rows,
    square,
    coefficients,
    count_sides,
    check,
    regression,
    degree_of,
    _given_result,
):
    compile_as(_function)
compile_as(fills_nan, _compile_fills)
compile_as(address_of_weights, _compile_weights)
compile_as(result, _compile_result)
compile_as(owned, _compile_owned)
