"""From the core's records to a Fit, and to the warning or error that its ending calls for."""

import dataclasses
from typing import Any

import numpy as np

from lsqcore._core.data.table import Weighting
from lsqcore._core.nonlinear.driver import Ending
from lsqcore._errors import ConvergenceError, ConvergenceWarning, RankWarning, Status, warn
from lsqcore._inference.covariances import CLASSIC
from lsqcore._methods.method import PLAIN, Method
from lsqcore._nonlinear.errors import robust_weights, with_errors
from lsqcore._nonlinear.outputs import Residuals
from lsqcore._nonlinear.predictors import Curves
from lsqcore._nonlinear.records import Record, read_records
from lsqcore._nonlinear.results import as_solution, statuses
from lsqcore._nonlinear.settings import Settings
from lsqcore._nonlinear.shapes import Peaks
from lsqcore._nonlinear.signatures import Function, names_of
from lsqcore._nonlinear.solving import Run
from lsqcore._nonlinear.starts import is_built_in
from lsqcore._results.details import Details
from lsqcore._results.fit import Fit
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import noise_of
from lsqcore._types import Floats

_UNDETERMINED = int(Ending.UNDETERMINED)
_SPAN = slice(Record._fields.index("lowest"), Record._fields.index("highest") + 1)


def solution_of(
    run: Run, model: Model, settings: Settings, method: Method, is_cut: bool
) -> Solution:
    """If the steps were cut by the user's `max_iter`, many curves keep their last points."""
    engine, joint, box = run.engine, run.joint, settings.bounds
    curves, errors = engine.curves, method.measurement and method.measurement.name
    record = read_records(run.records, box.shape[-1], curves.batch)
    box = box if box.ndim == 2 else box.reshape(*curves.batch, *box.shape[1:])
    details: dict[str, Any] = {"traced": engine.program is not None}
    if box.ndim > 2:
        details["bounds"] = box
    if joint is not None:
        box = np.broadcast_to(box, (*curves.batch, *box.shape[-2:])).copy()
        box[..., joint.which] = record.params[..., None, joint.which]
    elif is_built_in(engine.function):
        record = _in_standard_form(engine.function, record, box)
    if curves.outputs is not None and curves.outputs.size > 1 and errors != "noise_cov":
        record = record._replace(spread=_spread_of_each_value(curves) * record.root_scale)
    coef = record.params
    if len(curves.schema.variables) == 1 and not isinstance(curves.outputs, Residuals):
        details["span"] = run.records[:, _SPAN].reshape(*curves.batch, 2)
    if joint is not None:
        details["shared"], details["n_sharing"] = tuple(joint.which.tolist()), len(run.records)
    if curves.batch:
        is_fitted = statuses(record, box) == Status.OK
        kept = is_fitted | (is_cut & (record.ending == Ending.OUT_OF_STEPS))
        coef = np.where(kept[..., None], coef, np.nan)
        is_fitted &= joint is None or joint.ending <= _UNDETERMINED
        details["n_iter"], details["converged"] = record.n_steps.astype(int), is_fitted
    else:
        details["n_iter"], details["history"] = int(record.n_steps), run.history
        details["converged"] = record.ending <= _UNDETERMINED
    coef.setflags(write=False)
    noise = noise_of(curves.members(0))
    found = Solution.deferred(coef, as_solution, record, box, noise, curves.axis)
    if joint is not None:
        found = Solution.deferred(coef, _with_joint_errors, found, joint)
    if method is PLAIN:
        return found.described(Details(**details))
    if method.is_robust:
        scale = record.robust_scale / record.root_scale
        weights = robust_weights(engine, coef, method.loss, scale)
        weights = weights.reshape(curves.table.points[0]) if curves.table.points else weights
        details |= {"loss": method.loss.name.lower(), "scale": scale, "weights": weights}
    found = found.adding(**details, errors=errors)
    if method.covariance == CLASSIC:
        return found
    shared = None if joint is None else joint.which
    found = found.adding(cov=method.covariance.name)
    method = method._replace(measurement=None)  # the engine's residuals already allow for it
    return with_errors(engine, model, found, method, settings.bounds, shared)


def _with_joint_errors(_: Floats, found: Solution, joint: Any) -> Solution:
    held = joint.held.reshape(found.coef.shape) | (found.held is not None and found.held)
    return dataclasses.replace(
        found,
        robust_noise=None if joint.noise is None else joint.noise * found.root_scale,
        test_dof=None if found.weighting == Weighting.SIGMAS else np.full(found.shape, joint.dof),
        undetermined=joint.undetermined.reshape(held.shape) if joint.undetermined.any() else None,
        held=held if held.any() else None,
    )


def _spread_of_each_value(curves: Curves) -> Any:
    """About its own mean, since a common one would flatter R²."""
    assert curves.outputs is not None
    shape = curves.table.n_targets, curves.outputs.size, -1
    y, roots = (part.reshape(shape) for part in curves.observed(slice(None)))
    with np.errstate(all="ignore"):
        y, shares = np.where(roots > 0, y, 0), (roots / roots.max(axis=-1, keepdims=True)) ** 2
        mean = np.nan_to_num(np.vecdot(shares, y) / shares.sum(axis=-1))
    spread = np.hypot.reduce(((y - mean[..., None]) * roots).reshape(len(y), -1), axis=-1)
    return spread.reshape(curves.batch)


def _in_standard_form(model: Function, record: Record, bounds: Floats) -> Record:
    """Widths positive and peaks in order, where the bounds leave that open."""
    params, p = record.params, record.params.shape[-1]
    if type(model) is not Peaks and not params.min() < 0 and params.ndim == 1:
        return record
    is_negative = (params < 0) & (-params < bounds[..., 1, :]) & (params > bounds[..., 0, :])
    is_negative &= [name.startswith(("sigma", "width")) for name in names_of(model, p)]
    if type(model) is Peaks:
        order = model.order_of(params, bounds)
    elif is_negative.any():
        order = np.broadcast_to(np.arange(p), params.shape)
    else:
        return record
    return record.reordered(order, np.where(is_negative, -1, 1))


def report(fit: Fit, run: Run, settings: Settings, is_cut: bool) -> None:
    """Warns or raises, unless the fit ended at a minimum that the data determines."""
    if run.joint is None and run.engine.curves.batch:
        n_cut = np.sum(run.records[:, 0] == Ending.OUT_OF_STEPS) if is_cut else 0
        if n_cut and settings.tolerance > 0:
            message = f"{n_cut} of the curves did not converge in {settings.most_steps} steps"
            warn(message, ConvergenceWarning)
        return
    if not (ending := int(run.records.item(0)) if run.joint is None else run.joint.ending):
        return
    reason = explain(ending, settings, run.engine.jac is not None)
    if ending == Ending.UNDETERMINED:
        is_loose = np.reshape(fit._solution.undetermined, (-1, len(fit.names))).any(axis=0)
        warn(f"the data does not determine {', '.join(np.array(fit.names)[is_loose])}", RankWarning)
    elif ending == Ending.RUNAWAY:
        warn(reason, ConvergenceWarning)
    elif ending != Ending.OUT_OF_STEPS or not is_cut:
        raise ConvergenceError(reason, fit)
    elif settings.tolerance > 0:
        warn(reason, ConvergenceWarning)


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
