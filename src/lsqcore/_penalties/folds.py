"""Chooses a lasso's alpha on consecutive folds. Tall data is read once, a triangle for each."""

import dataclasses
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from lsqcore._core.iterative.matrix import Matrix
from lsqcore._core.linear.table import Computed, Table
from lsqcore._core.sparse import Window
from lsqcore._inputs.rows import check_values
from lsqcore._inputs.sources import Source
from lsqcore._linear.centred import (
    Centred,
    TooFewRowsError,
    from_factor,
    from_rows,
    is_tall,
    rows_in_use,
)
from lsqcore._linear.factor import Factor, in_one_frame
from lsqcore._linear.models import LinearModel
from lsqcore._linear.solving import factorise
from lsqcore._penalties.net import Net, candidates, solve_net
from lsqcore._penalties.results import Found
from lsqcore._results.statistics import exponent_of
from lsqcore._types import Array, Floats

#: The other folds' problem, and what gives this fold's mean squared errors from its slopes.
Fold = tuple[Centred, Callable[[Floats], Floats]]


def choose_net(
    table: Table, model: LinearModel, net: Net, n_folds: int, alphas: Floats | None
) -> tuple[Centred, Found]:
    problem, folds = (_triangle_folds if is_tall(table) else _row_folds)(table, model, n_folds)
    grid = candidates(problem, net.l1_ratio) if alphas is None else alphas[:, None]
    by_fold = np.empty((len(grid), len(problem.targets), n_folds))
    converged = np.ones(len(problem.targets), bool)
    for i, (training, score) in enumerate(folds):
        path = solve_net(training, grid, net, sharp=False)
        by_fold[..., i] = score(path.slopes)
        converged &= path.details["converged"].all(axis=0)
    errors = by_fold.mean(axis=-1)
    grid = np.broadcast_to(grid, errors.shape)
    found = solve_net(problem, np.take_along_axis(grid, errors.argmin(axis=0)[None], 0), net)
    with np.errstate(over="ignore"):
        errors = errors / problem.target_scales / problem.target_scales
        by_fold = by_fold / problem.target_scales[:, None] / problem.target_scales[:, None]
    found.details["converged"] &= converged
    found.details.update(cv_alphas=grid.T[None], cv_errors=errors.T[None])
    found.details["cv_fold_errors"] = by_fold.swapaxes(0, 1)[None]
    return problem, found


def _edges(n_rows: int, n_folds: int) -> Array:
    if n_rows < n_folds:
        raise TooFewRowsError(f"{n_folds} folds need at least {n_folds} usable rows, not {n_rows}")
    counts = np.arange(n_folds + 1)
    return counts * (n_rows // n_folds) + np.minimum(counts, n_rows % n_folds)


def _triangle_folds(
    table: Table, model: LinearModel, n_folds: int
) -> tuple[Centred, Iterator[Fold]]:
    parts = _factors(table, model, _edges(table.n_rows, n_folds))
    if sum(part.nobs for part in parts) < table.n_rows:  # share out the usable rows instead
        rows = rows_in_use(table)
        parts = _factors(table, model, np.append(rows, table.n_rows)[_edges(len(rows), n_folds)])
    parts = in_one_frame(parts)
    before, after = [parts[0]], [parts[-1]]
    for i in range(1, n_folds - 1):
        before.append(_merge(before[-1], parts[i]))
        after.append(_merge(after[-1], parts[-1 - i]))

    def fold(i: int) -> Fold:
        others = before[i - 1 : i] * (i > 0) + after[n_folds - 2 - i :][:1] * (i < n_folds - 1)
        training = from_factor(_merge(*others) if len(others) == 2 else others[0])
        return training, lambda slopes: _triangle_errors(parts[i], training, slopes)

    return from_factor(_merge(before[-1], parts[-1])), map(fold, range(n_folds))


def _factors(table: Table, model: LinearModel, edges: Array) -> list[Factor]:
    try:
        parts = [factorise(_piece(table, *ends), model) for ends in pairwise(edges.tolist())]
    except ValueError:
        check_values(table, model.schema)  # to count the bad row from the start of the table
        raise
    return [part for part in parts if part is not None]


def _piece(table: Table, start: int, stop: int) -> Table:
    def cut(part: Any) -> Any:
        if isinstance(part, Computed):
            return Window(part, start, stop)
        return part.apply(lambda a: a[start:stop]) if isinstance(part, Source) else part[start:stop]

    inputs, targets = list(map(cut, table.inputs)), list(map(cut, table.targets))
    weights = None if table.weights is None else cut(table.weights)
    return Table(inputs, targets, weights, table.weighting, table.drop_nan)


def _merge(a: Factor, b: Factor) -> Factor:
    """Factor.merge for two in the same frame, on the core's kernels."""
    p = len(a.r)
    rows = np.stack([a.r, b.r], axis=1).reshape(2 * p, -1)  # interleaved, it stays triangular
    columns, rss = Matrix(rows[:, :p]).factor(rows[:, p:].T, np.zeros(p))
    return dataclasses.replace(
        a,
        r=columns.T,
        rss=a.rss + b.rss + rss,
        nobs=a.nobs + b.nobs,
        weight_sum=a.weight_sum + b.weight_sum,
        log_weight_sum=a.log_weight_sum + b.log_weight_sum,
    )


def _triangle_errors(fold: Factor, training: Centred, slopes: Floats) -> Floats:
    p, beta = len(fold.r), slopes
    if fold.has_constant:
        levels = training.target_means - np.vecdot(slopes, training.means)
        beta = np.concatenate([levels[..., None], slopes], axis=-1)
    matrix = Matrix(fold.r[:, :p], is_upper=True)
    errors = matrix.squared_errors(fold.r[:, p:].T, beta.reshape(-1, p))
    return (errors.reshape(slopes.shape[:2]) + fold.rss) / fold.weight_sum


def _row_folds(table: Table, model: LinearModel, n_folds: int) -> tuple[Centred, Iterator[Fold]]:
    rows = rows_in_use(table)
    edges, problem = _edges(len(rows), n_folds), from_rows(table, model, rows)

    def fold(ends: tuple[int, int]) -> Fold:
        training = from_rows(table, model, np.delete(rows, slice(*ends)))
        return training, lambda slopes: _row_errors(problem, slice(*ends), training, slopes)

    return problem, map(fold, pairwise(edges))


def _row_errors(whole: Centred, held: slice, training: Centred, slopes: Floats) -> Floats:
    assert whole.roots is not None
    others, errors = whole.roots.copy(), np.empty(slopes.shape[:2])
    others[held] = 0
    others *= whole.frame.has_constant / np.square(others).sum()
    moves = exponent_of(training.frame.scales) - exponent_of(whole.frame.scales)
    moves = moves[: len(whole.norms)] - moves[len(whole.norms) :, None]
    for i, k in np.ndindex(errors.shape):
        moved = np.ldexp(slopes[i, k], moves[k]) if moves.any() else slopes[i, k]
        residuals = whole.matrix.residuals(whole.targets[k], moved)
        level = (others * residuals).sum()
        errors[i, k] = np.square(residuals[held] - level * whole.roots[held]).sum()
    return errors / np.square(whole.roots[held]).sum()
