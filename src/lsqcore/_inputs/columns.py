"""Arguments as columns: a vector, an N-D array, or a matrix with names and categories."""

from itertools import compress
from typing import Any

import numpy as np

from lsqcore._core.data.labels import count_codes
from lsqcore._core.data.table import Table
from lsqcore._inputs import frames
from lsqcore._inputs.containers import is_data_array
from lsqcore._inputs.indicators import indicators
from lsqcore._inputs.pairing import column_labels, with_fitted_columns
from lsqcore._inputs.schema import Schema, array_schema, frame_schema
from lsqcore._inputs.sources import Source, as_source
from lsqcore._inputs.sparse import SparseSource, is_sparse, read_sparse
from lsqcore._inputs.units import ANY, NUMBER, UNITLESS, Unit, is_physical
from lsqcore._limits import check_columns
from lsqcore._types import Array, Data, Flags, Floats


def read_array(value: Data, label: str, wanted: Unit = UNITLESS) -> Source:
    """Numbers or times of any shape, in the `wanted` unit. A frame reads as (rows, columns)."""
    if isinstance(value, frames.NEVER_FRAMES):
        return as_source(value, label, wanted)
    if (values := frames.plain_series(value)) is not None:
        return as_source(values, label, wanted)
    if plain := frames.plain_frame(value):
        parts = plain[1]
        return as_source(parts[0] if parts[0].ndim == 2 else np.array(parts).T, label, wanted)
    frame = frames.as_frame_or_series(value, label)
    if frame is None:
        return as_source(value, label, wanted)
    if frames.is_series(frame):
        return frames.numbers_of(frame, label, wanted)
    columns = [
        frames.numbers_of(column, f"column {name!r} of {label}", wanted)
        for name, column in frames.named_columns(frame, label).items()
    ]
    if not columns:
        return Source(np.empty((len(frame), 0)))
    found = {column.unit for column in columns}
    if len(found) > 1 and wanted == ANY and any(map(is_physical, found)):
        raise TypeError(f"the columns of {label} must share one unit")
    unit = found.pop() if len(found) == 1 else ANY
    if len({column.values.dtype for column in columns}) > 1:
        return Source(np.array([to_floats(column) for column in columns]).T, unit=unit)
    return Source(np.array([column.values for column in columns]).T, unit=unit)


def to_floats(source: Source) -> Floats:
    """The values as float64, times as seconds, with no regard to the mask."""
    if source.values.dtype.kind not in "mM":
        return np.asarray(source.values, np.float64)
    flat = Table([Source(source.values.reshape(-1))])
    return flat.read(0, flat.n_rows)[0][:, 0].reshape(source.values.shape)


def name_of(value: Data, default: str) -> str:
    name = getattr(value, "name", None)
    return name if isinstance(name, str) and name else default


def library_of(value: Data) -> str | None:
    """As `Schema.library`."""
    module = type(value).__module__.partition(".")[0]
    return module if module in ("polars", "pyarrow") else None


def read_matrix(X: Data, usable: Flags | None = None) -> tuple[list[Source], Schema, int]:
    """The columns of `X`, its schema, and its length. Categories come from the `usable` rows."""
    if plain := frames.plain_frame(X):
        names, parts = plain
        check_columns(n_rows := len(parts[0]), len(names))
        return list(map(Source, parts)), frame_schema(names, True, library_of(X)), n_rows
    if (values := frames.plain_series(X)) is not None:
        return [Source(values)], frame_schema((name_of(X, "x"),), False, library_of(X)), len(values)
    is_dense = not is_sparse(X)
    frame = frames.as_frame_or_series(X, "X") if is_dense else None
    if frame is None:
        source: Any = as_source(X, "X", ANY) if is_dense else read_sparse(X)
        if isinstance(source, SparseSource):
            sparse: Any = source
            return [sparse], array_schema(source.n_columns), source.n_rows
        if source.values.ndim not in (1, 2):
            raise ValueError(f"X must be (rows,) or (rows, columns), not {source.values.shape}")
        n_columns = source.values.shape[1] if source.values.ndim == 2 else 1
        check_columns(len(source.values), n_columns)
        schema = _schema_of_cube(X, n_columns) if is_data_array(X) else array_schema(n_columns)
        return [source], schema.with_units([source.unit] * n_columns), len(source.values)
    by_name = not frames.is_series(frame)
    columns = frames.named_columns(frame, "X") if by_name else {name_of(X, "x"): frame}
    sources, levels, left_out = [], {}, {}
    for name, column in columns.items():
        if not frames.is_categorical(column):
            label = f"column {name!r} of X" if by_name else "X"
            sources.append(frames.numbers_of(column, label, ANY))
            continue
        coded = frames.codes_of(column)
        seen = occurs = _occurring(coded.codes, len(coded.labels))
        if usable is not None:
            seen = _occurring(coded.codes[usable], len(coded.labels))
            left_out[name] = tuple(compress(coded.labels, (occurs & ~seen).tolist()))
        levels[name] = tuple(compress(coded.labels, seen.tolist()))
        codes = _codes_among(coded, levels[name], name, allow_unseen=True)
        sources.append(indicators(codes, 1, len(levels[name])))
    check_columns(len(frame), len(columns))
    check_columns(0, sum(map(len, levels.values())))
    units = tuple(source.unit for source in sources)
    schema = Schema(
        tuple(columns),
        levels,
        by_name,
        units=units * any(units),
        left_out=left_out,
        library=library_of(X),
    )
    return sources, schema, len(frame)


def _occurring(codes: Array, n_labels: int) -> Flags:
    return count_codes(codes, -1, n_labels + 1)[0][1:] > 0


def _schema_of_cube(X: Data, n_columns: int) -> Schema:
    if X.ndim == 1:
        return frame_schema((name_of(X, "x"),), False, None)
    names = column_labels(X)
    schema = frame_schema(names, True, None) if names else array_schema(n_columns)
    return schema.changed(column_dim=str(X.dims[1]))


def read_array_like(X: Data, schema: Schema) -> Source:
    """An array of any library, with the columns and the unit of a fit with this schema."""
    return as_source(with_fitted_columns(X, schema), "X", shared_unit(schema))


def shared_unit(schema: Schema) -> Unit:
    """What to ask of one array that holds all the variables."""
    if len(known := set(schema.units) - {ANY}) < 2:
        return known.pop() if known else ANY if schema.units else NUMBER
    if schema.has_times:
        raise TypeError("this fit has times beside other columns, so they cannot share one array")
    return NUMBER


def read_like(frame: Any, schema: Schema) -> list[Source]:
    """The columns of a frame or series that a fit with this schema needs, in its order."""
    if frames.is_series(frame):
        columns = {schema.variables[0]: frame}
    else:
        columns = frames.named_columns(frame, "X")
    if not schema.by_name and not all(name in columns for name in schema.variables):
        if len(columns) != len(schema.variables):
            raise ValueError(f"X has {len(columns)} columns, and the fit {len(schema.variables)}")
        columns = dict(zip(schema.variables, columns.values(), strict=True))
    sources = []
    for j, name in enumerate(schema.variables):
        if name not in columns:
            raise ValueError(f"X has no column {name!r}, which the fit needs")
        if name in schema.levels:
            coded, levels = frames.codes_of(columns[name]), schema.levels[name]
            codes = _codes_among(coded, levels, name, False, schema.left_out.get(name, ()))
            sources.append(indicators(codes, schema.first_level(name), len(levels)))
        else:
            sources.append(
                frames.numbers_of(columns[name], f"column {name!r} of X", schema.unit_of(j))
            )
    return sources


def _codes_among(
    coded: frames.Coded,
    levels: tuple[Any, ...],
    name: str,
    allow_unseen: bool,
    left_out: tuple[Any, ...] = (),
) -> Array:
    """Each row's position among `levels`, or a negative number."""
    codes = coded.codes
    if tuple(coded.labels) != levels:
        position = {level: code for code, level in enumerate(levels)}
        position |= dict.fromkeys(left_out, -3)
        unseen = -2
        recode = np.array([position.get(label, unseen) for label in coded.labels] + [-1], np.int32)
        codes = recode[codes]
        if not allow_unseen and (codes == unseen).any():
            row = int(np.argmax(codes == unseen))
            raise ValueError(
                f"column {name!r} of X has the category {coded.labels[coded.codes[row]]!r} at row "
                f"{row}, which the fit has not seen"
            )
    if len(levels) < 2 and (codes == -1).any():
        raise ValueError(f"column {name!r} of X has only one category, and missing values")
    return codes
