"""What the flexible estimators share: checks of their data and of their fitted arrays."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import is_regressor
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from lsqcore._core.runtime import machine
from lsqcore._inputs.containers import bare
from lsqcore._inputs.frames import plain_frame, plain_series
from lsqcore._types import Floats
from lsqcore.estimators._base import Estimator
from lsqcore.estimators.flexible._matrix import first_non_finite

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


def thread_limit(n_jobs: int | None) -> int:
    """None and -1 are all the threads that lsqcore may use, -2 is all but one."""
    available = machine.max_threads()
    if n_jobs is None:
        return available
    return min(n_jobs, available) if n_jobs > 0 else max(available + 1 + n_jobs, 1)


def power_of_two_near(size: float) -> float:
    """A unit that brings `size` into [1, 2) without rounding anything."""
    return math.ldexp(1, math.frexp(size)[1] - 1) if size > 0 else 1.0


def stored_array(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """A fitted attribute, which a user or a file may have changed. -1 allows any length."""
    array = np.asarray(value, np.float64, order="C")
    if array.ndim != len(shape) or any(
        n not in (-1, m) for n, m in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"{name} has shape {array.shape}, but the model needs {shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} is not finite")
    return array


def _refuse_times(data: Any) -> None:
    """scikit-learn would count ticks, whose length can change between fit and predict."""
    for dtype in [data.dtype] if hasattr(data, "dtype") else getattr(data, "dtypes", ()):
        if getattr(dtype, "kind", None) in ("m", "M") or getattr(dtype, "is_temporal", bool)():
            raise TypeError("the data holds dates or durations: convert them to numbers first")


def _numbers(data: Any, label: str = "X") -> Any:
    """scikit-learn would use whatever lies under a mask, and drop a unit."""
    data = bare(data, label)
    _refuse_times(data)
    return data.astype(np.float64).filled(np.nan) if np.ma.is_masked(data) else data


def _plain_matrix(X: Any) -> NDArray[Any] | None:
    """An array or a frame of plain numbers. It passes scikit-learn's checks, which are slow."""
    if plain := plain_frame(X):
        parts = plain[1]
        X = parts[0] if parts[0].ndim == 2 else np.array(parts).T
    if type(X) is not np.ndarray or X.dtype.kind not in "fiub" or X.ndim != 2 or not X.size:
        return None
    return X if X.dtype in _FLOATS else X.astype(np.float64)


def _is_plain_target(y: Any, n_rows: int) -> bool:
    is_vector = y is not None and y.shape == (n_rows,) and y.dtype.char in "?bilqfd"
    return is_vector and bool(np.isfinite(y).all())


def _names_of(X: Any) -> list[Any] | None:
    columns: Any = () if type(X) is np.ndarray else X.columns
    names = columns.tolist() if hasattr(columns, "tolist") else list(columns)
    return names if any(isinstance(name, str) for name in names) else None


def _weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weight: Floats = check_array(
        _numbers(sample_weight, "sample_weight"),
        dtype=np.float64,
        order="C",
        ensure_2d=False,
        input_name="sample_weight",
    )
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {n_rows} rows")
    if weight.min() < 0:
        raise ValueError(f"sample_weight is negative in row {np.argmax(weight < 0)}")
    if not weight.any():
        raise ValueError("every sample weight is zero")
    return np.require(weight, requirements="A")


class FlexibleEstimator(Estimator):
    """A subclass lists its `_options`, and writes `_fit` and `_check_model`."""

    _allows_nan: ClassVar[bool] = False
    _multi_output: ClassVar[bool] = False
    _takes_sparse: ClassVar[bool] = False

    def _fit(self, X: NDArray[Any], y: NDArray[Any], weight: Floats | None) -> None:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was."""
        with self._all_or_nothing():
            for name in () if self._resumes() else self._fitted_names():
                delattr(self, name)
            self._fit(*self._training_data(X, y, sample_weight))
        return self

    def _resumes(self) -> bool:
        """Whether `fit` goes on from the fitted attributes."""
        return False

    def _training_data(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[NDArray[Any], NDArray[Any], Floats | None]:
        self._check_options()
        if np.ma.is_masked(y := bare(y, "y")):
            raise ValueError("y has masked entries: leave those rows out")
        is_new, matrix = not self._fitted_names(), _plain_matrix(X)
        target: Any = y if type(y) is np.ndarray else plain_series(y)
        if matrix is not None and _is_plain_target(target, len(matrix)):
            if is_new and matrix is X:
                self.n_features_in_ = matrix.shape[1]
            else:
                validate_data(self, X, reset=is_new, skip_check_array=True)
            target = np.require(target, np.float64, ("C", "A")) if is_regressor(self) else target
        else:
            matrix, target = self._checked_pair(X, y, is_new)
        return self._finite(matrix), target, _weights(sample_weight, matrix.shape[0])

    def _checked_pair(self, X: Any, y: Any, is_new: bool) -> tuple[NDArray[Any], NDArray[Any]]:
        if is_regressor(self):
            _refuse_times(y)
        matrix, target = validate_data(
            self,
            _numbers(X),
            y,
            reset=is_new,
            dtype=_FLOATS,
            ensure_all_finite=False,
            multi_output=self._multi_output,
            accept_sparse=self._takes_sparse and "csr",
        )
        if issparse(target):
            raise TypeError("y is sparse: convert it with y.toarray()")
        if is_regressor(self):
            target = check_array(
                target, dtype=np.float64, order="C", ensure_2d=False, input_name="y"
            )
        return matrix, target

    def _prediction_data(self, X: Any) -> NDArray[Any]:
        self._require_fitted()
        matrix, names = _plain_matrix(X), self.__dict__.get("feature_names_in_")
        if matrix is None:
            matrix = validate_data(
                self,
                _numbers(X),
                reset=False,
                dtype=_FLOATS,
                ensure_all_finite=False,
                accept_sparse=self._takes_sparse and "csr",
            )
        elif matrix.shape[1] != self.n_features_in_ or (
            (None if names is None else names.tolist()) != _names_of(X)
        ):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._finite(matrix)

    def _finite(self, X: Any) -> Any:
        """X as the kernels can read it. They rely on this check, so no setting skips it."""
        if issparse(X):
            X, bad = X.astype(np.float64, copy=False), np.flatnonzero(~np.isfinite(X.data))[:1]
            found = (
                (X.indptr.searchsorted(bad[0], "right") - 1, X.indices[bad[0]])
                if len(bad)
                else None
            )
        else:
            X = X if X.flags.aligned else X.copy()
            found = first_non_finite(X, self._allows_nan)
        if found is not None:
            kind = "NaN" if np.isnan(X[found]) else "infinity"
            raise ValueError(f"X contains {kind} in row {found[0]}, column {found[1]}")
        return X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = self._allows_nan, self._takes_sparse
        return tags
