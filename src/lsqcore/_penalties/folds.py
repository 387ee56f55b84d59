"""Chooses a lasso's alpha on consecutive folds. Tall data is read once, a triangle for each."""

import dataclasses
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from lsqcore._core.data.sparse import Window
from lsqcore._core.data.table import Computed, Table
from lsqcore._core.iterative.matrix import Matrix
from lsqcore._design.models import LinearModel
from lsqcore._inputs.rows import check_values
from lsqcore._inputs.sources import Source
from lsqcore._penalties.net import Net, candidates, solve_net, stifling_alphas
from lsqcore._penalties.results import Found
from lsqcore._results.statistics import exponent_of
from lsqcore._solve.centred import (
    Centred,
    TooFewRowsError,
    from_factor,
    from_rows,
    is_tall,
    rows_in_use,
)
from lsqcore._solve.factor import Factor, in_one_scaling
from lsqcore._solve.plain import factorise
from lsqcore._types import Array, Flags, Floats

#: The other folds' problem, and what gives this fold's mean squared errors from its slopes.
Fold = tuple[Centred, Callable[[Floats], Floats]]
#: A smaller share of the held-out error is no reason for a smaller alpha.
_GAIN = 1e-3
_CANDIDATES_PER_DECADE = 12


class _Trials:
    """Held-out errors along a path of alphas, which can be continued."""

    def __init__(self, problem: Centred, fold: Callable[[int], Fold], count: int, net: Net) -> None:
        k = len(problem.targets)
        self._fold, self._net = fold, net
        self._slopes: list[Floats | None] = [None] * count
        self.alphas, self.by_fold = np.empty((0, k)), np.empty((0, k, count))
        self.converged = np.ones(k, bool)
        #: The most of its mean squared error that a fold could still lose, at the last alpha.
        self.room = np.zeros(k)

    def add(self, alphas: Floats, wanted: Flags) -> None:
        """Targets that are not `wanted` get NaN."""
        by_fold = np.empty((len(alphas), *self.by_fold.shape[1:]))
        self.room[:] = 0
        for i, start in enumerate(self._slopes):
            training, score = self._fold(i)
            path = solve_net(training, alphas, self._net, sharp=False, start=start)
            by_fold[..., i], self._slopes[i] = score(path.slopes), path.slopes[-1].copy()
            self.converged &= path.details["converged"].all(axis=0) | ~wanted
            room = (path.rss[-1] - training.rest) / training.scaling.weight_sum
            self.room = np.maximum(self.room, room)
        self.alphas = np.concatenate([self.alphas, np.where(wanted, alphas, np.nan)])
        self.by_fold = np.concatenate([self.by_fold, np.where(wanted[:, None], by_fold, np.nan)])

    @property
    def errors(self) -> Floats:
        """(alphas, targets)"""
        return self.by_fold.sum(axis=-1) / len(self._slopes)

    def keep(self, count: int, longer: Flags) -> None:
        """Only the first `count` alphas, but for the `longer` targets."""
        self.alphas[count:, ~longer] = self.by_fold[count:, ~longer] = np.nan
        kept = ~np.isnan(self.alphas).all(axis=1)
        self.alphas, self.by_fold = self.alphas[kept], self.by_fold[kept]


def choose_net(
    table: Table, model: LinearModel, net: Net, n_folds: int, alphas: Floats | None
) -> tuple[Centred, Found]:
    problem, fold = (_triangle_folds if is_tall(table) else _row_folds)(table, model, n_folds)
    trials = _Trials(problem, fold, n_folds, net)
    grid = candidates(problem, net.l1_ratio) if alphas is None else alphas[:, None]
    trials.add(grid, np.ones(len(problem.targets), bool))
    if alphas is None:
        _go_lower(trials, problem, net)
    errors, scales = trials.errors, problem.target_scales
    best = np.where(np.isnan(errors), np.inf, errors).argmin(axis=0)
    found = solve_net(problem, trials.alphas[best, np.arange(len(best))][None], net)
    with np.errstate(over="ignore"):
        errors = errors / scales / scales
        by_fold = trials.by_fold / scales[:, None] / scales[:, None]
    found.details["converged"] &= trials.converged
    found.details.update(cv_alphas=trials.alphas.T[None], cv_errors=errors.T[None])
    found.details["cv_fold_errors"] = by_fold.swapaxes(0, 1)[None]
    return problem, found


def _go_lower(trials: _Trials, problem: Centred, net: Net) -> None:
    """Continue the path while the error may still fall.

    One column in large units sets the first alphas, and the error can then be level for many
    decades before the others join. So a level error alone is no reason to stop.
    """
    count, errors = len(trials.alphas), trials.errors
    first_best, last = errors.min(axis=0), trials.alphas[-1]
    exact = 1e-13 * problem.tss / problem.scaling.weight_sum
    wanted, stifling, decades = np.ones(len(last), bool), None, 1
    while True:
        best = np.fmin.reduce(errors)
        wanted &= (trials.room > _GAIN * best) & (best > exact) & (last > 1e-280)
        if not wanted.any():
            break
        if stifling is None:
            stifling = stifling_alphas(problem, net.l1_ratio)
        # Past its least, the error rises. Only a triangle can tell a plateau from the path's end.
        is_over = errors[-1] > 1.05 * best
        if problem.roots is not None:
            is_over |= errors[-1] >= (1 - _GAIN) * errors[-_CANDIDATES_PER_DECADE]
        wanted &= last > stifling * np.where(is_over, 1e-2, 1e-16)
        if not wanted.any():
            break
        steps = np.arange(1, decades * _CANDIDATES_PER_DECADE + 1) / _CANDIDATES_PER_DECADE
        alphas = last * np.where(wanted, 0.1 ** steps[:, None], 1)
        trials.add(alphas, wanted)
        last, errors = alphas[-1], trials.errors
        decades = min(decades + (problem.roots is None), 4)
    if len(errors) > count:
        trials.keep(count, best < (1 - _GAIN) * first_best)


def _edges(n_rows: int, n_folds: int) -> Array:
    if n_rows < n_folds:
        raise TooFewRowsError(f"{n_folds} folds need at least {n_folds} usable rows, not {n_rows}")
    counts = np.arange(n_folds + 1)
    return counts * (n_rows // n_folds) + np.minimum(counts, n_rows % n_folds)


def _triangle_folds(
    table: Table, model: LinearModel, n_folds: int
) -> tuple[Centred, Callable[[int], Fold]]:
    parts = _factors(table, model, _edges(table.n_rows, n_folds))
    if sum(part.nobs for part in parts) < table.n_rows:  # share out the usable rows instead
        rows = rows_in_use(table)
        parts = _factors(table, model, np.append(rows, table.n_rows)[_edges(len(rows), n_folds)])
    parts = in_one_scaling(parts)
    before, after = [parts[0]], [parts[-1]]
    for i in range(1, n_folds - 1):
        before.append(_merge(before[-1], parts[i]))
        after.append(_merge(after[-1], parts[-1 - i]))

    def fold(i: int) -> Fold:
        others = before[i - 1 : i] * (i > 0) + after[n_folds - 2 - i :][:1] * (i < n_folds - 1)
        training = from_factor(_merge(*others) if len(others) == 2 else others[0])
        return training, lambda slopes: _triangle_errors(parts[i], training, slopes)

    return from_factor(_merge(before[-1], parts[-1])), cache(fold)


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
    """The factor of the rows behind two that have the same scaling."""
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


def _row_folds(
    table: Table, model: LinearModel, n_folds: int
) -> tuple[Centred, Callable[[int], Fold]]:
    rows = rows_in_use(table)
    edges, problem = _edges(len(rows), n_folds), from_rows(table, model, rows)

    def fold(i: int) -> Fold:
        ends = edges[i : i + 2]
        training = from_rows(table, model, np.delete(rows, slice(*ends)))
        return training, lambda slopes: _row_errors(problem, slice(*ends), training, slopes)

    return problem, fold


def _row_errors(whole: Centred, held: slice, training: Centred, slopes: Floats) -> Floats:
    assert whole.roots is not None
    others, errors = whole.roots.copy(), np.empty(slopes.shape[:2])
    others[held] = 0
    others *= whole.scaling.has_constant / np.square(others).sum()
    moves = exponent_of(training.scaling.scales) - exponent_of(whole.scaling.scales)
    moves = moves[: len(whole.norms)] - moves[len(whole.norms) :, None]
    for i, k in np.ndindex(errors.shape):
        moved = np.ldexp(slopes[i, k], moves[k]) if moves.any() else slopes[i, k]
        residuals = whole.matrix.residuals(whole.targets[k], moved)
        level = (others * residuals).sum()
        errors[i, k] = np.square(residuals[held] - level * whole.roots[held]).sum()
    return errors / np.square(whole.roots[held]).sum()
