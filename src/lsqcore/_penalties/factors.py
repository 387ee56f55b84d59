"""Penalised fits with given alphas, from a problem or from a Factor alone."""

from functools import partial
from typing import Any

import numpy as np

from lsqcore._core.linear.products import multiply
from lsqcore._errors import muted
from lsqcore._layouts.reduced import Reduced
from lsqcore._penalties.net import Net, solve_net
from lsqcore._penalties.powers import check_powers
from lsqcore._penalties.results import Context, Found, as_fit, read_alphas
from lsqcore._penalties.ridge import solve_ridge
from lsqcore._results.fit import Fit
from lsqcore._results.solution import Solution
from lsqcore._solve.centred import Centred, from_factor
from lsqcore._solve.factor import polynomial_rank
from lsqcore._solve.many_targets import Projections
from lsqcore._solve.stopping import conclude
from lsqcore._storage import read_only
from lsqcore._types import Floats


def penalise_rows(rows: Reduced, alpha: Any, net: Net | None = None) -> Fit:
    """A ridge, or with `net` a lasso or elastic net."""
    if isinstance(alpha, str) and alpha == "cv":
        raise ValueError("alpha='cv' needs the rows themselves: pass a number or a sequence")
    true_rank = None if rows.model.terms.powers is None else partial(polynomial_rank, rows.factor)
    rows = rows.as_columns()
    context = Context(rows.model, rows.noise, rows.batch, rows.axis, true_rank)
    return about_constant(
        penalise(from_factor(rows.factor), context, read_alphas(alpha), net), rows
    )


def about_constant(fit: Fit, rows: Reduced) -> Fit:
    return (
        fit if rows.model.explains_mean else fit._of(fit._model, rows.about_constant(fit._solution))
    )


def penalise(problem: Centred, context: Context, alphas: Floats, net: Net | None) -> Fit:
    column = alphas.reshape(-1, 1)
    found = solve_ridge(problem, column) if net is None else solve_net(problem, column, net)
    return finish(problem, found, context, net, alphas.shape)


def ridge_of_many(targets: Projections, context: Context, alpha: Floats) -> Fit:
    """A ridge is linear in y, so those of the terms give every target's coefficients."""

    def the_rest(coef: Floats) -> Solution:
        with muted():
            fit = penalise(from_factor(targets.factor()), context, alpha, None)
        return fit._solution.changed(coef=coef)

    of_terms = context._replace(batch=targets.of_terms.rss.shape)
    ridges = penalise(from_factor(targets.of_terms), of_terms, alpha, None).coef
    coef = read_only(multiply(targets.beta, ridges).reshape(*context.batch, -1))
    found = Solution.deferred(coef, the_rest).adding(alpha=np.full(context.batch, alpha))
    return Fit._of(context.model, found)


def finish(
    problem: Centred, found: Found, context: Context, net: Net | None, path: tuple[int, ...] = ()
) -> Fit:
    if context.true_rank is not None:
        check_powers(problem, context.true_rank, _stiffness(problem, found, net).min())
    fit = as_fit(problem, found, context, path)
    if "converged" not in found.details or found.details["converged"].all():
        return fit
    if net is None:
        return conclude(fit, False, None, 0, "this sparse problem is too ill-conditioned to solve")
    return conclude(fit, False, net.max_iter, net.tol, f"the duality gap is above tol={net.tol:g}")


def _stiffness(problem: Centred, found: Found, net: Net | None) -> Floats:
    """The size below which a column gets no coefficient to speak of."""
    alphas, root_scale = found.details["alpha"], problem.scaling.root_scale
    if net is None:
        return np.sqrt(alphas)
    alphas = alphas * (net.divisor(problem) / root_scale / root_scale)
    residuals = np.sqrt(found.rss + 1e-300) / problem.target_scales / root_scale
    return np.maximum(alphas * net.l1_ratio / residuals, np.sqrt(alphas * (1 - net.l1_ratio)))
