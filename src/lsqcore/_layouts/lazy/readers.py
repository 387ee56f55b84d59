"""Reading a block in the same terms as every other."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsqcore._design.models import LinearModel, Products
from lsqcore._design.problems import model_of
from lsqcore._inputs import frames
from lsqcore._inputs.lazy import is_lazy
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.tables import (
    Dataset,
    Options,
    chunk_data,
    curve_data,
    declared_schema,
    matrix_data,
    surface_data,
)
from lsqcore._layouts.lazy.blocks import (
    Block,
)
from lsqcore._layouts.lazy.passes import over_blocks
from lsqcore._types import Data, Floats

Problem = tuple[Dataset, LinearModel]


class MatrixReader(NamedTuple):
    """Reads a block of a function of a matrix, in the same terms as every other block."""

    intercept: bool
    basis: Any
    schema: Schema | None = None
    labels: dict[str, Any] | None = None
    penalised: bool = False
    as_columns: bool = False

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
        return model_of(data, self.intercept, self.basis, self.as_columns, self.penalised)


class PolynomialReader(NamedTuple):
    model: Products
    labels: dict[str, Any] | None = None

    def __call__(self, parts: dict[str, Data], options: Options, axis: int) -> Problem:
        if "z" in parts:
            data = surface_data(parts["x"], parts["y"], parts["z"], options, self.model.centred)
        else:
            data = curve_data(parts["x"], parts["y"], options, axis, self.model.centred)
        return data, self.model.over(_labelled(data, self.labels).table.schema)


def _labelled(data: Dataset, labels: dict[str, Any] | None) -> Dataset:
    if labels:
        data.table.schema = dataclasses.replace(data.table.schema, **labels)
    return data


def settled(reader: Any, arguments: dict[str, Data], blocks: list[Block], options: Options) -> Any:
    """A reader that knows what no block can tell alone: the categories, and a basis's range.

    Each of the two costs a pass over the data, which most fits need neither of.
    """
    if not isinstance(reader, MatrixReader) or not blocks:
        return reader
    X = arguments["X"]
    if hasattr(X, "map_partitions") or not is_lazy(X):
        schema = declared_schema(getattr(X, "_meta", X))
        if schema.levels:
            seen = over_blocks(partial(_find_levels, reader), _join_levels, blocks, options)
            levels = {name: _in_order(seen[name], own) for name, own in schema.levels.items()}
            reader = reader._replace(schema=dataclasses.replace(schema, levels=levels))
    if reader.basis is not None:
        from lsqcore._design.bases.ranges import needs_ranges, with_ranges

        if needs_ranges(reader.basis):
            schema, ranges = over_blocks(
                partial(_find_ranges, reader), _join_ranges, blocks, options
            )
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
    from lsqcore._design.bases.ranges import ranges_of

    data = reader.read(parts, options, 0)
    return data.table.schema, ranges_of(data, reader.basis)


def _join_ranges(*found: tuple[Schema, Floats]) -> tuple[Schema, Floats]:
    lows, highs = np.array([ranges for _, ranges in found]).T
    return found[0][0], np.stack([np.fmin.reduce(lows, 1), np.fmax.reduce(highs, 1)], axis=1)
