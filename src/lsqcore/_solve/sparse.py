"""Least squares on a sparse matrix, where the tiles would spend their time on zeros."""

from dataclasses import replace
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.linear.sparse import NormalEquations
from lsqcore._design.models import LinearModel
from lsqcore._errors import RankWarning, warn
from lsqcore._inputs.sparse import sparse_source_of
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._results.fit import Fit
from lsqcore._results.solution import Solution
from lsqcore._solve.centred import (
    can_be_dense,
    from_rows,
    is_better_dense,
    is_small,
    is_tall,
    rows_in_use,
)
from lsqcore._solve.constant import TOLERANCE
from lsqcore._solve.factor import root_with_constant
from lsqcore._solve.iterated import iterate
from lsqcore._solve.plain import noise_of
from lsqcore._solve.stopping import conclude
from lsqcore._types import Array, Floats

#: Refinement repairs the coefficients; up to here the standard errors keep twelve digits too.
_GRAM_CONDITION = 100


def is_better_sparse(table: Table) -> bool:
    return not (is_small(table) or is_tall(table))


def solve_sparse(table: Table, model: LinearModel) -> Solution | None:
    """None where the tiles are the better way."""
    if not is_better_sparse(table):
        return None
    rows = rows_in_use(table)
    n, p = len(rows), model.terms.n_terms
    noise: dict[str, Any] = dict(zip(("weighting", "common_noise"), noise_of(table), strict=True))
    if p <= min(n, LARGEST_TRIANGLE):
        return _by_normal_equations(table, model, rows, noise)
    problem = from_rows(table, model, rows)
    if converged := not is_better_dense(problem):
        slopes, converged = iterate(problem, problem.targets[0], np.zeros(table.n_inputs))
    if not converged and can_be_dense(problem):
        return None
    if p > n:
        warn(
            f"{n:,} rows cannot determine {p:,} coefficients; this is the solution of least norm",
            RankWarning,
        )
    slopes = slopes[None, None]
    solution = problem.solution(slopes, problem.squared_errors(slopes), (), **noise)
    trouble = "this sparse problem is too ill-conditioned to solve"
    return conclude(Fit._of(model, solution), converged, None, 0, trouble)._solution


def _by_normal_equations(
    table: Table, model: LinearModel, rows: Array, noise: dict[str, Any]
) -> Solution | None:
    """None if they would lose digits."""
    source = sparse_source_of(table)
    assert source is not None
    matrix = source.matrix if len(rows) == source.n_rows else source.matrix[rows]
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if not matrix.nnz:
        return None

    def read(_: Any, rows: Array, roots: Floats, centred: bool) -> tuple[Any, Floats]:
        return (equations := NormalEquations(matrix, roots, centred)), equations.facts

    problem = from_rows(table, model, rows, read)
    if (inverse := problem.values.factorise(_GRAM_CONDITION)) is None:
        return None
    slopes, rss = problem.values.solve(problem.targets[0])
    found = problem.solution(slopes, np.array([[rss]]), (), rank=model.terms.n_terms, **noise)
    means, scaling = problem.means, problem.scaling
    # Fitting ones costs little here, and spares most data a dense search for a constant.
    most = TOLERANCE**2 * scaling.weight_sum
    lacks_constant = not model.explains_mean and problem.values.solve(problem.roots)[1] > most

    def with_root(coef: Floats) -> Solution:
        if lacks_constant:
            return replace(found, root=inverse, constant=np.full(len(means), np.nan))
        if not scaling.has_constant:
            return replace(found, root=inverse)
        return replace(found, root=root_with_constant(inverse, means, scaling.weight_sum**-0.5))

    return Solution.deferred(found.coef, with_root)
