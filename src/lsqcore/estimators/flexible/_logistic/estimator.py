"""The LogisticRegression estimator."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from lsqcore._errors import warn
from lsqcore._limits import check_columns
from lsqcore._types import Floats
from lsqcore.estimators._options import (
    BOOLEAN,
    NON_NEGATIVE,
    VERBOSE,
    Allowed,
    Seed,
    integer,
    number,
    one_of,
)
from lsqcore.estimators.flexible._base import FlexibleEstimator, stored_array
from lsqcore.estimators.flexible._logistic.likelihood import log_odds, probabilities
from lsqcore.estimators.flexible._logistic.newton import (
    Objective,
    minimise,
    minimise_wide,
    typical_rows,
)


class LogisticRegression(ClassifierMixin, FlexibleEstimator):  # type: ignore[misc]
    """Logistic regression of two classes, with scikit-learn's objective and options.

    It minimises `C * sum(weight * log_loss) + |coef|² / 2`; `C=np.inf` has no penalty. The fit
    stops once a Newton step would lower that by less than `tol**2` of itself, so unscaled columns
    need no care. It draws nothing at random, whatever `random_state` is.

    Attributes
    ----------
    coef_, intercept_ : of the log-odds of `classes_[1]`, with shapes (1, features) and (1,).
    n_iter_ : the number of steps, with shape (1,).
    """

    _options: ClassVar = {
        "penalty": one_of("l2", None),
        "C": number("(0, inf]"),
        "l1_ratio": number("[0, 0]"),
        "tol": NON_NEGATIVE,
        "fit_intercept": BOOLEAN,
        "class_weight": one_of(None, "balanced") | Allowed("a dict", lambda v: isinstance(v, dict)),
        "max_iter": integer(0),
        "verbose": VERBOSE,
    }

    def __init__(
        self,
        penalty: str | None = "l2",
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: Seed = None,
        max_iter: int = 100,
        verbose: int = 0,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose

    def _fit(self, X: NDArray[Any], y: NDArray[Any], weight: Floats | None) -> None:
        check_columns(*X.shape)
        if self.random_state is not None:
            check_random_state(self.random_state)
        self.classes_, positive = _two_classes(y)
        if self.class_weight is not None:
            by_class = compute_class_weight(
                self.class_weight, classes=self.classes_, y=y, sample_weight=weight
            )
            weight = by_class[positive] * (1 if weight is None else weight)
        if weight is None:
            totals = np.array([len(y) - np.count_nonzero(positive), np.count_nonzero(positive)])
        else:
            totals = np.bincount(positive, weight, minlength=2)
        if not (totals.min() > 0 and np.isfinite(totals).all()):
            raise ValueError(f"each class needs a positive, finite total weight, not {totals}")

        centre, level = np.zeros(X.shape[1]), 0.0
        if self.fit_intercept:
            centre = np.median(X[typical_rows(len(X), weight)], axis=0).astype(np.float64)
            level = math.log(totals[1]) - math.log(totals[0])
        penalty = 0.0 if self.penalty is None else 1 / self.C
        objective = Objective(X, positive, weight, penalty, bool(self.fit_intercept), centre)
        start = np.append(level, np.zeros(X.shape[1]))
        solve = minimise if X.shape[1] <= len(X) else minimise_wide
        result = solve(objective, start, min(self.tol, 1), self.max_iter, bool(self.verbose))
        self.coef_ = result.coef[None, 1:]
        self.intercept_ = np.array([result.coef[0] - np.sum(centre * result.coef[1:])])
        self.n_iter_ = np.array([result.n_iter], np.int32)
        if not result.converged:
            hint = "raise max_iter" if penalty else "separable classes need a finite C"
            warn(f"no convergence after {result.n_iter} steps: {hint}", ConvergenceWarning)

    def _line(self) -> tuple[Floats, Floats]:
        coef = stored_array("coef_", self.coef_, (1, self.n_features_in_))
        return coef[0], stored_array("intercept_", self.intercept_, (1,))

    def _check_model(self) -> None:
        self._line()
        if np.shape(self.classes_) != (2,):
            raise ValueError("classes_ must hold two classes")

    def decision_function(self, X: ArrayLike) -> Floats:
        """The log-odds of `classes_[1]`."""
        matrix = self._prediction_data(X)
        slopes, intercept = self._line()
        return log_odds(matrix, np.append(intercept, slopes))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likelier class of each row."""
        positive = self.decision_function(X) > 0
        return self.classes_.take(positive.view(np.uint8))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each of `classes_`."""
        return probabilities(self.decision_function(X))

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """The logarithm of `predict_proba`, which does not underflow."""
        return log_expit(self.decision_function(X)[:, None] * [-1, 1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _two_classes(y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """The sorted labels, and which rows have the second. It needs no sort of all the rows."""
    differs = y != y[0]
    others = y[differs.argmax()]
    if np.count_nonzero(y == others) != np.count_nonzero(differs) > 0:
        check_classification_targets(y)
        raise ValueError(
            f"Only binary classification is supported: y has {len(np.unique(y))} classes"
        )
    labels = y[[0, differs.argmax()]]
    if y.dtype.kind not in "biu":
        check_classification_targets(labels)
    if not differs.any():
        raise ValueError(f"y has only one class: {y[0]}")
    return np.sort(labels), (differs if y[0] < others else ~differs).view(np.uint8)
