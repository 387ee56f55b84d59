"""Which value goes with which. Arguments pair by position, so their labels must agree with that.

Dimensions and columns that have names are put in order. Rows whose labels differ are refused.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lsqcore._inputs import frames
from lsqcore._inputs.containers import is_data_array
from lsqcore._inputs.matching import are_same, positions
from lsqcore._inputs.schema import Schema
from lsqcore._types import Array, Data

Arguments = Sequence[tuple[str, Data]]
#: A position, or the name of an xarray's dimension.
Axis = int | str


class Axes(NamedTuple):
    """What a `y` calls its axes."""

    #: The names of an xarray's dimensions, or else nothing.
    dims: tuple[str, ...] = ()
    #: For each axis its labels, or None for an axis of samples or one that has no labels.
    labels: tuple[Array | None, ...] = ()


def check_indexes(arguments: Arguments) -> None:
    """Raise if the labels of the arguments contradict their positions."""
    cubes, indexed = [], []
    for name, value in arguments:
        if value is None or type(value) is np.ndarray:
            continue
        if frames.is_pandas(value, "DataFrame", "Series"):
            indexed.append((name, value.index))
        elif is_data_array(value):
            cubes.append((name, value))
    if cubes:
        _check_dimensions(cubes)
    for name, cube in cubes if indexed else ():
        first = indexed[0][1]
        own = [cube.indexes[dim] for dim in cube.dims if dim in cube.indexes]
        is_alike = cube.ndim == 1 and own and own[0].dtype.kind == first.dtype.kind
        if not any(map(first.equals, own)):
            if is_alike and not _is_default(first):
                indexed.append((name, own[0]))
            indexed += [(name, index) for index in own if _have_same_labels(first, index)]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise ValueError(
                f"the indexes of {indexed[0][0]} and {name} differ. Align them, or pass "
                ".to_numpy() to pair rows by position"
            )


def is_shuffled(one: Data, other: Data) -> bool:
    """Whether two matrices or vectors have the same row labels in different orders."""
    if not (has_labels(one) and has_labels(other)) or max(one.ndim, other.ndim) > 2:
        return False
    first, second = (
        value.indexes.get(value.dims[0]) if is_data_array(value) else value.index
        for value in (one, other)
    )
    if first is None or second is None or first.equals(second):
        return False
    return _have_same_labels(first, second)


def needs_ordering(X: Data, y: Data, noise: Data) -> bool:
    """Whether `along_rows` may do more than check the indexes."""
    is_bare = noise is None or type(noise) is np.ndarray or np.isscalar(noise)
    return is_data_array(X) or is_data_array(y) or not is_bare


def along_rows(
    inputs: Arguments, y: Data, noise: Arguments, axis: Axis
) -> tuple[list[Data], list[Data], int]:
    """The inputs with their rows first, the weights or sigmas laid out like `y`, and its axis.

    The rows of a labelled `y` lie along the dimension that it shares with the inputs.
    """
    given = [*inputs, ("y", y), *noise]
    position = _sample_axis(inputs, y, axis)
    if is_data_array(y) and y.ndim:
        row = y.dims[position]
        inputs = [(name, _rows_first(x, row, name)) for name, x in inputs]
        noise = [(name, _on_dims(value, y.dims, name, "y")) for name, value in noise]
        rows = [(name, _row_labels(x)) for name, x in inputs]
        check_indexes([("y", y), *noise])
        check_indexes([*rows, ("y", y if y.ndim == 1 else _row_labels(y.transpose(row, ...)))])
    elif sum(has_labels(value) for _, value in given) > 1:
        check_indexes([(name, _row_labels(value)) for name, value in given])
    return [x for _, x in inputs], [like_columns(value, y, n) for n, value in noise], position


def on_one_grid(arguments: Arguments, dims: Sequence[Hashable] = ()) -> list[Data]:
    """The values, with labelled ones laid out to broadcast by the names of their dimensions.

    Their order is that of `dims` if it has them all, or else of the argument that has most.
    """
    cubes = [value for _, value in arguments if is_data_array(value)]
    if len(cubes) > 1 or (cubes and dims):
        by_rank = sorted(cubes, key=lambda cube: cube.ndim)[::-1]  # (y, x) for a grid's two axes
        found = tuple(dict.fromkeys(dim for cube in by_rank for dim in cube.dims))
        order = tuple(dim for dim in dims if dim in found) if set(found) <= set(dims) else found
        arguments = [(name, _on_dims(value, order, name, "")) for name, value in arguments]
    check_indexes(arguments)
    return [value for _, value in arguments]


def on_image(x: Data, y: Data, z: Data, noise: Arguments = ()) -> list[Data]:
    """x, y and the weights or sigmas of a surface, laid out for a `z` that may be labelled."""
    if not is_data_array(z):
        check_indexes([("z", z), *noise])
        is_grid = all(is_data_array(v) and v.ndim == 1 for v in (x, y)) and np.ndim(z) == 2
        for pair in [[("x", x)], [("y", y)]] if is_grid else [[("x", x), ("y", y)]]:
            check_indexes([*pair, ("z", z), *noise])
        return [x, y, *(value for _, value in noise)]
    lines = [v.dims[0] for v in (x, y) if is_data_array(v) and v.ndim == 1]
    if z.ndim == 2 and len(lines) == 1 and np.ndim(x) == np.ndim(y) == 1 and lines[0] in z.dims:
        other = z.dims[z.dims[0] == lines[0]]  # the plain one of the two takes the other axis
        x, y = (v if is_data_array(v) else type(z)(v, dims=[other]) for v in (x, y))
    given = [(name, _on_dims(v, z.dims, name, "z")) for name, v in (("x", x), ("y", y), *noise)]
    check_indexes([("z", z), *given])
    return [value for _, value in given]


def on_stack(X: Data, y: Data, noise: Arguments) -> list[Data]:
    """X and the weights or sigmas of a stack, with their leading dimensions in `y`'s order."""
    if is_data_array(y) and y.ndim:
        if is_data_array(X) and X.ndim > 1:
            if X.dims[-2] != y.dims[-1]:
                raise ValueError(
                    f"X has its rows along {X.dims[-2]!r}, and y along {y.dims[-1]!r}: X must be "
                    "(..., rows, columns) and y (..., rows)"
                )
            leading = (dim for dim in X.dims[:-1] if dim not in y.dims)
            X = _on_dims(X, (*leading, *y.dims, X.dims[-1]), "X", "y")
        noise = [(name, _on_dims(value, y.dims, name, "y")) for name, value in noise]
    if not frames.is_pandas(y, "DataFrame"):
        check_indexes([("X", X), ("y", y), *noise])
    else:  # the index of a frame labels the members
        check_indexes([("y", y), *noise])
    return [X, *(like_columns(value, y, name) for name, value in noise)]


def axes_of(y: Data, axis: int) -> Axes:
    """The names and labels of the axes of `y`, whose samples lie along `axis`."""
    if is_data_array(y):
        indexes = [None if i == axis else y.indexes.get(dim) for i, dim in enumerate(y.dims)]
        labels = (None if index is None else frames.labels_of(index) for index in indexes)
        return Axes(tuple(map(str, y.dims)), tuple(labels))
    if (names := frames.column_names(y)) is None:
        return Axes()
    if axis == 0:
        return Axes((), (None, np.array(names, object)))
    has_index = frames.is_pandas(y, "DataFrame")
    return Axes((), (frames.labels_of(y.index), None)) if has_index else Axes()


def labels_of_cubes(X: Data, y: Data, axis: int) -> dict[str, Any]:
    """The fields of a Schema that xarrays have, for callers that read only their values."""
    found: dict[str, Any] = {}
    if is_data_array(X) and X.ndim > 1:
        found["column_dim"] = str(X.dims[-1])
        if names := column_labels(X):
            found |= {"variables": names, "by_name": True}
    if is_data_array(y):
        found["target_dims"], found["series_labels"] = axes_of(y, axis)
    return found


def like_fitted(y: Data, schema: Schema, noise: Arguments = ()) -> list[Data]:
    """A new `y` and its weights or sigmas, with their series in the order that was fitted."""
    fitted = Axes(schema.target_dims, schema.series_labels)
    ordered = _like(y, fitted, schema.target_argument) if fitted.labels or fitted.dims else y
    found = [ordered]
    for name, value in noise:
        if is_data_array(value) and is_data_array(y):
            value = _like(_on_dims(value, y.dims, name, "y"), fitted, name)
        elif not set(frames.column_names(value) or ()).isdisjoint(_series_names(fitted)):
            value = _like(value, fitted, name)
        elif ordered is not y and value is not None and len(np.shape(value)) > 1:
            raise ValueError(
                f"y has its series in another order than the fit, so {name} needs their labels too"
            )
        found.append(value)
    return found


def observed(data: Sequence[Data], noise: Arguments, schema: Schema) -> list[Data]:
    """The points, the values and the weights or sigmas that a fit is compared with, matched."""
    *X, y = data
    name, given = schema.target_argument, list(zip(schema.arguments, X, strict=True))
    (y,) = like_fitted(y, schema)
    if len(X) == 2:
        *X, weights, sigma = on_image(X[0], X[1], y, noise)
        return [*X, y, weights, sigma]
    if isinstance(X[0], Mapping | tuple):  # the parts of a curve's x
        given = [("x", part) for part in (X[0].values() if isinstance(X[0], Mapping) else X[0])]
    for label, part in given:
        is_stack = is_data_array(part) and part.ndim > 2
        check_indexes([(label, like_stack(part, schema) if is_stack else part), (name, y), *noise])
    return [*X, y, *(value for _, value in noise)]


def like_stack(X: Data, schema: Schema) -> Data:
    """If `X` is an xarray of matrices, with its members in the order that was fitted."""
    if not is_data_array(X) or not 2 < X.ndim == len(schema.target_dims) + 1:
        return X
    X = with_fitted_columns(X, schema)
    fitted = Axes((*schema.target_dims, str(X.dims[-1])), (*schema.series_labels, None))
    return _like(X, fitted, "X")


def _series_names(axes: Axes) -> list[str]:
    return [] if not axes.labels or axes.labels[-1] is None else [*map(str, axes.labels[-1])]


def _like(value: Data, fitted: Axes, label: str) -> Data:
    if is_data_array(value):
        if len(fitted.dims) == value.ndim > 1:
            dims = _in_order_of(value.dims, fitted.dims, label)
            value = value if tuple(dims) == value.dims else value.transpose(*dims)
        elif value.ndim == 2 and (names := _series_names(fitted)) and not fitted.dims:
            value = _with_labels_last(value, names)
        indexes = [value.indexes.get(dim) for dim in value.dims]
        own = [None if index is None else frames.labels_of(index) for index in indexes]
    elif fitted.labels and frames.column_names(value) is not None:
        along = int(fitted.labels[-1] is None)
        own = list(axes_of(value, along).labels)
    else:
        return value
    if len(own) != len(fitted.labels):
        return value
    for axis, (given, wanted) in enumerate(zip(own, fitted.labels, strict=True)):
        if given is None or wanted is None or are_same(given, wanted):
            continue
        if not is_data_array(value) and axis == 1:
            wanted = np.array([*map(str, wanted)], object)
        places = positions(wanted, given, label)
        if (places < 0).any():
            absent = wanted[np.argmin(places)]
            raise ValueError(f"{label} has no series {str(absent)!r}, which the fit has")
        if len(set(given.tolist())) < len(given) or len(np.unique(places)) < len(places):
            raise ValueError(f"the series of {label} are in another order, and share labels")
        value = _take(value, places, axis)
    return value


def column_labels(X: Data) -> tuple[str, ...] | None:
    """The coordinates along the last dimension of an xarray, if they tell its columns apart."""
    index = X.indexes.get(X.dims[-1]) if X.ndim and len(X.coords) else None
    names = () if index is None else tuple(map(str, index))
    return names if len(set(names)) == len(names) > 0 else None


def with_fitted_columns(X: Data, schema: Schema) -> Data:
    """If `X` is an xarray, with the fit's columns last and in the fit's order."""
    if not is_data_array(X):
        return X
    if schema.column_dim in X.dims:
        X = X.transpose(..., schema.column_dim)
    elif X.ndim == 1 and len(schema.variables) == 1:
        return X
    elif schema.by_name:
        X = _with_labels_last(X, schema.variables)
    if not schema.by_name or (names := column_labels(X)) in (None, schema.variables):
        return X
    places = {name: j for j, name in enumerate(names or ())}
    for name in schema.variables:
        if name not in places:
            raise ValueError(f"X has no column {name!r}, which the fit needs")
    return _take(X, np.array([places[name] for name in schema.variables]), -1)


def like_columns(noise: Data, y: Data, label: str) -> Data:
    """A frame of weights or sigmas, with the columns of a frame `y` if it has their names."""
    if noise is None or (own := frames.column_names(noise)) is None:
        return noise
    names = frames.column_names(y)
    if names is None or own == names or set(own).isdisjoint(names):
        return noise
    return _like(noise, axes_of(y, 0), label)


def has_labels(value: Data) -> bool:
    if type(value) is np.ndarray:
        return False
    return frames.is_pandas(value, "DataFrame", "Series") or is_data_array(value)


def _have_same_labels(one: Any, other: Any) -> bool:
    return len(one) == len(other) and bool(one.isin(other).all() and other.isin(one).all())


def _with_labels_last(cube: Data, names: Sequence[str]) -> Data:
    """For an xarray where the fit had a frame, which did not name its columns' dimension."""
    for dim in cube.dims[:-1]:
        index = cube.indexes.get(dim)
        if index is not None and index.dtype.kind == "O" and set(names) <= set(index):
            return cube.transpose(..., dim)
    return cube


def _is_default(index: Any) -> bool:
    return type(index).__name__ == "RangeIndex"


def _take(value: Data, places: Array, axis: int) -> Data:
    if is_data_array(value):
        return value.isel({value.dims[axis]: places})
    if frames.is_pandas(value, "DataFrame"):
        return value.take(places, axis=axis)
    return frames.as_frame_or_series(value, "y")[:, places.tolist()].to_native()


def _in_order_of(dims: Sequence[Hashable], fitted: Sequence[str], label: str) -> list[Hashable]:
    """One dimension may have another name, as the samples' can."""
    by_name = {str(dim): dim for dim in dims}
    others = [dim for name, dim in by_name.items() if name not in fitted]
    if len(others) > 1:
        raise ValueError(f"{label} has the dimensions {tuple(dims)}, and the fit {tuple(fitted)}")
    return [by_name[name] if name in by_name else others[0] for name in fitted]


def _sample_axis(inputs: Arguments, y: Data, axis: Any) -> int:
    dims = y.dims if is_data_array(y) else ()
    if not hasattr(axis, "__index__"):
        if not dims:
            raise TypeError(f"axis must be a whole number, or name a dimension of y, not {axis!r}")
        if axis not in dims:
            raise ValueError(f"y has no dimension {axis!r}, only {dims}")
        return int(dims.index(axis))
    if not dims:
        return int(axis)
    position = np.lib.array_utils.normalize_axis_index(axis, len(dims), "y")
    shared = {dim for _, x in inputs if is_data_array(x) for dim in x.dims if dim in dims}
    return int(dims.index(shared.pop()) if axis == 0 and len(shared) == 1 else position)


def _rows_first(value: Data, row: Hashable, label: str) -> Data:
    if not is_data_array(value) or not value.ndim:
        return value
    if row not in value.dims:
        raise ValueError(
            f"y has its samples along {row!r}, but {label} has only {value.dims}. Name the "
            "dimension in axis=, or pass .to_numpy() to pair rows by position"
        )
    return value if value.dims[0] == row else value.transpose(row, ...)


def _row_labels(value: Data) -> Data:
    """Something with only the labels of the first dimension."""
    return value[value.dims[0]] if is_data_array(value) and value.ndim > 1 else value


def _on_dims(value: Data, dims: Sequence[Hashable], label: str, owner: str) -> Data:
    if not is_data_array(value) or not value.ndim or value.dims == tuple(dims):
        return value
    if extra := [dim for dim in value.dims if dim not in dims]:
        raise ValueError(f"{label} has the dimension {extra[0]!r}, but {owner} has {tuple(dims)}")
    return value.expand_dims([dim for dim in dims if dim not in value.dims]).transpose(*dims)


def _check_dimensions(cubes: Arguments) -> None:
    for i, (name, cube) in enumerate(cubes):
        for other_name, other in cubes[:i]:
            shared = [dim for dim in cube.dims if dim in other.dims]
            is_turned = shared != [dim for dim in other.dims if dim in shared]
            if is_turned or (cube.ndim and other.ndim and not shared):
                raise ValueError(
                    f"{other_name} has the dimensions {other.dims}, and {name} {cube.dims}. Make "
                    "them agree, or pass .to_numpy() to pair values by position"
                )
            for dim in shared:
                one, two = other.indexes.get(dim), cube.indexes.get(dim)
                if one is not None and two is not None and not one.equals(two):
                    raise ValueError(
                        f"the coordinates of {other_name} and {name} along {dim!r} differ. Align "
                        "them, or pass .to_numpy() to pair values by position"
                    )
