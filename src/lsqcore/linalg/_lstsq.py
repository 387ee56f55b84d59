"""`numpy.linalg.lstsq` on the fitting core."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from lsqcore._core.linear import spectrum, tall
from lsqcore._core.runtime import lapack
from lsqcore._types import Array
from lsqcore.linalg import _complex, _stacks
from lsqcore.linalg._arguments import (
    as_array,
    as_cutoff,
    as_matrices,
    raise_failure,
    require_finite,
    require_same_rows,
    stack_shape,
    wrapped_like,
)
from lsqcore.linalg._least_norm import EPS, count_above, solve_least_norm

# The solutions, residual sums, ranks and singular values.
Solution = tuple[Array, Array, Array, Array]

HEADROOM = 2.0**64
# A wide matrix with singular values this close together needs no judgement of its rank.
CLEARLY_FULL_RANK = 1e-4
# Nor does one that was solved in double-double, while they stay well above its roundings.
INDEPENDENT_ROWS = 1e-12


def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None
) -> tuple[Array, Array, Any, Array]:
    """The least-squares solution of `a @ x = b`, and the one of least norm if there are many.

    Args:
        a: `(..., m, n)`.
        b: One vector `(m,)`, or `(..., m, k)`. The stacks broadcast.
        rcond: Singular values up to this times the largest count as zero. Without it, the rank
            does not depend on the columns' units.

    Returns:
        `(x, residuals, rank, singular_values)`, as in NumPy. For a stack, `residuals` is
        `(..., k)`, with NaN for the members where NumPy would leave it empty.

    Raises:
        LinAlgError: The shapes do not match, or an argument holds NaN or infinity.

    Examples:
        >>> x, residuals, rank, values = lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
        >>> x.round(6).tolist(), int(rank)
        ([1.0, 2.0], 2)
    """
    matrices, given = as_matrices(a), as_array(b, "b")
    require_same_rows(a, b)
    m, n = matrices.shape[-2:]
    sides = given[:, None] if given.ndim == 1 else given
    if sides.ndim == 0 or sides.shape[-2] != m:
        raise LinAlgError(
            f"Incompatible dimensions: a has shape {matrices.shape}, so b must have shape"
            f" ({m},) or (..., {m}, k), not {given.shape}"
        )
    if rcond is not None:
        rcond = float(as_cutoff(rcond, "rcond"))
        rcond = rcond if 0 < rcond < 1 else EPS / 2  # LAPACK's rule
    stack = stack_shape(matrices, sides)
    dtype = np.promote_types(matrices.dtype, sides.dtype)

    if dtype.kind == "f" and m >= n > 0 and sides.shape[-1] > 0:
        x, rss, rank, values = solve_tall(matrices, sides, stack, rcond, given)
    elif dtype.kind == "f" and (found := solve_wide(matrices, sides, stack, rcond)):
        x, rss, rank, values = found
    else:
        require_finite(matrices, "a")
        require_finite(given, "b")
        found = solve_complex(matrices, sides, stack, rcond) if dtype.kind == "c" else None
        x, rss, rank, values = found or solve_directly(matrices, sides, stack, rcond)

    if stack:
        rss[(rank < n) | (m <= n)] = np.nan
    elif m <= n or rank < n:
        rss = rss[:0]
    if dtype.char in "fF":
        with np.errstate(over="ignore"):
            x, rss, values = x.astype(dtype), rss.astype(np.float32), values.astype(np.float32)
    x = x[..., 0] if given.ndim == 1 else x
    return wrapped_like(b, x), wrapped_like(b, rss), rank[()], values


def solve_tall(
    a: Array, b: Array, stack: tuple[int, ...], rcond: float | None, given: Array
) -> Solution:
    solve = _stacks.solve_members if stack else tall.solve_members
    x, rss, factors, states, (failed, any_deficient, huge) = solve(a, b, stack)
    if failed is not None:
        raise_failure((failed, False), stack, a, given)
    if huge:
        x, rss, rank, values = solve_tall(a / HEADROOM, b / HEADROOM, stack, rcond, given)
        with np.errstate(over="ignore"):
            return x, rss * HEADROOM**2, rank, values * HEADROOM

    values, n = spectrum.singular_values(factors), a.shape[-1]
    rank = np.empty(stack, np.intc)
    rank[...] = n
    if rcond is None and not any_deficient:
        return x, rss, rank, values
    redo = states == tall.State.RANK_DEFICIENT
    if rcond is not None and (cut := ~redo & (count_above(values, rcond) < n)).any():
        x[cut] = factors[cut] @ x[cut]  # Q.T @ b, as the deficient members hold
        redo |= cut
    if redo.any():
        x[redo], rank[redo] = solve_least_norm(factors[redo], x[redo], rcond)
    return x, rss, rank, values


def solve_wide(a: Array, b: Array, stack: tuple[int, ...], rcond: float | None) -> Solution | None:
    """None unless every member is finite, and its rows are clearly independent."""
    if not (a.size and b.size):
        return None
    if (found := tall.solve_wide_members(a, b, stack)) is not None:
        (x, factors, _, summary), least = found, INDEPENDENT_ROWS
    elif a.shape[:-2] == stack and np.isfinite(b).all():
        least = CLEARLY_FULL_RANK
        inverses, factors, _, summary = tall.invert_members(a.mT, np.array([least]))
    else:
        return None
    if summary != (None, False, False):
        return None
    values = spectrum.singular_values(factors)
    if not (values[..., -1] > max(rcond or 0, least) * values[..., 0]).all():
        return None
    x = inverses.mT @ b if found is None else np.ascontiguousarray(x)
    return x, np.zeros((*stack, b.shape[-1])), np.full(stack, a.shape[-2], np.intc), values


def solve_complex(
    a: Array, b: Array, stack: tuple[int, ...], rcond: float | None
) -> Solution | None:
    """None unless the rank is full, since rounding could split a pair of singular values."""
    m, n = a.shape[-2:]
    if not a.size or not b.size:
        return None
    # The real form is quicker from two to eight rows for each column, as its triangle grows dear.
    if m < n * min(max(n / 25, 2), 8) and not stack:
        x, rss, _, values = lapack.lstsq(a.astype(complex), b, EPS)
        if not values[-1] > values[0] * max(rcond or 0, CLEARLY_FULL_RANK):
            return None
        return x, rss, np.array(min(m, n), np.intc), values
    if m < n:
        return None
    sides = _complex.real_columns(b)
    x, rss, rank, values = solve_tall(_complex.real_form(a), sides, stack, rcond, sides)
    if (rank < 2 * n).any():
        return None
    return _complex.from_real_columns(x), rss, np.asarray(rank // 2), values[..., ::2].copy()


def solve_directly(a: Array, b: Array, stack: tuple[int, ...], rcond: float | None) -> Solution:
    """Empty systems, and doubtful wide or complex ones."""
    (m, n), k = a.shape[-2:], b.shape[-1]
    dtype = np.result_type(a, b, float)
    a = np.broadcast_to(a.astype(dtype, copy=False), (*stack, m, n))
    b = np.broadcast_to(b.astype(dtype, copy=False), (*stack, m, k))
    x, rank = np.zeros((*stack, n, k), dtype), np.zeros(stack, np.intc)
    values = lapack.svd(a, compute_uv=False)
    if a.size:
        every = np.ones(stack, bool)
        x[every], rank[every] = solve_least_norm(a[every], b[every], rcond)
    with np.errstate(over="ignore"):
        return x, np.square(np.abs(b - a @ x)).sum(-2), rank, values
