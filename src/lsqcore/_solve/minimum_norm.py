"""The solution of least norm, where columns are collinear or outnumber the rows.

Rank is judged in the scaling, where units and offsets play no part. Only the choice among the
solutions that fit equally well is made in the user's units.
"""

from functools import partial
from typing import Any

import numpy as np

from lsqcore._core.deficient.minimum_norm import find_shares, spread
from lsqcore._core.deficient.pivoting import pivot
from lsqcore._core.deficient.wide import WideRows
from lsqcore._core.linear.tall import invert_members
from lsqcore._results.scaling import exponent_of
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor, root_with_constant
from lsqcore._types import Floats

#: Up to this condition of wide rows, their pseudo-inverse keeps 13 digits whatever the units.
_PLAIN_CONDITION = 1e3
#: A point is off the span of the rows if it misses by this many roundings, and this share.
_BLUR_ROUNDINGS, _LEAST_BLUR = 100, 1e-9


def interpolation(rows: WideRows, coef: Floats, **fields: Any) -> Solution:
    """The solution that `rows.solve` found. Few users need its root, which is as large as X."""
    factor, p = Factor(**rows.fields()), coef.shape[-1]
    explained = factor.r[int(factor.has_constant) :, p:]
    fields |= {"beta": rows.beta, "rss": factor.rss, "tss": np.vecdot(explained.T, explained.T)}
    found = Solution.within(factor, coef, rank=rows.n_rows, **fields)
    return found.deferring_root(
        lambda: _root_of_rows(factor, rows.condition), partial(_blind_directions, factor)
    )


def _root_of_rows(factor: Factor, condition: float) -> Floats:
    first, m = int(factor.has_constant), factor.n_inputs
    if condition <= _PLAIN_CONDITION:
        units = factor.scales[:m].min() / factor.scales[:m]
        columns = (factor.r[first:, first : first + m] * units).T
        root, _, _, (_, unfinished, _) = invert_members(columns, np.zeros(1))
        del columns
        if not unfinished:
            root *= units
            if not first:
                return root.T
            level = factor.r[0, 0]
            return root_with_constant(root.T, factor.r[0, 1 : 1 + m] / level, 1 / level)
    return least_norm(factor, factor.rss.shape).root


def least_norm(factor: Factor, batch: tuple[int, ...], **fields: Any) -> Solution:
    """The solution for each target, laid out as `batch`. The factor must know its `rounding`."""
    intercept, m, scales = factor.has_constant, factor.n_inputs, factor.scales
    first = int(intercept)
    columns, targets = factor.r[:, : first + m].T, factor.r[:, first + m :].T
    noise, room = factor.rounding[first:], factor.nobs - first
    rotated, order, inverse = pivot(columns[first:, first:], noise, targets[:, first:], room)
    rank, root_n, levels = len(inverse), 1.0, None
    if intercept:
        root_n, means, shifts = columns[0, 0], columns[1:, 0] / columns[0, 0], factor.shifts
        levels = (means + shifts) / np.where(noise, noise, 1)
    shares, moves_intercept = find_shares(rotated, order, inverse, levels, abs(root_n))
    root, undetermined = spread(rotated, order, inverse, shares, noise, scales)

    explained, left = rotated[m:, :rank], rotated[m:, rank:]
    rss = factor.rss + np.vecdot(left, left) if room > rank else factor.rss
    beta, exponents = explained @ root.T, exponent_of(scales)
    coef = np.ldexp(beta, exponents[:m] - exponents[m:, None])
    if intercept:
        constant = targets[:, 0] / root_n - beta @ means + factor.offsets[m:]
        coef = np.concatenate([((constant - beta @ shifts) / scales[m:])[:, None], coef], 1)
        beta = np.concatenate([constant[:, None], beta], 1)
        root = root_with_constant(root, means, 1 / root_n)
        undetermined = np.concatenate([[moves_intercept], undetermined])
    tss = rss + np.vecdot(explained, explained)
    fields |= {"beta": beta, "root": root, "rss": rss, "tss": tss, "undetermined": undetermined}
    fields["blind"] = _blind_directions(factor, root) if rank < m else None
    return Solution.within(factor, coef.reshape(*batch, -1), rank=rank + first, **fields)


def _blind_directions(factor: Factor, root: Floats) -> Floats:
    """Two directions that change no fitted value, and that no point off the rows' span misses.

    Their length keeps what rounding leaves of them in a row far below that row's leverage.
    """
    r = factor.r[:, : len(root)]
    norms = np.sqrt(np.einsum("ij,ij->j", r, r))
    blur = np.maximum(_BLUR_ROUNDINGS * factor.rounding, _LEAST_BLUR * norms)
    blur = np.where(blur > 0, blur, _LEAST_BLUR * factor.weight_sum**0.5)[:, None]
    blind = askew(len(root)) / blur
    reached = r @ root
    for _ in range(2):  # the second takes off the first's error
        blind -= root @ (reached.T @ (r @ blind))
    used = norms > 0
    blind[used] /= max(float(np.linalg.norm((blind * blur)[used])), 1)
    return blind


def askew(size: int) -> Floats:
    """Two columns that no pattern in any data is orthogonal to."""
    return np.sin(np.arange(1, size + 1)[:, None] ** 1.5 * [1.0, 2.0**0.5] + 1)
