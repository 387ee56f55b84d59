"""Calls for use inside `numba.njit` functions. They work outside them too.

They take arrays of any real dtype and layout. Each returns a new float64 array, or fills and
returns `out`. Data that does not determine the answer raises `SingularMatrixError`, and NaN,
infinity or overflow raises `LinAlgError`. With `singular="nan"`, both give NaN instead.
"""

from typing import Any, Literal

import numpy as np
from numba import types

from lsqcore._types import Array, Floats
from lsqcore.numba_api import _bridge as c
from lsqcore.numba_api._arguments import (
    address_of_weights,
    check,
    coefficients,
    compile_as,
    count_sides,
    degree_of,
    fills_nan,
    owned,
    regression,
    result,
    rows,
    square,
)

__all__ = [
    "cholesky",
    "inv",
    "lstsq",
    "nnls",
    "polyfit",
    "polyfit2d",
    "polyval",
    "solve",
    "solve_definite",
    "solve_triangular",
    "weighted_lstsq",
]

OnSingular = Literal["raise", "nan"]


def solve(a: Array, b: Array, singular: OnSingular = "raise", out: Floats | None = None) -> Floats:
    """Solve `a @ x = b`.

    Args:
        a: `(n, n)`.
        b: `(n,)` or `(n, k)`.
        singular: With `"nan"`, a failure gives NaN instead of raising.
        out: A float64 array in C order, to fill and return.

    Returns:
        `x`, of the shape of `b`.

    Examples:
        >>> solve(np.array([[4, 2], [2, 10]]), np.array([8, 22])).round(6).tolist()
        [1.0, 2.0]
    """
    matrix, sides = square(a), rows(b)
    n, k = len(matrix), count_sides(sides, len(matrix))
    x = result(out, sides.shape)
    arguments = c.ROW_MAJOR, n, k, matrix.ctypes, n, sides.ctypes, k, x.ctypes, k
    status = c.run(c.solve, arguments, c.solve_work_bytes, (n, k))
    check(status, x, fills_nan(singular))
    return owned(out, x)


def solve_definite(
    a: Array, b: Array, singular: OnSingular = "raise", out: Floats | None = None
) -> Floats:
    """Solve `a @ x = b` for a positive definite `a`, with the arguments of `solve`.

    Only the lower triangle of `a` is read.

    Examples:
        >>> solve_definite(np.array([[4, 0], [2, 10]]), np.array([8, 22])).round(6).tolist()
        [1.0, 2.0]
    """
    matrix, sides = square(a), rows(b)
    n, k = len(matrix), count_sides(sides, len(matrix))
    x = result(out, sides.shape)
    arguments = c.ROW_MAJOR, n, k, matrix.ctypes, n, sides.ctypes, k, x.ctypes, k
    status = c.run(c.solve_definite, arguments, c.solve_definite_work_bytes, (n, k))
    check(status, x, fills_nan(singular))
    return owned(out, x)


def solve_triangular(
    a: Array,
    b: Array,
    trans: int = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    singular: OnSingular = "raise",
    out: Floats | None = None,
) -> Floats:
    """Solve `a @ x = b` for one triangle of `a`, with the arguments of `solve` and these.

    Args:
        trans: 1 solves with the transpose.
        lower: Whether the triangle is the lower one.
        unit_diagonal: Take the diagonal as ones, without reading it.

    Examples:
        >>> solve_triangular(np.array([[2, 0], [1, 4]]), np.array([2, 9]), lower=True).tolist()
        [1.0, 2.0]
    """
    matrix, sides = square(a), rows(b)
    n, k = len(matrix), count_sides(sides, len(matrix))
    x = result(out, sides.shape)
    if trans < 0 or trans > 2:
        raise ValueError("trans must be 0, 1 or 2")
    flags = (c.LOWER if lower else c.UPPER) + (c.TRANSPOSED if trans else 0)
    flags += c.UNIT_DIAGONAL if unit_diagonal else 0
    arguments = c.ROW_MAJOR, flags, n, k, matrix.ctypes, n, sides.ctypes, k, x.ctypes, k
    status = c.run(c.solve_triangular, arguments, c.solve_triangular_work_bytes, (n, k))
    check(status, x, fills_nan(singular))
    return owned(out, x)


def inv(a: Array, singular: OnSingular = "raise", out: Floats | None = None) -> Floats:
    """The inverse of a matrix.

    Args:
        a: `(n, n)`.
        singular: With `"nan"`, a failure gives NaN instead of raising.
        out: A float64 array in C order, to fill and return.

    Returns:
        An `(n, n)` array.

    Examples:
        >>> inv(np.array([[2, 1], [0, 4]])).tolist()
        [[0.5, -0.125], [0.0, 0.25]]
    """
    matrix = square(a)
    n = len(matrix)
    x = result(out, (n, n))
    arguments = c.ROW_MAJOR, n, matrix.ctypes, n, x.ctypes, n
    check(c.run(c.inv, arguments, c.inv_work_bytes, (n,)), x, fills_nan(singular))
    return owned(out, x)


def cholesky(a: Array, singular: OnSingular = "raise", out: Floats | None = None) -> Floats:
    """The Cholesky factor of a positive definite matrix.

    Args:
        a: `(n, n)`. Only its lower triangle is read.
        singular: With `"nan"`, a failure gives NaN instead of raising.
        out: A float64 array in C order, to fill and return.

    Returns:
        The lower triangular `x` with `x @ x.T == a`.

    Examples:
        >>> cholesky(np.array([[4, 2], [2, 10]])).tolist()
        [[2.0, 0.0], [1.0, 3.0]]
    """
    matrix = square(a)
    n = len(matrix)
    x = result(out, (n, n))
    arguments = c.ROW_MAJOR, n, matrix.ctypes, n, x.ctypes, n
    check(c.run(c.cholesky, arguments, c.cholesky_work_bytes, (n,)), x, fills_nan(singular))
    return owned(out, x)


def lstsq(a: Array, b: Array, singular: OnSingular = "raise", out: Floats | None = None) -> Floats:
    """The `x` that minimises `|a @ x - b|`.

    Args:
        a: `(m, n)`, with independent columns.
        b: `(m,)` or `(m, k)`.
        singular: With `"nan"`, a failure gives NaN instead of raising.
        out: A float64 array in C order, to fill and return.

    Returns:
        `x`: `(n,)` or `(n, k)`.

    Examples:
        >>> lstsq(np.array([[1, 0], [1, 1], [1, 2]]), np.array([1, 3, 5])).round(6).tolist()
        [1.0, 2.0]
    """
    given, sides = c.dense(a), rows(b)
    if given.ndim != 2 or given.shape[-1] == 0:
        raise ValueError("a must be a matrix with at least one column")
    m, n, k = len(given), given.shape[-1], count_sides(sides, len(given))
    x = result(out, (n, *sides.shape[1:]))
    if k == 1 and given.flags.f_contiguous:  # b and x then suit either layout
        layout, matrix, lda, ldb, ldx = c.COLUMN_MAJOR, np.ascontiguousarray(given.T), m, m, n
    else:
        layout, matrix, lda, ldb, ldx = c.ROW_MAJOR, np.ascontiguousarray(given), n, k, k
    arguments = layout, m, n, k, matrix.ctypes, lda, sides.ctypes, ldb, x.ctypes, ldx, c.NULL
    check(c.run(c.lstsq, arguments, c.lstsq_work_bytes, (m, n, k)), x, fills_nan(singular))
    return owned(out, x)


def weighted_lstsq(
    a: Array,
    b: Array,
    weights: Array | None = None,
    singular: OnSingular = "raise",
    out: Floats | None = None,
) -> Floats:
    """A weighted least-squares solution, with its standard errors.

    Args:
        a: `(m, n)`, with independent columns.
        b: `(m,)`.
        weights: They multiply the squared residuals.
        singular: With `"nan"`, a failure gives NaN instead of raising.
        out: A float64 array in C order, to fill and return.

    Returns:
        A `(2, n)` array: the solution, and its errors.

    Examples:
        >>> weighted_lstsq(np.ones((2, 1)), np.array([1, 3])).round(6).tolist()
        [[2.0], [1.0]]
    """
    layout, m, n, matrix, lda, side = regression(a, b)
    ws, both = address_of_weights(weights, m), result(out, (2, n))
    arguments = (
        layout,
        m,
        n,
        matrix.ctypes,
        lda,
        side.ctypes,
        ws,
        both.ctypes,
        both[1].ctypes,
        c.NULL,
    )
    status = c.run(c.weighted_lstsq, arguments, c.weighted_lstsq_work_bytes, (m, n))
    check(status, both, fills_nan(singular))
    return owned(out, both)


def nnls(a: Array, b: Array, singular: OnSingular = "raise", out: Floats | None = None) -> Floats:
    """The `x >= 0` that minimises `|a @ x - b|`.

    Args:
        a: `(m, n)`. It may be wide, or have dependent columns.
        b: `(m,)`.
        singular: With `"nan"`, a failure gives NaN instead of raising.
        out: A float64 array in C order, to fill and return.

    Returns:
        `x`, of shape `(n,)`.

    Examples:
        >>> nnls(np.eye(2), np.array([2, -3])).tolist()
        [2.0, 0.0]
    """
    layout, m, n, matrix, lda, side = regression(a, b)
    x = result(out, (n,))
    arguments = layout, m, n, matrix.ctypes, lda, side.ctypes, x.ctypes, c.NULL
    check(c.run(c.nnls, arguments, c.nnls_work_bytes, (m, n)), x, fills_nan(singular))
    return owned(out, x)


def polyfit(
    x: Array,
    y: Array,
    deg: int,
    weights: Array | None = None,
    singular: OnSingular = "raise",
    out: Floats | None = None,
) -> Floats:
    """Fit a polynomial to points.

    Args:
        x: A vector.
        y: A vector as long as `x`.
        deg: The degree.
        weights: They multiply the squared residuals.
        singular: With `"nan"`, a failure gives NaN instead of raising.
        out: A float64 array in C order, to fill and return.

    Returns:
        The `deg + 1` coefficients, lowest power first.

    Examples:
        >>> polyfit(np.arange(3), np.array([1, 3, 5]), 1).round(6).tolist()
        [1.0, 2.0]
    """
    xs, ys, degree = rows(x), rows(y), degree_of(deg)
    if xs.ndim != 1 or ys.ndim != 1 or xs.size != ys.size:
        raise ValueError("x and y must be vectors of the same length")
    ws = address_of_weights(weights, xs.size)
    coef, sizes = result(out, (degree + 1,)), (xs.size, degree)
    arguments = xs.size, degree, xs.ctypes, ys.ctypes, ws, coef.ctypes, c.NULL
    check(c.run(c.polyfit, arguments, c.polyfit_work_bytes, sizes), coef, fills_nan(singular))
    return owned(out, coef)


def polyfit2d(
    x: Array,
    y: Array,
    z: Array,
    deg: int,
    weights: Array | None = None,
    singular: OnSingular = "raise",
    out: Floats | None = None,
) -> Floats:
    """Fit a polynomial surface to scattered points.

    Args:
        x: A vector.
        y: The other coordinate of each point.
        z: The height at each point.
        deg: The total degree.
        weights: They multiply the squared residuals.
        singular: With `"nan"`, a failure gives NaN instead of raising.
        out: A float64 array in C order, to fill and return.

    Returns:
        The coefficients of 1, x, y, x², xy, y² and so on.

    Examples:
        >>> x, y = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
        >>> polyfit2d(x, y, 1 + 2 * x + 3 * y, 1).round(6).tolist()
        [1.0, 2.0, 3.0]
    """
    xs, ys, zs, degree = rows(x), rows(y), rows(z), degree_of(deg)
    if xs.ndim != 1 or ys.ndim != 1 or zs.ndim != 1 or not xs.size == ys.size == zs.size:
        raise ValueError("x, y and z must be vectors of the same length")
    ws = address_of_weights(weights, xs.size)
    coef, sizes = result(out, ((degree + 1) * (degree + 2) // 2,)), (xs.size, degree)
    arguments = xs.size, degree, xs.ctypes, ys.ctypes, zs.ctypes, ws, coef.ctypes, c.NULL
    check(c.run(c.polyfit2d, arguments, c.polyfit2d_work_bytes, sizes), coef, fills_nan(singular))
    return owned(out, coef)


def polyval(x: Array | float, coef: Array, out: Floats | None = None) -> Any:
    """Evaluate `coef[0] + coef[1] * x + ...`.

    Args:
        x: A number, or an array of any shape.
        coef: The coefficients, lowest power first.
        out: A float64 array in C order, to fill and return. It may be `x`.

    Returns:
        The values, in the shape of `x`.

    Examples:
        >>> polyval(np.arange(3), np.array([1, 2])).tolist()
        [1.0, 3.0, 5.0]
    """
    y = _at_array(x, coef, out)
    return y if y.ndim else y[()]


def _at_array(x: Any, coef: Any, out: Any = None) -> Floats:
    points, values, y = rows(x), coefficients(coef), result(out, np.shape(x))
    if _overlap(y, values) or (_overlap(y, points) and y.ctypes.data != points.ctypes.data):
        raise ValueError("out may be x itself, but may not otherwise overlap x or coef")
    c.polyval(y.size, values.size - 1, values.ctypes, points.ctypes, y.ctypes)
    return owned(out, y)


def _overlap(a: Floats, b: Floats) -> Any:
    return -8 * b.size < np.intp(b.ctypes.data) - np.intp(a.ctypes.data) < 8 * a.size


def _at_number(x: Any, coef: Any, out: None = None) -> Any:
    """Allocates nothing, so that it can stand in an inner loop."""
    values = coefficients(coef)
    total = values[-1]
    for power in range(values.size - 2, -1, -1):
        total = total * x + values[power]
    return total


def _compile_polyval(x: Any, coef: Any, out: Any = None) -> Any:
    is_plain = out is None or isinstance(out, types.NoneType | types.Omitted)
    return _at_number if is_plain and isinstance(x, types.Integer | types.Float) else _at_array


for _name in __all__:
    compile_as(globals()[_name], _compile_polyval if _name == "polyval" else None)
compile_as(_overlap)
