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
from lsqcore._core.linear.fitting import survey_table
from lsqcore._core.linear.solver import NOISE_ROUNDINGS
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.linear.tile import Terms
from lsqcore._results.statistics import exponent_of
from lsqcore._solve.factor import root_with_constant
from lsqcore._types import Floats

_EPS = np.finfo(float).eps


def reduce_wide(table: Table, terms: Terms) -> tuple[int, dict[str, Any]]:
    """What the core reports for a deficient problem, with the rows themselves in place of R."""
    outcome, parts = survey_table(table, terms)
    if outcome != Outcome.SOLVED:
        return outcome, parts
    scaling = (parts[name] for name in ("basis", "scales", "offsets", "stretches", "root_scale"))
    rows, m, p = ScaledTerms(terms, *scaling).matrix(table), table.n_inputs, terms.n_terms
    norms = np.sqrt(np.einsum("ij,ij->j", rows[:, :p], rows[:, :p]))
    noise = NOISE_ROUNDINGS * _EPS * norms
    if p > m:
        noise[1:] += _EPS * np.abs(parts["offsets"][:m]) * norms[0] / 2
        # One reflection leaves the constant in the first row alone, as it is in R.
        mirror = rows[:, 0] / norms[0]
        mirror[0] += 1
        rows -= np.outer(mirror @ rows / mirror[0], mirror).T
    parts |= {"root": rows[:, :p].T, "beta": rows[:, p:].T, "noise": noise}
    return outcome, parts | {"rss": np.zeros(table.n_targets)}


def least_norm(parts: dict[str, Any], intercept: bool) -> tuple[Floats, dict[str, Any]]:
    """The coefficients (targets, terms), and the results of a solved problem."""
    first, m = int(intercept), len(parts["stretches"])
    columns, targets, scales = parts["root"], parts["beta"], parts["scales"]
    noise, room = parts["noise"][first:], parts["nobs"] - first
    rotated, order, inverse = pivot(columns[first:, first:], noise, targets[:, first:], room)
    rank, root_n, levels = len(inverse), 1.0, None
    if intercept:
        root_n, means = columns[0, 0], columns[1:, 0] / columns[0, 0]
        shifts = parts["offsets"][:m] + parts["origins"] * scales[:m]
        levels = (means + shifts) / np.where(noise, noise, 1)
    shares, moves_intercept = find_shares(rotated, order, inverse, levels, abs(root_n))
    root, undetermined = spread(rotated, order, inverse, shares, noise, scales)

    explained, left = rotated[m:, :rank], rotated[m:, rank:]
    rss = parts["rss"] + np.vecdot(left, left) if room > rank else parts["rss"]
    beta, exponents = explained @ root.T, exponent_of(scales)
    coef = np.ldexp(beta, exponents[:m] - exponents[m:, None])
    if intercept:
        constant = targets[:, 0] / root_n - beta @ means + parts["offsets"][m:]
        coef = np.concatenate([((constant - beta @ shifts) / scales[m:])[:, None], coef], 1)
        beta = np.concatenate([constant[:, None], beta], 1)
        root = root_with_constant(root, means, 1 / root_n)
        undetermined = np.concatenate([[moves_intercept], undetermined])
    tss = rss + np.vecdot(explained, explained)
    found = {"beta": beta, "root": root, "rss": rss, "tss": tss, "undetermined": undetermined}
    return coef, parts | found | {"rank": rank + first}
