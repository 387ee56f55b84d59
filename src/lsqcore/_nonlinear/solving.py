"""Runs the core by the quickest way that gives the user's own function."""

from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.nonlinear.driver import Ending
from lsqcore._core.nonlinear.fitting import fit_curves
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
from lsqcore._types import Floats

_BAD_START, _BAD_DERIVATIVE = int(Ending.BAD_START), int(Ending.BAD_DERIVATIVE)


class Run(NamedTuple):
    #: A row for each curve, as `read_records` takes it.
    records: Floats
    #: A single curve's sum of squares at the start and after each step.
    history: Floats | None
    traced: bool
    n_calls: int = 0


def solve(
    function: Function, jac: Function | None, curves: Curves, settings: Settings, trace: bool = True
) -> Run:
    """Fits each curve. Bad data raises, and so does a single curve that cannot even start."""
    if curves.table.n_rows == 0:
        raise no_rows_error(curves.table)
    with np.errstate(all="ignore"):  # trial steps overflow as a matter of course
        run, trace = None, trace and jac is None
        if trace and curves.table.n_rows > ROWS_AT_ONCE:
            run = _run_pointwise(function, curves, settings)
        if run is None:
            caller = _caller(function, curves)
            run = _run_on_data(caller, curves, settings) if trace else None
            run = run or _run_calls(caller, jac, curves.table, settings)
        if curves.batch or run.records.item(0) >= _BAD_START:
            run = _follow_up(run, function, curves, settings)
    return run


def _caller(function: Function, curves: Curves) -> Caller:
    columns, known = curves.inputs(0, curves.table.n_rows)
    if known is not None and not known.any():
        check_values(curves.members(0), curves.schema)
        raise no_rows_error(curves.table)
    return Caller(function, columns, known, curves.layout, curves.schema)


def _first_start(settings: Settings) -> Floats:
    start = settings.first_choices
    return start if start.ndim == 1 else start[np.argmax(np.isfinite(start).all(axis=1))]


def _run_pointwise(function: Function, curves: Curves, settings: Settings) -> Run | None:
    start = _first_start(settings)
    traced = trace_pointwise(function, len(start), curves.layout, curves.schema)
    if traced is None or not agrees_pointwise(traced, function, curves, [start], 256):
        return None
    run = Run(*fit_curves(traced, curves.table, *settings), True)
    ends, nudged = _checkpoints(run, settings)
    agrees = agrees_pointwise(traced, function, curves, ends + nudged, curves.table.n_rows)
    return run if agrees else None


def _run_on_data(caller: Caller, curves: Curves, settings: Settings) -> Run | None:
    start = _first_start(settings)
    values = caller.values(start)  # first, so that what the model sets up once is real
    traced = trace_on_data(caller, len(start))
    if traced is None or not agrees_on_data(traced, caller, start, values):
        return None
    run = Run(*fit_curves(traced, curves.table, *settings), True)
    ends, nudged = _checkpoints(run, settings)
    try:
        for params in ends + nudged:
            if not agrees_on_data(traced, caller, params):
                return None
    except Exception:  # calls will meet it again, if the fit really goes there
        return None
    return run


def _checkpoints(run: Run, settings: Settings) -> tuple[list[Floats], list[Floats]]:
    """Where to compare a trace with real calls: the solutions with the extreme parameters.

    A parameter that has not moved may be one that the trace lost, so then a point nearby too.
    """
    p, start = settings.bounds.shape[-1], settings.first_choices
    params = run.records[:, N_NUMBERS : N_NUMBERS + p]
    if len(params) == 1:
        ends = [params[0] if run.records.item(0) < _BAD_START else _first_start(settings)]
        unmoved = any(map(float.__eq__, ends[0].tolist(), start.ravel().tolist()))
    else:
        params = np.where(run.records[:, :1] < _BAD_START, params, start)
        params = np.where(np.isfinite(params).all(1, keepdims=True), params, _first_start(settings))
        extremes = np.unique([params.argmin(axis=0), params.argmax(axis=0)])
        ends, settings = list(params[extremes]), settings.of(extremes[0])
        unmoved = bool((params == start).any())
    if not unmoved:
        return ends, []
    nudge = 1e-3 * np.sqrt(np.arange(2, p + 2)) * np.where(ends[0] == 0, 1, ends[0])
    return ends, [
        np.clip(ends[0] + sign * nudge, *settings.bounds.reshape(2, p)) for sign in (1, -1)
    ]


def _run_calls(caller: Caller, jac: Function | None, table: Table, settings: Settings) -> Run:
    model = caller.as_model(settings.bounds.shape[-1], jac)
    records, history = fit_curves(model, table, *settings)
    if model.error is not None:
        raise model.error
    return Run(records, history, False, model.n_calls)


def _follow_up(run: Run, function: Function, curves: Curves, settings: Settings) -> Run:
    endings = run.records[:, 0]
    for index in np.flatnonzero(endings == Ending.BAD_DATA)[:1]:
        _raise_for_data(curves, index)
    # An exact derivative can be infinite, as sqrt's is at 0, where a difference is not.
    if run.traced and len(again := np.flatnonzero(endings == _BAD_DERIVATIVE)):
        table, caller = curves.members(again), _caller(function, curves)
        rerun = _run_calls(caller, None, table, settings.of(again))
        run.records[again] = rerun.records
        run = run if curves.batch else rerun
    if not curves.batch and endings[0] == Ending.NO_USABLE_ROWS:
        raise no_rows_error(curves.table)
    if not curves.batch and endings[0] >= _BAD_START:
        raise _start_error(function, curves, _first_start(settings))
    return run


def _raise_for_data(curves: Curves, index: Any) -> None:
    try:
        check_values(curves.members(index), curves.schema)
    except ValueError as error:
        if not curves.batch:
            raise
        member = [int(i) for i in np.unravel_index(index, curves.batch)]
        raise ValueError(f"in curve {member}, {error}") from None
    raise ValueError("the data holds a value that is not finite, or changed during the fit")


def _start_error(function: Function, curves: Curves, start: Floats) -> ValueError:
    values = _caller(function, curves).values(start)
    bad = np.flatnonzero(~np.isfinite(values) & usable_rows(curves.table))
    if len(bad):
        cause = f"the model gives {values[bad[0]]} at row {bad[0]}"
    else:
        cause = "the model's derivatives or residuals are not finite"
    return ValueError(f"{cause} for the start {start.tolist()}; choose another start")
