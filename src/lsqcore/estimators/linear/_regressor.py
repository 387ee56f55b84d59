"""The base of the linear regressors: a Fit, seen through scikit-learn's attributes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import isnan
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lsqcore._errors import muted
from lsqcore._inputs.pairing import like_fitted
from lsqcore._results.fit import Fit
from lsqcore._types import Data, Floats
from lsqcore.estimators._base import Estimator, Regressor
from lsqcore.estimators.linear._data import read_features, read_target, read_weights

_ADVICE_FOR_FUNCTIONS = ". Pass missing='drop' to leave out such rows"


class LinearRegressor(Regressor, Estimator):
    """A subclass lists its `_options`, and writes `_solve`."""

    _takes_sparse: ClassVar[bool] = True
    _multi_output: ClassVar[bool] = False
    #: Whether a `y` of one column gives `coef_` and predictions as a vector would.
    _flattens: ClassVar[bool] = False
    _least_rows: ClassVar[int] = 1
    _has_column_y_ = False
    fit_intercept: bool
    result_: Fit

    def _solve(self, X: Data, y: Data, **shared: Any) -> Any:
        """The Fit. `shared` holds `intercept` and `weights`."""
        raise NotImplementedError

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was."""
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Data, y: Data, sample_weight: Data, **more: Any) -> Self:
        """`more` goes to `_solve`."""
        with self._fitting():
            for name in self._fitted_names():
                del self.__dict__[name]
            X, y, weights = self._training_data(X, y, sample_weight, True)
            if self._flattens and y.shape[1:] == (1,):
                y, self._has_column_y_ = y[:, 0], True
            intercept = bool(self.fit_intercept)
            self.result_ = self._solve(X, y, intercept=intercept, weights=weights, **more)
        return self

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        # scikit-learn takes collinear columns in silence, and has its own ConvergenceWarning.
        self._check_options()
        with self._all_or_nothing(), muted():
            try:
                yield
            except ValueError as error:
                if str(error).endswith(_ADVICE_FOR_FUNCTIONS):
                    error.args = (str(error).removesuffix(_ADVICE_FOR_FUNCTIONS),)
                raise

    def _training_data(
        self, X: Data, y: Data, sample_weight: Data, reset: bool
    ) -> tuple[Data, Data, Data]:
        y = read_target(self, y, self._multi_output)
        X = read_features(self, X, reset, self._takes_sparse, self._least_rows)
        return X, y, read_weights(sample_weight, len(y))

    def _warn_unless_converged(self, fit: Fit, tol: float) -> Fit:
        if tol > 0 and not np.all(fit.converged):
            message = f"{type(self).__name__} did not converge; raise max_iter, or leave it unset"
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        return fit

    def predict(self, X: Data) -> Floats:
        """The model's values at the rows of `X`."""
        return self._predict(self._prediction_data(X))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """R² of the predictions for `X`. The columns of a frame `y` are matched by name."""
        self._require_fitted()
        if isinstance(self.result_, Fit):
            (y,) = like_fitted(y, self.result_._model.schema)
        return super().score(X, y, sample_weight)

    def _prediction_data(self, X: Data) -> Data:
        self._require_fitted()
        return read_features(self, X, False, self._takes_sparse, needs_names=False)

    def _predict(self, X: Data) -> Floats:
        return without_nan(self.result_.predict(X))

    def _all_coefficients(self) -> Floats:
        return self.result_.coef

    @property
    def coef_(self) -> Floats:
        """The coefficients without the intercept: (features,) or (targets, features). Read-only."""
        self._require_fitted()
        return self._all_coefficients()[..., self._has_intercept() :]

    @property
    def intercept_(self) -> Any:
        """A number, or one for each target. It is 0 without `fit_intercept`."""
        self._require_fitted()
        if not self._has_intercept():
            return 0.0
        coef = self._all_coefficients()
        return coef[:1] if self._has_column_y_ else coef[..., 0][()]

    def _has_intercept(self) -> bool:
        return self.result_._model.has_intercept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        tags.target_tags.multi_output = self._multi_output
        return tags


def without_nan(predictions: Floats) -> Floats:
    """NaN anywhere in a row of X reaches its prediction, so X itself needs no search."""
    if isnan(predictions.min()) if type(predictions) is np.ndarray else np.isnan(predictions).any():
        raise ValueError(f"X contains NaN in row {np.argwhere(np.isnan(predictions))[0, 0]}")
    return predictions


def detail(name: str, description: str) -> Any:
    """A fitted attribute that is read from `result_`."""
    return property(lambda self: getattr(self.result_, name), doc=description)
