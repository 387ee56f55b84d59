"""The data of a fit, as a Table whose `schema` says what its columns are."""

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._inputs import frames, pairing
from lsqcore._inputs.columns import (
    library_of,
    name_of,
    read_array,
    read_array_like,
    read_like,
    read_matrix,
)
from lsqcore._inputs.containers import is_data_array
from lsqcore._inputs.factors import RowLabels
from lsqcore._inputs.offsets import Offset
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.rows import usable_rows
from lsqcore._inputs.schema import CURVE_SCHEMA, SURFACE_SCHEMA, Schema
from lsqcore._inputs.sources import Source, spread_to
from lsqcore._inputs.sparse import is_sparse
from lsqcore._inputs.units import ANY, NUMBER, UNITLESS, Difference, Unit
from lsqcore._limits import check_columns
from lsqcore._types import Array, Data, Flags, Missing

if TYPE_CHECKING:
    from lsqcore._inputs.errors import KnownErrors

#: Shorter lines would make tiles too small to be worth reading an array in place.
_SHORTEST_LINE = 32


class Options(NamedTuple):
    """What every fitting function takes."""

    weights: Data = None
    sigma: Data = None
    missing: Missing = "raise"
    #: Whether the caller handles weights that differ among the series of y: see Dataset.noise.
    per_series: bool = False
    #: The other options that have a value for each row. A row that lacks one is left out, or is
    #: an error.
    labels: "tuple[RowLabels | KnownErrors | Offset, ...]" = ()

    @property
    def absorbs(self) -> bool:
        return any(labels.argument == "absorb" for labels in self.labels)

    @property
    def offset(self) -> Offset | None:
        return next((own for own in self.labels if isinstance(own, Offset)), None)

    def read(
        self, target_unit: Unit = NUMBER, weights_unit: Unit = ANY
    ) -> tuple[Source | None, Weighting, str]:
        """The weights or sigmas, which of the two they are, and their argument's name."""
        if self.missing not in ("raise", "drop"):
            raise ValueError(f"missing must be 'raise' or 'drop', not {self.missing!r}")
        if self.weights is not None and self.sigma is not None:
            raise ValueError("pass weights or sigma, not both")
        if self.weights is not None:
            return read_array(self.weights, "weights", weights_unit), Weighting.WEIGHTS, "weights"
        if self.sigma is not None:
            unit = UNITLESS if target_unit == ANY else Difference(target_unit)
            return read_array(self.sigma, "sigma", unit), Weighting.SIGMAS, "sigma"
        return None, Weighting.UNWEIGHTED, ""

    def check_indexes(self, *arguments: tuple[str, Data]) -> None:
        pairing.check_indexes([*arguments, *self.noise()])

    def noise(self) -> list[tuple[str, Data]]:
        """The weights and the sigmas, by name."""
        return [("weights", self.weights), ("sigma", self.sigma)]

    def with_noise(self, weights: Data, sigma: Data) -> "Options":
        is_same = weights is self.weights and sigma is self.sigma
        return self if is_same else self._replace(weights=weights, sigma=sigma)


def paired(label: str, X: Data, y: Data, options: Options, axis: Axis) -> tuple[Data, Options, int]:
    """`X`, the options and the axis of `y`, once their labels are matched with those of `y`."""
    has_labels = pairing.has_labels(X) or pairing.has_labels(y)
    for labels in options.labels:
        for column in labels.named_columns():
            if has_labels:
                pairing.check_indexes([(label, X), column])
                pairing.check_indexes([("y", y), column])
    noise = options.sigma if options.weights is None else options.weights
    if type(axis) is int and not pairing.needs_ordering(X, y, noise):
        if has_labels:
            options.check_indexes((label, X), ("y", y))
        return X, options, axis
    (X,), noise, position = pairing.along_rows([(label, X)], y, options.noise(), axis)
    return X, options.with_noise(*noise), position


class Transposed(NamedTuple):
    """The series of a `y` that was read in its memory order, to save a copy."""

    #: The lengths of the batch axes, slowest first.
    shape: tuple[int, ...]
    #: The transposition that puts them in the user's order.
    axes: tuple[int, ...]

    def restore(self, array: Array, axis: int = 0) -> Array:
        """A view with the user's batch axes in place of the one `axis` of series."""
        end = axis + len(self.shape)
        array = array.reshape(*array.shape[:axis], *self.shape, *array.shape[axis + 1 :])
        return np.moveaxis(array, [axis + i for i in self.axes], range(axis, end))


class Dataset(NamedTuple):
    table: Table
    #: The shape of the table's series, in C order: empty for a plain vector.
    batch: tuple[int, ...] = ()
    #: Where `y` has its samples.
    axis: int = 0
    #: Weights or sigmas with a column for each series. The table is then unweighted.
    noise: tuple[Source, Weighting] | None = None
    #: Only with `per_series`. Then `batch` is flat, so that the user's shape cannot be had without
    #: the user's order: from `in_order`, or by restoring the results.
    transposed: Transposed | None = None

    def in_order(self) -> "Dataset":
        """With the series in the user's order and shape, at the cost of a copy if transposed."""
        if (transposed := self.transposed) is None:
            return self
        old = self.table

        def ordered(source: Source) -> Source:
            return source.apply(lambda a: transposed.restore(a, 1).reshape(a.shape))

        table = Table(
            old.inputs, [*map(ordered, old.targets)], old.weights, old.weighting, old.drop_nan
        )
        table.schema = old.schema
        batch = tuple(transposed.shape[i] for i in transposed.axes)
        return Dataset(
            table, batch, self.axis, self.noise and (ordered(self.noise[0]), self.noise[1])
        )


def matrix_data(X: Data, y: Data, options: Options, axis: Axis, centred: bool) -> Dataset:
    """For a function of a matrix `X`. If `centred`, times may count from an origin."""
    X, options, axis = paired("X", X, y, options, axis)
    data = with_targets(*read_matrix(X), y, options, axis, centred)
    if data.table.schema.levels and not (usable := _used_by_any_series(data)).all():
        data = with_targets(*read_matrix(X, usable), y, options, axis, centred)
    return data


def plain_series_data(table: Table) -> Dataset:
    """For a `plain_table` whose y is a matrix."""
    table.targets = (Source(table.targets[0]),)
    return Dataset(table, (table.n_targets,))


def declared_schema(X: Data) -> Schema:
    """The schema for `X` and the chunks after it: with every declared category, seen or not."""
    _, schema, n_rows = read_matrix(X)
    schema = schema.changed(target_unit=ANY, weights_unit=ANY)  # each chunk's own
    if not schema.levels:
        return schema
    frame = frames.as_frame_or_series(X, "X")
    columns = frames.named_columns(frame, "X") if schema.by_name else {schema.variables[0]: frame}
    levels = {name: tuple(frames.codes_of(columns[name]).labels) for name in schema.levels}
    check_columns(n_rows, sum(map(len, levels.values())))
    return schema.changed(levels=levels)


def chunk_data(
    X: Data, y: Data, options: Options, schema: Schema, centred: bool, axis: int = 0
) -> Dataset:
    """As matrix_data, for a chunk whose columns and categories are settled."""
    X = pairing.with_fitted_columns(X, schema)
    y, *noise = pairing.like_fitted(y, schema, options.noise())
    options = options.with_noise(*noise)
    X, options, axis = paired("X", X, y, options, axis)
    frame = frames.as_frame_or_series(X, "X") if not is_sparse(X) else None
    if frame is not None and (not frames.is_series(frame) or len(schema.variables) == 1):
        inputs = read_like(frame, schema) or [Source(np.empty((len(frame), 0)))]
        return with_targets(inputs, schema, len(frame), y, options, axis, centred, settled=True)
    if schema.levels:
        raise TypeError("the earlier rows had categorical columns, so X must be a data frame")
    if is_sparse(X) and schema.has_times:
        raise TypeError("the earlier rows had times, so X cannot be sparse")
    inputs, own, n_rows = read_matrix(X if is_sparse(X) else read_array_like(X, schema))
    if len(own.variables) != len(schema.variables):
        raise ValueError(
            f"X has {len(own.variables)} columns, and the earlier rows had {len(schema.variables)}"
        )
    return with_targets(inputs, schema, n_rows, y, options, axis, centred, settled=True)


def _used_by_any_series(data: Dataset) -> Flags:
    table = data.table
    if table.n_targets == 1:
        return usable_rows(table)
    shared = usable_rows(Table(table.inputs, (), table.weights, table.weighting, table.drop_nan))
    used = np.zeros(table.n_rows, bool)
    for series in range(table.n_targets):
        used |= usable_rows(one_series(data, series))
        if np.array_equal(used, shared):
            break
    return used


def one_series(data: Dataset, series: int) -> Table:
    """The table of one of the series in y."""
    table, weights, weighting = data.table, data.table.weights, data.table.weighting
    if data.noise is not None:
        weights, weighting = data.noise[0].apply(lambda a: a[:, series]), data.noise[1]
    target = table.targets[0].apply(lambda a: a[:, series])
    return Table(table.inputs, [target], weights, weighting, table.drop_nan)


def curve_data(x: Data, y: Data, options: Options, axis: Axis, centred: bool) -> Dataset:
    """For a function of one variable `x`."""
    x, options, axis = paired("x", x, y, options, axis)
    source = read_array(x, "x", ANY)
    if source.values.ndim == 0 or source.values.shape[1:] not in ((), (1,)):
        raise ValueError(f"x must be one-dimensional, not {source.values.shape}")
    schema = CURVE_SCHEMA.named((name_of(x, "x"),), "y").with_units([source.unit])
    return with_targets([source], schema, len(source.values), y, options, axis, centred)


def with_targets(
    inputs: list[Source],
    schema: Schema,
    n_rows: int,
    y: Data,
    options: Options,
    axis: int,
    centred: bool,
    settled: bool = False,
) -> Dataset:
    """If the schema is `settled`, `y` and the weights must be in its units, or else set them."""
    target_unit, weights_unit = (schema.target_unit, schema.weights_unit) if settled else (ANY, ANY)
    target = read_array(y, "y", target_unit)
    target_unit = target.unit if target_unit == ANY else target_unit
    shape = target.values.shape
    if not shape:
        raise ValueError(f"y must have a value for each row, not be a single {type(y).__name__}")
    axis = np.lib.array_utils.normalize_axis_index(axis, len(shape), "y")
    if shape[axis] != n_rows:
        along = f" along axis {axis}" if len(shape) > 1 else ""
        raise ValueError(f"{schema.arguments[0]} has {n_rows} rows, but y has {shape[axis]}{along}")
    batch = shape[:axis] + shape[axis + 1 :]
    others, transposed = [i for i in range(len(shape)) if i != axis], None
    offset = options.offset if batch and options.labels else None
    if options.per_series and len(batch) > 1 and not (target.values.flags.c_contiguous or offset):
        in_memory = sorted(others, key=lambda i: -abs(target.values.strides[i]))
        if in_memory != others:
            lengths = tuple(shape[i] for i in in_memory)
            transposed = Transposed(lengths, tuple(map(in_memory.index, others)))
            others, batch = in_memory, (prod(batch),)

    def by_series(array: Array) -> Array:
        array = array if array.shape == shape else np.broadcast_to(array, shape)
        return array.transpose(axis, *others).reshape(n_rows, prod(batch))

    if batch:
        target = target.apply(by_series)
        if offset:
            offset.rows = offset.along(shape, axis).apply(by_series)
    (weights, weighting, label), noise = options.read(target_unit, weights_unit), None
    if weights_unit == ANY:
        weights_unit = weights.unit if weights and label == "weights" else NUMBER
    schema = _with_target(schema, y, axis, target_unit, weights_unit)
    if weights is not None:
        given = weights.values.shape
        is_aligned = len(given) == len(shape) > 1 and all(
            size in (1, full) for size, full in zip(given, shape, strict=True)
        )
        if given in ((), (n_rows,)):
            weights = weights if given else weights.apply(lambda a: spread_to(a, (n_rows,)))
        elif is_aligned and prod(given) == given[axis]:
            weights = weights.apply(lambda a: np.broadcast_to(a.reshape(-1), n_rows))
        elif is_aligned and options.per_series:
            noise, weights = (weights.apply(by_series), weighting), None
            weighting = Weighting.UNWEIGHTED
        else:
            like_y = f", or have y's shape {shape}" if batch and options.per_series else ""
            raise ValueError(
                f"{label} must be one number or one for each of the {n_rows} rows{like_y}, "
                f"not {given}"
            )
    if centred:
        inputs = [source.near_its_origin() for source in inputs]
    table = Table(inputs, [target], weights, weighting, options.missing == "drop")
    table.schema = schema
    for labels in options.labels:
        table = labels.read(table)
    return Dataset(table, batch, axis, noise, transposed)


def _with_target(schema: Schema, y: Data, axis: int, unit: Unit, weights_unit: Unit) -> Schema:
    changes: dict[str, Any] = {}
    if (unit, weights_unit) != (schema.target_unit, schema.weights_unit):
        changes = {"target_unit": unit, "weights_unit": weights_unit}
    if type(y) is not np.ndarray:
        if (name := name_of(y, "y")) != schema.target:
            changes["target"] = name
        if library := library_of(y):
            changes["library"] = library
        if not schema.series_labels and (axes := pairing.axes_of(y, axis)).labels:
            changes |= {"target_dims": axes.dims, "series_labels": axes.labels}
    return schema.changed(**changes) if changes else schema


def surface_data(x: Data, y: Data, z: Data, options: Options, centred: bool) -> Dataset:
    x, y, *noise = pairing.on_image(x, y, z, options.noise())
    parts = dict(zip("xyz", read_surface(x, y, z), strict=True))
    weights, weighting, label = options.with_noise(*noise).read(parts["z"].unit)
    shape = broadcast_shape(parts)
    if weights is not None:
        parts[label] = weights
        if broadcast_shape(parts) != shape:
            raise ValueError(f"{label} has shape {weights.values.shape}, and the points {shape}")
    if centred:
        parts["x"], parts["y"] = parts["x"].near_its_origin(), parts["y"].near_its_origin()
    lined, transposed = as_lines(list(parts.values()), shape, like=parts["z"].values)
    weights = None if weights is None else lined[3]
    table = Table(lined[:2], lined[2:3], weights, weighting, options.missing == "drop")
    table.schema = SURFACE_SCHEMA.named((name_of(x, "x"), name_of(y, "y")), name_of(z, "z"))
    table.schema = table.schema.with_units([parts["x"].unit, parts["y"].unit])
    dims = tuple(map(str, z.dims)) if is_data_array(z) else ()
    weights_unit = weights.unit if weights and label == "weights" else NUMBER
    if dims or parts["z"].unit or weights_unit:
        known: dict[str, Any] = {"target_unit": parts["z"].unit, "weights_unit": weights_unit}
        table.schema = table.schema.changed(target_dims=dims, **known)
    table.points = shape, transposed
    for labels in options.labels:
        for column in labels.named_columns() if len(shape) < 2 else ():
            pairing.check_indexes([("z", z), column])
        labels.lay_out(shape, transposed)
        table = labels.read(table)
    return Dataset(table)


def read_surface(x: Data, y: Data, z: Data) -> tuple[Source, Source, Source]:
    """The three arguments, with a grid's axes turned so that they broadcast."""
    across, down, height = (read_array(v, n, ANY) for v, n in ((x, "x"), (y, "y"), (z, "z")))
    if (across.values.ndim, down.values.ndim, height.values.ndim) == (1, 1, 2):
        wanted = len(down.values), len(across.values)
        if height.values.shape != wanted:
            raise ValueError(
                f"on a grid z must be (len(y), len(x)) = {wanted}, not {height.values.shape}"
            )
        down = down.apply(lambda a: a[:, None])
    return across, down, height


def broadcast_shape(parts: dict[str, Source]) -> tuple[int, ...]:
    distinct = {part.values.shape for part in parts.values()}
    try:
        return distinct.pop() if len(distinct) == 1 else np.broadcast_shapes(*distinct)
    except ValueError:
        shapes = ", ".join(f"{name} {part.values.shape}" for name, part in parts.items())
        raise ValueError(f"these shapes do not broadcast together: {shapes}") from None


def as_lines(
    sources: Sequence[Source], shape: tuple[int, ...], like: Array
) -> tuple[list[Source], bool]:
    """Views of the sources with the same rows, in the memory order of `like`.

    Also says whether that order is the transposed one.
    """
    if len(shape) == 1 and all(source.values.shape == shape for source in sources):
        return list(sources), False
    transposed = len(shape) > 1 and (
        (like.shape == shape and like.flags.fnc and shape[0] >= _SHORTEST_LINE)
        or shape[-1] < _SHORTEST_LINE <= shape[0]
    )

    def spread(array: Array) -> Array:
        array = array if array.shape == shape else np.broadcast_to(array, shape)
        return array.T if transposed else array

    sources = [source.apply(spread) for source in sources]
    if len(shape) < 2 or 0 in shape or all(s.values.flags.c_contiguous for s in sources):
        return [source.apply(lambda a: a.reshape(-1)) for source in sources], transposed
    return [source.apply(lambda a: a.reshape(-1, a.shape[-1], 1)) for source in sources], transposed
