"""The accelerator for one absorbed factor: plain fits of what its means leave of each member."""

import dataclasses
from collections.abc import Callable
from functools import partial

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._core.batch.within import demean_members
from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.linear.solver import precision_of
from lsqcore._design.models import LinearModel
from lsqcore._inference.covariances import CLASSIC, Covariance
from lsqcore._inference.dependence import Clustered
from lsqcore._inference.members import with_sandwiches
from lsqcore._inputs.factors import Labelled, RowLabels
from lsqcore._layouts.members import is_of_columns, solve_members
from lsqcore._results.assembly import assemble
from lsqcore._results.effects import Effects
from lsqcore._results.solution import Solution
from lsqcore._types import Array, Flags, Floats

#: How many values are copied at a time. A longer member is work enough to be fitted alone.
_MOST_VALUES = 1 << 21
#: A column is clearly independent if the levels and the others leave this share of what the
#: levels took, and many times the rounding of its type.
_LEAST_LEFT, _ROUNDINGS = 1e-7, 1000


def absorb_members(
    members: Members, model: LinearModel, factor: Labelled, covariance: Covariance, plain: Solution
) -> tuple[Solution | None, Flags]:
    """As `accelerate`. It declines members whose columns the effects may make collinear."""
    declined = np.ones(members.count, bool)
    step = _MOST_VALUES // (max(members.most_rows, 1) * (members.table.n_inputs + 2))
    is_wanted = np.zeros(members.count) == plain.status
    if (
        not (step and is_of_columns(model) and members.table.n_inputs)
        or not np.count_nonzero(is_wanted)
        or np.count_nonzero(plain.origins)
        or np.count_nonzero(plain.root_scale != 1)
        or (isinstance(covariance, Clustered) and len(covariance.ways) > 1)
    ):
        return None, declined
    parts, makers, numbers = [], [], np.where(is_wanted, np.arange(members.count), -1)
    for start in range(0, members.count, step):
        place = slice(start, start + step)
        part, declined[place], make = _absorb(members, model, factor, covariance, numbers[place])
        if part is None:
            return None, np.ones(members.count, bool)
        parts.append((place, part))
        makers.append(make)
    found = assemble(parts, plain.shape, 0) if len(parts) > 1 else parts[0][1]
    nobs = np.where(is_wanted, found.nobs, plain.nobs)
    noise = {"weighting": plain.weighting, "common_noise": plain.common_noise}
    found = found.changed(status=plain.status, nobs=nobs, **noise)
    found = found.deferring(("effects",), lambda: (np.hstack([make() for make in makers]),))
    return found, declined


@np.errstate(all="ignore")
def _absorb(
    members: Members, model: LinearModel, factor: Labelled, covariance: Covariance, chosen: Array
) -> tuple[Solution | None, Flags, Callable[[], Array]]:
    """With what makes their effects, which take longer than the fits of short members."""
    table, m = members.table, members.table.n_inputs
    codes = covariance.ways[0].codes if isinstance(covariance, Clustered) else None
    spans, rows, clusters, labels, means, facts = demean_members(
        members, model.terms, chosen, factor.codes, len(factor.labels), codes
    )
    weighting = Weighting.WEIGHTS if table.weights is not None else Weighting.UNWEIGHTED
    weights = None if table.weights is None else rows[:, -1]
    within = Members.spans(
        Table([rows[:, :m]], [rows[:, m]], weights, weighting), None, spans, members.most_rows
    )
    found = solve_members(within, model, chosen.shape)
    between, n_levels, is_nested = facts[:, m + 1 :].T

    left = np.vecdot(found.root[:, 1:], found.root[:, 1:]) ** -0.5
    left /= found.scales * np.asarray(found.root_scale)[..., None]
    precision = precision_of(table)
    least = _LEAST_LEFT if precision is None else np.maximum(_LEAST_LEFT, _ROUNDINGS * precision)
    declined = ~(left > np.maximum(least * np.sqrt(facts[:, :m]), 1e-100)).all(axis=1)
    declined |= ~((found.tss > 1e-200 * found.target_scale**2) & (between < 1e200))

    extra = np.maximum(n_levels.astype(np.intp) - 1, 0)
    found = found.adding(within_r2=1 - found.rss / found.tss).changed(
        rank=found.rank + extra,
        tss=found.tss + between * np.square(found.target_scale * found.root_scale),
        weighting=table.weighting,
    )
    coef = found.coef
    values = means[..., -1] - (means[..., :-1] @ coef[:, 1:, None])[..., 0] - coef[:, :1]
    make_effects = partial(_effects, factor._replace(codes=labels), values, coef, extra)
    if isinstance(covariance, Clustered):
        own = RowLabels("clusters", None)
        own.factors = [covariance.ways[0]._replace(codes=clusters)]
        covariance = dataclasses.replace(covariance, labels=own, nested_rank=extra * is_nested)
    if covariance == CLASSIC:
        return found, declined, make_effects
    filled, doubtful = with_sandwiches(within, model, found, covariance)
    return filled, declined | doubtful, make_effects


def _effects(factor: Labelled, values: Floats, coef: Floats, ranks: Array) -> Array:
    """The factor's codes are those of each member's levels."""
    labels = factor.codes
    order = labels.view(np.uint32).argsort(axis=1)  # the padding comes last
    own = np.arange(len(labels))[:, None], order
    counts = (labels >= 0).sum(axis=1).tolist()
    names, members = (factor.name,), (factor.labels[labels[own]], values[own], coef[:, 0].tolist())
    effects = (
        Effects(names, (known[:count],), (shown[:count],), 0, intercept, (), rank) if count else 0
        for known, shown, intercept, count, rank in zip(
            *members, counts, ranks.tolist(), strict=True
        )
    )
    return np.fromiter(effects, object, len(counts))
