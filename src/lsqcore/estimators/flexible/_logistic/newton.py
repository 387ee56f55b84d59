"""Newton's method for the penalised logistic loss: reweighted least squares on the linear core.

On tall data a sample of the rows gives the start and the reweighted triangle, and all rows give
the gradient, which alone decides the answer. If that converges slowly, all rows give both.
A triangle serves several steps, with BFGS's corrections, but the last step has a fresh one.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from scipy.linalg.lapack import dtrtrs

from lsqcore._core.runtime import lapack
from lsqcore._design.problems import matrix_problem
from lsqcore._inputs.tables import Options
from lsqcore._solve.plain import factorise
from lsqcore._types import Floats
from lsqcore.estimators.flexible._blas import one_blas_thread
from lsqcore.estimators.flexible._logistic.likelihood import loss_and_gradient
from lsqcore.estimators.flexible._sampling import spread_sample

SAMPLE_ROWS_PER_TERM = 1500
#: A sampled triangle is dropped unless each step cuts the expected fall to this share.
SLOWEST_CONTRACTION = 0.05
#: The same for a triangle from an earlier step.
SLOWEST_REUSE = 0.2
#: Keeps the triangle invertible when columns are collinear. It shortens steps, and biases nothing.
DAMPING = 1e-7
#: From this many columns, a triangle costs as much as many gradients.
WIDE = 48
#: A triangle of fewer products is so cheap that its step is taken even within the tolerance.
DEAR_TRIANGLE = 3e7
#: The share of the loss that rounding can change.
NOISE = 1e-13
LENGTHS = 0.5 ** np.arange(60)

#: Steps since a triangle was made, each with the change that it made to the gradient.
Secants = list[tuple[Floats, Floats]]


def typical_rows(n_rows: int, weight: Floats | None) -> NDArray[np.intp]:
    used = np.arange(n_rows) if weight is None else np.flatnonzero(weight)
    return used[spread_sample(len(used), min(len(used), 255))]


def triangle(X: NDArray[Any], weight: Floats | None, centre: Floats | None) -> Floats:
    """R with R'R = A' diag(weight) A, where A is [1, X - centre], or X without a centre."""
    no_target = np.zeros(len(X), np.float32)
    data, model = matrix_problem(X, no_target, Options(weight), centre is not None)
    factor = factorise(data.table, model)
    p = X.shape[1]
    if factor is None:
        return np.zeros((p + (centre is not None),) * 2)
    r, scales = factor.r[:, :-1] / factor.root_scale, factor.scales[:p]
    r[:, -p:] /= scales
    if centre is not None:
        r[0, 1:] += r[0, 0] * (factor.offsets[:p] / scales - centre)
    return r


@dataclass(frozen=True)
class Objective:
    """The weighted loss of the log-odds coef[0] + (X - centre) @ coef[1:], and a ridge penalty."""

    X: NDArray[Any]
    positive: NDArray[np.uint8]
    weight: Floats | None
    penalty: float
    has_intercept: bool
    centre: Floats

    def at(self, coef: Floats, curvature: Floats | None = None) -> tuple[float, Floats]:
        loss, gradient = loss_and_gradient(
            self.X, self.positive, self.weight, self.centre, coef, curvature
        )
        gradient[1:] += self.penalty * coef[1:]
        return loss + float(np.sum((math.sqrt(self.penalty / 2) * coef[1:]) ** 2)), gradient

    def hessian_root(self, curvature: Floats) -> Floats:
        r = triangle(self.X, curvature, self.centre if self.has_intercept else None)
        ridge = np.full(len(r), math.sqrt(self.penalty))
        ridge[: int(self.has_intercept)] = 0
        ridge = np.maximum(ridge, DAMPING * np.abs(r).max(axis=0))
        return triangle(np.vstack([r, np.diag(np.where(ridge > 0, ridge, 1))]), None, None)

    def most_promise(self, coef: Floats) -> float:
        """A bound on what a Newton step would promise, from the penalty's curvature alone."""
        curvature = np.empty(len(self.X))
        gradient = self.at(coef, curvature)[1]
        slopes, shift = gradient[1:], 0.0
        if self.has_intercept:
            shift = gradient[0] / curvature.sum()
            moments = np.einsum("i,ij", curvature, self.X) - curvature.sum() * self.centre
            slopes = slopes - shift * moments
        return float(shift * gradient[0] + np.sum(slopes**2) / self.penalty)

    def sample(self) -> "Objective | None":
        """An estimate of this objective from far fewer rows, if there are enough of each class."""
        n, p = self.X.shape
        size = max(SAMPLE_ROWS_PER_TERM * (p + 1), 10_000)
        if n < 4 * size:
            return None
        rows = spread_sample(n, size)
        positive = self.positive[rows]
        weight = np.full(size, n / size) * (1 if self.weight is None else self.weight[rows])
        if np.bincount(positive[weight > 0], minlength=2).min() < 20 * (p + 1):
            return None
        return replace(self, X=self.X[rows], positive=positive, weight=weight)


@dataclass
class Progress:
    coef: Floats
    n_iter: int = 0
    converged: bool = False


def minimise(
    objective: Objective, start: Floats, tol: float, max_iter: int, verbose: bool
) -> Progress:
    """Stops once a step promises less than tol² of the loss, whatever the units, and takes it."""
    state, root = Progress(start), None
    if sample := objective.sample():
        rough = minimise(sample, start, 0.03, min(max_iter, 20), False)
        if rough.converged:
            curvature = np.empty(len(sample.X))
            sample.at(rough.coef, curvature)
            state.coef, root = rough.coef, sample.hessian_root(curvature)
    elif max_iter:
        state = _head_start(objective, start, tol)
        if state.converged:
            return state
    sampled, last_promise = root is not None, math.inf
    secants: Secants = []
    curvature = np.empty(len(objective.X))
    loss, gradient = objective.at(state.coef, None if sampled else curvature)
    while state.n_iter < max_iter:
        if not (math.isfinite(loss) and np.isfinite(gradient).all()):
            raise ValueError("X or the weights are too large for float64: scale the data")
        if root is None:
            root, secants = objective.hessian_root(curvature), []
        step, promise = _newton_step(root, gradient, secants)
        goal = max(tol, 1e-8) ** 2 * loss
        if secants and not goal < promise < SLOWEST_REUSE * last_promise:
            root = None
            continue
        if sampled and promise > SLOWEST_CONTRACTION * last_promise:
            root, sampled = None, False
            objective.at(state.coef, curvature)
            continue
        state.n_iter += 1
        if verbose:
            print(f"iteration {state.n_iter}: loss {loss:.10g}", flush=True)
        if promise <= goal:
            state.coef, state.converged = state.coef + step, True
            break
        for length in LENGTHS[: 1 if sampled else None]:
            coef = state.coef + length * step
            trial = objective.at(coef, None if sampled else curvature)
            if trial[0] <= loss * (1 + NOISE) - 1e-4 * length * promise:
                if not sampled:
                    secants.append((length * step, trial[1] - gradient))
                state.coef, (loss, gradient), last_promise = coef, trial, promise
                break
        else:
            if not (sampled or secants):
                break
            # If the sample misled, its start is no better than its triangle.
            state.coef, root, sampled = start if sampled else state.coef, None, False
            loss, gradient = objective.at(state.coef, curvature)
    return state


def minimise_wide(
    objective: Objective, start: Floats, tol: float, max_iter: int, verbose: bool
) -> Progress:
    """For more columns than rows, where the slopes lie in the span of the rows."""
    state = _head_start(objective, start, tol) if max_iter else Progress(start)
    if not state.converged:
        with one_blas_thread():
            span, r = lapack.qr((objective.X - objective.centre).T)
            spanned = replace(objective, X=r.T, centre=np.zeros(len(r)))
            first = np.append(state.coef[0], state.coef[1:] @ span)
            state = minimise(spanned, first, tol, max_iter, verbose)
            state.coef = np.append(state.coef[0], span @ state.coef[1:])
    return state


def _head_start(objective: Objective, start: Floats, tol: float) -> Progress:
    """L-BFGS on columns of one size, for about the cost of a triangle, which it often spares."""
    X, penalty = objective.X, objective.penalty
    if X.shape[1] < WIDE:
        return Progress(start)
    total = len(X) if objective.weight is None else objective.weight.sum()
    rows = typical_rows(len(X), objective.weight)

    def loss_and_slopes(scaled: Floats) -> tuple[float, Floats]:
        loss, gradient = objective.at(start + scaled * units)
        gradient[0] *= objective.has_intercept
        is_done = np.sum(gradient**2) <= penalty * loss * tol**2 / 2
        return loss, gradient * units * (not is_done)

    options = {"maxfun": 30 + len(start) // 6, "ftol": 1e-14, "gtol": 0}
    with one_blas_thread(), np.errstate(all="ignore"):
        squares = np.append(1, np.mean((X[rows] - objective.centre) ** 2, axis=0))
        # Sizes this rough only matter where they differ by much.
        typical = np.median(squares)
        squares = np.where(np.abs(np.log2(squares / typical)) < 2, typical, squares)
        units = 1 / np.sqrt(total / 8 * np.where(squares > 0, squares, typical or 1) + penalty)
        found = optimize.minimize(
            loss_and_slopes, 0 * start, method="L-BFGS-B", jac=True, options=options
        )
        coef: Floats = start + found.x * units
        if not (np.isfinite(found.fun) and np.isfinite(coef).all()):
            return Progress(start)
        may_stop = penalty > 0 and X.size * X.shape[1] > DEAR_TRIANGLE
        is_done = may_stop and objective.most_promise(coef) <= tol**2 * found.fun
    return Progress(coef, int(is_done), is_done)


def _newton_step(root: Floats, gradient: Floats, secants: Secants) -> tuple[Floats, float]:
    """The step, and twice the fall that it promises. A smaller root leaves the intercept out."""

    def whiten(slopes: Floats) -> Any:
        return dtrtrs(root, slopes[-len(root) :], trans=1)[0]

    with np.errstate(all="ignore"):  # a promise of NaN gets a fresh triangle
        rest, shares = gradient, []
        for move, change in reversed(secants):
            shares.append(move.dot(rest) / move.dot(change))
            rest = rest - shares[-1] * change
        half, step = whiten(rest), np.zeros(len(gradient))
        step[-len(root) :] = -dtrtrs(root, half)[0]
        if not secants:
            return step, float(np.sum(half**2))
        move, change = secants[-1]
        step *= move.dot(change) / np.sum(whiten(change) ** 2)
        for (move, change), share in zip(secants, reversed(shares), strict=True):
            step -= (share + change.dot(step) / move.dot(change)) * move
        return step, -float(step.dot(gradient))
