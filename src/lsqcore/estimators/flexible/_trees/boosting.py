"""Gradient-boosted trees."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from lsqcore._types import Floats
from lsqcore.estimators._options import NON_NEGATIVE, NONE, Seed, integer, number, one_of
from lsqcore.estimators.flexible._base import stored_array, thread_limit
from lsqcore.estimators.flexible._sampling import held_out_mask
from lsqcore.estimators.flexible._trees.binning import BinnedMatrix
from lsqcore.estimators.flexible._trees.losses import Huber, Pinball, quantile
from lsqcore.estimators.flexible._trees.model import (
    FRACTION,
    TREE_OPTIONS,
    Scaled,
    TreeModel,
    shares,
)
from lsqcore.estimators.flexible._trees.training import Booster


class GradientBoostingRegressor(TreeModel):
    """A sum of small trees, each fitted to what the earlier ones left. X may hold NaN.

    The options are scikit-learn's, and from `reg_lambda` on XGBoost's.

    Args:
        loss: "squared_error", "absolute_error", "huber" or "quantile".
        alpha: The quantile of the last two.
        learning_rate: What multiplies each tree.
        n_estimators: The most trees.
        subsample: The share of the rows that each tree draws.
        n_iter_no_change: Stop after so many rounds that gain less than `tol` on held-out rows.
        validation_fraction: The share of the rows to hold out for that.
        max_depth: The most splits from a tree's root to a leaf.
        min_samples_split: The fewest rows of a node that may split, or their share.
        min_samples_leaf: The fewest rows of a leaf, or their share.
        min_weight_fraction_leaf: A leaf's least share of the total weight.
        max_features: How many features each split tries: a count, a share, "sqrt" or "log2".
        max_leaf_nodes: The most leaves of a tree, whose best splits then come first.
        min_impurity_decrease: The least gain that is worth a split.
        n_jobs: The most threads. None uses them all.
        random_state: Fixes the random draws.
        verbose: Whether to print progress.
        reg_lambda: A leaf whose weighted residuals sum to G, with total weight H, gets
            `soft_threshold(G, reg_alpha) / (H + reg_lambda)`.
        reg_alpha: The L1 penalty in that formula.
        gamma: The least fall in the penalised sum of squares that is worth a split.
        min_child_weight: The least total weight of a leaf.
        colsample_bytree: The share of the features that each tree may use.

    Attributes:
        n_estimators_: The number of trees, which early stopping may have cut short.
        baseline_: The constant to which the trees are added.
        train_score_: The loss on each round's sample of rows, after that round.
        validation_score_: The loss on the held-out rows; empty without `n_iter_no_change`.
        feature_importances_: Each feature's share of the gain.

    Examples:
        >>> X, y = np.arange(40.0)[:, None], np.repeat([1.0, 5.0], 20)
        >>> GradientBoostingRegressor().fit(X, y).predict([[3], [36]]).round(2).tolist()
        [1.0, 5.0]
    """

    _options: ClassVar = TREE_OPTIONS | {
        "loss": one_of("squared_error", "absolute_error", "huber", "quantile"),
        "alpha": number("(0, 1)"),
        "learning_rate": NON_NEGATIVE,
        "subsample": FRACTION,
        "validation_fraction": number("(0, 1)"),
        "n_iter_no_change": NONE | integer(1),
        "tol": NON_NEGATIVE,
        "reg_lambda": NON_NEGATIVE,
        "reg_alpha": NON_NEGATIVE,
        "gamma": NON_NEGATIVE,
        "min_child_weight": NON_NEGATIVE,
        "colsample_bytree": FRACTION,
    }

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        random_state: Seed = None,
        max_features: float | str | None = None,
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        reg_lambda: float = 0.0,
        reg_alpha: float = 0.0,
        gamma: float = 0.0,
        min_child_weight: float = 0.0,
        colsample_bytree: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.subsample = subsample
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_depth = max_depth
        self.min_impurity_decrease = min_impurity_decrease
        self.random_state = random_state
        self.max_features = max_features
        self.alpha = alpha
        self.verbose = verbose
        self.max_leaf_nodes = max_leaf_nodes
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.reg_lambda = reg_lambda
        self.reg_alpha = reg_alpha
        self.gamma = gamma
        self.min_child_weight = min_child_weight
        self.colsample_bytree = colsample_bytree
        self.n_jobs = n_jobs

    def _fit(self, X: NDArray[Any], y: Floats, weight: Floats | None) -> None:
        random, threads = check_random_state(self.random_state), thread_limit(self.n_jobs)
        loss, data = self._robust_loss(), Scaled.of(y, weight)
        rows, held_out = self._hold_out(data.rows, random)
        residual = data.target

        def at(index: NDArray[Any]) -> tuple[Floats, Floats | None]:
            return residual[index], None if data.weight is None else data.weight[index]

        if loss is None:
            values, weights = at(rows)
            baseline = float(np.average(values, weights=weights))
            del values, weights
        else:
            baseline = quantile(*at(rows), self.alpha if self.loss == "quantile" else 0.5)
        residual -= baseline
        descent = residual if loss is None else np.empty_like(residual)
        n_features = max(int(self.colsample_bytree * X.shape[1]), 1)
        degree = 2 if loss is None else loss.degree
        booster = Booster(
            BinnedMatrix(X, rows, threads),
            descent,
            data.weight,
            rows,
            self._penalised_rules(
                len(rows), n_features, data.unit ** (degree - 1), data.weight_unit
            ),
            data.unit,
            held_out,
            int(self.subsample * len(rows)),
            threads,
        )

        def in_user_units(value: float) -> float:
            return value * data.unit * data.unit ** (degree - 1)

        train_score: list[float] = []
        validation_score: list[float] = []
        for _ in range(self.n_estimators):
            features = None
            if n_features < X.shape[1]:
                features = np.sort(random.permutation(X.shape[1])[:n_features]).astype(np.intc)
            seed = int(random.random_sample() * 2**53)
            if loss is None:
                booster.draft(seed, features)
                score = booster.commit(self.learning_rate, residual)
            else:
                loss.adapt(*at(rows))
                descent[:] = loss.descent(residual)
                booster.draft(seed, features)
                leaves = booster.leaf_rows()
                steps = [loss.best_constant(*at(leaf)) for leaf in leaves]
                booster.commit(self.learning_rate, residual, steps)
                score = loss.mean(*at(np.concatenate(leaves)))
            if not score < 1e100:
                raise ValueError(
                    f"boosting diverged: learning_rate={self.learning_rate} is too large"
                )
            train_score.append(in_user_units(score))
            if len(held_out):
                values, weights = at(held_out)
                score = (
                    np.average(values**2, weights=weights)
                    if loss is None
                    else loss.mean(values, weights)
                )
                validation_score.append(in_user_units(float(score)))
            self._report(train_score, validation_score)
            if self._has_stalled(validation_score):
                break

        self._trees_ = booster.ensemble
        self.baseline_ = baseline * data.unit
        self.n_estimators_ = len(train_score)
        self.train_score_ = np.array(train_score)
        self.validation_score_ = np.array(validation_score)
        self.feature_importances_ = shares(booster.gains)

    def _robust_loss(self) -> Huber | Pinball | None:
        if self.loss == "squared_error":
            return None
        if self.reg_lambda or self.reg_alpha:
            raise ValueError("reg_lambda and reg_alpha need loss='squared_error'")
        if self.loss == "huber":
            return Huber(self.alpha)
        return Pinball(self.alpha) if self.loss == "quantile" else Pinball(0.5, size=2)

    def _penalised_rules(
        self, n_rows: int, n_features: int, unit: float, weight_unit: float
    ) -> dict[str, float]:
        return self._rules(n_rows, n_features, unit) | {
            "min_leaf_weight": self.min_child_weight / weight_unit,
            "min_gain": self.gamma / unit / unit / weight_unit,
            "l1": self.reg_alpha / unit / weight_unit,
            "l2": self.reg_lambda / weight_unit,
        }

    def _hold_out(
        self, rows: NDArray[np.uint32], random: np.random.RandomState
    ) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        if self.n_iter_no_change is None:
            return rows, rows[:0]
        held = held_out_mask(len(rows), self.validation_fraction, random)
        return rows[~held], rows[held]

    def _has_stalled(self, scores: list[float]) -> bool:
        """scikit-learn's rule: the last loss beats none of those just before it by `tol`."""
        patience = self.n_iter_no_change or math.inf
        return len(scores) > patience and scores[-1] + self.tol >= max(
            scores[-1 - int(patience) : -1]
        )

    def _report(self, train_score: list[float], validation_score: list[float]) -> None:
        done = len(train_score)
        if self.verbose > 1 or (self.verbose and done % 10 ** int(math.log10(done)) == 0):
            held_out = f", held out {validation_score[-1]:.6g}" if validation_score else ""
            print(
                f"tree {done} of {self.n_estimators}: loss {train_score[-1]:.6g}{held_out}",
                flush=True,
            )

    def _check_model(self) -> None:
        super()._check_model()
        stored_array("baseline_", self.baseline_, ())

    def predict(self, X: ArrayLike) -> Floats:
        """The baseline plus every tree's prediction."""
        matrix = self._prediction_data(X)
        total = self._trees_.predict(matrix, thread_limit(self.n_jobs))
        total += self.baseline_
        return total

    def staged_predict(self, X: ArrayLike) -> Iterator[Floats]:
        """The prediction after each round."""
        matrix = self._prediction_data(X)
        total = np.zeros(len(matrix))
        for tree in range(self._trees_.n_trees):
            total += self._trees_.predict(matrix, thread_limit(self.n_jobs), tree)
            yield total + self.baseline_
