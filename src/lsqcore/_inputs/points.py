"""New points to evaluate a fit at. NaN and masks pass through to the result."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._inputs import frames
from lsqcore._inputs.columns import read_array, read_array_like, read_like, to_floats
from lsqcore._inputs.indicators import with_origins
from lsqcore._inputs.pairing import on_one_grid
from lsqcore._inputs.rows import check_values
from lsqcore._inputs.schema import CURVE_SCHEMA, Schema
from lsqcore._inputs.sources import Source, as_source
from lsqcore._inputs.sparse import SparseSource, is_sparse, read_sparse
from lsqcore._inputs.tables import Options, as_lines, broadcast_shape
from lsqcore._inputs.units import ANY
from lsqcore._types import Array, Data, Floats

_NEEDS_FRAME = "this fit has categorical columns, so X must be a data frame"


class Points(NamedTuple):
    """Rows for the core, and how to lay one result for each out as the user's points were."""

    sources: Sequence[Source]
    shape: tuple[int, ...]
    transposed: bool = False

    def table(self, origins: Sequence[float] | Floats = ()) -> Table:
        """The rows, with masked ones still in, counted from the origins that a fit used."""
        sources = self.sources
        if any(origins):
            if isinstance(sources[0], SparseSource):
                raise TypeError("this fit has columns of times, so X cannot be sparse")
            sources = with_origins(sources, origins)
        table = Table(sources)
        table.points = self.shape, self.transposed
        return table

    def arrange(self, rows: Floats, axis: int = 0) -> Any:
        """From (batch..., rows) to the points' shape, placed at `axis` among the batch axes."""
        values = self._unflatten(rows)
        masks = [source.mask for source in self.sources if source.mask is not None]
        if masks:
            hidden = [mask.reshape(rows.shape[-1], -1).any(axis=1) for mask in masks if mask.size]
            mask = self._unflatten(np.any([np.zeros(rows.shape[-1], bool), *hidden], axis=0))
            mask = np.broadcast_to(mask, values.shape).copy()
            values = np.ma.masked_array(np.where(mask, np.nan, values), mask)
        batch = rows.ndim - 1
        if axis < batch:
            order = [*range(axis), *range(batch, values.ndim), *range(axis, batch)]
            values = values.transpose(order)
        return values if values.ndim else values[()]

    def _unflatten(self, rows: Array) -> Array:
        if not self.transposed:
            return rows.reshape(rows.shape[:-1] + self.shape)
        batch = rows.ndim - 1
        values = rows.reshape(rows.shape[:-1] + self.shape[::-1])
        return values.transpose(*range(batch), *range(values.ndim - 1, batch - 1, -1))


def _plain_columns(X: Data, schema: Schema) -> list[Array] | None:
    """Those of a frame of plain numbers, if they are the fit's columns in order."""
    if schema.levels or schema.has_times or not (plain := frames.plain_frame(X)):
        return None
    names, wanted = plain[0], schema.variables
    by_position = not schema.by_name and len(names) == len(wanted) and set(names) != set(wanted)
    return plain[1] if names == wanted or by_position else None


def read_points(X: Sequence[Data], schema: Schema) -> Points:
    """The arguments of `predict`, for a fit with this schema."""
    if len(X) != len(schema.arguments):
        raise TypeError(f"this fit is evaluated at {' and '.join(schema.arguments)}")
    if schema.arguments == ("X",):
        return _matrix_points(X[0], schema)
    names = schema.arguments
    if len(X) == 1 and type(X[0]) is np.ndarray and X[0].ndim == 1:
        return Points([as_source(X[0], names[0], schema.unit_of(0))], X[0].shape)
    if len(X) > 1:
        X = on_one_grid(list(zip(names, X, strict=True)), schema.target_dims)
    return elementwise({n: read_array(X[j], n, schema.unit_of(j)) for j, n in enumerate(names)})


def elementwise(parts: dict[str, Source]) -> Points:
    shape = broadcast_shape(parts)
    like = max((part.values for part in parts.values()), key=np.size)
    sources, transposed = as_lines(list(parts.values()), shape, like)
    return Points(sources, shape, transposed)


def _matrix_points(X: Data, schema: Schema) -> Points:
    width = len(schema.variables)
    if parts := _plain_columns(X, schema):
        return Points(list(map(Source, parts)), (len(X),))
    if is_sparse(X):
        if schema.levels:
            raise TypeError(_NEEDS_FRAME)
        if schema.has_times:
            raise TypeError("this fit has columns of times, so X cannot be sparse")
        rows = read_sparse(X)
        if not isinstance(rows, SparseSource):
            return _matrix_points(rows.values, schema)
        if rows.n_columns != width:
            raise ValueError(f"X has shape {X.shape}, but the fit needs {width} columns")
        return Points(cast("list[Source]", [rows]), X.shape[:1])
    frame = frames.as_frame_or_series(X, "X")
    if frame is not None and frames.is_series(frame) and width != 1:  # one row
        if schema.by_name and frames.is_pandas(frame, "Series"):
            return Points(read_like(frame.to_frame().T, schema), ())
        X, frame = frames.numbers_of(frame, "X", ANY), None
    if frame is not None:
        sources = read_like(frame, schema) or [Source(np.empty((len(frame), 0)))]
        return Points(sources, (len(frame),))
    if schema.levels:
        raise TypeError(_NEEDS_FRAME)
    source = read_array_like(X, schema)
    shape = source.values.shape
    if len(shape) == 2 and shape[1] == width:
        return Points([source], shape[:1])
    if width == 1 and len(shape) < 2:
        return elementwise({"X": source})
    if shape[-1:] != (width,):
        raise ValueError(f"X has shape {shape}, but the fit needs {width} columns")
    return Points([source.apply(lambda a: a.reshape(-1, width))], shape[:-1])


def read_noise(
    options: Options, shape: tuple[int, ...], schema: Schema = CURVE_SCHEMA
) -> tuple[Floats, Weighting]:
    """The weights or sigmas of new points, checked and broadcast. Masked ones read as NaN."""
    source, weighting, label = options.read(schema.target_unit, schema.weights_unit)
    if source is None:
        return np.ones(shape), weighting
    flat = source.apply(np.ravel)
    table = Table([np.zeros(flat.values.size)], (), flat, weighting, options.missing == "drop")
    check_values(table, Schema(("x",), {}))
    values = to_floats(source)
    if source.mask is not None:
        values = np.where(source.mask, np.nan, values)
    try:
        return np.broadcast_to(values, shape), weighting
    except ValueError:
        raise ValueError(f"{label} has shape {values.shape}, and the points {shape}") from None
