"""What a `y` of several dimensions holds: many curves, or several values for each point.

Shapes alone cannot tell, so the model is asked, by one call.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._inputs.containers import bare
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import Options
from lsqcore._nonlinear.outputs import Outputs
from lsqcore._nonlinear.predictors import Curves, is_several, pack, read_curves
from lsqcore._nonlinear.signatures import Function, positional
from lsqcore._nonlinear.starts import is_built_in
from lsqcore._types import Array, Data, Floats

#: Gives some parameters that the model takes, for curves of a batch shape.
AnyStart = Callable[[tuple[int, ...]], Floats]


def is_complex(value: Data) -> bool:
    if isinstance(value, list | tuple):
        return any(map(is_complex, value[:1])) or complex in map(type, value)
    return getattr(getattr(value, "dtype", None), "kind", "") == "c" or type(value) is complex


def read_data(
    model: Function, x: Data, y: Data, options: Options, axis: Axis, any_start: AnyStart
) -> Curves:
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c":
        return read_curves(x, y, options, axis)
    shape, has_parts = shape_of(y), is_complex(y)
    own_x = (
        len(shape) > 1 and not is_several(x if type(x) is tuple else ()) and shape_of(x) == shape
    )
    if has_parts and not shape:
        raise ValueError("y must have a value for each point, not a single number")
    if has_parts:
        options.check_indexes(("x", x), ("y", y))
        axis = y.get_axis_num(axis) if hasattr(y, "dims") and isinstance(axis, str) else axis
        axis = np.lib.array_utils.normalize_axis_index(axis, len(shape), "y")  # type: ignore[arg-type]
        y, options = parts_of(y), noise_for_parts(options, shape)
    if own_x and not hasattr(x, "columns"):
        each = np.asanyarray(bare(x, "x"))[..., None].repeat(2, -1) if has_parts else x
        curves = read_curves(each, y, options, axis, own_x=True)
        own_x = is_built_in(model) or _takes_a_vector(model, curves, has_parts, any_start)
    else:
        own_x = False
    # An ODE solver gives (values, points), which needs no `axis` where the lengths tell.
    is_turned = len(shape) == 2 and axis == 0 and shape_of(x) == shape[1:] != shape[:1]
    if not own_x:
        curves = read_curves(x, y, options, 1 if is_turned else axis)
    outputs, which = Outputs(has_parts), None
    if len(curves.batch) > has_parts and not (own_x or is_built_in(model)):
        outputs, which = _find_values(model, curves, outputs, any_start)
    if is_turned and which is None:
        raise ValueError(f"x has {shape[1]} rows, but y has {shape[0]} along axis 0")
    if has_parts and is_built_in(model):
        raise TypeError("y is complex, and the built-in curves are real")
    return _stacked(curves, outputs, which) if has_parts or which is not None else curves


def shape_of(value: Data) -> tuple[int, ...]:
    if isinstance(value, list | tuple):
        return (len(value), *shape_of(value[0])) if len(value) else (0,)
    return tuple(getattr(value, "shape", ()))


def parts_of(values: Data, label: str = "y") -> Array:
    """With a last axis for the real and the imaginary part. A gap in one is a gap in both."""
    values = np.asanyarray(bare(values, label))
    data = np.ma.getdata(values)
    parts = np.where(np.isnan(data)[..., None], np.nan, np.stack([data.real, data.imag], axis=-1))
    if not np.ma.isMaskedArray(values):
        return parts
    return np.ma.masked_array(parts, np.ma.getmaskarray(values)[..., None].repeat(2, -1))


def noise_for_parts(options: Options, shape: tuple[int, ...]) -> Options:
    """A real weight or sigma serves both parts, and a complex one has a part for each."""
    noise = []
    for label, given in options.noise():
        if is_complex(given):
            given = parts_of(given, label)
            given = given if given.ndim > 1 else given.reshape(*[1] * len(shape), 2)
        elif len(shape_of(given)) > 1:
            given = np.asanyarray(bare(given, label))[..., None]
        noise.append(given)
    return options.with_noise(*noise)


def _shape_of_result(model: Function, curves: Curves, start: Floats) -> tuple[tuple[int, ...], int]:
    """And the number of points that the model was called on."""
    columns, known = curves.one(0).inputs(0, curves.table.n_rows)
    columns = columns.copy() if known is None else columns[:, known]
    if not columns.size:
        return (0,), 0
    with np.errstate(all="ignore"):
        result = positional(model)(pack(columns, curves.layout, curves.schema), *start)
    return shape_of(result), columns.shape[1]


def _takes_a_vector(model: Function, curves: Curves, has_parts: bool, any_start: AnyStart) -> bool:
    """Or else an `x` in the shape of `y` holds several predictors."""
    try:
        start = any_start(curves.batch[: len(curves.batch) - has_parts])
        shape, n = _shape_of_result(model, curves, start)
    except Exception:
        return False
    return shape == (n,)


def _find_values(
    model: Function, curves: Curves, outputs: Outputs, any_start: AnyStart
) -> tuple[Outputs, int | None]:
    """The outputs, and which of the batch axes holds a point's values, if any does."""
    batch = curves.batch[: len(curves.batch) - outputs.is_complex]
    starts, errors = [], []
    for shape in batch, batch[1:], batch[:-1]:
        try:
            starts.append(any_start(shape))
            break
        except ValueError as error:
            errors.append(error)
    if not starts:
        raise errors[0]
    shape, n = _shape_of_result(model, curves, starts[0])
    if len(shape) != 2 or n not in shape or shape[0] * shape[1] == n:
        return outputs, None
    is_first = shape[1] == n and (shape[0] != n or curves.axis > 0)
    count = shape[0 if is_first else 1]
    if count not in (batch[0], batch[-1]):
        raise ValueError(
            f"the model gives {count} values for each point, and y has no such axis first or last"
        )
    which = 0 if count == batch[0] else len(batch) - 1
    in_y = which + (which >= curves.axis)
    if 0 < in_y < len(batch) and curves.axis > 0:
        raise ValueError("y must have a point's values first, last, or just after the samples")
    place = -1 if in_y == len(batch) else in_y
    return replace(outputs, count=count, is_first=is_first, place=place), which


def _stacked(curves: Curves, outputs: Outputs, which: int | None) -> Curves:
    table, full = curves.table, curves.batch
    inner = [len(full) - 1] * outputs.is_complex + ([] if which is None else [which])
    outer = [axis for axis in range(len(full)) if axis not in inner]
    order = [*(axis + 1 for axis in inner), 0, *(axis + 1 for axis in outer)]

    def stack(values: Array) -> Array:
        if values.ndim == 1:
            return np.tile(values, outputs.size)
        values = values.reshape(-1, *full).transpose(order).reshape(outputs.size * len(values), -1)
        return values if outer else values[:, 0]

    def stacked(part: Any) -> Source:
        part = part if isinstance(part, Source) else Source(part)
        if not any(part.values.strides) and part.mask is None:  # one weight for all, still
            return part.apply(lambda a: np.broadcast_to(a.flat[0], outputs.size * len(a)))
        return part.apply(stack)

    def copied(part: Any) -> Source:
        return (part if isinstance(part, Source) else Source(part)).apply(stack)

    weights = None if table.weights is None else stacked(table.weights)
    inputs, targets = list(map(copied, table.inputs)), [copied(table.targets[0])]
    table = Table(inputs, targets, weights, table.weighting, table.drop_nan)
    table.schema = schema = replace(curves.schema, series_labels=(), target_dims=())
    axis = curves.axis - (which is not None and which < curves.axis)
    batch = tuple(full[axis] for axis in outer)
    return curves._replace(table=table, schema=schema, batch=batch, axis=axis, outputs=outputs)
