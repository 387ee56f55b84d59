"""Complex matrices. NumPy solves them; a doubtful one is judged in its real form."""

from contextlib import suppress

import numpy as np
from numpy.linalg import LinAlgError

from lsqcore._core.elimination import stack
from lsqcore.linalg._arguments import Array

det, slogdet = np.linalg.det, np.linalg.slogdet

# Far below the condition of a singular matrix, since a fixed probe can underestimate it.
SAFE_CONDITION = 1e8


def real_form(a: Array) -> Array:
    """The real matrix that acts on `real_columns(x)` as `a` acts on x."""
    return np.block([[a.real, -a.imag], [a.imag, a.real]])


def real_columns(b: Array) -> Array:
    return np.concatenate([b.real, b.imag], axis=-2)


def complex_columns(x: Array) -> Array:
    real, imaginary = np.split(x, 2, axis=-2)
    result = real.astype(np.promote_types(x.dtype, np.complex64))
    result.imag = imaginary
    return result


def solve(a: Array, b: Array | None, x: Array, fill_nan: bool) -> tuple[int, bool] | None:
    """The contract of `stack.solve`."""
    if x.size == 0:
        return None
    n = a.shape[-1]
    if b is None:
        b = np.eye(n)
    elif b.ndim == 1:
        b, x = b[:, None], x[..., None]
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
    sides = real_columns(b[doubtful])
    solved = np.empty(sides.shape, x.real.dtype)
    if failure := stack.solve(real_form(a[doubtful]), sides, solved, fill_nan):
        return int(np.flatnonzero(doubtful)[failure[0]]), failure[1]
    x[doubtful] = complex_columns(solved)
    return None
