"""Fits of Dask collections. Workers reduce blocks to triangles, and only those travel."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask.array
import numpy as np

from lsqcore._design.models import LinearModel, Products
from lsqcore._design.problems import model_of
from lsqcore._inputs import frames, pairing
from lsqcore._inputs.lazy import is_lazy
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.tables import (
    Dataset,
    Options,
    chunk_data,
    curve_data,
    declared_schema,
    matrix_data,
    paired,
    surface_data,
)
from lsqcore._layouts.blocks import (
    Block,
    Task,
    UnevenBlocksError,
    as_array,
    compute,
    dimensions,
    grid_blocks,
    in_memory,
    row_blocks,
    take_rows,
    unwrap,
    whole,
)
from lsqcore._layouts.layout import Layout, Solved
from lsqcore._layouts.members import MemberModel
from lsqcore._layouts.reduced import Reduced, join
from lsqcore._layouts.series import Series
from lsqcore._methods.method import Method
from lsqcore._results.assembly import assemble
from lsqcore._types import Data, Floats

Problem = tuple[Dataset, LinearModel]

#: Series whose inputs have no more values than this are each fitted whole, by one worker.
_LARGEST_SHARED_INPUTS = 10**7


class MatrixReader(NamedTuple):
    """Reads a block of a function of a matrix, in the same terms as every other block."""

    intercept: bool
    basis: Any
    schema: Schema | None = None
    labels: dict[str, Any] | None = None
    penalised: bool = False

    def read(self, parts: dict[str, Data], options: Options, axis: int) -> Dataset:
        X = parts["X"]
        if self.schema is None:
            return _labelled(matrix_data(X, parts["y"], options, axis, self.intercept), self.labels)
        if frames.is_pandas(X, "DataFrame", "Series") and self.schema.levels:
            X = _with_levels(X, self.schema)
        data = chunk_data(X, parts["y"], options, self.schema, self.intercept, axis)
        return _labelled(data, self.labels)

    def __call__(self, parts: dict[str, Data], options: Options, axis: int) -> Problem:
        data = self.read(parts, options, axis)
        return model_of(data, self.intercept, self.basis, penalised=self.penalised)


class PolynomialReader(NamedTuple):
    model: Products
    labels: dict[str, Any] | None = None

    def __call__(self, parts: dict[str, Data], options: Options, axis: int) -> Problem:
        if "z" in parts:
            data = surface_data(parts["x"], parts["y"], parts["z"], options, self.model.centred)
        else:
            data = curve_data(parts["x"], parts["y"], options, axis, self.model.centred)
        return data, self.model.over(_labelled(data, self.labels).table.schema)


def matrix_layout(
    X: Data, y: Data, options: Options, intercept: bool, basis: Any, axis: Axis
) -> Layout:
    X, options, axis = paired("X", X, y, options, axis)
    reader = MatrixReader(intercept, basis, labels=pairing.labels_of_cubes(X, y, axis))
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
    lazy_first = sorted(arrays, key=lambda name: not is_lazy(arguments[name]))
    blocks = [block for _, block in grid_blocks({name: arrays[name] for name in lazy_first})]
    return ChunkedRows(reader, blocks, options)


def penalised_rows(
    X: Data, y: Data, options: Options, intercept: bool, basis: Any, axis: Axis
) -> "ChunkedRows":
    X, options, axis = paired("X", X, y, options, axis)
    reader = MatrixReader(
        intercept, basis, labels=pairing.labels_of_cubes(X, y, axis), penalised=True
    )
    arguments, axis = _samples_first(_gather(options, X=X, y=y), axis)
    return _rows_of(reader, arguments, options, axis)


def _labelled(data: Dataset, labels: dict[str, Any] | None) -> Dataset:
    if labels:
        data.table.schema = dataclasses.replace(data.table.schema, **labels)
    return data


def _gather(options: Options, **arguments: Data) -> dict[str, Data]:
    """The arguments with any weights or sigmas. Checks what needs no data."""
    given = {name: getattr(options, name) for name in ("weights", "sigma")}
    given = {name: value for name, value in given.items() if value is not None}
    Options(**dict.fromkeys(given, 1), missing=options.missing).read()  # type: ignore[arg-type]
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


class ChunkedRows(Layout):
    """Blocks of rows. Making it takes the first pass, which reduces them to their triangle."""

    def __init__(self, reader: Any, blocks: list[Block], options: Options, axis: int = 0) -> None:
        self.reader, self.blocks, self.options = reader, blocks, options
        reduced = _tree(partial(_reduce_block, reader), join, blocks, options) if blocks else None
        if reduced is None:
            raise ValueError("no usable rows: the data is empty, masked, missing or of zero weight")
        self.reduced: Reduced = dataclasses.replace(reduced, axis=axis)

    def solve(self, method: Method) -> Solved:
        if method.needs_rows:
            raise TypeError("loss and cov need the rows of this Dask collection; compute it first")
        return self.reduced.solve(method)


def _rows_of(
    reader: Any, arguments: dict[str, Data], options: Options, axis: int = 0
) -> ChunkedRows:
    def in_blocks(measure: bool) -> ChunkedRows:
        blocks = row_blocks(arguments, measure)
        return ChunkedRows(_settled(reader, arguments, blocks, options), blocks, options, axis)

    options = options._replace(per_series=False)
    try:
        return in_blocks(measure=False)
    except UnevenBlocksError:
        return in_blocks(measure=True)


def _tree(leaf: Callable[..., Any], merge: Any, blocks: list[Block], options: Options) -> Any:
    """merge(*(leaf(block) for block in blocks)), or without `merge` each block's result."""
    rules = Options(missing=options.missing, per_series=options.per_series)
    work = partial(_call, leaf, rules)
    tasks: list[Task] = [
        (partial(_run, work, block.place, block.cuts, tuple(block.parts)), [*block.parts.values()])
        for block in blocks
    ]
    return compute(tasks, merge)


def _run(
    work: Any, place: str, cuts: dict[str, slice], names: tuple[str, ...], *values: Data
) -> Any:
    parts = dict(zip(names, values, strict=True))
    parts |= {name: take_rows(parts[name], rows) for name, rows in cuts.items()}
    lengths = {part.shape[0] for part in parts.values() if dimensions(part)}
    if place.startswith("partition") and len(lengths) > 1:
        raise UnevenBlocksError(f"the arguments differ in length in {place}")
    try:
        return work(parts)
    except ValueError as error:
        raise ValueError(f"in {place}: {error}") from None


def _call(leaf: Callable[..., Any], options: Options, parts: dict[str, Data]) -> Any:
    return leaf(parts, options._replace(weights=parts.get("weights"), sigma=parts.get("sigma")))


def _reduce_block(reader: Any, parts: dict[str, Data], options: Options) -> Reduced | None:
    return Reduced.of(*reader(parts, options, 0))


def _settled(reader: Any, arguments: dict[str, Data], blocks: list[Block], options: Options) -> Any:
    """A reader that knows what no block can tell alone: the categories, and a basis's range.

    Each of the two costs a pass over the data, which most fits need neither of.
    """
    if not isinstance(reader, MatrixReader) or not blocks:
        return reader
    X = arguments["X"]
    if hasattr(X, "map_partitions") or not is_lazy(X):
        schema = declared_schema(getattr(X, "_meta", X))
        if schema.levels:
            seen = _tree(partial(_find_levels, reader), _join_levels, blocks, options)
            levels = {name: _in_order(seen[name], own) for name, own in schema.levels.items()}
            reader = reader._replace(schema=dataclasses.replace(schema, levels=levels))
    if reader.basis is not None:
        from lsqcore._design.bases.model import needs_ranges, with_ranges

        if needs_ranges(reader.basis):
            schema, ranges = _tree(partial(_find_ranges, reader), _join_ranges, blocks, options)
            reader = reader._replace(basis=with_ranges(reader.basis, schema, ranges))
    return reader


def _find_levels(reader: MatrixReader, parts: dict[str, Data], options: Options) -> Any:
    data = reader.read(parts, options, 0)
    return {name: set(labels) for name, labels in data.table.schema.levels.items()}


def _join_levels(*found: dict[str, set[Any]]) -> dict[str, set[Any]]:
    return {name: set().union(*(levels[name] for levels in found)) for name in found[0]}


def _in_order(seen: set[Any], declared: tuple[Any, ...]) -> tuple[Any, ...]:
    """Dask does not always know the categories in advance. Then they are sorted."""
    if seen <= set(declared):
        return tuple(label for label in declared if label in seen)
    return tuple(sorted(seen))


def _with_levels(X: Any, schema: Schema) -> Any:
    """Other categories occur only in rows that are left out, and become missing."""
    if frames.is_series(X):
        return _only(X, next(iter(schema.levels.values())))
    X = X.copy(deep=False)
    for name in X.columns:
        if str(name) in schema.levels:
            X[name] = _only(X[name], schema.levels[str(name)])
    return X


def _only(column: Any, levels: tuple[Any, ...]) -> Any:
    unused = np.array([label not in levels for label in frames.codes_of(column).labels], bool)
    return column.cat.remove_categories(column.cat.categories[unused])


def _find_ranges(reader: MatrixReader, parts: dict[str, Data], options: Options) -> Any:
    from lsqcore._design.bases.model import ranges_of

    data = reader.read(parts, options, 0)
    return data.table.schema, ranges_of(data, reader.basis)


def _join_ranges(*found: tuple[Schema, Floats]) -> tuple[Schema, Floats]:
    lows, highs = np.array([ranges for _, ranges in found]).T
    return found[0][0], np.stack([np.fmin.reduce(lows, 1), np.fmax.reduce(highs, 1)], axis=1)


class ChunkedSeries(Layout):
    """Each worker takes whole series, which may then have gaps and weights of their own."""

    def __init__(
        self, reader: Any, arguments: dict[str, Data], options: Options, axis: int
    ) -> None:
        name, inputs = next(iter(arguments.items()))
        y = as_array(arguments["y"])
        if y.numblocks[0] > 1:
            y = y.rechunk({0: -1} | dict.fromkeys(range(1, y.ndim), "auto"))
        arrays = {"y": y}
        for label in arguments.keys() - {name, "y"}:
            noise = as_array(arguments[label])
            if noise.ndim not in (0, 1, y.ndim):
                raise ValueError(f"{label} has shape {noise.shape}, and y {y.shape}")
            arrays[label] = noise.reshape(-1, *[1] * (y.ndim - 1)) if noise.ndim == 1 else noise
        shared = {name: whole(inputs)}
        indexes, blocks = zip(*grid_blocks(arrays), strict=True)
        with_inputs = [block._replace(parts=block.parts | shared) for block in blocks]
        options = options._replace(per_series=True)
        self.reader = _settled(reader, arguments, with_inputs, options)
        edges = [np.cumsum([0, *own]) for own in y.chunks]
        self.places = [
            tuple(slice(own[i], own[i + 1]) for own, i in zip(edges[1:], index[1:], strict=True))
            for index in indexes
        ]
        self.blocks, self.options, self.shape, self.axis = with_inputs, options, y.shape[1:], axis

    def solve(self, method: Method) -> Solved:
        found = _tree(partial(_solve_block, self.reader, method), None, self.blocks, self.options)
        parts = [(place, solution) for place, (_, solution) in zip(self.places, found, strict=True)]
        return MemberModel(found[0][0]), assemble(parts, self.shape, self.axis)


def _solve_block(reader: Any, method: Method, parts: dict[str, Data], options: Options) -> Any:
    data, model = reader(parts, options, 0)
    return model, Series(data, model).solve(method)[1]
