"""Least squares on a sparse matrix, where the tiles would spend their time on zeros."""

import numpy as np
from scipy import linalg

from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._errors import RankWarning, warn
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._results.fit import Fit
from lsqcore._results.solution import Solution
from lsqcore._solve.centred import (
    Centred,
    can_be_dense,
    from_rows,
    is_better_dense,
    is_small,
    is_tall,
    rows_in_use,
)
from lsqcore._solve.iterated import iterate
from lsqcore._solve.plain import noise_of
from lsqcore._solve.stopping import conclude
from lsqcore._types import Floats

#: Refinement repairs the coefficients; up to here the standard errors keep twelve digits too.
_GRAM_CONDITION = 100


def is_better_sparse(table: Table) -> bool:
    return not (is_small(table) or is_tall(table))


def solve_sparse(table: Table, model: LinearModel) -> Solution | None:
    """None where the tiles are the better way."""
    if not is_better_sparse(table):
        return None
    problem = from_rows(table, model, rows_in_use(table))
    n, p = problem.scaling.nobs, model.terms.n_terms
    root, converged = None, True
    if p > min(n, LARGEST_TRIANGLE):
        if converged := not is_better_dense(problem):
            slopes, converged = iterate(problem, problem.targets[0], np.zeros(table.n_inputs))
        if not converged and can_be_dense(problem):
            return None
    elif (inverse := _inverse_factor(problem)) is not None:
        slopes, root = _refined(problem, inverse), problem.with_level(inverse)
    else:
        return None
    if p > n:
        warn(
            f"{n:,} rows cannot determine {p:,} coefficients; this is the solution of least norm",
            RankWarning,
        )
    slopes, (weighting, common_noise) = slopes[None, None], noise_of(table)
    solution = problem.solution(
        slopes,
        problem.squared_errors(slopes),
        (),
        rank=None if root is None else p,
        root=root,
        weighting=weighting,
        common_noise=common_noise,
    )
    trouble = "this sparse problem is too ill-conditioned to solve"
    return conclude(Fit._of(model, solution), converged, None, 0, trouble)._solution


def _inverse_factor(problem: Centred) -> Floats | None:
    """inv(R), from the sparse Gram matrix. None if that would lose digits."""
    gram = (problem.values.T @ problem.values).toarray(order="F")
    lengths = np.sqrt(gram.diagonal())
    gram -= np.outer(problem.means, problem.means * problem.scaling.weight_sum)
    factor, failed = linalg.lapack.dpotrf(gram, overwrite_a=True)
    if failed:
        return None
    inverse = linalg.lapack.dtrtri(factor, overwrite_c=True)[0]
    vector = np.random.default_rng(0).normal(size=len(lengths))
    for _ in range(6):  # power iteration for the norm, on columns of unit length
        vector = lengths * (inverse @ ((lengths * vector / np.linalg.norm(vector)) @ inverse))
        if not np.linalg.norm(vector) <= _GRAM_CONDITION**2:
            return None
    return inverse


def _refined(problem: Centred, inverse: Floats) -> Floats:
    slopes, matrix = np.zeros(len(inverse)), problem.matrix
    for _ in range(2):
        slopes += inverse @ (
            matrix.correlate(matrix.residuals(problem.targets[0], slopes)) @ inverse
        )
    return slopes
