"""Least squares on a sparse matrix, where the tiles would spend their time on zeros."""

import numpy as np
from scipy import linalg

from lsqcore._design.models import LinearModel
from lsqcore._errors import RankWarning, warn
from lsqcore._inputs.tables import Dataset
from lsqcore._layouts.one_by_one import fit_series
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._results.fit import Fit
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
from lsqcore._solve.plain import noise_of, solve_single
from lsqcore._solve.stopping import conclude
from lsqcore._types import Floats

#: Refinement repairs the coefficients; up to here the standard errors keep twelve digits too.
_GRAM_CONDITION = 100


def fit_sparse(data: Dataset, model: LinearModel) -> Fit | None:
    """None where the tiles are the better way."""
    table = data.table
    if is_small(table) or is_tall(table):
        return None
    return fit_series(_fit_one, data, model, together=False)


def _fit_one(data: Dataset, model: LinearModel) -> Fit:
    table = data.table
    problem = from_rows(table, model, rows_in_use(table))
    n, p = problem.scaling.nobs, model.terms.n_terms
    root, converged = None, True
    if p > min(n, LARGEST_TRIANGLE):
        if converged := not is_better_dense(problem):
            slopes, converged = iterate(problem, problem.targets[0], np.zeros(table.n_inputs))
        if not converged and can_be_dense(problem):
            return Fit._of(model, solve_single(table, model))
    elif (inverse := _inverse_factor(problem)) is not None:
        slopes, root = _refined(problem, inverse), problem.with_level(inverse)
    else:
        return Fit._of(model, solve_single(table, model))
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
    fit = Fit._of(model, solution)
    return conclude(fit, converged, None, 0, "this sparse problem is too ill-conditioned to solve")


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
