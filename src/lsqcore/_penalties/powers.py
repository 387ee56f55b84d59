"""A penalty acts on plain powers, and float64 may lose some of them far from zero."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lsqcore._design.problems import matrix_problem
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.tables import Options
from lsqcore._solve.centred import Centred
from lsqcore._solve.factor import polynomial_rank
from lsqcore._solve.plain import factorise
from lsqcore._types import Data, Floats

#: Gives the rank of a polynomial in well-conditioned terms, or 0 if that is not to be had.
TrueRank = Callable[[], int]

#: The share of a penalty's pull on a coefficient that its column's rounding may have.
_MOST_BLUR = 1e-3


def true_rank_of(
    X: Data, y: Data, options: Options, intercept: bool, basis: Any, axis: Axis
) -> TrueRank | None:
    def rank() -> int:
        rows = options._replace(per_series=True)
        data, model = matrix_problem(X, y, rows, intercept, basis, axis, penalised=True)
        factor = None if model.terms.powers is None else factorise(data.table, model)
        return 0 if factor is None else polynomial_rank(factor)

    return rank if getattr(basis, "_has_powers", False) else None


def check_powers(problem: Centred, true_rank: TrueRank | None, stiffness: Floats) -> None:
    """Raise if rounding took powers that the penalty would have let the fit use.

    `stiffness` is the least size of a column, in the user's units, that the penalty lets in: one
    for all, or one for each.
    """
    if true_rank is None:
        return
    blur = problem.blur / problem.scales / problem.scaling.root_scale
    if not (blur > _MOST_BLUR * stiffness).any():
        return
    rank = len(problem.values)
    if problem.roots is not None:
        rank = np.linalg.matrix_rank(problem.values / np.where(problem.norms, problem.norms, 1))
    if rank < len(blur) and rank + problem.scaling.has_constant < min(
        true_rank(), problem.scaling.nobs
    ):
        raise ValueError(
            "a penalty acts on plain powers, and those of this X are too alike for float64 to find "
            "its minimum: centre and scale the columns, use a Chebyshev basis, or lower the degree"
        )
