"""Calls for use inside `numba.njit` functions. They work outside them too.

They take arrays of any real dtype and layout, and return new float64 arrays. Data that does not
determine the answer raises `SingularMatrixError`, and NaN, infinity or overflow raises
`LinAlgError`. With `singular="nan"`, both give NaN instead.
"""

from typing import Any, Literal

import numpy as np
from numba import types
from numba.extending import overload
from numpy.linalg import LinAlgError

from lsqcore._core.linear.tile import HIGHEST_DEGREE
from lsqcore._types import Array, Floats
from lsqcore.linalg import SingularMatrixError
from lsqcore.numba_api import _bridge as c

__all__ = ["inv", "lstsq", "polyfit", "polyval", "solve"]

OnSingular = Literal["raise", "nan"]

_BAD_DEGREE = f"deg must be a whole number between 0 and the limit of {HIGHEST_DEGREE}"


def solve(a: Array, b: Array, singular: OnSingular = "raise") -> Floats:
    """The solution of `a @ x = b`, where `a` is `(n, n)` and `b` is `(n,)` or `(n, k)`."""
    matrix, sides = _square(a), _rows(b)
    n, k = len(matrix), _count_sides(sides, len(matrix))
    x = np.empty(sides.shape)
    arguments = c.ROW_MAJOR, n, k, matrix.ctypes, n, sides.ctypes, k, x.ctypes, k
    _check(c.run(c.solve, arguments, c.solve_work_bytes, (n, k)), x, _fills(singular))
    return x


def inv(a: Array, singular: OnSingular = "raise") -> Floats:
    """The inverse of the `(n, n)` matrix `a`."""
    matrix = _square(a)
    n = len(matrix)
    x = np.empty((n, n))
    arguments = c.ROW_MAJOR, n, matrix.ctypes, n, x.ctypes, n
    _check(c.run(c.inv, arguments, c.inv_work_bytes, (n,)), x, _fills(singular))
    return x


def lstsq(a: Array, b: Array, singular: OnSingular = "raise") -> Floats:
    """The x that minimises `|a @ x - b|`, where `a` is `(m, n)` and `b` is `(m,)` or `(m, k)`."""
    given, sides = c.dense(a), _rows(b)
    if given.ndim != 2 or given.shape[-1] == 0:
        raise ValueError("a must be a matrix with at least one column")
    m, n, k = len(given), given.shape[-1], _count_sides(sides, len(given))
    x = np.empty((n, *sides.shape[1:]))
    if k == 1 and given.flags.f_contiguous:  # b and x then suit either layout
        layout, matrix, lda, ldb, ldx = c.COLUMN_MAJOR, np.ascontiguousarray(given.T), m, m, n
    else:
        layout, matrix, lda, ldb, ldx = c.ROW_MAJOR, np.ascontiguousarray(given), n, k, k
    arguments = layout, m, n, k, matrix.ctypes, lda, sides.ctypes, ldb, x.ctypes, ldx, c.NULL
    _check(c.run(c.lstsq, arguments, c.lstsq_work_bytes, (m, n, k)), x, _fills(singular))
    return x


def polyfit(
    x: Array, y: Array, deg: int, weights: Array | None = None, singular: OnSingular = "raise"
) -> Floats:
    """A polynomial's coefficients, lowest power first. `weights` multiply squared residuals."""
    xs, ys, degree = _rows(x), _rows(y), int(deg)
    if xs.ndim != 1 or ys.ndim != 1 or xs.size != ys.size:
        raise ValueError("x and y must be vectors of the same length")
    if degree != deg or not 0 <= degree <= HIGHEST_DEGREE:
        raise ValueError(_BAD_DEGREE)
    ws = _weights(weights, xs.size)
    coef, sizes = np.empty(degree + 1), (xs.size, degree)
    arguments = xs.size, degree, xs.ctypes, ys.ctypes, ws, coef.ctypes, c.NULL
    _check(c.run(c.polyfit, arguments, c.polyfit_work_bytes, sizes), coef, _fills(singular))
    return coef


def polyval(x: Array | float, coef: Array) -> Any:
    """`coef[0] + coef[1] * x + ...` at a number, or at an array of any shape."""
    return _at_array(x, coef)[()]


def _at_array(x: Any, coef: Any) -> Floats:
    points, values, y = _rows(x), _coefficients(coef), np.empty(np.shape(x))
    c.polyval(y.size, values.size - 1, values.ctypes, points.ctypes, y.ctypes)
    return y


def _at_number(x: Any, coef: Any) -> Any:
    """Allocates nothing, so that it can stand in an inner loop."""
    values = _coefficients(coef)
    total = values[-1]
    for power in range(values.size - 2, -1, -1):
        total = total * x + values[power]
    return total


def _compile_polyval(x: Any, coef: Any) -> Any:
    return _at_number if isinstance(x, types.Integer | types.Float) else _at_array


def _rows(array: Any) -> Floats:
    return np.ascontiguousarray(c.dense(array))


def _square(a: Array) -> Floats:
    matrix = _rows(a)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[-1]:
        raise ValueError("a must be a square matrix")
    return matrix


def _coefficients(coef: Array) -> Floats:
    values = _rows(coef)
    if values.ndim != 1 or values.size == 0:
        raise ValueError("coef must be a vector of at least one value")
    return values.reshape(values.size)


def _weights(weights: Array | None, n: int) -> Any:
    return c.NULL if weights is None else _given_weights(weights, n)


def _given_weights(weights: Array, n: int) -> Any:
    values = _rows(weights)
    if values.ndim != 1 or values.size != n:
        raise ValueError("weights must be a vector as long as x")
    return values.ctypes


def _compile_weights(weights: Any, n: Any) -> Any:
    absent = isinstance(weights, types.NoneType | types.Omitted)
    return (lambda weights, n: c.NULL) if absent else _given_weights


def _count_sides(b: Floats, n_rows: int) -> int:
    if b.ndim > 2 or len(b) != n_rows:
        raise ValueError("b must be a vector or a matrix, with as many rows as a")
    return 1 if b.ndim == 1 else b.shape[-1]


def _fills(singular: str) -> bool:
    if singular != "raise" and singular != "nan":
        raise ValueError("singular must be 'raise' or 'nan'")
    return singular == "nan"


def _compile_fills(singular: Any) -> Any:
    """Comparing strings would take a fifth of a small solve, so a constant is read now."""
    if isinstance(singular, types.Omitted):
        return lambda singular: False
    if isinstance(singular, types.StringLiteral) and singular.literal_value in ("raise", "nan"):
        return (lambda singular: True) if _fills(singular.literal_value) else lambda singular: False
    return _fills


def _check(status: int, answer: Floats, fills: bool) -> None:
    if status > c.OVERFLOW:
        raise ValueError("the arrays are too large")
    if status != c.OK and fills:
        answer.fill(np.nan)
    elif status == c.SINGULAR:
        raise SingularMatrixError("the data does not determine the answer: its matrix is singular")
    elif status == c.BAD_VALUE:
        raise LinAlgError("the data holds NaN, infinity or a negative weight")
    elif status == c.OVERFLOW:
        raise LinAlgError("the answer is too large for float64; change the units of the data")


def _compile(function: Any, choose: Any = None) -> None:
    """Let compiled code call `function`, or the form that `choose` picks for the types."""
    choose = choose or (lambda *arguments, **options: function)
    overload(function, strict=False, prefer_literal=True, jit_options={"forceinline": True})(choose)


for _function in solve, inv, lstsq, polyfit, _rows, _square, _coefficients, _count_sides, _check:
    _compile(_function)
_compile(_fills, _compile_fills)
_compile(_weights, _compile_weights)
_compile(polyval, _compile_polyval)
