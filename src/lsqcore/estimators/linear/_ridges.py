"""Ridge regressors, on scikit-learn's objective."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV

import lsqcore
from lsqcore._penalties.adapted import fit_net, leave_one_out
from lsqcore._penalties.net import Net
from lsqcore._penalties.results import read_alphas
from lsqcore._results.fit import Fit
from lsqcore._types import Array, Data, Floats
from lsqcore.estimators._options import BOOLEAN, NON_NEGATIVE, NONE, Seed, integer, one_of
from lsqcore.estimators.linear._folds import CrossValidated
from lsqcore.estimators.linear._regressor import LinearRegressor

_POSITIVE_RIDGE = Net(l1_ratio=0.0, tol=1e-9, positive=True, is_summed=True)


class Ridge(LinearRegressor):
    """Minimises |y - Xw|² + alpha |w|², by `lsqcore.ridge`.

    Args:
        alpha: The penalty: a number, or one for each target.
        fit_intercept: Whether to fit a constant term.
        positive: Whether to keep `coef_` at or above zero.

    `solver`, `tol`, `max_iter`, `copy_X` and `random_state` have no effect: the fit is always the
    minimum, by the route that suits the data.

    Examples:
        >>> Ridge(2).fit([[-1], [0], [1]], [3, 5, 7]).coef_.round(9).tolist()
        [1.0]
    """

    _options: ClassVar = {
        "fit_intercept": BOOLEAN,
        "copy_X": BOOLEAN,
        "max_iter": NONE | integer(1),
        "tol": NON_NEGATIVE,
        "solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
        "positive": BOOLEAN,
    }
    _multi_output = _flattens = True

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    @property
    def n_iter_(self) -> Array:
        """For each target, 1 for a direct solve, or with `positive` the number of sweeps."""
        sweeps = getattr(self.result_, "n_iter", 1)
        return np.atleast_1d(np.maximum(sweeps, np.ones(self.result_.shape, int)))

    @property
    def solver_(self) -> str:
        """The `solver` that was asked for."""
        self._require_fitted()
        return self.solver

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        return _ridge(X, y, read_alphas(self.alpha), bool(self.positive), shared)


def _ridge(X: Data, y: Data, alphas: Floats, positive: bool, shared: dict[str, Any]) -> Fit:
    """With one alpha, or one for each target."""

    def solve(given: Floats) -> Fit:
        if positive:
            return fit_net(X, y, given, _POSITIVE_RIDGE, **shared)
        return lsqcore.ridge(X, y, given, **shared)

    if alphas.size == 1:
        return solve(alphas.reshape(()))
    if alphas.shape != y.shape[1:]:
        raise ValueError(f"alpha has {alphas.size} values, but y has shape {y.shape}")
    distinct, places = np.unique(alphas, return_inverse=True)
    return solve(distinct)[places, np.arange(len(alphas))]


class _Given(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer judge predictions that are already made."""

    def predict(self, X: Floats) -> Floats:
        return X

    decision_function = predict


class RidgeCV(CrossValidated):
    """A ridge whose alpha is chosen by cross-validation. It adds `alpha_` and `best_score_`.

    Args:
        alphas: The candidates, or None for ones that span the data's singular values.
        fit_intercept: Whether to fit a constant term.
        scoring: As for `GridSearchCV`. By default the squared error for leave-one-out, and R²
            for folds.
        cv: None for exact leave-one-out, at little more than the cost of one fit. Or else folds,
            as for `GridSearchCV`.
        gcv_mode: Has no effect.
        store_cv_results: Whether to keep each row's weighted squared leave-one-out error, or with
            `scoring` its prediction, in `cv_results_`: (rows, alphas) or (rows, targets, alphas).
        alpha_per_target: Whether leave-one-out chooses for each target apart.

    Examples:
        >>> float(RidgeCV([0.1, 10]).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_)
        0.1
    """

    _options: ClassVar = {
        "fit_intercept": BOOLEAN,
        "gcv_mode": one_of(None, "auto", "svd", "eigen"),
        "store_cv_results": BOOLEAN,
        "alpha_per_target": BOOLEAN,
    }
    _multi_output = _flattens = True
    alpha_: Any

    def __init__(
        self,
        alphas: ArrayLike | None = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        for_split = shared.pop("for_split")
        alphas = None if self.alphas is None else read_alphas(self.alphas, "alphas").reshape(-1)
        if self.cv is not None:
            return self._search(X, y, alphas, shared["weights"], for_split)
        if self.scoring is not None or self.store_cv_results:
            self._choose(*self._score_rows(X, np.asanyarray(y), alphas, shared))
            return _ridge(X, y, np.asarray(self.alpha_), False, shared)
        fit = lsqcore.ridge(X, y, "cv", alphas=alphas, **shared)
        # scikit-learn divides the weighted squares by the number of rows.
        weights = 1 if shared["weights"] is None else shared["weights"]
        scores = -fit.cv_errors * np.mean(weights, dtype=float)
        if len(y.shape) == 1 or self.alpha_per_target:
            self.alpha_, self.best_score_ = fit.alpha, np.nanmax(scores, axis=-1)
            return fit
        self._choose(fit.cv_alphas[0], scores.mean(axis=0))
        agreed = (fit.alpha == self.alpha_).all()
        return fit if agreed else lsqcore.ridge(X, y, self.alpha_, **shared)

    def _choose(self, alphas: Floats, scores: Floats) -> None:
        """From scores of (alphas,) or (targets, alphas)."""
        self.alpha_ = alphas[np.where(np.isnan(scores), -np.inf, scores).argmax(axis=-1)]
        self.best_score_ = np.fmax.reduce(scores, axis=-1)

    def _score_rows(
        self, X: Data, y: Data, alphas: Floats | None, shared: dict[str, Any]
    ) -> tuple[Floats, Floats]:
        """The alphas and their scores, from each row's leave-one-out prediction."""
        alphas, errors = leave_one_out(X, y, alphas, **shared)
        is_apart, weights = self.alpha_per_target and y.ndim == 2, shared["weights"]
        if self.scoring is None:
            results = np.square(errors, out=errors)
            scores = -results.mean(axis=0 if is_apart else (0, 1))
        else:
            observed = np.asarray(y, float).reshape(errors.shape[:2])
            roots = _roots(X, y, weights).reshape(observed.shape)
            results = observed[..., None] - np.divide(errors, roots[..., None], out=errors)
            scorer = check_scoring(self, self.scoring)

            def score(targets: Any) -> list[float]:
                rows = np.isfinite(roots[:, targets]).reshape(len(roots), -1).all(axis=1)
                own = None if np.ndim(weights) == 0 else np.asarray(weights)[rows]
                more = {} if own is None else {"sample_weight": own}
                truth, predictions = observed[rows, targets], results[rows, targets].T
                return [scorer(_Given(), part.T, truth, **more) for part in predictions]

            together = 0 if y.ndim == 1 else slice(None)
            scores = np.array([*map(score, range(y.shape[1]))] if is_apart else score(together))
        if self.store_cv_results:
            self.cv_results_ = results if y.ndim == 2 or self._has_column_y_ else results[:, 0]
        return alphas, scores

    def _search(
        self, X: Data, y: Data, alphas: Floats | None, weights: Data, for_split: dict[str, Any]
    ) -> Fit:
        if alphas is None:
            raise ValueError("alphas=None needs leave-one-out: cv=None")
        for name in "store_cv_results", "alpha_per_target":
            if getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible")
        ridge, folds, more = Ridge(fit_intercept=self.fit_intercept), self._splitter(), {}
        scorer = check_scoring(ridge, self.scoring)
        folds = list(folds.split(X, y, **for_split)) if for_split else folds
        search = GridSearchCV(
            ridge, {"alpha": alphas}, cv=folds, scoring=scorer, error_score="raise"
        )
        if weights is not None:
            more["sample_weight"] = np.full(len(y), weights) if np.isscalar(weights) else weights
        with config_context(enable_metadata_routing=False):  # the weights then reach the scorer
            search.fit(X, y, **more)
        self.alpha_, self.best_score_ = search.best_params_["alpha"], search.best_score_
        return search.best_estimator_.result_


def _roots(X: Data, y: Data, weights: Data) -> Floats:
    """The root of each value's weight, as (rows, targets). It is NaN where that is left out."""
    roots = np.sqrt(np.ma.filled(1.0 if weights is None else weights, 0), dtype=float)
    roots = np.where(np.ma.getmaskarray(y).reshape(len(y), -1), 0, roots.reshape(-1, 1))
    if np.ma.is_masked(X):
        roots[X.mask.any(axis=1)] = 0
    return np.where(roots > 0, roots, np.nan)
