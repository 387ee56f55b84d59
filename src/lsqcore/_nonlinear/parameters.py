"""The options `start`, `bounds` and `fixed`, as numbers in the order of the model's parameters."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lsqcore._inputs.columns import read_array
from lsqcore._inputs.containers import is_instance
from lsqcore._inputs.numbers import with_nan
from lsqcore._nonlinear.predictors import plain_list
from lsqcore._nonlinear.shapes import has_limits, natural_bounds
from lsqcore._nonlinear.signatures import NO_DEFAULT, Function, names_of, signature_of
from lsqcore._solve.limits import as_pair, by_name
from lsqcore._types import Data, Flags, Floats

#: Each step costs the cube of this, and each curve's result its square.
MOST_PARAMETERS = 2000


class Parameters(NamedTuple):
    #: (p,), or (curves, p).
    start: Floats
    #: (2, p), or (curves, 2, p). A fixed parameter has equal bounds.
    bounds: Floats
    #: Those whose start is still to be found, or None for none.
    unset: Flags | None = None


def read_parameters(
    function: Function, batch: tuple[int, ...], start: Data, bounds: Any, fixed: Any = None
) -> Parameters:
    if fixed is None and (type(start) is tuple or type(start) is list or type(start) is np.ndarray):
        values = _in_order(start, batch)
        return _checked(values, read_bounds(bounds, function, values.shape[-1], batch), function)
    if start is None and fixed is None:
        p = _count(function, {}, {}, False)
        return Parameters(np.zeros(p), read_bounds(bounds, function, p, batch), np.full(p, True))
    held, limits = _read_fixed(fixed), {}
    if is_instance(start, "lmfit", "Parameters"):
        start, held, limits = _from_lmfit(start, function, held)
    given = _start_by_name(start, function, batch)
    names = names_of(function, _count(function, given, held, isinstance(start, Mapping)))
    box = read_bounds(bounds, function, len(names), batch)
    if limits:
        more = read_bounds(limits, function, len(names), batch)
        box = np.stack([np.maximum(box, more)[..., 0, :], np.minimum(box, more)[..., 1, :]], -2)
    unset = np.array([name not in given and name not in held for name in names])
    values = _side_by_side([(given | held).get(name, 0) for name in names], batch, "start or fixed")
    if not held and start is None:
        return Parameters(values, box, unset)
    # A curve whose own start is not finite gets a status.
    if values.ndim == 1 and not np.isfinite(values).all():
        raise ValueError(f"start and fixed must be finite, not {values[~unset].tolist()}")
    _check_inside(np.where(unset, np.nan, values), box, function)
    is_fixed = np.array([name in held for name in names])
    if held:
        box = np.where(is_fixed, values[..., None, :], box)
    return Parameters(values, box, unset if unset.any() else None)


def read_numbers(value: Data, label: str) -> Floats:
    """Real numbers, or a sequence that mixes them with dates. Masked ones become NaN."""
    value = plain_list(value)
    if type(value) in (int, float) or (type(value) is np.ndarray and value.dtype == np.float64):
        return np.asarray(value, float)
    if isinstance(value, list | tuple) and not any(np.ndim(item) for item in value):
        return np.array([read_numbers(item, label) for item in value])
    return with_nan(read_array(value, label))


def _for_each_curve(values: Floats, batch: tuple[int, ...], label: str) -> Floats:
    """From (..., p) to (curves, p), or to (p,) for a single curve."""
    p = values.shape[-1]
    try:
        return np.broadcast_to(values, (*batch, p)).reshape(-1, p) if batch else values.reshape(p)
    except ValueError:
        raise ValueError(
            f"{label} has shape {values.shape}, but must be (parameters,) or one such row for each "
            f"of the {batch or 1} curves"
        ) from None


def _side_by_side(columns: Sequence[Data], batch: tuple[int, ...], label: str) -> Floats:
    """(p,) or (curves, p), from a number or an array over the curves for each parameter."""
    arrays = [read_numbers(column, label) for column in columns]
    if not any(array.ndim for array in arrays):
        return np.array(arrays)
    try:
        values = np.stack(np.broadcast_arrays(*arrays), axis=-1)
    except ValueError:
        raise ValueError(f"{label} must hold numbers, or arrays of the shape {batch}") from None
    return _for_each_curve(values, batch, label)


def _in_order(start: Data, batch: tuple[int, ...]) -> Floats:
    values = read_numbers(start, "start")
    values = values if values.ndim else values.reshape(1)
    p = values.shape[-1]
    if not 1 <= p <= MOST_PARAMETERS:
        advice = "; for more, use optimize.least_squares with jac_sparsity" if p else ""
        raise ValueError(
            f"start has {p:,} parameters, and a fit takes 1 to {MOST_PARAMETERS:,}{advice}"
        )
    if values.ndim > 1:
        return _for_each_curve(values, batch, "start")
    if not all(map(math.isfinite, values.tolist())):
        raise ValueError(f"start must be finite, not {values.tolist()}")
    return values


def _start_by_name(start: Data, function: Function, batch: tuple[int, ...]) -> dict[str, Data]:
    if start is None:
        return {}
    labels = list(start.keys()) if hasattr(start, "keys") else ()  # a dict, series or frame
    if isinstance(start, Mapping) or any(isinstance(label, str) for label in labels):
        if len(set(labels)) < len(labels):
            raise ValueError("start repeats a name")
        return {label: start[label] for label in labels}
    values = _in_order(start, batch)
    columns = values.T.reshape(-1, *batch) if values.ndim > 1 else values
    return dict(zip(names_of(function, values.shape[-1]), columns, strict=True))


def _read_fixed(fixed: Any) -> dict[str, Data]:
    if fixed is not None and not hasattr(fixed, "keys"):
        raise TypeError("fixed must be a dict from a parameter's name to its value")
    return {} if fixed is None else {name: fixed[name] for name in list(fixed.keys())}


def _count(function: Function, given: dict[str, Data], held: dict[str, Data], by_name: bool) -> int:
    """All the parameters, but a start that goes on to the last without a default ends them."""
    listed, rest = signature_of(function)
    if listed and rest is None and not given and not held and len(listed) <= MOST_PARAMETERS:
        return len(listed)
    names = names_of(function, len(listed) + (rest is not None) * (len(given) + len(held)))
    for label, chosen in ("start", given), ("fixed", held):
        for name in [name for name in chosen if name not in names][:1]:
            if label == "start" and not by_name and len(given) > len(names):
                return len(given)  # the model's own error says it best
            raise ValueError(f"{label} names {name!r}, but the parameters are {', '.join(names)}")
    count = max((names.index(name) + 1 for name in given | held), default=0)
    is_whole = given.keys() == set(names[: len(given)]) and all(
        default is not NO_DEFAULT for default in list(listed.values())[count:]
    )
    if not given and (rest is not None or not listed):
        raise ValueError("the model's signature does not list its parameters, so pass a start")
    count = count if given and is_whole else max(count, len(listed))
    if count > MOST_PARAMETERS:
        raise ValueError(f"there are {count:,} parameters, and a fit takes {MOST_PARAMETERS:,}")
    return count


def _from_lmfit(params: Any, function: Function, fixed: dict[str, Data]) -> tuple[Any, ...]:
    """Starts, fixed values and bounds. Derived parameters that the model lacks are passed over."""
    names, start, held, limits = names_of(function, len(params)), {}, {}, {}
    for name, param in params.items():
        if param.expr and name in names:
            raise ValueError(
                f"start ties {name} to the expression {param.expr!r}; write that into the model"
            )
        if not param.expr:
            limits[name] = param.min, param.max
            if param.value != -math.inf:  # lmfit's "no value"
                start[name] = param.value
            if not param.vary:
                held[name] = param.value
    return start, held | fixed, limits


@lru_cache(maxsize=32)
def _unbounded(p: int) -> Floats:
    bounds = np.repeat([[-np.inf], [np.inf]], p, axis=1)
    bounds.flags.writeable = False
    return bounds


def read_bounds(bounds: Any, function: Function, p: int, batch: tuple[int, ...] = ()) -> Floats:
    """(2, p), or (curves, 2, p). A side that is left open gets the model's natural bound."""
    natural = natural_bounds(function, p) if has_limits(function) else _unbounded(p)
    if bounds is None:
        return natural
    if hasattr(bounds, "keys"):
        pairs = {
            name: as_pair(bounds[name], f"the bounds of {name}") for name in list(bounds.keys())
        }
        bounds = [{name: pair[side] for name, pair in pairs.items()} for side in (0, 1)]
    sides = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else as_pair(bounds, "bounds")
    low, high = (_read_side(sides[k], _unbounded(p)[k], function, batch) for k in (0, 1))
    box = np.empty((*(low if low.ndim > 1 else high).shape[:-1], 2, p))
    box[..., 0, :], box[..., 1, :] = low, high
    if natural is not _unbounded(p):
        box = np.where(box == _unbounded(p), natural, box)
    low, high = box[..., 0, :], box[..., 1, :]
    if not (is_open := (low <= high) & (low < math.inf) & (high > -math.inf)).all():
        at = tuple(np.argwhere(~is_open)[0])
        name = names_of(function, p)[at[-1]]
        raise ValueError(f"the bounds of {name} leave it no value: ({low[at]}, {high[at]})")
    return box


def _read_side(side: Any, open_end: Floats, function: Function, batch: tuple[int, ...]) -> Floats:
    p = len(open_end)
    if side is None:
        return open_end
    if hasattr(side, "items") or hasattr(side, "dims"):
        names = names_of(function, p)
        named = dict(side.items()) if hasattr(side, "columns") else by_name(side, names)
        for name in sorted(map(str, (named or {}).keys() - names))[:1]:
            raise ValueError(f"bounds names {name!r}, but the parameters are {', '.join(names)}")
        if named is not None:
            columns = [open_end[0] if named.get(n) is None else named[n] for n in names]
            return _side_by_side(columns, batch, "bounds")
    if isinstance(side, list | tuple):
        side = [open_end[0] if item is None else item for item in side]
    values = read_numbers(side, "bounds")
    if values.shape[-1:] not in ((), (1,), (p,)):
        raise ValueError(f"bounds must be numbers, or have one for each of {p} parameters")
    return values if values.ndim < 2 else _for_each_curve(values, batch, "bounds")


def move_inside(start: Floats, low: Floats, high: Floats) -> Floats:
    """A start of our own choosing, off any bound that it is on or past."""
    with np.errstate(all="ignore"):
        edge = np.where(start <= low, low, high)
        size = np.where(edge != 0, np.abs(edge), np.where(start != 0, np.abs(start), 1))
        margin = 0.1 * np.minimum(high - low, size)
        return np.where(start <= low, low + margin, np.where(start >= high, high - margin, start))


def is_unbounded(bounds: Floats, function: Function) -> bool:
    """Whether there are only the model's natural bounds."""
    natural = read_bounds(None, function, bounds.shape[-1])
    return bounds is natural or bool((bounds == natural).all())


def _checked(start: Floats, bounds: Floats, function: Function) -> Parameters:
    if bounds is not _unbounded(start.shape[-1]):
        _check_inside(start, bounds, function)
    return Parameters(start, bounds)


def _check_inside(start: Floats, bounds: Floats, function: Function) -> None:
    low, high = bounds[..., 0, :], bounds[..., 1, :]
    if (outside := (start < low) | (start > high)).any():
        at = tuple(np.argwhere(outside)[0])
        value, *limits = (float(np.broadcast_to(a, outside.shape)[at]) for a in (start, low, high))
        name = names_of(function, start.shape[-1])[at[-1]]
        raise ValueError(f"the start of {name}, {value}, is outside its bounds {tuple(limits)}")
