"""Finding labels among others, whichever type spells them."""

import datetime
from typing import Any

import numpy as np

from lsqcore._inputs.units import DATE, DURATION, NUMBER, ZONED_DATE, Unit, describe
from lsqcore._types import Array

_TIMES = datetime.date, datetime.timedelta, np.datetime64, np.timedelta64


def as_time(item: Any) -> tuple[Any, Unit]:
    """A date or duration as NumPy's, in UTC if it has a zone, and which kind it is."""
    if isinstance(item, datetime.timedelta | np.timedelta64):
        unit = DURATION
    else:
        unit = ZONED_DATE if getattr(item, "tzinfo", None) else DATE
    if hasattr(item, "to_numpy"):  # pandas keeps nanoseconds that the standard types lack
        return item.to_numpy(), unit
    if unit == ZONED_DATE:
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    return (np.timedelta64(item) if unit == DURATION else np.datetime64(item)), unit


def are_same(one: Array, other: Array) -> bool:
    """Whether they are equal labels in the same order."""
    kind = one.dtype.kind
    if kind == other.dtype.kind and np.array_equal(one, other, equal_nan=kind in "fmM"):
        return True
    return len(one) == len(other) and _keys(one)[0] == _keys(other)[0]


def positions(labels: Array, among: Array, name: str) -> Array:
    """Where each label is among the others, or -1. Labels of another kind of time are an error."""
    if labels.dtype.kind == among.dtype.kind in "mM":
        common = np.result_type(labels, among)
        labels, among = labels.astype(common).view(np.int64), among.astype(common).view(np.int64)
    (keys, kinds), (known, known_kinds) = _keys(labels), _keys(among)
    if kinds and known_kinds and kinds.isdisjoint(known_kinds):
        raise TypeError(f"{name} holds {_words(kinds)}, but the fit has {_words(known_kinds)}")
    places = {key: place for place, key in enumerate(known)}
    try:
        return np.array([places.get(key, -1) for key in keys], np.intp)
    except TypeError as error:
        raise TypeError(f"{name} holds what cannot be a label ({error})") from None


def _words(kinds: set[Any]) -> str:
    kind = min(kinds, key=str)
    if isinstance(kind, tuple):
        return f"({', '.join(_words({part}) for part in kind)})"
    return describe(kind) if kind else "labels that are not times"


def _keys(labels: Array) -> tuple[list[Any], set[Any]]:
    if labels.dtype.kind not in "mMO":
        return labels.tolist(), {NUMBER} if len(labels) else set()
    pairs = [_key(label) for label in labels]
    return [key for key, _ in pairs], {kind for _, kind in pairs}


def _key(label: Any) -> tuple[Any, Any]:
    """What equal labels share, and the kind of time that the label is."""
    if isinstance(label, tuple):
        pairs = [_key(part) for part in label]
        return tuple(key for key, _ in pairs), tuple(kind for _, kind in pairs)
    if not isinstance(label, _TIMES):
        return label, NUMBER
    time, kind = as_time(label)
    seconds = time.astype(f"{time.dtype.char}8[s]")
    nanoseconds = (time - seconds).astype("m8[ns]")
    return (kind, int(seconds.astype(np.int64)), int(nanoseconds.astype(np.int64))), kind
