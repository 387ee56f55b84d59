"""What the regressor and the classifier share: options, the start, and the course of training."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from lsqcore._errors import warn
from lsqcore._types import Floats
from lsqcore.estimators._options import (
    BOOLEAN,
    NON_NEGATIVE,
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
from lsqcore.estimators.flexible._neural.network import ACTIVATIONS, Network, Trainer

_WIDTH = integer(1)
_WIDTHS = Allowed(
    "a sequence of them",
    lambda v: isinstance(v, Sequence | np.ndarray) and all(map(_WIDTH.accepts, v)),
)
#: 8 GB for each copy of them, of which training needs several.
MOST_PARAMETERS = 10**9


def pack(network: Network, packed: Floats, name: str, arrays: Sequence[ArrayLike]) -> None:
    """Copy each layer's weights, then each one's biases, into the network's layout."""
    for view, array in zip(network.views(packed), arrays, strict=True):
        view[...] = stored_array(name, array, view.shape)


def unpack(network: Network, packed: Floats) -> list[Floats]:
    return [view.copy() for view in network.views(packed)]


class Perceptron(FlexibleEstimator):
    _multi_output: ClassVar[bool] = True
    _options: ClassVar = {
        "hidden_layer_sizes": _WIDTH | _WIDTHS,
        "activation": one_of(*ACTIVATIONS),
        "solver": one_of("adam", "sgd", "lbfgs"),
        "alpha": NON_NEGATIVE,
        "batch_size": one_of("auto") | integer(1),
        "learning_rate": one_of("constant", "invscaling", "adaptive"),
        "learning_rate_init": POSITIVE,
        "power_t": NON_NEGATIVE,
        "max_iter": integer(1),
        "shuffle": BOOLEAN,
        "tol": NON_NEGATIVE,
        "verbose": VERBOSE,
        "warm_start": BOOLEAN,
        "momentum": number("[0, 1]"),
        "nesterovs_momentum": BOOLEAN,
        "early_stopping": BOOLEAN,
        "validation_fraction": number("[0, 1)"),
        "beta_1": number("[0, 1)"),
        "beta_2": number("[0, 1)"),
        "epsilon": POSITIVE,
        "n_iter_no_change": integer(1) | number("[inf, inf]"),
        "max_fun": integer(1),
    }
    coefs_: list[Floats]
    intercepts_: list[Floats]
    _n_steps_: int

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Seed = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun

    def _encode(self, y: NDArray[Any], classes: ArrayLike | None) -> tuple[Floats, str]:
        """The targets as a matrix, and the output activation that suits them."""
        raise NotImplementedError

    def _agreement(self, targets: Floats, outputs: Floats, weight: Floats | None) -> float:
        """The score of early stopping."""
        raise NotImplementedError

    def _resumes(self) -> bool:
        return bool(self.warm_start)

    def _can_fit_in_parts(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs solver='adam' or 'sgd'")
        return True

    def _partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, classes: ArrayLike | None
    ) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        with self._all_or_nothing():
            self._fit(*self._training_data(X, y, sample_weight), classes=classes, one_epoch=True)
        return self

    def _fit(
        self,
        X: NDArray[Any],
        y: NDArray[Any],
        weight: Floats | None,
        classes: ArrayLike | None = None,
        one_epoch: bool = False,
    ) -> None:
        targets, output = self._encode(y, classes)
        random = check_random_state(self.random_state)
        if not hasattr(self, "coefs_"):
            self._start(targets.shape[1], output, random)
        elif targets.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y has {targets.shape[1]} outputs, but the model has {self.n_outputs_}"
            )
        elif self.activation != self._activation_ or self._hidden() != self._sizes()[1:-1]:
            raise ValueError("the layers or activation have changed: fit without warm_start")
        network = self._network()
        rows = np.arange(len(X)) if weight is None else np.flatnonzero(weight)
        if self.solver == "lbfgs":
            trainer = Trainer(network, X, targets, weight, self.alpha, len(rows))
            with one_blas_thread():
                self._minimise(network, trainer, rows)
        else:
            validate = None
            if self.early_stopping:
                rows, validate = self._hold_out(network, X, targets, weight, rows, random)
            size = min(200 if isinstance(self.batch_size, str) else self.batch_size, len(rows))
            trainer = Trainer(network, X, targets, weight, self.alpha, size)
            self._set_optimizer(network, trainer, resume=one_epoch)
            self._descend(network, trainer, rows, random, validate, one_epoch)
            self._n_steps_ += self.n_iter_ * math.ceil(len(rows) / size)
            self._velocity_ = unpack(network, trainer.velocity)
            self._square_ = unpack(network, trainer.square)
        self._refuse_divergence(network.parameters.sum())
        arrays = unpack(network, network.parameters)
        self.coefs_, self.intercepts_ = arrays[: self.n_layers_ - 1], arrays[self.n_layers_ - 1 :]

    def _hidden(self) -> list[int]:
        return [int(width) for width in np.atleast_1d(self.hidden_layer_sizes)]

    def _start(self, n_outputs: int, output: str, random: np.random.RandomState) -> None:
        """Glorot's uniform start, drawn in scikit-learn's order."""
        sizes = [self.n_features_in_, *self._hidden(), n_outputs]
        if sum(n_in * n_out for n_in, n_out in pairwise(sizes)) > MOST_PARAMETERS:
            raise ValueError(f"layers of sizes {sizes} have over {MOST_PARAMETERS:,} weights")
        self.coefs_, self.intercepts_ = [], []
        for n_in, n_out in pairwise(sizes):
            bound = math.sqrt((2 if self.activation == "logistic" else 6) / (n_in + n_out))
            self.coefs_.append(random.uniform(-bound, bound, (n_in, n_out)))
            self.intercepts_.append(random.uniform(-bound, bound, n_out))
        self.n_layers_, self.n_outputs_, self.t_ = len(sizes), n_outputs, 0
        self._activation_, self.out_activation_ = self.activation, output
        self.loss_curve_: list[float] = []

    def _sizes(self) -> list[int]:
        return [self.n_features_in_, *map(np.size, self.intercepts_[:-1]), self.n_outputs_]

    def _network(self) -> Network:
        network = Network(self._sizes(), self._activation_, self.out_activation_)
        if not len(self.coefs_) == len(self.intercepts_) > 0:
            raise ValueError("coefs_ and intercepts_ must have one array for each layer")
        pack(network, network.parameters, "a layer", [*self.coefs_, *self.intercepts_])
        return network

    def _check_model(self) -> None:
        self._network()

    def _outputs(self, X: ArrayLike) -> Floats:
        matrix = self._prediction_data(X)
        return self._network().predict(matrix)

    def _refuse_divergence(self, value: float, ceiling: float = math.inf) -> None:
        if not abs(value) < ceiling:
            raise ValueError("training diverged: scale the data, or lower learning_rate_init")

    def _minimise(self, network: Network, trainer: Trainer, rows: NDArray[np.intp]) -> None:
        def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
            network.parameters[:] = parameters
            return trainer.epoch(rows), trainer.gradient.copy()

        def record(intermediate_result: Any) -> None:
            self.loss_curve_ = [*self.loss_curve_, float(intermediate_result.fun)]
            self._report()

        result = minimize(
            loss_and_gradient,
            network.parameters.copy(),
            method="L-BFGS-B",
            jac=True,
            callback=record,
            options={"maxfun": self.max_fun, "maxiter": self.max_iter, "gtol": self.tol},
        )
        self._refuse_divergence(result.fun)
        network.parameters[:] = result.x
        self.n_iter_, self.loss_ = int(result.nit), float(result.fun)
        if not result.success:
            warn(f"lbfgs did not converge: {result.message}", ConvergenceWarning)

    def _hold_out(
        self,
        network: Network,
        X: NDArray[Any],
        targets: Floats,
        weight: Floats | None,
        rows: NDArray[np.intp],
        random: np.random.RandomState,
    ) -> tuple[NDArray[np.intp], Callable[[], float]]:
        """The rows to train on, and a function that scores the network on the others."""
        strata = targets[rows] if is_classifier(self) and self.n_outputs_ == 1 else None
        rows, held = train_test_split(
            rows, test_size=self.validation_fraction, random_state=random, stratify=strata
        )
        if len(held) < 2:
            raise ValueError("early stopping needs two held-out rows: raise validation_fraction")
        X, targets, weight = X[held], targets[held], None if weight is None else weight[held]
        return rows, lambda: self._agreement(targets, network.predict(X), weight)

    def _set_optimizer(self, network: Network, trainer: Trainer, resume: bool) -> None:
        if resume and getattr(self, "_solver_", None) == self.solver:
            pack(network, trainer.velocity, "the optimiser's state", self._velocity_)
            pack(network, trainer.square, "the optimiser's state", self._square_)
        else:
            self._solver_, self._n_steps_, self._slowdown_ = self.solver, 0, 1.0
            self._stalls_, self.best_loss_ = 0, math.inf
        if self.solver == "sgd":
            trainer.use_sgd(self.momentum, self.nesterovs_momentum)
        else:
            trainer.use_adam(self.beta_1, self.beta_2, self.epsilon, self._n_steps_)

    def _descend(
        self,
        network: Network,
        trainer: Trainer,
        rows: NDArray[np.intp],
        random: np.random.RandomState,
        validate: Callable[[], float] | None,
        one_epoch: bool,
    ) -> None:
        schedule = self.learning_rate if self.solver == "sgd" else "constant"
        best_parameters, best_score = network.parameters, -math.inf
        self.loss_curve_, scores = list(self.loss_curve_), []
        for self.n_iter_ in range(1, self.max_iter + 1):  # noqa: B020
            if self.shuffle:
                rows = rows[random.permutation(len(rows))]
            self.loss_ = trainer.epoch(rows, self.learning_rate_init / self._slowdown_)
            self.t_ += len(rows)
            self.loss_curve_.append(self.loss_)
            self._refuse_divergence(self.loss_, 1e12 * (self.loss_curve_[-self.n_iter_] + 1))
            if validate is None:
                improved = self.loss_ <= self.best_loss_ - self.tol
            else:
                scores.append(validate())
                improved = scores[-1] >= best_score + self.tol
                if scores[-1] > best_score:
                    best_parameters, best_score = network.parameters.copy(), scores[-1]
            self._report(scores)
            self.best_loss_ = min(self.best_loss_, self.loss_)
            self._stalls_ = 0 if improved else self._stalls_ + 1
            if schedule == "invscaling":
                self._slowdown_ = (self.t_ + 1) ** self.power_t
            if self._stalls_ > self.n_iter_no_change:
                if schedule != "adaptive" or self.learning_rate_init / self._slowdown_ <= 1e-6:
                    break
                self._slowdown_, self._stalls_ = 5 * self._slowdown_, 0
            if one_epoch:
                break
        else:
            warn(f"the loss was still falling at max_iter={self.max_iter}", ConvergenceWarning)
        network.parameters[:] = best_parameters
        self.validation_scores_ = scores if validate else None
        self.best_validation_score_ = best_score if validate else None

    def _report(self, scores: Sequence[float] = ()) -> None:
        if self.verbose:
            held_out = f", held-out score {scores[-1]:.6g}" if scores else ""
            curve = self.loss_curve_
            print(f"iteration {len(curve)}: loss {curve[-1]:.6g}{held_out}", flush=True)
