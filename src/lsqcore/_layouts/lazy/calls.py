"""From the arguments of a public call to their layout."""

from functools import partial
from typing import Any

import dask.array
import numpy as np

from lsqcore._design.models import Products
from lsqcore._inputs import pairing
from lsqcore._inputs.factors import RowLabels
from lsqcore._inputs.indicators import is_indicators
from lsqcore._inputs.instruments import Instruments
from lsqcore._inputs.lazy import is_lazy
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.tables import (
    Options,
    paired,
)
from lsqcore._layouts.layout import Layout
from lsqcore._layouts.lazy.blocks import (
    UnevenBlocksError,
    as_array,
    dimensions,
    grid_blocks,
    in_memory,
    row_blocks,
    unwrap,
)
from lsqcore._layouts.lazy.labels import label_arguments
from lsqcore._layouts.lazy.layouts import ChunkedRows, ChunkedSeries
from lsqcore._layouts.lazy.passes import over_blocks
from lsqcore._layouts.lazy.readers import MatrixReader, PolynomialReader, settled
from lsqcore._methods.instrumented import with_instruments
from lsqcore._types import Data

#: Series whose inputs have no more values than this are each fitted whole, by one worker.
_LARGEST_SHARED_INPUTS = 10**7


def matrix_layout(
    X: Data, y: Data, options: Options, intercept: bool, basis: Any, axis: Axis
) -> Layout:
    X, options, axis = paired("X", X, y, options, axis)
    reader = MatrixReader(
        intercept or options.absorbs, basis, labels=pairing.labels_of_cubes(X, y, axis)
    )
    return _layout_of(reader, _gather(options, X=X, y=y), options, axis)


def polynomial_layout(x: Data, y: Data, options: Options, model: Products, axis: Axis) -> Layout:
    x, options, axis = paired("x", x, y, options, axis)
    reader = PolynomialReader(model, pairing.labels_of_cubes(None, y, axis))
    return _layout_of(reader, _gather(options, x=x, y=y), options, axis)


def surface_layout(x: Data, y: Data, z: Data, options: Options, model: Products) -> Layout:
    x, y, *noise = pairing.on_image(x, y, z, options.noise())
    options = options.with_noise(*noise)
    reader = PolynomialReader(model, {"target_dims": pairing.axes_of(z, 0).dims})
    arguments = _gather(options, z=z, x=x, y=y)
    dims = {name: dimensions(value) for name, value in arguments.items()}
    if max(dims.values()) == 1:
        return _rows_of(reader, arguments, options)
    arrays = {name: as_array(value) for name, value in arguments.items()}
    if (dims["x"], dims["y"], dims["z"]) == (1, 1, 2):
        if arrays["z"].shape != (wanted := (arrays["y"].size, arrays["x"].size)):
            raise ValueError(
                f"on a grid z must be (len(y), len(x)) = {wanted}, not {arrays['z'].shape}"
            )
        arrays["y"] = arrays["y"][:, None]
    arrays = {
        name: arrays[name] for name in sorted(arrays, key=lambda n: not is_lazy(arguments[n]))
    }
    if labelled := [own for own in options.labels if isinstance(own, RowLabels)]:
        # Codes go by runs of rows, so the image does too.
        whole = dask.array.broadcast_arrays(*arrays.values())
        for labels in labelled:
            labels.lay_out(whole[0].shape)
        rows = _rows_of(reader, dict(zip(arrays, map(np.ravel, whole), strict=True)), options)
    else:
        indexes, blocks = zip(*grid_blocks(arrays), strict=True)
        rows = ChunkedRows(reader, list(blocks), options, grid=tuple(i + 1 for i in indexes[-1]))
    rows.is_image = True
    return rows


def penalised_rows(
    X: Data, y: Data, options: Options, intercept: bool, basis: Any, axis: Axis, as_columns: bool
) -> ChunkedRows:
    X, options, axis = paired("X", X, y, options, axis)
    reader = MatrixReader(
        intercept,
        basis,
        labels=pairing.labels_of_cubes(X, y, axis),
        penalised=True,
        as_columns=as_columns,
    )
    arguments, axis = _samples_first(_gather(options, X=X, y=y), axis)
    return _rows_of(reader, arguments, options, axis)


def instrumented_layout(
    X: Data, y: Data, instruments: Data, options: Options, intercept: bool, basis: Any
) -> ChunkedRows:
    X, options, _ = paired("X", X, y, options, 0)
    reader = MatrixReader(intercept, basis, as_columns=True)
    return _rows_of(reader, _gather(options, X=X, y=y, instruments=instruments), options)


def _with_instruments(
    reader: MatrixReader, parts: dict[str, Data], options: Options, axis: int
) -> Any:
    own = Instruments(parts["instruments"], reader.intercept)
    data, model = reader(parts, own.among(options), axis)
    if any(map(is_indicators, own.sources)):
        raise TypeError("blocks may differ in their categories, so pass instruments as 0/1 columns")
    table, model = with_instruments(data.table, model, own)
    return data._replace(table=table), model


def _model_of(reader: MatrixReader, parts: dict[str, Data], options: Options) -> Any:
    return reader(parts, options, 0)[1]


def _gather(options: Options, **arguments: Data) -> dict[str, Data]:
    """The arguments with any weights or sigmas. Checks what needs no data."""
    for name in {own.argument for own in options.labels} & {"sigma_x", "noise_cov"}:
        raise TypeError(f"{name} needs all of a fit's rows in memory: compute them first")
    given = {name: getattr(options, name) for name in ("weights", "sigma")}
    given = {name: value for name, value in given.items() if value is not None}
    Options(**dict.fromkeys(given, 1), missing=options.missing).read()  # type: ignore[arg-type]
    if options.offset:
        given["offset"] = options.offset.given
    return {name: unwrap(value, name) for name, value in (arguments | given).items()}


def _samples_first(arguments: dict[str, Data], axis: int) -> tuple[dict[str, Data], int]:
    dims = dimensions(arguments["y"])
    axis = np.lib.array_utils.normalize_axis_index(axis, dims, "y")
    moved = {
        name: np.moveaxis(as_array(value) if is_lazy(value) else in_memory(value), axis, 0)
        for name, value in list(arguments.items())[1:]
        if axis and dimensions(value) == dims
    }
    return arguments | moved, axis


def _layout_of(reader: Any, arguments: dict[str, Data], options: Options, axis: int) -> Layout:
    arguments, axis = _samples_first(arguments, axis)
    inputs = next(iter(arguments.values()))
    y = arguments["y"]
    if isinstance(y, np.ndarray | dask.array.Array) and y.ndim > 1:
        width = inputs.shape[1] if dimensions(inputs) > 1 else 1
        if y.size and y.shape[0] * width <= _LARGEST_SHARED_INPUTS:
            return ChunkedSeries(reader, arguments, options, axis)
    return _rows_of(reader, arguments, options, axis)


def _rows_of(
    reader: Any, arguments: dict[str, Data], options: Options, axis: int = 0
) -> ChunkedRows:
    def in_blocks(measure: bool) -> ChunkedRows:
        blocks = row_blocks(arguments, measure)
        own = settled(reader, arguments, blocks, options)
        if "instruments" not in arguments:
            return ChunkedRows(own, blocks, options, axis)
        rows = ChunkedRows(partial(_with_instruments, own), blocks, options, axis)
        rows.model = over_blocks(partial(_model_of, own), None, blocks[:1], options)[0]
        return rows

    options, arguments = options._replace(per_series=False), arguments | label_arguments(options)
    try:
        return in_blocks(measure=False)
    except UnevenBlocksError:
        return in_blocks(measure=True)
