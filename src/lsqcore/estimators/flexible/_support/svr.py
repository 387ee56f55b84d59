"""The SVR estimator."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from lsqcore._errors import warn
from lsqcore._types import Floats
from lsqcore.estimators._base import Regressor
from lsqcore.estimators._options import (
    BOOLEAN,
    NON_NEGATIVE,
    POSITIVE,
    VERBOSE,
    integer,
    number,
    one_of,
)
from lsqcore.estimators.flexible._base import FlexibleEstimator, stored_array
from lsqcore.estimators.flexible._support.dual import DualSolver, Variables, cache_memory
from lsqcore.estimators.flexible._support.similarity import Similarity

#: Without `max_iter`, the larger of these ends a fit that would practically never converge.
MOST_STEPS, MOST_STEPS_PER_ROW = 30_000_000, 3000


class SVR(Regressor, FlexibleEstimator):
    """Epsilon-insensitive support vector regression, with scikit-learn's options.

    Args:
        kernel: "rbf", "linear" or "poly".
        degree: The polynomial kernel's power.
        gamma: What multiplies distances or products in the kernel: a number, "scale" or "auto".
        coef0: The polynomial kernel's constant.
        tol: The violation of the optimality conditions to stop at.
        C: The cost of each unit of error. A row's weight multiplies it.
        epsilon: The size of an error that costs nothing.
        shrinking: Whether to set aside the variables that have settled on a bound.
        cache_size: The most MB of kernel rows to keep.
        verbose: Whether to print progress.
        max_iter: The most steps, or -1 to choose that from the number of rows.

    Attributes:
        support_: The rows with a non-zero dual coefficient, which `support_vectors_` holds.
        dual_coef_: The prediction is `dual_coef_ @ K(support_vectors_, x) + intercept_`.
        coef_: The slopes, for the linear kernel.
        n_iter_: The number of SMO steps.
        fit_status_: 0 if the fit converged, else 1.

    Examples:
        >>> X = np.linspace(0, 6, 100)[:, None]
        >>> bool(SVR().fit(X, np.sin(X[:, 0])).score(X, np.sin(X[:, 0])) > 0.95)
        True
    """

    _options: ClassVar = {
        "kernel": one_of("rbf", "linear", "poly"),
        "degree": integer(0),
        "gamma": one_of("scale", "auto") | NON_NEGATIVE,
        "coef0": number("(-inf, inf)"),
        "tol": POSITIVE,
        "C": POSITIVE,
        "epsilon": NON_NEGATIVE,
        "shrinking": BOOLEAN,
        "cache_size": POSITIVE,
        "verbose": VERBOSE,
        "max_iter": integer(-1),
    }

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    def _fit(self, X: NDArray[Any], y: Floats, weight: Floats | None) -> None:
        bound = np.full(len(y), float(self.C)) if weight is None else self.C * weight
        rows = np.flatnonzero(bound)
        points = np.asarray(X if len(rows) == len(X) else X[rows], np.float64, order="C")
        linear = self.kernel == "linear"
        self._kernel_ = self.kernel
        self._gamma_ = 1.0 if linear else self._gamma_for(points)
        self._coef0_, self._degree_ = (0.0, 1) if linear else (self.coef0, self.degree)
        if linear:  # as the betas sum to zero, a shift changes only the intercept
            centre = points.mean(axis=0)
            points = points - centre
        level = np.median(y[rows])
        variables = Variables(
            points, bound[rows], np.zeros(len(rows)), level - y[rows], np.zeros(len(rows), np.intp)
        )
        most_steps = max(MOST_STEPS, MOST_STEPS_PER_ROW * len(rows))
        solver = DualSolver(
            self._similarity(),
            linear,
            self.epsilon,
            self.shrinking,
            cache_memory(len(rows), 0 if linear else self.cache_size),
            most_steps if self.max_iter < 0 else self.max_iter,
            self.verbose,
        )
        converged = solver.solve(variables, self.tol)
        if self.verbose:
            print(f"{solver.n_steps} steps, {np.count_nonzero(variables.beta)} support vectors")

        support = np.flatnonzero(variables.beta)
        self.support_ = rows[support].astype(np.int32)
        self.support_vectors_ = np.asarray(X[self.support_], np.float64, order="C")
        self.n_support_ = np.array([len(support)], np.int32)
        self.dual_coef_ = variables.beta[None, support]
        self.intercept_ = np.array([level + variables.intercept(self.epsilon)])
        if linear:
            self.coef_ = np.einsum("i,ij->j", variables.beta, points)[None]
            self.intercept_ -= np.sum(self.coef_ * centre)
        self.n_iter_, self.fit_status_ = solver.n_steps, int(not converged)
        if not converged:
            warn(
                f"SVR stopped after {solver.n_steps} steps, short of tol={self.tol}: "
                "scale the data, lower C or raise max_iter",
                ConvergenceWarning,
            )

    def _gamma_for(self, X: Floats) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "auto":
            return 1 / X.shape[1]
        if X.min() == X.max():
            return 1.0
        with np.errstate(over="ignore", invalid="ignore"):
            spread = float(X.var()) * X.shape[1]
        if not 1e-300 < spread < 1e300:
            raise ValueError("the variance of X is out of float64's range: scale the data")
        return 1 / spread

    def _similarity(self) -> Similarity:
        radial = self._kernel_ == "rbf"
        return Similarity(radial, self._gamma_, self._coef0_, self._degree_, self.n_features_in_)

    def _expansion(self) -> tuple[Floats, Floats]:
        """The centres and their coefficients."""
        if self._kernel_ == "linear":
            return stored_array("coef_", self.coef_, (1, self.n_features_in_)), np.ones(1)
        centres = np.ascontiguousarray(self.support_vectors_, np.float64)
        return centres, stored_array("dual_coef_", self.dual_coef_, (1, len(centres)))[0]

    def _check_model(self) -> None:
        stored_array("support_vectors_", self.support_vectors_, (-1, self.n_features_in_))
        stored_array("intercept_", self.intercept_, (1,))
        stored_array("the kernel", [self._gamma_, self._coef0_], (2,))
        self._similarity()
        self._expansion()

    def predict(self, X: ArrayLike) -> Floats:
        """The fitted function at each row."""
        matrix = self._prediction_data(X)
        values = self._similarity().expand(matrix, *self._expansion())
        values += stored_array("intercept_", self.intercept_, (1,))
        return values
