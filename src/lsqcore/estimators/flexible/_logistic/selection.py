"""An L1 penalty, by proximal Newton steps: each is an elastic net of the linearised problem."""

import math

import numpy as np

from lsqcore._errors import ConvergenceError, muted
from lsqcore._penalties.adapted import fit_net
from lsqcore._penalties.net import Net
from lsqcore._types import Floats
from lsqcore.estimators.flexible._logistic.softmax import Newton, Objective

#: The furthest that a row may ask its score to move, which keeps the linearised problem in scale.
_LONGEST_MOVE = 1e4


class ProximalNewton(Newton):
    """Adds `l1` times the sizes of the slopes to the objective."""

    def __init__(self, objective: Objective, l1: float) -> None:
        self.l1 = l1
        super().__init__(objective, objective.start)

    def _at(self, coef: Floats, scores: Floats) -> tuple[float, Floats, Floats]:
        loss, slopes, place = super()._at(coef, scores)
        return loss + self.l1 * float(np.abs(coef[1:]).sum()), slopes, place

    def solve(self, scale: float) -> None:
        self.n_solves += 1
        self.promise = sum(map(self._move_class, range(self.coef.shape[1])))
        if not self.objective.is_binary:
            self.promise += self._move_together()

    def _move_class(self, k: int) -> float:
        objective, coef, slopes, place = self.objective, self.coef, self.slopes[:, k], self.place
        weights = place[:, k] * (1 if objective.is_binary else objective.weight * (1 - place[:, k]))
        weights = np.maximum(weights, np.abs(slopes) / _LONGEST_MOVE)
        if not weights.any():
            return 0.0
        target = self.scores[:, k] - np.where(weights > 0, slopes / weights, 0)
        alpha = self.l1 + objective.penalty
        net = Net(self.l1 / alpha, 1e-12, is_summed=True, start=coef[None, 1:, k])
        try:
            with muted():
                found = fit_net(
                    objective.X, target, np.array(alpha), net, objective.intercept, weights
                )
        except ConvergenceError as error:  # it has still gone downhill
            found = error.fit
        step = np.zeros_like(coef)
        step[1 - objective.intercept :, k] = found.coef
        step[0, k] += objective.centre @ step[1:, k]
        step[:, k] -= coef[:, k]
        sizes = np.abs(coef + step)[1:] - np.abs(coef[1:])
        promise = -np.sum(step * objective.sums(self.slopes, coef)) - self.l1 * sizes.sum()
        self._advance(step, promise := max(float(promise), 0))
        return promise

    def _move_together(self) -> float:
        """One class at a time is slow where classes overlap, so all the slopes in use move."""
        self._take(self.coef - self._shifts()[:, None], math.inf)
        coef, signs = self.coef, np.sign(self.coef)
        free, signs[0] = signs != 0, 0
        free[0] = self.objective.intercept
        gradient = (self.objective.sums(self.slopes, coef) + self.l1 * signs) * free
        step = self._conjugate_gradients(-gradient, free)
        before = self.loss
        for length in 0.5 ** np.arange(30):
            trial = coef + length * step
            if self._take(np.where(trial * signs < 0, 0, trial), before):
                break
        return 2 * (before - self.loss)

    def _shifts(self) -> Floats:
        """The same shift in every class changes only the penalty, which is least at a median."""
        slopes, count, ridge = self.coef[1:], self.coef.shape[1], self.objective.penalty
        pulls = np.arange(-count, count + 1, 2) / count * min(np.divide(self.l1, ridge), 1e300)
        turns = slopes.mean(axis=1, keepdims=True) * (ridge > 0) + pulls
        return np.append(self.coef[0].mean(), np.median(np.hstack([slopes, turns]), axis=1))

    def _take(self, coef: Floats, most_loss: float) -> bool:
        return self._accept(coef, self.objective.scores(coef), most_loss)
