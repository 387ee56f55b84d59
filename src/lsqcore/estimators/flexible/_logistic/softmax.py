"""Any number of classes, and any matrix, from products with it alone.

Each of the driver's weighted problems is solved by conjugate gradients. On many columns L-BFGS
goes first, for about the cost of one triangle, and often leaves nothing to do.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, sparse

from lsqcore._core.robust.families import Family
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.remote import Remote
from lsqcore._core.robust.reweighting import Stop
from lsqcore._types import Flags, Floats
from lsqcore.estimators.flexible._logistic.likelihood import cost_and_scores, log_odds, weighted_sum
from lsqcore.estimators.flexible._sampling import spread_sample

#: Up to this many columns, their Gram matrix preconditions the conjugate gradients.
_MOST_FOR_GRAM = 1500
#: Keeps that matrix invertible when columns are collinear. It slows steps, and biases nothing.
_DAMPING = 1e-12
_VALUES_PER_CHUNK = 1 << 20
_TOO_LARGE = "X or the weights are too large for float64: scale the data"


class Objective:
    """The weighted loss of the scores coef[0] + (X - centre) @ coef[1:], and a ridge penalty.

    `coef` has a column for each class, or for two classes only that of the second.
    """

    def __init__(
        self, X: Any, codes: NDArray[Any], weight: Floats | None, penalty: float, intercept: bool
    ) -> None:
        self.X, self.codes, self.penalty, self.intercept = X, codes, penalty, intercept
        self.weight = np.ones(len(codes)) if weight is None else weight
        totals, used = np.bincount(codes, self.weight), np.flatnonzero(self.weight)
        self.total, self.is_binary = totals.sum(), len(totals) == 2
        self.family = Family(Loss.BINOMIAL, codes.astype(float), weight) if self.is_binary else None
        self.typical = X[used[spread_sample(len(used), min(len(used), 255))]]
        self.centre = np.zeros(X.shape[1])
        if intercept and sparse.issparse(X):
            self.centre = X.T @ self.weight / self.total
        elif intercept:
            self.centre = np.median(self.typical, axis=0).astype(np.float64)
        levels = np.log(totals) * intercept
        levels = np.diff(levels) if self.is_binary else levels - levels.mean()
        self.start = np.vstack([levels, np.zeros((X.shape[1], len(levels)))])

    def offer_start(self, coef: Floats) -> None:
        """Coefficients of uncentred columns, which replace the start if they are better."""
        if coef.shape == self.start.shape:
            coef = np.vstack([(coef[0] + self.centre @ coef[1:]) * self.intercept, coef[1:]])
            if not self.is_binary:
                coef[0] -= coef[0].mean()
            if self.at(coef)[0] < self.at(self.start)[0]:
                self.start = coef

    def scores(self, coef: Floats) -> Floats:
        if self.is_binary and not sparse.issparse(self.X):
            return log_odds(self.X, coef[:, 0].copy(), self.centre)[:, None]
        return self.X @ coef[1:] + (coef[0] - self.centre @ coef[1:])

    def sums(self, rows: Floats, coef: Floats) -> Floats:
        """The transposed product, plus the penalty's gradient at `coef`."""
        total = rows.sum(axis=0)
        if self.is_binary and not sparse.issparse(self.X):
            slopes = weighted_sum(self.X, rows[:, 0], self.centre)[:, None]
        else:
            slopes = (rows.T @ self.X).T - np.outer(self.centre, total)
        return np.vstack([total * self.intercept, slopes + self.penalty * coef[1:]])

    def at(self, coef: Floats, scores: Floats | None = None) -> tuple[float, Floats, Floats]:
        """The loss, its slope in each row's scores, and what `curve` needs of that place."""
        scores = self.scores(coef) if scores is None else scores
        ridge = float(np.sum((math.sqrt(self.penalty / 2) * coef[1:]) ** 2))
        if self.family is not None:
            curvature, steps = np.empty((2, len(scores)))
            self.family.linearise(odds := np.ascontiguousarray(scores[:, 0]), curvature, steps)
            slopes = np.where(curvature > 0, curvature * (odds - steps), 0)
            return self.family.cost(odds) / 2 + ridge, slopes[:, None], curvature[:, None]
        rows, scores = np.arange(len(scores)), scores - scores.max(axis=1, keepdims=True)
        chances = np.exp(scores)
        chances /= (sums := chances.sum(axis=1))[:, None]
        slopes = chances.copy()
        slopes[rows, self.codes] -= 1
        losses = np.log(sums) - scores[rows, self.codes]
        return float(np.sum(self.weight * losses)) + ridge, slopes * self.weight[:, None], chances

    def loss_and_gradient(self, coef: Floats) -> tuple[float, Floats]:
        if self.family is None or sparse.issparse(self.X):
            loss, slopes, _ = self.at(coef)
            return loss, self.sums(slopes, coef)
        rows = self.family.y, self.family.weights
        cost, scores = cost_and_scores(self.X, coef[:, 0].copy(), self.centre, *rows)
        pull = self.penalty * coef[1:, 0]
        gradient = np.append(-scores[0] * self.intercept, pull - scores[1:])
        return float(cost + np.sum(pull * coef[1:, 0])) / 2, gradient[:, None]

    def curve(self, place: Floats, moves: Floats) -> Floats:
        """Each row's second derivatives, times these moves of its scores."""
        if self.is_binary:
            return place * moves
        mean = np.einsum("ij,ij->i", place, moves)[:, None]
        return (moves - mean) * place * self.weight[:, None]

    def squares(self, weight: Floats) -> Floats:
        """The diagonal of the terms' Gram matrix."""
        if sparse.issparse(self.X):
            about_zero, sums = self.X.power(2).T @ weight, self.X.T @ weight
            own = about_zero - self.centre * (2 * sums - self.centre * weight.sum())
            return np.append(weight.sum(), np.maximum(own, 1e-8 * about_zero))
        return weight.sum() * np.append(1, np.mean((self.typical - self.centre) ** 2, axis=0))

    def gram(self, weight: Floats) -> Floats:
        (n, p), roots = self.X.shape, np.sqrt(weight)[:, None]
        if sparse.issparse(self.X):
            terms = sparse.csr_array(sparse.hstack([roots, self.X.multiply(roots)]))
            shift = np.eye(p + 1)
            shift[0, 1:] = -self.centre
            return shift.T @ (terms.T @ terms).toarray() @ shift
        gram, step = np.zeros((p + 1, p + 1)), _VALUES_PER_CHUNK // p + 1
        for rows in (slice(start, start + step) for start in range(0, n, step)):
            terms = np.hstack([roots[rows], (self.X[rows] - self.centre) * roots[rows]])
            gram += terms.T @ terms
        return gram

    def most_promise(self, coef: Floats) -> float:
        """For two classes, a bound on a Newton step's promise from the penalty's curvature."""
        _, slopes, curvature = self.at(coef)
        shift = slopes.sum() / curvature.sum() * self.intercept
        rest = self.sums(slopes - shift * curvature, coef)[1:]
        return float(shift * slopes.sum() + np.sum(rest**2) / self.penalty)


def head_start(objective: Objective, tol: float) -> tuple[Floats, bool]:
    """L-BFGS on columns of one size, and whether it provably meets the tolerance."""
    start, penalty = objective.start, objective.penalty

    def loss_and_slopes(scaled: Floats) -> tuple[float, Floats]:
        coef = start + scaled.reshape(start.shape) * units
        loss, gradient = objective.loss_and_gradient(coef)
        is_done = np.sum(gradient**2) <= penalty * loss * tol**2 / 2
        return loss, (gradient * units).ravel() * (not is_done)

    squares = objective.squares(objective.weight)
    # Sizes this rough only matter where they differ by much.
    typical = np.median(squares)
    squares = np.where(np.abs(np.log2(squares / typical)) < 2, typical, squares)
    units = 1 / np.sqrt(np.where(squares > 0, squares, typical or 1) / 8 + penalty)[:, None]
    options = {"maxfun": 30 + min(len(start), 1000) // 6, "ftol": 1e-14, "gtol": 0}
    found = optimize.minimize(
        loss_and_slopes, np.zeros(start.size), method="L-BFGS-B", jac=True, options=options
    )
    coef: Floats = start + found.x.reshape(start.shape) * units
    if not (np.isfinite(found.fun) and np.isfinite(coef).all()):
        return start, False
    may_stop = penalty > 0 and objective.is_binary
    return coef, may_stop and objective.most_promise(coef) <= tol**2 * found.fun


class Newton:
    """A problem for the reweighting driver. A solve is a step, as long as lowers the loss."""

    def __init__(self, objective: Objective, coef: Floats) -> None:
        self.objective, self.coef, self.n_solves, self.promise = objective, coef, 0, math.inf
        self.scores = objective.scores(coef)
        self.loss, self.slopes, self.place = self._at(coef, self.scores)

    def settle(self, tol: float, max_iter: int) -> bool:
        """Stops once a step promises less than tol² of the loss, whatever the units."""
        driver = Remote(Loss.BINOMIAL, len(self.scores), 0, False)
        driver.observe(1, math.inf, False, max(tol, 1e-8) / 2, 0)
        driver.most_rounds = max_iter - 1
        return driver.settle(self, False) == Stop.SETTLED

    def look(self, beta: Floats, scale: float) -> tuple[float, None]:
        if not (math.isfinite(self.loss) and np.isfinite(self.slopes).all()):
            raise ValueError(_TOO_LARGE)
        return 2 * self.loss, None

    def squared_move(self) -> float:
        return self.promise / self.loss if self.loss > 0 else math.inf

    def halve(self) -> float:
        return 2 * self.loss

    def solve(self, scale: float) -> None:
        gradient = self.objective.sums(self.slopes, self.coef)
        step = self._conjugate_gradients(-gradient)
        self.promise = -float(np.sum(step * gradient))
        self.n_solves += 1
        self._advance(step, self.promise)

    def _at(self, coef: Floats, scores: Floats) -> tuple[float, Floats, Floats]:
        return self.objective.at(coef, scores)

    def _advance(self, step: Floats, promise: float) -> None:
        moves = self.objective.scores(step)
        for length in 0.5 ** np.arange(60):
            most_loss = self.loss * (1 + 1e-13) - 1e-4 * length * promise
            if self._accept(self.coef + length * step, self.scores + length * moves, most_loss):
                return

    def _accept(self, coef: Floats, scores: Floats, most_loss: float) -> bool:
        trial = self._at(coef, scores)
        if is_better := trial[0] <= most_loss:
            self.coef, self.scores, (self.loss, self.slopes, self.place) = coef, scores, trial
        return is_better

    def _preconditioner(self) -> Callable[[Floats], Floats]:
        objective, place = self.objective, self.place
        weight = place[:, 0]
        if not objective.is_binary:
            weight = objective.weight * np.sum(place * (1 - place), axis=1) / (place.shape[1] - 1)
        ridge = np.append(0, np.full(len(self.coef) - 1, objective.penalty))
        if len(ridge) > _MOST_FOR_GRAM:
            diagonal = objective.squares(weight) + ridge
            return lambda rest: rest / np.where(diagonal > 0, diagonal, 1)[:, None]
        gram = objective.gram(weight)
        if not np.isfinite(gram).all():
            raise ValueError(_TOO_LARGE)
        if not objective.intercept:
            gram[0, 1:] = gram[1:, 0] = 0
        diagonal = gram.diagonal() * (1 + _DAMPING * len(gram)) + ridge
        np.fill_diagonal(gram, np.where(diagonal > 0, diagonal, 1))
        factor = linalg.cho_factor(gram)
        return lambda rest: linalg.cho_solve(factor, rest, check_finite=False)

    def _conjugate_gradients(self, rest: Floats, free: Flags | None = None) -> Floats:
        """Newton's step in all the coefficients, or in the `free` ones."""
        objective, precondition = self.objective, self._preconditioner()
        step, direction, before, goal = np.zeros_like(rest), np.zeros_like(rest), math.inf, 0.0
        for _ in range(min(2 * rest.size, 1000)):
            if free is not None:
                rest = rest * free
            elif not objective.is_binary:  # the same change in every class changes nothing
                rest = rest - rest.mean(axis=1, keepdims=True)
            better = precondition(rest) if free is None else precondition(rest) * free
            size = float(np.sum(rest * better))
            # The nearer the minimum, the more a step must do to keep Newton's pace.
            goal = goal or size * max(min(0.01, size / self.loss), 1e-10)
            if not size > goal:
                break
            direction = better + size / before * direction
            curved = objective.curve(self.place, objective.scores(direction))
            change = objective.sums(curved, direction)
            if not (curvature := float(np.sum(direction * change))) > 0:
                break
            step, rest = step + size / curvature * direction, rest - size / curvature * change
            before = size
        return step
