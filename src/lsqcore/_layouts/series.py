"""An N-D `y`: series with the same inputs, each with its own gaps and weights."""

import dataclasses
from typing import Any, NoReturn

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._core.batch.series import fit_series
from lsqcore._core.batch.shared import SharedTerms
from lsqcore._core.data.table import Table
from lsqcore._core.linear.fitting import solve_table, unpack
from lsqcore._core.linear.survey import Outcome
from lsqcore._design.models import LinearModel
from lsqcore._inputs.rows import check_values, no_rows_error, usable_rows
from lsqcore._inputs.tables import Dataset, Transposed, one_series
from lsqcore._layouts.members import MemberModel, collect, new_batch, solve_pending
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import as_solution, has_separate_gaps, noise_of, solve_shared
from lsqcore._types import Floats

#: Fewer series do not repay the preparation of the lanes.
_FEWEST_FOR_LANES, _FEWEST_SHORT_FOR_LANES = 32, 6
#: Rows times terms. Past the largest, one series is work enough for the single solver.
_SHORT, _LARGEST_FOR_LANES = 1 << 10, 1 << 17
_MOST_TERMS_FOR_LANES = 48


def solve_series(data: Dataset, model: LinearModel) -> tuple[Model, Solution]:
    """The fit of each series on its own usable rows, and the model that evaluates it."""
    evaluator, solution = _solve_as_read(data, model)
    if data.transposed is not None:
        coef = data.transposed.restore(solution.coef)
        solution = Solution.deferred(coef, _restored, solution, data.transposed)
    return evaluator, solution


def _restored(coef: Floats, solution: Solution, transposed: Transposed) -> Solution:
    fields: dict[str, Any] = {
        field.name: transposed.restore(value)
        for field in dataclasses.fields(solution)
        if np.ndim(value := getattr(solution, field.name)) > field.metadata["dims"]
    }
    return dataclasses.replace(solution, **fields)


def _solve_as_read(data: Dataset, model: LinearModel) -> tuple[Model, Solution]:
    table, p = data.table, model.terms.n_terms
    if table.n_rows == 0:
        raise no_rows_error(table)
    if table.n_targets == 0:
        raise ValueError("y has no series to fit")
    size, shared = table.n_rows * p, None
    if (
        table.n_targets >= (_FEWEST_FOR_LANES if size > _SHORT else _FEWEST_SHORT_FOR_LANES)
        and 0 < p <= min(_MOST_TERMS_FOR_LANES, table.n_rows)
        and size <= _LARGEST_FOR_LANES
    ):
        shared = SharedTerms.of(table, model.terms)
    if data.noise is not None:
        table = Table(table.inputs, table.targets, *data.noise, table.drop_nan)
    elif not (shared and shared.factorise()) and (solution := _solve_together(data, model)):
        return model, solution
    members, record = Members.series(table), None
    batch = new_batch(members, model, centres=False)
    if shared is not None:
        fit_series(members, batch, shared)
        record = shared.record(batch.weighted)
    if (bad := solve_pending(members, model, batch)) is not None:
        _explain(data, model, bad)
    return MemberModel(model), collect(members, batch, data.batch, data.axis, record)


def _solve_together(data: Dataset, model: LinearModel) -> Solution | None:
    """With one factorisation, unless their gaps differ or may be why they are undetermined."""
    table = data.table
    if has_separate_gaps(table):
        return None
    target = table.targets[0]
    if target.mask is None and not table.drop_nan:
        return solve_shared(data, model)
    if usable_rows(Table([target.apply(lambda a: a[:, :1])], drop_nan=table.drop_nan)).all():
        return solve_shared(data, model)
    if not 0 < model.terms.n_terms <= table.n_rows:
        return None
    outcome, coef, packed = solve_table(table, model.terms, True)
    if outcome != Outcome.SOLVED:
        return None
    return as_solution(coef, unpack(packed), noise_of(table), data.batch, data.axis)


def _explain(data: Dataset, model: LinearModel, series: int) -> NoReturn:
    shape, axes = data.transposed or (data.batch, range(len(data.batch)))
    where = [int(np.unravel_index(series, shape)[i]) for i in axes]
    name = f"column {series} of y" if len(where) == 1 and not data.axis else f"series {where} of y"
    check_values(one_series(data, series), dataclasses.replace(model.schema, target_argument=name))
    raise ValueError("the data holds a value that is not finite, or changed during the fit")
