"""Real calls of the user's functions, with what they return checked."""

from functools import partial
from typing import Any

import numpy as np

from lsqcore._core.nonlinear.called import Call, CalledModel
from lsqcore._inputs.containers import bare
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.units import UNITLESS, Unit
from lsqcore._nonlinear.outputs import Outputs, Residuals
from lsqcore._nonlinear.predictors import Packing, pack
from lsqcore._nonlinear.signatures import Function, positional
from lsqcore._types import Array, Floats


def as_numbers(
    result: Any, what: str, unit: Unit = UNITLESS, may_be_complex: bool = False
) -> Array:
    result = bare(result, f"the result of {what}", unit)
    values = np.asarray(result)
    if values.dtype.kind not in ("biufc" if may_be_complex else "biuf"):
        kind = "complex numbers" if values.dtype.kind == "c" else type(result).__name__
        raise TypeError(f"{what} must return real numbers, but returned {kind}")
    values = values if values.dtype.kind in "fc" else values.astype(float)
    return np.where(result.mask, np.nan, values) if np.ma.isMaskedArray(result) else values


def _spread(rows: Array, known: Any) -> Array:
    if known is None:
        return rows
    spread = np.full((len(known), *rows.shape[1:]), np.nan, rows.dtype)
    spread[known] = rows
    return spread


def _tidy_values(n: int, known: Any, unit: Unit, result: Any) -> Array:
    values = as_numbers(result, "the model", unit)
    if values.shape not in ((n,), (), (1,), (n, 1), (1, n)):
        raise ValueError(
            f"the model must return one value for each of the {n} points, "
            f"but returned shape {values.shape}"
        )
    return _spread(values if values.shape == (n,) else np.broadcast_to(values.ravel(), n), known)


def _tidy_slopes(shape: tuple[int, int], known: Any, result: Any) -> Array:
    slopes = as_numbers(result, "jac")
    if slopes.shape != shape and (shape[1] > 1 or slopes.shape != shape[:1]):
        raise ValueError(f"jac must return shape {shape}, but returned {slopes.shape}")
    return _spread(slopes.reshape(shape), known)


def _tidy_stacked(
    outputs: Outputs, n: int, known: Any, unit: Unit, extra: tuple[int, ...], result: Any
) -> Array:
    result = result.toarray() if extra and hasattr(result, "toarray") else result
    values = as_numbers(result, "jac" if extra else "the model", unit, outputs.is_complex)
    return _spread(outputs.as_rows(values, n, extra).reshape(-1, *extra), known)


class Caller:
    """A model on fixed rows of x. Rows where x is not `known` are kept from it, and give NaN."""

    __slots__ = "_x", "function", "known", "n_known", "n_rows", "outputs", "values"

    def __init__(
        self,
        function: Function,
        columns: Floats,
        known: Any,
        layout: Packing,
        schema: Schema,
        outputs: Outputs | None = None,
    ) -> None:
        self.n_rows = n = columns.shape[1]
        if known is not None:
            columns, n = columns[:, known], -1
        self.function, self.n_known, self.outputs = positional(function), columns.shape[1], outputs
        self._x: Any = (
            columns[0] if layout == "vector" else lambda: pack(columns.copy(), layout, schema)
        )
        if outputs is None:
            tidy = partial(_tidy_values, self.n_known, known, schema.target_unit)
        else:
            self.n_rows, known = (
                self.n_rows * outputs.size,
                known if known is None else np.tile(known, outputs.size),
            )
            tidy = partial(_tidy_stacked, outputs, self.n_known, known, schema.target_unit, ())
            if isinstance(outputs, Residuals):
                self._x = tuple  # it has none
            n = n if self._x is tuple and not outputs.is_complex else -1
        #: For each of the stacked rows.
        self.known = known
        self.values = Call(self.function, self._x, tidy, n)

    def x(self) -> Any:
        return self._x() if callable(self._x) else self._x.copy()

    def ends(self) -> tuple[float, float] | None:
        """Of an x that is a vector."""
        return None if callable(self._x) else (self._x.item(0), self._x.item(-1))

    def as_model(self, n_params: int, jac: Function | None = None) -> CalledModel:
        if jac is None:
            return CalledModel(self.values, None, n_params, self.n_rows)
        if self.outputs is None:
            tidy = partial(_tidy_slopes, (self.n_known, n_params), self.known)
        else:
            tidy = partial(
                _tidy_stacked, self.outputs, self.n_known, self.known, UNITLESS, (n_params,)
            )
        return CalledModel(
            self.values, Call(positional(jac), self._x, tidy, -1), n_params, self.n_rows
        )
