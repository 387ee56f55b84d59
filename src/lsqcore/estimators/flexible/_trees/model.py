"""What forests and boosting share: the options of a tree, and the data in the builder's terms."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lsqcore._types import Floats
from lsqcore.estimators._base import Regressor
from lsqcore.estimators._options import (
    JOBS,
    NON_NEGATIVE,
    NONE,
    VERBOSE,
    Allowed,
    integer,
    is_integer,
    number,
    one_of,
)
from lsqcore.estimators.flexible._base import FlexibleEstimator, power_of_two_near, stored_array
from lsqcore.estimators.flexible._trees.ensemble import Ensemble

FRACTION = number("(0, 1]")
TREE_OPTIONS = {
    "n_estimators": integer(1),
    "max_depth": NONE | integer(1),
    "min_samples_split": integer(2)
    | Allowed("a float in (0, 1]", lambda v: not is_integer(v) and FRACTION.accepts(v)),
    "min_samples_leaf": integer(1) | number("(0, 1)"),
    "min_weight_fraction_leaf": number("[0, 0.5]"),
    "max_features": one_of(None, "sqrt", "log2") | integer(1) | FRACTION,
    "max_leaf_nodes": NONE | integer(2),
    "min_impurity_decrease": NON_NEGATIVE,
    "n_jobs": JOBS,
    "verbose": VERBOSE,
}


@dataclass(frozen=True)
class Scaled:
    """Targets and weights in units whose squares neither overflow nor underflow."""

    target: Floats
    unit: float
    weight: Floats | None
    weight_unit: float
    #: Those of positive weight.
    rows: NDArray[np.uint32]

    @classmethod
    def of(cls, y: Floats, weight: Floats | None) -> "Scaled":
        if weight is None:
            rows, weight_unit = np.arange(len(y), dtype=np.uint32), 1.0
        else:
            used = weight > 0
            rows, y = np.flatnonzero(used).astype(np.uint32), np.where(used, y, 0)
            weight_unit = power_of_two_near(weight.max())
            weight = weight / weight_unit
            # On this grid every sum of weights is exact.
            step = power_of_two_near(weight.sum()) * 2.0**-51
            weight = np.maximum(np.rint(weight / step), used) * step
        unit = power_of_two_near(max(y.max(), -y.min()))
        return cls(y / unit, unit, weight, weight_unit, rows)


def shares(gains: Floats) -> Floats:
    """Gains as parts of their sum along the last axis; zeros if there are none."""
    total = gains.sum(axis=-1, keepdims=True)
    return gains / np.where(total > 0, total, 1)


class TreeModel(Regressor, FlexibleEstimator):
    _allows_nan: ClassVar[bool] = True
    _trees_: Ensemble

    def _rules(self, n_rows: int, n_features: int, unit: float) -> dict[str, float]:
        """The builder's rules, without penalties."""

        def rows(option: float) -> int:
            return int(option) if is_integer(option) else math.ceil(option * n_rows)

        return {
            "max_depth": self.max_depth or n_rows,
            "max_leaves": self.max_leaf_nodes or 0,
            "min_split_rows": rows(self.min_samples_split),
            "min_leaf_rows": rows(self.min_samples_leaf),
            "features_per_split": self._features_per_split(n_features),
            "min_leaf_weight": 0,
            "min_leaf_share": self.min_weight_fraction_leaf,
            "min_gain": 0,
            "min_gain_per_weight": self.min_impurity_decrease / unit / unit,
            "l1": 0,
            "l2": 0,
        }

    def _features_per_split(self, n_features: int) -> int:
        if self.max_features is None:
            return n_features
        if is_integer(self.max_features):
            return min(int(self.max_features), n_features)
        named = {"sqrt": math.sqrt(n_features), "log2": math.log2(n_features)}
        if self.max_features in named:
            return max(int(named[self.max_features]), 1)
        return max(int(self.max_features * n_features), 1)

    def _to_plain(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if "_trees_" in attributes:
            attributes["_trees_"] = self._trees_.to_arrays()
        return attributes

    def _from_plain(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if "_trees_" in attributes:
            n_features = attributes["n_features_in_"]
            attributes["_trees_"] = Ensemble.from_arrays(n_features, attributes["_trees_"])
        return attributes

    def _check_model(self) -> None:
        stored_array("feature_importances_", self.feature_importances_, (self._trees_.n_features,))
