"""The times of a panel's rows, and lengths of time in the same ticks."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._inputs.containers import is_instance
from lsqcore._inputs.sources import Source
from lsqcore._inputs.units import ANY, DURATION, NUMBER, TIMES, Difference, describe, is_physical
from lsqcore._types import Array, Data, Flags, Missing


class Times(NamedTuple):
    source: Source
    #: Whole ticks as int64, or else float64.
    values: Array
    #: The rows that have no time, or None if there are none.
    gaps: Flags | None


def read_times(times: Data, n_rows: int, missing: Missing) -> Times:
    source = read_array(times, "times", ANY)
    values = source.values
    if values.shape != (n_rows,):
        raise ValueError(f"times must have one for each of the {n_rows} rows, not {values.shape}")
    gaps = ~np.isfinite(values)
    if gaps.any():
        bad = np.isinf(values) if missing == "drop" else gaps
        for row in np.flatnonzero(bad if source.mask is None else bad & ~source.mask)[:1]:
            if np.isinf(values[row]):
                raise ValueError(f"times is infinite at row {row}")
            raise ValueError(
                f"times is missing at row {row}. Pass missing='drop' to leave out such rows"
            )
    gaps = gaps if source.mask is None else gaps | source.mask
    if values.dtype.kind == "u" and values.itemsize == 8:  # in the same order, and as far apart
        values = (values ^ np.uint64(1 << 63)).view(np.int64)
    values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64, "C")
    return Times(source, values, gaps if gaps.any() else None)


def read_length(value: Data, label: str, times: Times | None) -> float:
    """A positive length of time, in the ticks of `times`, or without them in rows."""
    unit = NUMBER if times is None else times.source.unit
    wanted = "a duration, such as np.timedelta64(30, 'D')" if unit in TIMES else "a number"
    if (
        isinstance(value, str | bool)
        or np.ndim(value)
        or is_instance(value, "pandas", "DateOffset")
    ):
        raise TypeError(f"{label} must be {wanted}, not {value!r}")
    source = read_array(value, label, Difference(unit) if is_physical(unit) else ANY)
    if source.unit != (DURATION if unit in TIMES else NUMBER) and not is_physical(unit):
        held = "there are no times" if times is None else f"times holds {describe(unit)}"
        raise TypeError(f"{label} must be {wanted}, since {held}")
    if not (length := float(to_floats(source))) > 0 or np.any(source.mask):
        raise ValueError(f"{label} must be positive, not {value}")
    if times is not None and unit in TIMES:  # exactly, so that a row at the very edge stays out
        return float(int(source.values.astype(np.int64)) * _tick(source) / _tick(times.source))
    return length


def _tick(source: Source) -> Fraction:
    seconds, ticks, _, _ = source.time_scale()
    return Fraction(int(seconds), int(ticks))
