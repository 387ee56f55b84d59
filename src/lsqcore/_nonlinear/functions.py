"""fit_curve and fit_residuals."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, Unpack

import numpy as np

from lsqcore._core.robust.losses import Loss as LossKind
from lsqcore._inference.covariances import CLASSIC, Covariance, White
from lsqcore._inputs.containers import is_instance
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.tables import Options
from lsqcore._methods.method import PLAIN, Method
from lsqcore._methods.options import FitOptions, read_options, takes
from lsqcore._nonlinear.assembly import report, solution_of
from lsqcore._nonlinear.fits import OwnPointsFit, StackedFit
from lsqcore._nonlinear.parameters import Parameters, move_inside, read_parameters
from lsqcore._nonlinear.predictors import Curves
from lsqcore._nonlinear.reading import read_data
from lsqcore._nonlinear.residuals import ResidualModel, of_keywords, of_vector, pose
from lsqcore._nonlinear.results import Curve
from lsqcore._nonlinear.settings import TOLERANCE, make_settings
from lsqcore._nonlinear.shared import fit_jointly, read_shared
from lsqcore._nonlinear.signatures import Function, default_start, names_of
from lsqcore._nonlinear.solving import Engine, fit_apart, solve
from lsqcore._results.fit import Fit
from lsqcore._solve.stopping import read_count, read_number
from lsqcore._types import Cov, Data, Floats, Loss, Missing

_FOR_LINEAR_MODELS = "constraints", "absorb", "offset"


@takes(FitOptions)
def fit_curve(
    model: Function,
    x: Data,
    y: Data,
    start: Data = None,
    *,
    jac: Function | None = None,
    fixed: Mapping[str, Data] | None = None,
    shared: Sequence[str] | None = None,
    axis: Axis = 0,
    trace: bool = True,
    max_iter: int | None = None,
    tol: float = TOLERANCE,
    **options: Unpack[FitOptions],
) -> Fit:
    """Nonlinear least squares: y ≈ model(x, *coef).

    Args:
        model: A function of `x` and the parameters. Plain NumPy code is traced, which gives exact
            derivatives and compiled speed. Anything else is called, and differenced.
        x: A vector, or several predictors: a tuple, (k, n), (n, k), a data frame or a dict. In
            the shape of `y`, it gives each curve its own vector.
        y: Real or complex, with one value for each point or as many as the model returns. More
            dimensions hold many curves, with samples along `axis`.
        start: The first guess: a sequence, a row for each curve, a dict of any of the parameters,
            or `lmfit.Parameters`. For the rest, the curves of `lsqcore.models` find their own,
            and others take their defaults or 1.
        jac: jac(x, *params) gives the derivatives, (n, parameters). The model is then not traced.
        fixed: Parameters to hold, as a dict from name to value. They stay in `coef`.
        shared: The names of parameters that have one value for all the curves.
        axis: The axis of `y` that holds the samples.
        trace: False makes the model only ever get real numbers.
        max_iter: Stop after this many steps with a warning, where the default limit would raise.
        tol: Stop when the next step would move the parameters by about this share.

    Returns:
        A `Fit`, whose `coef` is in the order of the model's parameters.

    Raises:
        ValueError: For bad data, or a model that is not finite at the start.
        ConvergenceError: If a single or a global fit stalls or runs out of steps. Many separate
            fits get a `status`.

    Examples:
        >>> t = np.linspace(0, 5, 50)
        >>> fit_curve(lambda t, a, k: a * np.exp(-k * t), t, 3 * np.exp(-t / 2)).coef.round(6)
        array([3. , 0.5])
    """
    max_iter = _check_controls(model, "model", jac, trace, max_iter, tol)
    bounds = options.pop("bounds", None)
    if "sigma_x" in options or "noise_cov" in options:
        rows, method, make_engine = _measured().read_errors(x, y, options, _read_options)
    else:
        (rows, method), make_engine = _read_options("fit_curve", options), Engine
    curves = read_data(model, x, y, rows, axis, partial(_any_start, model, start, bounds, fixed))
    parameters = read_parameters(model, curves.batch, start, bounds, fixed)
    settings = make_settings(model, curves, parameters, method.loss, max_iter, tol)
    which = (
        ()
        if shared is None
        else read_shared(shared, model, settings.bounds.shape[-1], curves.batch)
    )
    if method is not PLAIN:
        method = method._replace(covariance=_covariance_on(curves, method.covariance))
    search: Any = partial(fit_jointly, np.asarray(which)) if len(which) else fit_apart
    if method.family:
        from lsqcore._nonlinear.families import FamilySearch

        search = FamilySearch(search, method.loss, len(which) > 0)
        method = method._replace(loss=LossKind.SQUARED)  # that of its last weighted fit
    run = solve(model, jac, curves, settings, trace, search, make_engine)
    curve = Curve.of(model, curves, settings.bounds, run.engine.ends())
    is_cut = max_iter is not None
    found = solution_of(run, curve, settings, method, is_cut)
    if settings.loss >= LossKind.POISSON:
        found = search.describe(curve, found)
    kind = StackedFit if curves.outputs else OwnPointsFit if curves.own_x else Fit
    report(fit := kind._of(curve, found), run, settings, is_cut)
    return fit


def fit_residuals(
    function: Function,
    start: Data,
    *,
    jac: Function | None = None,
    bounds: Any = None,
    loss: Loss = "squared",
    fixed: Mapping[Any, float] | None = None,
    cov: Cov = "classic",
    missing: Missing = "raise",
    trace: bool = True,
    max_iter: int | None = None,
    tol: float = TOLERANCE,
    **options: Any,
) -> Fit:
    """Minimises the sum of the squares of function(params).

    Args:
        function: Gives the residuals, real or complex, in an array of any shape.
        start: A sequence, and the function gets a vector, whose entries are named p0, p1 and so
            on. Or a dict or `lmfit.Parameters`, and it gets keywords.
        jac: Called like `function`. It gives the residuals' shape, and then an axis of parameters.
        bounds: As for `fit_curve`, like `loss`, `cov`, `trace`, `max_iter` and `tol`.
        fixed: Parameters to hold, as a dict from a name or a position to a value.
        missing: "drop" leaves out the residuals that are NaN at the start.
        options: `clusters` or `lags`, for `cov`.

    Returns:
        A `Fit` with the coefficients and their errors, but no `predict` and no R².

    Raises:
        ValueError: If a residual is not finite at the start, or for over 2,000 parameters, which
            `optimize.least_squares` takes.
        ConvergenceError: If the search stalls or runs out of steps.

    Examples:
        >>> fit_residuals(lambda a, b: [10 * (b - a**2), 1 - a], {"a": -1.2, "b": 1}).coef.round(6)
        array([1., 1.])
    """
    max_iter = _check_controls(function, "function", jac, trace, max_iter, tol)
    for name in options.keys() - {"clusters", "lags"}:
        raise TypeError(f"fit_residuals() got an unexpected keyword argument {name!r}")
    given = {"loss": loss, "cov": cov, "missing": missing, **options}
    rows, method = _read_options("fit_residuals", given)
    rows.read()
    if start is None:
        raise ValueError("start must give each parameter a first guess")
    if hasattr(start, "keys") and all(isinstance(name, str) for name in list(start.keys())):
        is_derived = is_instance(start, "lmfit", "Parameters")
        names = [
            name
            for name in list(start.keys())
            if not (is_derived and _is_unused(start, name, function))
        ]
        names += (
            [name for name in fixed or () if name not in names] if hasattr(fixed, "keys") else []
        )
        model, jac = of_keywords(function, names), jac and of_keywords(jac, names)
    else:
        model, jac = of_vector(function), jac and of_vector(jac)
        if isinstance(fixed, Mapping):
            fixed = {key if isinstance(key, str) else f"p{key}": fixed[key] for key in fixed}
            for name in fixed.keys() - set(names_of(model, np.size(start))):
                raise ValueError(f"fixed names {name!r}, and there are {np.size(start)} parameters")
    parameters = read_parameters(model, (), start, bounds, fixed)
    if parameters.unset is not None:
        raise ValueError("start must give each parameter a first guess")
    with np.errstate(all="ignore"):
        posed = pose(model((), *parameters.start), missing == "drop")
    curves = posed.curves
    for labels in rows.labels:
        curves = curves._replace(table=labels.read(curves.table))
    settings = make_settings(model, curves, parameters, method.loss, max_iter, tol)
    run, is_cut = solve(model, jac, curves, settings, trace), max_iter is not None
    names_only = ResidualModel(names_of(model, len(parameters.start)))
    found = solution_of(run, names_only, settings, method, is_cut)
    if found.details.weights is not None:
        found = found.adding(weights=posed.shaped(found.details.weights))
    report(fit := Fit._of(names_only, found), run, settings, is_cut)
    return fit


@cache
def _measured() -> Any:
    from lsqcore._nonlinear import measured

    return measured


def _is_unused(params: Any, name: str, function: Function) -> bool:
    """Whether an lmfit parameter is derived from others, and the function does not take it."""
    return bool(params[name].expr) and name not in inspect.signature(function).parameters


def _check_controls(
    function: Any, label: str, jac: Any, trace: Any, max_iter: Any, tol: Any
) -> int | None:
    if not callable(function) or not (jac is None or callable(jac)):
        raise TypeError(f"{'jac' if callable(function) else label} must be a function")
    if trace is not True and not isinstance(trace, bool | np.bool_):
        raise TypeError(f"trace must be True or False, not {trace!r}")
    if tol is not TOLERANCE and read_number(tol, "tol") >= 1:
        raise ValueError(f"tol must be below 1, not {tol}")
    return None if max_iter is None else read_count(max_iter, "max_iter")


def _read_options(call: str, options: Mapping[str, Any]) -> tuple[Options, Method]:
    found = read_options(call, options)
    for name in _FOR_LINEAR_MODELS if options else ():
        if options.get(name) is not None:
            raise ValueError(f"{name} is for linear models; write it into the curve's model")
    return found


def _covariance_on(curves: Curves, covariance: Covariance) -> Covariance:
    if curves.outputs is None or covariance == CLASSIC or isinstance(covariance, White):
        return covariance
    from lsqcore._inference.points import for_points

    n_rows = curves.table.n_rows
    return for_points(covariance, np.arange(n_rows) % (n_rows // curves.outputs.size))


def _any_start(
    model: Function, start: Data, bounds: Any, fixed: Any, batch: tuple[int, ...]
) -> Floats:
    found: Parameters = read_parameters(model, batch, start, bounds, fixed)
    p = found.start.shape[-1]
    starts, box = found.start.reshape(-1, p), found.bounds.reshape(-1, 2, p)
    first = np.argmax(np.isfinite(starts).all(axis=1))
    own = move_inside(default_start(model, p), *box[first % len(box)])
    return np.where(found.unset is not None and found.unset, own, starts[first])
