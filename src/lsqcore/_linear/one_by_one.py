"""For solvers that work on the user's own terms: their data, and series that must go one by one."""

import dataclasses
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from lsqcore._core.linear.table import Table, plain_table
from lsqcore._errors import Status
from lsqcore._inputs.schema import array_schema
from lsqcore._inputs.tables import Dataset, Options
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._linear.centred import TooFewRowsError, find_usable
from lsqcore._linear.models import Columns, LinearModel
from lsqcore._linear.problems import matrix_problem
from lsqcore._results.fit import Fit
from lsqcore._results.solution import Solution
from lsqcore._types import Array, Data

Solver = Callable[[Dataset, LinearModel], Fit]

_OWN_FIELDS = "coef nobs rank rss tss weight_sum log_weight_sum target_scale root_scale beta root"


@lru_cache(maxsize=64)
def _array_model(n_columns: int, intercept: bool) -> Columns:
    return Columns(array_schema(n_columns), intercept)


def column_problem(
    X: Data, y: Data, options: Options, intercept: bool, basis: Any, axis: int
) -> tuple[Dataset, LinearModel]:
    """As matrix_problem, with the terms themselves as the table's inputs."""
    table = plain_table(X, y, *options[:3], 2) if basis is None and axis == 0 else None
    if table is None or table.n_inputs > LARGEST_TRIANGLE:
        return matrix_problem(X, y, options, intercept, basis, axis, as_columns=True)
    model = _array_model(table.n_inputs, bool(intercept))
    table.schema = model.schema
    return Dataset(table), model


def fit_series(solve: Solver, data: Dataset, model: LinearModel, together: bool = True) -> Fit:
    """If `together`, `solve` takes all the series at once, provided they share their rows."""
    table = data.table
    if model.terms.n_terms == 0:
        raise ValueError("there is nothing to fit: X has no columns and intercept is False")
    if not data.batch:
        return solve(data, model)
    if table.n_targets == 0:
        raise ValueError("y has no series to fit")
    if together and _share_rows(table):
        return solve(data, model)
    members = [_fit_one(solve, table, model, k) for k in range(table.n_targets)]
    return _stack(members, data, model)


def _share_rows(table: Table) -> bool:
    target = table.targets[0]
    if table.weights is not None and table.weights.values.ndim > 1:
        return False
    gaps = [] if target.mask is None else [target.mask]
    gaps += [np.isnan(target.values)] if table.drop_nan else []
    return all((gap == gap[:, :1]).all() for gap in gaps)


def _fit_one(solve: Solver, table: Table, model: LinearModel, k: int) -> Fit | Status:
    target, weights = table.targets[0].apply(lambda a: a[:, k]), table.weights
    if weights is not None and weights.values.ndim > 1:
        weights = weights.apply(lambda a: a[:, k])
    own = Table(table.inputs, [target], weights, table.weighting, table.drop_nan)
    own.schema = table.schema
    if not find_usable(own).any():
        return Status.TOO_FEW_ROWS
    try:
        return solve(Dataset(own), model)
    except TooFewRowsError:
        return Status.TOO_FEW_ROWS


def _stack(members: list[Fit | Status], data: Dataset, model: LinearModel) -> Fit:
    fits = [member for member in members if isinstance(member, Fit)]
    if not fits:
        raise ValueError("no series of y has enough usable rows")
    first, path = fits[0]._solution, fits[0].shape
    fitted = np.array([isinstance(member, Fit) for member in members])

    def join(values: list[Any]) -> Array:
        """Members that are missing or shorter are filled with NaN, or else with zero."""
        arrays = [np.broadcast_to(v, path) if np.ndim(v) == 0 else np.asarray(v) for v in values]
        shape, dtype = np.max([a.shape for a in arrays], axis=0).astype(int), arrays[0].dtype
        joined = np.full((len(members), *shape), np.nan if dtype.kind == "f" else 0, dtype)
        for k, array in zip(np.flatnonzero(fitted), arrays, strict=True):
            joined[k, ...][tuple(slice(size) for size in array.shape)] = array
        return np.moveaxis(joined, 0, len(path)).reshape(*path, *data.batch, *shape[len(path) :])

    solutions = [_in_frame_of(first, fit._solution, model.has_intercept) for fit in fits]
    names = [name for name in _OWN_FIELDS.split() if getattr(first, name) is not None]
    fields: Any = {name: join([getattr(found, name) for found in solutions]) for name in names}
    status = [member if isinstance(member, Status) else Status.OK for member in members]
    solution = dataclasses.replace(
        first, **fields, status=np.reshape(status, data.batch), axis=data.axis + len(path)
    )
    details = {name: join([fit._details[name] for fit in fits]) for name in fits[0]._details}
    return type(fits[0])(model, solution, details)


def _in_frame_of(first: Solution, other: Solution, has_intercept: bool) -> Solution:
    """`other`, with its beta and root for the inputs as `first` shifts and scales them."""
    ratios = other.scales / first.scales
    shifts = first.offsets * ratios - other.offsets

    def move(beta: Array) -> Array:
        slopes = beta[..., has_intercept:]
        levels = [beta[..., :1] + np.vecdot(slopes, shifts)[..., None]] * has_intercept
        return np.concatenate([*levels, slopes * ratios], axis=-1)

    root = None if other.root is None else move(other.root.T).T
    return dataclasses.replace(other, beta=move(other.beta), root=root)
