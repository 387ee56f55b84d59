"""The least-norm solution of a system that does not determine every unknown."""

import numpy as np

from lsqcore._types import Array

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
    from scipy.linalg import cho_factor, cho_solve, qr, solve_triangular

    # Write every column, and the fitted part of b, as a mix of `rank` basic columns.
    n = len(norms)
    q, r, order = qr(a, mode="economic", pivoting=True)
    corner = r[:rank, :rank]
    mixes = solve_triangular(corner, np.hstack([r[:rank], q[:, :rank].conj().T @ b]))
    mixes[:, :rank] = np.eye(rank)
    # A share that is only rounding error would let a large column stand in for a small one.
    reach = np.linalg.norm(solve_triangular(corner, np.eye(rank)), axis=1, keepdims=True)
    shares = mixes[:, rank:n]
    shares[np.abs(shares) <= np.minimum(noise / 8 * reach, 1e-3)] = 0

    norms = norms[order]
    basic_norms = norms[exchange_for_large_columns(mixes, np.log2(norms), noise), None]
    shares, fixed = mixes[:, :n] * norms / basic_norms, mixes[:, n:] / basic_norms
    # Now `shares @ x = fixed` is well conditioned, as it holds the identity and nothing above 2.
    gram = cho_factor(shares @ shares.conj().T)
    x = np.empty((n, b.shape[1]), fixed.dtype)
    x[order] = shares.conj().T @ cho_solve(gram, fixed, check_finite=False)
    return x


def exchange_for_large_columns(mixes: Array, log_norms: Array, noise: float) -> Array:
    """Make basic any column that is over twice a basic one. Returns the basic columns.

    Each exchange doubles the volume that they span, so this ends.
    """
    basic = np.arange(len(mixes))
    while True:
        with np.errstate(divide="ignore"):
            gains = np.log2(np.abs(mixes[:, : len(log_norms)])) + log_norms - log_norms[basic, None]
        row, column = np.unravel_index(gains.argmax(), gains.shape)
        if not gains[row, column] > 1:
            return basic
        pivot_row = mixes[row] / mixes[row, column]
        removed = np.outer(mixes[:, column], pivot_row)
        mixes -= removed
        mixes[np.abs(mixes) <= noise * np.abs(removed)] = 0
        mixes[row], basic[row] = pivot_row, column
