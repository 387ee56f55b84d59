"""`curve_fit`, with SciPy's signature, conventions and return values."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lsqcore._core.nonlinear.driver import Ending
from lsqcore._core.robust.losses import Loss
from lsqcore._errors import ConvergenceError
from lsqcore._inputs.columns import read_array
from lsqcore._inputs.containers import bare, contents_of
from lsqcore._inputs.numbers import with_nan
from lsqcore._inputs.pairing import check_indexes
from lsqcore._inputs.tables import Options
from lsqcore._inputs.units import ANY, UNITLESS, Difference, is_quantity, require_radians
from lsqcore._nonlinear.assembly import explain
from lsqcore._nonlinear.parameters import Parameters, is_unbounded, read_bounds, read_parameters
from lsqcore._nonlinear.predictors import plain_list, read_curves
from lsqcore._nonlinear.records import Record, deficient_root, read_records
from lsqcore._nonlinear.settings import TOLERANCE, make_settings
from lsqcore._nonlinear.signatures import Function, names_of
from lsqcore._nonlinear.solving import Run, solve
from lsqcore._nonlinear.starts import is_built_in
from lsqcore._solve.stopping import read_number
from lsqcore._types import Data, Floats
from lsqcore.optimize._losses import RobustLoss, read_loss, warn_as_scipy

_UNBOUNDED = (-np.inf, np.inf)
_ARRAYS = (list, tuple, np.ndarray)
_TOLERANCES = ("ftol", "xtol", "gtol")
#: These steer SciPy's solvers, and change nothing about the answer.
_IGNORED = {"epsfcn", "factor", "diag", "x_scale", "diff_step", "jac_sparsity", "workers"}
_IGNORED |= {"tr_solver", "tr_options", "verbose"}
_OPTIONS = _IGNORED | {*_TOLERANCES, "maxfev", "max_nfev", "col_deriv", "loss", "f_scale"}
_MOST_REWEIGHTINGS = 2000
_UNDETERMINED = int(Ending.UNDETERMINED)


def curve_fit(
    f: Function,
    xdata: Data,
    ydata: Data,
    p0: Data = None,
    sigma: Data = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = _UNBOUNDED,
    method: str | None = None,
    jac: Function | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> Any:
    """A drop-in for `scipy.optimize.curve_fit`: returns (popt, pcov), or five values.

    Every `method` runs the same solver as `lsqcore.fit_curve`.

    Args:
        f: The model, f(xdata, *params).
        xdata: Any object that the model takes.
        ydata: The values to fit. Masked ones are left out.
        p0: The first guess. Without it a built-in curve finds its own, and others start at 1.
        sigma: The standard deviations of `ydata`, or its covariance matrix.
        absolute_sigma: False rescales `pcov` by the residuals.
        check_finite: Has no effect, since the data is always checked.
        bounds: (low, high), or SciPy's `Bounds`.
        method: "lm", "trf" or "dogbox". "lm" refuses bounds.
        jac: jac(xdata, *params) gives the derivatives. The model is then not traced.
        full_output: Adds SciPy's `infodict`, `mesg` and `ier`.
        nan_policy: "omit" leaves out the points with NaN.
        **kwargs: The options of SciPy's solvers, such as `maxfev`, `xtol` and `loss`.

    Returns:
        The parameters and their covariance matrix.

    Raises:
        ValueError: For data that is not finite, or options that do not go together.
        RuntimeError: If the search runs out of steps.

    Examples:
        >>> t = np.linspace(0, 5, 50)
        >>> popt, pcov = curve_fit(lambda t, a, k: a * np.exp(-k * t), t, 3 * np.exp(-t / 2))
        >>> popt.round(6)
        array([3. , 0.5])
    """
    if method or jac or nan_policy or kwargs:
        _check_options(method, jac, nan_policy, kwargs)
    robust = read_loss(kwargs.get("loss", "linear"), kwargs.get("f_scale", 1)) if kwargs else None
    parameters = _read_parameters(f, p0, None if bounds is _UNBOUNDED else bounds)
    p, limits = len(parameters.start), parameters.bounds
    is_bounded = bounds is not _UNBOUNDED and not is_unbounded(limits, f)
    if method == "lm" and is_bounded:
        raise ValueError("method 'lm' takes no bounds; use 'trf' or 'dogbox'")
    is_lm = method == "lm" or (method is None and not is_bounded)
    jac = jac if callable(jac) else None
    if jac is not None and kwargs.get("col_deriv"):
        jac = _transposed(jac)
    model = f
    f, jac, x, y, sigma = _read_data(f, jac, xdata, ydata, sigma, nan_policy, parameters.start)
    if f is not model and parameters.unset is not None:
        parameters = _own_start(model, xdata, ydata, parameters)
    if is_lm and p > len(y) > 1:
        raise TypeError(f"{p} parameters cannot be fitted to {len(y)} data points")
    steps, tol = _effort(kwargs) if kwargs else (None, TOLERANCE)

    doubts: list[str] = []

    def fit(start: Data, sigma: Data, steps: int | None = steps) -> tuple[Record, Run]:
        curves = read_curves(x, y, Options(None, sigma), 0)
        given = parameters if start is None else Parameters(start, limits)
        settings = make_settings(f, curves, given, Loss.SQUARED, steps, tol)
        if p0 is None and start is None and not is_built_in(f):
            settings = settings._replace(is_guess=True)
        run = solve(f, jac, curves, settings)
        record = read_records(run.records, p, ())
        if record.ending > _UNDETERMINED and steps != 0:
            reason = explain(int(record.ending), settings, jac is not None)
            if record.ending == Ending.OUT_OF_STEPS:
                raise ConvergenceError(f"Optimal parameters not found: {reason}")
            doubts.append(reason)
        return record, run

    def residuals(params: Floats) -> Any:
        return (np.ravel(f(x.copy(), *params)) - y) / (1 if sigma is None else sigma)

    if robust is None:
        record, run = fit(None, sigma)
        norm = record.norm / record.root_scale
    else:
        start = parameters.start if parameters.unset is None else fit(None, sigma, 0)[0].params
        (record, run), norm = _fit_robustly(fit, residuals, start, sigma, robust)
    if doubts:
        warn_as_scipy(doubts[-1])
    popt, pcov = record.params.copy(), _covariance(record, limits, None if absolute_sigma else norm)
    if not full_output:
        return popt, pcov
    nfev = run.engine.n_calls or int(record.n_steps) + 1
    info: dict[str, Any] = {"nfev": nfev, "fvec": np.ma.filled(residuals(popt), 0)}
    if is_lm:  # MINPACK's layout: R in the upper triangle of fjac.T, and pivots counted from 0
        scales, _, factor = record.factors()
        info["fjac"] = np.zeros((p, max(p, len(y))))
        info["fjac"][:, :p] = (factor / scales).T / record.root_scale
        info |= {"ipvt": np.arange(p, dtype=np.int32), "qtf": -record.explained / record.root_scale}
    return popt, pcov, info, "The next step would not change the parameters.", 2


def _check_options(method: Any, jac: Any, nan_policy: Any, options: dict[str, Any]) -> None:
    if method not in (None, "lm", "trf", "dogbox"):
        raise ValueError(f"method must be 'lm', 'trf' or 'dogbox', not {method!r}")
    if not callable(jac) and jac not in (None, "2-point", "3-point", "cs"):
        raise ValueError(f"jac must be a function, '2-point', '3-point' or 'cs', not {jac!r}")
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"nan_policy must be None, 'raise' or 'omit', not {nan_policy!r}")
    if "args" in options:
        raise ValueError("'args' is not a supported keyword argument")
    for name in options.keys() - _OPTIONS:
        raise TypeError(f"curve_fit() got an unexpected keyword argument {name!r}")
    for name in options.keys() & {"maxfev", "max_nfev", *_TOLERANCES}:
        if options[name] not in (None, math.inf):
            read_number(options[name], name)


def _effort(options: dict[str, Any]) -> tuple[int | None, float]:
    """The most steps, and a tolerance that is at least as strict as each of those given."""
    steps = options.get("max_nfev") or options.get("maxfev")
    tolerances = [min(options[name], 0.1) for name in _TOLERANCES if options.get(name)]
    return int(min(steps, 2**31)) if steps else None, min(tolerances, default=TOLERANCE)


def _read_parameters(f: Function, p0: Data, bounds: Any) -> Parameters:
    if p0 is not None:
        is_series = hasattr(p0, "iloc") and set(p0.index) != set(names_of(f, len(p0)))
        return read_parameters(f, (), p0.to_numpy() if is_series else p0, bounds)
    limits = read_bounds(bounds, f, p := _count_parameters(f))
    if is_built_in(f):
        return Parameters(np.zeros(p), limits, np.ones(p, bool))
    return Parameters(_feasible_start(p, None if bounds is None else limits), limits)


def _count_parameters(f: Function) -> int:
    if inspect.isfunction(f) and not f.__dict__:  # much quicker than a signature
        count = f.__code__.co_argcount - 1
    else:
        kinds = [parameter.kind for parameter in inspect.signature(f).parameters.values()]
        count = sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds) - 1
    if count < 1:
        raise ValueError("Unable to determine number of fit parameters: pass p0")
    return count


def _feasible_start(p: int, limits: Floats | None) -> Floats:
    """1, or 1 inside a single bound, or the middle of two."""
    start = np.ones(p)
    for j, (low, high) in enumerate(() if limits is None else limits.T.tolist()):
        if math.isfinite(low):
            start[j] = low / 2 + high / 2 if math.isfinite(high) else low + 1
        elif math.isfinite(high):
            start[j] = high - 1
    return start


def _own_start(model: Function, xdata: Data, ydata: Data, parameters: Parameters) -> Parameters:
    """For a built-in curve that has been wrapped: the fit without any covariance matrix."""
    curves = read_curves(xdata, ydata, Options(missing="drop"), 0)
    settings = make_settings(model, curves, parameters, Loss.SQUARED, None, 1e-3)
    run, p = solve(model, None, curves, settings), len(parameters.start)
    return Parameters(read_records(run.records[:1], p, ()).params, parameters.bounds)


def _transposed(jac: Function) -> Function:
    return lambda *arguments: np.transpose(jac(*arguments))


def _floats(value: Data, label: str) -> Floats:
    """Like SciPy, but a masked value counts as NaN, and is not fitted as if it were data."""
    value = plain_list(value)
    if type(value) is np.ndarray and value.dtype == np.float64:
        return value
    try:
        source = read_array(value, label)
    except TypeError as error:
        raise ValueError(str(error)) from None
    return with_nan(source)


def _without_containers(xdata: Data, ydata: Data, sigma: Data) -> tuple[Data, Data, Data]:
    """SciPy's arrays, with masks kept, labels checked, and sigma in the unit of ydata."""
    is_matrix = len(getattr(sigma, "shape", ())) == 2
    check_indexes([("xdata", xdata), ("ydata", ydata), ("sigma", None if is_matrix else sigma)])
    if isinstance(xdata, np.ndarray) or is_quantity(xdata):
        require_radians(contents_of(xdata, "xdata", ANY).unit, "xdata")
        xdata = bare(xdata, "xdata", ANY)
    unit = contents_of(ydata, "ydata", ANY).unit
    sigma = bare(sigma, "sigma", UNITLESS if is_matrix else Difference(unit))
    return xdata, bare(ydata, "ydata", ANY), sigma


def _as_ticks(xdata: Data) -> Data:
    """SciPy counts NumPy's times in their own unit, where the rest of lsqcore counts seconds."""
    values = xdata if isinstance(xdata, np.ndarray) else np.asarray(xdata[:1])
    if values.dtype.kind not in "mM":
        return xdata
    values = np.asanyarray(xdata)
    ticks = values.astype(float)
    ticks[np.isnat(np.asarray(values))] = np.nan
    return ticks


def _has_mask(value: Data) -> bool:
    return type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray)


def _read_data(
    f: Function,
    jac: Function | None,
    xdata: Data,
    ydata: Data,
    sigma: Data,
    nan_policy: Any,
    start: Floats,
) -> tuple[Function, Function | None, Floats, Floats, Data]:
    """The same problem with a plain x, a vector y, and at most one sigma for each point."""
    if not (type(xdata) is type(ydata) is np.ndarray and sigma is None):
        xdata, ydata, sigma = _without_containers(xdata, ydata, sigma)
    y = _floats(ydata, "ydata")
    if y.size == 0:
        raise ValueError("`ydata` must not be empty!")
    x = _floats(_as_ticks(xdata), "xdata") if isinstance(xdata, _ARRAYS) else xdata
    if y.size == 1:  # which SciPy broadcasts to whatever the model returns
        with np.errstate(all="ignore"):
            y = np.full(
                np.size(f(np.copy(x) if isinstance(x, np.ndarray) else x, *start)), y.item()
            )
    if sigma is not None:
        sigma = _floats(sigma, "sigma")
        if sigma.size != 1 and sigma.shape not in ((y.size,), (y.size, y.size)):
            raise ValueError("`sigma` has incorrect shape.")
        sigma = sigma.reshape(()) if sigma.size == 1 else sigma
    if nan_policy == "omit" or _has_mask(xdata) or _has_mask(ydata):
        x, y, sigma = _omit(xdata, ydata, y, sigma, nan_policy == "omit")
    is_plain = isinstance(x, np.ndarray) and y.ndim == 1 and x.shape[-1:] == y.shape and x.ndim < 3
    for label, values in ("xdata", x), ("ydata", y):
        if isinstance(values, np.ndarray) and np.count_nonzero(np.isfinite(values)) < values.size:
            at = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0].tolist()
            raise ValueError(f"{label}{at} is infinite or NaN; nan_policy='omit' leaves out NaN")
    if not is_plain:
        f, jac = _bound_to(f, x, y.shape), jac and _bound_to(jac, x, None)
        x, y = np.zeros(y.size), y.ravel()
    if sigma is not None and sigma.ndim == 2:
        f, jac, y = _whitened(f, jac, y, sigma)
        return f, jac, x, y, None
    if sigma is not None and not sigma.ndim:
        return f, jac, x, y, abs(float(sigma))
    if sigma is not None and not 0 < sigma[sigma.argmin()] <= sigma[sigma.argmax()] < np.inf:
        # SciPy only divides by sigma, so its sign is lost and infinity leaves a point out.
        sigma = np.ma.masked_where(np.isinf(sigma), np.abs(sigma))
    return f, jac, x, y, sigma


def _omit(xdata: Data, ydata: Data, y: Floats, sigma: Data, nan_too: bool) -> tuple[Any, ...]:
    x = _floats(_as_ticks(xdata) if isinstance(xdata, _ARRAYS) else xdata, "xdata")
    gaps = [
        np.isnan(v) & (nan_too or np.ma.getmask(given)) for v, given in ((x, xdata), (y, ydata))
    ]
    if not gaps[0].any() and not gaps[1].any():
        return x if isinstance(xdata, _ARRAYS) else xdata, y, sigma
    if x.shape[-1:] != y.shape:
        raise ValueError(f"rows cannot be left out of xdata {x.shape} and ydata {y.shape}")
    keep = ~(gaps[0].reshape(-1, y.size).any(axis=0) | gaps[1])
    if sigma is not None and sigma.ndim:
        sigma = sigma[np.ix_(*[keep] * sigma.ndim)]
    return x[..., keep], y[keep], sigma


def _bound_to(function: Function, x: Any, shape: tuple[int, ...] | None) -> Function:
    """For an xdata that is not one value for each point: SciPy passes any object through."""

    def bound(_: Any, *params: Any) -> Any:
        result = function(x.copy() if isinstance(x, np.ndarray) else x, *params)
        return np.ravel(result) if shape and len(shape) > 1 else result

    return bound


def _whitened(
    f: Function, jac: Function | None, y: Floats, covariance: Floats
) -> tuple[Function, Function | None, Floats]:
    from lsqcore._design.whitening import whitening_of

    if not (0 < covariance.diagonal().min() <= covariance.diagonal().max() < np.inf):
        raise ValueError("`sigma` must be positive definite, and its diagonal is not positive")
    roots = np.sqrt(covariance.diagonal())
    whitening = whitening_of(covariance, np.arange(len(y)), roots, "`sigma`")

    def whiten(values: Any) -> Any:
        values = np.asarray(values, float)
        values = np.broadcast_to(values, (len(y), *values.shape[1:]))
        return whitening.whiten(values.reshape(len(y), -1) / roots[:, None]).reshape(values.shape)

    def after(function: Function) -> Function:
        return lambda *arguments: whiten(function(*arguments))

    return after(f), jac and after(jac), whiten(y)


def _fit_robustly(
    fit: Callable[..., tuple[Record, Run]],
    residuals: Callable[[Floats], Floats],
    params: Floats,
    sigma: Data,
    robust: RobustLoss,
) -> tuple[tuple[Record, Run], float]:
    """SciPy's losses have a fixed scale, and their covariance weighs rows by the curvature."""
    sigma = 1 if sigma is None else sigma
    with np.errstate(all="ignore"):
        for _ in range(_MOST_REWEIGHTINGS):
            values = np.nan_to_num(np.ma.filled(residuals(params), 0))
            cost, slope, _ = robust.rho(values)
            record, _ = fit(params, sigma / np.sqrt(np.maximum(slope, 1e-200)))
            params, before = record.params, params
            if np.array_equal(params, before):
                sigma = sigma / np.sqrt(robust.curvatures(values))
                return fit(params, sigma, 0), math.sqrt(np.sum(cost))
    raise ConvergenceError("Optimal parameters not found: the robust weights did not settle")


def _covariance(record: Record, limits: Floats, norm: float | None) -> Floats:
    """inv(J'J), times the residual variance if the residuals' `norm` is given.

    As in SciPy, a parameter that ends on a bound still counts as free.
    """
    (scales, root, _), loose = record.factors(), None
    n_free = len(scales)
    if record.ending or 0 in root.diagonal().tolist():
        free = limits[0] < limits[1]
        parts, n_free = deficient_root(record, free), int(free.sum())
        root, loose = parts["root"], parts["undetermined"]
    dof = record.nobs - n_free
    if norm is None or dof > 0:
        noise = record.root_scale * (1 if norm is None else norm / math.sqrt(dof))
        rows = root.T * (scales * noise)
        covariance: Floats = rows.T.dot(rows)
        if not math.isnan(sum(covariance.diagonal().tolist())):
            if loose is not None and loose.any():
                warn_as_scipy(
                    "Covariance of the parameters could not be estimated for some of them"
                )
                covariance[loose] = covariance[:, loose] = np.inf
            return covariance
    warn_as_scipy("Covariance of the parameters could not be estimated")
    return np.full(root.shape, np.inf)
