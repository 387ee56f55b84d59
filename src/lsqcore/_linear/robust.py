"""Huber and Tukey fits: the fixed point of reweighted least squares with a MAD scale.

Each round solves a weighted problem in full, which is safe at any conditioning. Near the fixed
point, cheap gradient passes with Anderson's acceleration take over, and a last round checks them.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core import reweighting
from lsqcore._core.linear.table import Table, Weighting
from lsqcore._core.losses import Loss
from lsqcore._core.residuals import Passes
from lsqcore._errors import muted
from lsqcore._linear.models import LinearModel
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import row_norms
from lsqcore._types import Floats

Solver = Callable[[Table, LinearModel], Solution]

_EPS = float(np.finfo(float).eps)
#: Steps are the root mean square change of the fitted values, or the scale's, in scales.
_SETTLED = 1e-10
#: Tukey's loss has several minima, and long leaps could end in another than reweighting does.
_NEAR = {Loss.HUBER: 0.5, Loss.TUKEY: 0.02}
_MOST_ROUNDS = 3000
#: After this many rounds the scale may be in a cycle, which smaller steps break.
_PATIENCE = 30
_MOST_LEAPS, _MEMORY = 40, 5


def passes_over(table: Table, model: LinearModel, found: Solution, root_scale: float) -> Passes:
    frame = found.basis, found.scales, found.offsets, found.stretches, found.target_scale
    return Passes(table, model.terms, *frame, root_scale)


def with_weights(table: Table, weights: Floats) -> Table:
    """The same data with other weights, which must be zero on the unusable rows."""
    target = table.targets[0]
    shaped = weights.reshape(getattr(target, "values", target).shape)
    weighted = Table(table.inputs, table.targets, shaped, Weighting.WEIGHTS)
    weighted.schema, weighted.points = table.schema, table.points
    return weighted


class _Look(NamedTuple):
    """What one pass shows, at some coefficients and an assumed scale."""

    #: The next reweighting's change, in orthonormal terms, then the scale's; both in scales.
    step: Floats
    size: float
    scale: float


class Reweighting:
    """A robust fit. Residuals are in the user's units, times the roots of the scaled weights."""

    def __init__(self, table: Table, model: LinearModel, loss: Loss, solve: Solver) -> None:
        self.table, self.model, self.loss, self.solve = table, model, loss, solve
        with muted():
            self.plain = solve(table, model)
        self.nobs = self.plain.nobs
        self.residuals, self._scratch = np.empty(table.n_rows), np.empty(table.n_rows + 1)
        self.history: list[float] = []
        self._adopt(self.plain, self.plain.root)
        self.own_weights = self.passes.weights() if table.weights is not None else None
        self.passes.pull(self.plain.beta, self.residuals)
        self._first_scale = self.scale = self._measure(0, 1)
        self.scale = max(self.scale, self._least_scale())
        with muted(), np.errstate(all="ignore"):
            self.converged = self._iterate()
        self.weights = reweighting.weights_of(loss, self.residuals, self.scale)
        if self.last.rank < len(self.last.coef):
            solve(self._solved, model)  # for its warning

    def _adopt(self, found: Solution, root: Floats) -> None:
        self.last, self.root = found, root
        self.passes = passes_over(self.table, self.model, found, self.plain.root_scale)
        # About the rounding error of a residual.
        spreads = row_norms(root)
        sizes = np.abs(found.beta) / np.where(spreads > 0, spreads, np.inf)
        sizes[0] += abs(found.beta[0]) * self.model.has_intercept * self.plain.weight_sum**0.5
        self._rounding = _EPS * float(sizes.sum()) / self.nobs**0.5 / found.target_scale

    def _measure(self, guess: float, spread: float) -> float:
        return reweighting.scale_of(self.residuals, self.nobs, guess, spread, self._scratch)

    def _least_scale(self) -> float:
        """Exact data has no scale, so rounding errors set one."""
        return max(8 * self._rounding, 1e-300)

    @cached_property
    def _smallest_target(self) -> float:
        targets = np.empty(self.table.n_rows)
        self.passes.pull(np.zeros_like(self.last.beta), targets)
        return float(np.min(np.abs(targets), where=np.abs(targets) > 0, initial=self._first_scale))

    def _look(self, beta: Floats, scale: float, spread: float) -> _Look:
        pull, cost = self.passes.pull(beta, self.residuals, self.loss, scale)
        self.history.append(cost / self.plain.weight_sum * scale * scale)
        seen = max(self._measure(scale, spread), self._least_scale())
        if seen < _EPS * self._first_scale:  # where most of y is 0, so is the rounding
            seen = max(seen, _EPS * _EPS * self._smallest_target)
        step = np.empty(self.root.shape[1] + 1)
        step[:-1], step[-1] = pull @ self.root / self.nobs**0.5, seen / scale - 1
        return _Look(step, math.sqrt(step @ step), seen)

    def _iterate(self) -> bool:
        before, spread, damping, rest, failures = math.inf, 1e-3, 1.0, 0, 0
        turn = 0.0
        for done in range(_MOST_ROUNDS):
            look = self._look(self.last.beta, self.scale, spread)
            reach = _EPS * float(np.abs(self.last.beta).sum()) / self.last.target_scale
            blur = max(self._rounding, reach * (self.plain.weight_sum / self.nobs) ** 0.5)
            stalled = before <= look.size <= 8 * blur / self.scale
            if done and (look.size <= 10 * _SETTLED or stalled):
                self.scale = look.scale
                return True
            before, rest, spread = look.size, rest - 1, 1.0
            if done > _PATIENCE and look.step[-1] * turn < 0:
                damping = max(damping * 0.7, 0.02)
            turn = look.step[-1]
            near = look.size < _NEAR[self.loss] or done > 10 * _PATIENCE
            if near and rest < 0 and self.scale > 1e3 * self._rounding:
                look, spread = self._leap(look), 1e-3
                rest, failures = 2**failures - 1, min(failures + 1, 6)
                self.scale = look.scale
            else:
                self.scale *= (look.scale / self.scale) ** damping
            self._reweigh()
        self._look(self.last.beta, self.scale, 1)
        return False

    def _reweigh(self) -> None:
        weights = reweighting.weights_of(self.loss, self.residuals, self.scale)
        if self.own_weights is not None:
            weights *= self.own_weights
        self._solved = with_weights(self.table, weights)
        found = self.solve(self._solved, self.model)
        self._adopt(found, found.root * found.root_scale)

    def _leap(self, look: _Look) -> _Look:
        """Accelerated steps from the last solution. Leaves the residuals of the best."""
        start, unit = self.last.beta, self.scale
        to_beta = self.root * (self.nobs**0.5 * unit * self.last.target_scale)
        goal = max(_SETTLED, self._rounding / unit)
        at = np.zeros(len(look.step))
        steps, ends = np.empty((2, _MOST_LEAPS, len(at)))
        best, best_at, misses = look, at, 0
        for k in range(_MOST_LEAPS):
            if look.size <= goal or misses > 2:
                break
            steps[k] = look.step * (1 + at[-1])
            ahead = ends[k] = at + steps[k]
            if k:
                recent = slice(max(0, k - _MEMORY), k)
                mix = np.linalg.lstsq((steps[k] - steps[recent]).T, steps[k], rcond=1e-10)[0]
                mixed = ahead - mix @ (ahead - ends[recent])
                # Going against the step would lead to a fixed point that reweighting runs from.
                if (mixed - at) @ steps[k] > 0 and np.abs(mixed - at).max() < 0.5:
                    ahead = mixed
            if not ahead[-1] > -0.9:
                break
            at = ahead
            spread = 1e-3 + 3 * look.size
            look = self._look(start + to_beta @ at[:-1], unit * (1 + at[-1]), spread)
            best, best_at, misses = (
                (look, at, 0) if look.size < best.size else (best, best_at, misses + 1)
            )
        if best is not look:
            self.passes.pull(start + to_beta @ best_at[:-1], self.residuals)
        return best

    def inlier_weights(self) -> Floats:
        """The data's own weights times Tukey's, which leave the outliers out."""
        weights = reweighting.weights_of(Loss.TUKEY, self.residuals, self.scale)
        return weights if self.own_weights is None else weights * self.own_weights

    def solution(self) -> Solution:
        """The robust coefficients, with the data's own weights in every sum and Huber's errors."""
        plain, last = self.plain, self.last
        usable = self.residuals
        if self.nobs < len(usable):
            usable = usable[~np.isnan(usable)]
        noise = reweighting.noise_level(self.loss, usable, last.rank, self.scale)
        if plain.weighting == Weighting.SIGMAS:
            noise *= plain.root_scale / self.scale
        root = self.root
        if root.shape[1]:
            root = root @ np.linalg.inv(self.passes.factor(root))
        shared = "nobs weight_sum log_weight_sum root_scale target_scale tss weighting common_noise"
        scaled = np.multiply(usable, plain.target_scale, out=self._scratch[: len(usable)])
        return dataclasses.replace(
            last,
            **{name: getattr(plain, name) for name in shared.split()},
            beta=last.beta * (plain.target_scale / last.target_scale),
            rss=float(np.square(scaled, out=scaled).sum()),
            root=root,
            robust_noise=noise,
        )

    def details(self) -> dict[str, Any]:
        shape, transposed = self.table.points or (self.weights.shape, False)
        unit = self.plain.root_scale
        return {
            "weights": self.weights.reshape(shape, order="F" if transposed else "C"),
            "scale": self.scale / unit,
            "history": np.array(self.history),
            "n_iter": len(self.history),
            "converged": self.converged,
        }
