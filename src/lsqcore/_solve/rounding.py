"""Columns that are collinear but for their rounding, made exactly so."""

import numpy as np

from lsqcore._core.batch.errors import squared_norms
from lsqcore._core.deficient.pivoting import pivot
from lsqcore._core.linear.solver import NOISE_ROUNDINGS
from lsqcore._core.linear.tile import TermKind
from lsqcore._core.runtime import lapack
from lsqcore._solve.factor import Factor
from lsqcore._types import Floats


def without_noise(r: Floats, noise: Floats) -> tuple[Floats, Floats, float]:
    """[R | Q'Y] in which columns that depend on others within their noise do so exactly.

    Also the squares of each target that this gives up, and the most that an error is inflated.
    """
    k = len(noise)
    rotated, order, inverse = pivot(r[:, :k].T, noise, r[:, k:].T, k)
    rank, spreads = len(inverse), np.sqrt(squared_norms(inverse))
    lost = squared_norms(rotated[k:, rank:])
    if rank == k:
        return r, lost, max((spreads * np.sqrt(squared_norms(rotated[:k]))).tolist())
    independent, exact = np.triu(rotated[:rank, :rank].T), np.zeros_like(r)
    shares = inverse @ rotated[rank:k, :rank].T
    shares[np.abs(shares) <= spreads[:, None]] = 0
    exact[:rank, order] = np.hstack([independent, independent @ shares]) * noise[order]
    exact[:rank, k:] = rotated[k:, :rank].T
    return np.asarray(lapack.qr(exact, "r")), lost, np.inf


def within_precision(factor: Factor) -> Factor:
    """The factor for a solver that would take narrow floats for float64."""
    first, m = int(factor.has_constant), factor.n_inputs
    if factor.precision is None or factor.basis != TermKind.COLUMNS or len(factor.r) != first + m:
        return factor
    spreads = np.linalg.norm(factor.r[:, first : first + m], axis=0)
    sizes = np.hypot(spreads, first * factor.offsets[:m] * factor.r[0, 0])
    noise = np.minimum(factor.precision * sizes, spreads / 4)  # as the core's stored_noise
    noise += NOISE_ROUNDINGS * np.finfo(float).eps * spreads + (spreads == 0)
    r = factor.r.copy()
    r[first:, first:], lost, _ = without_noise(r[first:, first:], noise)
    return factor.changed(r=r, rss=factor.rss + lost)
