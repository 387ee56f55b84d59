"""A curve as the mean of a family. Each of the driver's solves is a weighted fit of the curves."""

import copy
import math
from typing import Any

import numpy as np

from lsqcore._core.data.table import Weighting
from lsqcore._core.nonlinear.driver import Ending
from lsqcore._core.robust.families import Family
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.remote import Remote
from lsqcore._inputs.rows import RowError
from lsqcore._inputs.sources import Source
from lsqcore._methods.likelihood import Likelihood, Null, Totals
from lsqcore._methods.outcomes import check_range, link_of
from lsqcore._nonlinear.records import read_records
from lsqcore._nonlinear.settings import Settings
from lsqcore._nonlinear.solving import Engine, Run, Search, check_curve
from lsqcore._results.links import EDGE, resolvable_means, variance_of
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import Statistics
from lsqcore._solve.plain import noise_of
from lsqcore._types import Array, Floats

#: A point this many times its mean gets Newton's weight. With the usual one, the weighted squares
#: would have a saddle where the likelihood has its peak.
_FAR_OUT = 5
#: An empty bin pulls with a constant force, so its usual weight only slows the search. After so
#: many rounds, every other round leaves it this share of that weight.
_MOST_EXPECTED_ROUNDS, _LEAST_CURVATURE = 10, 0.01
#: No part of a step need lead downhill, if it follows a wall that curves or leaps to another
#: valley. So a step that fails is solved for anew, with up to this much damping.
_MOST_CAUTION = 1e6
_LEAST_MOVE = 1e-12
_MOST_HALVINGS, _MOST_ROUNDS_OUTSIDE = 40, 20


class FamilySearch:
    """Wraps a search for least squares, and then describes what it found."""

    def __init__(self, search: Search, loss: Loss, is_joint: bool) -> None:
        self.search, self.loss, self.is_joint = search, loss, is_joint
        self.name, self.top = loss.name.lower(), 1 if loss == Loss.BINOMIAL else np.inf

    def __call__(self, engine: Engine, settings: Settings) -> Run:
        self.engine, self.settings = engine, settings._replace(loss=Loss.SQUARED)
        self._read()
        self.last = self._fit(self.y, self.weights / self._rough_variances(...), self.settings)
        first = self._record(self.last)
        self.active = active = np.flatnonzero(first.ending < Ending.BAD_START)
        if not len(active) or (first.ending == Ending.BAD_DATA).any():
            return self.last._replace(engine=engine)
        self.params, self.endings = first.params.copy(), first.ending.copy()
        self.n_steps, self.move, self.n_rounds = first.n_steps.copy(), math.inf, 0
        self.means = engine.evaluate(self.params, slice(None))[:, 0]
        self.weights[np.isnan(self.means)] = 0  # x is missing there
        self.families = [Family(self.loss, *own) for own in zip(self.y, self.weights, strict=True)]
        self.costs, self.caution = np.zeros(len(self.y)), np.ones(len(self.y))
        self.means[active], self.costs[active] = self._at(active, self.params[active])
        self._fall_back_on(settings.first_choices)
        self.goal = max(settings.tolerance, _LEAST_MOVE)
        self.driver = driver = Remote(self.loss, self.y.size, 0, False)
        driver.observe(1, math.inf, False, self.goal, 0)
        driver.most_rounds = min(driver.most_rounds, settings.most_steps)
        driver.settle(self, False)
        self.endings[self.active] = Ending.OUT_OF_STEPS
        return self._finished()

    def _fall_back_on(self, start: Floats) -> None:
        """Least squares can run off to means that the likelihood abhors, such as a step."""
        active = self.active
        start = np.broadcast_to(start, self.params.shape)[active]
        means, costs = self._at(active, start)
        is_lower = self._pooled(costs) < self._pooled(self.costs[active])
        self._accept(active[is_lower], start[is_lower], means[is_lower], costs[is_lower])

    def _read(self) -> None:
        curves = self.engine.curves
        if curves.outputs is not None and curves.outputs.is_complex:
            raise ValueError(f"family={self.name!r} takes a real y")
        y, roots = curves.observed(slice(None))
        for i in np.flatnonzero(~(roots > 0).all(axis=1)).tolist():
            check_curve(curves, i)
        self.y = np.ascontiguousarray(np.where(roots > 0, y, 1))
        self.weights = np.ascontiguousarray(roots**2)
        try:
            check_range(self.loss, self.y.ravel(), curves.table, curves.schema.target_argument)
        except RowError as error:
            curve, row = divmod(error.row, self.y.shape[1])
            member = [int(i) for i in np.unravel_index(curve, curves.batch)]
            raise error.at(f"row {row}" + f" of curve {member}" * bool(member)) from None
        levels = np.vecdot(self.y, self.weights) / self.weights.sum(axis=1)
        self.levels = np.where((levels > 0) & (levels < self.top), levels, 0.5)[:, None]

    def _rough_variances(self, chosen: Any) -> Floats:
        return variance_of(self.name, (self.y[chosen] + self.levels[chosen]) / 2)

    def _record(self, run: Run) -> Any:
        return read_records(run.records, self.settings.bounds.shape[-1], (len(self.y),))

    def _fit(self, targets: Floats, weights: Floats, settings: Settings) -> Run:
        """Noise that the mean sets is known, so it goes in as sigma."""
        engine, curves = copy.copy(self.engine), self.engine.curves
        hidden, kind = ~(weights > 0), Weighting.WEIGHTS
        if self.loss != Loss.GAMMA:
            weights, kind = weights**-0.5, Weighting.SIGMAS
        parts = Source(np.where(hidden, 0, targets), hidden), Source(np.where(hidden, 1, weights))
        y, noise = (own.apply(lambda a: a.T if curves.batch else a[0]) for own in parts)
        table = curves.table.changed(targets=[y], weights=noise, weighting=kind)
        engine.curves = curves._replace(table=table)
        return self.search(engine, settings)

    def _inside(self, chosen: Any, means: Floats) -> Floats:
        """The means, kept off the ends that their points lie at. NaN where they are impossible."""
        y, levels = self.y[chosen], self.levels[chosen]
        inside = np.where(y == 0, np.maximum(means, EDGE * levels), means)
        if self.loss == Loss.BINOMIAL:
            inside = np.where(y == 1, np.minimum(inside, 1 - EDGE), inside)
        return np.where((inside > 1e-100 * levels) & (inside < self.top), inside, np.nan)

    def _at(self, chosen: Array, params: Floats) -> tuple[Floats, Floats]:
        """These curves' means at these parameters, and their costs."""
        every, first = np.full(self.params.shape, np.nan), chosen[0]
        every[chosen], weights = params, self.weights[chosen]
        means = self.engine.evaluate(every, slice(first, chosen[-1] + 1))[chosen - first, 0]
        inside = self._inside(chosen, means := np.where(weights > 0, means, self.levels[chosen]))
        pairs = zip(chosen.tolist(), link_of(self.loss, inside), strict=True)
        costs = np.array([self.families[i].cost(eta) for i, eta in pairs])
        beyond = (inside - means) * (2 * self.y[chosen] - means - inside)
        costs += np.vecdot(beyond / variance_of(self.name, inside), weights)
        return means, np.where(np.isnan(costs), np.inf, costs)

    def _scores(self, chosen: Array, means: Floats) -> Floats:
        variances = variance_of(self.name, self._inside(chosen, means))
        return self.weights[chosen] * (self.y[chosen] - means) / variances

    # The driver's questions. Each curve halves its own steps, and leaves once it has settled.

    def look(self, beta: Floats, scale: float) -> tuple[float, None]:
        return float(self.costs.sum()), None

    def squared_move(self) -> float:
        return self.move

    def halve(self) -> float:
        return float(self.costs.sum())

    def solve(self, scale: float) -> None:
        if not len(active := self.active):
            return
        y, means = self.y[active], self.means[active]
        inside = self._inside(active, means)
        # Damping changes a row's weight and its target, but not its pull.
        damping = abs(y - means) / np.fmin(inside, self.top - inside)
        damping = np.where((damping > _FAR_OUT) & (means == inside), damping, 1)
        if is_bold := self.n_rounds >= _MOST_EXPECTED_ROUNDS and self.n_rounds % 2 == 0:
            is_free = ((y == 0) | (y == self.top)) & (means == inside) & (damping == 1)
            damping[is_free] = np.maximum(abs(y - means) / self.top, _LEAST_CURVATURE)[is_free]
        damping *= np.where(means == inside, self.caution[active, None], 1)
        variances = variance_of(self.name, inside)
        variances = np.where(np.isnan(inside), self._rough_variances(active) / 100, variances)
        targets, weights = np.zeros((2, *self.y.shape))
        targets[active] = means + (y - means) / damping
        weights[active] = self.weights[active] * damping / variances
        self.last = self._fit(targets, weights, self._from_here())
        found, self.n_rounds = self._record(self.last), self.n_rounds + 1
        self.n_steps[active] += found.n_steps[active]
        is_lost = found.ending[active] >= Ending.BAD_START
        self.endings[active] = np.where(is_lost, Ending.STALLED, found.ending[active])
        steps = np.where(is_lost[:, None], 0, found.params[active] - self.params[active])
        is_blocked = self._take(active, steps)
        caution = self.caution[active]
        if not is_bold:
            self.caution[active] = np.where(is_blocked, 4 * caution, np.maximum(caution / 2, 1))
        moves = self._pooled(np.vecdot(weights[active], (self.means[active] - means) ** 2))
        sizes = np.fmax(y, means) ** 2 / self._rough_variances(active)
        moves /= self._pooled(np.vecdot(self.weights[active], sizes))
        is_outside = np.isinf(self._pooled(self.costs[active]))
        # These steps may be short only because they were cut.
        moves[(is_bold | is_blocked) & (caution < _MOST_CAUTION)] = 1
        moves[is_outside] = 1 if self.n_rounds < _MOST_ROUNDS_OUTSIDE else 0
        is_moving = moves > (2 * self.goal) ** 2  # as the driver judges
        self.active, self.move = active[is_moving], moves[is_moving].max(initial=0)

    def _pooled(self, values: Floats) -> Floats:
        """Curves that share parameters move as one."""
        return np.full(len(values), values.sum()) if self.is_joint else values

    def _from_here(self) -> Settings:
        start = self.params if self.engine.curves.batch else self.params[0]
        return self.settings._replace(start=start, is_guess=False)

    def _take(self, chosen: Array, steps: Floats) -> Array:
        """As much of each step as suits the slopes at its ends, and lowers the cost.

        Returns which would have raised the cost, if taken whole.
        """
        params, means = self.params[chosen], self.means[chosen]
        limits = self._pooled(self.costs[chosen])
        limits = limits + 1e-13 * abs(limits)
        ahead, costs = self._at(chosen, params + steps)
        before, after = (
            self._pooled(np.vecdot(self._scores(chosen, at), ahead - means))
            for at in (means, ahead)
        )
        shares = np.where(before > after, before / (before - after), np.inf).clip(0.1, 4)
        shares[np.isnan(before - after)] = 0.5
        shares[np.isinf(limits) | (abs(shares - 1) < 0.05)] = 1
        is_taken = self._pooled(costs) <= limits
        is_blocked = ~(self._pooled(costs) <= limits + 1e-9 * abs(limits))
        self._accept(chosen[is_taken], (params + steps)[is_taken], ahead[is_taken], costs[is_taken])
        limits = np.minimum(limits, self._pooled(costs) + 1e-13 * abs(self._pooled(costs)))
        box = np.broadcast_to(self.settings.bounds, (len(self.y), 2, steps.shape[1]))[chosen]
        left = np.flatnonzero(~is_taken | (shares != 1))
        for _ in range(_MOST_HALVINGS):
            if not len(left):
                break
            trial = params[left] + shares[left, None] * steps[left]
            trial = trial.clip(box[left, 0], box[left, 1])
            ahead, costs = self._at(chosen[left], trial)
            is_lower = self._pooled(costs) <= limits[left]
            self._accept(chosen[left[is_lower]], trial[is_lower], ahead[is_lower], costs[is_lower])
            left = left[~is_lower & ~is_taken[left]]
            shares[left] = np.minimum(shares[left], 1) / 2
        return is_blocked

    def _accept(self, chosen: Array, params: Floats, means: Floats, costs: Floats) -> None:
        self.params[chosen], self.means[chosen], self.costs[chosen] = params, means, costs

    def _finished(self) -> Run:
        """The errors are those of the weighted fit that stands at the result."""
        inside, is_outside = self._inside(..., self.means), np.isinf(self.costs)
        if is_outside.any() and (self.is_joint or not self.engine.curves.batch):
            curve = int(is_outside.argmax())
            row = int(np.isnan(inside[curve]).argmax())
            raise ValueError(
                f"the model gives {self.means[curve, row]:g} at row {row}, which cannot be the "
                f"mean of family={self.name!r} there; try another start, or bounds"
            )
        self.endings[is_outside] = Ending.STALLED
        self.inside = np.where(np.isnan(inside), self.levels, inside)
        means = resolvable_means(self.name, self.y, self.weights, self.means)
        means = np.where(is_outside[:, None] | (means == self.means), self.inside, means)
        weights = self.weights / variance_of(self.name, means)
        run = self._fit(self.y, weights, self._from_here()._replace(most_steps=0))
        record = self._record(run)
        is_lost = (record.ending >= Ending.BAD_START) & (self.endings < Ending.BAD_START)
        record.ending[:] = np.where(is_lost, Ending.STALLED, self.endings)
        record.n_steps[:] = self.n_steps
        joint = run.joint and run.joint._replace(
            ending=int(Ending.OUT_OF_STEPS) if len(self.active) else self.last.joint.ending
        )
        return run._replace(history=None, joint=joint)

    def describe(self, model: Model, found: Solution) -> Solution:
        """The solution of the last weighted fit, with the family's statistics."""
        shape, noise = found.shape, Statistics(model, found)._unit_noise
        dispersions = np.ravel((noise / found.root_scale) ** 2)
        with np.errstate(all="ignore"):
            etas = link_of(self.loss, self.inside)
            rows = [*map(self._statistics, self.families, etas, dispersions)]
        numbers = np.where(np.isnan(found.coef[..., :1]), np.nan, np.reshape(rows, (*shape, -1)))
        weight, null_cost, *rest = np.moveaxis(numbers, -1, 0)
        best = Likelihood(Totals(self.loss, found.nobs, weight, 0, 0), *rest)
        weighting, common = noise_of(self.engine.curves.members(0))
        found = best.describe(
            found.changed(robust_noise=noise),
            Null(0, null_cost),
            None,
            weighting=weighting,
            common_noise=common,
        )
        history = None if shape else (self.driver.costs + best.deviance - best.cost) / weight
        return found.adding(
            link=None, history=history, n_iter=self.n_steps.astype(int).reshape(shape)[()]
        )

    def _statistics(self, family: Family, eta: Floats, dispersion: float) -> list[float]:
        if not np.any(family.weights):
            return [np.nan] * (1 + len(Likelihood._fields))
        totals = Totals.of(self.loss, lambda f: f(family))
        best = Likelihood.of(totals, 0, True, lambda f: f(family, eta), dispersion)
        return [totals.weight, Null.of(totals, True, False, lambda f: f(family)).cost, *best[1:]]
