"""Each built-in curve's search for its starts, as (curves, choices, p) with NaN for no more.

Each is amplitude * shape + offset, so only the shape's few parameters need a search: the other
two follow by linear least squares, which is what makes offset and inverted data easy.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.nonlinear.model import TracedModel
from lsqcore._core.nonlinear.starts import best_shapes, best_windows
from lsqcore._inputs.schema import CURVE_SCHEMA, SURFACE_SCHEMA
from lsqcore._nonlinear import shapes as models
from lsqcore._nonlinear.periodogram import best_waves
from lsqcore._nonlinear.signatures import Function, signature_of
from lsqcore._nonlinear.tracing import trace_pointwise
from lsqcore._types import Floats

_FINER = [2 ** (np.arange(-2.0, 3)[:, None] / parts) for parts in (3, 12)]
_RATES = np.outer([-1, 1], 2.0 ** np.arange(-2, 8)).ravel()
_PEAK_WIDTHS = np.array([[1, 0.18], [1, 0.35], [1, 0.7]])
_BROAD_PEAKS = np.array([(c / 8, 0.18) for c in range(9)] + [(c / 4, 0.4) for c in range(5)])
#: The other sign is tried too if it explains this share of what the better one does.
_RIVAL = 0.5
#: Widths over a round spot's, and an angle.
_ELLIPSES = np.array(
    [
        (size * stretch, size / stretch, angle)
        for size in (0.6, 1)
        for stretch in (0.5, 0.8, 1.25, 2)
        for angle in np.pi / 8 * np.arange(-1.5, 2)
    ]
)


class Sample(NamedTuple):
    """Rows in the order of x. A row that a curve lacks has weight 0."""

    model: Function
    inputs: Floats
    y: Floats
    weights: Floats
    #: (curves or 1, 2, p)
    bounds: Floats

    def both(self, shapes: Floats, inputs: Floats | None = None) -> Floats:
        """The best of these shapes with each sign of the amplitude, the better one first.

        `shapes` is (candidates, q), or that for each curve.
        """
        shapes = shapes if shapes.ndim == 3 else shapes[None]
        traced, has_offset = program_of(self.model)
        inputs = self.inputs if inputs is None else inputs
        return best_shapes(
            traced, inputs, self.y, self.weights, shapes, self.bounds, has_offset, _RIVAL
        )

    def narrow_down(self, values: Floats, inputs: Floats | None = None) -> Floats:
        """The best for one shape parameter, whose `values` are about a factor of 2 apart."""
        found = self.both(values[:, None], inputs)[:, :1]
        for factors in _FINER:
            found = self.both(found[..., 1:2] * factors, inputs)[:, :1]
        return found


@cache
def program_of(model: Function) -> tuple[TracedModel, bool]:
    """And whether the model has an offset."""
    p = len(signature_of(model)[0])
    if model in models.SURFACES:
        traced = trace_pointwise(model, p, "tuple", SURFACE_SCHEMA)
    else:
        traced = trace_pointwise(model, p, "vector", CURVE_SCHEMA)
    assert traced is not None
    return traced, model is not models.michaelis_menten


def windows(x: Floats, y: Floats, weights: Floats, within: Floats) -> Floats:
    """(curves, 6, 2): centres `within` (low, high), and widths, for a peak and then for a dip."""
    found = best_windows(x, y, weights, within)
    return (found[:, :, None] * _PEAK_WIDTHS).reshape(-1, 6, 2)


def as_shapes(model: Function, peaks: Floats) -> Floats:
    """A peak's shape parameters, from its centre and width."""
    if model is models.voigt:
        return peaks[..., [0, 1, 1]] * (1, 0.7, 0.5)
    if model is models.pseudo_voigt:
        return peaks[..., [0, 1, 1]] * (1, 1.1, 0) + (0, 0, 0.5)
    return peaks


def _peak(sample: Sample) -> Floats:
    x = sample.inputs[0]
    peaks = np.empty((len(sample.y), 6 + len(_BROAD_PEAKS), 2))
    peaks[:, :6] = windows(x, sample.y, sample.weights, sample.bounds[..., 1])
    peaks[:, 6:] = _BROAD_PEAKS * (x[-1] - x[0]) + (x[0], 0)
    return sample.both(as_shapes(sample.model, peaks))


def _spot(sample: Sample) -> Floats:
    """Peaks of the two projections, and the extreme points, which a projection can drown."""
    sides, inside = [], True
    level = np.sum(sample.y * sample.weights, axis=1) / np.sum(sample.weights, axis=1)
    limits = sample.bounds[..., 1], sample.bounds[..., 2]
    for x, within in zip(sample.inputs, limits, strict=True):
        inside &= (x >= within[:, :1]) & (x <= within[:, 1:]) | (within[:, :1] == within[:, 1:])
    excess = (sample.y - level[:, None]) * np.sqrt(sample.weights) * inside
    extremes = np.stack([excess.argmax(axis=1), excess.argmin(axis=1)], axis=1).repeat(5, axis=1)
    for x, within in zip(sample.inputs, limits, strict=True):
        order = np.argsort(x, kind="stable")
        peaks = windows(x[order], sample.y.take(order, 1), sample.weights.take(order, 1), within)
        widths = np.ptp(x) * np.tile(0.2 / 2.5 ** np.arange(5), 2)
        spots = np.stack(np.broadcast_arrays(x[extremes], widths), axis=-1)
        sides.append(np.concatenate([peaks, spots], axis=1))
    return sample.both(np.stack(sides, axis=-1).reshape(len(level), -1, 4))


def _rotated_spot(sample: Sample) -> Floats:
    bounds = np.delete(sample.bounds, 5, axis=-1)
    upright = _spot(sample._replace(model=models.gaussian2d, bounds=bounds))
    shapes = np.empty((*upright.shape[:2], len(_ELLIPSES), 5))
    shapes[..., :2], shapes[..., 2:] = upright[..., None, 1:3], _ELLIPSES
    shapes[..., 2:4] *= np.sqrt(upright[..., 3] * upright[..., 4])[..., None, None]
    return sample.both(shapes.reshape(len(shapes), -1, 5))


def _exponential(sample: Sample) -> Floats:
    x = sample.inputs[0]
    found = sample.narrow_down(_RATES / (x[-1] - x[0]), sample.inputs - x[0])
    found[..., 0] *= np.exp(-found[..., 1] * x[0])
    if not (np.abs(found[..., 1] * x[0]) > 700).all():
        return found
    raise ValueError(
        "the exponential's amplitude, its value at x = 0, is beyond float64; "
        "subtract the first x from x"
    )


def _power_law(sample: Sample) -> Floats:
    x = sample.inputs[0]
    if x[0] < 0:
        raise ValueError(f"a power law needs x >= 0, but x goes down to {x[0]}")
    found = sample.narrow_down(_RATES / np.log(x[-1] / x[np.argmax(x > 0)]), sample.inputs / x[-1])
    found[..., 0] /= x[-1] ** found[..., 1]
    return found


def _michaelis_menten(sample: Sample) -> Floats:
    sizes = np.abs(sample.inputs[0])
    least, most = np.log2(sizes[sizes > 0].min()), np.log2(sizes.max())
    side = 1 if sample.inputs[0, -1] > 0 else -1
    return sample.narrow_down(side * np.exp2(np.linspace(least - 2, most + 3, 16)))


def _logistic(sample: Sample) -> Floats:
    """The steps at the ends of the windows that stand out, and gentler ones all along x."""
    x, anywhere = sample.inputs[0], np.array([[-np.inf, np.inf]])
    stretches = best_windows(x, sample.y, sample.weights, anywhere)
    marks = x[np.arange(9) * (len(x) - 1) // 8]
    shapes = np.empty((len(stretches), 11, 2))
    shapes[:, :4, 0] = (stretches[..., :1] + stretches[..., 1:] * (-0.5, 0.5)).reshape(-1, 4)
    shapes[:, :4, 1] = 36 / (x[-1] - x[0])
    shapes[:, 4:, 0], shapes[:, 4:, 1] = marks[1:-1], 3 / (marks[2:] - marks[:-2])
    # Bounds may ask for the same step with the opposite amplitude and rate.
    if np.isfinite(sample.bounds[..., ::2]).any():
        shapes = np.concatenate([shapes, shapes * (1, -1)], axis=1)
    found = sample.both(shapes)[:, :1]
    return sample.both(found[..., 1:3] * [(1, rate) for rate in (0.25, 0.5, 1, 2, 4, 8)])[:, :1]


def _sine(sample: Sample) -> Floats:
    x, bounds = sample.inputs[0], np.broadcast_to(sample.bounds, (len(sample.y), 2, 4))
    side = np.where(bounds[:, 1, 1] <= 0, -1, 1)[:, None]
    low, high = np.sort(np.maximum(side * bounds[..., 1], 0)).T
    found = best_waves(x - x[0], sample.y, sample.weights, low, high)
    # A few heavy rows flatten a periodogram, so that of the unweighted rows is tried too.
    if not np.array_equal(used := np.sign(sample.weights), sample.weights):
        plain = best_waves(x - x[0], sample.y, used, low, high)[:, :1]
        is_new = np.abs(plain[..., 1:2] - found[:, :1, 1:2]) * (x[-1] - x[0]) > 0.3
        found = np.concatenate([found, np.where(is_new, plain, np.nan)], axis=1)
    phase = found[..., 2] - 2 * np.pi * (found[..., 1] * x[0] % 1)
    phase, found[..., 1] = np.where(side < 0, np.pi - phase, phase), side * found[..., 1]
    # The phase goes to the turn that its bounds are in, or half a turn on if only that is.
    least, most = bounds[:, :1, 2], bounds[:, 1:, 2]
    middle = np.clip(0, least + np.pi, most - np.pi)
    middle = np.where(most - least < 2 * np.pi, least / 2 + most / 2, middle)
    is_out = np.cos(phase - middle) < np.cos(np.clip(most - least, np.pi, 2 * np.pi) / 2)
    turned = (bounds[:, 1:, 0] <= 0) | (is_out & (bounds[:, :1, 0] < 0))
    found[..., 0] *= np.where(turned, -1, 1)
    found[..., 2] = (phase + np.pi * turned - middle + np.pi) % (2 * np.pi) + middle - np.pi
    return found


GUESSES: dict[Any, Callable[[Sample], Floats]] = {
    **dict.fromkeys(models.PEAKS, _peak),
    models.exponential: _exponential,
    models.power_law: _power_law,
    models.logistic: _logistic,
    models.michaelis_menten: _michaelis_menten,
    models.sine: _sine,
    models.gaussian2d: _spot,
    models.rotated_gaussian2d: _rotated_spot,
}
