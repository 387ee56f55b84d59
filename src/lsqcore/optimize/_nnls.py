"""Non-negative least squares, with SciPy's signature."""

from typing import Any

import numpy as np

from lsqcore._api.linear import fit
from lsqcore._core.direct import nonnegative
from lsqcore._errors import muted
from lsqcore._inputs.columns import read_array
from lsqcore._inputs.numbers import with_nan
from lsqcore._inputs.pairing import check_indexes
from lsqcore._limits import check_columns
from lsqcore._types import Data, Floats


def nnls(A: Data, b: Data, maxiter: int | None = None, *, atol: Any = None) -> tuple[Floats, Any]:
    """The `x >= 0` that minimises `|A @ x - b|`, as `scipy.optimize.nnls` finds it.

    Args:
        A: `(m, n)`. It may be wide, or have dependent columns.
        b: `(m,)`, or `(m, k)` for many problems at once. As in SciPy, one column is a vector.
        maxiter: Has no effect: the search is exact, and runs to its end.
        atol: Has no effect.

    Returns:
        `x` and the norm of its residuals: `(n,)` and a number, or `(n, k)` and `(k,)`.

    Raises:
        ValueError: The shapes do not match, or a value is not finite.

    Examples:
        >>> x, norm = nnls([[1, 0], [0, 1]], [2, -3])
        >>> x.tolist(), norm
        ([2.0, 0.0], 3.0)
    """
    matrix, sides = _floats(A, "A"), _floats(b, "b")
    if matrix is not A and sides is not b:
        check_indexes([("A", A), ("b", b)])
    if matrix.ndim != 2 or sides.ndim not in (1, 2) or len(sides) != len(matrix):
        raise ValueError(
            f"A must be a matrix, and b a vector or a matrix with as many rows, "
            f"but their shapes are {matrix.shape} and {sides.shape}"
        )
    check_columns(*matrix.shape)
    if sides.shape[1:] == (1,):
        sides = sides[:, 0]
    if sides.ndim == 1 and matrix.size and (found := nonnegative.solve(matrix, sides)):
        return found
    _require_finite(matrix, "A")
    if not (matrix.size and sides.size):
        _require_finite(sides, "b")
        return np.zeros((matrix.shape[1], *sides.shape[1:])), np.linalg.norm(sides, axis=0)
    return _solve_many(matrix, sides)


def _solve_many(matrix: Floats, sides: Floats) -> tuple[Floats, Any]:
    """Also says why one vector could not be solved."""
    largest = np.abs(sides).max(axis=0)
    if not np.isfinite(largest).all():
        _require_finite(sides, "b")
    exponents = np.frexp(largest)[1]
    exponents *= np.abs(exponents) > 300  # or the squares would be out of range
    with muted():
        scaled = np.ldexp(sides, -exponents) if exponents.any() else sides
        found = fit(matrix, scaled, intercept=False, bounds=(0, np.inf))
    with np.errstate(over="ignore"):
        x = np.ldexp(found.coef.T, exponents)
    if np.isinf(x).any():
        raise ValueError("x is too large for float64; change the units of the data")
    return x, np.ldexp(np.sqrt(found.rss), exponents)


def _floats(value: Data, label: str) -> Floats:
    """Masked entries become NaN."""
    if type(value) is np.ndarray and value.dtype == np.float64 and value.flags.aligned:
        return value
    return np.require(with_nan(read_array(value, label)), requirements="A")


def _require_finite(values: Floats, label: str) -> None:
    if len(places := np.argwhere(~np.isfinite(values))):
        raise ValueError(f"{label}{places[0].tolist()} is NaN, infinite or masked")
