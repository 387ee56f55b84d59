"""The argument `x`: read by the common input rules, and handed to the model in its own layout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table, Weighting, plain_table
from lsqcore._inputs import frames, pairing
from lsqcore._inputs.columns import name_of, read_array
from lsqcore._inputs.containers import is_data_array
from lsqcore._inputs.numbers import with_nan
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.schema import CURVE_SCHEMA, Schema
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import Options, broadcast_shape, paired, with_targets
from lsqcore._inputs.units import ANY, require_radians
from lsqcore._nonlinear.outputs import Outputs
from lsqcore._types import Array, Data, Floats

#: How the model gets x: (n,); a tuple of (n,); (k, n); (n, k); a data frame or a dict.
Packing = Literal["vector", "tuple", "rows", "columns", "named"]
_PLAIN_NUMBERS = frozenset((int, float, np.float64))


class Named(dict[str, Any]):
    """A frame's columns, as x["time"] or x.time."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"x holds only its columns, as arrays: {', '.join(self)}")
        return self[name]


class Curves(NamedTuple):
    """The data of a fit. Each target of the table is one curve."""

    table: Table
    schema: Schema
    layout: Packing = "vector"
    batch: tuple[int, ...] = ()
    axis: int = 0
    #: For a model with more than one real value for each point, whose rows are stacked.
    outputs: Outputs | None = None
    #: Whether x has a column for each curve.
    own_x: bool = False

    def one(self, index: int) -> "Curves":
        return self._replace(table=self.members(index), batch=(), own_x=False)

    def repeated(self, members: Array) -> "Curves":
        """A batch of these curves, which may repeat."""
        if self.batch:
            table = self.members(members)
        else:
            old, y, weights = self.table, self.table.targets[0], self.table.weights
            y = y if isinstance(y, Source) else Source(y)
            y = y.apply(lambda a: np.broadcast_to(a.reshape(-1, 1), (a.size, len(members))))
            weights = weights if weights is None or isinstance(weights, Source) else Source(weights)
            table = Table(old.inputs, [y], weights, old.weighting, old.drop_nan)
        return self._replace(table=table, batch=(len(members),))

    def observed(self, curves: slice, rows: Any = slice(None)) -> tuple[Floats, Floats]:
        """(curves, rows): y, and the roots of its weights, which are 0 where it is not used."""
        table = self.table
        y = as_rows(table.targets[0], rows, curves)
        if table.weights is None:
            return y, np.isfinite(y).astype(float, order="C")
        given = as_rows(table.weights, rows, curves)
        with np.errstate(all="ignore"):
            roots = 1 / given if table.weighting == Weighting.SIGMAS else np.sqrt(given)
        return y, np.where(np.isfinite(y) & np.isfinite(roots), np.abs(roots), 0)

    def members(self, index: Any) -> Table:
        """The table of some of the curves."""
        table, weights = self.table, self.table.weights
        if not self.batch:
            return table
        if weights is not None and weights.values.ndim == 2:
            weights = weights.apply(lambda a: a[:, index])
        target = table.targets[0].apply(lambda a: a[:, index])
        inputs = [table.inputs[0].apply(lambda a: a[:, index])] if self.own_x else table.inputs
        return Table(inputs, [target], weights, table.weighting, table.drop_nan)

    def inputs(self, start: int, stop: int) -> tuple[Floats, Any]:
        """These rows of x as (k, rows), and which of them x has values for, or None for all."""
        first = self.table.inputs[0]
        if self.outputs is not None:
            stop = min(stop, self.table.n_rows // self.outputs.size)
        if self.layout == "vector" and type(first) is Source and first.mask is None:
            first = first.values
        if type(first) is np.ndarray and first.dtype.kind in "fiu":
            columns = first[None, start:stop].astype(float, copy=False)
            if np.count_nonzero(np.isfinite(columns)) == columns.size:
                return columns, None
        return read_inputs(Table(self.table.inputs), start, stop)


def as_rows(part: Any, rows: Any, curves: slice = slice(None)) -> Floats:
    """Some rows of a table's part as (columns, rows), with NaN where it is masked."""
    source = part if isinstance(part, Source) else Source(part)
    source = source.apply(lambda a: a[:, curves][rows].T if a.ndim == 2 else a[rows][None])
    return with_nan(source)


def read_inputs(table: Table, start: int, stop: int) -> tuple[Floats, Any]:
    values, masked = table.read(start, stop)
    columns = values.T[: table.n_inputs]
    known = np.isfinite(columns).all(axis=0) & ~masked
    return columns, None if known.all() else known


def pack(columns: Any, layout: Packing, schema: Schema) -> Any:
    """What the model gets as `x`, from one row for each predictor."""
    if layout == "vector":
        return columns[0]
    if layout == "named":
        return Named(zip(schema.variables, columns, strict=True))
    if layout == "tuple":
        return tuple(columns)
    return columns if layout == "rows" else columns.T


def named_parts(x: Data, wanted: Sequence[str] | None = None) -> dict[str, Data] | None:
    """The columns of a data frame or a dict, or None for anything else."""
    if isinstance(x, Mapping):
        columns = {str(name): column for name, column in x.items()}
    elif (frame := frames.as_frame_or_series(x, "x")) is not None and not frames.is_series(frame):
        columns = frames.named_columns(frame, "x")
    else:
        return None
    for name in set(wanted or ()) - columns.keys():
        raise ValueError(f"x has no column {name!r}, which the fit needs")
    return {name: columns[name] for name in wanted or columns}


def is_several(x: Data) -> bool:
    return isinstance(x, tuple | list) and len(x) > 0 and np.ndim(x[0]) > 0


def split(source: Source, axis: int) -> list[Source]:
    count = source.values.shape[axis]
    return [source.apply(lambda a, j=j: np.moveaxis(a, axis, 0)[j, ...]) for j in range(count)]


def _read_x(x: Data, y_shape: tuple[int, ...], n_rows: int) -> tuple[dict[str, Source], Packing]:
    if (named := named_parts(x)) is not None:
        return {n: read_array(v, f"column {n!r} of x", ANY) for n, v in named.items()}, "named"
    layout: Packing
    if is_several(x) and (isinstance(x, tuple) or not isinstance(x[0], list | tuple)):
        parts, layout = [read_array(part, f"x[{j}]", ANY) for j, part in enumerate(x)], "tuple"
        if len(parts) != n_rows or parts[0].values.shape == (n_rows,):
            return {f"x[{j}]": part for j, part in enumerate(parts)}, layout
    source = read_array(x, "x", ANY)
    shape = source.values.shape
    if len(shape) == 1:
        return {name_of(x, "x"): source}, "vector"
    if shape[1:] == (n_rows,) or (len(shape) > 2 and shape[1:] == y_shape):
        return {f"x[{j}]": part for j, part in enumerate(split(source, 0))}, "rows"
    if len(shape) == 2 and shape[0] == n_rows:
        return {f"x[:, {j}]": part for j, part in enumerate(split(source, 1))}, "columns"
    raise ValueError(f"x has shape {shape}, but y has {n_rows} rows")


def _refuse_bare_grid(parts: list[Array], layout: Packing, shape: tuple[int, ...]) -> None:
    """Two axes of an image would otherwise pass for two predictors of many curves."""
    if layout in ("tuple", "named") and len(parts) == len(shape) == 2 and min(shape) > 1:
        is_sorted = (
            a.ndim == 1 and ((a[1:] > a[:-1]).all() or (a[1:] < a[:-1]).all()) for a in parts
        )
        if all(is_sorted) and sorted(map(len, parts)) == sorted(shape):
            raise ValueError(
                f"x holds two vectors, as long as the sides of y {shape}. For an image, pass "
                "(x, y[:, None]). For many curves of two predictors, give y another axis"
            )


def _paired(x: Data, y: Data, options: Options, axis: Axis) -> tuple[Data, Options, int]:
    """Labels are matched as in a linear fit, but `x` keeps the layout that the model expects."""
    if not isinstance(x, Mapping) and not is_several(x):
        if not is_data_array(x) or x.ndim == 1:
            return paired("x", x, y, options, axis)
        options.check_indexes(("x", x), ("y", y))
        return x, *paired("x", None, y, options, axis)[1:]
    keys = list(x) if isinstance(x, Mapping) else range(len(x))
    parts = [(f"x[{key!r}]", x[key]) for key in keys]
    if len({dim for _, part in parts if is_data_array(part) for dim in part.dims}) > 1:  # a surface
        dims = y.dims if is_data_array(y) else ()
        *values, weights, sigma, _ = pairing.on_one_grid([*parts, *options.noise(), ("y", y)], dims)
        noise, position = [weights, sigma], 0
    else:
        values, noise, position = pairing.along_rows(parts, y, options.noise(), axis)
    if any(new is not old for new, (_, old) in zip(values, parts, strict=True)):
        x = dict(zip(keys, values, strict=True)) if isinstance(x, Mapping) else tuple(values)
    return x, options.with_noise(*noise), position


def plain_list(value: Data) -> Data:
    """A list or tuple of ordinary numbers as an array, and anything else as it is."""
    is_plain = type(value) in (list, tuple) and _PLAIN_NUMBERS.issuperset(map(type, value))
    return np.array(value, float) if is_plain else value


def _plain_curve(x: Data, y: Data, options: Options) -> Table | None:
    """Only here to keep small calls quick."""
    weights, sigma, missing = options.weights, options.sigma, options.missing
    if (table := plain_table(x, y, weights, sigma, missing, 1)) is not None:
        return table
    x, y = plain_list(x), plain_list(y)
    if type(sigma) is not float or weights is not None:
        return plain_table(x, y, plain_list(weights), plain_list(sigma), missing, 1)
    if (table := plain_table(x, y, None, None, missing, 1)) is None:
        return None
    shared = Source(np.ndarray(len(y), buffer=np.array(sigma), strides=0))
    return Table((x,), (y,), shared, Weighting.SIGMAS, table.drop_nan)


def read_curves(x: Data, y: Data, options: Options, axis: Axis, own_x: bool = False) -> Curves:
    if axis == 0 and not options.labels and (plain := _plain_curve(x, y, options)) is not None:
        return Curves(plain, CURVE_SCHEMA)
    x, options, axis = _paired(x, y, options, axis)
    target, name = read_array(y, "y", ANY), name_of(y, "y")
    shape = target.values.shape
    if not shape:
        raise ValueError("y must have a value for each row, not be a single number")
    axis = np.lib.array_utils.normalize_axis_index(axis, len(shape), "y")
    layout: Packing
    if own_x:
        x = read_array(x, "x", ANY).apply(
            lambda a: np.moveaxis(a, axis, 0).reshape(shape[axis], -1)
        )
    parts, layout = (
        _read_x(x, shape, shape[axis])
        if not own_x
        else ({"x": x.apply(lambda a: a[:, 0])}, "vector")
    )
    if not parts:
        raise ValueError("x has no columns")
    _refuse_bare_grid([part.values for part in parts.values()], layout, shape)
    for label, part in parts.items():
        require_radians(part.unit, label)
    schema = _schema(tuple(parts), layout, name).with_units(part.unit for part in parts.values())
    points = None
    if any(part.values.ndim > 1 for part in parts.values()):  # a surface, with y as its image
        if broadcast_shape(parts | {"y": target}) != shape:
            raise ValueError(f"the parts of x have shape {broadcast_shape(parts)}, and y {shape}")
        parts = {n: p.apply(lambda a: np.broadcast_to(a, shape).ravel()) for n, p in parts.items()}
        noise, _, label = options.read(target.unit)
        if noise is not None and noise.values.ndim == len(shape):
            noise = noise.apply(lambda a: np.broadcast_to(a, shape).ravel())
            options = options._replace(**{label: noise})  # type: ignore[arg-type]
        schema = replace(schema, target_dims=pairing.axes_of(y, 0).dims)
        for labels in options.labels:
            labels.lay_out(shape)
        target, axis, points = target.apply(np.ravel), 0, (shape, False)
    elif (axes := pairing.axes_of(y, axis)).labels:
        schema = replace(schema, target_dims=axes.dims, series_labels=axes.labels)
    lengths = {part.values.shape for part in parts.values()}
    if len(lengths) > 1 or () in lengths:
        raise ValueError(f"the parts of x must be equally long, not {sorted(lengths)}")
    (n_rows,) = lengths.pop()
    options = options._replace(per_series=True)
    table, batch, axis, own_noise, _ = with_targets(
        list(parts.values()), schema, n_rows, target, options, axis, centred=False
    ).in_order()
    if table.n_targets == 0:
        raise ValueError("y has no curves to fit")
    schema = table.schema.named(schema.variables, name)
    if own_noise is not None:
        table = Table(table.inputs, table.targets, *own_noise, table.drop_nan)
    if own_x:
        table = table.changed([x])
    table.schema, table.points = schema, points
    return Curves(table, schema, layout, batch, axis, None, own_x)


def _schema(variables: Sequence[str], layout: Packing, target: str) -> Schema:
    return Schema(tuple(variables), {}, layout == "named", target, arguments=("x",))
