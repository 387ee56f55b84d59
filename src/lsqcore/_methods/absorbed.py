"""Any solver and covariance, on what absorbed effects leave of the rows."""

from collections.abc import Sequence

import numpy as np

from lsqcore._design.models import LinearModel
from lsqcore._errors import RankWarning, muted, warn
from lsqcore._inference.covariances import CLASSIC, Covariance
from lsqcore._inputs.factors import Labelled
from lsqcore._results.solution import Solution
from lsqcore._solve.effects.absorption import Absorption
from lsqcore._solve.effects.rows import Rows
from lsqcore._solve.plain import name_terms
from lsqcore._solve.solvers import Solver


def fit_absorbed(
    rows: Rows,
    factors: Sequence[Labelled],
    solver: Solver,
    covariance: Covariance,
) -> Solution:
    """The solution keeps the model's intercept, and has `effects` that add to it."""
    problem, found = solve_absorbed(rows, factors, solver)
    warn_of_absorbed_rank(rows.model, found)
    return finish_absorbed(problem, found, covariance)


def solve_absorbed(
    rows: Rows, factors: Sequence[Labelled], solver: Solver, is_exact: bool = False
) -> tuple[Absorption, Solution]:
    problem = Absorption(rows, factors, is_exact)
    with muted():
        found = solver.fit_factor(problem.factor, rows.model, rows.noise, (), 0)
    return problem, found.changed(rank=found.rank + problem.rank)


def warn_of_absorbed_rank(model: LinearModel, found: Solution) -> None:
    if found.undetermined is not None and found.undetermined.any():
        slopes = found.undetermined & (np.arange(len(found.coef)) >= model.has_intercept)
        warn(
            "the columns are collinear with the absorbed effects or with each other, so the data "
            f"does not determine {name_terms(model, slopes)}; this is the solution of least norm",
            RankWarning,
        )


def finish_absorbed(problem: Absorption, found: Solution, covariance: Covariance) -> Solution:
    return problem.finish(found if covariance == CLASSIC else problem.errors(covariance, found))
