"""One argument, as an array that the core can read in place."""

import datetime
import sys
from typing import Any, NamedTuple

import numpy as np

from lsqcore._types import Array, Data, Flags

_SECONDS_PER_TICK = {"W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1, "generic": 1}
_TICKS_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9, "ps": 1e12, "fs": 1e15, "as": 1e18}


class Source(NamedTuple):
    """Numbers or times, with what the core needs to know to read them."""

    values: Array
    mask: Flags | None = None
    #: If not negative, `values` are category codes, and this reads as the indicator of one.
    level: int = -1
    #: Subtracted on reading, so that dates keep the nanoseconds that a float64 would lose.
    origin: float = 0.0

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
        return Source(rearrange(self.values), mask, self.level, self.origin)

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


def as_source(value: Data, label: str) -> Source:
    """An array, masked array, list or number. `label` names it in errors."""
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return Source(value)
    masked = sys.modules.get("numpy.ma")
    mask = None
    try:
        if masked and _holds_masked(value, masked.MaskedArray):
            value = masked.stack([masked.asarray(item) for item in value])
        if masked and isinstance(value, masked.MaskedArray):
            mask, value = masked.getmask(value), value.data
            mask = None if mask is masked.nomask else mask
        values = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{label} is not a rectangular array: {error}") from error
    if values.dtype.kind == "O":
        values = _from_objects(
            values if mask is None else np.where(mask, np.array(None), values), label
        )
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] in ("Y", "M"):
        if values.dtype.kind == "m":
            raise TypeError(f"{label} is in months or years, which have no fixed length in seconds")
        values = values.astype("datetime64[D]")
    if values.dtype.kind == "c":
        raise TypeError(f"{label} is complex; fit its real and imaginary parts separately")
    if values.dtype.kind in "SUT":
        raise text_error(label)
    if values.dtype.kind not in "biufmM":
        raise TypeError(f"{label} must hold real numbers, not {values.dtype}")
    return Source(values, mask)


def text_error(label: str) -> TypeError:
    return TypeError(
        f"{label} holds text. Convert it to numbers or dates, or pass it as a categorical column "
        "of a data frame: .astype('category') in pandas, .cast(pl.Categorical) in Polars"
    )


def _holds_masked(value: Data, masked_type: type) -> bool:
    return isinstance(value, list | tuple) and any(
        issubclass(kind, masked_type) for kind in set(map(type, value))
    )


def _is_null(item: Any) -> bool:
    return item is None or type(item).__name__ in ("NAType", "NaTType")


def _as_time(item: Any) -> Any:
    if hasattr(item, "to_numpy"):  # pandas keeps nanoseconds that the standard types lack
        return item.to_numpy()
    if isinstance(item, datetime.datetime) and item.tzinfo:
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    is_span = isinstance(item, datetime.timedelta | np.timedelta64)
    return np.timedelta64(item) if is_span else np.datetime64(item)


def _from_objects(values: Array, label: str) -> Array:
    items = values.ravel().tolist()
    kinds = {type(item) for item in items if not _is_null(item)}
    if any(issubclass(kind, str | bytes) for kind in kinds):
        raise text_error(label)
    for family in datetime.date | np.datetime64, datetime.timedelta | np.timedelta64:
        if kinds and all(issubclass(kind, family) for kind in kinds):
            times = [None if _is_null(item) else _as_time(item) for item in items]
            dtype = np.result_type(*{time.dtype for time in times if time is not None})
            return np.array(times, dtype).reshape(values.shape)
    for kind in kinds:
        if not hasattr(kind, "__float__") or issubclass(kind, _NOT_REAL):
            raise TypeError(f"{label} must hold real numbers, not {kind.__name__}")
    try:
        numbers = [np.nan if _is_null(item) else float(item) for item in items]
    except (OverflowError, TypeError) as error:
        raise ValueError(f"{label} holds a value that is no float64: {error}") from error
    return np.array(numbers, float).reshape(values.shape)


_NOT_REAL = np.complexfloating | np.datetime64 | np.timedelta64 | np.ndarray
