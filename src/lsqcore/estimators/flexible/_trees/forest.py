"""Random forests."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state

from lsqcore._errors import warn
from lsqcore._types import Floats
from lsqcore.estimators._options import (
    BOOLEAN,
    NONE,
    POSITIVE,
    Allowed,
    Seed,
    integer,
    is_integer,
    one_of,
)
from lsqcore.estimators.flexible._base import thread_limit
from lsqcore.estimators.flexible._trees.binning import BinnedMatrix
from lsqcore.estimators.flexible._trees.model import TREE_OPTIONS, Scaled, TreeModel, shares
from lsqcore.estimators.flexible._trees.training import Forest

#: Drawing is not interruptible, and nobody needs each row drawn more often than this.
MAX_DRAWS_PER_ROW = 1000


class RandomForestRegressor(TreeModel):
    """The mean of regression trees, each grown on a bootstrap sample. X may hold NaN.

    Args:
        n_estimators: The number of trees.
        criterion: Only "squared_error".
        bootstrap: Whether each tree draws its rows. A row's weight is its chance of being drawn.
        max_samples: How many rows each tree draws, or their share.
        oob_score: Whether to score each row by the trees that did not draw it, or a function to
            score them with.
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

    Attributes:
        feature_importances_: Each feature's share of the fall in squared error.
        oob_prediction_: Each row's prediction by the trees that did not draw it, or NaN if all did.
        oob_score_: The score of those predictions.

    Examples:
        >>> X, y = np.arange(40.0)[:, None], np.repeat([1.0, 5.0], 20)
        >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[3], [36]]).round(2).tolist()
        [1.0, 5.0]
    """

    _options: ClassVar = TREE_OPTIONS | {
        "criterion": one_of("squared_error"),
        "bootstrap": BOOLEAN,
        "oob_score": BOOLEAN | Allowed("a function", callable),
        "max_samples": NONE | integer(1) | POSITIVE,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Floats, Floats], float] = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        max_samples: float | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.max_samples = max_samples

    def _fit(self, X: NDArray[Any], y: Floats, weight: Floats | None) -> None:
        n_draws, threads = self._n_draws(len(y), weight), thread_limit(self.n_jobs)
        data = Scaled.of(y, weight)
        forest = Forest(
            BinnedMatrix(X, data.rows, threads),
            data.target,
            data.weight,
            data.rows,
            self._rules(len(X), X.shape[1], data.unit),
            data.unit,
            n_draws,
            self.n_estimators,
            threads,
        )
        random = check_random_state(self.random_state)
        seeds = random.randint(2**63, size=self.n_estimators, dtype=np.uint64)
        batch = threads * (max(len(seeds) // (10 * threads), 1) if self.verbose else 128)
        importances = np.zeros(X.shape[1])
        for start in range(0, len(seeds), batch):
            importances += shares(forest.grow(seeds[start : start + batch])).sum(axis=0)
            if self.verbose:
                print(f"tree {forest.ensemble.n_trees} of {len(seeds)}", flush=True)
        self._trees_ = forest.ensemble
        self.feature_importances_ = shares(importances)
        if self.oob_score:
            self._score_out_of_bag(forest, seeds, X, y, weight)

    def _n_draws(self, n_rows: int, weight: Floats | None) -> int:
        if not self.bootstrap:
            if self.oob_score or self.max_samples is not None:
                raise ValueError("oob_score and max_samples need bootstrap=True")
            return 0
        if self.max_samples is None:
            return n_rows
        total = n_rows if weight is None else weight.sum()
        n_draws = self.max_samples * (1 if is_integer(self.max_samples) else total)
        if n_draws > max(MAX_DRAWS_PER_ROW * n_rows, 10**7):
            raise ValueError(
                f"max_samples asks for {n_draws:.3g} draws from {n_rows} rows; "
                "a float counts in units of the total sample weight"
            )
        return max(int(n_draws), 1)

    def _score_out_of_bag(
        self,
        forest: Forest,
        seeds: NDArray[np.uint64],
        X: NDArray[Any],
        y: Floats,
        weight: Floats | None,
    ) -> None:
        total, votes = np.zeros((2, len(y)))
        for tree, seed in enumerate(seeds):
            rows = np.flatnonzero(forest.counts(seed) == 0)
            total[rows] += self._trees_.predict(X, thread_limit(self.n_jobs), tree, rows)
            votes[rows] += 1
        if not votes.all():
            warn(
                f"{np.sum(votes == 0)} rows were drawn by every tree, and have no out-of-bag "
                "prediction: use more trees",
                UserWarning,
            )
        self.oob_prediction_ = total / np.where(votes > 0, votes, np.nan)
        scored = (votes > 0) if weight is None else (votes > 0) & (weight > 0)
        score = self.oob_score if callable(self.oob_score) else r2_score
        self.oob_score_ = score(y[scored], self.oob_prediction_[scored]) if scored.any() else np.nan

    def predict(self, X: ArrayLike) -> Floats:
        """The mean prediction of the trees."""
        matrix = self._prediction_data(X)
        total = self._trees_.predict(matrix, thread_limit(self.n_jobs))
        total /= self._trees_.n_trees
        return total
