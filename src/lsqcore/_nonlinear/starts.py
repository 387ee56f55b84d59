"""Starts for the built-in curves.

Each is amplitude * shape + offset, so only the shape's one or two parameters need a search: the
other two follow by linear least squares, which is what makes offset and inverted data easy.
"""

from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.nonlinear.model import TracedModel
from lsqcore._core.nonlinear.starts import best_shapes, best_windows
from lsqcore._inputs.columns import to_floats
from lsqcore._inputs.schema import CURVE_SCHEMA, SURFACE_SCHEMA
from lsqcore._inputs.sources import Source
from lsqcore._nonlinear import shapes as models
from lsqcore._nonlinear.calling import Function
from lsqcore._nonlinear.parameters import default_start
from lsqcore._nonlinear.predictors import Curves
from lsqcore._nonlinear.tracing import trace_pointwise
from lsqcore._types import Floats

_MOST_ROWS = 16384
_VALUES_AT_ONCE = 1 << 17


class _Sample(NamedTuple):
    """Rows in the order of x. A row that a curve lacks has weight 0."""

    model: Function
    inputs: Floats
    y: Floats
    weights: Floats

    def best(self, shapes: Floats, inputs: Floats | None = None) -> Floats:
        """The parameters with the best of these shapes: (candidates, q), or that for each curve."""
        shapes = shapes if shapes.ndim == 3 else shapes[None]
        inputs = self.inputs if inputs is None else inputs
        traced, has_offset = _program(self.model)
        return best_shapes(traced, inputs, self.y, self.weights, shapes, has_offset)

    def narrow_down(self, values: Floats, inputs: Floats | None = None) -> Floats:
        """The same for one shape parameter, whose `values` are about a factor of 2 apart."""
        found = self.best(values[:, None], inputs)
        for factors in _FINER:
            found = self.best(found[:, None, 1:2] * factors, inputs)
        return found


_FINER = [2 ** (np.arange(-2.0, 3)[:, None] / parts) for parts in (3, 12)]
_RATES = np.outer([-1, 1], 2.0 ** np.arange(-2, 8)).ravel()
_PEAK_WIDTHS = np.array([[1, 0.18], [1, 0.35], [1, 0.7]])
_BROAD_PEAKS = np.array([(c / 8, 0.18) for c in range(9)] + [(c / 4, 0.3) for c in range(5)])


@cache
def _program(model: Function) -> tuple[TracedModel, bool]:
    p, flat = len(default_start(model)), model is not models.gaussian2d
    traced = trace_pointwise(
        model, p, "vector" if flat else "tuple", CURVE_SCHEMA if flat else SURFACE_SCHEMA
    )
    assert traced is not None
    return traced, model is not models.michaelis_menten


def _peaks(x: Floats, y: Floats, weights: Floats) -> Floats:
    """(curves, candidates, 2): centres and widths, first for a peak and a dip, then broad ones."""
    shapes = np.empty((len(y), 6 + len(_BROAD_PEAKS), 2))
    shapes[:, :6] = (best_windows(x, y, weights)[:, :, None] * _PEAK_WIDTHS).reshape(-1, 6, 2)
    shapes[:, 6:] = _BROAD_PEAKS * (x[-1] - x[0]) + (x[0], 0)
    return shapes


def _peak(sample: _Sample) -> Floats:
    return sample.best(_peaks(sample.inputs[0], sample.y, sample.weights))


def _peak2d(sample: _Sample) -> Floats:
    """Peaks of the two projections, and the extreme points, which a projection can drown."""
    sides = []
    level = np.sum(sample.y * sample.weights, axis=1) / np.sum(sample.weights, axis=1)
    excess = (sample.y - level[:, None]) * np.sqrt(sample.weights)
    extremes = np.stack([excess.argmax(axis=1), excess.argmin(axis=1)], axis=1).repeat(5, axis=1)
    for x in sample.inputs:
        order = np.argsort(x, kind="stable")
        peaks = _peaks(x[order], sample.y.take(order, 1), sample.weights.take(order, 1))
        widths = np.ptp(x) * np.tile(0.2 / 2.5 ** np.arange(5), 2)
        spots = np.stack(np.broadcast_arrays(x[extremes], widths), axis=-1)
        sides.append(np.concatenate([peaks[:, :6], spots], axis=1))
    return sample.best(np.stack(sides, axis=-1).reshape(len(level), -1, 4))


def _exponential(sample: _Sample) -> Floats:
    x = sample.inputs[0]
    found = sample.narrow_down(_RATES / (x[-1] - x[0]), sample.inputs - x[0])
    found[:, 0] *= np.exp(-found[:, 1] * x[0])
    if not (np.abs(found[:, 1] * x[0]) > 700).all():
        return found
    raise ValueError(
        "the exponential's amplitude, its value at x = 0, is beyond float64; "
        "subtract the first x from x"
    )


def _power_law(sample: _Sample) -> Floats:
    x = sample.inputs[0]
    if x[0] < 0:
        raise ValueError(f"a power law needs x >= 0, but x goes down to {x[0]}")
    found = sample.narrow_down(_RATES / np.log(x[-1] / x[np.argmax(x > 0)]), sample.inputs / x[-1])
    found[:, 0] /= x[-1] ** found[:, 1]
    return found


def _michaelis_menten(sample: _Sample) -> Floats:
    sizes = np.abs(sample.inputs[0])
    least, most = np.log2(sizes[sizes > 0].min()), np.log2(sizes.max())
    side = 1 if sample.inputs[0, -1] > 0 else -1
    return sample.narrow_down(side * np.exp2(np.linspace(least - 2, most + 3, 16)))


def _logistic(sample: _Sample) -> Floats:
    """The steps at the ends of the windows that stand out, and gentler ones all along x."""
    x, windows = sample.inputs[0], best_windows(sample.inputs[0], sample.y, sample.weights)
    marks = x[np.arange(9) * (len(x) - 1) // 8]
    centres = np.empty((len(windows), 11))
    centres[:, :4] = (windows[..., :1] + windows[..., 1:] * (-0.5, 0.5)).reshape(-1, 4)
    centres[:, 4:] = marks[1:-1]
    shapes = np.empty((len(windows), 11, 2))
    shapes[..., 0], shapes[..., 1] = centres, 12 / (x[-1] - x[0])
    shapes[:, :4, 1] *= 3
    shapes[:, 4:, 1] = 3 / (marks[2:] - marks[:-2])
    found = sample.best(shapes)
    return sample.best(found[:, None, 1:3] * [(1, rate) for rate in (0.25, 0.5, 1, 2, 4, 8)])


def _sine(sample: _Sample) -> Floats:
    """A few heavy rows flatten a periodogram, so that of the unweighted rows is tried too."""
    x, used = sample.inputs[0], np.sign(sample.weights)
    since = x - x[0]
    choices = [used] if np.array_equal(used, sample.weights) else [sample.weights, used]
    shapes = np.concatenate([_waves(since, sample.y, weights) for weights in choices], axis=1)
    found = sample.best(shapes, since[None])
    phase = found[:, 2] + np.pi * (found[:, 0] < 0) - 2 * np.pi * (found[:, 1] * x[0] % 1)
    found[:, 0], found[:, 2] = np.abs(found[:, 0]), (phase + np.pi) % (2 * np.pi) - np.pi
    return found


def _waves(since: Floats, y: Floats, weights: Floats) -> Floats:
    """Frequencies and phases near the top of a periodogram, with x rounded to a fine grid."""
    gaps = np.diff(since)
    gaps = gaps[gaps > 1e-9 * since[-1]]
    spacing = max(np.sort(gaps)[len(gaps) // 2], since[-1] / (16 * len(since)))
    is_even = np.abs(since / spacing - np.rint(since / spacing)).max() < 0.1
    step = spacing if is_even else spacing / 4
    cells = np.rint(since / step).astype(np.intp)
    size = 1 << int(4 * cells[-1] + 3).bit_length()
    level = np.sum(y * weights, axis=1, keepdims=True) / np.sum(weights, 1, keepdims=True)
    firsts = np.flatnonzero(np.diff(cells, prepend=-1))
    grid = np.zeros((len(weights), cells[-1] + 1))
    grid[:, cells[firsts]] = np.add.reduceat((y - level) * weights, firsts, axis=1)
    spectrum = np.fft.rfft(grid, size)[:, 1 : size // (2 if is_even else 8)]
    peak = np.argmax(np.abs(spectrum), axis=1)
    phase = np.angle(spectrum[np.arange(len(peak)), peak]) + np.pi / 2
    # Within two cycles or so, the mean and the negative frequency pull the peak aside.
    frequency = (peak + 1) / (size * step)
    trials = np.maximum(frequency[:, None] + _SINE_TRIALS[0] / since[-1], 0.1 / since[-1])
    turn = np.pi * since[-1] * (frequency[:, None] - trials)
    return np.stack([trials, phase[:, None] + turn + _SINE_TRIALS[1]], axis=-1)


_SINE_TRIALS = np.array([(f, p) for f in (-0.4, -0.15, 0, 0.15) for p in (-0.3, 0, 0.3)]).T
_GUESSES: dict[Any, Callable[[_Sample], Floats]] = {
    models.gaussian: _peak,
    models.lorentzian: _peak,
    models.exponential: _exponential,
    models.power_law: _power_law,
    models.logistic: _logistic,
    models.michaelis_menten: _michaelis_menten,
    models.sine: _sine,
    models.gaussian2d: _peak2d,
}


def _floats(part: Any, rows: Any, curves: slice = slice(None)) -> Floats:
    """Some rows of a table's part as (columns, rows), with NaN where it is masked."""
    source = part if isinstance(part, Source) else Source(part)
    source = source.apply(lambda a: a[:, curves][rows].T if a.ndim == 2 else a[rows][None])
    values = to_floats(source)
    return values if source.mask is None else np.where(source.mask, np.nan, values)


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


def _weights(table: Table, y: Floats, rows: Any, curves: slice) -> Floats:
    if table.weights is None:
        return np.isfinite(y).astype(float, order="C")
    given = _floats(table.weights, rows, curves)
    roots = 1 / given if table.weighting == Weighting.SIGMAS else np.sqrt(given)
    roots = np.where(np.isfinite(y) & np.isfinite(roots), np.abs(roots), 0)
    return np.ascontiguousarray((roots / np.fmax(roots.max(axis=1, keepdims=True), 1e-300)) ** 2)


def _rows_in_order(model: Function, table: Table) -> tuple[Any, Floats]:
    """The rows to look at, and their inputs. Only a sine needs them all."""
    rows: Any = slice(None)
    if table.n_rows > _MOST_ROWS and model is not models.sine:
        ticks = np.arange(_MOST_ROWS)  # jittered, so as not to fall in step with an image's lines
        rows = ((ticks + ticks * 0.6180339887 % 1) * (table.n_rows / _MOST_ROWS)).astype(np.intp)
    inputs = np.concatenate([_floats(part, rows) for part in table.inputs])
    order = np.lexsort(inputs)
    known = np.isfinite(inputs).all(axis=0)
    if table.weights is not None or not known.all():
        if table.weighting == Weighting.WEIGHTS and table.n_targets == 1:
            known &= _floats(table.weights, rows)[0] > 0
        order = order[known[order]]
    return order if isinstance(rows, slice) else rows[order], inputs.take(order, axis=1)


def is_built_in(model: Function) -> bool:
    return type(model) is FunctionType and model in _GUESSES


def check_layout(model: Function, curves: Curves) -> None:
    if model is models.gaussian2d:
        if curves.table.n_inputs != 2 or curves.layout not in ("tuple", "rows"):
            raise ValueError("gaussian2d takes a pair (x, y) as x, with one array for each")
    elif curves.layout != "vector" and is_built_in(model):
        raise ValueError(f"{model.__name__} takes a vector as x, with one value for each point")


def own_start(model: Function, curves: Curves, robust: bool) -> Floats:
    """(p,), or (curves, p). Data too poor for a guess gets the defaults, and fails in the fit."""
    if isinstance(model, partial) and is_built_in(model.func) and not model.args:
        check_layout(model.func, curves)
        return own_start(model.func, curves, robust)[..., : len(default_start(model))].copy()
    if not is_built_in(model):
        return default_start(model)
    table, guess = curves.table, _GUESSES[model]
    rows, inputs = _rows_in_order(model, table)
    if not len(rows) or inputs[-1, 0] == inputs[-1, -1]:
        return default_start(model)
    starts, step = [], _VALUES_AT_ONCE // len(rows) + 1
    with np.errstate(all="ignore"):
        for first in range(0, table.n_targets, step):
            some = slice(first, first + step)
            y = _floats(table.targets[0], rows, some)
            weights = _weights(table, y, rows, some)
            if robust:
                y = _without_spikes(np.where(weights > 0, y, np.nan))
            if robust and guess not in (_peak, _peak2d):
                weights[_bursts(y)] = 0
            y = np.ascontiguousarray(np.where(weights > 0, y, 0))
            size = np.fmax(np.abs(y).max(axis=1, keepdims=True), 1e-300)
            found = guess(_Sample(model, inputs, y / size, weights))
            found[:, :: found.shape[1] - _program(model)[1]] *= size
            starts.append(found)
    start = starts[0] if len(starts) == 1 else np.concatenate(starts)
    if not np.isfinite(start).all():
        start = np.where(np.isfinite(start).all(1, keepdims=True), start, default_start(model))
    return start if curves.batch else start[0]
