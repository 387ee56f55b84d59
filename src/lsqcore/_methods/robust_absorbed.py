"""Huber and Tukey fits with absorbed effects.

Each solve fits pseudo-values, fitted + score / curvature, weighted by that curvature. Any positive
curvatures give the same fixed point, so they are chosen for speed, and at last for the errors.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.reweighting import Stop, curvatures_of
from lsqcore._core.robust.streamed import Streamed
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel
from lsqcore._inference.covariances import CLASSIC, Covariance
from lsqcore._inference.passes import passes_over
from lsqcore._inputs.factors import Labelled
from lsqcore._methods.absorbed import solve_absorbed, warn_of_absorbed_rank
from lsqcore._methods.outcomes import with_rows
from lsqcore._methods.robust import laid_out, robust_solution
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import Statistics
from lsqcore._solve.effects.rows import Rows
from lsqcore._solve.solvers import Solver
from lsqcore._types import Floats

#: So that a level keeps its effect even if all its rows are rejected.
_LEAST_CURVATURE = 1e-6
#: Reweighting goes downhill with more than half its weights, and the less, the faster.
_SHARE_OF_WEIGHT = 0.6
_ROUNDING = 16 * float(np.finfo(float).eps)


class AbsorbedReweighting:
    """As in Reweighting, residuals are in the user's units, times the scaled weights' roots."""

    def __init__(
        self, table: Table, model: LinearModel, factors: Sequence[Labelled], solver: Solver
    ) -> None:
        self.table, self.model, self.factors, self.solver = table, model, factors, solver
        self.problem, self.last = solve_absorbed(Rows(table, model), factors, solver, is_exact=True)
        self.plain, self.within_tss = self.problem.finish(self.last), self.last.tss
        self.passes = passes_over(table, model, self.plain, self.plain.root_scale)
        self.own_weights = self.passes.weights()
        #: NaN for the rows that do not count, which include those alone in a level.
        self.roots = np.sqrt(self.own_weights)
        if self.problem.skipped is not None:
            self.roots[self.problem.skipped] = np.nan
        self.y = Table(table.targets).read(0, table.n_rows)[0][:, 0]
        self.errors, self.n_iter = self._errors(), 0

    def _errors(self) -> Floats:
        """y less the last solution's values."""
        found, effects = self.last, self.problem.finish(self.last).effects
        terms, inputs = self.model.scaled_terms(found), Table(self.table.inputs)
        with np.errstate(all="ignore"):
            errors = self.y - terms.values(inputs, found.beta, 1 / found.target_scale)[0].ravel()
            for factor, own in zip(self.factors, effects.values, strict=True):
                errors -= own.take(factor.codes, mode="clip")
        return np.where(self.own_weights > 0, errors, 0)

    def _solve(self, curvatures: Floats) -> None:
        curvatures = np.maximum(curvatures, _LEAST_CURVATURE)
        scores = self.errors * np.where(self.roots > 0, self.rows.row_weights, curvatures)
        pseudo = np.where(self.own_weights > 0, self.y - self.errors + scores / curvatures, 0)
        rows = Rows(with_rows(self.table, pseudo, curvatures * self.own_weights), self.model)
        self.problem, self.last = solve_absorbed(rows, self.factors, self.solver, is_exact=True)

    def _curvatures(self) -> Floats:
        return curvatures_of(self.loss, self.rows.row_values, self.rows.scale)

    def _step(self) -> None:
        self._solve(np.maximum(self._curvatures(), _SHARE_OF_WEIGHT * self.rows.row_weights))
        self.errors = self._errors()

    def _look(self) -> float:
        self.rows.row_values[:] = self.errors * self.roots
        size = np.nanmean(np.abs((self.y - self.errors) * self.roots))
        self.rows.rest_on(self.passes, self.plain.rank, _ROUNDING * size)
        return np.nan

    def _settle(self, loss: Loss) -> bool:
        self.loss, self.rows = loss, Streamed(loss, self.table.n_rows, self.plain.nobs, 0)
        self.rows.row_weights[:] = 0
        self._look()
        stop = self.rows.settle(self._step, True, self._look)
        self.n_iter += self.rows.n_looks
        return stop == Stop.SETTLED

    def fit(self, loss: Loss, covariance: Covariance) -> Solution:
        """No sample holds all the levels, so Tukey's loss starts from Huber's fit."""
        converged = self._settle(Loss.HUBER)
        if loss == Loss.TUKEY:
            converged = self._settle(loss)
        rows, plain, curvatures = self.rows, self.plain, self._curvatures()
        if covariance != CLASSIC:
            self._solve(curvatures)
        else:
            self._solve(rows.row_weights if loss == Loss.TUKEY else np.ones(len(curvatures)))
        last = self.last
        warn_of_absorbed_rank(self.model, last)
        rss = np.nansum(np.square(rows.row_values * plain.target_scale))
        noise = rows.noise_level(plain.weighting == Weighting.SIGMAS)
        found = robust_solution(
            plain, self.problem.finish(last), last.root * last.root_scale, rss, noise
        )
        if covariance != CLASSIC:
            found = self._with_sandwich(found, covariance, curvatures)
        return found.adding(
            within_r2=1 - rss / self.within_tss if self.within_tss > 0 else np.nan,
            weights=laid_out(rows.row_weights, self.table),
            scale=rows.scale / plain.root_scale,
            n_iter=self.n_iter,
            converged=converged,
        )

    def _with_sandwich(
        self, found: Solution, covariance: Covariance, curvatures: Floats
    ) -> Solution:
        """That of the pseudo-values. Weights cannot be negative, so such curvatures come after."""
        errors = self.problem.errors(covariance, self.last)
        theirs, ours = (Statistics(self.model, own)._unit_noise for own in (self.last, found))
        if not ours > 0:
            return found
        root = errors.root * (theirs / ours)
        if curvatures.min() < 0 and root.size:
            table, model, left = self.problem.left_of(self.last)
            passes = passes_over(table, model, left, left.root_scale)
            negative = passes.factor(
                left.root, np.sqrt(-curvatures.clip(None, 0) / _LEAST_CURVATURE)
            )
            curvature = np.eye(len(negative)) - negative.T @ negative
            root = left.root @ lapack.pinv(curvature) @ lapack.pinv(left.root) @ root
        return dataclasses.replace(
            found,
            root=root,
            classic_root=found.root,
            test_dof=errors.test_dof,
            details=errors.details,
        )
