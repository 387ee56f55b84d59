"""Runs the core by the quickest way that gives the user's own function."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.nonlinear.called import CalledModel
from lsqcore._core.nonlinear.driver import Ending
from lsqcore._core.nonlinear.fitting import fit_curves
from lsqcore._core.nonlinear.model import TracedModel
from lsqcore._core.robust.losses import Loss
from lsqcore._inputs.rows import check_values, no_rows_error, usable_rows
from lsqcore._nonlinear.calling import Caller
from lsqcore._nonlinear.predictors import Curves
from lsqcore._nonlinear.records import N_NUMBERS
from lsqcore._nonlinear.settings import Settings
from lsqcore._nonlinear.signatures import Function
from lsqcore._nonlinear.tracing import (
    ROWS_AT_ONCE,
    agrees_on_data,
    agrees_pointwise,
    trace_on_data,
    trace_pointwise,
)
from lsqcore._types import Array, Floats

_BAD_START, _BAD_DERIVATIVE = int(Ending.BAD_START), int(Ending.BAD_DERIVATIVE)


class Engine:
    """A model on the curves' rows: a program if it was traced, and else the function itself."""

    __slots__ = "_caller", "curves", "function", "is_pointwise", "jac", "n_calls", "program"
    #: Whether the model is needed at other places than the data's own x.
    moves_x = False

    def __init__(self, function: Function, jac: Function | None, curves: Curves) -> None:
        self.function, self.jac, self.curves, self.n_calls = function, jac, curves, 0
        self.program: TracedModel | None = None
        self.is_pointwise = False
        self._caller: Caller | None = None

    @property
    def has_every_column(self) -> bool:
        """Whether its Jacobian covers the fixed parameters too, which differences skip."""
        return self.program is not None or self.jac is not None

    def ends(self) -> tuple[float, float] | None:
        """The first and the last of a common vector x, if the model was called on it."""
        return None if self._caller is None else self._caller.ends()

    def of_members(self, members: Array) -> Self:
        """The same on these of its curves, which may repeat."""
        other = copy.copy(self)
        other.curves = self.curves.repeated(members)
        return other

    def caller(self, curve: int = 0) -> Caller:
        if self.curves.own_x:
            return _caller(self.function, self.curves.one(curve), may_be_empty=True)
        self._caller = self._caller or _caller(self.function, self.curves)
        return self._caller

    def fit(self, curves: Curves, settings: Settings) -> tuple[Floats, Floats | None]:
        """Records and a history, for these curves or the same ones with other weights."""
        if self.program is not None:
            return fit_curves(self.program, curves.table, *settings)
        if not curves.own_x:
            return self.fit_by_calls(0, curves.table, settings)
        records = [
            self.fit_by_calls(i, curves.members(i), settings.of(i, i + 1))[0]
            for i in range(curves.table.n_targets)
        ]
        return np.concatenate(records), None

    def fit_by_calls(
        self, curve: int, table: Table, settings: Settings
    ) -> tuple[Floats, Floats | None]:
        model = self.caller(curve).as_model(settings.bounds.shape[-1], self.jac)
        return self.run(model, table, settings)

    def run(
        self, model: CalledModel, table: Table, settings: Settings
    ) -> tuple[Floats, Floats | None]:
        found = fit_curves(model, table, *settings)
        if model.error is not None:
            raise model.error
        self.n_calls += model.n_calls
        return found

    def evaluate(self, params: Floats, curves: slice, bounds: Floats | None = None) -> Floats:
        """(curves, 1, rows), and if `bounds` are given, the derivatives after the values.

        It is NaN where x or the parameters are missing.
        """
        chosen, (count, p), n = range(len(params))[curves], params.shape, self.curves.table.n_rows
        found = np.full((len(chosen), 1 if bounds is None else 1 + p, n), np.nan)
        columns = known = None
        for out, i in zip(found, chosen, strict=True):
            if params[i, 0] != params[i, 0]:
                continue
            if self.program is None and bounds is None:
                out[0] = self.caller(i).values(params[i])
            elif self.program is None and bounds is not None:
                box = np.broadcast_to(bounds, (count, 2, p))[i]
                out[:] = self.caller(i).as_model(p, self.jac).slopes_at(params[i], *box)
            elif self.program is not None:
                if not self.is_pointwise:
                    known = self.caller().known
                elif columns is None or self.curves.own_x:
                    columns, known = self.curves.one(i).inputs(0, n)
                out[:] = self.program.evaluate(params[i], columns, bounds is not None)
                if known is not None:
                    out[:, ~known] = np.nan
        return found


class Run(NamedTuple):
    #: A row for each curve, as `read_records` takes it.
    records: Floats
    #: The sum of squares of a single or a global fit, at the start and after each step.
    history: Floats | None
    engine: Engine
    #: A global fit's `Joint`.
    joint: Any = None


Search = Callable[[Engine, Settings], Run]


def fit_apart(engine: Engine, settings: Settings) -> Run:
    return Run(*engine.fit(engine.curves, settings), engine)


def solve(
    function: Function,
    jac: Function | None,
    curves: Curves,
    settings: Settings,
    trace: bool = True,
    search: Search = fit_apart,
    make_engine: Callable[[Function, Function | None, Curves], Engine] = Engine,
) -> Run:
    """Fits each curve. Bad data raises, and so does a single curve that cannot even start."""
    if curves.table.n_rows == 0:
        raise no_rows_error(curves.table)
    with np.errstate(all="ignore"):  # trial steps overflow as a matter of course
        engine = make_engine(function, jac, curves)
        run, trace, any_x = None, trace and jac is None, curves.own_x or engine.moves_x
        if trace and curves.outputs is None and (any_x or curves.table.n_rows > ROWS_AT_ONCE):
            run = _run_pointwise(engine, settings, search)
        if run is None and trace and not any_x:
            run = _run_on_data(engine, settings, search)
        if run is None:
            engine.program = None
            run = search(engine, settings)
        if curves.batch or run.records.item(0) >= _BAD_START:
            run = _follow_up(run, settings)
    return run


def _caller(function: Function, curves: Curves, may_be_empty: bool = False) -> Caller:
    columns, known = curves.inputs(0, curves.table.n_rows)
    if known is not None and not known.any() and not may_be_empty:
        check_values(curves.members(0), curves.schema)
        raise no_rows_error(curves.table)
    return Caller(function, columns, known, curves.layout, curves.schema, curves.outputs)


def _first_start(settings: Settings) -> Floats:
    start = settings.first_choices
    return start if start.ndim == 1 else start[np.argmax(np.isfinite(start).all(axis=1))]


def _run_pointwise(engine: Engine, settings: Settings, search: Search) -> Run | None:
    function, curves, start = engine.function, engine.curves, _first_start(settings)
    traced = trace_pointwise(function, len(start), curves.layout, curves.schema)
    if traced is None or not agrees_pointwise(traced, function, curves.one(0), [start], 256):
        return None
    engine.program, engine.is_pointwise = traced, True
    run = search(engine, settings)
    points, n = _checkpoints(run, settings), curves.table.n_rows
    if not curves.own_x:
        agrees = agrees_pointwise(traced, function, curves, [params for _, params in points], n)
        return run if agrees else None
    checks = (agrees_pointwise(traced, function, curves.one(i), [at], n) for i, at in points)
    return run if all(checks) else None


def _run_on_data(engine: Engine, settings: Settings, search: Search) -> Run | None:
    start, caller = _first_start(settings), engine.caller()
    values = caller.values(start)  # first, so that what the model sets up once is real
    traced = trace_on_data(caller, len(start))
    if traced is None or not agrees_on_data(traced, caller, start, values):
        return None
    engine.program, engine.is_pointwise = traced, False
    run = search(engine, settings)
    try:
        for _, params in _checkpoints(run, settings):
            if not agrees_on_data(traced, caller, params):
                return None
    except Exception:  # calls will meet it again, if the fit really goes there
        return None
    return run


def _checkpoints(run: Run, settings: Settings) -> list[tuple[int, Floats]]:
    """Where to compare a trace with real calls: the curves with the extreme parameters.

    A parameter that has not moved may be one that the trace lost, so then a point nearby too.
    """
    p, start = settings.bounds.shape[-1], settings.first_choices
    params = run.records[:, N_NUMBERS : N_NUMBERS + p]
    if len(params) == 1:
        ends = [(0, params[0] if run.records.item(0) < _BAD_START else _first_start(settings))]
        unmoved = any(map(float.__eq__, ends[0][1].tolist(), start.ravel().tolist()))
    else:
        params = np.where(run.records[:, :1] < _BAD_START, params, start)
        params = np.where(np.isfinite(params).all(1, keepdims=True), params, _first_start(settings))
        ends = [(i, params[i]) for i in np.unique([params.argmin(axis=0), params.argmax(axis=0)])]
        unmoved = bool((params == start).any())
    if not unmoved:
        return ends
    i, end = ends[0]
    nudge = 1e-3 * np.sqrt(np.arange(2, p + 2)) * np.where(end == 0, 1, end)
    bounds = settings.of(i, i + 1).bounds.reshape(2, p)
    return ends + [(i, np.clip(end + sign * nudge, *bounds)) for sign in (1, -1)]


def _follow_up(run: Run, settings: Settings) -> Run:
    engine, curves, endings = run.engine, run.engine.curves, run.records[:, 0]
    for index in np.flatnonzero(endings == Ending.BAD_DATA)[:1]:
        check_curve(curves, index)
        raise ValueError("the data holds a value that is not finite, or changed during the fit")
    # An exact derivative can be infinite, as sqrt's is at 0, where a difference is not.
    if engine.program is not None and run.joint is None and settings.loss < Loss.POISSON:
        for i in np.flatnonzero(endings == _BAD_DERIVATIVE).tolist():
            again = engine.fit_by_calls(i, curves.members(i), settings.of(i, i + 1))
            run.records[i] = again[0]
            if not curves.batch:
                run, engine.program = run._replace(history=again[1]), None
    if not curves.batch and endings[0] == Ending.NO_USABLE_ROWS:
        raise no_rows_error(curves.table)
    if not curves.batch and endings[0] >= _BAD_START:
        raise _start_error(engine.function, curves, _first_start(settings))
    return run


def check_curve(curves: Curves, index: Any) -> None:
    try:
        check_values(curves.members(index), curves.schema)
    except ValueError as error:
        if not curves.batch:
            raise
        member = [int(i) for i in np.unravel_index(index, curves.batch)]
        raise ValueError(f"in curve {member}, {error}") from None


def _start_error(function: Function, curves: Curves, start: Floats) -> ValueError:
    values = _caller(function, curves).values(start)
    bad = np.flatnonzero(~np.isfinite(values) & usable_rows(curves.table))
    if len(bad):
        cause = f"the model gives {values[bad[0]]} at row {bad[0]}"
    else:
        cause = "the model's derivatives or residuals are not finite"
    return ValueError(f"{cause} for the start {start.tolist()}; choose another start")
