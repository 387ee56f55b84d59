"""Any solver and covariance, on what absorbed effects leave of the rows."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._errors import RankWarning, muted, warn
from lsqcore._inference.covariances import CLASSIC, Covariance
from lsqcore._inputs.factors import Labelled
from lsqcore._results.solution import Solution
from lsqcore._solve.effects.absorption import Absorption
from lsqcore._solve.plain import name_terms, noise_of
from lsqcore._solve.solvers import Solver


def fit_absorbed(
    table: Table,
    model: LinearModel,
    factors: Sequence[Labelled],
    solver: Solver,
    covariance: Covariance,
) -> Solution:
    """The solution keeps the model's intercept, and has `effects` that add to it."""
    problem = Absorption(table, model, factors)
    with muted():
        found = solver.fit_factor(problem.factor, model, noise_of(table), (), 0)
    if found.undetermined is not None and found.undetermined.any():
        slopes = found.undetermined & (np.arange(len(found.coef)) >= model.has_intercept)
        warn(
            "the columns are collinear with the absorbed effects or with each other, so the data "
            f"does not determine {name_terms(model, slopes)}; this is the solution of least norm",
            RankWarning,
        )
    found = dataclasses.replace(found, rank=found.rank + problem.rank)
    if covariance != CLASSIC:
        errors = covariance.after_absorbing(problem.nested_rank).apply(
            problem.rows, problem.rows_model, problem.on_rows(found), None
        )
        own = {name: getattr(errors, name) for name in ("root", "test_dof", "details")}
        found = dataclasses.replace(found, **own, classic_root=found.root)
    return problem.finish(found)
