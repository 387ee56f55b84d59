"""The names, starts and bounds of a model's parameters."""

import inspect
import math
import numbers
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._nonlinear.calling import Function
from lsqcore._nonlinear.predictors import plain_list
from lsqcore._types import Data, Floats

#: Each step costs the cube of this, and each curve's result its square.
MOST_PARAMETERS = 2000


def signature_of(function: Function) -> tuple[dict[str, Any], str | None]:
    """The positional parameters after x with their defaults, and the name of any `*args`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a compiled function may have no signature
        return {}, "p"
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), None)
    return {p.name: p.default for p in named[1:]}, rest


def names_of(function: Function, count: int) -> tuple[str, ...]:
    named, rest = signature_of(function)
    return (*named, *(f"{rest or 'p'}{j}" for j in range(count - len(named))))[:count]


def default_start(function: Function) -> Floats:
    """Each parameter's default, or 1."""
    named, rest = signature_of(function)
    if rest is not None or not named:
        raise ValueError("the model's signature does not list its parameters, so pass a start")
    return np.array([v if isinstance(v, numbers.Real) else 1 for v in named.values()], float)


def read_numbers(value: Data, label: str) -> Floats:
    """Real numbers, or a sequence that mixes them with dates. Masked ones become NaN."""
    value = plain_list(value)
    if type(value) in (int, float) or (type(value) is np.ndarray and value.dtype == np.float64):
        return np.asarray(value, float)
    if isinstance(value, list | tuple) and not any(np.ndim(item) for item in value):
        return np.array([read_numbers(item, label) for item in value])
    source = read_array(value, label)
    values = to_floats(source)
    return values if source.mask is None else np.where(source.mask, np.nan, values)


def read_start(start: Data, function: Function, batch: tuple[int, ...]) -> Floats:
    """(p,), or (curves, p)."""
    labels = list(start.keys()) if hasattr(start, "keys") else ()  # a dict, series or frame
    if labels and (
        isinstance(start, Mapping) or set(labels) == set(names_of(function, len(labels)))
    ):
        names = names_of(function, len(labels))
        if set(names) != set(labels):
            wanted = names_of(function, max(len(labels), len(signature_of(function)[0])))
            raise ValueError(
                f"start must name {', '.join(wanted)}, not {', '.join(map(str, start))}"
            )
        start = np.stack(np.broadcast_arrays(*(read_numbers(start[n], "start") for n in names)), -1)
    values = read_numbers(start, "start")
    values = values if values.ndim else values.reshape(1)
    p = values.shape[-1]
    if not 1 <= p <= MOST_PARAMETERS:
        raise ValueError(f"start has {p:,} parameters, and a fit takes 1 to {MOST_PARAMETERS:,}")
    if values.ndim == 1:
        if not all(map(math.isfinite, values.tolist())):
            raise ValueError(f"start must be finite, not {values.tolist()}")
        return values
    try:  # a curve whose own start is not finite gets a status
        return np.broadcast_to(values, (*batch, p)).reshape(-1, p) if batch else values.reshape(p)
    except ValueError:
        raise ValueError(
            f"start has shape {values.shape}, but must be (parameters,) or one such row for each "
            f"of the {batch or 1} curves"
        ) from None


@lru_cache(maxsize=32)
def _unbounded(p: int) -> Floats:
    bounds = np.repeat([[-np.inf], [np.inf]], p, axis=1)
    bounds.flags.writeable = False
    return bounds


def _as_pair(bounds: Any) -> Any:
    sides = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if not hasattr(sides, "__len__") or getattr(sides, "ndim", 1) == 0 or len(sides) != 2:
        raise ValueError("bounds must be a pair (low, high), or a dict of such pairs by name")
    return sides


def read_bounds(bounds: Any, function: Function, p: int) -> Floats:
    """(2, p)"""
    if bounds is None:
        return _unbounded(p)
    if isinstance(bounds, Mapping):
        names = names_of(function, p)
        for name in bounds.keys() - names:
            raise ValueError(f"bounds names {name!r}, but the parameters are {', '.join(names)}")
        bounds = [*zip(*(_as_pair(bounds.get(name, (None, None))) for name in names), strict=True)]
    limits = _unbounded(p).copy()
    for row, side in zip(limits, _as_pair(bounds), strict=True):
        if isinstance(side, list | tuple):
            side = [row[0] if item is None else item for item in side]
        values = row if side is None else read_numbers(side, "bounds")
        if values.shape not in ((), (1,), (p,)):
            raise ValueError(f"bounds must be numbers, or have one for each of {p} parameters")
        row[:] = values
    for j, (low, high) in enumerate(zip(*limits.tolist(), strict=True)):
        if not (low <= high and low < math.inf and high > -math.inf):
            raise ValueError(f"the bounds of parameter {j} leave it no value: ({low}, {high})")
    return limits


def move_inside(start: Floats, bounds: Floats) -> Floats:
    """A start of our own choosing, off any bound that it is on or past."""
    low, high = bounds
    with np.errstate(all="ignore"):
        edge = np.where(start <= low, low, high)
        size = np.where(edge != 0, np.abs(edge), np.where(start != 0, np.abs(start), 1))
        margin = 0.1 * np.minimum(high - low, size)
        return np.where(start <= low, low + margin, np.where(start >= high, high - margin, start))


def check_inside(start: Floats, bounds: Floats, function: Function) -> None:
    outside = (start < bounds[0]) | (start > bounds[1])
    if outside.any():
        at = tuple(np.argwhere(outside)[0])
        name, (low, high) = names_of(function, bounds.shape[1])[at[-1]], bounds[:, at[-1]]
        raise ValueError(f"the start of {name}, {start[at]}, is outside its bounds ({low}, {high})")
