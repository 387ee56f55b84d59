"""Regressors with a penalty, on scikit-learn's objectives."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GridSearchCV, KFold, check_cv

import lsqcore
from lsqcore._penalties.functions import (
    bayesian_ridge_of_counts,
    largest_lasso_alpha,
)
from lsqcore._penalties.results import read_alphas
from lsqcore._penalties.splits import Partition
from lsqcore._results.fit import Fit
from lsqcore._types import Data, Floats
from lsqcore.estimators._options import (
    BOOLEAN,
    JOBS,
    NON_NEGATIVE,
    NONE,
    Seed,
    integer,
    is_integer,
    number,
)
from lsqcore.estimators.linear._regressor import LinearRegressor, detail

_NET_OPTIONS = {
    "fit_intercept": BOOLEAN,
    "max_iter": NONE | integer(1),
    "tol": NON_NEGATIVE,
    "copy_X": BOOLEAN,
}


def _flat(y: Data) -> Data:
    """The namesakes of these estimators take a single column as a vector."""
    return y[:, 0] if y.shape[1:] == (1,) else y


def _splitter(cv: Any) -> Any:
    if isinstance(cv, str | bytes):  # their `split` would pass for a splitter's
        raise ValueError(f"cv must be a number of folds, a splitter or splits, not {cv!r}")
    return check_cv(cv)


class Ridge(LinearRegressor):
    """Minimises |y - Xw|² + alpha |w|², by `lsqcore.ridge`.

    `alpha` is a number, or one for each target. `copy_X` and `random_state` have no effect.
    """

    _options: ClassVar = {"fit_intercept": BOOLEAN, "copy_X": BOOLEAN}
    _multi_output = True

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.random_state = random_state

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        alphas, y = read_alphas(self.alpha), _flat(y)
        if alphas.size == 1:
            return lsqcore.ridge(X, y, alphas.item(), **shared)
        if alphas.shape != y.shape[1:]:
            raise ValueError(f"alpha has {alphas.size} values, but y has shape {y.shape}")
        distinct, places = np.unique(alphas, return_inverse=True)
        return lsqcore.ridge(X, y, distinct, **shared)[places, np.arange(len(alphas))]


class RidgeCV(LinearRegressor):
    """A ridge whose alpha is chosen by cross-validation.

    Args:
        alphas: The candidates, or None for ones that span the data's singular values.
        fit_intercept: Whether to fit a constant term.
        scoring: As for `GridSearchCV`. It needs `cv`.
        cv: None for exact leave-one-out, at little more than the cost of one fit. Or else folds,
            as for `GridSearchCV`.
        alpha_per_target: Whether leave-one-out chooses for each target apart.
    """

    _options: ClassVar = {"fit_intercept": BOOLEAN, "alpha_per_target": BOOLEAN}
    _multi_output = True
    _least_rows = 2

    def __init__(
        self,
        alphas: ArrayLike | None = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.alpha_per_target = alpha_per_target

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        alphas = None if self.alphas is None else read_alphas(self.alphas, "alphas").reshape(-1)
        if self.cv is not None:
            return self._search(X, y, alphas, shared["weights"])
        if self.scoring is not None:
            raise ValueError("scoring needs cv: leave-one-out always uses the squared error")
        y = _flat(y)
        fit = lsqcore.ridge(X, y, "cv", alphas=alphas, **shared)
        # scikit-learn divides the weighted squares by the number of rows.
        weights = 1 if shared["weights"] is None else shared["weights"]
        scores = -fit.cv_errors * np.mean(weights, dtype=float)
        if y.ndim == 1 or self.alpha_per_target:
            self.alpha_, self.best_score_ = fit.alpha, np.nanmax(scores, axis=-1)
            return fit
        scores = scores.mean(axis=0)
        self.alpha_, self.best_score_ = fit.cv_alphas[0, np.nanargmax(scores)], np.nanmax(scores)
        agreed = (fit.alpha == self.alpha_).all()
        return fit if agreed else lsqcore.ridge(X, y, self.alpha_, **shared)

    def _search(self, X: Data, y: Data, alphas: Floats | None, weights: Data) -> Fit:
        if alphas is None or self.alpha_per_target:
            raise ValueError("alphas=None and alpha_per_target need leave-one-out: cv=None")
        ridge = Ridge(fit_intercept=self.fit_intercept)
        search = GridSearchCV(
            ridge,
            {"alpha": alphas},
            cv=_splitter(self.cv),
            scoring=self.scoring,
            error_score="raise",
        )
        search.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
        self.alpha_, self.best_score_ = search.best_params_["alpha"], search.best_score_
        return search.best_estimator_.result_


class ElasticNet(LinearRegressor):
    """Minimises |y - Xw|² / 2n + alpha (l1_ratio |w|₁ + (1 - l1_ratio) |w|² / 2).

    `tol` and `max_iter` are as for `lsqcore.elastic_net`, so by default the fit converges.
    `copy_X` and `random_state` have no effect.
    """

    _options: ClassVar = {"alpha": NON_NEGATIVE, "l1_ratio": number("[0, 1]"), **_NET_OPTIONS}
    _multi_output = True

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-6,
        copy_X: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.random_state = random_state

    n_iter_ = detail("n_iter", "The number of sweeps of coordinate descent.")

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        options: Any = {"l1_ratio": self.l1_ratio, "tol": self.tol, "max_iter": self.max_iter}
        fit = lsqcore.elastic_net(X, _flat(y), self.alpha, **options, **shared)
        return self._warn_unless_converged(fit, self.tol)


class Lasso(ElasticNet):
    """Minimises |y - Xw|² / 2n + alpha |w|₁: an `ElasticNet` with `l1_ratio=1`."""

    _options: ClassVar = {"alpha": NON_NEGATIVE, **_NET_OPTIONS}
    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-6,
        copy_X: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.random_state = random_state


class LassoCV(LinearRegressor):
    """A lasso whose alpha is chosen by cross-validation. It adds `alphas_` and `mse_path_`.

    Args:
        eps: The ratio of the smallest candidate to the largest, which zeroes every slope.
        alphas: The candidates, or how many. With this and `eps` at their defaults, smaller ones
            follow where they lower the error.
        cv: A number of consecutive folds (5 by default), which reads tall data only once. Or else
            a splitter, or pairs of training and test rows.

    The other options are as for `Lasso`, and `n_jobs` has no effect.
    """

    _options: ClassVar = {"eps": number("(0, 1]"), "n_jobs": JOBS, **_NET_OPTIONS}
    _least_rows = 2

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-6,
        copy_X: bool = True,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    alpha_ = detail("alpha", "The chosen penalty.")
    n_iter_ = detail("n_iter", "The number of sweeps of coordinate descent for it.")

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        options: Any = {"tol": self.tol, "max_iter": self.max_iter, **shared}
        is_default = is_integer(self.alphas) and (self.alphas, self.eps) == (100, 1e-3)
        alphas = None if is_default else self._candidates(X, y, shared)
        folds = _splitter(self.cv)
        if type(folds) is KFold and not folds.shuffle:  # tall data is then read only once
            folds = Partition(folds.n_splits, is_consecutive=True)
        fit = lsqcore.lasso(X, y, "cv", alphas=alphas, folds=folds, **options)
        self.alphas_, self.mse_path_ = fit.cv_alphas, fit.cv_fold_errors
        return self._warn_unless_converged(fit, self.tol)

    def _candidates(self, X: Data, y: Data, shared: dict[str, Any]) -> Floats:
        count: Any = self.alphas
        if not is_integer(count):
            return np.sort(read_alphas(self.alphas, "alphas").reshape(-1))[::-1]
        if not 1 <= count <= 100_000:
            raise ValueError(f"alphas must be 1 to 100,000 candidates, not {count}")
        return largest_lasso_alpha(X, y, **shared) * np.geomspace(1, self.eps, count)


class BayesianRidge(LinearRegressor):
    """The ridge whose penalty and noise maximise the evidence, by `lsqcore.bayesian_ridge`.

    Both precisions have flat priors, and need no starting values. Sample weights count
    observations, as they do in scikit-learn. `copy_X` has no effect.
    """

    _options: ClassVar = {"fit_intercept": BOOLEAN, "copy_X": BOOLEAN}
    _least_rows = 2

    def __init__(self, *, fit_intercept: bool = True, copy_X: bool = True) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        return bayesian_ridge_of_counts(X, y, **shared)

    def predict(self, X: Data, return_std: bool = False) -> Any:
        """The posterior mean; with `return_std`, also the standard deviation of a new point."""
        X, fit = self._prediction_data(X), self.result_
        mean = self._predict(X)
        if not return_std:
            return mean
        points = fit._model.read((X,))
        spread = fit._unit_noise * fit._model.leverage(fit._solution, points)
        return mean, points.arrange(np.hypot(spread, fit.residual_std))

    @property
    def alpha_(self) -> float:
        """The precision of the noise."""
        with np.errstate(divide="ignore", over="ignore"):
            return float(np.float64(self.result_.residual_std) ** -2)

    @property
    def lambda_(self) -> float | Floats:
        """The precision of the prior on `coef_`; one for each column, if their units are mixed."""
        factors = self.result_.penalty_factors
        return self.result_.alpha * self.alpha_ * (1.0 if (factors == 1).all() else factors)

    @property
    def sigma_(self) -> Floats:
        """The posterior covariance of `coef_`."""
        first = self._has_intercept()
        return self.result_.cov[first:, first:]
