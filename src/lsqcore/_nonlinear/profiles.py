"""Profile likelihood: how far each parameter can go while the others are refitted.

Each end of an interval is a curve of its own with one parameter held, so that the core fits them
side by side. They search for the place where the cost's rise, as a root in units of the noise,
reaches the quantile. For a linear model that root is a straight line, so secants find it quickly.
"""

import copy
from typing import TYPE_CHECKING

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.nonlinear.driver import Ending
from lsqcore._core.robust.losses import Loss
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import Options
from lsqcore._nonlinear.predictors import Curves
from lsqcore._nonlinear.reading import read_data
from lsqcore._nonlinear.records import Record, read_records
from lsqcore._nonlinear.settings import Settings, default_steps
from lsqcore._nonlinear.signatures import Function
from lsqcore._nonlinear.solving import Engine, Run, solve
from lsqcore._types import Array, Data, Floats

if TYPE_CHECKING:
    from lsqcore._results.statistics import Statistics

_TOLERANCE = 1e-7
#: In standard errors. One more secant, which needs no fit, then gives the last digits.
_NEAR_ENOUGH = 1e-4
#: In first steps. An end that lies further than this is infinite.
_FURTHEST = 1e8
_MOST_ROUNDS = 100
#: A fall in the cost, in units of the noise's variance, that is more than a search leaves.
_CLEAR_GAIN = 0.01
#: The most values of y that are fitted at once.
_CHUNK = 1 << 22


def profile(
    function: Function,
    bounds: Floats,
    axis: int,
    fit: "Statistics",
    x: Data,
    y: Data,
    rows: Options,
    level: float,
) -> Floats:
    p, quantile = fit.coef.shape[-1], fit._quantile(level)
    coef = fit.coef.reshape(-1, p)
    is_fitted = ~np.isnan(coef[:, 0])
    curves = read_data(function, x, y, rows, axis, lambda _: coef[is_fitted.argmax()])
    if curves.batch != fit.shape:
        raise ValueError(f"y holds curves of shape {curves.batch}, and the fit {fit.shape}")
    bounds = np.broadcast_to(bounds, (*fit.shape, 2, p)).reshape(-1, 2, p)
    noise = 1.0 if fit._knows_sigma else fit.residual_std
    norm = np.ldexp(np.sqrt(fit._solution.rss), fit._residual_exponent)
    noise, norm, quantile, nobs = (
        np.broadcast_to(a, fit.shape).ravel() for a in (noise, norm, quantile[..., 0], fit.nobs)
    )
    is_free = (bounds[:, 0] < bounds[:, 1]) & (is_fitted & ~np.isnan(noise * quantile))[:, None]
    ends = np.where(is_free[..., None], coef[..., None], np.full(2, np.nan))
    members, held, sides = np.nonzero((is_free & (noise > 0)[:, None])[..., None].repeat(2, -1))
    errors, directions = (a.reshape(len(coef), p, -1) for a in fit._errors)
    size = max(_CHUNK // max(curves.table.n_rows, 1), 2)
    for first in range(0, len(members), size):
        i, j, side = (a[first : first + size] for a in (members, held, sides))
        # Where the covariance says that each end lies.
        steps = np.nan_to_num(errors[i, :, 0] * np.vecdot(directions[i], directions[i, j, None]))
        steps *= (quantile[i] * (2 * side - 1))[:, None]
        search = _Ends(coef[i], bounds[i], j, side, steps, norm[i], noise[i], quantile[i], nobs[i])
        settings = Settings(coef[i], bounds[i], Loss.SQUARED, _TOLERANCE, default_steps(p))
        solve(
            function,
            None,
            _repeated(curves, i),
            settings,
            bool(fit._solution.details.traced),
            search,
        )
        if not fit.shape and (better := search.better[~np.isnan(search.better[:, 0])]).size:
            raise ValueError(f"this fit is not the best one: fit again from {better[0].tolist()}")
        ends[i, j, side] = search.ends
        is_fitted[i[~np.isnan(search.better[:, 0])]] = False
    ends[~is_fitted] = np.nan
    return ends.reshape(*fit.shape, p, 2)


def _repeated(curves: Curves, members: Array) -> Curves:
    if curves.batch:
        return curves._replace(table=curves.members(members), batch=(len(members),))
    table, y = curves.table, curves.table.targets[0]
    y = y if isinstance(y, Source) else Source(y)
    y = y.apply(lambda a: np.broadcast_to(a.reshape(-1, 1), (a.size, len(members))))
    weights = table.weights
    weights = weights if weights is None or isinstance(weights, Source) else Source(weights)
    table = Table(table.inputs, [y], weights, table.weighting, table.drop_nan)
    return curves._replace(table=table, batch=(len(members),))


class _Ends:
    """A search for `solve`. Arrays have a row for each end."""

    def __init__(
        self,
        coef: Floats,
        bounds: Floats,
        held: Array,
        sides: Array,
        steps: Floats,
        norm: Floats,
        noise: Floats,
        quantile: Floats,
        nobs: Array,
    ) -> None:
        self.coef, self.steps, self.norm, self.noise = coef, steps, norm, noise
        self.quantile, self.nobs, self.signs = quantile, nobs, 2.0 * sides - 1
        self.is_held, rows = np.arange(coef.shape[1]) == held[:, None], np.arange(len(coef))
        self.centres, self.limits = coef[rows, held], bounds[rows, sides, held]
        # One that is on a bound or undetermined has no error to go by.
        guesses = 1e-3 * np.where(self.centres == 0, 1, np.abs(self.centres))
        self.first = np.where(steps[rows, held] == 0, guesses, np.abs(steps[rows, held]))

    def __call__(self, engine: Engine, settings: Settings) -> Run:
        """Leaves `ends`, and in `better` any parameters that beat the fit. Otherwise NaN."""
        records = engine.fit(engine.curves, settings)[0]
        self._check_points(read_records(records, self.coef.shape[1], self.norm.shape))
        count, room = len(self.coef), np.abs(self.limits - self.centres)
        self.better = np.full(self.coef.shape, np.nan)
        # Distances from the estimate. The end lies between the inner and the outer one.
        inner, outer, last = np.zeros(count), np.full(count, np.inf), np.zeros(count)
        inner_params, slopes = self.coef.copy(), self.steps / self.first[:, None]
        last_params, last_miss = self.coef.copy(), -self.quantile
        trial, is_open = np.minimum(self.first, room), np.ones(count, bool)
        for turn in range(_MOST_ROUNDS):
            guesses = last_params + slopes * (trial - last)[:, None]
            values = np.where(trial == room, self.limits, self.centres + self.signs * trial)
            found = self._refit(
                engine, settings, np.flatnonzero(is_open), values, guesses, inner_params
            )
            records[is_open] = found
            record = read_records(records, self.coef.shape[1], (count,))
            miss = self._rise(record) - self.quantile
            is_inside, is_known = is_open & (miss < 0), is_open & np.isfinite(miss)
            inner, outer = (
                np.where(is_inside, trial, inner),
                np.where(is_open & ~is_inside, trial, outer),
            )
            inner_params[is_inside] = record.params[is_inside]
            secant = trial - miss * (trial - last) / (miss - last_miss)
            slopes[is_known] = ((record.params - last_params) / (trial - last)[:, None])[is_known]
            last_params[is_known] = record.params[is_known]
            last, last_miss = np.where(is_known, trial, last), np.where(is_known, miss, last_miss)
            # Long strides could pass over the end, into the valley of another minimum.
            stride = np.where(outer < np.inf, outer, inner * (2 if turn < 4 else 8))
            is_sound = (inner < secant) & (secant < stride) & (turn < 8 or turn % 2 == 0)
            is_near = np.abs(miss) < _NEAR_ENOUGH
            fallback = np.where(
                is_near, trial, np.where(outer < np.inf, (inner + outer) / 2, stride)
            )
            trial = np.where(is_open, np.minimum(np.where(is_sound, secant, fallback), room), trial)
            is_far = inner > _FURTHEST * self.first
            trial[is_far] = room[is_far]
            is_open &= ~(is_near | is_far | (inner >= room) | (inner > outer * (1 - 1e-9)))
            if not is_open.any():
                break
        self.ends = np.where(trial == room, self.limits, self.centres + self.signs * trial)
        return Run(records, None, engine)

    def _check_points(self, record: Record) -> None:
        """Refitting with nothing held must change nothing."""
        if (record.ending == Ending.BAD_DATA).any():
            raise ValueError("the points hold an infinity, or a weight that is not valid")
        slack = 1e-4 * self.norm + 1e-12 * record.spread / record.root_scale
        is_same = np.abs(record.norm / record.root_scale - self.norm) <= slack
        moves = np.abs(record.params[self.is_held] - self.centres)
        is_same &= moves <= 0.1 * self.first + 1e-6 * np.abs(self.centres)
        if not (is_same & (record.nobs == self.nobs)).all():
            raise ValueError(
                "this needs the points that were fitted, all of them, with their weights"
            )

    def _refit(
        self, engine: Engine, settings: Settings, rows: Array, values: Floats, *choices: Floats
    ) -> Floats:
        """From the best of the choices, with each held parameter at its value."""
        is_held, values = self.is_held[rows, None], values[rows, None, None]
        bounds = np.where(is_held, values, settings.bounds[rows])
        starts = np.stack(choices, axis=1)[rows]
        starts = np.fmin(
            np.fmax(np.where(np.isfinite(starts), starts, starts[:, -1:]), bounds[:, :1]),
            bounds[:, 1:],
        )
        if len(rows) < len(self.coef):
            engine = copy.copy(engine)
            engine.curves = _repeated(engine.curves, rows)
        return engine.fit(engine.curves, settings._replace(start=starts, bounds=bounds))[0]

    def _rise(self, record: Record) -> Floats:
        """Infinite where the model has no values."""
        norm, least = record.norm / record.root_scale / self.noise, self.norm / self.noise
        rise = np.where(record.ending < Ending.BAD_START, (norm - least) * (norm + least), np.inf)
        if (gains := rise < -_CLEAR_GAIN).any():
            self.better[gains] = record.params[gains]
        return np.sqrt(np.maximum(rise, 0))
