"""The solution of least norm, where columns are collinear or outnumber the rows.

Rank is judged in the scaling, where units and offsets play no part. Only the choice among the
solutions that fit equally well is made in the user's units.
"""

from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.deficient.minimum_norm import find_shares, spread
from lsqcore._core.deficient.pivoting import pivot
from lsqcore._core.linear.evaluation import ScaledTerms
from lsqcore._core.linear.solver import NOISE_ROUNDINGS
from lsqcore._design.models import LinearModel
from lsqcore._results.scaling import Scaling, exponent_of
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor, root_with_constant

_EPS = np.finfo(float).eps


def reduce_wide(table: Table, model: LinearModel, scaling: Scaling) -> Factor:
    """A factor with the scaled rows themselves in place of R."""
    m, p = table.n_inputs, model.terms.n_terms
    rows = ScaledTerms(
        model.terms,
        scaling.basis,
        scaling.scales,
        scaling.offsets,
        scaling.stretches,
        scaling.root_scale,
    ).matrix(table)
    norms = np.sqrt(np.einsum("ij,ij->j", rows[:, :p], rows[:, :p]))
    noise = NOISE_ROUNDINGS * _EPS * norms
    if p > m:
        noise[1:] += _EPS * np.abs(scaling.offsets[:m]) * norms[0] / 2
        # One reflection leaves the constant in the first row alone, as it is in R.
        mirror = rows[:, 0] / norms[0]
        mirror[0] += 1
        rows -= np.outer(mirror @ rows / mirror[0], mirror).T
    rss = np.zeros(table.n_targets)
    return Factor(**vars(scaling), r=rows, rss=rss, has_constant=p > m, rounding=noise)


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
    return Solution.within(factor, coef.reshape(*batch, -1), rank=rank + first, **fields)
