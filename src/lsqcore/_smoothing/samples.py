"""A smoother's data: sorted along x, scaled, and with a weight of zero in every gap."""

from typing import NamedTuple

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._inputs.rows import check_values, no_rows_error
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import Dataset, one_series
from lsqcore._solve.rescaling import scale_for
from lsqcore._types import Array, Flags, Floats


class Samples(NamedTuple):
    #: Counted from the origin, and times `x_scale`.
    x: Floats
    #: (series, points), each times its target scale.
    y: Floats
    #: (1 or series, points), times `root_scale` squared.
    weights: Floats
    #: The user's row of each point.
    rows: Array | slice
    x_scale: float
    target_scales: Floats
    root_scale: float
    #: Which series have enough points. The others stand in as zeros.
    is_fitted: Flags
    #: For each row of weights, the points that it uses.
    nobs: Array
    #: And the sum of their weights.
    totals: Floats
    #: Whether every weight is 1.
    is_even: bool

    def thinned(self, stride: int) -> "Samples":
        x, y, weights = (np.ascontiguousarray(a[..., ::stride]) for a in self[:3])
        return self._replace(
            x=x, y=y, weights=weights, nobs=_count(weights > 0), totals=weights.sum(axis=1)
        )

    def weighed(self, residuals: Floats) -> Floats:
        return residuals if self.is_even else residuals * np.sqrt(self.weights)


def read_samples(data: Dataset, order: int, trusts_y: bool = False) -> Samples:
    """If it `trusts_y`, plain float64 is read in place and unchecked: its sums will tell."""
    table, target = data.table, data.table.targets[0]
    if table.n_targets == 0:
        raise ValueError("y has no series to fit")
    shared = table.changed(targets=())
    values, left_out = shared.read(0, table.n_rows)
    x, noise, weighting = values[:, 0], values[None, :, 1], table.weighting
    gaps = left_out[None]
    if data.noise is not None:
        noise, weighting = _as_rows(data.noise[0]), data.noise[1]
    is_plain = trusts_y and target.values.dtype == np.float64 and target.values.flags.aligned
    y = _as_rows(target)
    for source in target, *(data.noise or ())[:1]:
        if source.mask is not None:
            gaps, is_plain = gaps | source.mask.reshape(len(x), -1).T, False
    if weighting == Weighting.WEIGHTS:
        gaps = gaps | (noise == 0)
    if table.drop_nan:
        gaps = gaps | np.isnan(x) | np.isnan(noise)
        gaps = gaps | holes if (holes := np.isnan(y)).any() else gaps
    is_good = np.isfinite(x) & (noise > 0) & (noise < np.inf)
    is_good = is_good if is_plain else is_good & np.isfinite(y)
    if not (is_good.all() or (gaps | is_good).all()):
        _raise_for_values(data)
    gaps = gaps[:1] if (gaps == gaps[:1]).all() else gaps
    rows = _in_order(x, np.asarray(~gaps.all(axis=0)))
    x, y, noise, gaps = x[rows], y[:, rows], noise[:, rows], gaps[:, rows]
    if not len(x):
        raise no_rows_error(table)
    weights, root_scale = _weights(noise, weighting, gaps)
    nobs = _count(~gaps if weighting == Weighting.UNWEIGHTED else weights > 0)
    is_fitted = _count_distinct(x, weights, nobs) > order
    if not is_fitted.any():
        raise ValueError(f"a penalty of order {order} needs {order + 1} or more distinct x")
    if not is_fitted.all():
        weights[~is_fitted], nobs[~is_fitted], gaps = 1, len(x), gaps | ~is_fitted[:, None]
    y, scales = np.where(gaps, 0, y) if gaps.any() else y, np.ones(len(y))
    if not is_plain:
        scales = scale_for(np.maximum(y.max(axis=1), -y.min(axis=1)))
        y = y * scales[:, None]
    x_scale = float(scale_for(x[-1] / 2 - x[0] / 2))
    is_fitted = np.broadcast_to(is_fitted, len(y))
    totals = nobs * 1.0 if weighting == Weighting.UNWEIGHTED else weights.sum(axis=1)
    is_even = weighting == Weighting.UNWEIGHTED and bool(nobs.min() == len(x))
    return Samples(
        x * x_scale, y, weights, rows, x_scale, scales, root_scale, is_fitted, nobs, totals, is_even
    )


def _count(flags: Flags) -> Array:
    return np.array([np.count_nonzero(flags)]) if len(flags) == 1 else flags.sum(axis=1)


def _as_rows(source: Source) -> Floats:
    """(series, points)"""
    values = source.values
    if values.dtype.kind in "mM":
        values = Table([source]).read(0, len(values))[0][:, :-1]
    return (
        np.asarray(values, np.float64).reshape(len(values), -1).T if values.size else values[None]
    )


def _raise_for_values(data: Dataset) -> None:
    table = data.table
    if data.noise is None and not table.drop_nan and table.targets[0].mask is None:
        check_values(table, table.schema)
    for series in range(table.n_targets):
        try:
            check_values(one_series(data, series) if data.batch else table, table.schema)
        except ValueError as error:
            raise ValueError(f"in series {series}, {error}" if data.batch else error) from None


def _in_order(x: Floats, is_used: Flags) -> Array | slice:
    if is_used.all():
        return slice(None) if (x[1:] >= x[:-1]).all() else np.argsort(x)
    rows = np.flatnonzero(is_used)
    return rows[_in_order(x[rows], is_used[rows])]


def _weights(noise: Floats, weighting: Weighting, gaps: Flags) -> tuple[Floats, float]:
    if weighting == Weighting.UNWEIGHTED:
        return np.array(~gaps, np.float64, order="C"), 1.0
    with np.errstate(all="ignore"):
        given = 1 / noise if weighting == Weighting.SIGMAS else noise
    given = np.where(gaps, 0, given) if gaps.any() else given
    if weighting == Weighting.SIGMAS:
        root_scale = float(scale_for(given.max()))
        return np.square(given * root_scale, order="C"), root_scale
    root_scale = min(float(scale_for(np.sqrt(given.max()))), 2.0**511)
    return np.multiply(given, root_scale**2, order="C"), root_scale


def _count_distinct(x: Floats, weights: Floats, nobs: Array) -> Array:
    """For each row of weights, the x that it uses."""
    is_new = np.append(True, x[1:] > x[:-1])
    if is_new.all():
        return nobs
    if nobs.min() == len(x):
        return np.full(len(weights), np.count_nonzero(is_new))
    return np.count_nonzero(np.add.reduceat(weights, np.flatnonzero(is_new), axis=1), axis=1)
