"""One argument, as an array that the core can read in place."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.lists import plain_numbers
from lsqcore._inputs import units
from lsqcore._inputs.containers import carries_meaning, contents_of, is_instance
from lsqcore._inputs.devices import on_host
from lsqcore._inputs.matching import as_time
from lsqcore._inputs.units import ANY, DATE, DURATION, NUMBER, TIMES, UNITLESS, Unit
from lsqcore._types import Array, Data, Flags

_SECONDS_PER_TICK = {"W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1, "generic": 1}
_TICKS_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9, "ps": 1e12, "fs": 1e15, "as": 1e18}


class ComplexError(TypeError):
    """The calls that take complex data catch this, which spares real data a check."""


class Source(NamedTuple):
    """Numbers or times, with what the core needs to know to read them."""

    values: Array
    mask: Flags | None = None
    #: If not negative, `values` are category codes, and this reads as the indicator of one.
    level: int = -1
    #: Subtracted on reading, so that dates keep the nanoseconds that a float64 would lose.
    origin: float = 0.0
    unit: Unit = NUMBER

    def time_scale(self) -> tuple[float, float, int, float]:
        """(seconds, ticks, start, rest): a value reads as (v - start) * seconds / ticks - rest."""
        if self.values.dtype.kind not in "mM":
            return 1, 1, 0, self.origin
        unit, count = np.datetime_data(self.values.dtype)
        seconds, ticks = count * _SECONDS_PER_TICK.get(unit, 1), _TICKS_PER_SECOND.get(unit, 1)
        start, rest = divmod(int(self.origin) * int(ticks), seconds)
        if abs(start) >= 2**63:
            return seconds, ticks, 0, self.origin
        return seconds, ticks, start, rest / ticks

    def apply(self, rearrange: Any) -> "Source":
        """The same rearrangement of the values and the mask."""
        mask = None if self.mask is None else rearrange(self.mask)
        return Source(rearrange(self.values), mask, self.level, self.origin, self.unit)

    def near_its_origin(self) -> "Source":
        """Times, counted from a whole second among them."""
        if self.values.dtype.kind not in "mM":
            return self
        step = self.values.size // 64 + 1
        for sample in self.apply(lambda a: a.flat[::step]), self:
            known = ~np.isnat(sample.values)
            times = sample.values[known if sample.mask is None else known & ~sample.mask]
            if times.size:
                seconds, ticks, _, _ = self.time_scale()
                middle = float(np.median(times.astype(np.int64)))
                return self._replace(origin=float(np.rint(middle * seconds / ticks)))
        return self


def extremes(values: Array) -> tuple[Any, Any]:
    """The least and the greatest of some values as plain numbers, or NaN if any is."""
    if not any(values.strides):
        return values.item(0), values.item(0)
    if values.size > 2000:
        return values.min().item(), values.max().item()
    return values.item(values.argmin()), values.item(values.argmax())  # which start up sooner


def spread_to(values: Array, shape: tuple[int, ...]) -> Array:
    """As np.broadcast_to, which takes longer than a small fit, but maybe `values` itself."""
    if values.shape == shape:
        return values
    if values.ndim or values.dtype.kind not in "biuf":
        return np.broadcast_to(values, shape)
    return np.ndarray(shape, values.dtype, values.tobytes(), 0, (0,) * len(shape))


def as_source(value: Data, label: str, wanted: Unit = UNITLESS) -> Source:
    """An array of any library, a list or a number, in the `wanted` unit. `label` names it."""
    if type(value) is np.ndarray and value.dtype.kind in "biuf" and wanted not in TIMES:
        return Source(value)
    source = value if isinstance(value, Source) else _read(value, label, wanted)
    units.require(source.unit, wanted, label)
    return source


def _read(value: Data, label: str, wanted: Unit) -> Source:
    if type(value) is float or (type(value) is int and abs(value) < 2**63):
        return Source(np.array(value))
    if (numbers := plain_numbers(value)) is not None:
        return Source(numbers)
    try:
        value, mask, unit = contents_of(value, label, wanted)
        values = on_host(value, label)
    except ValueError as error:
        raise ValueError(f"{label} is not a rectangular array: {error}") from error
    if values.dtype.kind in "biuf" and values.dtype.isbuiltin != 2:
        return Source(values, mask, -1, 0.0, unit)
    if values.dtype.kind == "O":
        values = values if mask is None else np.where(mask, np.array(None), values)
        values, own = _from_objects(values, label, wanted)
        unit = unit or own
    elif values.dtype.kind in "mM":
        unit = DATE if values.dtype.kind == "M" else DURATION
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] in ("Y", "M"):
        if values.dtype.kind == "m":
            raise TypeError(f"{label} is in months or years, which have no fixed length in seconds")
        values = values.astype("datetime64[D]")
    if values.dtype.isbuiltin == 2 and np.can_cast(values.dtype, np.float32):  # such as bfloat16
        values = values.astype(np.float32)
    if values.dtype.kind == "c":
        raise ComplexError(
            f"{label} is complex, and must be real for this call or with these options. The "
            "manual's page on complex data says where it may be complex"
        )
    if values.dtype.kind in "SUT":
        raise text_error(label, values)
    if values.dtype.kind not in "biufmM":
        raise TypeError(f"{label} must hold real numbers, not {values.dtype}")
    return Source(values, mask, unit=unit)


def text_error(label: str, values: Array) -> TypeError:
    if (at := stray_text(values)) is not None:
        place = np.unravel_index(at, values.shape)
        where = f"row {place[0]}" + "".join(f", column {j}" for j in place[1:2])
        return TypeError(
            f"{label} holds the text {str(values.flat[at])[:40]!r} at {where}, among numbers. "
            "Mend it or make it missing: pd.to_numeric(column, errors='coerce') in pandas, "
            ".cast(pl.Float64, strict=False) in Polars"
        )
    return TypeError(
        f"{label} holds text. Convert it to numbers or dates, or pass it as a categorical column "
        "of a data frame: .astype('category') in pandas, .cast(pl.Categorical) in Polars"
    )


def stray_text(values: Array) -> int | None:
    """The flat position of the first word in a column that otherwise spells numbers."""
    sample = [item for item in values.flat[:: values.size // 200 + 1] if not _is_gap(item)]
    if not values.ndim or 2 * sum(map(_spells_number, sample)) < max(len(sample), 1):
        return None
    strays = (
        i for i, item in enumerate(values.flat) if not (_is_gap(item) or _spells_number(item))
    )
    return next(strays, None)


def _spells_number(item: Any) -> bool:
    try:
        float(item)
    except (OverflowError, TypeError, ValueError):
        return False
    return True


def _is_gap(item: Any) -> bool:
    return _is_null(item) or (isinstance(item, float) and item != item)


def _is_null(item: Any) -> bool:
    return item is None or type(item).__name__ in ("NAType", "NaTType")


def _from_objects(values: Array, label: str, wanted: Unit) -> tuple[Array, Unit]:
    items = values.ravel().tolist()
    examples = {type(item): item for item in items if not _is_null(item)}
    if any(issubclass(kind, str | bytes) for kind in examples):
        raise text_error(label, values)
    if any(map(units.is_quantity, examples.values())):
        gapped = [np.ma.masked if _is_gap(item) else item for item in items]
        numbers, mask, unit = contents_of(gapped, label, wanted)
        numbers = numbers if mask is None else np.where(mask, np.nan, numbers)
        return numbers.reshape(values.shape), unit
    if any(is_instance(item, "pandas", "Period") for item in examples.values()):
        items = [getattr(item, "start_time", item) for item in items]
        examples = {type(item): item for item in items if not _is_null(item)}
    for family in datetime.date | np.datetime64, datetime.timedelta | np.timedelta64:
        if examples and all(issubclass(kind, family) for kind in examples):
            return _from_times(items, values.shape, label)
    if any(issubclass(kind, complex | np.complexfloating) for kind in examples):
        raise TypeError(f"{label} holds complex objects: pass an array of complex dtype")
    for kind, item in examples.items():
        if not hasattr(kind, "__float__") or issubclass(kind, _NOT_REAL) or carries_meaning(item):
            raise TypeError(f"{label} must hold real numbers, not {kind.__name__}")
    try:
        numbers = [np.nan if _is_null(item) else float(item) for item in items]
    except (OverflowError, TypeError) as error:
        raise ValueError(f"{label} holds a value that is no float64: {error}") from error
    return np.array(numbers, float).reshape(values.shape), NUMBER if examples else ANY


def _from_times(items: list[Any], shape: tuple[int, ...], label: str) -> tuple[Array, Unit]:
    pairs = [(None, None) if _is_null(item) else as_time(item) for item in items]
    kinds = {kind for time, kind in pairs if time is not None and not np.isnat(time)}
    if len(kinds) > 1:
        raise TypeError(f"{label} mixes dates that have a time zone with dates that have none")
    dtype = np.result_type(*{time.dtype for time, _ in pairs if time is not None})
    return np.array([time for time, _ in pairs], dtype).reshape(shape), str(
        kinds.pop()
    ) if kinds else ANY


_NOT_REAL = np.complexfloating | np.datetime64 | np.timedelta64 | np.ndarray
