"""The start of a sum of peaks: one peak is added at a time, and all are fitted after each."""

from functools import lru_cache

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.nonlinear.fitting import fit_curves
from lsqcore._core.nonlinear.model import TracedModel
from lsqcore._core.robust.losses import Loss
from lsqcore._inputs.schema import CURVE_SCHEMA
from lsqcore._inputs.sources import Source
from lsqcore._nonlinear.guesses import Sample, as_shapes, windows
from lsqcore._nonlinear.records import Record, read_records
from lsqcore._nonlinear.shapes import Peaks, natural_bounds
from lsqcore._nonlinear.tracing import trace_pointwise
from lsqcore._types import Floats

_ANYWHERE = np.array([[-np.inf, np.inf]])
_TOLERANCE, _MOST_STEPS = 3e-3, 12
#: Residuals about the baseline that lean this much to one side leave no doubt of the sign.
_CLEAR_SKEW = 0.8


@lru_cache(maxsize=128)
def _program(model: Peaks) -> TracedModel:
    traced = trace_pointwise(model, len(model.names), "vector", CURVE_SCHEMA)
    assert traced is not None
    return traced


def _residuals(model: Peaks, sample: Sample, params: Floats) -> Floats:
    program = _program(model)
    return sample.y - np.array([program.evaluate(row, sample.inputs) for row in params])


def _fit(model: Peaks, sample: Sample, starts: Floats, sign: Floats) -> Record:
    """With peaks of one sign, that lie about within x and are no narrower than its spacing."""
    x, count = sample.inputs[0], len(sample.y)
    span = x[-1] - x[0]
    bounds = np.repeat(natural_bounds(model, starts.shape[-1])[None], count, axis=0)
    peaks = model.of_peaks(bounds)
    peaks[:, 0, :, 0], peaks[:, 1, :, 0] = np.where(sign > 0, [0, np.inf], [-np.inf, 0]).T[
        ..., None
    ]
    peaks[:, 0, :, 1], peaks[:, 1, :, 1] = x[0] - 0.05 * span, x[-1] + 0.05 * span
    peaks[:, 0, :, 2], peaks[:, 1, :, 2] = 0.2 * np.median(np.diff(x)), span / 2
    table = Table([x], [sample.y.T], Source(sample.weights.T), Weighting.WEIGHTS, False)
    starts = np.clip(starts, bounds[:, :1], bounds[:, 1:])
    settings = starts, bounds, Loss.SQUARED, _TOLERANCE, _MOST_STEPS, False
    return read_records(
        fit_curves(_program(model), table, *settings)[0], bounds.shape[-1], (count,)
    )


def _with_one_more(model: Peaks, sample: Sample, params: Floats, sign: Floats) -> Floats:
    """(curves, 3, p): a new peak where most is left, or one of the worst two split in two."""
    x, count, rows = sample.inputs[0], len(params), np.arange(len(params))
    peaks, residuals = model.of_peaks(params), _residuals(model, sample, params)
    places = windows(x, np.ascontiguousarray(sign * residuals), sample.weights, _ANYWHERE)[:, 1]
    near = np.abs(x - places[:, :1]) <= places[:, 1:] + np.abs(x - places[:, :1]).min(1)[:, None]
    height = sign * np.max(sign * residuals * near, axis=1, keepdims=True)
    choices = np.full((count, 3, model.count + 1, peaks.shape[-1]), np.nan)
    choices[:, 0, -1] = np.hstack([height, as_shapes(model.shape, places)])
    choices[:, : 1 + min(model.count, 2), :-1] = peaks[:, None]
    widths = peaks[..., 2] + model.lorentzian_width(peaks)
    misfit = [
        np.sum(sample.weights * residuals**2 * (np.abs(x - center) < 2 * width), axis=1)
        for center, width in zip(peaks[..., 1].T[..., None], widths.T[..., None], strict=True)
    ]
    for k, worst in enumerate(np.argsort(np.negative(misfit), axis=0, kind="stable")[:2], 1):
        for j, side in (worst, -1), (-1, 1):
            half = peaks[rows, worst] * 0.7
            half[:, 1] = peaks[rows, worst, 1] + side * 0.6 * widths[rows, worst]
            choices[rows, k, j] = half
    baseline = np.repeat(params[:, None, peaks[0].size :], 3, axis=1)
    return np.concatenate([choices.reshape(count, 3, -1), baseline], axis=-1)


def guess_peaks(sample: Sample) -> Floats:
    """All peaks or all dips, as the bounds or the data say, and else each of the two."""
    model, x = sample.model, sample.inputs[0]
    assert isinstance(model, Peaks)
    bare, count = model.with_count(0), len(sample.y)
    base = np.zeros((count, len(bare.names)))
    if bare.names:
        base = np.nan_to_num(_fit(bare, sample, base[:, None], np.ones((count, 1))).params)
    left = _residuals(bare, sample, base)
    moments = [np.sum(sample.weights * left**k, axis=1, keepdims=True) for k in (0, 2, 3)]
    skew = moments[2] * np.sqrt(moments[0]) / moments[1] ** 1.5
    limits = model.of_peaks(sample.bounds)[..., 0]
    skew = np.where((limits[:, 0] >= 0).all(axis=1, keepdims=True), np.inf, skew)
    skew = np.where((limits[:, 1] <= 0).all(axis=1, keepdims=True), -np.inf, skew)
    sign = np.where(skew < 0, -1.0, 1.0)
    found = np.full((count, 2, len(model.names)), np.nan)
    for k, curves in enumerate([np.arange(count), np.flatnonzero(np.abs(skew) < _CLEAR_SKEW)]):
        some = sample._replace(y=sample.y[curves], weights=sample.weights[curves])
        params, side = base[curves], sign[curves] * (-1) ** k
        for n in range(model.count if len(curves) and len(x) > 1 else 0):
            starts = _with_one_more(model.with_count(n), some, params, side)
            params = _fit(model.with_count(n + 1), some, starts, side).params
            params = np.where(np.isnan(params), starts[:, 0], params)
            found[curves, k, : params.shape[1]] = params
    return np.take_along_axis(found, model.order_of(found), -1)
