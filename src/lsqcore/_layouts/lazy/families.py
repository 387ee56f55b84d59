"""A family on blocks of rows. Each of the driver's questions is a pass on the workers."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.linear.evaluation import ScaledTerms
from lsqcore._core.robust.families import Family
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.remote import Remote
from lsqcore._core.robust.reweighting import Stop
from lsqcore._core.robust.streamed import Streamed
from lsqcore._design.models import LinearModel
from lsqcore._errors import muted
from lsqcore._inputs.rows import with_rows
from lsqcore._inputs.tables import Dataset
from lsqcore._layouts.lazy.effects import BlockRows
from lsqcore._layouts.lazy.errors import share_of
from lsqcore._layouts.lazy.points import BlockTable, Point, added
from lsqcore._layouts.reduced import Reduced, join
from lsqcore._methods.families import GOAL, Absorbed, near_goal_of, separation_error
from lsqcore._methods.likelihood import Likelihood, Null, Totals
from lsqcore._methods.method import Method
from lsqcore._methods.outcomes import read_outcomes
from lsqcore._results.solution import Solution
from lsqcore._solve.solvers import LEAST_SQUARES
from lsqcore._types import Floats

if TYPE_CHECKING:
    from lsqcore._layouts.lazy.layouts import ChunkedRows


class _Block(NamedTuple):
    table: BlockTable
    model: LinearModel
    family: Family


class _Blend(NamedTuple):
    """A linear predictor: the offset, a level, and shares of the values of some points."""

    level: float = 0.0
    parts: tuple[tuple[float, Point], ...] = ()

    def halfway_to(self, other: "_Blend") -> "_Blend":
        shares: dict[int, tuple[float, Point]] = {}
        for share, point in self.parts + other.parts:
            shares[id(point)] = shares.get(id(point), (0,))[0] + share / 2, point
        return _Blend(self.level / 2 + other.level / 2, tuple(shares.values()))

    def __call__(self, block: _Block) -> Floats:
        offsets = block.family.offsets
        eta = np.full(block.table.n_rows, self.level, float) + (0 if offsets is None else offsets)
        for share, point in self.parts:
            eta += share * _values(point, block.table, block.model)
        return eta


def fit_family(blocks: "ChunkedRows", method: Method) -> Solution:
    if method.absorbed is None:
        return Rounds(blocks, method).fit()
    # y and the weights are held here beside the labels, while X stays on the workers.
    parts = blocks.each(partial(_visit, _outcomes, method.loss))
    y, weights, offsets = np.hstack([part for part in parts if part is not None])
    family = Family(method.loss, y, weights, None if method.offset is None else offsets)
    table, factors = Table([np.empty((len(y), 0))], [y]), method.absorbed.factors
    fit = Absorbed(table, blocks.model, family, method.solver, factors, BlockRows(blocks))
    fit.noise = blocks.reduced.noise
    return fit.solution(fit.settle(), method.covariance)


class Rounds:
    def __init__(self, blocks: "ChunkedRows", method: Method) -> None:
        self.blocks, self.method, self.model = blocks, method, blocks.reduced.model
        self.totals = Totals.of(method.loss, self._add_up)
        p = self.model.terms.n_terms
        self.driver = Remote(method.loss, self.totals.nobs, p, self.model.has_intercept)

    def _each(self, function: Callable[[_Block], Any], merge: Any = added) -> Any:
        visit = partial(_visit, function, self.method.loss)
        return self.blocks.each(visit, merge=merge)

    def _add_up(self, function: Any, at: _Blend | None = None) -> Any:
        return self._each(partial(_call, function, at))

    def fit(self) -> Solution:
        method, totals = self.method, self.totals
        centred = self.model.explains_mean or self.blocks.reduced.spans_constant()
        is_free, has_offset = method.solver == LEAST_SQUARES, method.offset is not None
        with muted(), np.errstate(all="ignore"):
            null = Null.of(totals, centred, has_offset, self._add_up)
            self._solve(partial(_from_y, totals))
            self.before, mass = _Blend(null.level), self.last.weight_sum / self.last.root_scale**2
            self.driver.observe(
                mass,
                null.cost if is_free else math.inf,
                is_free,
                GOAL,
                near_goal_of(method.loss, method.solver),
            )
            if (stop := self.driver.settle(self, True)) == Stop.SEPARATED:
                moves = self._each(partial(_reduce_move, self.here, self.before), join)
                drift = self.blocks.solve_one(LEAST_SQUARES, moves)
                raise separation_error(self.model, drift, "some of the rows")
        found = self.blocks.solve_one(method.solver, self.solved)  # which may warn this time
        with np.errstate(all="ignore"):
            best = Likelihood.of(totals, found.rank, centred, partial(self._add_up, at=self.here))
            found = best.with_noise(found)
            if method.covariance.name != "classic":
                share, finish = share_of(method.covariance, self.model, found)
                found = finish(self._each(partial(_share, share, self.before)))
            null = null if centred else Null.of(totals, True, has_offset, self._add_up)
            weighting, noise = self.blocks.reduced.noise
            found = best.describe(
                found, null, self.driver.costs, weighting=weighting, common_noise=noise
            )
        return found.adding(has_offset=has_offset or None, converged=stop == Stop.SETTLED)

    def _solve(self, at: Any) -> None:
        self.solved = self._each(partial(_reduce, at), join)
        self.last = found = self.blocks.solve_one(self.method.solver, self.solved)
        self.driver.adopt(found.beta, found.root * found.root_scale, found.target_scale, 1.0)

    # The driver's questions.

    def look(self, beta: Floats, scale: float) -> tuple[float, Floats]:
        point = Point.of(self.last, 1.0)._replace(beta=beta)
        self.here = _Blend(0, ((1, point),))
        return self._each(partial(_look, point))

    def solve(self, scale: float) -> None:
        self.before = self.here
        self._solve(self.here)

    def halve(self) -> float:
        self.here = self.here.halfway_to(self.before)
        return self._add_up(Family.cost, self.here)

    def drift(self) -> Floats:
        moves = self._each(partial(_drift, self.here, self.before), None)
        return np.max([move for move in moves if move is not None], axis=0)


# On the workers.


def _visit(function: Any, loss: Loss, table: BlockTable, model: LinearModel) -> Any:
    with np.errstate(all="ignore"):
        family = read_outcomes(table, model.schema, loss, table.offset)
        return function(_Block(table, model, family))


def _outcomes(block: _Block) -> Floats:
    y, weights, offsets = block.family.y, block.family.weights, block.family.offsets
    parts = y, 1 if weights is None else weights, 0 if offsets is None else offsets
    return np.array(np.broadcast_arrays(*parts))


def _values(point: Point, table: Table, model: LinearModel) -> Floats:
    terms, unit = ScaledTerms(model.terms, *point.scaling[:4]), 1 / point.scaling[4]
    return terms.values(Table(table.inputs), point.beta, unit)[0].ravel()


def _call(function: Any, at: _Blend | None, block: _Block) -> Any:
    return function(block.family) if at is None else function(block.family, at(block))


def _from_y(totals: Totals, block: _Block) -> Floats:
    return totals.start(block.family.y)


def _working(at: Any, block: _Block) -> Table:
    weights, targets = np.empty((2, block.table.n_rows))
    block.family.linearise(at(block), weights, targets)
    return with_rows(block.table, targets, weights)


def _reduce(at: Any, block: _Block) -> Any:
    return Reduced.of(Dataset(_working(at, block)), block.model)


def _look(point: Point, block: _Block) -> Any:
    (table, model, family), p = block, len(point.beta)
    rows = Streamed(family.loss, table.n_rows, table.n_rows, p)
    passes = point.passes(with_rows(table, family.y, family.weights), model)
    rows.adopt(passes, point.beta, np.empty((p, 0)), 1)
    rows.observe(family, 1, 0, False, 0, 0)
    return rows.look_once(1)


def _drift(here: _Blend, before: _Blend, block: _Block) -> Any:
    return block.family.drift(here(block), before(block))


def _reduce_move(here: _Blend, before: _Blend, block: _Block) -> Any:
    moves = with_rows(block.table, here(block) - before(block), block.family.weights)
    return Reduced.of(Dataset(moves), block.model)


def _share(share: Any, at: _Blend, block: _Block) -> Any:
    return share(block.table.like(_working(at, block)), block.model)
