"""Data frames and series. Plain numbers of pandas, Polars and Arrow are read directly, which is
quicker, and the rest through Narwhals.
"""

import sys
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lsqcore._inputs import units
from lsqcore._inputs.containers import is_data_array, is_instance
from lsqcore._inputs.sources import Source, as_source, text_error
from lsqcore._inputs.units import UNITLESS, ZONED_DATE, Unit
from lsqcore._types import Array, Data

NEVER_FRAMES = (np.ndarray, np.generic, list, tuple, range, int, float)
#: Up to this length a copy costs less than asking pandas for a frame's columns.
_FEW_ROWS = 8192
#: The same for Polars, from this width.
_FEW_POLARS_ROWS, _MANY_COLUMNS = 2048, 20
_ARROW_PROTOCOLS = "__arrow_c_stream__", "__arrow_c_array__"


class Coded(NamedTuple):
    """A categorical column. Code -1 is missing."""

    codes: Array
    labels: list[Any]


@lru_cache(maxsize=256)
def _native_kind(cls: type) -> tuple[str, str]:
    for library in "pandas", "polars":
        for name in "DataFrame", "Series":
            if issubclass(cls, getattr(sys.modules.get(library), name, ())):
                return library, name
    return "", ""


def is_pandas(value: Data, *classes: str) -> bool:
    library, name = _native_kind(value.__class__)
    return library == "pandas" and name in classes


def is_polars_frame(value: Data) -> bool:
    return _native_kind(value.__class__) == ("polars", "DataFrame")


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


@lru_cache(maxsize=256)
def _arrow_kind(cls: type) -> str | None:
    if (arrow := sys.modules.get("pyarrow")) is None:
        return None
    is_column = issubclass(cls, arrow.NumericArray | arrow.ChunkedArray)
    return "column" if is_column else "table" if issubclass(cls, arrow.Table) else None


@lru_cache(maxsize=1)
def _arrow_numbers() -> frozenset[int]:
    """The ids of Arrow's integer and floating-point types."""
    arrow, sizes = sys.modules["pyarrow"], (8, 16, 32, 64)
    names = [f"{kind}{size}" for kind in ("int", "uint", "float") for size in sizes]
    return frozenset(getattr(arrow, name)().id for name in names if name != "float8")


def _plain_arrow(column: Any) -> Array | None:
    if column.null_count or column.type.id not in _arrow_numbers():
        return None
    is_one_chunk = getattr(column, "num_chunks", 0) == 1
    values: Array = (column.chunk(0) if is_one_chunk else column).to_numpy()
    return values


def plain_series(value: Data) -> Array | None:
    """The values of a series of plain numbers, or None for anything else."""
    library, name = _native_kind(value.__class__)
    if name != "Series":
        return _plain_arrow(value) if _arrow_kind(value.__class__) == "column" else None
    dtype = value.dtype
    if library == "pandas":
        return value.to_numpy() if _is_plain(dtype) else None
    if dtype.is_float() or dtype.is_integer():
        return value.to_numpy()  # nulls become NaN
    is_flags = dtype == sys.modules["polars"].Boolean and not value.null_count()
    return value.to_numpy() if is_flags else None


def plain_frame(value: Data) -> tuple[tuple[str, ...], list[Array]] | None:
    """The same for a data frame: its names, and its columns in one array or one each."""
    library, name = _native_kind(value.__class__)
    if not name and _arrow_kind(value.__class__) == "table" and 0 not in value.shape:
        parts = [part for part in map(_plain_arrow, value.columns) if part is not None]
        names = tuple(value.column_names)
        return (names, parts) if len(set(names)) == len(names) == len(parts) else None
    if name != "DataFrame" or 0 in (shape := value.shape):
        return None
    if library == "polars":
        is_short = shape[1] >= _MANY_COLUMNS and shape[0] <= _FEW_POLARS_ROWS
        if is_short and len(set(map(type, value.dtypes))) == 1:
            is_plain = plain_series(value.to_series()) is not None
            if is_plain and _is_plain((whole := value.to_numpy()).dtype):
                return tuple(value.columns), [whole]
        parts = [part for part in map(plain_series, value.get_columns()) if part is not None]
        return (tuple(value.columns), parts) if len(parts) == shape[1] else None
    names = tuple(map(str, value.columns.tolist()))
    if len(set(names)) < len(names):
        return None
    if not all(map(_is_plain, dtypes := block_dtypes(value))):
        return None
    if len(dtypes) == 1:
        return names, [value.to_numpy()]
    if shape[0] > _FEW_ROWS:
        return None
    whole = value.to_numpy(float)
    if any(dtype.char in "ef" for dtype in dtypes):  # their precision counts
        pairs = zip(whole.T, value.dtypes, strict=True)
        return names, [column.astype(own) if own.kind == "f" else column for column, own in pairs]
    return names, [whole]


def block_dtypes(frame: Data) -> list[Any]:
    """The type of each array behind a pandas frame. Its public `dtypes` outlasts a small fit."""
    blocks = getattr(getattr(frame, "_mgr", None), "blocks", None)
    return list(frame.dtypes) if blocks is None else [block.dtype for block in blocks]


def as_frame_or_series(value: Data, label: str) -> Any:
    """`value` as a pandas or Narwhals object, or None if it is neither frame nor series."""
    if isinstance(value, NEVER_FRAMES):
        return None
    if is_pandas(value, "DataFrame", "Series") or is_instance(value, "narwhals", "Series"):
        return value
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return pandas.Series(value, copy=False)
    if is_data_array(value) and type(value.variable._data) is np.ndarray:
        return None
    if hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None:
        raise TypeError(f"{label} is a Dask collection, which this call would have to load whole")
    if hasattr(value, "tocsr"):
        raise TypeError(f"{label} is a sparse matrix, which this call does not take")
    if is_data_array(value):
        is_extended = value.ndim == 1 and not isinstance(value.dtype, np.dtype)
        return value.to_series() if is_extended else None  # zoned times, or categories
    import narwhals

    wrapped = narwhals.from_native(value, allow_series=True, pass_through=True)
    if wrapped is value and any(hasattr(type(value), name) for name in _ARROW_PROTOCOLS):
        wrapped = narwhals.from_native(_from_arrow(value, label), allow_series=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        raise TypeError(f"{label} is a lazy frame; collect it first")
    return wrapped if isinstance(wrapped, narwhals.DataFrame | narwhals.Series) else None


def _from_arrow(value: Data, label: str) -> Any:
    """Any Arrow container as a table or a chunked array, which are what Narwhals reads."""
    if hasattr(value, "read_next_batch"):
        raise TypeError(f"{label} is a stream of batches: call .read_all(), or use an Accumulator")
    try:
        import pyarrow
    except ImportError as error:
        raise TypeError(f"{label} is Arrow data, which needs pyarrow to be read") from error
    column = pyarrow.chunked_array(value if hasattr(value, _ARROW_PROTOCOLS[0]) else [value])
    return (
        pyarrow.Table.from_struct_array(column) if pyarrow.types.is_struct(column.type) else column
    )


def column_names(value: Data) -> tuple[str, ...] | None:
    """Those of a data frame of any library, or None for anything else."""
    if value is None or isinstance(value, NEVER_FRAMES):
        return None
    library, name = _native_kind(value.__class__)
    if library:
        if name == "Series":
            return None
        return tuple(map(str, value.columns.tolist() if library == "pandas" else value.columns))
    if hasattr(value, "__dask_graph__"):
        return tuple(map(str, value.columns)) if hasattr(type(value), "columns") else None
    if not any(hasattr(type(value), name) for name in ("columns", *_ARROW_PROTOCOLS)):
        return None
    frame = as_frame_or_series(value, "y")
    return None if frame is None or is_series(frame) else tuple(map(str, frame.columns))


def labels_of(index: Any) -> Array:
    """A pandas index as a NumPy array. Times keep their zone, as the standard library's."""
    if getattr(index, "tz", None) is not None and not index.nanosecond.any():
        return index.to_pydatetime()
    return index.to_numpy(copy=True)


def is_series(value: Any) -> bool:
    return len(value.shape) == 1


def named_columns(frame: Any, label: str) -> dict[str, Any]:
    if is_pandas(frame, "DataFrame"):
        pairs = [(str(name), column) for name, column in frame.items()]
    else:
        pairs = [(str(column.name), column) for column in frame.iter_columns()]
    columns = dict(pairs)
    if len(columns) < len(pairs):
        repeated = next(name for name, column in pairs if columns[name] is not column)
        raise ValueError(f"{label} has several columns named {repeated!r}")
    return columns


def is_categorical(series: Any) -> bool:
    if is_pandas(series, "Series"):
        return bool(series.dtype.name == "category")
    import narwhals

    return series.dtype in (narwhals.Categorical, narwhals.Enum)


def numbers_of(series: Any, label: str, wanted: Unit = UNITLESS) -> Source:
    """A column of numbers or times, in the `wanted` unit. Nulls become NaN or NaT."""
    if is_pandas(series, "Series"):
        if is_instance(series.dtype, "pandas", "PeriodDtype"):
            series = series.dt.start_time
        if isinstance(series.dtype, np.dtype):
            return as_source(series.to_numpy(), label, wanted)
        if hasattr(series.dtype, "units"):  # as pint-pandas has
            return as_source(getattr(series.array, "quantity", series.array), label, wanted)
    if is_categorical(series):
        raise TypeError(f"{label} is categorical, and must be numbers here")
    import narwhals

    column = narwhals.from_native(series, series_only=True)
    dtype = column.dtype
    if dtype == narwhals.String:
        raise text_error(label, column.to_numpy())
    if isinstance(dtype, narwhals.Datetime) and dtype.time_zone:
        units.require(ZONED_DATE, wanted, label)
        instants = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return as_source(instants.to_numpy(), label)._replace(unit=ZONED_DATE)
    if dtype.is_decimal() or ((dtype.is_numeric() or dtype.is_boolean()) and column.null_count()):
        column = column.cast(narwhals.Float64)
    return as_source(column.to_numpy(), label, wanted)


def codes_of(series: Any) -> Coded:
    """A column's values as codes. Labels keep their declared order, or else are sorted."""
    if is_pandas(series, "Series"):
        column = (series if is_categorical(series) else series.astype("category")).array
        labels = column.categories.tolist()
        is_plain = column.categories.inferred_type in ("string", "integer", "floating")
        return Coded(
            column.codes,
            labels if is_plain and column.categories.dtype != object else [*map(_plain, labels)],
        )
    import narwhals

    if isinstance(series.dtype, narwhals.Enum):
        labels = list(series.dtype.categories)
    else:
        labels = sorted(label for label in series.unique().to_list() if label is not None)
    if all(isinstance(label, str) for label in labels):
        series = series.cast(narwhals.String)
    codes = series.replace_strict(
        labels, range(len(labels)), default=-1, return_dtype=narwhals.Int32
    )
    return Coded(codes.fill_null(-1).to_numpy(), [_plain(label) for label in labels])


def _plain(label: Any) -> Any:
    """A label that pickles without the library it came from."""
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    return label if isinstance(label, str | int | float) else str(label)
