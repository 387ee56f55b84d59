"""Huber and Tukey fits: the fixed point of reweighted least squares with a MAD scale.

Each round solves a weighted problem in full, which is safe at any conditioning. Near the fixed
point, cheap gradient passes with Anderson's acceleration take over, and a last round checks them.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.linear.tile import TermKind
from lsqcore._core.robust import reweighting
from lsqcore._core.robust.losses import Loss
from lsqcore._design.models import LinearModel
from lsqcore._errors import RankWarning, muted, warn
from lsqcore._inference.passes import passes_over
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import name_terms, solve_single
from lsqcore._types import Floats

Solver = Callable[[Table, LinearModel], Solution]

_EPS = float(np.finfo(float).eps)
#: Steps are the root mean square change of the fitted values, or the scale's, in scales.
_SETTLED = 1e-9
#: Tukey's loss has several minima, and long leaps could end in another than reweighting does.
_NEAR = {Loss.HUBER: 0.5, Loss.TUKEY: 0.02}
_MOST_ROUNDS = 3000
#: After this many rounds the scale may be in a cycle, which smaller steps break.
_PATIENCE = 30
_HURRY = 50


def with_weights(table: Table, weights: Floats) -> Table:
    """The same data with other weights, which must be zero on the unusable rows."""
    target = table.targets[0]
    shaped = weights.reshape(getattr(target, "values", target).shape)
    weighted = Table(table.inputs, table.targets, shaped, Weighting.WEIGHTS)
    weighted.schema, weighted.points = table.schema, table.points
    return weighted


class Reweighting:
    """A robust fit. Residuals are in the user's units, times the roots of the scaled weights."""

    def __init__(self, table: Table, model: LinearModel, loss: Loss, solve: Solver) -> None:
        self.table, self.model, self.loss, self.solve = table, model, loss, solve
        with muted():
            self.plain = solve(table, model)
        self.nobs = self.plain.nobs
        self.search = reweighting.Search(loss, table.n_rows, self.nobs)
        self.residuals, self._first_scale = self.search.residuals, 0.0
        self.weights = np.empty(0)
        with muted(), np.errstate(all="ignore"):
            self._adopt(self.plain, self.plain.root)
            self.own_weights = self.passes.weights() if table.weights is not None else None
            self.passes.write_residuals(self.plain.beta, self.residuals)
            self.search.measure()
            self._first_scale = self.scale = self.search.scale
            self.converged = self._iterate()
        self.weights = reweighting.weights_of(loss, self.residuals, self.scale)

    def _adopt(self, found: Solution, root: Floats) -> None:
        self.last, self.root = found, root
        self.passes = passes_over(self.table, self.model, found, self.plain.root_scale)
        self.search.adopt(self.passes, found.beta, root, found.target_scale)
        # A low and a high estimate of a residual's rounding error.
        sizes, weight = np.abs(found.beta), (self.plain.weight_sum / self.nobs) ** 0.5
        spreads = np.abs(root).sum(axis=1) * self.nobs**0.5
        least = np.sum(sizes / spreads, where=spreads > 0)
        least += sizes[0] * weight * self.model.has_intercept
        self._rounding = _EPS * float(least) / found.target_scale
        self._blur = max(self._rounding, _EPS * float(sizes.sum()) * weight / found.target_scale)
        # Exact data has no scale, so rounding errors set one. Where most of y is 0, so are they.
        floor = max(8 * self._rounding, 1e-300)
        if floor < _EPS * _EPS * self._first_scale:
            floor = max(floor, _EPS * _EPS * self._smallest_target)
        self.search.least_scale = floor

    @cached_property
    def _smallest_target(self) -> float:
        targets = np.empty(self.table.n_rows)
        self.passes.write_residuals(np.zeros_like(self.last.beta), targets)
        return float(np.min(np.abs(targets), where=np.abs(targets) > 0, initial=self._first_scale))

    def _iterate(self) -> bool:
        search, before, spread = self.search, math.inf, 1e-3
        damping, change, rest, leaps = 1.0, 1.0, 0, 0
        for done in range(_MOST_ROUNDS):
            search.look(self.scale, spread)
            size, slow = search.size, done > _PATIENCE
            stalled = size <= 8 * self._blur / self.scale and (size >= before or slow)
            if done and (size <= 2 * _SETTLED or stalled):
                self.scale = search.scale
                return True
            before, rest, spread = size, rest - 1, 1.0
            if slow and (search.scale > self.scale) != (change > 1):
                damping = max(damping * 0.7, 0.02)
            change = search.scale / self.scale
            near = size < _NEAR[self.loss] or done > 10 * _PATIENCE
            if near and rest < 0 and self.scale > 1e3 * self._rounding:
                search.leap(self.scale, max(_SETTLED, self._rounding / self.scale))
                # Leaps that settle nothing come ever more rarely, unless the scale is collapsing.
                leaps = 0 if search.scale < self.scale / 2 else min(leaps + 1, 7)
                self.scale, spread, rest = search.scale, 1e-3, 2**leaps // 2
            else:
                self.scale *= change**damping
            # With no scale left Huber's loss is the absolute value, and reweighting only creeps.
            collapsed = self.loss == Loss.HUBER and self.scale <= 1e3 * self._rounding
            self._reweigh(hurry=collapsed and slow and done % 4 == 0)
        search.look(self.scale, 1)
        return False

    def _reweigh(self, hurry: bool) -> None:
        weights = reweighting.weights_of(self.loss, self.residuals, self.scale)
        before, self.weights = self.weights, weights
        if hurry:  # each weight goes on as it has been going, for many rounds at once
            trend = np.divide(weights, before, out=np.ones(len(weights)), where=before > 0)
            weights = np.minimum(weights * np.clip(trend**_HURRY, 0.5, 2), 1)
        if self.own_weights is not None:
            weights = weights * self.own_weights
        self._solved = with_weights(self.table, weights)
        found = self.solve(self._solved, self.model)
        self._adopt(found, found.root * found.root_scale)

    def warn_of_rank(self) -> None:
        """The one warning for all the fits on the way."""
        if self.last.rank < self.plain.rank and self.solve is solve_single:
            names = name_terms(self.model, self.last.undetermined)
            warn(
                f"the rows that determine {names} all look like outliers and have no weight; "
                "loss='huber' would keep them",
                RankWarning,
            )
        elif self.last.rank < len(self.last.coef):
            self.solve(self._solved, self.model)

    def inlier_weights(self) -> Floats:
        """The data's own weights times Tukey's, which leave the outliers out."""
        weights = reweighting.weights_of(Loss.TUKEY, self.residuals, self.scale)
        return weights if self.own_weights is None else weights * self.own_weights

    def _plain_root(self) -> Floats:
        """The root that has no robust weights in it, in the last solution's scaling."""
        plain, last, first = self.plain, self.last, int(self.model.has_intercept)
        if last.basis == TermKind.COLUMNS and plain.rank == last.rank == len(last.coef):
            ratios = plain.scales / last.scales
            root = np.concatenate([plain.root[:first], plain.root[first:] * ratios[:, None]])
            root[:first] += (last.offsets - plain.offsets / ratios) @ root[first:]
            return root
        return self.root @ np.linalg.inv(self.passes.factor(self.root)) if last.rank else self.root

    def solution(self) -> Solution:
        """The robust coefficients, with the data's own weights in every sum and Huber's errors."""
        plain, last = self.plain, self.last
        usable = self.residuals
        if self.nobs < len(usable):
            usable = usable[~np.isnan(usable)]
        noise = reweighting.noise_level(self.loss, usable, last.rank, self.scale)
        if plain.weighting == Weighting.SIGMAS:
            noise *= plain.root_scale / self.scale
        shared = "nobs weight_sum log_weight_sum root_scale target_scale tss weighting common_noise"
        scaled = usable * plain.target_scale
        return dataclasses.replace(
            last,
            **{name: getattr(plain, name) for name in shared.split()},
            beta=last.beta * (plain.target_scale / last.target_scale),
            rss=float(np.square(scaled, out=scaled).sum()),
            root=self._plain_root(),
            robust_noise=noise,
        )

    def details(self) -> dict[str, Any]:
        shape, transposed = self.table.points or (self.weights.shape, False)
        unit = self.plain.root_scale
        return {
            "weights": self.weights.reshape(shape, order="F" if transposed else "C"),
            "scale": self.scale / unit,
            "history": np.array(self.search.costs) / self.plain.weight_sum,
            "n_iter": len(self.search.costs),
            "converged": self.converged,
        }
