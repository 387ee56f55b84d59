"""Complex matrices: eliminated as they are if that is clearly safe, or else in their real form."""

import numpy as np

from lsqcore._core.elimination import stack
from lsqcore._types import Array

# In a stack, real forms of up to this size gain more from the vector lanes than they cost.
SMALL_MEMBER = 4


def in_rows(z: Array) -> Array:
    """Complex, with contiguous rows."""
    if z.dtype.kind == "c" and z.strides[-1] == z.itemsize:
        return z
    return z.astype(complex, order="C")


def real_form(a: Array) -> Array:
    """The real matrix that acts on `real_columns(x)` as `a` acts on x."""
    (m, n), real, imaginary = a.shape[-2:], a.real, a.imag
    form = np.empty((*a.shape[:-2], 2 * m, 2 * n), real.dtype)
    if m > n:  # copies quicker in long runs
        form = form.reshape(form.mT.shape).mT
    form[..., :m, :n] = form[..., m:, n:] = real
    form[..., m:, :n] = imaginary
    np.negative(imaginary, out=form[..., :m, n:])
    return form


def real_columns(b: Array) -> Array:
    return np.concatenate([b.real, b.imag], axis=-2)


def from_real_columns(columns: Array) -> Array:
    *stack, rows, count = columns.shape
    x = np.empty((*stack, rows // 2, count), complex)
    fill_from_real_columns(x, columns)
    return x


def fill_from_real_columns(x: Array, columns: Array) -> None:
    n = x.shape[-2]
    x.real, x.imag = columns[..., :n, :], columns[..., n:, :]


def hermitian_from(a: Array, flags: int) -> Array:
    """The matrix that one triangle stands for."""
    below = np.tril(a if flags & stack.LOWER else a.conj().mT, -1)
    whole = below + below.conj().mT
    np.einsum("...ii->...i", whole)[...] = np.diagonal(a, 0, -2, -1).real
    return whole


def solve(
    a: Array, b: Array | None, x: Array, fill_nan: bool, operation: int, flags: int
) -> tuple[int, int] | None:
    """The contract of `stack.solve`, for a general or a positive definite matrix."""
    n = a.shape[-1]
    if b is not None and b.ndim == 1:
        b, x = b[:, None], x[..., None]
    is_direct = not flags and (n > SMALL_MEMBER or a.size < 100 * n * n)
    if is_direct and not stack.solve(in_rows(a), b if b is None else in_rows(b), x, False):
        return None
    columns = np.empty((*x.shape[:-2], 2 * n, x.shape[-1]), x.real.dtype)
    sides = real_columns(np.eye(n) if b is None else b)
    form = real_form(hermitian_from(a, flags) if flags else a)
    if not (failure := stack.solve(form, sides, columns, fill_nan, operation, flags)):
        fill_from_real_columns(x, columns)
    return failure
