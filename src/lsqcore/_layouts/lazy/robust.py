"""A robust loss on blocks of rows. Each of the driver's questions is a pass on the workers."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.linear.evaluation import ScaledTerms
from lsqcore._core.robust.losses import Loss, redescends
from lsqcore._core.robust.remote import MEDIAN_PER_SCALE, Remote, moments_of, tied_scale_of
from lsqcore._core.robust.residuals import Passes
from lsqcore._core.robust.reweighting import Stop, weights_of
from lsqcore._core.robust.sample import sample_places
from lsqcore._core.robust.start import find_start
from lsqcore._core.robust.streamed import Streamed
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel, array_model
from lsqcore._errors import muted
from lsqcore._inference.sandwich import curvature_of
from lsqcore._inputs.rows import laid_out
from lsqcore._inputs.tables import Dataset
from lsqcore._layouts.lazy.errors import Root, share_of
from lsqcore._layouts.lazy.medians import Band, median_of
from lsqcore._layouts.lazy.points import Point, added
from lsqcore._layouts.reduced import Reduced, join
from lsqcore._methods.method import Method
from lsqcore._methods.robust import (
    rare_rows,
    robust_solution,
    warn_of_lost_rank,
    with_weights,
)
from lsqcore._results.solution import Solution
from lsqcore._types import Array, Floats

if TYPE_CHECKING:
    from lsqcore._layouts.lazy.layouts import ChunkedRows

#: How many targets and residuals the test for ties sees.
_MOST_FOR_TIES = 1 << 16
#: Past this many rows the weights would crowd the caller's memory, and the fit has none.
MOST_WEIGHTS = 10**7


class _State(NamedTuple):
    """One block's side of a robust fit, as a covariance takes it."""

    loss: Loss
    scale: float
    root: Floats
    residuals: Floats
    weights: Floats
    curvature: Floats | None


class Rounds:
    def __init__(self, blocks: "ChunkedRows", method: Method) -> None:
        self.blocks, self.method, self.loss = blocks, method, method.loss
        self.model, self.solved = blocks.reduced.model, blocks.reduced
        with muted():
            self.plain = plain = blocks.solve_one(method.solver, self.solved)
        self.driver = Remote(self.loss, plain.nobs, len(plain.coef), self.model.has_intercept)
        self._adopt(plain, plain.root)
        self.band: Band | None = None
        self._counts: Array | None = None

    def fit(self) -> Solution:
        with muted(), np.errstate(all="ignore"):
            has_start = redescends(self.loss) and self._find_start()
            stop = self.driver.settle(self, not has_start)
        is_told = warn_of_lost_rank(self.model, self.plain, self.last, self.method.solver)
        if not is_told and self.last.undetermined is not None:
            self.blocks.solve_one(self.method.solver, self.solved)
        return self._solution().adding(converged=stop == Stop.SETTLED)

    def _adopt(self, found: Solution, root: Floats) -> None:
        plain, self.last, self.root = self.plain, found, root
        self.point = Point.of(found, plain.root_scale)
        weight = (plain.weight_sum / plain.nobs) ** 0.5
        self.driver.adopt(found.beta, root, found.target_scale, weight)

    def _sample(self, places: Array, read: Any) -> Floats:
        """read(table, model, rows) of the usable rows at these places among them."""
        if self._counts is None:
            found = self.blocks.each(partial(_count, self.point))
            self._counts = np.array([count or 0 for count in found])
        starts = np.cumsum([0, *self._counts])
        own = np.split(places, np.searchsorted(places, starts[1:-1]))
        extras = [part - start for part, start in zip(own, starts, strict=False)]
        parts = self.blocks.each(partial(_read_places, self.point, read), extras)
        return np.concatenate([part for part in parts if part is not None])

    def _find_start(self) -> bool:
        plain, terms = self.plain, self.model.terms
        if plain.nobs <= terms.n_terms:
            return False
        rows = self._sample(sample_places(plain.nobs, terms.n_terms), _read_rows)
        start = self._start_from(rows)
        if start is not None and start[2] is not None and len(rows) < plain.nobs:
            rare = partial(_read_rare, self.point, start[0], start[2], len(rows) / plain.nobs)
            found = [part for part in self.blocks.each(rare) if part is not None]
            start = self._start_from(np.unique(np.concatenate([rows, *found]), axis=0)) or start
        if start is not None:
            self.point = Point((terms.basis, *start[0], plain.root_scale), start[1])
            self.driver.forget_rounding()
        return start is not None

    def _start_from(self, rows: Floats) -> Any:
        passes = self.point.passes(self._table(rows[:, :-2], rows), self.model)
        return find_start(passes, self.model.terms, np.arange(len(rows)))

    def _table(self, inputs: Floats, rows: Floats) -> Table:
        """From rows that end in the target and the weight or sigma."""
        is_sigma = self.plain.weighting == Weighting.SIGMAS
        weighting = Weighting.SIGMAS if is_sigma else Weighting.WEIGHTS
        return Table([inputs], [rows[:, -2]], rows[:, -1], weighting)

    # The driver's questions.

    def look(self, beta: Floats, scale: float) -> tuple[float, Floats]:
        self.point, spread = self.point._replace(beta=beta), min(self.driver.spread, 0.5)
        ends = scale * MEDIAN_PER_SCALE * (1 - spread), scale * MEDIAN_PER_SCALE * (1 + spread)
        look = partial(_look, self.point, self.loss, scale, ends)
        cost, gradient, self.band = self.blocks.each(look, merge=added)
        return cost, gradient

    def median(self) -> float:
        def find(low: float, high: float) -> Band:
            return self.blocks.each(partial(_band, self.point, low, high), merge=added)

        return median_of(self.plain.nobs, self.band, find)

    def solve(self, scale: float) -> None:
        self.solved = self.blocks.each(partial(_reduce, self.point, self.loss, scale), merge=join)
        found = self.blocks.solve_one(self.method.solver, self.solved)
        self._adopt(found, found.root * found.root_scale)

    def tied_scale(self, scale: float, rank: int) -> float:
        n = self.plain.nobs
        places = np.arange(min(n, _MOST_FOR_TIES)) * max(n / _MOST_FOR_TIES, 1)
        rows = self._sample(places.astype(np.intp), partial(_read_targets, self.point))
        table, terms = self._table(rows[:, :0], rows), array_model(0, True).terms
        passes = Passes(table, terms, 0, [], [], [], 1, self.plain.root_scale)
        return tied_scale_of(passes, rows[:, 0].copy(), scale, rank)

    def least_target(self) -> float:
        origin = self.point._replace(beta=np.zeros_like(self.point.beta))
        return min(filter(None, self.blocks.each(partial(_least, origin))))

    def _solution(self) -> Solution:
        plain, scale, covariance = self.plain, self.driver.scale, self.method.covariance
        state = partial(_state, self.point, self.loss, scale, self.root)
        keeps_weights = plain.nobs <= MOST_WEIGHTS
        summarise = partial(_summarise, self.point, state, plain.target_scale, keeps_weights)
        rss, moments, gram, curvature, weights = self.blocks.each(summarise, merge=added)
        root = self.root
        if not redescends(self.loss) and self.last.rank:
            root = root @ lapack.inv(gram.matrix.T)
        noise = self.driver.noise_level(plain.weighting == Weighting.SIGMAS, moments)
        found = robust_solution(plain, self.last, root, rss, noise)
        if covariance.name != "classic":
            share, finish = share_of(covariance, self.blocks.reduced.model, found)
            found = finish(self.blocks.each(partial(_share, share, state, curvature), merge=added))
        return found.adding(
            weights=self.blocks.joined(weights) if keeps_weights else None,
            scale=scale / plain.root_scale,
            history=self.driver.costs / plain.weight_sum,
            n_iter=self.driver.n_looks,
        )


# On the workers.


def _count(point: Point, table: Table, model: LinearModel) -> int:
    return int(np.count_nonzero(point.passes(table, model).weights()))


def _read_places(point: Point, read: Any, table: Table, model: LinearModel, places: Array) -> Any:
    if not len(places):
        return None
    return read(table, model, np.flatnonzero(point.passes(table, model).weights())[places])


def _read_rows(table: Table, model: LinearModel, rows: Array) -> Floats:
    return np.concatenate([table.read(row, row + 1)[0] for row in rows.tolist()])


def _read_targets(point: Point, table: Table, model: LinearModel, rows: Array) -> Floats:
    own = Table([], table.targets, table.weights, table.weighting).read(0, table.n_rows)[0]
    return np.column_stack([point.residuals(table, model)[rows], own[rows]])


def _read_rare(
    point: Point, scaling: Any, root: Floats, share: float, table: Table, model: LinearModel
) -> Any:
    terms = ScaledTerms(model.terms, model.terms.basis, *scaling[:3])
    rows = rare_rows(terms, root, table, point.passes(table, model).weights(), share)
    return _read_rows(table, model, rows) if len(rows) else None


def _look(
    point: Point, loss: Loss, scale: float, ends: Any, table: Table, model: LinearModel
) -> Any:
    rows, p = Streamed(loss, table.n_rows, table.n_rows, len(point.beta)), len(point.beta)
    rows.adopt(point.passes(table, model), point.beta, np.empty((p, 0)), 1)
    return *rows.look_once(scale), Band.of(rows.row_values, *ends)


def _band(point: Point, low: float, high: float, table: Table, model: LinearModel) -> Band:
    return Band.of(point.residuals(table, model), low, high)


def _reduce(point: Point, loss: Loss, scale: float, table: Table, model: LinearModel) -> Any:
    weights = weights_of(loss, point.residuals(table, model), scale)
    if table.weights is not None:
        weights *= point.passes(table, model).weights()
    return Reduced.of(Dataset(with_weights(table, weights)), model)


def _least(origin: Point, table: Table, model: LinearModel) -> float:
    sizes = np.abs(origin.residuals(table, model))
    return float(np.min(sizes, where=sizes > 0, initial=np.inf))


def _state(
    point: Point, loss: Loss, scale: float, root: Floats, table: Table, model: LinearModel
) -> _State:
    residuals = point.residuals(table, model)
    return _State(loss, scale, root, residuals, weights_of(loss, residuals, scale), None)


def _summarise(
    point: Point, state: Any, unit: float, keeps_weights: bool, table: Table, model: LinearModel
) -> Any:
    own, passes = state(table, model), point.passes(table, model)
    has_terms = bool(own.root.size)
    with np.errstate(all="ignore"):
        return (
            np.nansum(np.square(own.residuals * unit)),
            moments_of(own.loss, own.residuals, own.scale),
            Root(passes.factor(own.root).T) if has_terms else None,
            curvature_of(passes, own) if has_terms else None,
            [laid_out(own.weights, table)] if keeps_weights else None,
        )


def _share(share: Any, state: Any, curvature: Floats, table: Table, model: LinearModel) -> Any:
    return share(table, model, state(table, model)._replace(curvature=curvature))
