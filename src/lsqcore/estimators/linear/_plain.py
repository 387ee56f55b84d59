"""Regressors without a penalty."""

from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

import lsqcore
from lsqcore._api.accumulator import Accumulator
from lsqcore._core.runtime import lapack
from lsqcore._errors import muted
from lsqcore._layouts.reduced import Reduced
from lsqcore._results.fit import Fit
from lsqcore._solve.centred import from_factor
from lsqcore._storage import read_only
from lsqcore._types import Data, Floats
from lsqcore.basis import Polynomial
from lsqcore.estimators._options import (
    BOOLEAN,
    JOBS,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Seed,
    integer,
    one_of,
)
from lsqcore.estimators.linear._regressor import LinearRegressor, detail, without_nan


class LinearRegression(LinearRegressor):
    """Ordinary least squares, by `lsqcore.fit`.

    Args:
        fit_intercept: Whether to fit a constant term.
        copy_X: Has no effect, since X is never written to.
        tol: Has no effect, since the fit is always the minimum.
        n_jobs: Has no effect. threadpoolctl and `OMP_NUM_THREADS` limit the threads.
        positive: Whether to keep `coef_` at or above zero.

    Examples:
        >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
        >>> model.predict([[10]]).round(9).tolist()
        [21.0]
    """

    _options: ClassVar = {
        "fit_intercept": BOOLEAN,
        "copy_X": BOOLEAN,
        "tol": NON_NEGATIVE,
        "n_jobs": JOBS,
        "positive": BOOLEAN,
    }
    _multi_output = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _solve(self, X: Data, y: Data, **shared: Any) -> Any:
        if not self.positive:
            return lsqcore.fit(X, y, **shared)
        lowest = np.zeros(self.n_features_in_ + shared["intercept"])
        lowest[: shared["intercept"]] = -np.inf
        return lsqcore.fit(X, y, bounds=(lowest, None), **shared)

    @available_if(lambda self: not self.positive)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows. The model is then the exact fit of these and all that came before."""
        with self._fitting():
            first = not self._fitted_names()
            X, y, weights = self._training_data(X, y, sample_weight, first)
            if first:
                self.accumulator_ = Accumulator(intercept=bool(self.fit_intercept))
            elif "accumulator_" not in self.__dict__:
                self.accumulator_ = _resumed(self.result_)
            self.accumulator_.update(X, y, weights=weights)
            self.__dict__.pop("result_", None)
        return self

    @cached_property
    def result_(self) -> Any:  # type: ignore[override]
        """The Fit. After `partial_fit` it is solved on first use, not for every chunk."""
        self._require_fitted()
        with muted():
            return self.accumulator_.fit()

    @property
    def rank_(self) -> int:
        """The rank of X, once centred if there is an intercept."""
        return int(np.max(self._members()[0].rank)) - self._has_intercept()

    @property
    def singular_(self) -> Floats:
        """The singular values of X, weighted and centred as it was fitted, if its rank is full."""
        if isinstance(self.result_, tuple) or (rows := Reduced.behind(self.result_)) is None:
            raise AttributeError("a fit whose columns were collinear or bounded has no singular_")
        problem = from_factor(rows.factor)
        triangle = problem.values / problem.scales / problem.scaling.root_scale
        return lapack.svd(triangle, compute_uv=False)

    def _members(self) -> tuple[Fit, ...]:
        """Estimators stored by 0.1.0 hold a tuple of fits for several positive targets."""
        return self.result_ if isinstance(self.result_, tuple) else (self.result_,)

    def _predict(self, X: Data) -> Floats:
        if not isinstance(self.result_, tuple):
            return super()._predict(X)
        stack = np.ma.column_stack if np.ma.is_masked(X) else np.column_stack
        return without_nan(stack([fit.predict(X) for fit in self.result_]))

    def _all_coefficients(self) -> Floats:
        if not isinstance(self.result_, tuple):
            return self.result_.coef
        return read_only(np.array([fit.coef for fit in self.result_]))

    def _has_intercept(self) -> bool:
        return self._members()[0]._model.has_intercept


def _resumed(fit: Any) -> Accumulator:
    rows = Reduced.behind(fit) if isinstance(fit, Fit) else None
    if rows is None:
        raise ValueError(
            "partial_fit cannot go on from this fit, whose columns were collinear or bounded, or "
            "whose targets had different gaps; pass its rows to partial_fit on a new estimator"
        )
    return Accumulator(intercept=rows.model.has_intercept, _reduced=rows)


class PolynomialRegression(LinearRegressor):
    """A polynomial in the columns of X, fitted without storing its terms.

    `coef_` is in the order of `PolynomialFeatures(include_bias=False)`.

    Args:
        degree: The highest total degree. For one column, "auto" chooses by leave-one-out error.
        interaction_only: Whether to leave out terms that repeat a column.
        fit_intercept: Whether to fit a constant term.

    Examples:
        >>> PolynomialRegression(2).fit([[0], [1], [2], [3]], [1, 3, 7, 13]).coef_.round(9).tolist()
        [1.0, 1.0]
    """

    _options: ClassVar = {
        "degree": integer(1) | one_of("auto"),
        "interaction_only": BOOLEAN,
        "fit_intercept": BOOLEAN,
    }
    _takes_sparse = False
    _multi_output = True
    _least_rows = 2

    def __init__(
        self,
        degree: int | Literal["auto"] = 2,
        *,
        interaction_only: bool = False,
        fit_intercept: bool = True,
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.fit_intercept = fit_intercept

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        if self.degree != "auto":
            basis = Polynomial(self.degree, bool(self.interaction_only))
            self.degree_ = self.degree
            return lsqcore.fit(X, y, basis=basis, **shared)
        if self.n_features_in_ != 1 or self.interaction_only:
            raise ValueError("degree='auto' needs X with one column, and no interaction_only")
        fit = lsqcore.polyfit(np.asanyarray(X)[:, 0], y, "auto", **shared)
        self.degree_ = fit.degree
        return fit

    def _predict(self, X: Data) -> Floats:
        is_curve = isinstance(self.result_, lsqcore.PolynomialFit)
        return super()._predict(np.asanyarray(X)[:, 0] if is_curve else X)


class RobustRegressor(LinearRegressor):
    """A linear fit that resists outliers in y, by `lsqcore.fit`.

    Args:
        loss: "huber" limits the pull of outliers, and "tukey" ignores the far ones.
        fit_intercept: Whether to fit a constant term.

    Examples:
        >>> x = np.arange(20.0)
        >>> y = np.where(x == 17, 500, 1 + 2 * x + 0.01 * np.sin(x))
        >>> RobustRegressor(loss="tukey").fit(x[:, None], y).coef_.round(2).tolist()
        [2.0]
    """

    _options: ClassVar = {"loss": one_of("huber", "tukey"), "fit_intercept": BOOLEAN}
    scale_ = detail("scale", "The robust estimate of the noise.")
    weights_ = detail("weights", "The share of its weight that each training row kept.")
    n_iter_ = detail("n_iter", "The number of reweightings.")

    def __init__(
        self, *, loss: Literal["huber", "tukey"] = "huber", fit_intercept: bool = True
    ) -> None:
        self.loss = loss
        self.fit_intercept = fit_intercept

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        return lsqcore.fit(X, y, loss=self.loss, **shared)


class GradientDescentRegressor(LinearRegressor):
    """Least squares by `lsqcore.gradient_descent`.

    Args:
        method: "nesterov" and "plain" step on all the rows, and "sgd" and "adam" on batches.
        learning_rate: The size of the steps. By default it comes from the data.
        max_iter: The most steps or epochs. By default the fit converges, or raises
            `lsqcore.ConvergenceError`.
        tol: When to stop, as for `lsqcore.gradient_descent`.
        batch_size: The rows in each step of "sgd" and "adam".
        standardize: Whether to descend on columns of equal spread.
        fit_intercept: Whether to fit a constant term.
        random_state: The seed of the shuffling in "sgd" and "adam".

    Examples:
        >>> GradientDescentRegressor().fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6).tolist()
        [2.0]
    """

    _options: ClassVar = {
        "method": one_of("nesterov", "plain", "sgd", "adam"),
        "learning_rate": NONE | POSITIVE,
        "max_iter": NONE | integer(1),
        "tol": NON_NEGATIVE,
        "batch_size": NONE | integer(1),
        "standardize": BOOLEAN,
        "fit_intercept": BOOLEAN,
    }
    n_iter_ = detail("n_iter", "The number of steps, or of epochs for 'sgd' and 'adam'.")
    loss_curve_ = detail("history", "The mean squared error after each of them.")

    def __init__(
        self,
        *,
        method: Literal["nesterov", "plain", "sgd", "adam"] = "nesterov",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        tol: float = 1e-10,
        batch_size: int | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.method = method
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.batch_size = batch_size
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        shuffles = self.method in ("sgd", "adam")
        fit = lsqcore.gradient_descent(
            X,
            y,
            method=self.method,
            learning_rate=self.learning_rate,
            max_iter=self.max_iter,
            tol=self.tol,
            batch_size=self.batch_size,
            standardize=self.standardize,
            seed=check_random_state(self.random_state).randint(2**31 - 1) if shuffles else None,
            **shared,
        )
        return self._warn_unless_converged(fit, self.tol)
