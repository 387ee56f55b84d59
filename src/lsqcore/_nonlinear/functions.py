"""fit_curve."""

from typing import Any, Literal

import numpy as np

from lsqcore._core.nonlinear.driver import Ending
from lsqcore._core.robust.losses import loss_named
from lsqcore._errors import ConvergenceError, ConvergenceWarning, RankWarning, Status, warn
from lsqcore._inputs.tables import Options
from lsqcore._nonlinear.parameters import read_parameters
from lsqcore._nonlinear.predictors import Curves, read_curves
from lsqcore._nonlinear.records import Record, read_records
from lsqcore._nonlinear.results import Curve, as_solution, statuses
from lsqcore._nonlinear.settings import TOLERANCE, Settings, make_settings
from lsqcore._nonlinear.shapes import Peaks
from lsqcore._nonlinear.signatures import Function, names_of
from lsqcore._nonlinear.solving import Run, solve
from lsqcore._nonlinear.starts import is_built_in
from lsqcore._results.fit import Fit
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import noise_of
from lsqcore._solve.stopping import read_count, read_number
from lsqcore._types import Data, Floats, Missing

_UNDETERMINED = int(Ending.UNDETERMINED)


def fit_curve(
    model: Function,
    x: Data,
    y: Data,
    start: Data = None,
    *,
    jac: Function | None = None,
    bounds: Any = None,
    fixed: Any = None,
    loss: Literal["squared", "huber", "tukey"] = "squared",
    weights: Data = None,
    sigma: Data = None,
    missing: Missing = "raise",
    axis: int = 0,
    trace: bool = True,
    max_iter: int | None = None,
    tol: float = TOLERANCE,
) -> Fit:
    """Nonlinear least squares: y ≈ model(x, *coef).

    Args:
        model: A function of `x` and the parameters. Plain NumPy code is traced, which gives exact
            derivatives and compiled speed. Anything else is called, and differenced.
        x: A vector, or several predictors: a tuple, (k, n), (n, k), a data frame or a dict.
        y: One value for each point. More dimensions hold many curves, with samples along `axis`.
        start: The first guess: a sequence, a row for each curve, a dict of any of the parameters,
            or `lmfit.Parameters`. For the rest, the curves of `lsqcore.models` find their own,
            and others take their defaults or 1.
        jac: jac(x, *params) gives the derivatives, (n, parameters). The model is then not traced.
        bounds: (low, high), each a number, one for each parameter (in order or by name), or such
            a row for each curve. Or a dict of pairs, by name.
        fixed: Parameters to hold, as a dict from name to value. They stay in `coef`.
        loss: "huber" and "tukey" resist outliers.
        weights: Relative weights, which multiply the squared residuals.
        sigma: Known standard deviations, instead of weights. Errors are then not rescaled.
        missing: Whether NaN, NaT and null raise an error or drop their row.
        axis: The axis of `y` that holds the samples.
        trace: False makes the model only ever get real numbers.
        max_iter: Stop after this many steps with a warning, where the default limit would raise.
        tol: Stop when the next step would move the parameters by about this share.

    Raises:
        ConvergenceError: If a single fit stalls or runs out of steps. Many fits get a `status`.
    """
    if not callable(model) or not (jac is None or callable(jac)):
        raise TypeError(f"{'jac' if callable(model) else 'model'} must be a function")
    if trace is not True and not isinstance(trace, bool | np.bool_):
        raise TypeError(f"trace must be True or False, not {trace!r}")
    if tol is not TOLERANCE and read_number(tol, "tol") >= 1:
        raise ValueError(f"tol must be below 1, not {tol}")
    max_iter = None if max_iter is None else read_count(max_iter, "max_iter")
    curves = read_curves(x, y, Options(weights, sigma, missing), axis)
    parameters = read_parameters(model, curves.batch, start, bounds, fixed)
    settings = make_settings(model, curves, parameters, loss_named(loss), max_iter, tol)
    run = solve(model, jac, curves, settings, trace)
    record = read_records(run.records, settings.bounds.shape[-1], curves.batch)
    box = settings.bounds
    box = box if box.ndim == 2 else box.reshape(*curves.batch, *box.shape[1:])
    if is_built_in(model):
        record = _in_standard_form(model, record, box)
    fit = _as_fit(model, curves, box, run, record, max_iter is not None)
    if loss != "squared":
        fit = Fit._of(
            fit._model, fit._solution.adding(scale=record.robust_scale / record.root_scale)
        )
    if curves.batch:
        n_cut = np.sum(record.ending == Ending.OUT_OF_STEPS)
        if max_iter is not None and tol > 0 and n_cut:
            warn(f"{n_cut} of the curves did not converge in {max_iter} steps", ConvergenceWarning)
    elif ending := int(record.ending):
        if ending == Ending.UNDETERMINED:
            names = np.array(fit.names)[fit._solution.undetermined]
            warn(f"the data does not determine {', '.join(names)}", RankWarning)
        elif ending == Ending.RUNAWAY:
            warn(explain(ending, settings, jac is not None), ConvergenceWarning)
        elif ending != Ending.OUT_OF_STEPS or max_iter is None:
            raise ConvergenceError(explain(ending, settings, jac is not None), fit)
        elif tol > 0:
            warn(explain(ending, settings, jac is not None), ConvergenceWarning)
    return fit


def _in_standard_form(model: Function, record: Record, bounds: Floats) -> Record:
    """Widths positive and peaks in order, where the bounds leave that open."""
    params, p = record.params, record.params.shape[-1]
    is_negative = (params < 0) & (-params < bounds[..., 1, :]) & (params > bounds[..., 0, :])
    if is_negative.any():
        is_negative &= [name.startswith(("sigma", "width")) for name in names_of(model, p)]
    if type(model) is Peaks:
        order = model.order_of(params, bounds)
    elif is_negative.any():
        order = np.broadcast_to(np.arange(p), params.shape)
    else:
        return record
    return record.reordered(order, np.where(is_negative, -1, 1))


def explain(ending: int, settings: Settings, has_jac: bool) -> str:
    if ending == Ending.OUT_OF_STEPS:
        return f"the fit did not converge in {settings.most_steps} steps"
    if ending == Ending.RUNAWAY:
        return (
            "the fit found no minimum: it improves ever more slowly as parameters grow without "
            "end; the data may need a simpler model, or bounds"
        )
    if ending == Ending.FLAT:
        return (
            "the fit stalled where the model does not respond to a small change in some "
            "parameter; try another start, or a model that is smooth in each parameter"
        )
    return "the fit stalled short of a minimum; try another start or bounds" + (
        ", and check jac" if has_jac else ""
    )


def _as_fit(
    model: Function, curves: Curves, bounds: Floats, run: Run, record: Record, keep_iterates: bool
) -> Fit:
    coef = record.params
    details: dict[str, Any] = {"traced": run.traced}
    if curves.batch:
        fitted = statuses(record, bounds) == Status.OK
        kept = fitted | (keep_iterates & (record.ending == Ending.OUT_OF_STEPS))
        coef = np.where(kept[..., None], coef, np.nan)
        details |= {"n_iter": record.n_steps.astype(int), "converged": fitted}
    else:
        converged = record.ending <= _UNDETERMINED
        details |= {"n_iter": int(record.n_steps), "converged": converged, "history": run.history}
    coef.setflags(write=False)
    noise = noise_of(curves.members(0))
    solution = Solution.deferred(coef, as_solution, record, bounds, noise, curves.axis)
    return Fit._of(
        Curve.of(model, curves.schema, curves.layout, bounds), solution.adding(**details)
    )
