"""The Bayesian ridge as a regressor."""

from typing import Any, ClassVar

import numpy as np

from lsqcore._penalties.adapted import fit_posterior
from lsqcore._penalties.bayes import Precisions
from lsqcore._results.fit import Fit
from lsqcore._types import Data, Floats
from lsqcore.estimators._options import BOOLEAN, NON_NEGATIVE, NONE, VERBOSE, integer
from lsqcore.estimators.linear._regressor import LinearRegressor


class BayesianRidge(LinearRegressor):
    """The ridge whose penalty and noise maximise the evidence, by `lsqcore.bayesian_ridge`.

    Sample weights count observations, as they do in scikit-learn.

    Args:
        alpha_1: The shape of a gamma prior on the noise's precision, which is flat by default.
        alpha_2: Its rate.
        lambda_1: The shape of a gamma prior on the precision of `coef_`. With this or `lambda_2`,
            all the columns share one precision, whatever their units.
        lambda_2: Its rate.
        compute_score: Whether to keep the log of the evidence, as the one entry of `scores_`.
        fit_intercept: Whether to fit a constant term.

    One search finds the greatest evidence without a start, so `max_iter`, `tol`, `alpha_init` and
    `lambda_init` have no effect. Nor have `copy_X` and `verbose`.

    Examples:
        >>> model = BayesianRidge().fit([[0], [1], [2], [3], [4]], [1.1, 2.9, 5.2, 6.8, 9])
        >>> mean, std = model.predict([[2]], return_std=True)
        >>> mean.round(1).tolist(), std.round(1).tolist()
        ([5.0], [0.2])
    """

    _options: ClassVar = {
        "max_iter": NONE | integer(1),
        **dict.fromkeys(("tol", "alpha_1", "alpha_2", "lambda_1", "lambda_2"), NON_NEGATIVE),
        **dict.fromkeys(("alpha_init", "lambda_init"), NONE | NON_NEGATIVE),
        **dict.fromkeys(("compute_score", "fit_intercept", "copy_X"), BOOLEAN),
        "verbose": VERBOSE,
    }
    _least_rows = 2

    def __init__(
        self,
        *,
        max_iter: int | None = None,
        tol: float = 1e-3,
        alpha_1: float = 0.0,
        alpha_2: float = 0.0,
        lambda_1: float = 0.0,
        lambda_2: float = 0.0,
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        compute_score: bool = False,
        fit_intercept: bool = True,
        copy_X: bool = True,
        verbose: bool = False,
    ) -> None:
        self.max_iter = max_iter
        self.tol = tol
        self.alpha_1 = alpha_1
        self.alpha_2 = alpha_2
        self.lambda_1 = lambda_1
        self.lambda_2 = lambda_2
        self.alpha_init = alpha_init
        self.lambda_init = lambda_init
        self.compute_score = compute_score
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.verbose = verbose

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        priors = Precisions((self.alpha_1, self.alpha_2), (self.lambda_1, self.lambda_2))
        self.result_ = fit_posterior(X, y, priors, **shared)
        if self.compute_score:
            self.scores_ = np.array([self._log_evidence()])
        return self.result_

    def _log_evidence(self) -> float:
        """With the gamma priors, and without any term for the intercept."""
        fit, noise, slopes = (
            self.result_,
            self.alpha_,
            np.broadcast_to(self.lambda_, self.coef_.shape),
        )
        scaling = fit._solution
        count = scaling.weight_sum / scaling.root_scale / scaling.root_scale
        volume = np.log(slopes).sum() + np.linalg.slogdet(self.sigma_)[1]
        misfit = noise * fit.rss + slopes @ self.coef_**2
        priors = self.alpha_1 * np.log(noise) - self.alpha_2 * noise
        priors += self.lambda_1 * np.log(slopes[0]) - self.lambda_2 * slopes[0]
        return float(priors + (volume + count * np.log(noise / (2 * np.pi)) - misfit) / 2)

    @property
    def n_iter_(self) -> int:
        """1, for the one search."""
        self._require_fitted()
        return 1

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
