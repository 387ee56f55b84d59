"""Rows whose weight halves with each half-life of age.

In statistics, a faded row counts as that share of a row. Were it to count whole, errors would
shrink as a series grows, though the rows that have any weight do not become more.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._inputs.columns import to_floats
from lsqcore._inputs.sources import Source
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import Noise
from lsqcore._types import Array, Floats, PerFit

#: In half-lives. Older rows keep this weight, so that they are still checked and counted.
_OLDEST = 900


def shares_at(ages: PerFit) -> PerFit:
    """For ages in half-lives."""
    return np.exp2(-np.minimum(ages, _OLDEST))


class Age(NamedTuple):
    """How much time some rows have taken, and how much of them is left."""

    #: All of them, usable or not.
    n_rows: int = 0
    #: The sum of the usable ones' shares.
    faded_rows: float = 0.0

    @classmethod
    def of_usable(cls, n_rows: int, halflife: float) -> "Age":
        rate = -math.log(2) / halflife
        return cls(n_rows, math.expm1(n_rows * rate) / math.expm1(rate))

    def then(self, later: "Age", halflife: float) -> "Age":
        share = float(shares_at(later.n_rows / halflife))
        return Age(self.n_rows + later.n_rows, self.faded_rows * share + later.faded_rows)


def faded(table: Table, ages: Floats) -> Table:
    """The same rows, with their weights or sigmas as of now."""
    weights, weighting = Source(shares_at(ages)), table.weighting
    if weighting == Weighting.UNWEIGHTED:
        weighting = Weighting.WEIGHTS
    else:
        own = table.weights if isinstance(table.weights, Source) else Source(table.weights)
        factors = weights.values if weighting == Weighting.WEIGHTS else weights.values**-0.5
        weights = Source(to_floats(own) * factors, own.mask)
    return table.changed(weights=weights, weighting=weighting)


def count_with_effects(shares: Floats, factors: Sequence[Array]) -> tuple[float, float]:
    """How many rows these usable ones count as, and how much of their effects' rank has faded.

    An effect costs the share of its typical row. Were old ones to cost in full, no degrees of
    freedom would be left in a long series.
    """
    places, kept = [np.unique(own, return_inverse=True)[1] for own in factors], shares > 0
    while (alone := kept & np.any([np.bincount(at, kept)[at] == 1 for at in places], axis=0)).any():
        kept &= ~alone
    shares, spared = shares * kept, 0.0
    for at in places:
        totals = np.bincount(at, shares)
        costs = np.bincount(at, shares**2)[totals > 0] / totals[totals > 0]
        spared += (len(costs) - 1) * (1 - costs.mean())
    return shares.sum(), spared


def with_faded_rows(
    found: Solution, rows: PerFit, noise: Noise, cov: str = "classic", spared: PerFit = None
) -> Solution:
    """The solution of faded rows whose shares add up to `rows`, and whose own noise was `noise`.

    `spared` is how much of its rank has faded.
    """
    rank = found.rank if spared is None else found.rank - spared
    weighting, common = noise
    changes = {"effective_nobs": rows, "rank": rank, "weighting": weighting, "common_noise": common}
    if weighting == Weighting.UNWEIGHTED:
        changes["weight_sum"] = rows * np.square(found.root_scale)
        changes["log_weight_sum"] = 2 * rows * np.log(found.root_scale)
    else:  # the likelihood would need the faded sum of the weights' logarithms
        changes["log_weight_sum"] = np.nan
    family = found.details.family
    is_estimated = not (weighting == Weighting.SIGMAS or family in ("poisson", "binomial"))
    if found.classic_root is None and not (family and is_estimated):
        return dataclasses.replace(found, **changes)
    with np.errstate(all="ignore"):
        ratio = np.sqrt((rows - rank) / (found.nobs - found.rank))
        if found.classic_root is not None:
            # The noise is now estimated from fewer rows, and a sandwich's root is relative to it.
            factor = ratio if is_estimated else 1
            if cov in ("hc1", "hac"):  # their factor rows / dof counts shares too
                factor = factor * np.sqrt(rows / found.nobs) / ratio
            changes["root"] = found.root * np.asarray(factor)[..., None, None]
        if family and is_estimated:
            changes["robust_noise"] = found.robust_noise / ratio
            found = found.adding(scale=found.details.scale / ratio**2, loglik=ratio * np.nan)
    return dataclasses.replace(found, **changes)
