"""Profile likelihood: how far each parameter can go while the others are refitted.

Each end of an interval is a curve of its own with one parameter held, so that the core fits them
side by side. They search for the place where the cost's rise, as a root in units of the noise,
reaches the quantile. For a linear model that root is a straight line, so secants find it quickly.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._core.nonlinear.driver import Ending
from lsqcore._core.robust.losses import Loss
from lsqcore._methods.options import read_options
from lsqcore._nonlinear.families import FamilySearch
from lsqcore._nonlinear.measured import read_errors
from lsqcore._nonlinear.reading import read_data
from lsqcore._nonlinear.records import Record, read_records
from lsqcore._nonlinear.settings import Settings, default_steps
from lsqcore._nonlinear.shared import fit_jointly
from lsqcore._nonlinear.signatures import Function
from lsqcore._nonlinear.solving import Engine, Run, fit_apart, solve
from lsqcore._types import Array, Data, Floats

if TYPE_CHECKING:
    from lsqcore._results.statistics import Statistics

#: From some of the ends, their starts and their bounds, to their parameters and the cost's rise.
Refit = Callable[[Array, Floats, Floats], tuple[Floats, Floats]]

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
    options: Mapping[str, Data],
    level: float,
) -> Floats:
    p, quantile, details = fit.coef.shape[-1], fit._quantile(level), fit._solution.details
    coef, shared = fit.coef.reshape(-1, p), np.array(details.shared or (), int)
    is_fitted = ~np.isnan(coef[:, 0])
    rows, _, make_engine = read_errors(x, y, {**options, "missing": "drop"}, read_options)
    curves = read_data(function, x, y, rows, axis, lambda _: coef[is_fitted.argmax()])
    if curves.batch != fit.shape:
        raise ValueError(f"y holds curves of shape {curves.batch}, and the fit {fit.shape}")
    bounds = np.broadcast_to(bounds, (*fit.shape, 2, p)).reshape(-1, 2, p)
    noise = fit._unit_noise / fit._solution.root_scale
    norm = np.ldexp(np.sqrt(fit._solution.rss), fit._residual_exponent)
    noise, norm, quantile, nobs = (
        np.broadcast_to(a, fit.shape).ravel() for a in (noise, norm, quantile[..., 0], fit.nobs)
    )
    is_free = (bounds[:, 0] < bounds[:, 1]) & (is_fitted & ~np.isnan(noise * quantile))[:, None]
    if len(shared):  # one curve stands for them all
        is_free &= np.outer(np.arange(len(coef)) == is_fitted.argmax(), np.isin(range(p), shared))
        bounds = bounds.copy()
        bounds[:, 0, shared], bounds[:, 1, shared] = (
            bounds[:, 0, shared].max(0),
            bounds[:, 1, shared].min(0),
        )
    ends = np.where(is_free[..., None], coef[..., None], np.full(2, np.nan))
    members, held, sides = np.nonzero((is_free & (noise > 0)[:, None])[..., None].repeat(2, -1))
    errors, directions = (a.reshape(len(coef), p, -1) for a in fit._errors)
    loss = Loss[(details.family or "squared").upper()]
    size = max(_CHUNK // max(curves.table.n_rows, 1), 2)
    for first in range(0, len(members), size):
        i, j, side = (a[first : first + size] for a in (members, held, sides))
        # Where the covariance says that each end lies.
        steps = np.nan_to_num(errors[i, :, 0] * np.vecdot(directions[i], directions[i, j, None]))
        steps *= (quantile[i] * (2 * side - 1))[:, None]
        found = _Ends(coef[i], bounds[i], j, side, steps, quantile[i])
        own = np.arange(len(coef)) if len(shared) else i
        refits = _Refits(found, shared, norm[own], noise[own], nobs[own], np.abs(errors[own, :, 0]))
        solve(
            function,
            None,
            curves.repeated(own),
            Settings(coef[own], bounds[own], loss, _TOLERANCE, default_steps(p)),
            bool(details.traced),
            refits,
            lambda *model, own=own: make_engine(*model[:2], curves).of_members(own),
        )
        is_beaten = ~np.isnan(found.better[:, 0])
        if is_beaten.any() and (len(shared) or not fit.shape):
            better = found.better[is_beaten.argmax()].tolist()
            raise ValueError(f"this fit is not the best one: fit again from {better}")
        ends[i, j, side] = found.ends
        is_fitted[i[is_beaten]] = False
    ends[:, shared] = ends[is_fitted.argmax(), shared]
    ends[~is_fitted] = np.nan
    return ends.reshape(*fit.shape, p, 2)


class _Refits:
    """A search for `solve`. Arrays have a row for each end, or for each curve of a global fit."""

    def __init__(
        self, ends: "_Ends", shared: Array, norm: Floats, noise: Floats, nobs: Array, errors: Floats
    ) -> None:
        self.ends, self.shared = ends, shared
        self.norm, self.noise, self.nobs, self.errors = norm, noise, nobs, errors
        self.is_fitted = ~np.isnan(norm)

    def __call__(self, engine: Engine, settings: Settings) -> Run:
        self.engine, self.settings = engine, settings
        self.records, record, self.least = self._fit(engine, settings, self.noise)
        self._check_points(record)
        self.ends.find(self._refit_jointly if len(self.shared) else self._refit)
        return Run(self.records, None, engine)

    def _fit(
        self, engine: Engine, settings: Settings, noise: Floats
    ) -> tuple[Floats, Record, Floats]:
        """With each curve's cost, in units of the noise's variance. Infinite without values."""
        search: Any = partial(fit_jointly, self.shared) if len(self.shared) else fit_apart
        if settings.loss != Loss.SQUARED:
            search = FamilySearch(search, settings.loss, len(self.shared) > 0)
        records = search(engine, settings).records
        record = read_records(records, self.errors.shape[1], noise.shape)
        roots = record.norm / record.root_scale / noise
        costs = search.costs / noise**2 if hasattr(search, "costs") else roots**2
        return records, record, np.where(record.ending < Ending.BAD_START, costs, np.inf)

    def _check_points(self, record: Record) -> None:
        """Refitting with nothing held must change nothing."""
        if (record.ending == Ending.BAD_DATA).any():
            raise ValueError("the points hold an infinity, or a weight that is not valid")
        coef, is_same = self.settings.start, record.nobs == self.nobs
        if self.settings.loss == Loss.SQUARED:
            slack = 1e-4 * self.norm + 1e-12 * record.spread / record.root_scale
            is_same &= np.abs(record.norm / record.root_scale - self.norm) <= slack
        is_same &= ~(np.abs(record.params - coef) > 0.2 * self.errors + 1e-6 * np.abs(coef)).any(1)
        if not is_same[self.is_fitted].all():
            raise ValueError(
                "this needs the points that were fitted, all of them, with their weights"
            )

    def _refit(self, rows: Array, starts: Floats, bounds: Floats) -> tuple[Floats, Floats]:
        engine = self.engine if len(rows) == len(self.noise) else self.engine.of_members(rows)
        settings = self.settings._replace(start=starts, bounds=bounds)
        self.records[rows], record, costs = self._fit(engine, settings, self.noise[rows])
        return record.params, costs - self.least[rows]

    def _refit_jointly(self, rows: Array, starts: Floats, bounds: Floats) -> tuple[Floats, Floats]:
        """One global fit for each end."""
        params, rises, shared = starts[:, 0].copy(), np.full(len(rows), np.inf), self.shared
        for k in range(len(rows)):
            start, box = self.settings.start.copy(), self.settings.bounds.copy()
            start[:, shared], box[..., shared] = starts[k, 0, shared], bounds[k][:, shared]
            settings = self.settings._replace(start=start, bounds=box)
            with suppress(ValueError):  # the model has no values there
                _, record, costs = self._fit(self.engine, settings, self.noise)
                params[k] = record.params[self.is_fitted.argmax()]
                rises[k] = np.sum((costs - self.least)[self.is_fitted])
        return params, rises


class _Ends:
    """Arrays have a row for each end."""

    def __init__(
        self,
        coef: Floats,
        bounds: Floats,
        held: Array,
        sides: Array,
        steps: Floats,
        quantile: Floats,
    ) -> None:
        self.coef, self.bounds, self.steps = coef, bounds, steps
        self.quantile, self.signs = quantile, 2.0 * sides - 1
        self.is_held, rows = np.arange(coef.shape[1]) == held[:, None], np.arange(len(coef))
        self.centres, self.limits = coef[rows, held], bounds[rows, sides, held]
        # One that is on a bound or undetermined has no error to go by.
        guesses = 1e-3 * np.where(self.centres == 0, 1, np.abs(self.centres))
        self.first = np.where(steps[rows, held] == 0, guesses, np.abs(steps[rows, held]))

    def find(self, refit: Refit) -> None:
        """Leaves `ends`, and in `better` any parameters that beat the fit. Otherwise NaN."""
        count, room = len(self.coef), np.abs(self.limits - self.centres)
        self.better = np.full(self.coef.shape, np.nan)
        # Distances from the estimate. The end lies between the inner and the outer one.
        inner, outer, last = np.zeros(count), np.full(count, np.inf), np.zeros(count)
        inner_params, slopes = self.coef.copy(), self.steps / self.first[:, None]
        last_params, last_miss = self.coef.copy(), -self.quantile
        trial, is_open = np.minimum(self.first, room), np.ones(count, bool)
        params, rises = self.coef.copy(), np.zeros(count)
        for turn in range(_MOST_ROUNDS):
            guesses = last_params + slopes * (trial - last)[:, None]
            values = np.where(trial == room, self.limits, self.centres + self.signs * trial)
            rows = np.flatnonzero(is_open)
            params[rows], rises[rows] = self._held(refit, rows, values, guesses, inner_params)
            miss = rises - self.quantile
            is_inside, is_known = is_open & (miss < 0), is_open & np.isfinite(miss)
            inner, outer = (
                np.where(is_inside, trial, inner),
                np.where(is_open & ~is_inside, trial, outer),
            )
            inner_params[is_inside] = params[is_inside]
            secant = trial - miss * (trial - last) / (miss - last_miss)
            slopes[is_known] = ((params - last_params) / (trial - last)[:, None])[is_known]
            last_params[is_known] = params[is_known]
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

    def _held(
        self, refit: Refit, rows: Array, values: Floats, *choices: Floats
    ) -> tuple[Floats, Floats]:
        """The fits from the best of the choices, with each held parameter at its value.

        With them comes the root of the rise in cost: infinite where the model has no values.
        """
        bounds = np.where(self.is_held[rows, None], values[rows, None, None], self.bounds[rows])
        starts = np.stack(choices, axis=1)[rows]
        starts = np.where(np.isfinite(starts), starts, starts[:, -1:])
        params, rises = refit(rows, np.fmin(np.fmax(starts, bounds[:, :1]), bounds[:, 1:]), bounds)
        self.better[rows[rises < -_CLEAR_GAIN]] = params[rises < -_CLEAR_GAIN]
        return params, np.sqrt(np.maximum(rises, 0))
