"""A long spline fit, from its band instead of its columns."""

import numpy as np

from lsqcore._core.data.expansions import Splines
from lsqcore._core.data.table import Table
from lsqcore._core.iterative.matrix import Matrix
from lsqcore._core.linear.bands import SplinePasses
from lsqcore._core.linear.fitting import survey_table
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.linear.tile import Terms
from lsqcore._design.models import LinearModel
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor
from lsqcore._solve.plain import noise_of, solve_factor

#: Below this many values of the columns, the pipe costs less.
_FEW_VALUES = 30_000
#: A spline that its neighbours match this closely needs the pipe's refinement.
_LEAST_PIVOT = 0.02


def solve_banded(table: Table, model: LinearModel) -> Solution | None:
    """None for all but a long fit of one spline."""
    n, p = table.n_rows, table.n_inputs
    is_long = n * p >= _FEW_VALUES and n > 2 * p and len(table.inputs) == 1
    if is_long and isinstance(table.inputs[0], Splines) and (factor := _factor(table, model)):
        return solve_factor(factor, model, noise_of(table))
    return None


def _factor(table: Table, model: LinearModel) -> Factor | None:
    """None if the data is faulty or barely determines the spline."""
    splines, m = table.inputs[0], table.n_inputs
    points = table.changed([splines.source])
    terms = Terms(1, model.has_intercept)
    outcome, scaling = survey_table(points, terms)
    if outcome != Outcome.SOLVED:
        return None
    scale, offset = scaling["scales"][1], scaling["offsets"][1]
    passes = SplinePasses(points, terms, scaling["basis"], 1, 0, 1, scale, scaling["root_scale"])
    r, projected, rss = passes.factor_splines(splines.knots, splines.degree, offset)
    if model.has_intercept:
        r[:, 0] = r.sum(axis=1)  # together they make the constant
    else:
        r = r[:, splines.first :]
    columns, rest = Matrix(r).factor(projected[None], np.zeros(r.shape[1]))
    if not (columns.diagonal() ** 2 > _LEAST_PIVOT**2 * np.vecdot(r.T, r.T)).all():
        return None
    scaling |= {
        "scales": np.append(np.ones(m), scale),
        "offsets": np.append(np.zeros(m), offset),
        "stretches": np.ones(m),
        "origins": np.zeros(m),
    }
    return Factor(**scaling, r=columns.T, rss=rest + rss, has_constant=model.has_intercept)
