"""Tukey's start with absorbed effects, which withstands bad rows far out in X.

No sample holds all the levels, so medians take the effects out, and a robust fit of what is left
corrects the slopes. One factor's medians are Bramati and Croux's; several take turns.
"""

from collections.abc import Sequence

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.robust.losses import Loss
from lsqcore._design.models import array_model
from lsqcore._inputs.factors import Labelled
from lsqcore._methods.robust import Reweighting
from lsqcore._results.solution import Solution
from lsqcore._solve.effects.rows import Rows
from lsqcore._solve.solvers import LEAST_SQUARES
from lsqcore._types import Array, Flags, Floats

_SAMPLE_ROWS, _ROWS_PER_LEVEL, _ROUNDS = 20_000, 32, 3
#: In squared scales: the most that one row costs, and what each slope must gain to be corrected.
_MOST_COST, _LEAST_GAIN = 9, 4


def better_errors(
    rows: Rows, factors: Sequence[Labelled], huber: Solution, errors: Floats, weights: Floats
) -> Floats:
    """The errors of Huber's fit, or those of other slopes if most rows are clearly nearer them."""
    codes = [own.codes for own in sorted(factors, key=lambda own: -len(own.labels))]
    chosen, used = _sample(codes[0], weights > 0), weights > 0
    first = int(rows.model.has_intercept)
    free = np.arange(len(huber.beta)) >= first
    if huber.undetermined is not None:
        free &= ~huber.undetermined
    terms = rows.terms_at(huber, chosen)[:, free]
    change = np.zeros(len(free))
    change[free] = _correction(
        terms, errors[chosen], weights[chosen], [own[chosen] for own in codes]
    )
    if not change.any():
        return errors
    errors = np.where(used, errors - rows.values(huber.changed(beta=change, target_scale=1.0)), 0)
    errors[used] = _less_medians(errors[used], [own[used] for own in codes])
    return errors


def _sample(codes: Array, used: Flags) -> Flags:
    """Some of the levels, with all their rows unless they have many."""
    share = _SAMPLE_ROWS / max(int(used.sum()), _SAMPLE_ROWS)
    of_rows = min(max(share, _ROWS_PER_LEVEL * (codes.max() + 1) / len(codes)), 1)
    chosen = used & (codes * 0.6180339887498949 % 1 < share / of_rows)
    chosen &= np.arange(len(codes)) * 0.7548776662466927 % 1 < of_rows
    return chosen if chosen.any() else used


def _less_medians(values: Floats, factors: Sequence[Array]) -> Floats:
    for codes in [*factors] * (1 if len(factors) == 1 else _ROUNDS):
        ordered, counts = values[np.lexsort((values, codes))], np.bincount(codes)
        starts = counts.cumsum() - counts
        low, high = (ordered.take(starts + (counts - i) // 2, mode="clip") for i in (1, 0))
        values = values - (low / 2 + high / 2)[codes]
    return values


def _correction(terms: Floats, errors: Floats, weights: Floats, codes: list[Array]) -> Floats:
    """To the terms' coefficients. Medians are not linear, so it takes a few rounds."""
    k, roots = terms.shape[1], np.sqrt(weights)
    change, left = np.zeros(k), _less_medians(errors, codes)
    if not k:
        return change
    within = np.column_stack([_less_medians(column, codes) for column in terms.T])
    # A level's middle row is left with nothing, whatever the slopes.
    middles = min(sum(np.count_nonzero(np.bincount(own) % 2) for own in codes) / len(left), 0.6)
    for _ in range(_ROUNDS):
        kept = (left != 0) & within.any(axis=1)
        if np.count_nonzero(kept) <= 2 * k:
            break
        table = Table([within[kept]], [left[kept]], weights[kept], Weighting.WEIGHTS)
        step = Reweighting(table, array_model(k, False), Loss.TUKEY, LEAST_SQUARES).last.coef
        trial = _less_medians(errors - terms @ (change + step), codes)
        sizes = np.abs([left, trial]) * roots
        scale = np.quantile(sizes, (1 + middles) / 2, axis=1).min() / 0.6745
        with np.errstate(all="ignore"):
            before, after = np.nansum(np.minimum((sizes / scale) ** 2, _MOST_COST), axis=1)
        if not before - after > _LEAST_GAIN * k:
            break
        change, left = change + step, trial
    return change
