"""`least_squares`."""

import inspect
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.nonlinear.driver import Ending
from lsqcore._core.robust.losses import Loss
from lsqcore._errors import warn
from lsqcore._nonlinear.assembly import explain
from lsqcore._nonlinear.calling import as_numbers
from lsqcore._nonlinear.parameters import MOST_PARAMETERS, read_numbers
from lsqcore._nonlinear.records import N_NUMBERS
from lsqcore._nonlinear.residuals import of_vector, pose
from lsqcore._nonlinear.settings import TOLERANCE, Settings, default_steps
from lsqcore._nonlinear.signatures import Function
from lsqcore._nonlinear.solving import solve
from lsqcore._solve.stopping import read_number
from lsqcore._types import Data, Floats
from lsqcore.optimize._losses import RobustLoss, read_loss, warn_as_scipy

_UNBOUNDED = (-np.inf, np.inf)
_SCIPYS_TOLERANCE = 1e-8
_EPS = float(np.finfo(float).eps)
_MESSAGES = {
    -2: "The callback stopped the search.",
    0: "The limit on function evaluations was reached.",
    1: "The gradient is within `gtol` of zero.",
    2: "The cost fell by less than `ftol` of itself.",
    3: "The next step would not change the parameters.",
}


class _Found(NamedTuple):
    x: Floats
    status: int
    nfev: int
    njev: int
    #: That of the plain residuals, if it is at hand.
    jacobian: Any = None
    message: str | None = None


class _Function:
    """The user's. The search's first call and its last are of use outside it too."""

    def __init__(self, function: Function, arguments: Any, keywords: Any) -> None:
        self.function, self.arguments, self.keywords = function, arguments, keywords
        #: Points and their values: the latest, and one that may stand in for the next call.
        self.last: tuple[Any, Any] = None, None
        self.spare: tuple[Any, Any] = None, None

    def __call__(self, x: Any) -> Any:
        point = x.tobytes() if type(x) is np.ndarray else None
        (known, values), self.spare = self.spare, (None, None)
        if point is None or point != known:
            values = self.function(x, *self.arguments, **self.keywords)
        self.last = point, point and values  # a trace must leave no symbol here
        return values


def least_squares(
    fun: Function,
    x0: Data,
    jac: Function | str = "2-point",
    bounds: Any = _UNBOUNDED,
    method: str = "trf",
    ftol: float | None = _SCIPYS_TOLERANCE,
    xtol: float | None = _SCIPYS_TOLERANCE,
    gtol: float | None = _SCIPYS_TOLERANCE,
    x_scale: Any = None,
    loss: Any = "linear",
    f_scale: float = 1.0,
    diff_step: Data = None,
    tr_solver: str | None = None,
    tr_options: Any = None,
    jac_sparsity: Data = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Any = (),
    kwargs: Any = None,
    callback: Function | None = None,
    workers: Any = None,
) -> Any:
    """A drop-in for `scipy.optimize.least_squares`: minimises half the sum of squares of fun(x).

    A dense problem runs the solver of `lsqcore.fit_residuals`. A sparse Jacobian, `jac_sparsity`,
    a `callback` or more than 2,000 parameters take damped steps on SciPy's solvers instead.

    Args:
        fun: fun(x, *args, **kwargs) gives a vector of residuals.
        x0: The first guess.
        jac: Called like `fun`, it gives a matrix, a sparse one or a `LinearOperator`. With any
            of SciPy's strings, `fun` is traced if it can be, and differenced if not.
        bounds: (low, high), or SciPy's `Bounds`.
        method: "trf", "dogbox" or "lm". They differ only in the options that they refuse.
        ftol: The tolerance for the cost, as `xtol` is for the step and `gtol` for the gradient.
            A dense problem takes the least of the three.
        loss: "linear", "soft_l1", "huber", "cauchy", "arctan" or a function, as in SciPy.
        f_scale: The residual at which a robust loss sets in.
        diff_step: The relative step of the differences on the sparse route.
        jac_sparsity: Where the Jacobian can be other than zero.
        max_nfev: The most points to try, not counting those for differences.
        verbose: Above 0, prints one line at the end.
        callback: Gets x after each step, or an `intermediate_result` if it takes just that. It may
            raise `StopIteration`.
        x_scale: Has no effect, and nor have `tr_solver`, `tr_options` and `workers`.

    Returns:
        SciPy's `OptimizeResult`.

    Raises:
        ValueError: Where SciPy does, as for a start outside the bounds.

    Examples:
        >>> least_squares(lambda p: [10 * (p[1] - p[0] ** 2), 1 - p[0]], [-1.2, 1]).x.round(6)
        array([1., 1.])
    """
    _check_choices(fun, jac, callback, method, tr_solver, verbose)
    if max_nfev is not None and not (isinstance(max_nfev, Real) and max_nfev > 0):
        raise ValueError(f"max_nfev must be None or positive, not {max_nfev!r}")
    robust, tolerances = read_loss(loss, f_scale), _read_tolerances(method, ftol, xtol, gtol)
    start = _read_start(x0)
    box = _read_bounds(bounds, start)
    if x_scale is not None:
        _check_scale(x_scale, len(start))
    keywords = kwargs or {}
    residuals = _Function(fun, args, keywords)

    def jacobian(x: Floats) -> Any:
        found = jac(x, *args, **keywords)  # type: ignore[operator]
        found = (
            found if hasattr(found, "matvec") or hasattr(found, "tocsr") else np.atleast_2d(found)
        )
        if found.shape != (len(first), len(start)):
            raise ValueError(f"jac must return shape {(len(first), len(start))}, not {found.shape}")
        return found

    first = _evaluate(residuals, start)
    if not np.isfinite(first).all():
        raise ValueError("Residuals are not finite in the initial point.")
    slopes = jacobian(start.copy()) if callable(jac) else None
    is_sparse = jac_sparsity is not None if slopes is None else not isinstance(slopes, np.ndarray)
    if method == "lm":
        _check_for_lm(robust, box, len(first), is_sparse, callback)
        callback = None
    if is_sparse and tr_solver == "exact":
        raise ValueError("tr_solver='exact' works only with dense Jacobians")
    if hasattr(slopes, "matvec") and isinstance(x_scale, str):
        raise ValueError("x_scale='jac' cannot be used when jac returns a LinearOperator")
    given = None if slopes is None else jacobian
    residuals.spare = start.tobytes(), first
    if is_sparse or callback is not None or len(start) > MOST_PARAMETERS:
        pattern = None if callable(jac) else jac_sparsity
        found = _by_sparse_steps(
            residuals,
            given,
            pattern,
            start,
            first,
            box,
            robust,
            tolerances,
            max_nfev,
            callback,
            diff_step,
        )
    else:
        found = _by_dense_steps(residuals, given, start, first, box, robust, tolerances, max_nfev)
    residuals.spare = residuals.last
    result = _result(found, _evaluate(residuals, found.x), box, robust)
    if result.success and found.message is None and result.optimality < tolerances[2]:
        result.status, result.message = 1, _MESSAGES[1]
    if method == "lm" and slopes is None:
        result.njev = None
    if verbose:
        print(f"{result.message} Evaluations {result.nfev}, cost {result.cost:.4e}.")
    return result


def _is_among(value: Any, *choices: Any) -> bool:
    return not getattr(value, "shape", ()) and value in choices


def _check_choices(
    fun: Any, jac: Any, callback: Any, method: Any, tr_solver: Any, verbose: Any
) -> None:
    if not callable(fun):
        raise TypeError(f"fun must be a function, not {fun!r}")
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback must be a function or None, not {callback!r}")
    if not _is_among(method, "trf", "dogbox", "lm"):
        raise ValueError(f"method must be 'trf', 'dogbox' or 'lm', not {method!r}")
    if not callable(jac) and not _is_among(jac, "2-point", "3-point", "cs"):
        raise ValueError(f"jac must be a function, '2-point', '3-point' or 'cs', not {jac!r}")
    if not _is_among(tr_solver, None, "exact", "lsmr"):
        raise ValueError(f"tr_solver must be None, 'exact' or 'lsmr', not {tr_solver!r}")
    if not _is_among(verbose, 0, 1, 2):
        raise ValueError(f"verbose must be 0, 1 or 2, not {verbose!r}")


def _check_for_lm(robust: Any, box: Floats, m: int, is_sparse: bool, callback: Any) -> None:
    if robust is not None or is_sparse or np.isfinite(box).any():
        raise ValueError("method 'lm' takes no loss, bounds or sparse Jacobian; use 'trf'")
    if m < box.shape[1]:
        raise ValueError("method 'lm' needs at least as many residuals as variables")
    if callback is not None:
        warn("Callback function specified, but not supported with `lm` method.", UserWarning)


def _check_scale(x_scale: Any, n: int) -> None:
    if isinstance(x_scale, str) and x_scale == "jac":
        return
    scale = np.asarray(x_scale)
    if scale.dtype.kind not in "iuf" or scale.shape not in ((), (n,)) or not (scale > 0).all():
        raise ValueError("x_scale must be 'jac', or positive numbers like x0")


def _read_tolerances(method: str, *given: Any) -> list[float]:
    if all(value is _SCIPYS_TOLERANCE for value in given):
        return list(given)
    names = "ftol", "xtol", "gtol"
    found = [0 if v is None else read_number(v, name) for name, v in zip(names, given, strict=True)]
    if (min if method == "lm" else max)(found) < _EPS:
        which = "all" if method == "lm" else "at least one"
        raise ValueError(f"{which} of ftol, xtol and gtol must be above the machine epsilon")
    return found


def _read_start(x0: Data) -> Floats:
    try:
        start = np.array(read_numbers(x0, "x0"), ndmin=1)
    except TypeError as error:
        raise ValueError(str(error)) from None
    if start.ndim > 1 or not start.size or not np.isfinite(start).all():
        raise ValueError(f"x0 must be a vector of finite numbers, and has shape {start.shape}")
    return start


def _read_bounds(bounds: Any, start: Floats) -> Floats:
    box = np.empty((2, len(start)))
    box[0], box[1] = _UNBOUNDED
    if bounds is _UNBOUNDED:
        return box
    is_object = hasattr(bounds, "lb")
    sides = (bounds.lb, bounds.ub) if is_object else bounds
    if not (np.iterable(sides) and len(sides) == 2):  # type: ignore[arg-type]
        raise ValueError("bounds must be a pair (low, high)")
    for row, side in zip(box, sides, strict=True):
        values = read_numbers(side, "bounds")
        if values.shape not in ((), start.shape, (1,) * is_object):
            raise ValueError(f"bounds has shape {values.shape}, and x0 {start.shape}")
        row[:] = values
    if not (box[0] < box[1]).all():
        raise ValueError("each lower bound must be strictly less than its upper bound")
    if (start < box[0]).any() or (start > box[1]).any():
        raise ValueError("Initial guess is outside of provided bounds")
    return box


def _evaluate(residuals: Function, x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        values = np.array(as_numbers(residuals(x.copy()), "fun"), ndmin=1)
    if values.ndim > 1:
        raise ValueError(f"fun must return at most a vector, not shape {values.shape}")
    return values


def _shrunk(
    residuals: Function, jacobian: Function | None, robust: RobustLoss | None
) -> tuple[Function, Function | None]:
    """Residuals whose squares are the loss, and their Jacobian."""
    if robust is None:
        return residuals, jacobian

    def values(x: Any) -> Any:
        found = residuals(x)
        found = _evaluate(lambda _: found, x) if type(x) is np.ndarray else found
        return found * robust.shrinkage(found)

    def slopes(x: Floats) -> Any:
        found = _evaluate(residuals, x)
        return _rows_times(jacobian(x), robust.rho(found)[1] / robust.shrinkage(found))  # type: ignore[misc]

    return values, jacobian and slopes


def _rows_times(matrix: Any, factors: Floats) -> Any:
    if isinstance(matrix, np.ndarray):
        return matrix * factors[:, None]
    from scipy import sparse
    from scipy.sparse.linalg import aslinearoperator

    diagonal = sparse.diags_array(factors)
    return (aslinearoperator(diagonal) if hasattr(matrix, "matvec") else diagonal) @ matrix


def _by_dense_steps(
    residuals: Function,
    jacobian: Function | None,
    start: Floats,
    first: Floats,
    box: Floats,
    robust: RobustLoss | None,
    tolerances: list[float],
    max_nfev: int | None,
) -> _Found:
    tolerance = min(min(value, 0.1) for value in tolerances if value)
    steps = default_steps(len(start)) if max_nfev is None else int(min(max_nfev, 2**31)) - 1
    settings = Settings(
        start, box, Loss.SQUARED, tolerance * (TOLERANCE / _SCIPYS_TOLERANCE), steps
    )
    values, slopes = _shrunk(residuals, jacobian, robust)
    curves = pose(first).curves
    run = solve(of_vector(values), slopes and of_vector(slopes), curves, settings)
    ending, n_steps = map(int, run.records[0, :2].tolist())
    x, engine = run.records[0, N_NUMBERS : N_NUMBERS + len(start)].copy(), run.engine
    status, message = 0 if ending == Ending.OUT_OF_STEPS else 3, None
    if status and ending > Ending.UNDETERMINED:
        warn_as_scipy(message := explain(ending, settings, jacobian is not None))
    if jacobian is not None:
        return _Found(x, status, n_steps + 1, n_steps + 1, jacobian(x.copy()), message)
    if robust is not None:
        standing = settings._replace(start=x, most_steps=0)
        engine = solve(of_vector(residuals), None, curves, standing).engine
    with np.errstate(all="ignore"):
        columns = engine.evaluate(x[None], slice(None), box)[0, 1:]
    return _Found(x, status, n_steps + 1, n_steps + 1, columns.T, message)


def _by_sparse_steps(
    residuals: _Function,
    jacobian: Function | None,
    pattern: Data,
    start: Floats,
    first: Floats,
    box: Floats,
    robust: RobustLoss | None,
    tolerances: list[float],
    max_nfev: int | None,
    callback: Function | None,
    diff_step: Data,
) -> _Found:
    from scipy.optimize import OptimizeResult

    from lsqcore._nonlinear.differences import Differences
    from lsqcore._nonlinear.large import minimise

    def plain(x: Floats) -> Floats:
        return _evaluate(residuals, x)

    def watch(x: Floats, n_steps: int, n_calls: int) -> None:
        assert callback is not None
        if set(inspect.signature(callback).parameters) != {"intermediate_result"}:
            callback(x.copy())
            return
        values = plain(x)
        state = {"x": x.copy(), "fun": values, "nit": n_steps, "nfev": n_calls}
        callback(intermediate_result=OptimizeResult(state, cost=_cost(values, robust)))

    differences = None if jacobian else Differences(plain, pattern, first, box, diff_step)

    def slopes(x: Floats) -> Any:
        residuals.spare = residuals.last  # differences begin with the values just found
        return (jacobian or differences)(x)  # type: ignore[misc]

    values, shrunk = _shrunk(plain, slopes, robust)
    assert shrunk is not None
    most_calls = max_nfev or default_steps(len(start))
    with np.errstate(all="ignore"):
        x, status, nfev, njev, last = minimise(
            values,
            shrunk,
            start,
            box,
            tolerances,
            most_calls,
            callback and watch,
            robust is not None,
        )
        is_at_hand = last is not None and robust is None and jacobian is None
        return _Found(x, status, nfev, njev, last if is_at_hand else slopes(x.copy()))


def _cost(values: Floats, robust: RobustLoss | None) -> float:
    return 0.5 * float((values * values if robust is None else robust.rho(values)[0]).sum())


def _result(found: _Found, values: Floats, box: Floats, robust: RobustLoss | None) -> Any:
    from scipy.optimize import OptimizeResult

    x, jacobian, values = found.x, found.jacobian, values.astype(float, copy=False)
    with np.errstate(all="ignore"):
        cost = _cost(values, robust)
        gradient = jacobian.T @ (values if robust is None else values * robust.rho(values)[1])
        if robust is not None:
            jacobian = _rows_times(jacobian, np.sqrt(robust.curvatures(values)))
    room = np.where(gradient < 0, box[1] - x, x - box[0])
    return OptimizeResult(
        message=found.message or _MESSAGES[found.status],
        success=found.status > 0,
        status=found.status,
        fun=values,
        x=x,
        cost=cost,
        jac=jacobian,
        grad=gradient,
        optimality=np.abs(gradient * np.where(room < np.inf, room, 1)).max(),
        active_mask=(x >= box[1]).astype(int) - (x <= box[0]),
        nfev=found.nfev,
        njev=found.njev,
    )
