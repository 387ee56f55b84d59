"""The LogisticRegression estimator."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from scipy.special import log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from lsqcore._core.robust.families import Family
from lsqcore._core.robust.losses import Loss
from lsqcore._core.runtime import lapack
from lsqcore._design.models import Columns, array_model
from lsqcore._errors import warn
from lsqcore._inputs.schema import Schema
from lsqcore._limits import check_columns
from lsqcore._results.fit import Fit
from lsqcore._results.solution import Solution
from lsqcore._types import Flags, Floats
from lsqcore.estimators._options import (
    BOOLEAN,
    JOBS,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    VERBOSE,
    Allowed,
    Seed,
    integer,
    number,
    one_of,
)
from lsqcore.estimators.flexible._base import FlexibleEstimator, stored_array
from lsqcore.estimators.flexible._blas import one_blas_thread
from lsqcore.estimators.flexible._logistic.binomial import fit_binomial, solution_of
from lsqcore.estimators.flexible._logistic.likelihood import log_odds, probabilities
from lsqcore.estimators.flexible._logistic.selection import ProximalNewton
from lsqcore.estimators.flexible._logistic.softmax import Newton, Objective, head_start

#: From this many columns, a triangle costs as much as many gradients.
_WIDE = 48
#: A triangle of fewer products is so cheap that it is made even within the tolerance.
_DEAR_TRIANGLE = 3e7
#: The score of a class that cannot occur.
_NEVER = -1e30


class _Found(NamedTuple):
    #: The intercepts and then the slopes, with a column for each class that has scores.
    coef: Floats
    n_iter: int
    converged: bool
    solution: Solution | None = None


class LogisticRegression(ClassifierMixin, FlexibleEstimator):  # type: ignore[misc]
    """Logistic regression, with scikit-learn's objective and options.

    It minimises `C * sum(weight * log_loss) + l1_ratio |coef|₁ + (1 - l1_ratio) |coef|² / 2`.
    `C=np.inf` has no penalty. The fit stops once a Newton step would lower that by less than
    `tol**2` of itself, so unscaled columns need no care. It draws nothing at random, and chooses
    its own algorithm: `solver`, `dual`, `intercept_scaling`, `n_jobs` and `random_state` change
    nothing.

    Args:
        penalty: None for no penalty whatever `C` is, or "l1" for an `l1_ratio` of 1. "l2" and
            "elasticnet" leave it to `l1_ratio`.
        C: The inverse of the penalty's strength.
        l1_ratio: The lasso's share of the penalty, which sets weak slopes to zero.
        tol: See above.
        fit_intercept: Whether each class's score has a constant, which is not penalised.
        class_weight: A weight for each label, or "balanced" to give the classes equal totals.
        max_iter: The most Newton steps, after which it warns.
        verbose: Whether to print when the fit starts, and how it ended.
        warm_start: Whether to start from the last fit's coefficients, if they suit this data.

    Attributes:
        coef_: A row of slopes for each class, or for two classes one, of the second's log-odds.
        intercept_: The constant of each of those rows.
        n_iter_: The number of steps, with shape (1,).
        result_: For two classes, the binomial `Fit`. It has errors if X is dense and `C=np.inf`.

    Raises:
        ValueError: From `fit`, for an invalid option, a value that is not finite, or one class.

    Examples:
        >>> X, counts = [[0], [0], [1], [1]], [3, 1, 1, 3]
        >>> model = LogisticRegression(C=np.inf).fit(X, list("abab"), counts)
        >>> model.predict_proba([[1]]).round(6).tolist()
        [[0.25, 0.75]]
    """

    _options: ClassVar = {
        "penalty": one_of("l2", "l1", "elasticnet", None),
        "C": number("(0, inf]"),
        "l1_ratio": number("[0, 1]") | NONE,
        "dual": BOOLEAN,
        "intercept_scaling": POSITIVE,
        "solver": one_of("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"),
        "warm_start": BOOLEAN,
        "n_jobs": JOBS,
        "tol": NON_NEGATIVE,
        "fit_intercept": BOOLEAN,
        "class_weight": one_of(None, "balanced") | Allowed("a dict", lambda v: isinstance(v, dict)),
        "max_iter": integer(0),
        "verbose": VERBOSE,
    }
    _takes_sparse: ClassVar = True
    coef_: Floats
    intercept_: Floats

    def __init__(
        self,
        penalty: str | None = "l2",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: Seed = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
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
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.solver = solver
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @property
    def _penalty(self) -> float:
        return 0.0 if self.penalty is None else 1 / self.C

    @property
    def _l1(self) -> float:
        """The lasso's part of the penalty."""
        return self._penalty * (1 if self.penalty == "l1" else self.l1_ratio or 0)

    def _resumes(self) -> bool:
        return bool(self.warm_start)

    def _fit(self, X: Any, y: NDArray[Any], weight: Floats | None) -> None:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("penalty='elasticnet' needs an l1_ratio")
        if not issparse(X):
            check_columns(*X.shape)
        if self.random_state is not None:
            check_random_state(self.random_state)
        start = np.vstack([self.intercept_, self.coef_.T]) if hasattr(self, "coef_") else None
        self.__dict__.pop("result_", None)
        self.classes_, codes = _classes(y)
        if self.class_weight is not None:
            by_class = compute_class_weight(
                self.class_weight, classes=self.classes_, y=y, sample_weight=weight
            )
            weight = by_class[codes] * (1 if weight is None else weight)
        if weight is not None:
            totals = np.bincount(codes, weight)
            if self.fit_intercept and 2 <= np.count_nonzero(totals) < len(totals):
                return self._fit_classes(X, codes, weight, totals > 0)
            if not (totals.min() > 0 and np.isfinite(totals).all()):
                raise ValueError(f"each class needs a positive, finite total weight, not {totals}")
        if self.verbose:
            print(f"fitting {len(self.classes_)} classes on {X.shape[0]:,} rows", flush=True)
        with one_blas_thread(), np.errstate(all="ignore"):
            found = self._minimise(X, codes, weight, start)
            self.intercept_, self.coef_ = found.coef[0].copy(), found.coef[1:].T.copy()
            if len(self.classes_) == 2:
                self.result_ = self._result(found, X, codes, weight)
        self.n_iter_ = np.array([found.n_iter], np.int32)
        if self.verbose:
            print(f"{found.n_iter} steps; converged: {found.converged}", flush=True)
        if not found.converged:
            hint = "raise max_iter" if self._penalty else "separable classes need a finite C"
            warn(f"no convergence after {found.n_iter} steps: {hint}", ConvergenceWarning)

    def _fit_classes(self, X: Any, codes: NDArray[Any], weight: Floats, present: Flags) -> None:
        """Where some classes have no weight, as in a bootstrap sample, they get no probability."""
        rows, is_pair = present[codes], np.count_nonzero(present) == 2
        # Two scores share their log-odds equally, which halves the penalty on their squares.
        others = clone(self).set_params(class_weight=None)
        if is_pair and (total := (self._penalty + self._l1) / 2):
            others.set_params(C=1 / total, l1_ratio=self._l1 / total)
        others.fit((X.tocsr() if issparse(X) else X)[rows], codes[rows], weight[rows])
        found = np.column_stack([others.intercept_, others.coef_])
        lines = np.zeros((len(present), found.shape[1]))
        lines[present], lines[~present, 0] = found * [[-0.5], [0.5]] if is_pair else found, _NEVER
        self.intercept_, self.coef_ = lines[:, 0].copy(), lines[:, 1:].copy()
        self.n_iter_ = others.n_iter_

    def _minimise(
        self, X: Any, codes: NDArray[Any], weight: Floats | None, start: Floats | None
    ) -> _Found:
        (n, p), tol, intercept = X.shape, min(self.tol, 1), bool(self.fit_intercept)
        has_triangle = len(self.classes_) == 2 and not issparse(X)
        is_plain = start is None and not self._l1
        if has_triangle and p < min(_WIDE, n + 1) and self.max_iter and is_plain:
            return self._by_triangles(X, codes, weight, None)
        objective = Objective(X, codes, weight, self._penalty - self._l1, intercept)
        if start is not None:
            objective.offer_start(start)
        found = _Found(objective.start, 0, False)
        if p >= _WIDE and self.max_iter and not self._l1:
            coef, is_done = head_start(objective, tol)
            found = _Found(coef, 1, is_done and (issparse(X) or n * p * p > _DEAR_TRIANGLE))
        if self.max_iter and not found.converged:
            if self._l1:
                found = self._by_steps(ProximalNewton(objective, self._l1))
            elif p > n and not issparse(X):  # the slopes lie in the span of the rows
                span, r = lapack.qr((X - objective.centre).T)
                within = np.vstack([found.coef[0], span.T @ found.coef[1:]])
                found = self._minimise(r.T, codes, weight, None if start is None else within)
                found = _Found(np.vstack([found.coef[0], span @ found.coef[1:]]), *found[1:3])
            elif has_triangle:
                return self._by_triangles(X, codes, weight, objective.scores(found.coef)[:, 0])
            else:
                found = self._by_steps(Newton(objective, found.coef))
        levels = found.coef[0] - objective.centre @ found.coef[1:]
        return found._replace(coef=np.vstack([levels, found.coef[1:]]))

    def _by_steps(self, newton: Newton) -> _Found:
        converged = newton.settle(min(self.tol, 1), self.max_iter)
        return _Found(newton.coef, newton.n_solves, converged)

    def _by_triangles(
        self, X: NDArray[Any], codes: NDArray[Any], weight: Floats | None, odds: Floats | None
    ) -> _Found:
        family, intercept = Family(Loss.BINOMIAL, codes.astype(float), weight), self.fit_intercept
        settings = self._penalty, min(self.tol, 1), self.max_iter
        found = fit_binomial(X, family, bool(intercept), *settings, odds)
        coef = found.coef if intercept else np.append(0, found.coef)
        return _Found(coef[:, None], found.details.n_iter, found.details.converged, found)

    def _result(self, found: _Found, X: Any, codes: NDArray[Any], weight: Floats | None) -> Fit:
        intercept, solution = bool(self.fit_intercept), found.solution
        if solution is None:
            family = Family(Loss.BINOMIAL, codes.astype(float), weight)
            solution = solution_of(
                found.coef[1 - intercept :, 0], family, self._scores(X), intercept
            )
        model = array_model(X.shape[1], intercept)
        if (names := getattr(self, "feature_names_in_", None)) is not None:
            model = Columns(Schema(tuple(names), {}, by_name=True), intercept)
        return Fit(model, solution.adding(n_iter=found.n_iter, converged=found.converged))

    def _lines(self) -> tuple[Floats, Floats]:
        count = 1 if len(self.classes_) == 2 else len(self.classes_)
        coef = stored_array("coef_", self.coef_, (count, self.n_features_in_))
        return coef, stored_array("intercept_", self.intercept_, (count,))

    def _check_model(self) -> None:
        if np.ndim(self.classes_) != 1 or len(self.classes_) < 2:
            raise ValueError("classes_ must hold two classes or more")
        self._lines()

    def _scores(self, X: Any) -> Floats:
        slopes, intercepts = self._lines()
        if len(slopes) > 1:
            return X @ slopes.T + intercepts
        return (
            X @ slopes[0] + intercepts
            if issparse(X)
            else log_odds(X, np.append(intercepts, slopes))
        )

    def decision_function(self, X: ArrayLike) -> Floats:
        """Each class's score; for two classes, the log-odds of `classes_[1]`."""
        return self._scores(self._prediction_data(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest class of each row."""
        scores = self.decision_function(X)
        return self.classes_.take(
            (scores > 0).view(np.uint8) if scores.ndim == 1 else scores.argmax(1)
        )

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each of `classes_`."""
        scores = self.decision_function(X)
        return probabilities(scores) if scores.ndim == 1 else softmax(scores, axis=1)

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """The logarithm of `predict_proba`, which does not underflow."""
        scores = self.decision_function(X)
        return log_expit(scores[:, None] * [-1, 1]) if scores.ndim == 1 else log_softmax(scores, 1)


def _classes(y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The sorted labels, and each row's place among them. Two need no sort of all the rows."""
    differs = y != y[0]
    others = y[differs.argmax()]
    if np.count_nonzero(y == others) != np.count_nonzero(differs) > 0:
        check_classification_targets(y)
        return np.unique(y, return_inverse=True)
    labels = y[[0, differs.argmax()]]
    if y.dtype.kind not in "biu":
        check_classification_targets(labels)
    if not differs.any():
        raise ValueError(f"y has only one class: {y[0]}")
    return np.sort(labels), (differs if y[0] < others else ~differs).view(np.uint8)
