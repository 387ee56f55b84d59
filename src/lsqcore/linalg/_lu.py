"""A factorization to solve with many times."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqcore._core.elimination.stored import StoredFactors
from lsqcore.linalg import _complex
from lsqcore.linalg._arguments import (
    Array,
    as_squares,
    raise_failure,
    require_finite,
    require_one_matrix,
    wrapped_like,
)
from lsqcore.linalg._square import as_right_side

PICKLE_VERSION = 1
STORED_ARRAYS = {
    "lu": np.float64,
    "order": np.intp,
    "row_exponents": np.intc,
    "column_exponents": np.intc,
}


class LU:
    """The factors of a square matrix: `a[order] == lower @ upper` up to rounding. See `lu`."""

    __slots__ = ("_dtype", "_factors")

    def __init__(self, a: ArrayLike) -> None:
        matrix = as_squares(a)
        require_one_matrix(matrix, "lu")
        self._dtype = matrix.dtype
        real = _complex.real_form(matrix) if matrix.dtype.kind == "c" else matrix
        self._factors = StoredFactors(len(real))
        if failure := self._factors.factor(real):
            raise_failure(failure, (), matrix)

    @property
    def shape(self) -> tuple[int, int]:
        n = len(self._factors.order) // (2 if self._dtype.kind == "c" else 1)
        return n, n

    @property
    def order(self) -> Array:
        """The row of `a` that each row of the factors stands for."""
        return self._real_factors().order.copy()

    @property
    def lower(self) -> Array:
        """The lower triangular factor, with ones on its diagonal."""
        factors = self._real_factors()
        rows = factors.row_exponents[factors.order]
        lower = np.tril(factors.lu, -1) + np.eye(len(rows))
        return np.asarray(np.ldexp(lower, rows - rows[:, None]), self._dtype)

    @property
    def upper(self) -> Array:
        """The upper triangular factor."""
        factors = self._real_factors()
        exponents = factors.row_exponents[factors.order, None] + factors.column_exponents
        return np.asarray(np.ldexp(np.triu(factors.lu), -exponents), self._dtype)

    def solve(self, b: ArrayLike) -> Array:
        """Solve `a @ x = b`, where `b` is `(n,)` or `(..., n, k)`."""
        n = self.shape[0]
        sides = as_right_side(b, n)
        dtype = np.promote_types(self._dtype, sides.dtype)
        if sides.ndim <= 2 and dtype.kind != "c":
            return wrapped_like(b, self._solve_real(sides, dtype, sides))

        rows_first = np.moveaxis(sides, -min(sides.ndim, 2), 0)
        columns = rows_first.reshape(n, sides.size // max(n, 1))
        if self._dtype.kind == "c":
            parts = self._solve_real(_complex.real_columns(columns), np.finfo(dtype).dtype, sides)
            x = np.empty(columns.shape, dtype)
            _complex.fill_from_real_columns(x, parts)
        elif dtype.kind == "c":  # real and imaginary parts are separate columns
            parts = np.ascontiguousarray(columns).view(columns.real.dtype)
            x = self._solve_real(parts, np.finfo(dtype).dtype, sides).view(dtype)
        else:
            x = self._solve_real(columns, dtype, sides)
        return wrapped_like(b, np.moveaxis(x.reshape(rows_first.shape), 0, -min(sides.ndim, 2)))

    def _solve_real(self, columns: Array, dtype: np.dtype[Any], given: Array) -> Array:
        x = np.empty(columns.shape, dtype)
        if not self._factors.solve(columns, x):
            require_finite(given, "b")
        return x

    def _real_factors(self) -> StoredFactors:
        if self._dtype.kind == "c":
            raise TypeError("the factors of a complex matrix are not exposed; use scipy.linalg.lu")
        return self._factors

    def __repr__(self) -> str:
        return f"LU(shape={self.shape}, dtype={self._dtype})"

    def __getstate__(self) -> dict[str, Any]:
        arrays = {name: getattr(self._factors, name).copy() for name in STORED_ARRAYS}
        return {"version": PICKLE_VERSION, "dtype": self._dtype.name, **arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > PICKLE_VERSION:
            raise ValueError("this LU was saved by a later release of lsqcore; upgrade to open it")
        arrays: list[Array] = [
            np.asarray(state[name], kind) for name, kind in STORED_ARRAYS.items()
        ]
        self._dtype = np.dtype(state["dtype"])
        self._factors = StoredFactors(len(state["order"]))
        self._factors.restore(*arrays)


def lu(a: ArrayLike) -> LU:
    """Factor one square matrix, so that each later `.solve(b)` costs O(n²) and not O(n³).

    A matrix that is singular to working precision raises `SingularMatrixError`.
    """
    return LU(a)
