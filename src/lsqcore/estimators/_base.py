"""What every estimator shares: checked options, all-or-nothing fits, and the stored format."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

from lsqcore._inputs.containers import bare
from lsqcore._types import Data
from lsqcore.estimators._options import Allowed

#: Raise this when the stored attributes change, and teach __setstate__ the older ones.
FORMAT = 1


class Regressor(RegressorMixin):  # type: ignore[misc]
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """R² of the predictions for `X`, without the rows that have a masked entry."""
        parts = [bare(y, "y"), self.predict(X), bare(sample_weight, "sample_weight")]
        masks = [np.ma.getmaskarray(part) for part in parts if np.ma.is_masked(part)]
        if masks:  # scikit-learn would use whatever lies under them
            kept = ~np.any([mask.reshape(len(mask), -1).any(axis=1) for mask in masks], axis=0)
            parts = [part if part is None else np.asarray(part)[kept] for part in parts]
        return float(r2_score(parts[0], parts[1], sample_weight=parts[2]))


class Estimator(BaseEstimator):  # type: ignore[misc]
    _options: ClassVar[Mapping[str, Allowed]]
    n_features_in_: int

    def _check_options(self) -> None:
        for name, allowed in self._options.items():
            if not allowed.accepts(value := getattr(self, name)):
                raise ValueError(
                    f"{type(self).__name__}: {name} must be {allowed.description}, not {value!r}"
                )

    def _check_model(self) -> None:
        """Raise ValueError unless the fitted attributes agree with each other."""

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = self.__dict__.copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fitted_names(self) -> list[str]:
        return [name for name in self.__dict__ if name.endswith("_")]

    def _require_fitted(self) -> None:
        if "n_features_in_" not in self.__dict__:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, "attributes": self._to_plain(self.__dict__.copy())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        name = type(self).__name__
        if state.get("format") != FORMAT:
            raise ValueError(
                f"this {name} was stored in format {state.get('format')!r}, "
                f"but this lsqcore reads up to format {FORMAT}"
            )
        # Options that are newer than the file get their defaults.
        for option in inspect.signature(type(self)).parameters.values():
            if option.default is not option.empty:
                setattr(self, option.name, option.default)
        try:
            self.__dict__.update(self._from_plain(dict(state["attributes"])))
            if self._fitted_names():
                self._check_model()
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise ValueError(f"the stored {name} is damaged: {error}") from error

    def _to_plain(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return attributes

    def _from_plain(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return attributes
