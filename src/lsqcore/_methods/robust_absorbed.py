"""Huber and Tukey fits with absorbed effects.

Each solve fits pseudo-values, fitted + score / curvature, weighted by that curvature. Any positive
curvatures give the same fixed point, so they are chosen for speed, and at last for the errors.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.linear.tile import TermKind, Terms
from lsqcore._core.robust.losses import Loss, redescends
from lsqcore._core.robust.residuals import Passes
from lsqcore._core.robust.reweighting import Stop, curvatures_of
from lsqcore._core.robust.streamed import Streamed
from lsqcore._core.runtime import lapack
from lsqcore._inference.covariances import CLASSIC, Covariance
from lsqcore._inputs.factors import Labelled
from lsqcore._methods.absorbed import solve_absorbed, warn_of_absorbed_rank
from lsqcore._methods.absorbed_start import better_errors
from lsqcore._methods.robust import robust_solution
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

    def __init__(self, source: Rows, factors: Sequence[Labelled], solver: Solver) -> None:
        self.source, self.model, self.factors, self.solver = source, source.model, factors, solver
        self.problem, self.last = solve_absorbed(source, factors, solver, is_exact=True)
        self.plain, self.within_tss = self.problem.finish(self.last), self.last.tss
        self.y, self.own_weights = source.outcomes(self.last)
        # The scale looks for ties in y, and needs no terms.
        table = Table([self.y], [self.y], self.own_weights, Weighting.WEIGHTS)
        self.passes = Passes(table, Terms(1, False), TermKind.COLUMNS, [1.0], [0.0], [1.0], 1, 1)
        #: NaN for the rows that do not count, which include those alone in a level.
        self.roots = np.sqrt(self.own_weights)
        if self.problem.skipped is not None:
            self.roots[self.problem.skipped] = np.nan
        self.errors, self.n_iter = self._errors(), 0

    def _errors(self) -> Floats:
        """y less the last solution's values."""
        effects = self.problem.finish(self.last).effects
        with np.errstate(all="ignore"):
            errors = self.y - self.source.values(self.last)
            for factor, own in zip(self.factors, effects.values, strict=True):
                errors -= own.take(factor.codes, mode="clip")
        return np.where(self.own_weights > 0, errors, 0)

    def _solve(self, curvatures: Floats) -> None:
        curvatures = np.maximum(curvatures, _LEAST_CURVATURE)
        scores = self.errors * np.where(self.roots > 0, self.rows.row_weights, curvatures)
        pseudo = np.where(self.own_weights > 0, self.y - self.errors + scores / curvatures, 0)
        rows = self.source.with_rows(pseudo, curvatures * self.own_weights)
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
        self.loss, self.rows = loss, Streamed(loss, len(self.y), self.plain.nobs, 0)
        self.rows.row_weights[:] = 0
        self._look()
        stop = self.rows.settle(self._step, True, self._look)
        self.n_iter += self.rows.n_looks
        return stop == Stop.SETTLED

    def fit(self, loss: Loss, covariance: Covariance) -> Solution:
        converged = self._settle(Loss.HUBER)
        if redescends(loss):
            self.errors = better_errors(
                self.source, self.factors, self.last, self.errors, self.own_weights
            )
        if loss != Loss.HUBER:
            converged = self._settle(loss)
        rows, plain, curvatures = self.rows, self.plain, self._curvatures()
        if covariance != CLASSIC:
            self._solve(curvatures)
        else:
            self._solve(rows.row_weights if redescends(loss) else np.ones(len(curvatures)))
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
            weights=self.source.laid_out(rows.row_weights),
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
            factors = np.where(curvatures < 0, curvatures / _LEAST_CURVATURE, 1)
            left, curvature = self.problem.curvature(self.last, factors)
            root = left @ lapack.pinv(curvature) @ lapack.pinv(left) @ root
        return dataclasses.replace(
            found,
            root=root,
            classic_root=found.root,
            test_dof=errors.test_dof,
            details=errors.details,
        )
