"""MLPRegressor and MLPClassifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import r2_score
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from lsqcore._types import Floats
from lsqcore.estimators._base import Regressor
from lsqcore.estimators.flexible._neural.perceptron import Perceptron


class MLPRegressor(Regressor, Perceptron):
    """A multi-layer perceptron for the squared error, with scikit-learn's options.

    Args:
        hidden_layer_sizes: The width of each hidden layer.
        activation: "relu", "logistic", "tanh" or "identity".
        solver: "adam", "sgd" or "lbfgs".
        alpha: The L2 penalty on the weights.
        batch_size: The rows in each step. "auto" is at most 200.
        learning_rate: SGD's schedule: "constant", "invscaling" (by `power_t`) or "adaptive".
        learning_rate_init: The first step size.
        max_iter: The most epochs. `max_fun` also limits the evaluations of "lbfgs".
        shuffle: Whether each epoch takes the rows in a new order.
        random_state: Fixes the start and the batches, to those that scikit-learn draws.
        n_iter_no_change: Stop after so many epochs that gain less than `tol`.
        early_stopping: Whether to judge that on a held-out `validation_fraction` of the rows.
        momentum: SGD's. It is Nesterov's if `nesterovs_momentum`.
        beta_1: With `beta_2` and `epsilon`, Adam's constants.
        warm_start: Whether `fit` goes on from the last weights.
        verbose: Whether to print progress.

    Attributes:
        coefs_: Each layer's weights, of shape (inputs, outputs). `intercepts_` has the biases.
        loss_curve_: The training loss of each epoch. `loss_` is the last, `best_loss_` the least.
        validation_scores_: R² on the held-out rows. `best_validation_score_` is the highest.
        n_iter_: The epochs of the last call.
        t_: The rows seen in all.

    Examples:
        >>> X = np.linspace(-1, 1, 50)[:, None]
        >>> network = MLPRegressor((8,), "tanh", solver="lbfgs", tol=1e-3, random_state=0)
        >>> bool(network.fit(X, X[:, 0] ** 2).score(X, X[:, 0] ** 2) > 0.95)
        True
    """

    def _encode(self, y: NDArray[Any], classes: ArrayLike | None) -> tuple[Floats, str]:
        return y.reshape(len(y), -1), "identity"

    def _agreement(self, targets: Floats, outputs: Floats, weight: Floats | None) -> float:
        self._refuse_divergence(outputs.sum())
        return float(r2_score(targets, outputs, sample_weight=weight))

    @available_if(Perceptron._can_fit_in_parts)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one more epoch, on these rows."""
        return self._partial_fit(X, y, sample_weight, None)

    def predict(self, X: ArrayLike) -> Floats:
        """The outputs for each row: a vector if there is one."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class MLPClassifier(ClassifierMixin, Perceptron):  # type: ignore[misc]
    """A multi-layer perceptron for the log loss, with the arguments of `MLPRegressor`.

    `y` holds class labels, or a column of 0 and 1 for each of several labels. The attributes are
    `classes_` and those of `MLPRegressor`, with accuracy as the held-out score.

    Examples:
        >>> network = MLPClassifier((8,), solver="lbfgs", random_state=0)
        >>> network.fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"]).predict([[3]]).tolist()
        ['yes']
    """

    classes_: NDArray[Any]

    def _encode(self, y: NDArray[Any], classes: ArrayLike | None) -> tuple[Floats, str]:
        check_classification_targets(y)
        multilabel = y.ndim == 2 and y.shape[1] > 1
        if multilabel:
            if not np.isin(y, (0, 1)).all():
                raise ValueError("a y of several columns must hold only 0 and 1")
            found = np.arange(y.shape[1])
        else:
            y = column_or_1d(y, warn=True)
            found = np.unique(y)
        if not hasattr(self, "classes_"):
            self.classes_ = found if classes is None else np.unique(classes)
            self._multilabel_ = multilabel
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes must be {self.classes_}, as in the first call")
        if multilabel != self._multilabel_ or not np.isin(found, self.classes_).all():
            raise ValueError(f"y has the classes {found}, but the model has {self.classes_}")
        if multilabel:
            return np.ascontiguousarray(y, np.float64), "logistic"
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class: {self.classes_[0]}")
        if len(self.classes_) == 2:
            return (y[:, None] == self.classes_[1:]).astype(np.float64), "logistic"
        return (y[:, None] == self.classes_).astype(np.float64), "softmax"

    def _decide(self, outputs: Floats) -> NDArray[np.intp]:
        if self.out_activation_ == "softmax":
            return outputs.argmax(axis=1)[:, None]
        return (outputs > 0.5).astype(np.intp)

    def _agreement(self, targets: Floats, outputs: Floats, weight: Floats | None) -> float:
        right = (self._decide(targets) == self._decide(outputs)).all(axis=1)
        return float(np.average(right, weights=weight))

    def _check_model(self) -> None:
        super()._check_model()
        if np.shape(self.classes_) != (max(self.n_outputs_, 2),):
            raise ValueError("classes_ does not match the outputs")

    @available_if(Perceptron._can_fit_in_parts)  # type: ignore[untyped-decorator]
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Train for one more epoch, on these rows. The first call needs all the `classes`."""
        if classes is None and not hasattr(self, "classes_"):
            raise ValueError("classes must be passed on the first call to partial_fit")
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest class of each row, or 0 and 1 for each label."""
        decisions = self._decide(self._outputs(X))
        return decisions if self._multilabel_ else self.classes_[decisions[:, 0]]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each of `classes_`."""
        outputs = self._outputs(X)
        return np.hstack([1 - outputs, outputs]) if self.n_outputs_ == 1 else outputs

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
