"""Generalised linear models, by the reweighting driver.

The last solve leaves a working table, whose least-squares errors of any kind are the model's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.robust.families import Family
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.reweighting import Stop
from lsqcore._core.robust.streamed import Streamed
from lsqcore._design.categories import Split
from lsqcore._design.models import LinearModel
from lsqcore._errors import SeparationError, muted
from lsqcore._inference.covariances import Covariance
from lsqcore._inference.passes import passes_over
from lsqcore._inputs.factors import Labelled
from lsqcore._inputs.rows import cut_rows, describe_row, no_rows_error, with_rows
from lsqcore._methods.absorbed import finish_absorbed, solve_absorbed, warn_of_absorbed_rank
from lsqcore._methods.likelihood import Likelihood, Null, Totals
from lsqcore._methods.outcomes import without_certain_levels
from lsqcore._results.solution import Solution
from lsqcore._solve.constant import constant_in
from lsqcore._solve.effects.rows import Rows
from lsqcore._solve.plain import name_terms, noise_of
from lsqcore._solve.solvers import LEAST_SQUARES, Constrained, Solver, check_dense_size
from lsqcore._types import Floats

#: The root mean square step of the linear predictor to stop at.
GOAL = 1e-9
#: A sample gives the start and the first root, if it is a small share of the rows.
_SAMPLE_ROWS_PER_TERM, _FEWEST_SAMPLE_ROWS, _LARGEST_SAMPLE_SHARE = 500, 4000, 1 / 8
#: A larger sample saves a look at all the rows. Neighbours cost little more to fetch than one row.
_ROWS_PER_SAMPLED_ROW, _RUN = 32, 8
_GOAL_FOR_SAMPLE = 3e-3
#: Gamma's expected curvature is 1 for every row. A row with much leverage and twice that or more
#: makes the steps swing, so after this many solves they take the observed curvature.
_MOST_EXPECTED_SOLVES, _LEAST_CURVATURE = 20, 0.01


def near_goal_of(loss: Loss, solver: Solver) -> float:
    """Where looks hand over to the last solve. But for gamma, that is a step of Newton's."""
    if isinstance(solver, Constrained):  # they would step past the bounds
        return math.inf
    return GOAL if loss == Loss.GAMMA else 100 * GOAL


def fit_family(
    table: Table,
    model: LinearModel,
    family: Family,
    solver: Solver,
    covariance: Covariance,
    absorbed: Sequence[Labelled] | None,
) -> Solution:
    fit: FamilyFit
    if absorbed is not None:
        check_dense_size(table)
        fit = Absorbed(table, model, family, solver, absorbed)
    elif solver == LEAST_SQUARES and (split := Split.of(table, model.terms)):
        fit = _ByCodes(table, model, family, split)
    else:
        check_dense_size(table)
        fit = Swept(table, model, family, solver)
    return fit.solution(fit.settle(), covariance)


def separation_error(model: LinearModel, drift: Solution, where: str) -> SeparationError:
    """`drift` is the least-squares fit of the last step, which moved the rows `where`."""
    sizes = np.abs(drift.beta)
    if model.has_intercept and sizes[1:].sum() > 1e-3 * sizes[0]:
        sizes[0] = 0
    return SeparationError(
        f"the data is separated: {name_terms(model, sizes >= 0.05 * sizes.max())} can fit {where} "
        "exactly, so no finite coefficients are best. Drop or merge those columns or rows, or "
        "give bounds"
    )


class FamilyFit(ABC):
    #: Without looks at the gradient, the driver measures the step that it has already taken. The
    #: next would be far smaller.
    goal = 100 * GOAL
    last: Solution
    n_solves = 0

    def __init__(
        self, table: Table, model: LinearModel, family: Family, solver: Solver, n_terms: int = 0
    ) -> None:
        self.table, self.model, self.family, self.solver = table, model, family, solver
        if family.weights is not None and not family.weights.any():
            raise no_rows_error(table)
        self.totals = Totals.of(family.loss, lambda function: function(family))
        self.noise = noise_of(table)
        self.rows = rows = Streamed(family.loss, table.n_rows, self.totals.nobs, n_terms)
        self.eta = rows.row_values
        self.working = with_rows(table, rows.row_scratch, rows.row_weights)
        self.may_separate, self.near_goal = (
            solver == LEAST_SQUARES,
            near_goal_of(family.loss, solver),
        )

    @abstractmethod
    def solve_working(self) -> Solution:
        """The least-squares solution of the working table."""

    def fitted(self) -> Floats:
        """The last solution's values, for a fit that takes no looks."""
        raise NotImplementedError

    def with_errors(self, found: Solution, covariance: Covariance) -> Solution:
        return covariance.apply(self.working, self.model, found, None)

    @cached_property
    def has_constant(self) -> bool:
        return self.model.explains_mean or constant_in(self.table, self.model) is not None

    def settle(self) -> Stop:
        rows, family = self.rows, self.family
        with muted(), np.errstate(all="ignore"):
            mass = self.start()
            self.null = Null.of(
                self.totals, self.has_constant, family.offsets is not None, lambda f: f(family)
            )
            rows.values_before[:] = self.null.level
            if family.offsets is not None:
                rows.values_before[:] += family.offsets
            # Bounds may keep a fit from ever being as good as the constant alone.
            cost = math.inf if isinstance(self.solver, Constrained) else self.null.cost
            rows.observe(family, mass, cost, self.may_separate, self.goal, self.near_goal)
            stop = rows.settle(self._step, True, self._evaluate)
            if self._takes_observed:  # the errors stand on the expected curvature
                self._solve()
            return stop

    def start(self) -> float:
        """Make a first solution, and return the sum of its working weights."""
        return self.start_at(self.totals.start(self.family.y))

    def start_at(self, eta: Floats) -> float:
        self.eta[:] = eta
        self._solve()
        return float(self.last.weight_sum / self.last.root_scale**2)

    @property
    def _takes_observed(self) -> bool:
        return self.family.loss == Loss.GAMMA and self.n_solves > _MOST_EXPECTED_SOLVES

    def _step(self) -> None:
        self.n_solves += 1
        self._solve(self._takes_observed)

    def _solve(self, is_observed: bool = False) -> None:
        weights, targets = self.rows.row_weights, self.rows.row_scratch
        self.family.linearise(self.eta, weights, targets)
        if is_observed:
            ratios = np.where(weights > 0, self.family.y / np.exp(self.eta), 1)
            curvatures = np.maximum(ratios, _LEAST_CURVATURE)
            targets += (ratios - 1) * (1 / curvatures - 1)
            weights *= curvatures
        self.last = self.solve_working()

    def _evaluate(self) -> float:
        offsets = self.family.offsets
        np.add(self.fitted(), 0 if offsets is None else offsets, out=self.eta)
        return self.family.cost(self.eta)

    def _separation_error(self) -> SeparationError:
        family = self.family
        with muted(), np.errstate(all="ignore"):
            used = True if family.weights is None else family.weights > 0
            drift = np.where(used, self.eta - self.rows.values_before, 0)
            self.working = with_rows(self.table, drift, family.weights)
            found = self.solve_working()
        moved = np.abs(drift) > 1e-3 * np.abs(drift).max()
        ends = " or ".join(f"{value:g}" for value in np.unique(family.y[moved]))
        return separation_error(
            self.model,
            found,
            f"{self.model.schema.target_argument} = {ends} on {np.count_nonzero(moved):,} of the "
            f"rows, from {describe_row(self.table, int(moved.argmax()))} on,",
        )

    def solution(self, stop: Stop, covariance: Covariance) -> Solution:
        if stop == Stop.SEPARATED:
            raise self._separation_error()
        found, family = self.last, self.counted()
        if found.undetermined is not None:  # for the one warning of all the fits on the way
            self.warn_of_rank()
        with np.errstate(all="ignore"):
            totals = (
                self.totals
                if family is self.family
                else Totals.of(family.loss, lambda f: f(family))
            )
            best = Likelihood.of(
                totals, found.rank, self.has_constant, lambda f: f(family, self.eta)
            )
            found = self.with_errors(best.with_noise(found), covariance)
            weighting, common_noise = self.noise
            null = self.null
            if family is not self.family or not self.has_constant:
                null = Null.of(totals, True, family.offsets is not None, lambda f: f(family))
            found = best.describe(
                found, null, self.rows.costs, weighting=weighting, common_noise=common_noise
            )
        return found.adding(
            has_offset=family.offsets is not None or None, converged=stop == Stop.SETTLED
        )

    def counted(self) -> Family:
        """The rows that the statistics are of."""
        return self.family

    def warn_of_rank(self) -> None:
        self.solve_working()


class Swept(FamilyFit):
    """Looks at the gradient, which cost a sweep of the terms, replace most solves."""

    goal = GOAL

    def __init__(self, table: Table, model: LinearModel, family: Family, solver: Solver) -> None:
        super().__init__(table, model, family, solver, model.terms.n_terms)
        self.observed = with_rows(table, family.y, family.weights)

    def solve_working(self) -> Solution:
        found = self.solver.fit_densely(self.working, self.model)
        self.adopt(found, found.root * found.root_scale)
        return found

    def adopt(self, found: Solution, root: Floats) -> None:
        self.rows.adopt(passes_over(self.observed, self.model, found, 1.0), found.beta, root, 1.0)

    def of_sample(self, table: Table, family: Family, share: float) -> "Swept":
        return Swept(table, self.model, family, self.solver)

    def start(self) -> float:
        table, family, p = self.table, self.family, self.model.terms.n_terms
        size = max(_SAMPLE_ROWS_PER_TERM * p, _FEWEST_SAMPLE_ROWS)
        if table.points or size > _LARGEST_SAMPLE_SHARE * table.n_rows:
            return super().start()
        places = np.arange(max(size, table.n_rows // _ROWS_PER_SAMPLED_ROW) // _RUN)
        share = len(places) * _RUN / table.n_rows
        starts = (places + places * 0.6180339887498949 % 1 * (1 - share)) * (_RUN / share)
        chosen = (starts.astype(np.intp)[:, None] + np.arange(_RUN)).ravel()
        parts = (a if a is None else a[chosen] for a in (family.weights, family.offsets))
        try:
            sample = self.of_sample(
                cut_rows(self.observed, chosen),
                Family(family.loss, family.y[chosen], *parts),
                share,
            )
            sample.goal, sample.near_goal = _GOAL_FOR_SAMPLE, max(_GOAL_FOR_SAMPLE, self.near_goal)
            sample.rows.most_rounds = 10
            is_sound = sample.settle() == Stop.SETTLED and sample.last.rank == p
        except (ValueError, ZeroDivisionError):  # all the rows will say what is wrong, if anything
            is_sound = False
        if not is_sound:
            return super().start()
        self.last = found = sample.last
        self.adopt(found, found.root * (found.root_scale * share**0.5))
        return float(found.weight_sum / found.root_scale**2 / share)


class _ByCodes(FamilyFit):
    """Many categories cost less to solve for again than to sweep as columns."""

    def __init__(self, table: Table, model: LinearModel, family: Family, split: Split) -> None:
        super().__init__(table, model, family, LEAST_SQUARES)
        self.split = split

    def solve_working(self) -> Solution:
        return self.solver.fit(self.working, self.model)

    def fitted(self) -> Floats:
        return self.split.values(self.last, self.model.has_intercept)[0][0]

    def with_errors(self, found: Solution, covariance: Covariance) -> Solution:
        if covariance.name != "classic":
            found = found.changed(root=np.asarray(found.root))
        return super().with_errors(found, covariance)


class Absorbed(FamilyFit):
    has_constant = True

    def __init__(
        self,
        table: Table,
        model: LinearModel,
        family: Family,
        solver: Solver,
        factors: Sequence[Labelled],
        source: Rows | None = None,
    ) -> None:
        """`source` has the inputs, if the table does not."""
        super().__init__(table, model, without_certain_levels(family, factors), solver)
        self.factors, self.source = factors, source or Rows(table, model)

    def solve_working(self) -> Solution:
        self.problem = None  # which frees the last one's memory first
        rows = self.source.with_rows(self.working.targets[0], self.working.weights)
        self.problem, found = solve_absorbed(rows, self.factors, self.solver)
        return found

    def fitted(self) -> Floats:
        """Those of a level without weight are NaN."""
        assert self.problem is not None
        values, effects = self.source.values(self.last), self.problem.finish(self.last).effects
        for factor, own in zip(self.factors, effects.values, strict=True):
            values += own.take(factor.codes, mode="clip")
        return values

    def counted(self) -> Family:
        """Without the rows that are alone in a level, as in a linear fit."""
        assert self.problem is not None
        family, skipped = self.family, self.problem.skipped
        if skipped is None:
            return family
        weights = np.where(skipped, 0.0, 1.0 if family.weights is None else family.weights)
        return Family(family.loss, family.y, weights, family.offsets)

    def warn_of_rank(self) -> None:
        warn_of_absorbed_rank(self.model, self.last)

    def with_errors(self, found: Solution, covariance: Covariance) -> Solution:
        assert self.problem is not None
        return finish_absorbed(self.problem, found, covariance)
