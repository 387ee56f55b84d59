"""Levenberg-Marquardt steps for a Jacobian that is sparse, an operator, or very wide."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

from lsqcore._core.nonlinear.normal import NormalEquations
from lsqcore._types import Array, Floats

STOPPED, OUT_OF_CALLS, LEVEL, NO_GAIN, NO_STEP = -2, 0, 1, 2, 3
#: Conjugate gradients that need more steps than this give way to a factorisation.
_MOST_ITERATIONS = 60
_FIRST_DAMPING, _LEAST_DAMPING = 1e-4, 1e-14


class Outcome(NamedTuple):
    x: Floats
    status: int
    n_calls: int
    n_jacobians: int
    #: That at x, if it is at hand.
    jacobian: Any = None


def _operator(n: int, product: Callable[[Floats], Floats]) -> Any:
    return LinearOperator((n, n), product, dtype=float)


class _Solver:
    """Solves (A'A + damping I) z = b, for a matrix A whose columns are no longer than 1."""

    def __init__(self) -> None:
        self.is_direct = False
        self.order: Array | None = None
        #: None once elimination has turned out too dear.
        self.rest: Any = ()

    def pose(self, matrix: Any) -> None:
        self.matrix, self.transposed, self.gram = matrix, matrix.T, None
        if sparse.issparse(matrix) and not self.is_direct:
            self.equations = NormalEquations(matrix)
            self.rest = self._few_others() if self.rest is not None else None

    def _few_others(self) -> Any:
        """The columns left once separable ones are eliminated, if that costs less than iterating.

        In a bundle adjustment the points are separable, and the cameras are left.
        """
        matrix, self.is_separable = self.matrix, self.equations.separable()
        budget, count = 2 * _MOST_ITERATIONS * matrix.nnz, int(np.sum(~self.is_separable))
        if count**3 > 20 * budget:
            return None
        rest = matrix[:, ~self.is_separable].tocsr()
        lengths = np.diff(rest.indptr).astype(float)
        parts = np.ones(matrix.nnz), matrix.indices, matrix.indptr
        touched = (sparse.csr_array(parts, matrix.shape[::-1]) @ lengths)[self.is_separable]
        work = np.sum(lengths**2) + np.sum(np.minimum(touched, count) ** 2)
        return rest if work < 2 * budget else None

    def _eliminated(self, b: Floats) -> Floats:
        equations, apart, step = self.equations, self.is_separable, np.zeros(len(b))
        if not apart.all():
            lower = equations.complement(apart, self.rest)
            left = b - equations.multiply(equations.precondition(b) * apart)
            factors = linalg.lu_factor(lower + np.tril(lower, -1).T, check_finite=False)
            step[~apart] = linalg.lu_solve(factors, left[~apart], check_finite=False)
        return step + equations.precondition(b - equations.multiply(step)) * apart

    def solve(self, b: Floats, damping: float, accuracy: float) -> Floats:
        matrix, transposed, n = self.matrix, self.transposed, len(b)
        if isinstance(matrix, np.ndarray):
            self.gram = transposed @ matrix if self.gram is None else self.gram
            return linalg.lu_solve(linalg.lu_factor(self.gram + damping * np.eye(n)), b)
        if not sparse.issparse(matrix):
            normal = _operator(n, lambda z: transposed @ (matrix @ z) + damping * z)
            return cg(normal, b, rtol=accuracy, maxiter=2 * n + 21 * _MOST_ITERATIONS)[0]
        if not self.is_direct:
            self.equations.damp(damping)
            if self.rest is not None:
                return self._eliminated(b)
            normal = _operator(n, self.equations.multiply)
            options = {"rtol": accuracy, "M": _operator(n, self.equations.precondition)}
            step, has_failed = cg(normal, b, maxiter=_MOST_ITERATIONS, **options)
            if not has_failed:
                return step
            self.is_direct = self._can_factor()
            if not self.is_direct:
                return cg(normal, b, step, maxiter=20 * _MOST_ITERATIONS, **options)[0]
        return self._factored(b, damping)

    def _can_factor(self) -> bool:
        """Whether A'A and its factor stay small, which long rows or a tangled graph prevent."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        if self.order is not None:
            return False
        matrix, n = self.matrix, self.matrix.shape[1]
        self.order = np.arange(n)
        if np.sum(np.bincount(matrix.indices).astype(float) ** 2) > 100 * matrix.nnz + 1e7:
            return False
        self.gram = gram = (self.transposed @ matrix).tocsr()
        degrees = np.diff(gram.indptr)
        # A few parameters that touch many others, as cameras touch points, are eliminated last.
        is_hub = degrees > 4 * np.median(degrees) + 8
        rest = np.flatnonzero(~is_hub)
        inner = gram[rest][:, rest]
        order = reverse_cuthill_mckee(inner, symmetric_mode=True)
        places, entries = np.argsort(order), inner.tocoo()
        width = np.abs(places[entries.row] - places[entries.col]).max(initial=0)
        self.order = np.concatenate([rest[order], np.flatnonzero(is_hub)])
        self.has_hubs = bool(is_hub.any()) or width < 32
        return bool(max(width, is_hub.sum()) < 4000)

    def _factored(self, b: Floats, damping: float) -> Floats:
        order = self.order if self.has_hubs else slice(None)
        columns = self.matrix[:, order] if self.has_hubs else self.matrix
        gram = (columns.T @ columns + damping * sparse.eye_array(len(b))).tocsc()
        ordering = "NATURAL" if self.has_hubs else "MMD_AT_PLUS_A"
        factor = splu(gram, ordering, diag_pivot_thresh=0, options={"SymmetricMode": True})
        step = np.empty(len(b))
        step[order] = factor.solve(b[order])
        return step


def _by_columns(jacobian: Any) -> Any:
    if not sparse.issparse(jacobian):
        return jacobian
    jacobian = sparse.csc_array(jacobian, dtype=float)
    if not jacobian.has_canonical_format:
        jacobian = jacobian.copy()  # it may share its arrays with the user's
        jacobian.sum_duplicates()
    return jacobian


def _column_lengths(jacobian: Any) -> Floats:
    if isinstance(jacobian, np.ndarray):
        return np.linalg.norm(jacobian, axis=0)
    if sparse.issparse(jacobian):
        lengths, filled = np.zeros(jacobian.shape[1]), np.diff(jacobian.indptr) > 0
        lengths[filled] = np.add.reduceat(jacobian.data**2, jacobian.indptr[:-1][filled])
        return np.sqrt(lengths)
    signs = np.random.default_rng(0).choice([-1.0, 1], (8, jacobian.shape[0]))
    lengths = np.sqrt(np.mean([(jacobian.T @ probe) ** 2 for probe in signs], axis=0))
    return np.maximum(lengths, 1e-3 * np.median(lengths))  # an operator's are only estimates


def _columns_times(jacobian: Any, factors: Floats) -> Any:
    if isinstance(jacobian, np.ndarray):
        return jacobian * factors
    if sparse.issparse(jacobian):
        values = jacobian.data * factors.repeat(np.diff(jacobian.indptr))
        return sparse.csc_array((values, jacobian.indices, jacobian.indptr), jacobian.shape)
    products = lambda z: jacobian @ (factors * z), lambda r: factors * (jacobian.T @ r)
    return LinearOperator(jacobian.shape, *products, dtype=float)


def minimise(
    function: Callable[[Floats], Floats],
    differentiate: Callable[[Floats], Any],
    x: Floats,
    box: Floats,
    tolerances: Sequence[float],
    most_calls: int,
    watch: Callable[[Floats, int, int], None] | None,
    is_wary: bool,
) -> Outcome:
    """The tolerances are for the cost, the step and the gradient, each relative to its scale.

    A parameter that its slope presses against a bound is held there for the step. A search that
    `is_wary` begins with short steps, as a bounded loss needs.
    """
    (ftol, xtol, gtol), (low, high), solver = tolerances, box, _Solver()
    residuals, units = function(x).astype(float), np.zeros(len(x))
    n_calls, n_steps, was_slow, first_slope = 1, 0, False, 0.0
    damping = 1 if is_wary else _FIRST_DAMPING
    while True:
        jacobian = _by_columns(differentiate(x.copy()))
        lengths, gradient = _column_lengths(jacobian), jacobian.T @ residuals
        if not np.isfinite(gradient).all():
            raise ValueError(f"the Jacobian is not finite after {n_steps} steps")
        units, norm = np.maximum(units, lengths), linalg.norm(residuals)
        is_free = (lengths > 0) & ~np.where(gradient > 0, x <= low, x >= high)
        if not (np.abs(gradient) > gtol * lengths * norm)[is_free].any():
            return Outcome(x, LEVEL, n_calls, n_steps + 1, jacobian)
        factors = np.where(is_free, 1 / units, 0)
        solver.pose(_columns_times(jacobian, factors))
        downhill, growth = -gradient * factors, 2.0
        first_slope = first_slope or linalg.norm(downhill)
        accuracy = np.clip(np.sqrt(linalg.norm(downhill) / first_slope), 1e-6, 0.01)
        while True:
            if n_calls >= most_calls:
                return Outcome(x, OUT_OF_CALLS, n_calls, n_steps + 1)
            step = solver.solve(downhill, damping, accuracy)
            trial = np.clip(x + factors * step, low, high)
            change = jacobian @ (trial - x) / norm
            promised = -change @ (2 * residuals / norm + change)
            if was_slow and 0 <= promised < 1e-2 * ftol and damping < _FIRST_DAMPING:
                return Outcome(x, NO_GAIN, n_calls, n_steps + 1, jacobian)
            found, n_calls = function(trial).astype(float), n_calls + 1
            gain = 1 - (np.linalg.norm(found / norm)) ** 2
            size = max(xtol, 1e-15) * linalg.norm(units * x)
            is_short = linalg.norm(units * (trial - x), check_finite=False) <= size
            if gain > 1e-4 * promised > 0:
                break
            if is_short or damping > 1e30:
                return Outcome(x, NO_STEP, n_calls, n_steps + 1, jacobian)
            damping, growth = max(damping * growth, 1e-3 * _FIRST_DAMPING), 2 * growth
        ratio, was_damped = gain / promised, damping > _FIRST_DAMPING
        # Less damping than matters would only let rounding move what the data leaves free.
        if ratio < 0.5 or damping * np.sum((step / norm) ** 2) > 1e-3 * promised:
            damping *= 0.01 if abs(ratio - 1) < 0.01 else max(0.1, 1 - (2 * ratio - 1) ** 3)
        x, residuals, n_steps, damping = trial, found, n_steps + 1, max(damping, _LEAST_DAMPING)
        try:
            if watch is not None:
                watch(x, n_steps, n_calls)
        except StopIteration:
            return Outcome(x, STOPPED, n_calls, n_steps)
        # Damping alone can make one step short, so it takes two.
        is_slow = gain < ftol or is_short
        if is_slow and was_slow and not (was_damped and ratio > 0.9):
            return Outcome(x, NO_STEP if is_short else NO_GAIN, n_calls, n_steps)
        was_slow = is_slow
