"""A factorization to solve with many times."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqcore._core.elimination.stored import StoredFactors
from lsqcore._storage import read_only, stored
from lsqcore._types import Array
from lsqcore.linalg import _complex
from lsqcore.linalg._arguments import (
    as_squares,
    raise_failure,
    require_finite,
    require_one_matrix,
    wrapped_like,
)
from lsqcore.linalg._square import as_right_side


@stored("LU")
@dataclass(frozen=True, eq=False, repr=False)
class LU:
    """What `lu` returns: `a[order] == lower @ upper` up to rounding.

    A complex matrix is factored as the real one `[[a.real, -a.imag], [a.imag, a.real]]`.

    Attributes:
        dtype: The name of the matrix's type.
        packed: Both factors of `a[i, j] * 2**(row_exponents[i] + column_exponents[j])`.
        order: The row of `a` that each row of the factors comes from.
        row_exponents: The powers of two that scale the rows.
        column_exponents: Those that scale the columns.

    Examples:
        >>> factors = lu([[1, 3], [2, 4]])
        >>> factors.order.tolist(), factors.upper.tolist()
        ([1, 0], [[2.0, 4.0], [0.0, 1.0]])
    """

    dtype: str
    packed: Array
    order: Array
    row_exponents: Array
    column_exponents: Array

    def __getattr__(self, name: str) -> Any:
        """`lu` leaves the fields until they are asked for."""
        if name not in self.__dataclass_fields__ or "_factors" not in self.__dict__:
            raise AttributeError(f"'LU' object has no attribute {name!r}")
        if name == "dtype":
            return self._dtype.type.__name__
        return read_only(getattr(self._factors, name))

    @cached_property
    def _factors(self) -> StoredFactors:
        """Only built here after unpickling."""
        factors = StoredFactors(len(self.order))
        factors.restore(self.packed, self.order, self.row_exponents, self.column_exponents)
        return factors

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        return np.dtype(self.dtype)

    @property
    def shape(self) -> tuple[int, int]:
        n = self._factors.n // (2 if self._dtype.kind == "c" else 1)
        return n, n

    @property
    def lower(self) -> Array:
        """The lower triangular factor, with ones on its diagonal."""
        factors = self._real_factors()
        rows = factors.row_exponents[factors.order]
        lower = np.tril(factors.packed, -1) + np.eye(len(rows))
        return np.asarray(np.ldexp(lower, rows - rows[:, None]), self._dtype)

    @property
    def upper(self) -> Array:
        """The upper triangular factor."""
        factors = self._real_factors()
        exponents = factors.row_exponents[factors.order, None] + factors.column_exponents
        return np.asarray(np.ldexp(np.triu(factors.packed), -exponents), self._dtype)

    def solve(self, b: ArrayLike) -> Array:
        """Solve `a @ x = b` with the stored factors.

        Args:
            b: `(n,)` or `(..., n, k)`.

        Returns:
            `x`, of the shape of `b`.

        Raises:
            LinAlgError: `b` holds NaN or infinity.

        Examples:
            >>> lu([[1, 3], [2, 4]]).solve([7, 10]).tolist()
            [1.0, 2.0]
        """
        n = self.shape[0]
        sides = as_right_side(b, n)
        dtype = (
            sides.dtype
            if sides.dtype is self._dtype
            else np.promote_types(self._dtype, sides.dtype)
        )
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


def lu(a: ArrayLike) -> LU:
    """Factor one square matrix, so that each later `.solve(b)` costs O(n²) and not O(n³).

    Args:
        a: `(n, n)`.

    Returns:
        The factors, which keep no reference to `a`.

    Raises:
        SingularMatrixError: `a` is singular to working precision.
        LinAlgError: `a` is not one square matrix, or holds NaN or infinity.

    Examples:
        >>> factors = lu([[1, 3], [2, 4]])
        >>> [factors.solve(b).tolist() for b in ([7, 10], [4, 6])]
        [[1.0, 2.0], [1.0, 1.0]]
    """
    matrix = as_squares(a)
    require_one_matrix(matrix, "lu")
    real = _complex.real_form(matrix) if matrix.dtype.kind == "c" else matrix
    factors = StoredFactors(len(real))
    if failure := factors.factor(real):
        raise_failure(failure, (), matrix)
    result = LU.__new__(LU)
    result.__dict__.update(_factors=factors, _dtype=matrix.dtype)
    return result
