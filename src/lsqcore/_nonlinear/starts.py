"""Shows a sample of each curve's rows to its built-in model's search for a start."""

from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._nonlinear import shapes as models
from lsqcore._nonlinear.guesses import GUESSES, Sample
from lsqcore._nonlinear.peaks import guess_peaks
from lsqcore._nonlinear.predictors import Curves, as_rows
from lsqcore._nonlinear.signatures import Function, names_of, signature_of
from lsqcore._types import Floats

_MOST_ROWS = 16384
_VALUES_AT_ONCE = 1 << 17


def _without_spikes(y: Floats) -> Floats:
    """A running median of five, over the values that are there."""
    padded = np.pad(y, ((0, 0), (2, 2)), "reflect")
    near = np.sort(np.lib.stride_tricks.sliding_window_view(padded, 5, axis=1))
    middle = np.sum(near == near, axis=-1, keepdims=True) // 2
    return np.where(y == y, np.take_along_axis(near, middle, axis=-1)[..., 0], np.nan)


def _bursts(y: Floats) -> Any:
    """What lies far outside the middle nine tenths of the values, as a run of spikes does."""
    count, ordered = np.sum(y == y, axis=1, keepdims=True), np.sort(y)
    low, high = (np.take_along_axis(ordered, k, 1) for k in (count // 20, count - 1 - count // 20))
    return (high > low) & (np.abs(y - (low + high) / 2) > high - low)


def _rows_in_order(model: Function, table: Table) -> tuple[Any, Floats]:
    """The rows to look at, and their inputs. Only a sine needs them all."""
    rows: Any = slice(None)
    if table.n_rows > _MOST_ROWS and model is not models.sine:
        ticks = np.arange(_MOST_ROWS)  # jittered, so as not to fall in step with an image's lines
        rows = ((ticks + ticks * 0.6180339887 % 1) * (table.n_rows / _MOST_ROWS)).astype(np.intp)
    inputs = np.concatenate([as_rows(part, rows) for part in table.inputs])
    order = np.lexsort(inputs)
    known = np.isfinite(inputs).all(axis=0)
    if table.weights is not None or not known.all():
        if table.weighting == Weighting.WEIGHTS and table.n_targets == 1:
            known &= as_rows(table.weights, rows)[0] > 0
        order = order[known[order]]
    return order if isinstance(rows, slice) else rows[order], inputs.take(order, axis=1)


def _underneath(model: Function) -> Function:
    return model.func if type(model) is partial and not model.args else model


def is_built_in(model: Function) -> bool:
    model = _underneath(model)
    return type(model) is models.Peaks or (type(model) is FunctionType and model in GUESSES)


def check_layout(model: Function, curves: Curves) -> None:
    if not is_built_in(model):
        return
    model = _underneath(model)
    if model in models.SURFACES:
        if curves.own_x or curves.table.n_inputs != 2 or curves.layout not in ("tuple", "rows"):
            raise ValueError(f"{model.__name__} takes a pair (x, y) as x, with one array for each")
    elif curves.layout != "vector":
        raise ValueError(f"{model.__name__} takes a vector as x, with one value for each point")


def own_starts(model: Function, curves: Curves, bounds: Floats, robust: bool) -> Floats:
    """(curves, choices, p), for `bounds` of (curves or 1, 2, p). It is NaN where a curve has no
    more choices, or data too poor for any, and may stray a little outside the bounds.
    """
    if (whole := _underneath(model)) is model and bounds.shape[-1] == _count(model):
        return _searched(model, curves, bounds, robust)
    defaults = signature_of(whole)[0] | getattr(model, "keywords", {})
    names = list(signature_of(whole)[0])
    fitted = [names.index(name) for name in names_of(model, bounds.shape[-1])]
    wider = np.empty((len(bounds), 2, len(names)))
    for j, name in enumerate(names):
        wider[..., j] = bounds[..., fitted.index(j)] if j in fitted else defaults[name]
    return _searched(whole, curves, wider, robust)[..., fitted]


def _count(model: Function) -> int:
    return len(model.names) if type(model) is models.Peaks else model.__code__.co_argcount - 1


def _linear(model: Function) -> Any:
    """The parameters that have the unit of y."""
    if type(model) is models.Peaks:
        return [name.startswith(("amplitude", "baseline")) for name in model.names]
    return slice(None, None, _count(model) - (model is not models.michaelis_menten))


def _searched(model: Function, curves: Curves, bounds: Floats, robust: bool) -> Floats:
    if curves.own_x:
        bounds = np.broadcast_to(bounds, (curves.table.n_targets, *bounds.shape[1:]))
        return _joined(
            [_searched(model, curves.one(i), box[None], robust) for i, box in enumerate(bounds)]
        )
    table, guess = curves.table, GUESSES.get(model, guess_peaks)
    rows, inputs = _rows_in_order(model, table)
    if not len(rows) or inputs[-1, 0] == inputs[-1, -1]:
        return np.full((table.n_targets, 1, bounds.shape[-1]), np.nan)
    starts, step = [], _VALUES_AT_ONCE // len(rows) + 1
    with np.errstate(all="ignore"):
        for first in range(0, table.n_targets, step):
            some = slice(first, first + step)
            y, roots = curves.observed(some, rows)
            weights = np.ascontiguousarray(
                (roots / np.fmax(roots.max(axis=1, keepdims=True), 1e-300)) ** 2
            )
            if robust:
                y = _without_spikes(np.where(weights > 0, y, np.nan))
            if robust and model in GUESSES and model not in models.PEAKS + models.SURFACES:
                weights[_bursts(y)] = 0
            y = np.ascontiguousarray(np.where(weights > 0, y, 0))
            size = np.fmax(np.abs(y).max(axis=1, keepdims=True), 1e-300)
            # Of the linear parameters' bounds only the signs are heeded, so they need no scaling.
            limits = bounds[some] if len(bounds) > 1 else bounds
            found = guess(Sample(model, inputs, y / size, weights, limits))
            found[..., _linear(model)] *= size[..., None]
            starts.append(found)
    return _joined(starts)


def _joined(starts: list[Floats]) -> Floats:
    if len(starts) == 1:
        return starts[0]
    most = max(found.shape[1] for found in starts)
    widths = [((0, 0), (0, most - found.shape[1]), (0, 0)) for found in starts]
    return np.concatenate(
        [np.pad(*pair, constant_values=np.nan) for pair in zip(starts, widths, strict=True)]
    )
