"""The least-norm solution of a system that does not determine every unknown."""

import numpy as np

from lsqcore._core.deficient.minimum_norm import find_shares, spread
from lsqcore._core.deficient.pivoting import pivot
from lsqcore._core.linear.solver import NOISE_ROUNDINGS
from lsqcore._core.runtime import lapack
from lsqcore._types import Array
from lsqcore.linalg import _complex

EPS = float(np.finfo(float).eps)


def count_above(values: Array, rcond: float) -> Array:
    rank: Array = (values > rcond * values[..., :1]).sum(-1)
    return rank


def solve_least_norm(a: Array, b: Array, rcond: float | None) -> tuple[Array, Array]:
    """The solutions and ranks of a stack `(count, m, n)`."""
    if rcond is None:
        solve = _solve_complex if a.dtype.kind == "c" else _solve_real
        solutions, ranks = zip(*map(solve, a, b), strict=True)
        return np.array(solutions), np.array(ranks)
    u, values, vh = lapack.svd(a, full_matrices=False)
    rank = count_above(values, rcond)
    divisors = np.where(np.arange(values.shape[-1]) < rank[:, None], values, np.inf)
    return vh.conj().mT @ (u.conj().mT @ b / divisors[..., None]), rank


def _solve_real(a: Array, b: Array, most: int | None = None) -> tuple[Array, int]:
    """Judges the rank as `fit` does, whatever the columns' units."""
    exponents = np.frexp(np.abs(a).max(axis=0))[1]
    columns, scales = np.ldexp(a, -exponents).T, np.ldexp(0.5, -exponents.clip(-1022))
    noise = NOISE_ROUNDINGS * EPS * np.sqrt(np.vecdot(columns, columns))
    rotated, order, inverse = pivot(columns, noise, b.T, len(a) if most is None else most)
    shares, _ = find_shares(rotated, order, inverse, None, 1)
    root, _ = spread(rotated, order, inverse, shares, noise, scales)
    rank = len(inverse)
    return np.ldexp(root @ rotated[len(columns) :, :rank].T, -exponents[:, None]), rank


def _solve_complex(a: Array, b: Array) -> tuple[Array, int]:
    form, sides = _complex.real_form(a), _complex.real_columns(b)
    x, rank = _solve_real(form, sides)
    if rank % 2:  # rounding has split a pair of columns
        x, rank = _solve_real(form, sides, rank - 1)
    return _complex.from_real_columns(x), rank // 2
