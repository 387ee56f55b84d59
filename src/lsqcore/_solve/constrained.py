"""Least squares within bounds and linear equalities, by an active-set search on the triangle.

Errors treat the coefficients that end on a bound as fixed there.
"""

from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.batch.constrained import Constrainer, Verdict
from lsqcore._core.data.table import Table
from lsqcore._core.linear.evaluation import ScaledTerms
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel
from lsqcore._errors import ConvergenceError, RankWarning, muted, warn
from lsqcore._results.scaling import Scaling
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import row_norms
from lsqcore._solve.factor import Factor, inverse_of, polynomial_rank
from lsqcore._solve.limits import Limits, balanced
from lsqcore._solve.minimum_norm import askew
from lsqcore._solve.plain import (
    Noise,
    factor_of,
    name_terms,
    noise_of,
    raise_for,
    solve_single,
)
from lsqcore._solve.rounding import within_precision
from lsqcore._types import Flags, Floats

_EPS = float(np.finfo(float).eps)


class Problems(NamedTuple):
    """|triangle @ beta - projected| for a row of members. What they share has no axis for them."""

    triangle: Floats
    projected: Floats
    target_scale: Any
    #: What `projected` lacks, in units of the constant.
    target_offset: Any
    #: Of the inputs, as in a Scaling. A polynomial has instead the scales of its plain powers.
    scales: Floats
    offsets: Floats
    origins: Floats
    has_constant: bool = False
    #: Takes the coefficients of those scaled powers to `beta`.
    mixing: Any = None
    #: How many of the first terms may be taken out.
    n_leading: int = 0
    #: Whether a Solution's root and beta stand in place of the first two.
    is_inverse: bool = False


def _problems_of(
    limits: Limits,
    scaling: Scaling,
    model: LinearModel,
    targets: tuple[Floats, Floats, Any, Any],
    to_powers: Floats | None,
    is_determined: bool = True,
) -> Problems:
    """`targets` are the first four fields, and `to_powers` is the inverse of `mixing`."""
    m, most, mixing = scaling.n_inputs, int(model.has_intercept), None
    scales, offsets = scaling.scales[..., :m], scaling.offsets[..., :m]
    if to_powers is not None:
        exponents = scaling.term_exponents(model.has_intercept, model.terms.powers)
        if np.abs(exponents).max() > 1000:
            raise ValueError("a power of X is out of float64's range; change the units of the data")
        scales, mixing = np.ldexp(1.0, exponents), inverse_of(to_powers)
        most = len(limits.low) if is_determined else most
    leading = next((j for j in range(most) if not _is_loose(limits, j)), most)
    return Problems(
        *targets, scales, offsets, scaling.origins, model.has_intercept, mixing, leading
    )


def _is_loose(limits: Limits, j: int) -> bool:
    is_tied = len(limits.equalities) and np.count_nonzero(limits.equalities[:, j])
    return bool(limits.low[j] < limits.high[j] and not is_tied)


def feasible(limits: Limits) -> Limits:
    """With a start that meets the equalities too: the least misfit of those within the bounds."""
    if not len(limits.equalities):
        return limits
    if len(limits.equalities) == 1:  # a coefficient without bounds can meet it alone
        row, value = limits.equalities[0, :-1], limits.equalities[0, -1]
        j = np.abs(row).argmax()
        if limits.low[j] == -np.inf and limits.high[j] == np.inf and 1e-90 < abs(row[j]) < 1e90:
            start = limits.start.copy()
            start[j] = (value - row @ start) / row[j]
            return Limits(*limits[:3], start)
    rows, unit = balanced(limits.equalities)
    matrix, values, zeros = rows[:, :-1], rows[:, -1], np.zeros(len(unit))
    misfit = Problems(matrix * unit, values[None], 1, 0, unit, zeros, zeros)
    search = Constrainer(misfit, limits._replace(equalities=rows[:0]))
    search.solve()
    start = search.coef[0]
    if (np.abs(matrix @ start - values) > 1e-11 * (np.abs(matrix) @ np.abs(start))).any():
        raise ValueError("the constraints are inconsistent with the bounds: nothing meets them all")
    return limits._replace(start=start)


def solve_rows(limits: Limits, table: Table, model: LinearModel) -> Solution:
    """For a table with one target."""
    factor = within_precision(factor_of(table, model))
    search, is_doubtful = _search(limits, factor, model)
    if not (len(limits.equalities) or np.count_nonzero(search.held)):
        with muted():  # the plain fit is refined, and has the least norm
            found = solve_single(table, model)
        if not np.count_nonzero((found.coef < limits.low) | (found.coef > limits.high)):
            return solve_single(table, model) if is_doubtful else found
    return _finish(search, is_doubtful, limits, factor, model, noise_of(table), (), 0)


def solve_targets(
    limits: Limits,
    factor: Factor,
    model: LinearModel,
    noise: Noise,
    batch: tuple[int, ...],
    axis: int,
) -> Solution:
    """For each of a factor's targets."""
    factor = within_precision(factor)
    return _finish(*_search(limits, factor, model), limits, factor, model, noise, batch, axis)


def _search(limits: Limits, factor: Factor, model: LinearModel) -> tuple[Constrainer, bool]:
    """The finished search, and whether some target's free columns may be collinear."""
    p, m, to_powers, is_determined = len(limits.low), factor.n_inputs, None, False
    if model.terms.powers is not None:
        to_powers, is_determined = _to_powers(factor, model), polynomial_rank(factor) == p
    targets = factor.r[:, :p], factor.r[:, p:].T, factor.scales[m:], factor.offsets[m:]
    problems = _problems_of(limits, factor, model, targets, to_powers, is_determined)
    search = Constrainer(problems, limits)
    search.solve()
    if not (worst := max(search.verdicts.tolist())):
        return search, False
    if worst == Verdict.OUT_OF_RANGE:
        raise_for(Outcome.OVERFLOW, None, model)
    if is_determined:
        raise ValueError(
            "bounds and constraints act on plain powers, and those of this X are too alike for "
            "float64: centre its columns, or lower the degree"
        )
    if worst == Verdict.UNSETTLED:
        raise ConvergenceError("the search for the bounds that hold the solution did not settle")
    return search, True


def _to_powers(factor: Factor, model: LinearModel) -> Floats:
    m = factor.n_inputs
    terms = ScaledTerms(
        model.terms, factor.basis, factor.scales[:m], factor.offsets[:m], factor.stretches
    )
    return terms.to_powers(factor.origins)


def _finish(
    search: Constrainer,
    is_doubtful: bool,
    limits: Limits,
    factor: Factor,
    model: LinearModel,
    noise: Noise,
    batch: tuple[int, ...],
    axis: int,
) -> Solution:
    p = len(limits.low)
    coef = search.coef.reshape(*batch, p)
    coef.setflags(write=False)

    def without_errors(coef: Floats) -> Solution:
        explained = factor.r[int(factor.has_constant) :, p:]
        return Solution.within(
            factor,
            coef,
            beta=search.beta,
            rank=search.rank.reshape(batch),
            rss=factor.rss + search.squares,
            tss=factor.rss + np.einsum("ij,ij->j", explained, explained),
            held=search.held.reshape(coef.shape),
            weighting=noise[0],
            common_noise=noise[1],
            axis=axis,
        )

    def with_errors(coef: Floats) -> Solution:
        found = without_errors(coef)
        if batch:
            return found.deferring_root(lambda: _roots_of(search).reshape(*batch, p, p))
        return found.changed(root=_roots_of(search)[0, :, : found.rank])

    if not is_doubtful:
        return Solution.deferred(coef, with_errors)
    roots, ranks, loose = _roots_of(search), search.rank.copy(), np.zeros_like(search.held)
    doubtful, blind = np.flatnonzero(search.verdicts), np.zeros((len(roots), p, 2))
    patterns, kinds = np.unique(search.held[doubtful], axis=0, return_inverse=True)
    for kind, held in enumerate(patterns):
        members = doubtful[kinds.ravel() == kind]
        root, loose[members], blind[members] = _root_of_collinear(limits, factor, model, held)
        ranks[members], roots[members] = (
            root.shape[1],
            np.pad(root, [(0, 0), (0, p - root.shape[1])]),
        )
    if loose.any():
        warn(
            "the columns are collinear, so the data does not determine "
            f"{name_terms(model, loose)}; this is one of the best solutions within the "
            + ("constraints" if len(limits.equalities) else "bounds"),
            RankWarning,
        )
    return without_errors(coef).changed(
        root=roots[..., : ranks.max()].reshape(*batch, p, ranks.max()),
        rank=ranks.reshape(batch),
        undetermined=loose.reshape(coef.shape),
        blind=blind.reshape(*batch, p, 2),
    )


def _roots_of(search: Constrainer) -> Floats:
    """The search is run again for these, since they are p times the size of all else."""
    roots = np.zeros((*search.coef.shape, search.coef.shape[1]))
    search.solve(None, roots)
    return roots


def _root_of_collinear(
    limits: Limits, factor: Factor, model: LinearModel, held: Flags
) -> tuple[Floats, Flags, Floats]:
    """The root within the limits, and the coefficients and directions left undetermined there."""
    from scipy import linalg

    p, powers = len(held), model.terms.powers
    r, first = factor.r[:, :p], int(model.has_intercept)
    noise = 16 * _EPS * row_norms(r.T)
    if powers is None:
        to_powers = np.eye(p)
        to_powers[:first, first:] = -factor.shifts
        noise[first:] += first * _EPS * np.abs(factor.offsets[: p - first] * r[0, 0]) / 2
    else:
        to_powers, noise = _to_powers(factor, model), np.maximum(noise, noise[0])
    is_zero = noise == 0
    noise[is_zero] = 1
    to_powers = to_powers / noise
    tied = np.ldexp(limits.equalities[:, :p], factor.term_exponents(bool(first), powers))
    fixed = np.vstack([to_powers[held], tied @ to_powers])
    moves = linalg.null_space(fixed / row_norms(fixed)[:, None]) if len(fixed) else np.eye(p)
    _, values, rows = lapack.svd(r / noise @ moves, full_matrices=False)
    known, values = moves @ rows[values > 1].T, values[values > 1]
    reach = to_powers @ moves
    drift = row_norms(reach - to_powers @ known @ rows[: len(values)])
    blind = (moves - known @ rows[: len(values)]) @ askew(moves.shape[1])
    blind /= np.where(is_zero, 1e-9, 1e6 * noise)[:, None]
    return known / values / noise[:, None], ~held & (drift > 1e-7 * row_norms(to_powers)), blind


def constrain_members(
    limits: Limits, model: LinearModel, plain: Solution, to_powers: Floats | None
) -> tuple[Solution, Flags]:
    """From the plain fits of a row of members; and which of them need their own rows instead."""
    count, p = plain.coef.shape
    problems = _problems_of(
        limits, plain, model, (plain.root, plain.beta, plain.target_scale, 0), to_powers
    )
    search = Constrainer(Problems(*problems[:-1], is_inverse=True), limits)
    chosen = search.start_from(plain)
    search.solve(chosen)

    def make_root() -> Floats:
        roots = np.broadcast_to(plain.root, (count, p, p)).copy()
        search.solve(chosen, roots)
        return roots

    found = plain.changed(
        coef=search.coef,
        beta=search.beta,
        rank=search.rank,
        rss=plain.rss + search.squares,
        held=search.held,
    )
    return found.deferring_root(make_root), search.verdicts != 0
