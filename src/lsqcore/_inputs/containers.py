"""Other libraries' arrays, as plain values with their mask and unit.

This is the one place that takes a container apart. What it does not know, it refuses if that
carries a mask or a unit, since `np.asarray` would drop them in silence.
"""

import datetime
import sys
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from lsqcore._inputs import units
from lsqcore._inputs.devices import on_host
from lsqcore._inputs.units import ANY, NUMBER, UNITLESS, Unit
from lsqcore._types import Data, Flags

_BARE = (int, float, complex, str, bytes, np.generic, datetime.date, datetime.timedelta, range)
_COMMON = {float, int, np.float64, np.ndarray, type(None)}


class Contents(NamedTuple):
    #: For `np.asarray`, which now loses nothing.
    values: Data
    mask: Flags | None = None
    #: Times are told from the values, and so are NUMBER here.
    unit: Unit = NUMBER


def is_instance(value: Data, module: str, name: str) -> bool:
    """Whether the value is of a class in a library, which is not imported to find out."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_data_array(value: Data) -> bool:
    return _is_data_array_type(value.__class__)


@lru_cache(maxsize=256)
def _is_data_array_type(cls: type) -> bool:
    return issubclass(cls, getattr(sys.modules.get("xarray"), "DataArray", ()))


def carries_meaning(value: Data) -> bool:
    """Whether `np.asarray` would lose a mask or a unit."""
    if type(value) is np.ndarray or value is None or isinstance(value, _BARE):
        return False
    if isinstance(value, list | tuple):
        return _has_carriers(value)
    if is_data_array(value) or is_instance(value, "xarray", "Variable"):
        return carries_meaning(value.variable._data if is_data_array(value) else value._data)
    return _carried(value) is not None


def contents_of(value: Data, label: str, wanted: Unit) -> Contents:
    """Quantities are converted to the `wanted` unit, or refused."""
    if type(value) is units.InFitUnits:
        return Contents(value.view(np.ndarray), None, ANY)
    if type(value) is _masked_type() and type(data := value.data) is np.ndarray:
        return Contents(data, None if value.mask is np.ma.nomask else value.mask)
    if is_data_array(value) and type(data := value.variable._data) is np.ndarray:
        return Contents(data)
    if not carries_meaning(value):
        return Contents(value)
    if isinstance(value, list | tuple):
        return _stacked(value, label, wanted)
    if is_data_array(value) or is_instance(value, "xarray", "Variable"):
        return contents_of(value.data, label, wanted)
    if is_instance(value, "astropy.utils.masked", "Masked"):
        return _masked(value.unmasked, value.mask, label, wanted)
    if units.is_quantity(value):
        numbers, unit = units.split_quantity(value, label, wanted)
        return contents_of(numbers, label, NUMBER)._replace(unit=unit)
    if is_instance(value, "astropy.nddata", "NDData") or _is_astropy_column(value):
        values, mask, _ = contents_of(value.data, label, NUMBER)
        if value.unit is not None:
            values = sys.modules["astropy.units"].Quantity(
                values, value.unit, copy=None, subok=True
            )
        return _masked(
            values, getattr(value, "mask", None) if mask is None else mask, label, wanted
        )
    if np.ma.isMaskedArray(value) and (type(value) is np.ma.MaskedArray or not _unit_name(value)):
        return _masked(value.data, np.ma.getmask(value), label, wanted)
    raise TypeError(
        f"{label} is a {type(value).__name__} with a {_carried(value)}, which lsqcore cannot read. "
        "Pass a NumPy array, a masked array, or an astropy or pint quantity"
    )


def bare(value: Data, label: str, wanted: Unit = UNITLESS) -> Data:
    """For code that knows only NumPy: a value with a mask or a unit as a masked or plain array."""
    if not carries_meaning(value):
        has_only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        return on_host(value, label) if has_only_dlpack else value
    values, mask, _ = contents_of(value, label, wanted)
    return np.asarray(values) if mask is None else np.ma.masked_array(values, mask)


def _masked_type() -> Any:
    """None until something has imported `numpy.ma`, which is slow to load."""
    return getattr(sys.modules.get("numpy.ma"), "MaskedArray", None)


def _unit_name(value: Data) -> str | None:
    return next((name for name in ("unit", "units") if _holds(value, name)), None)


def _holds(value: Data, name: str) -> bool:
    held = getattr(value, name, None)
    return held is not None and not callable(held)


def _carried(value: Data) -> str | None:
    if type(value).__module__.partition(".")[0] in ("pandas", "polars"):
        return None  # their attributes are columns, and their `unit` a resolution
    if units.is_quantity(value) or _unit_name(value):
        return "unit"
    return "mask" if _holds(value, "mask") else None


def _is_astropy_column(value: Data) -> bool:
    return any(is_instance(value, "astropy.table", name) for name in ("Column", "MaskedColumn"))


def _masked(values: Data, mask: Any, label: str, wanted: Unit) -> Contents:
    inner = contents_of(values, label, wanted)
    if mask is None or mask is np.ma.nomask:
        return inner
    mask = np.broadcast_to(np.asarray(mask, bool), np.shape(inner.values))
    return inner._replace(mask=mask if inner.mask is None else mask | inner.mask)


def _has_carriers(items: list[Any] | tuple[Any, ...]) -> bool:
    kinds = set(map(type, items))
    if kinds <= {list, tuple}:
        kinds = set(map(type, chain.from_iterable(items)))
    if kinds <= _COMMON or all(issubclass(kind, _BARE) for kind in kinds - _COMMON):
        return False
    return any(map(carries_meaning, items))


def _stacked(items: list[Any] | tuple[Any, ...], label: str, wanted: Unit) -> Contents:
    parts = [contents_of(item, label, wanted) for item in items]
    unit = next((part.unit for part in parts if part.unit), NUMBER)
    if wanted == ANY and any(part.unit != unit for part in parts):
        if any(not part.unit and not np.all(part.mask) for part in parts):
            raise TypeError(f"{label} mixes {units.describe(unit)} with plain numbers")
        parts = [contents_of(item, label, unit) for item in items]
    values = np.array([part.values for part in parts])
    if all(part.mask is None for part in parts):
        return Contents(values, None, unit)
    masks = [np.broadcast_to(False if p.mask is None else p.mask, values.shape[1:]) for p in parts]
    return Contents(values, np.array(masks), unit)
