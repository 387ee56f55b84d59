"""A basis as a transformer."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin

from lsqcore._design.bases.base import Basis
from lsqcore._design.bases.model import Expanded
from lsqcore._design.bases.ranges import settled
from lsqcore._inputs.schema import Schema
from lsqcore._types import Array, Data, Floats
from lsqcore.basis import Polynomial
from lsqcore.estimators._base import Estimator
from lsqcore.estimators._options import NONE, Allowed
from lsqcore.estimators.linear._data import read_features


class BasisFeatures(TransformerMixin, Estimator):  # type: ignore[misc]
    """The columns of a basis from `lsqcore.basis`, without a constant. NaN passes through.

    Args:
        basis: `Polynomial(2)` by default. `fit` settles any range that the basis leaves to the
            data, and keeps the result as `basis_`.

    Examples:
        >>> BasisFeatures().fit_transform([[2], [3]]).tolist()
        [[2.0, 4.0], [3.0, 9.0]]
    """

    _options: ClassVar = {
        "basis": NONE | Allowed("from lsqcore.basis", lambda v: isinstance(v, Basis))
    }

    def __init__(self, basis: Basis | None = None) -> None:
        self.basis = basis

    def fit(self, X: Data, y: Data = None) -> Self:
        """Settle the basis on the rows of `X`. `y` is not used."""
        self._check_options()
        with self._all_or_nothing():
            self.__dict__.pop("feature_names_in_", None)
            self.basis_ = settled(self.basis or Polynomial(2), read_features(self, X, True, False))
        return self

    def transform(self, X: Data) -> Floats:
        """The basis's columns at the rows of `X`."""
        self._require_fitted()
        return self.basis_.transform(read_features(self, X, False, False))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each column of `transform`, such as "x0 x1" or "age^2"."""
        self._require_fitted()
        known = getattr(self, "feature_names_in_", None)
        if input_features is None:
            numbered = [f"x{j}" for j in range(self.n_features_in_)]
            input_features = numbered if known is None else known
        elif known is not None and not np.array_equal(known, input_features):
            raise ValueError("input_features is not equal to feature_names_in_")
        elif len(input_features) != self.n_features_in_:
            raise ValueError(
                f"input_features should have length equal to the {self.n_features_in_} features, "
                f"not {len(input_features)}"
            )
        schema = Schema(tuple(map(str, input_features)), {})
        return np.array(Expanded(schema, self.basis_, False, True).names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
