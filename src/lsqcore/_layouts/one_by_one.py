"""For solvers that work on the user's own terms: their data, and series that must go one by one."""

from collections.abc import Callable
from typing import Any

from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._design.problems import matrix_problem
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.tables import Dataset, Options
from lsqcore._layouts.series import each_series
from lsqcore._results.fit import Fit
from lsqcore._results.solution import Solution
from lsqcore._solve.constant import centre_by_rows
from lsqcore._solve.plain import has_separate_gaps
from lsqcore._types import Data


def column_problem(
    X: Data,
    y: Data,
    options: Options,
    intercept: bool,
    basis: Any,
    axis: Axis,
    penalised: bool = True,
) -> tuple[Dataset, LinearModel]:
    """As matrix_problem, with the terms themselves as the table's inputs."""
    options = Options(*options[:3], per_series=True)
    return matrix_problem(
        X, y, options, intercept, basis, axis, as_columns=True, penalised=penalised
    )


def fit_series(
    solve: Callable[[Dataset, LinearModel], Fit],
    data: Dataset,
    model: LinearModel,
    together: bool = True,
) -> Fit:
    """If `together`, `solve` takes all the series at once, provided they share their rows."""
    data = data.in_order()
    table = data.table
    if model.terms.n_terms == 0:
        raise ValueError("there is nothing to fit: X has no columns and intercept is False")

    def solve_rows(rows: Dataset) -> Fit:
        fit = solve(rows, model)
        return (
            fit
            if model.explains_mean
            else fit._of(model, centre_by_rows(fit._solution, rows.table, model))
        )

    if not data.batch:
        return solve_rows(data)
    if table.n_targets == 0:
        raise ValueError("y has no series to fit")
    if together and data.noise is None and not has_separate_gaps(table):
        return solve_rows(data)
    kinds: list[type[Fit]] = []

    def fit_one(own: Table) -> Solution:
        fit = solve_rows(Dataset(own))
        kinds[:] = [type(fit)]
        return fit._solution

    solved = each_series(fit_one, data, model)
    return kinds[0]._of(*solved)
