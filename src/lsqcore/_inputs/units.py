"""What the numbers of a column count: nothing, a kind of time, or a physical unit.

A unit is plain text, so that a stored fit opens without the library that it came from. Quantities
are converted by their own methods, and neither astropy nor pint is ever imported here.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from lsqcore._types import Array, Data

#: One of the constants below, or a physical unit such as "astropy:m / s" or "pint:volt".
Unit = str

NUMBER, DATE, ZONED_DATE, DURATION = "", "date", "zoned date", "duration"
#: Agrees with every unit. Asked for, it leaves the data in its own.
ANY = "any"
#: Asked for, it takes numbers and times, and refuses a physical unit.
UNITLESS = "unitless"
TIMES = frozenset((DATE, ZONED_DATE, DURATION))

_WORDS = {
    NUMBER: "plain numbers",
    DATE: "dates without a time zone",
    ZONED_DATE: "dates with a time zone",
    DURATION: "durations",
}
_RADIANS = "astropy:rad", "pint:radian"


class Difference(str):
    """Asks for differences between values in this unit, as errors are: 1 °C is then 1 K."""

    __slots__ = ()


class InFitUnits(np.ndarray):
    """Numbers that already count as a fit's own do, such as seconds for a fit on dates."""


def in_fit_units(values: Data) -> Array:
    return np.asarray(values, np.float64).view(InFitUnits)


def is_physical(unit: Unit) -> bool:
    return ":" in unit


def symbol(unit: Unit) -> str:
    """The unit that a fit counts in, for display. Empty for plain numbers."""
    return "s" if unit in TIMES else unit.partition(":")[2]


def describe(unit: Unit) -> str:
    return f"values in {symbol(unit)}" if is_physical(unit) else _WORDS[unit]


def is_quantity(value: Data) -> bool:
    return _library_of(value) is not None


def split_quantity(quantity: Any, label: str, wanted: Unit) -> tuple[Data, Unit]:
    """A quantity's numbers and their unit, which is the `wanted` one if that names any."""
    library, own = _library_of(quantity), _unit_of(quantity)
    if wanted == ANY:
        return _numbers_in(quantity, None, False), own
    target = wanted if is_physical(wanted) else NUMBER
    if own == target:
        return _numbers_in(quantity, None, False), own
    if target and not target.startswith(f"{library}:"):
        raise TypeError(f"{label} has {library}'s units, but must have those of {target}")
    try:
        if target or not _is_angle(quantity):  # pint would turn degrees into a number
            return _numbers_in(quantity, symbol(target), isinstance(wanted, Difference)), target
    except (AttributeError, TypeError, ValueError) as error:  # both libraries' errors are these
        if target:
            raise TypeError(
                f"{label} is in {symbol(own)}, which does not convert to {symbol(target)}: {error}"
            ) from None
    if wanted == UNITLESS:
        raise TypeError(
            f"{label} is in {symbol(own)}, but its unit cannot be checked here. Pass plain "
            "numbers in the units of the data"
        )
    raise mismatch(label, own, wanted)


def require(unit: Unit, wanted: Unit, label: str) -> None:
    """Raise unless values that need no conversion can stand for those that are `wanted`."""
    if unit == wanted or ANY in (unit, wanted):
        return
    if isinstance(wanted, Difference):  # plain numbers count in seconds, as the results do
        agrees = unit == NUMBER or (unit == DURATION and wanted in TIMES)
    elif wanted == UNITLESS:
        agrees = not is_physical(unit)
    else:
        agrees = unit == NUMBER and is_physical(wanted)
    if not agrees:
        raise mismatch(label, unit, wanted)


def mismatch(label: str, unit: Unit, wanted: Unit) -> TypeError:
    if isinstance(wanted, Difference):
        return TypeError(f"{label} holds {describe(unit)}, but is the error of {describe(wanted)}")
    needed = describe(NUMBER if wanted == UNITLESS else wanted)
    return TypeError(f"{label} holds {describe(unit)}, but the fit has {needed} there")


def require_radians(unit: Unit, label: str) -> None:
    """For values that a user's function gets as plain numbers, and may hand to `np.sin`."""
    if not is_physical(unit) or unit in _RADIANS:
        return
    try:
        is_angle = _is_angle(_one(unit))
    except (AttributeError, ValueError):  # a unit of the user's own
        return
    if is_angle:
        raise TypeError(
            f"{label} is an angle in {symbol(unit)}, but the function gets plain numbers. Convert "
            "it to radians, or pass plain numbers if the function expects that unit"
        )


def in_ratio(quantity: Any, label: str, above: Unit, below: Sequence[tuple[Unit, int]]) -> Data:
    """A coefficient's numbers, in units of `above` for each product of the powers `below`."""
    library = _library_of(quantity)
    if ANY in (above, *(unit for unit, _ in below)):
        return split_quantity(quantity, label, UNITLESS)[0]
    given, seconds = _unit_of(quantity), "astropy:s" if library == "astropy" else "pint:second"
    above = seconds if above in TIMES else above
    try:
        for unit, power in below:
            if unit and library == "pint":
                quantity = quantity * _step(type(quantity)(1.0, symbol(unit))) ** power
            elif unit:
                quantity = quantity * _one(f"astropy:{symbol(unit)}") ** power
        return split_quantity(quantity, label, Difference(above) if below else above)[0]
    except (AttributeError, TypeError, ValueError):
        per = "".join(f" / ({symbol(u)})" + f"^{n}" * (n > 1) for u, n in below if u)
        raise TypeError(
            f"{label} holds {describe(given)}, but that coefficient is in {symbol(above) or 1}{per}"
        ) from None


def _library_of(value: Data) -> str | None:
    if (astropy := sys.modules.get("astropy.units")) and isinstance(value, astropy.Quantity):
        return "astropy"
    if (pint := sys.modules.get("pint")) and isinstance(value, pint.facets.plain.PlainQuantity):
        return "pint"
    return None


def _unit_of(quantity: Any) -> Unit:
    if _library_of(quantity) == "pint":
        name = format(quantity.units, "D")
        return NUMBER if name == "dimensionless" else f"pint:{name}"
    unit = quantity.unit
    if isinstance(unit, sys.modules["astropy.units"].CompositeUnit) and unit.scale != 1:
        whole = type(unit)(1, unit.bases, unit.powers)  # astropy prints six digits of a scale
        return f"astropy:{float(unit.scale)!r} {whole.to_string()}".rstrip()
    return f"astropy:{name}" if (name := unit.to_string()) else NUMBER


def _one(unit: Unit) -> Any:
    module = "pint" if unit.startswith("pint:") else "astropy.units"
    return sys.modules[module].Quantity(1.0, symbol(unit))


def _step(quantity: Any) -> Any:
    """A pint quantity as a difference, which has no offset."""
    return quantity - type(quantity)(0, quantity.units)


def _numbers_in(quantity: Any, name: str | None, is_difference: bool) -> Data:
    """In the unit of this name, or else in its own."""
    if _library_of(quantity) == "pint":
        if name is not None and is_difference:
            return _step(quantity).m_as(_step(type(quantity)(1, name)).units)
        return quantity.magnitude if name is None else quantity.m_as(name)
    if name is None:
        return quantity.value
    units = sys.modules["astropy.units"]
    target = units.Unit(name)
    if is_difference:  # a difference of AB magnitudes is in plain magnitudes
        own, target = (getattr(unit, "function_unit", unit) for unit in (quantity.unit, target))
        return quantity.value * own.to(target, equivalencies=None)
    return quantity.to_value(target)


def _is_angle(quantity: Any) -> bool:
    if _library_of(quantity) == "pint":
        return format(type(quantity)(1, quantity.units).to_root_units().units, "D") == "radian"
    return bool(quantity.unit.is_equivalent("rad", equivalencies=None))
