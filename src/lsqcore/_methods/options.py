"""The options that the fitting calls share: their one declaration, and their reading."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypedDict, TypeVar

from lsqcore._core.robust.losses import loss_named
from lsqcore._inference.covariances import Covariance, read_covariance
from lsqcore._inputs.factors import RowLabels
from lsqcore._inputs.offsets import Offset
from lsqcore._inputs.tables import Options
from lsqcore._methods.measurement import Measurement
from lsqcore._methods.method import PLAIN, Method
from lsqcore._solve.solvers import read_solver
from lsqcore._types import Cov, Data, Family, Loss, Missing

C = TypeVar("C", bound=Callable[..., Any])


class RowOptions(TypedDict, total=False):
    """Which rows count, and how much."""

    weights: Data
    sigma: Data
    missing: Missing


class SolverOptions(TypedDict, total=False):
    """Those that need only the triangle, and so serve a stream too."""

    bounds: tuple[Data, Data] | Mapping[str, tuple[Data, Data]] | None
    constraints: tuple[Data, Data] | None


class TwoStageOptions(RowOptions, SolverOptions, total=False):
    """Those that leave the fit a projection of the rows."""

    cov: Cov
    clusters: Data
    lags: int | None
    absorb: Data


class FitOptions(TwoStageOptions, total=False):
    loss: Loss
    family: Family | None
    offset: Data
    sigma_x: Data
    noise_cov: Data


#: Each option's default, and its line in every docstring.
_DECLARED: dict[str, tuple[Any, str]] = {
    "weights": (None, "Relative weights, which multiply the squared residuals."),
    "sigma": (None, "Known standard deviations, instead of weights. Errors are not rescaled."),
    "sigma_x": (None, "Known standard deviations of x, beside `sigma`: an orthogonal fit."),
    "noise_cov": (None, "The known covariance matrix of y, dense or sparse, instead of `sigma`."),
    "missing": ("raise", 'Whether NaN, NaT and null "raise" an error or "drop" their row.'),
    "loss": ("squared", '"huber" limits the pull of outliers, and "tukey" ignores them.'),
    "family": (None, 'For counts "poisson", for shares "binomial", for positive sizes "gamma".'),
    "offset": (None, "A known part of a family's linear predictor, such as log(exposure)."),
    "bounds": (None, "(low, high): each a number, aligned with `coef`, or a dict by name."),
    "constraints": (None, "(C, d), for C @ coef == d. A row of C may be a dict by name."),
    "cov": (
        "classic",
        'Errors for uneven noise ("hc0" to "hc3"), or "cluster" or "hac" for dependent rows.',
    ),
    "clusters": (None, 'One or two columns of labels, for cov="cluster".'),
    "lags": (None, 'How many rows apart noise may be correlated, for cov="hac".'),
    "absorb": (None, "Columns of labels, whose effects are fitted in place of the intercept."),
}
_DEFAULTS = {name: default for name, (default, _) in _DECLARED.items()}
ROW_OPTIONS = RowOptions.__optional_keys__

_EVERY_ROW = Options(per_series=True)


def read_options(call: str, options: Mapping[str, Any]) -> tuple[Options, Method]:
    """The rules for the rows, and the method."""
    if not options:
        return _EVERY_ROW, PLAIN
    given = {**_DEFAULTS, **options}
    if len(given) > len(_DEFAULTS):
        unknown = next(name for name in options if name not in _DEFAULTS)
        raise TypeError(f"{call}() got an unexpected keyword argument {unknown!r}")
    rows = Options(given["weights"], given["sigma"], given["missing"], per_series=True)
    if options.keys() <= ROW_OPTIONS:
        return rows, PLAIN
    absorbed = None if given["absorb"] is None else RowLabels("absorb", given["absorb"])
    clusters = (
        None if given["clusters"] is None else RowLabels("clusters", given["clusters"], absorbed)
    )
    if absorbed or clusters:
        rows = rows._replace(labels=tuple(filter(None, (absorbed, clusters))))
    solver = read_solver(given["bounds"], given["constraints"], on_slopes=absorbed is not None)
    covariance = _read_errors(given["cov"], clusters, given["lags"])
    if absorbed and covariance.name in ("hc2", "hc3"):
        raise ValueError(
            f"cov={covariance.name!r} needs each row's leverage, which absorbed effects do not "
            "give: use 'hc1', or pass the labels as categorical columns of X"
        )
    method = Method(loss_named(given["loss"]), solver, covariance, absorbed)
    if given["family"] is not None or given["offset"] is not None:
        return _with_family(rows, method, given)
    if given["sigma_x"] is None and given["noise_cov"] is None:
        return rows, method
    return _with_measurement(rows, method, given["sigma_x"], given["noise_cov"])


def read_row_options(call: str, options: Mapping[str, Any]) -> Options:
    """For a call that takes no others."""
    for name in options.keys() - ROW_OPTIONS:
        raise TypeError(f"{call}() got an unexpected keyword argument {name!r}")
    return Options(**options)


def _with_family(rows: Options, method: Method, given: dict[str, Any]) -> tuple[Options, Method]:
    from lsqcore._core.robust.families import family_named

    if given["family"] is None:
        raise ValueError("offset goes with a family; in least squares, subtract it from y")
    family = family_named(given["family"])
    for name in "sigma", "sigma_x", "noise_cov", "loss":
        if given[name] is not None and not (name == "loss" and given[name] == "squared"):
            raise ValueError(
                f"a family sets the noise and the loss from the mean, so it cannot go with {name}"
            )
    offset = None if given["offset"] is None else Offset(given["offset"])
    if offset is not None:
        rows = rows._replace(labels=(*rows.labels, offset))
    return rows, method._replace(loss=family, offset=offset)


def _with_measurement(
    rows: Options, method: Method, sigma_x: Data, noise_cov: Data
) -> tuple[Options, Method]:
    if noise_cov is None:
        from lsqcore._inputs.errors import InputErrors
        from lsqcore._methods.orthogonal import Orthogonal

        measurement: Measurement = Orthogonal(InputErrors(sigma_x))
    else:
        from lsqcore._methods.correlated import read_noise_cov

        measurement = read_noise_cov(noise_cov, sigma_x, rows, method)
    rows = rows._replace(labels=(*rows.labels, measurement.errors))
    return rows, method._replace(measurement=measurement)


def _read_errors(cov: Any, clusters: RowLabels | None, lags: Any) -> Covariance:
    if (
        clusters is None
        and lags is None
        and not (isinstance(cov, str) and cov in ("cluster", "hac"))
    ):
        return read_covariance(cov)
    from lsqcore._inference.dependence import read_dependence

    return read_dependence(cov, clusters, lags)


def takes(options: type) -> Callable[[C], C]:
    """Spell a call's **options out in its signature and its docstring, for help and editors."""
    names = [name for name in _DECLARED if name in options.__annotations__]

    def spell_out(call: Any) -> Any:
        signature = inspect.signature(call)
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS[name])
            for name in names
        ]
        own = [*signature.parameters.values()][:-1]
        call.__signature__ = signature.replace(parameters=own + shared)
        lines = "".join(f"\n    {name}: {_DECLARED[name][1]}" for name in names)
        call.__doc__ = f"{inspect.getdoc(call)}\n\nKeyword Args:{lines}"
        return call

    return spell_out
