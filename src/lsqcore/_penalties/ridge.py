"""Ridge: the least weighted sum of squares plus alpha times the squared coefficients."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.iterative.duals import gram_of_rows, solve_duals
from lsqcore._core.iterative.passes import held_out_squares
from lsqcore._core.linear.products import multiply
from lsqcore._design.models import LinearModel
from lsqcore._errors import TooFewRowsError
from lsqcore._penalties.results import Found, warn_if_undetermined
from lsqcore._solve.centred import (
    EPS,
    Centred,
    can_be_dense,
    is_better_dense,
    made_dense,
    rows_in_use,
)
from lsqcore._solve.singular import Spectrum, spectrum_of
from lsqcore._types import Floats

#: Its square is in range, and it leaves nothing of a slope.
_HEAVIEST_DAMPING = 1e140
#: Up to here, a factor for each alpha costs less than the singular values.
_FEW_ALPHAS = 8
_CANDIDATES = 47
#: A leverage within this many roundings of 1, times the squared condition number, counts as 1.
_SLACK_ROUNDINGS = 1024
_MOST_BLUR = 1e-7


def solve_ridge(problem: Centred, alphas: Floats) -> Found:
    """For alphas of (count, targets or 1)."""
    details, slopes = {"alpha": alphas}, None
    if problem.is_sparse and not alphas.all() and is_better_dense(problem):
        problem = made_dense(problem)
    if problem.is_sparse:
        slopes, details["converged"] = _iterate(problem, alphas)
        if not details["converged"].all() and can_be_dense(problem):
            return solve_ridge(made_dense(problem), alphas)
    elif alphas.size <= _FEW_ALPHAS and alphas.shape[1] == 1 and alphas.all():
        solve = _solve_triangle if problem.roots is None else _solve_dual
        slopes = solve(problem, alphas[:, 0])
    if slopes is None:
        spectrum = spectrum_of(problem)
        slopes = spectrum.slopes(spectrum.to_scaling(alphas))
        if not alphas.all():
            warn_if_undetermined(spectrum.rank, len(problem.norms))
    return Found(slopes, problem.squared_errors(slopes), details)


def _damping(problem: Centred, alpha: float) -> Floats:
    """The root of each slope's penalty, in the scaling."""
    with np.errstate(over="ignore"):
        return np.minimum(
            alpha**0.5 * problem.scaling.root_scale * problem.scales, _HEAVIEST_DAMPING
        )


def _solve_triangle(problem: Centred, alphas: Floats) -> Floats | None:
    p = len(problem.norms)
    if len(problem.values) < p:
        return None  # only the penalty holds collinear columns, and it may be below their rounding
    slopes = np.empty((len(alphas), len(problem.targets), p))
    for i, alpha in enumerate(alphas):
        damping = _damping(problem, alpha)
        is_many = len(problem.targets) > 4 * p + 64  # then unit targets give the map for all
        targets = np.eye(len(problem.values)) if is_many else problem.targets
        solved = problem.matrix.factor(targets, damping, True)[0][p:]
        solved *= damping < _HEAVIEST_DAMPING
        if is_many:
            multiply(problem.targets, solved, slopes[i])
        else:
            slopes[i] = solved
    return slopes


def _solve_dual(problem: Centred, alphas: Floats) -> Floats | None:
    """By Cholesky on the Gram matrix of the rows. None if that would lose digits."""
    if (problem.scales != 1).any() or problem.roots is None:
        return None
    gram = gram_of_rows(problem.matrix)
    # This fills the direction that centring emptied.
    size = problem.scaling.has_constant * gram.trace() / len(gram) / problem.scaling.weight_sum
    slopes = np.empty((len(alphas), len(problem.targets), len(problem.norms)))
    for i, alpha in enumerate(alphas):
        shift = _damping(problem, alpha)[0] ** 2
        if (duals := solve_duals(gram, size**0.5 * problem.roots, shift, problem.targets)) is None:
            return None
        slopes[i] = [problem.matrix.correlate(dual) for dual in duals]
    return slopes


def _iterate(problem: Centred, alphas: Floats) -> tuple[Floats, Floats]:
    from lsqcore._solve.iterated import iterate

    alphas = np.broadcast_to(alphas, (len(alphas), len(problem.targets)))
    slopes, converged = np.empty((*alphas.shape, len(problem.norms))), np.empty_like(alphas, bool)
    for i, k in np.ndindex(alphas.shape):
        damping = _damping(problem, float(alphas[i, k]))
        slopes[i, k], converged[i, k] = iterate(problem, problem.targets[k], damping)
    return slopes, converged


def choose_ridge(
    problem: Centred, over_rows: Callable[..., Floats], alphas: Floats | None
) -> Found:
    """The ridge of least exact leave-one-out error, for each target.

    over_rows(function) is the sum of function(table, model) over all the blocks of rows.
    """
    if problem.scaling.nobs < 2:
        raise TooFewRowsError("alpha='cv' needs at least 2 usable rows")
    spectrum = spectrum_of(problem)
    if alphas is None:
        penalties = _candidates(spectrum)
        alphas = spectrum.to_user(penalties)
    else:
        penalties = spectrum.to_scaling(alphas)
    with np.errstate(all="ignore"):
        if problem.roots is None:
            squares = _held_out_by_tiles(spectrum, over_rows, penalties)
        else:
            squares = np.square(_held_out_by_rows(spectrum, problem.roots, penalties)).sum(axis=1)
        best = np.where(np.isnan(squares), np.inf, squares).argmin(axis=1)
        scales = problem.target_scales[:, None]
        errors = squares / problem.scaling.weight_sum / scales / scales
    if problem.is_sparse:
        found = solve_ridge(problem, alphas[None, best])
    else:
        slopes = spectrum.slopes(penalties[None, best])
        found = Found(slopes, problem.squared_errors(slopes), {"alpha": alphas[None, best]})
    found.details.update(cv_alphas=alphas[None, None], cv_errors=errors[None])
    return found


def held_out_errors(
    problem: Centred, table: Table, model: LinearModel, alphas: Floats | None
) -> tuple[Floats, Floats]:
    """The alphas, and each leave-one-out error times the root of its weight.

    The errors are (rows, targets, alphas), and 0 for rows that are not used.
    """
    spectrum = spectrum_of(problem)
    alphas = spectrum.to_user(_candidates(spectrum)) if alphas is None else alphas
    penalties = spectrum.to_scaling(alphas)
    errors = np.zeros((table.n_targets, len(alphas), table.n_rows))
    with np.errstate(all="ignore"):
        if problem.roots is None:
            _held_out_by_tiles(spectrum, lambda visit: visit(table, model), penalties, errors)
        else:
            found = _held_out_by_rows(spectrum, problem.roots, penalties)
            errors[..., rows_in_use(table)] = found.swapaxes(1, 2)
    errors /= (problem.target_scales * problem.scaling.root_scale)[:, None, None]
    return alphas, errors.transpose(2, 0, 1)


def _candidates(spectrum: Spectrum) -> Floats:
    """From a penalty that leaves next to nothing to one that changes nothing."""
    squares, scaling = spectrum.singular**2, spectrum.problem.scaling
    if not squares.size:
        return spectrum.to_scaling(np.ones(1))
    lowest = squares.min() * max(1e-8, 1e-3 / scaling.nobs)
    lowest = lowest if spectrum.problem.roots is None else squares.min() * 1e-3
    decades = np.log10(1e2 * squares.max()) - np.log10(lowest)
    count = max(_CANDIDATES, int(3 * decades))
    penalties = 1e2 * squares.max() * 0.1 ** (np.arange(count + 1) * (decades / (count - 1)))
    penalties[-1] = EPS * squares.min()  # for data with next to no noise
    return penalties


def _held_out_by_tiles(
    spectrum: Spectrum,
    over_rows: Callable[..., Floats],
    penalties: Floats,
    errors: Floats | None = None,
) -> Floats:
    problem, singular = spectrum.problem, spectrum.singular
    assert spectrum.right is not None
    directions = np.ldexp(spectrum.right.T, spectrum.exponents) / singular[:, None]
    lost = _lost_shares(spectrum, penalties).T
    condition = np.abs(directions * problem.norms).sum(axis=1).max(initial=1)
    projected = spectrum.projected
    if problem.scaling.has_constant:  # one more direction, which is never shrunk
        root = np.sqrt(problem.scaling.weight_sum)
        slopes = np.column_stack([-np.vecdot(directions, problem.means), directions])
        directions = np.vstack([np.eye(1, slopes.shape[1]) / root, slopes])
        lost = np.column_stack([np.zeros(len(penalties)), lost])
        projected = np.column_stack([problem.target_means * root, projected])
    if not len(directions):  # every column is zero, and so is the fit
        directions, lost = np.zeros((1, len(problem.norms))), np.zeros((len(penalties), 1))
        projected = np.zeros((len(problem.targets), 1))
    directions, projected, lost = map(np.ascontiguousarray, (directions, projected, lost))
    blur = min(_SLACK_ROUNDINGS * EPS * condition**2, _MOST_BLUR)
    arguments = problem.scaling, directions, projected, lost, blur, errors
    return over_rows(partial(_held_out_in, arguments))


def _held_out_in(arguments: tuple[Any, ...], table: Table, model: LinearModel) -> Any:
    return held_out_squares(table, model.terms, *arguments) if table.n_rows else 0


def _lost_shares(spectrum: Spectrum, penalties: Floats) -> Floats:
    """(directions, penalties). A penalty of 0 stands for its limit."""
    penalties = np.maximum(penalties, EPS**2 * spectrum.singular.min(initial=1) ** 2)
    return 1 / (1 + spectrum.singular[:, None] ** 2 / penalties)


def _held_out_by_rows(spectrum: Spectrum, roots: Floats, penalties: Floats) -> Floats:
    """The errors, as (targets, rows, alphas).

    It works with one minus the leverage, which is tiny on wide data, and never subtracts for it.
    """
    problem, left, projected = spectrum.problem, spectrum.left, spectrum.projected
    has_constant = problem.scaling.has_constant
    lost = _lost_shares(spectrum, penalties)
    slack, residuals = left**2 @ lost, left @ (projected[:, :, None] * lost)
    if spectrum.is_damped or left.shape[1] + has_constant < len(left):
        leverage = np.vecdot(left, left) + has_constant * roots**2 / problem.scaling.weight_sum
        outside = 1 - leverage > len(left) * EPS
        slack += (outside * (1 - leverage))[:, None]
        residuals += (outside * (problem.targets - projected @ left.T))[:, :, None]
    return residuals / slack
