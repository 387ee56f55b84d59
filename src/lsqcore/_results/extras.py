"""The attributes that only some kinds of fit have. On the others, `hasattr` is False."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lsqcore._results.statistics import Statistics
from lsqcore._storage import read_only
from lsqcore._types import Array, Count, Flags, Floats, Number


def _present(value: Any) -> Any:
    if value is None:
        raise AttributeError
    return read_only(value)


class Extras(Statistics):
    @property
    def n_iter(self) -> Count:
        """The number of steps of an iterative fit."""
        return _present(self._solution.details.n_iter)

    @property
    def converged(self) -> bool | Flags:
        """Whether those steps settled."""
        return _present(self._solution.details.converged)

    @property
    def history(self) -> Floats:
        """The cost at each step."""
        return _present(self._solution.details.history)

    @property
    def learning_rate(self) -> float:
        """The step size that gradient descent used."""
        return _present(self._solution.details.learning_rate)

    @property
    def traced(self) -> bool:
        """Whether a curve's model was traced, which gives exact derivatives."""
        return _present(self._solution.details.traced)

    @property
    def scale(self) -> Number:
        """A robust fit's estimate of the noise."""
        return _present(self._solution.details.scale)

    @property
    def weights(self) -> Floats:
        """Each point's robust weight from 0 to 1, laid out like the fitted `y`."""
        found = self._solution
        if found.details.row_weights is not None:
            return _present(found.details.row_weights)
        weights = _present(found.details.weights)
        has_samples = self.shape and weights.ndim > len(self.shape)
        return np.moveaxis(weights, -1, found.axis) if has_samples else weights

    @property
    def lags(self) -> Count:
        """The lags that cov="hac" used."""
        return _present(self._solution.details.lags)

    @property
    def n_clusters(self) -> Array:
        """The number of clusters in each column of `clusters`."""
        return _present(self._solution.details.n_clusters)

    @property
    def first_stage_f(self) -> Floats:
        """For each endogenous term of `fit_iv`, the F statistic of the instruments."""
        return _present(self._solution.details.first_stage_f)

    @property
    def within_r2(self) -> Number:
        """The share that the slopes explain of the variation that absorbed effects leave."""
        return _present(self._solution.details.within_r2)

    @property
    def effects(self) -> Mapping[str, Mapping[Any, float]]:
        """For each column of `absorb`, the effect of each label. Of many fits, ask one member."""
        effects = _present(self._solution.effects)
        if self.shape:
            raise ValueError("each member has its own labels, so ask one for its effects: fits[i]")
        return effects.by_label if effects else {}

    @property
    def alpha(self) -> Number:
        """The strength of the penalty, as given or as chosen."""
        return _present(self._solution.details.alpha)

    @property
    def penalty_factors(self) -> Floats:
        """Each slope's penalty over `alpha` in a Bayesian ridge: 1, unless units are mixed."""
        return _present(self._solution.details.penalty_factors)

    @property
    def cv_alphas(self) -> Floats:
        """The candidates that alpha="cv" tried."""
        return _present(self._solution.details.cv_alphas)

    @property
    def cv_errors(self) -> Floats:
        """The mean squared error of each of them on rows that were held out."""
        return _present(self._solution.details.cv_errors)

    @property
    def cv_fold_errors(self) -> Floats:
        """The same for each fold."""
        return _present(self._solution.details.cv_fold_errors)

    @property
    def degrees(self) -> Array:
        """The degrees that deg="auto" tried."""
        return _present(self._solution.details.degrees)

    @property
    def train_error(self) -> Floats:
        """The root mean square residual of each of them."""
        return _present(self._solution.details.train_error)

    @property
    def validation_error(self) -> Floats:
        """The same, with each point predicted from the others."""
        return _present(self._solution.details.validation_error)
