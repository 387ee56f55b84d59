"""What the flexible estimators share: checks of options and data, and the stored format."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from lsqcore._core import runtime
from lsqcore._types import Floats
from lsqcore.estimators.flexible._matrix import first_non_finite

Seed: TypeAlias = int | np.random.RandomState | None

#: Raise this when the stored attributes change, and teach __setstate__ the older ones.
FORMAT = 1


@dataclass(frozen=True)
class Allowed:
    """The values that an option may take. `a | b` allows either's."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def integer(least: int) -> Allowed:
    return Allowed(
        f"an integer from {least} to 2**31 - 1", lambda v: is_integer(v) and least <= v < 2**31
    )


def number(interval: str) -> Allowed:
    """A real number in an interval such as "(0, 1]"."""
    low, high = map(float, interval[1:-1].split(","))
    ends = [
        end for end, closed in ((low, interval[0] == "["), (high, interval[-1] == "]")) if closed
    ]
    return Allowed(
        f"a number in {interval}",
        lambda v: isinstance(v, Real) and (low < float(v) < high or v in ends),
    )


def one_of(*choices: str | None) -> Allowed:
    return Allowed(
        " or ".join(map(repr, choices)), lambda v: isinstance(v, str | None) and v in choices
    )


NONE = one_of(None)
BOOLEAN = Allowed("True or False", lambda v: isinstance(v, Integral | np.bool_) and v in (0, 1))
VERBOSE = BOOLEAN | integer(0)
POSITIVE = number("(0, inf)")
NON_NEGATIVE = number("[0, inf)")
JOBS = NONE | Allowed("a non-zero integer", lambda v: is_integer(v) and v != 0)


def thread_limit(n_jobs: int | None) -> int:
    """None and -1 are all the threads that OpenMP offers, -2 is all but one."""
    available = runtime.max_threads()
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


def _numbers(data: Any) -> Any:
    """scikit-learn would use whatever lies under a mask, and read NaT as a huge number."""
    dtypes = [data.dtype] if hasattr(data, "dtype") else getattr(data, "dtypes", ())
    if any(getattr(dtype, "kind", None) in ("m", "M") for dtype in dtypes):
        raise TypeError("the data holds dates or durations: convert them to numbers first")
    return data.astype(np.float64).filled(np.nan) if np.ma.is_masked(data) else data


def _weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weight: Floats = check_array(
        _numbers(sample_weight),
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


class FlexibleEstimator(BaseEstimator):  # type: ignore[misc]
    """A subclass lists its `_options`, and writes `_fit` and `_check_model`."""

    _options: ClassVar[Mapping[str, Allowed]]
    _allows_nan: ClassVar[bool] = False
    _multi_output: ClassVar[bool] = False
    n_features_in_: int

    def _fit(self, X: NDArray[Any], y: NDArray[Any], weight: Floats | None) -> None:
        raise NotImplementedError

    def _check_model(self) -> None:
        """Raise ValueError unless the fitted attributes agree with each other."""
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

    def _training_data(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[NDArray[Any], NDArray[Any], Floats | None]:
        for name, allowed in self._options.items():
            if not allowed.accepts(value := getattr(self, name)):
                raise ValueError(
                    f"{type(self).__name__}: {name} must be {allowed.description}, not {value!r}"
                )
        if np.ma.is_masked(y):
            raise ValueError("y has masked entries: leave those rows out")
        matrix, target = validate_data(
            self,
            _numbers(X),
            y,
            reset=not self._fitted_names(),
            dtype=(np.float64, np.float32),
            ensure_all_finite=False,
            multi_output=self._multi_output,
        )
        if issparse(target):
            raise TypeError("y is sparse: convert it with y.toarray()")
        if is_regressor(self):
            target = check_array(
                target, dtype=np.float64, order="C", ensure_2d=False, input_name="y"
            )
        return self._finite(matrix), target, _weights(sample_weight, len(matrix))

    def _prediction_data(self, X: ArrayLike) -> NDArray[Any]:
        self._require_fitted()
        # scikit-learn's checks take far longer than predicting a row, and these arrays pass them.
        if (
            type(X) is np.ndarray
            and X.dtype in (np.float64, np.float32)
            and X.shape[1:] == (self.n_features_in_,)
            and len(X)
            and "feature_names_in_" not in self.__dict__
        ):
            return self._finite(X)
        return self._finite(
            validate_data(
                self,
                _numbers(X),
                reset=False,
                dtype=(np.float64, np.float32),
                ensure_all_finite=False,
            )
        )

    def _finite(self, X: NDArray[Any]) -> NDArray[Any]:
        """X as the kernels can read it. They rely on this check, so no setting skips it."""
        X = X if X.flags.aligned else X.copy()
        if (found := first_non_finite(X, self._allows_nan)) is not None:
            kind = "NaN" if np.isnan(X[found]) else "infinity"
            raise ValueError(f"X contains {kind} in row {found[0]}, column {found[1]}")
        return X

    def _require_fitted(self) -> None:
        if "n_features_in_" not in self.__dict__:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_nan
        return tags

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
