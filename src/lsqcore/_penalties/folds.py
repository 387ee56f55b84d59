"""Chooses a lasso's alpha on held-out folds. Tall data is read once, a triangle for each."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate

import numpy as np

from lsqcore._core.batch.factors import PackedFactor, merged, scaled_together
from lsqcore._core.data.sparse import PickedRows
from lsqcore._core.data.table import Table
from lsqcore._core.iterative.matrix import Matrix
from lsqcore._design.models import LinearModel
from lsqcore._inputs.rows import check_values, cut_rows
from lsqcore._penalties.net import Net, candidates, solve_net, stifling_alphas
from lsqcore._penalties.results import Found
from lsqcore._penalties.splits import Partition, Splits
from lsqcore._results.scaling import exponent_of
from lsqcore._solve.centred import Centred, from_factor, from_rows, is_tall, rows_in_use
from lsqcore._solve.factor import Factor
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
            least = training.rest
            if self._net.positive and training.roots is None:  # the bounds keep some of the error
                least = solve_net(
                    training, np.zeros((1, 1)), self._net, False, self._slopes[i]
                ).rss[0]
            room = (path.rss[-1] - least) / training.scaling.weight_sum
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
    table: Table, model: LinearModel, net: Net, folds: Partition | Splits, alphas: Floats | None
) -> tuple[Centred, Found]:
    problem, fold = folds_of(table, model, folds)
    return problem, choose_among(problem, fold, net, folds, alphas)


def folds_of(
    table: Table, model: LinearModel, folds: Partition | Splits
) -> tuple[Centred, Callable[[int], Fold]]:
    """The whole problem, and what gives each fold."""
    return (_triangle_folds if is_tall(table) else _row_folds)(table, model, folds)


def choose_among(
    problem: Centred,
    fold: Callable[[int], Fold],
    net: Net,
    folds: Partition | Splits,
    alphas: Floats | None,
) -> Found:
    n_folds = folds.n_folds if isinstance(folds, Partition) else len(folds.pairs)
    trials = _Trials(problem, fold, n_folds, net)
    grid = candidates(problem, net) if alphas is None else alphas[:, None]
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
    return found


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
            stifling = stifling_alphas(problem, net)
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


def _triangle_folds(
    table: Table, model: LinearModel, folds: Partition | Splits
) -> tuple[Centred, Callable[[int], Fold]]:
    if isinstance(folds, Partition):
        tests = factors_of(table, model, folds.held_out(table.n_rows))
        if sum(part.nobs for part in tests) < table.n_rows:  # share out the usable rows instead
            rows = rows_in_use(table)
            tests = factors_of(table, model, [rows[held] for held in folds.held_out(len(rows))])
        whole, trainings = leave_each_out(tests)
    else:
        rows = rows_in_use(table)
        pieces = [rows[side] for pair in folds.among(rows, table.n_rows) for side in pair]
        whole, *parts = factors_of(table, model, [slice(0, table.n_rows), *pieces])
        trainings, tests = parts[::2], parts[1::2]
    return folds_of_factors(whole, trainings, tests)


def folds_of_factors(
    whole: PackedFactor, trainings: list[PackedFactor], tests: list[PackedFactor]
) -> tuple[Centred, Callable[[int], Fold]]:
    problem, *scaled = (Factor(**f.fields()) for f in scaled_together([whole, *trainings, *tests]))

    def fold(i: int) -> Fold:
        training, test = from_factor(scaled[i]), scaled[len(scaled) // 2 + i]
        return training, lambda slopes: _triangle_errors(test, training, slopes)

    return from_factor(problem), cache(fold)


def leave_each_out(parts: list[PackedFactor]) -> tuple[PackedFactor, list[PackedFactor]]:
    """All the parts merged, and for each part all the others."""
    before = list(accumulate(parts, lambda a, b: merged([a, b])))
    after = list(accumulate(parts[:0:-1], lambda a, b: merged([a, b])))[::-1]
    inner = [merged([a, b]) for a, b in zip(before, after[1:], strict=False)]
    return before[-1], [after[0], *inner, before[-2]]


def factors_of(
    table: Table, model: LinearModel, pieces: Sequence[Array | slice]
) -> list[PackedFactor]:
    """Of the pieces that have usable rows."""
    parts = [PackedFactor.of_rows(_piece(table, rows), model.terms) for rows in pieces]
    if None in parts:
        check_values(table, model.schema)
    return [part for part in parts if part is not None]


def _piece(table: Table, rows: Array | slice) -> Table:
    if not isinstance(rows, slice):
        if rows[-1] - rows[0] >= len(rows):
            return PickedRows(table, rows)
        rows = slice(rows[0], rows[-1] + 1)
    return cut_rows(table, rows)


def _triangle_errors(fold: Factor, training: Centred, slopes: Floats) -> Floats:
    p, beta = len(fold.r), slopes
    if fold.has_constant:
        levels = training.target_means - np.vecdot(slopes, training.means)
        beta = np.concatenate([levels[..., None], slopes], axis=-1)
    matrix = Matrix(fold.r[:, :p], is_upper=True)
    errors = matrix.squared_errors(fold.r[:, p:].T, beta.reshape(-1, p))
    return (errors.reshape(slopes.shape[:2]) + fold.rss) / fold.weight_sum


def _row_folds(
    table: Table, model: LinearModel, folds: Partition | Splits
) -> tuple[Centred, Callable[[int], Fold]]:
    rows = rows_in_use(table)
    if isinstance(folds, Partition):
        places = np.arange(len(rows))
        pairs = [(np.delete(places, held), places[held]) for held in folds.held_out(len(rows))]
    else:
        pairs = folds.among(rows, table.n_rows)
    problem = from_rows(table, model, rows)

    def fold(i: int) -> Fold:
        training = from_rows(table, model, rows[pairs[i][0]])
        return training, lambda slopes: _row_errors(problem, *pairs[i], training, slopes)

    return problem, fold


def _row_errors(
    whole: Centred, train: Array, held: Array, training: Centred, slopes: Floats
) -> Floats:
    assert whole.roots is not None
    others, errors = np.zeros_like(whole.roots), np.empty(slopes.shape[:2])
    others[train] = whole.roots[train]
    others *= whole.scaling.has_constant / np.square(others).sum()
    moves = exponent_of(training.scaling.scales) - exponent_of(whole.scaling.scales)
    moves = moves[: len(whole.norms)] - moves[len(whole.norms) :, None]
    for i, k in np.ndindex(errors.shape):
        moved = np.ldexp(slopes[i, k], moves[k]) if moves.any() else slopes[i, k]
        residuals = whole.matrix.residuals(whole.targets[k], moved)
        level = (others * residuals).sum()
        errors[i, k] = np.square(residuals[held] - level * whole.roots[held]).sum()
    return errors / np.square(whole.roots[held]).sum()
