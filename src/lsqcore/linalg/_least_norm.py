"""The least-norm solution of a system that does not determine every unknown."""

import numpy as np

from lsqcore._core.dependent.pivoting import pivot
from lsqcore._core.dependent.spreading import find_shares, spread
from lsqcore._types import Array
from lsqcore.linalg import _complex

EPS = float(np.finfo(float).eps)
# Columns this close in norm lose at most two digits to an SVD that ignores their units.
EVEN_COLUMNS = 100


def divide_kept(projected: Array, values: Array, rank: Array) -> Array:
    kept = np.arange(values.shape[-1]) < rank[:, None]
    quotient: Array = projected / np.where(kept, values, np.inf)[..., None]
    return quotient


def count_above(values: Array, rcond: float) -> Array:
    rank: Array = (values > rcond * values[..., :1]).sum(-1)
    return rank


def column_norms(a: Array) -> Array:
    """Free of overflow and underflow on the way. A zero column gets its matrix's largest norm."""
    largest = np.abs(a).max(-2, keepdims=True)
    norms = largest * np.linalg.norm(a / np.where(largest, largest, 1), axis=-2, keepdims=True)
    highest = norms.max(-1, keepdims=True)
    return np.where(norms, norms, np.where(highest, highest, 1))


def solve_least_norm(a: Array, b: Array, rcond: float | None) -> tuple[Array, Array, Array]:
    """The solutions, ranks and singular values of a stack `(count, m, n)`."""
    u, values, vh = np.linalg.svd(a, full_matrices=False)
    uneven = np.zeros(len(a), bool)
    if rcond is None:
        norms = column_norms(a)
        unit_free = np.linalg.svd(a / norms, compute_uv=False)
        noise = EPS * np.maximum(256, 16 * unit_free[:, 0])
        rank = (unit_free > noise[:, None]).sum(-1)
        uneven = (norms.max((1, 2)) / EVEN_COLUMNS > norms.min((1, 2))) & (rank > 0)
    else:
        rank = count_above(values, rcond)
    x = vh.conj().mT @ divide_kept(u.conj().mT @ b, values, np.where(uneven, 0, rank))
    for i in np.flatnonzero(uneven):
        x[i] = solve_uneven(a[i] / norms[i], norms[i, 0], b[i], rank[i], noise[i])
    return x, rank, values


def solve_uneven(a: Array, norms: Array, b: Array, rank: int, noise: float) -> Array:
    """Minimise |x| among the best solutions of `(a * norms) @ x = b`, where a has unit columns."""
    if a.dtype.kind == "c":
        sides = _complex.real_columns(b)
        x = solve_uneven(_complex.real_form(a), np.tile(norms, 2), sides, 2 * rank, noise)
        return _complex.from_real_columns(x)
    # The rank is settled, so the noise is set low enough to leave it alone.
    fractions, exponents = np.frexp(norms)
    noises, scales = noise / 8 * fractions, np.ldexp(0.5, -exponents.clip(-1022))
    rotated, order, inverse = pivot((a * fractions).T, noises, b.T.astype(float), rank)
    shares, _ = find_shares(rotated, order, inverse, None, 1)
    root, _ = spread(rotated, order, inverse, shares, noises, scales)
    return np.ldexp(root @ rotated[len(norms) :, : len(inverse)].T, -exponents[:, None])
