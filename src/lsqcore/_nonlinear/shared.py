"""A global fit, in which some parameters have one value for all the curves.

For given shared values the curves are separate fits. What those leave of the residuals and of the
shared columns folds into one small triangle, and the ordinary solver steps on that. So time and
memory are linear in the number of curves.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.nonlinear.driver import Ending
from lsqcore._core.nonlinear.fitting import fit_curves
from lsqcore._core.nonlinear.joint import JointSteps
from lsqcore._core.robust.losses import Loss, redescends
from lsqcore._core.robust.reweighting import curvatures_of, weights_of
from lsqcore._inputs.schema import CURVE_SCHEMA
from lsqcore._inputs.sources import Source
from lsqcore._nonlinear.calling import Caller
from lsqcore._nonlinear.predictors import Curves
from lsqcore._nonlinear.records import Record, deficient_root, off_bounds, read_records
from lsqcore._nonlinear.settings import Settings
from lsqcore._nonlinear.signatures import Function, names_of
from lsqcore._nonlinear.solving import Engine, Run
from lsqcore._types import Array, Floats

_MOST_ROUNDS, _MOST_INNER_STEPS = 300, 1000
#: A user who allows fewer steps than this wants to count them.
_FEW_STEPS = 100
_PILOT = 32
_MAD_OF_NORMAL = 0.6744897501960817


class Joint(NamedTuple):
    """What a global fit knows beyond each curve's record."""

    which: Array
    ending: int
    dof: float
    #: At a weight of 1, or None if sigma says it.
    noise: float | None
    #: (curves, p): the parameters that the data leaves free, and those that a bound holds.
    undetermined: Array
    held: Array


def read_shared(shared: Any, function: Function, p: int, batch: tuple[int, ...]) -> Array:
    """The positions of the named parameters."""
    shared = shared.tolist() if isinstance(shared, np.ndarray) else shared
    shared = [shared] if isinstance(shared, str) else shared
    if not isinstance(shared, Sequence | set | frozenset):
        raise TypeError("shared must be a list of parameters' names")
    names = names_of(function, p)
    for name in [name for name in shared if not isinstance(name, str) or name not in names][:1]:
        raise ValueError(f"shared names {name!r}, but the parameters are {', '.join(names)}")
    return np.flatnonzero([bool(batch) and name in list(shared) for name in names])


class _Reduced(NamedTuple):
    """The curves, each at its best for some shared values."""

    records: Floats
    norm: float
    #: Of [the shared columns | the residuals], once each curve's own columns are taken out.
    triangle: Floats
    #: (curves, p, shared): how each scaled parameter follows the shared ones.
    following: Floats


class _Problem:
    def __init__(self, engine: Engine, curves: Curves, settings: Settings, which: Array) -> None:
        self.engine, self.curves, self.settings, self.which = engine, curves, settings, which
        self.p, self.count = settings.bounds.shape[-1], curves.table.n_targets
        self.best: _Reduced | None = None
        self.last: tuple[bytes, _Reduced] | None = None
        self.is_fitted: Any = None
        self.has_spanned = False

    def at(self, values: Floats) -> _Reduced:
        if self.last is None or self.last[0] != values.tobytes():
            self.last = values.tobytes(), self._reduce(values)
            if self.best is None or self.last[1].norm < self.best.norm:
                self.best = self.last[1]
        return self.last[1]

    def _reduce(self, values: Floats) -> _Reduced:
        settings, which, p = self.settings, self.which, self.p
        if self.best is not None:
            params = read_records(self.best.records, p, (self.count,)).params
            settings = settings._replace(start=params, is_guess=False)
        start, bounds = settings.start.copy(), settings.bounds.copy()
        start[..., which] = np.where(np.isnan(start[..., which]), np.nan, values)
        bounds[..., which] = values
        steps = _MOST_INNER_STEPS if settings.most_steps else 0
        inner = settings._replace(start=start, bounds=bounds, loss=Loss.SQUARED, most_steps=steps)
        records = self.engine.fit(self.curves, inner)[0]
        own = whole = read_records(records, p, (self.count,))
        if self.is_fitted is None:
            self.is_fitted = own.ending < Ending.BAD_START
        if not self.engine.has_every_column:
            standing = inner._replace(start=own.params, bounds=self.settings.bounds, most_steps=0)
            whole = read_records(self.engine.fit(self.curves, standing)[0], p, (self.count,))
        (scales, root, _), (whole_scales, _, factor) = own.factors(), whole.factors()
        factor = factor * (scales / whole_scales)[:, None]
        for i in np.flatnonzero(self.is_fitted & (own.ending > Ending.CONVERGED) & (steps > 0)):
            one = read_records(records[i], p, ())
            free = off_bounds(one.params, bounds if bounds.ndim == 2 else bounds[i])
            root[i] = deficient_root(one, free)["root"] if one.ending < Ending.BAD_START else np.nan
        columns = np.concatenate(
            [factor[..., which] / scales[:, None, which], whole.explained[..., None]], axis=-1
        )
        basis = factor @ root
        shares = basis.mT @ columns
        left = ((columns - basis @ shares) / own.root_scale[:, None, None])[self.is_fitted]
        following = -(root @ shares[..., :-1])
        following[:, which, np.arange(len(which))] = 1 / scales[:, which]
        norm = float(np.hypot.reduce((own.norm / own.root_scale)[self.is_fitted], initial=0))
        rows = np.concatenate([left.reshape(-1, len(which) + 1), np.zeros((len(which) + 1,) * 2)])
        triangle: Any = np.linalg.qr(rows, "r")
        # What is left of a column that the curves' own ones span is only rounding.
        sizes = np.abs(columns / own.root_scale[:, None, None])[self.is_fitted]
        blur = np.nanmax(whole.rank_tolerance, initial=0) * sizes.max(axis=(0, 1), initial=0)
        is_spanned = np.abs(triangle[:, :-1]).max(axis=0) < 3 * blur[:-1]
        triangle[:, :-1] *= ~is_spanned
        self.has_spanned |= is_spanned.any()
        return _Reduced(records, norm, triangle, following)

    def solve(self, start: Floats, bounds: Floats) -> tuple[Record, Floats | None]:
        """As a curve of a few rows, whose residuals and Jacobian have the same triangle."""
        own, size = read_records(self.at(start).records, self.p, (self.count,)), len(start) + 2
        target = np.zeros(size)
        target[-1] = np.hypot.reduce((own.spread / own.root_scale)[self.is_fitted])

        def values(_: Floats, *params: float) -> Floats:
            found = self.at(np.array(params))
            explained = found.triangle[:-1, -1]
            share = np.hypot.reduce(explained) / found.norm if found.norm else 0
            return target - [*explained, found.norm * np.sqrt(max(1 - share**2, 0)), 0]

        def slopes(_: Floats, *params: float) -> Floats:
            return np.vstack([self.at(np.array(params)).triangle[:, :-1], np.zeros(len(params))])

        caller = Caller(values, np.zeros((1, size)), None, "vector", CURVE_SCHEMA)
        model, settings = caller.as_model(len(start), slopes), self.settings
        table = Table([np.zeros(size)], [target])
        records, history = fit_curves(
            model,
            table,
            start,
            bounds,
            Loss.SQUARED,
            settings.tolerance,
            settings.most_steps,
            False,
        )
        if model.error is not None:
            raise model.error
        if records[0, 0] == Ending.FLAT and self.has_spanned:
            records[0, 0] = Ending.UNDETERMINED
        return read_records(records, len(start), ()), history


def _common(settings: Settings, which: Array) -> tuple[Floats, Floats]:
    """The shared parameters' start, and the bounds that suit every curve."""
    limits = settings.bounds.reshape(-1, 2, settings.bounds.shape[-1])[..., which]
    bounds = np.array([limits[:, 0].max(axis=0), limits[:, 1].min(axis=0)])
    if (bounds[0] > bounds[1]).any():
        raise ValueError("the curves' bounds leave a shared parameter no value that suits them all")
    starts = np.atleast_2d(settings.first_choices)[:, which]
    starts = starts[np.isfinite(starts).all(axis=1)]
    if not len(starts):
        raise ValueError("start must be finite for at least one curve")
    return np.clip(np.sort(starts, axis=0)[len(starts) // 2], *bounds), bounds


def _head_start(
    engine: Engine, settings: Settings, which: Array, common: Floats
) -> tuple[Floats, int] | None:
    """The minimum of an easy traced problem, and the steps that it took."""
    if engine.program is None or type(engine) is not Engine:
        return None
    start = settings.first_choices.copy()
    start[..., which] = common
    if engine.curves.table.n_targets > 10 * _PILOT:  # a few curves bring the shared values near
        few = settings._replace(start=start).of(0, _PILOT)
        table = engine.curves.members(slice(_PILOT))
        if pilot := JointSteps(engine.program, table, few.start, few.bounds, which).run(1e-3):
            start[..., which] = pilot[0][0, which]
    steps = JointSteps(engine.program, engine.curves.table, start, settings.bounds, which)
    return steps.run(settings.tolerance)


def _from_separate_fits(engine: Engine, settings: Settings, which: Array) -> Settings:
    """Each curve starts from its own fit or a typical curve's, with the latter's shared values."""
    apart = settings._replace(loss=Loss.SQUARED, tolerance=1e-4, most_steps=_MOST_INNER_STEPS)
    count, p = engine.curves.table.n_targets, settings.bounds.shape[-1]
    found = read_records(engine.fit(engine.curves, apart)[0], p, (count,))
    good = found.params[found.ending == found.ending.min()]
    ranks = good[:, which].argsort(axis=0).argsort(axis=0)
    typical = good[np.abs(ranks - len(good) // 2).sum(axis=1).argmin()]
    if np.isnan(typical).any():
        return settings
    choices = np.stack([found.params, np.where(np.isnan(found.params), np.nan, typical)], axis=1)
    choices[..., which] = np.where(np.isnan(choices[..., which]), np.nan, typical[which])
    low, high = settings.bounds[..., :1, :], settings.bounds[..., 1:, :]
    return settings._replace(start=np.clip(choices, low, high))


def _begun(
    engine: Engine, settings: Settings, which: Array, start: Floats
) -> tuple[_Problem, Floats, int]:
    """The problem, the best start of its shared values, and the steps that it took."""
    curves, is_patient = engine.curves, settings.most_steps >= _FEW_STEPS
    if is_patient and (ahead := _head_start(engine, settings, which, start)) is not None:
        params, n_steps = ahead
        problem = _Problem(engine, curves, settings._replace(start=params), which)
        return problem, params[0, which], n_steps
    problem = _Problem(engine, curves, settings, which)
    # Separate fits can try other starts, as the shared values cannot. By calls they cost too much.
    if is_patient and (engine.program is not None or settings.is_guess):
        other = _Problem(engine, curves, _from_separate_fits(engine, settings, which), which)
        second = _common(other.settings, which)[0]
        is_lower = other.at(second).norm < problem.at(start).norm
        if is_lower and (other.is_fitted >= problem.is_fitted).all():
            return other, second, 0
    return problem, start, 0


def fit_jointly(which: Array, engine: Engine, settings: Settings) -> Run:
    start, bounds = _common(settings, which)
    problem, start, n_steps = _begun(engine, settings, which, start)
    records = problem.at(start).records
    if not problem.is_fitted.any() or (records[:, 0] == Ending.BAD_DATA).any():
        return Run(records, None, engine)
    outer, history = problem.solve(start, bounds)
    outer = outer._replace(n_steps=outer.n_steps + n_steps)
    if outer.ending >= Ending.BAD_START:
        raise ValueError(
            f"the model's derivatives are not finite for the shared start {start.tolist()}"
        )
    if settings.loss == Loss.SQUARED:
        return _finished(problem, outer, bounds, history)
    return _fit_robustly(problem, outer, bounds)


def _finished(problem: _Problem, outer: Record, bounds: Floats, history: Floats | None) -> Run:
    """With each curve's part of the joint root in its record."""
    found, which = problem.at(outer.params), problem.which
    own, free = (
        read_records(found.records, problem.p, (problem.count,)),
        off_bounds(outer.params, bounds),
    )
    parts, scales = deficient_root(outer, free), outer.factors()[0][:, None]
    own_free = off_bounds(own.params, problem.settings.bounds)
    own_free[:, which] = False
    ranks = np.minimum(own_free.sum(axis=1), own.nobs)
    dof = np.sum((own.nobs - ranks)[problem.is_fitted]) - parts["rank"]
    own.factors()[1][..., which] = (
        found.following @ (scales * parts["root"]) / own.root_scale[:, None, None]
    )
    drift = np.abs(found.following @ (scales * parts["beta"].reshape(len(which), -1))).max(axis=-1)
    held = np.zeros(drift.shape, bool)
    held[:, which] = ~free & (bounds[0] < bounds[1])
    undetermined = drift > 1e-6 * drift.max(axis=1, keepdims=True)
    own.n_steps[:] = outer.n_steps
    noise = None
    if problem.engine.curves.table.weighting != Weighting.SIGMAS:
        noise = found.norm / np.sqrt(dof) if dof > 0 else np.nan
    joint = Joint(which, int(outer.ending), dof, noise, undetermined, held)
    return Run(found.records, history, problem.engine, joint)


def _fit_robustly(plain: _Problem, outer: Record, bounds: Floats) -> Run:
    """Reweights all the rows by one scale, as if the curves were one long one."""
    engine, curves, loss, problem = plain.engine, plain.curves, plain.settings.loss, plain
    y, roots = curves.observed(slice(None))
    is_settled, n_steps, scale = False, 0, 1.0
    for stage in dict.fromkeys([Loss.HUBER, loss]):
        before: Any = np.inf
        for _ in range(_MOST_ROUNDS):
            own = read_records(problem.at(outer.params).records, plain.p, (plain.count,))
            params, endings = own.params, own.ending
            residuals = (y - engine.evaluate(params, slice(None))[:, 0]) * roots
            usable = np.isfinite(residuals) & (roots > 0)
            used = residuals[usable]
            scale = max(
                np.median(np.abs(used)) / _MAD_OF_NORMAL,
                1e-15 * np.abs(y * roots)[usable].mean(),
                1e-300,
            )
            weights = np.zeros(y.shape)
            weights[usable] = np.maximum(weights_of(stage, used, scale), 1e-300)
            if is_settled := np.abs(weights - before).max() < max(1e-7, plain.settings.tolerance):
                break
            source = Source((weights * (roots / roots.max()) ** 2).T)
            table = curves.table.changed(weights=source, weighting=Weighting.WEIGHTS)
            settings = plain.settings._replace(start=params, is_guess=False)
            problem = _Problem(engine, curves._replace(table=table), settings, plain.which)
            outer, before = problem.solve(outer.params, bounds)[0], weights
            n_steps += outer.n_steps
    # A convex loss's errors take the Jacobian without the robust weights.
    standing = plain.settings._replace(
        start=params, loss=Loss.SQUARED, most_steps=0, is_guess=False
    )
    unweighted = _Problem(engine, curves, standing, plain.which)
    ending = outer.ending if is_settled else Ending.OUT_OF_STEPS
    if not redescends(loss):
        problem, outer = unweighted, unweighted.solve(outer.params, bounds)[0]
    run = _finished(problem, outer._replace(ending=ending, n_steps=n_steps), bounds, None)
    own = read_records(run.records, plain.p, (plain.count,))
    sums = read_records(unweighted.at(outer.params).records, plain.p, (plain.count,))
    if redescends(loss):
        own.factors()[1][...] *= (own.root_scale / sums.root_scale / roots.max())[:, None, None]
        for name in "nobs", "weight_sum", "log_weight_sum", "root_scale", "norm", "spread":
            getattr(own, name)[:] = getattr(sums, name)
    own.ending[:], own.robust_scale[:] = endings, scale * sums.root_scale
    # Huber's H1 estimate.
    slopes, dof = curvatures_of(loss, used, scale), run.joint.dof
    correction = 1 + (1 - dof / len(used)) * slopes.var() / slopes.mean() ** 2
    squares = np.sum((weights[usable] * used / scale) ** 2) / dof
    squares *= weights[usable].mean() if redescends(loss) else 1
    noise = correction * np.sqrt(squares) / slopes.mean()
    noise *= 1 if curves.table.weighting == Weighting.SIGMAS else scale
    return run._replace(joint=run.joint._replace(noise=noise))
