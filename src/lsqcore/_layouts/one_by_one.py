"""For solvers that work on the user's own terms: their data, and series that must go one by one."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from lsqcore._design.models import LinearModel
from lsqcore._design.problems import matrix_problem, plain_problem
from lsqcore._errors import Status
from lsqcore._inputs.tables import Dataset, Options, one_series
from lsqcore._results.fit import Fit
from lsqcore._results.solution import Solution
from lsqcore._solve.centred import TooFewRowsError, find_usable
from lsqcore._solve.plain import has_separate_gaps
from lsqcore._types import Array, Data

Solver = Callable[[Dataset, LinearModel], Fit]

_OWN_FIELDS = (
    *("coef", "beta", "root", "nobs", "rank", "rss", "tss", "weight_sum", "log_weight_sum"),
    *("scales", "offsets", "target_scale", "root_scale"),
)


def column_problem(
    X: Data,
    y: Data,
    options: Options,
    intercept: bool,
    basis: Any,
    axis: int,
    penalised: bool = True,
) -> tuple[Dataset, LinearModel]:
    """As matrix_problem, with the terms themselves as the table's inputs."""
    if basis is None and axis == 0 and (plain := plain_problem(X, y, options, intercept)):
        return Dataset(plain[0]), plain[1]
    options = options._replace(per_series=True)
    return matrix_problem(
        X, y, options, intercept, basis, axis, as_columns=True, penalised=penalised
    )


def fit_series(solve: Solver, data: Dataset, model: LinearModel, together: bool = True) -> Fit:
    """If `together`, `solve` takes all the series at once, provided they share their rows."""
    data = data.in_order()
    table = data.table
    if model.terms.n_terms == 0:
        raise ValueError("there is nothing to fit: X has no columns and intercept is False")
    if not data.batch:
        return solve(data, model)
    if table.n_targets == 0:
        raise ValueError("y has no series to fit")
    if together and data.noise is None and not has_separate_gaps(table):
        return solve(data, model)
    return _stack([_fit_one(solve, data, model, k) for k in range(table.n_targets)], data, model)


def _fit_one(solve: Solver, data: Dataset, model: LinearModel, k: int) -> Fit | Status:
    own = one_series(data, k)
    own.schema = data.table.schema
    if not find_usable(own).any():
        return Status.TOO_FEW_ROWS
    try:
        return solve(Dataset(own), model)
    except TooFewRowsError:
        return Status.TOO_FEW_ROWS


def _stack(members: list[Fit | Status], data: Dataset, model: LinearModel) -> Fit:
    from lsqcore._layouts.members import MemberModel

    fits = [member for member in members if isinstance(member, Fit)]
    if not fits:
        raise ValueError("no series of y has enough usable rows")
    first, path = fits[0]._solution, fits[0].shape
    fitted = np.array([isinstance(member, Fit) for member in members])

    def join(values: list[Any]) -> Array:
        """Members that are missing or shorter are filled with NaN, or else with zero."""
        arrays = [np.asarray(value) for value in values]
        shape, dtype = np.max([a.shape for a in arrays], axis=0).astype(int), arrays[0].dtype
        joined = np.full((len(members), *shape), np.nan if dtype.kind == "f" else 0, dtype)
        for k, array in zip(np.flatnonzero(fitted), arrays, strict=True):
            joined[k, ...][tuple(slice(size) for size in array.shape)] = array
        return np.moveaxis(joined, 0, len(path)).reshape(*path, *data.batch, *shape[len(path) :])

    def spread(fit: Fit, name: str) -> Array:
        value = np.asarray(getattr(fit._solution, name))
        dims = Solution.__dataclass_fields__[name].metadata["dims"]
        return np.broadcast_to(value, path + value.shape[value.ndim - dims :])

    names = [name for name in _OWN_FIELDS if getattr(first, name) is not None]
    fields: Any = {name: join([spread(fit, name) for fit in fits]) for name in names}
    status = [member if isinstance(member, Status) else Status.OK for member in members]
    solution = dataclasses.replace(
        first, **fields, status=np.reshape(status, data.batch), axis=data.axis + len(path)
    )
    details = {name: join([fit._details[name] for fit in fits]) for name in fits[0]._details}
    return type(fits[0])(MemberModel(model), solution, details)
