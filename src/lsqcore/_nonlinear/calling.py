"""Real calls of the user's functions, with what they return checked."""

from functools import partial
from typing import Any

import numpy as np

from lsqcore._core.nonlinear.called import Call, CalledModel
from lsqcore._inputs.containers import bare
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.units import UNITLESS, Unit
from lsqcore._nonlinear.predictors import Layout, pack
from lsqcore._nonlinear.signatures import Function, positional
from lsqcore._types import Array, Floats


def _real(result: Any, what: str, unit: Unit = UNITLESS) -> Array:
    result = bare(result, f"the result of {what}", unit)
    values = np.asarray(result)
    if values.dtype.kind not in "biuf":
        kind = "complex numbers" if values.dtype.kind == "c" else type(result).__name__
        raise TypeError(f"{what} must return real numbers, but returned {kind}")
    values = values if values.dtype.kind == "f" else values.astype(float)
    return np.where(result.mask, np.nan, values) if np.ma.isMaskedArray(result) else values


def _spread(rows: Array, known: Any) -> Array:
    if known is None:
        return rows
    spread = np.full((len(known), *rows.shape[1:]), np.nan, rows.dtype)
    spread[known] = rows
    return spread


def _tidy_values(n: int, known: Any, unit: Unit, result: Any) -> Array:
    values = _real(result, "the model", unit)
    if values.shape not in ((n,), (), (1,), (n, 1), (1, n)):
        raise ValueError(
            f"the model must return one value for each of the {n} points, "
            f"but returned shape {values.shape}"
        )
    return _spread(values if values.shape == (n,) else np.broadcast_to(values.ravel(), n), known)


def _tidy_slopes(shape: tuple[int, int], known: Any, result: Any) -> Array:
    slopes = _real(result, "jac")
    if slopes.shape != shape and (shape[1] > 1 or slopes.shape != shape[:1]):
        raise ValueError(f"jac must return shape {shape}, but returned {slopes.shape}")
    return _spread(slopes.reshape(shape), known)


class Caller:
    """A model on fixed rows of x. Rows where x is not `known` are kept from it, and give NaN."""

    __slots__ = "_x", "function", "known", "n_known", "values"

    def __init__(
        self, function: Function, columns: Floats, known: Any, layout: Layout, schema: Schema
    ) -> None:
        columns = columns if known is None else columns[:, known]
        function = positional(function)
        self.function, self.known, self.n_known = function, known, columns.shape[1]
        self._x = columns[0] if layout == "vector" else lambda: pack(columns.copy(), layout, schema)
        tidy = partial(_tidy_values, self.n_known, known, schema.target_unit)
        self.values = Call(function, self._x, tidy, self.n_known if known is None else -1)

    def x(self) -> Any:
        return self._x() if callable(self._x) else self._x.copy()

    def as_model(self, n_params: int, jac: Function | None = None) -> CalledModel:
        tidy = partial(_tidy_slopes, (self.n_known, n_params), self.known)
        slopes = None if jac is None else Call(jac, self._x, tidy, -1)
        n_rows = self.n_known if self.known is None else len(self.known)
        return CalledModel(self.values, slopes, n_params, n_rows)
