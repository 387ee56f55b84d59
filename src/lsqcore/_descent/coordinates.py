"""The variables that a descent moves: the user's coefficients, or those of standardised columns."""

from functools import cached_property

import numpy as np

from lsqcore._core.iterative.descent import Descent
from lsqcore._core.iterative.matrix import Matrix
from lsqcore._core.runtime import lapack
from lsqcore._solve.centred import EPS, Centred
from lsqcore._types import Floats

_POWER_STEPS = 12
#: At the default `tol`, this leaves each coefficient within 1e-7 of its standard error.
_MOST_NOISES = 1000


class Coordinates:
    """A point is (level, slopes), times the target's scale, with y counted from its mean.

    The problem's own slopes are factors * slopes, or mixing @ slopes once it is decorrelated.
    """

    def __init__(self, problem: Centred, standardize: bool) -> None:
        scaling, m = problem.scaling, len(problem.means)
        self.problem, self.standardize = problem, standardize
        self.root = scaling.weight_sum**0.5
        self.mixing: Floats | None = None
        #: The user's zero of each column, and of y, is this far below its mean.
        self.user_means = problem.means + scaling.offsets[:m] + scaling.origins * problem.scales
        self.user_level = problem.target_means[0] + scaling.offsets[m]
        if standardize:
            self.factors = self.root / np.where(problem.norms > 0, problem.norms, np.inf)
            self.means = np.zeros(m)
        else:
            self.factors, self.means = 1 / problem.scales, self.user_means

    @cached_property
    def _decomposition(self) -> tuple[Floats, Floats]:
        _, singular, right = lapack.svd(self.problem.values * self.factors, full_matrices=False)
        is_triangle = self.problem.roots is None  # which has lost its dependent rows already
        kept = is_triangle | (singular > 128 * EPS * singular[0])
        return singular[kept] / self.root, right[kept].T

    def decorrelate_beyond(self, condition: float) -> None:
        """Standardising cannot help nearly collinear columns, which take about condition² steps."""
        problem = self.problem
        if not self.standardize or problem.is_sparse or np.count_nonzero(problem.norms) < 2:
            return
        if problem.roots is not None:  # a cheaper look first
            even = problem.values * self.factors
            squares = np.linalg.eigvalsh(even @ even.T)
            if squares[-1] <= condition**2 * squares[int(problem.scaling.has_constant)]:
                return
        singular, right = self._decomposition
        if singular[0] > condition * singular[-1]:
            self.mixing = self.factors[:, None] * right / singular

    def point_of(self, coef: Floats | None) -> Floats:
        problem, first = self.problem, int(self.problem.scaling.has_constant)
        point = np.zeros(1 + (self.factors if self.mixing is None else self.mixing.T).shape[0])
        point[0] = -self.user_level
        if coef is not None:
            scale = problem.target_scales[0]
            slopes = coef[first:] * (scale / problem.scales)
            if first:
                point[0] += coef[0] * scale + (self.user_means - self.means) @ slopes
            own = np.divide(slopes, self.factors, out=0 * slopes, where=self.factors > 0)
            if self.mixing is not None:
                own = own @ self._decomposition[1] * self._decomposition[0]
            point[1:] = own
        return point

    def slopes_of(self, point: Floats) -> tuple[Floats, float]:
        """The problem's slopes, and how far the intercept is from the best for them."""
        slopes = self.factors * point[1:] if self.mixing is None else self.mixing @ point[1:]
        return slopes, point[0] + self.means @ slopes

    def descent(self, start: Floats, tol: float) -> Descent:
        problem, scaling = self.problem, self.problem.scaling
        matrix, means, factors = problem.matrix, self.means, self.factors
        norms = problem.norms
        if self.mixing is not None:
            matrix = Matrix(problem.values @ self.mixing)
            means, factors = np.zeros(len(start) - 1), np.ones(len(start) - 1)
            norms = self.root * factors
        given = None if problem.roots is None else norms
        sizes = self.root * scaling.has_constant, scaling.weight_sum, problem.tss[0]
        return Descent(
            matrix, problem.targets[0], means, factors, given, *sizes, tol, self._spread(), start
        )

    def _spread(self) -> float:
        """What `tol` is a share of. The fitted values' size alone would hide a small effect."""
        problem = self.problem
        spread = float(problem.targets[0] @ problem.targets[0]) ** 0.5
        if problem.scaling.nobs <= len(problem.norms) + problem.scaling.has_constant:
            return spread
        return min(spread, _MOST_NOISES * float(problem.rest[0] / problem.scaling.nobs) ** 0.5)

    @cached_property
    def curvature(self) -> float:
        """The largest second derivative of the mean squared error. Wide data gets an estimate."""
        problem, level = self.problem, float(self.problem.scaling.has_constant)
        if self.mixing is not None or not problem.norms.size:
            return 2.0
        with np.errstate(over="ignore", invalid="ignore"):
            top = np.append(level, self.means * self.factors)
            spreads = problem.norms * self.factors / self.root
            size = float(top @ top + spreads @ spreads)
        if not size < 1e300 or (size < 1e-300 and problem.norms.any()):
            raise ValueError("the squares of X are out of float64's range; use standardize=True")
        if size == 0:
            return 2.0
        if problem.roots is not None:
            return 2 * self._estimate(top, spreads, size)
        if self.standardize and len(problem.values):
            return 2 * max(level, self._decomposition[0][0] ** 2)
        rows = np.pad(problem.values * (self.factors / self.root), ((0, 0), (1, 0)))
        return 2 * float(np.linalg.norm(np.vstack([top, rows]), 2)) ** 2

    def _estimate(self, top: Floats, spreads: Floats, size: float) -> float:
        """Power iteration, with a margin. A descent slows down if that proves too little."""
        matrix, zeros = self.problem.matrix, np.zeros(self.problem.targets.shape[1])
        factors = self.factors / self.root
        vector = top + np.append(0, spreads) * np.random.default_rng(0).normal(size=len(top))
        for _ in range(_POWER_STEPS):
            vector /= np.sqrt(np.square(vector).sum())
            spread = matrix.correlate(matrix.residuals(zeros, -factors * vector[1:]))
            vector = (top * (top * vector).sum() + np.append(0, factors * spread)) / size
        return size * min(1.0, 1.15 * float(np.sqrt(np.square(vector).sum())))
