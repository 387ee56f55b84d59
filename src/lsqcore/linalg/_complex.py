"""Complex matrices. NumPy solves them; small or doubtful ones are solved in their real form."""

from contextlib import suppress

import numpy as np
from numpy.linalg import LinAlgError

from lsqcore._core.elimination import stack
from lsqcore._types import Array

det, slogdet = np.linalg.det, np.linalg.slogdet

# Up to this size, doing twice the arithmetic costs less than checking NumPy's answer.
SMALL = 128
# Far below the condition of a singular matrix, since a fixed probe can underestimate it.
SAFE_CONDITION = 1e8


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


def solve_real_form(a: Array, b: Array, x: Array, fill_nan: bool) -> tuple[int, bool] | None:
    columns = np.empty((*x.shape[:-2], 2 * x.shape[-2], x.shape[-1]), x.real.dtype)
    failure = stack.solve(real_form(a), real_columns(b), columns, fill_nan)
    if not failure:
        fill_from_real_columns(x, columns)
    return failure


def solve(a: Array, b: Array | None, x: Array, fill_nan: bool) -> tuple[int, bool] | None:
    """The contract of `stack.solve`."""
    n = a.shape[-1]
    if b is None:
        b = np.eye(n)
    elif b.ndim == 1:
        b, x = b[:, None], x[..., None]
    if n <= SMALL or x.size == 0:
        return solve_real_form(a, b, x, fill_nan)

    shape = x.shape[:-2]
    a, b = np.broadcast_to(a, (*shape, n, n)), np.broadcast_to(b, x.shape)
    probe = np.broadcast_to(np.exp(1j * np.arange(1, n + 1)[:, None] ** 2), (*shape, n, 1))
    doubtful = np.ones(shape, bool)
    with suppress(LinAlgError), np.errstate(all="ignore"):
        solved = np.linalg.solve(a, np.concatenate([b, probe], axis=-1))
        x[...] = solved[..., :-1]
        condition = np.abs(a).max((-2, -1)) * np.abs(solved[..., -1]).sum(-1)
        doubtful = ~((condition < SAFE_CONDITION) & np.isfinite(solved).all((-2, -1)))
    if not doubtful.any():
        return None
    redone = x[doubtful]
    if failure := solve_real_form(a[doubtful], b[doubtful], redone, fill_nan):
        return int(np.flatnonzero(doubtful)[failure[0]]), failure[1]
    x[doubtful] = redone
    return None
