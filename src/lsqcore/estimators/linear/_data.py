"""scikit-learn's rules for shapes, types and feature names. The values are left to the core.

Data that the core reads just as scikit-learn would goes to it untouched.
"""

from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from lsqcore._inputs import frames
from lsqcore._inputs.containers import bare
from lsqcore._types import Data
from lsqcore.estimators._base import Estimator

_ARRAYS = np.ndarray, np.ma.MaskedArray, np.memmap


def _is_numbers(data: Data, *dims: int) -> bool:
    return type(data) in _ARRAYS and data.dtype.kind in "fiub" and data.ndim in dims


def _is_frame_of_numbers(X: Data) -> bool:
    """Not one with categories or times, whose columns the core would recode."""
    if frames.is_pandas(X, "DataFrame"):
        return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in X.dtypes)
    if frames.is_polars_frame(X):
        return all(dtype.is_numeric() for dtype in X.dtypes)
    frame = frames.as_frame_or_series(X, "X")
    return frame is not None and all(dtype.is_numeric() for dtype in frame.schema.dtypes())


def _named_numbers(X: Data) -> tuple[list[str], Data] | None:
    """The names of a pandas or Polars frame of plain numbers, and the quickest form of its values.

    scikit-learn's own look at a frame's names costs more than a small fit.
    """
    if frames.is_polars_frame(X):
        return (X.columns, X) if X.width and _is_frame_of_numbers(X) else None
    plain = frames.plain_frame(X)
    if not plain or X.columns.inferred_type != "string":
        return None
    return list(plain[0]), plain[1][0] if len(plain[1]) == 1 else X


def read_features(
    estimator: Estimator,
    X: Data,
    reset: bool,
    sparse: bool,
    least_rows: int = 1,
    needs_names: bool = True,
) -> Data:
    """With `reset`, sets `n_features_in_` and `feature_names_in_`. Otherwise checks them."""
    state = estimator.__dict__
    if _is_numbers(X, 2) and len(X) >= least_rows and X.size and "feature_names_in_" not in state:
        if reset:
            state["n_features_in_"] = X.shape[1]
        if state["n_features_in_"] == X.shape[1]:
            return X
    X = bare(X, "X")
    if (named := _named_numbers(X)) and len(X) >= least_rows:
        names, values = named
        if reset:
            state.update(n_features_in_=len(names), feature_names_in_=np.array(names, object))
        if "feature_names_in_" in state and state["feature_names_in_"].tolist() == names:
            return X if needs_names else values
    if hasattr(X, "columns") and len(X.columns) and len(X) >= least_rows:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        is_named = "feature_names_in_" in state and isinstance(X.columns[0], str)
        if is_named and _is_frame_of_numbers(X):
            return X
        return _as_array(estimator, X, sparse, least_rows)
    array = _as_array(estimator, X, sparse, least_rows)
    validate_data(estimator, array, reset=reset, skip_check_array=True)
    return array


def _as_array(estimator: Estimator, X: Data, sparse: bool, least_rows: int) -> Any:
    array = check_array(
        X,
        accept_sparse=sparse,
        ensure_all_finite=False,
        ensure_min_samples=least_rows,
        estimator=estimator,
        input_name="X",
    )
    return _with_mask_of(X, array)


def _with_mask_of(given: Data, array: Any) -> Any:
    """scikit-learn drops a mask, and would use whatever lies under it."""
    return np.ma.masked_array(array, given.mask) if np.ma.is_masked(given) else array


def _read_vectors(data: Data, name: str) -> Any:
    if _is_numbers(data, 1, 2):
        return data
    if (values := frames.plain_series(data)) is not None:
        return values
    data = bare(data, name)
    array = check_array(data, ensure_2d=False, ensure_all_finite=False, input_name=name)
    return _with_mask_of(data, array)


def read_target(estimator: Estimator, y: Data, multi_output: bool) -> Any:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    if multi_output and frames.plain_frame(y) and y.shape[1] > 1:
        return y  # with its names, which later chunks are matched by
    y = _read_vectors(y, "y")
    if y.ndim == 1 or multi_output:
        return y
    return _with_mask_of(y, column_or_1d(np.asarray(y), warn=True))


def read_weights(sample_weight: Data, n_rows: int) -> Any:
    if sample_weight is None or np.isscalar(sample_weight):
        return sample_weight
    weights = _read_vectors(sample_weight, "sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but y has {n_rows} rows")
    return weights
