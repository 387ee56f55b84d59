"""fit, polyfit and polyfit2d."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack

from lsqcore._api.calls import fit_any
from lsqcore._api.gate import small_call
from lsqcore._design.models import LinearModel, Products
from lsqcore._design.polynomials import (
    PolynomialFit,
    SurfaceFit,
    curve_model,
    is_auto,
    read_degree,
    surface_model,
)
from lsqcore._design.problems import matrix_problem
from lsqcore._errors import SeparationError, UndeterminedError
from lsqcore._inputs.lazy import computed_if_small, is_lazy
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.sources import ComplexError
from lsqcore._inputs.tables import Dataset, Options, curve_data, surface_data
from lsqcore._layouts.layout import Layout, Single, run
from lsqcore._methods.method import Method
from lsqcore._methods.options import FitOptions, read_options, takes
from lsqcore._results.fit import Fit
from lsqcore._solve.solvers import LEAST_SQUARES
from lsqcore._types import Data

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis

F = TypeVar("F", bound=Fit)


@takes(FitOptions)
def fit(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    basis: "Basis | None" = None,
    axis: Axis = 0,
    **options: Unpack[FitOptions],
) -> Fit:
    """Linear least squares: y ≈ coef[0] + X @ coef[1:].

    Args:
        X: (rows,) or (rows, columns): an array, a list, a data frame or a sparse matrix.
        y: One value for each row. More dimensions hold several series, with samples along `axis`.
        intercept: Whether to fit a constant term.
        basis: Functions from `lsqcore.basis`, to fit in place of the columns of `X`.
        axis: The axis of `y` that holds the samples, or for an xarray its name.

    Returns:
        The `Fit`. Collinear columns give the solution of least norm, and a `RankWarning`.

    Raises:
        ValueError: For a value that is not finite, unequal lengths, or no usable rows.
        TypeError: For text, or anything else that is not numbers, times or categories.

    Examples:
        >>> fit([0, 1, 2], [1, 3, 5]).coef.round(9).tolist()
        [1.0, 2.0]
    """
    if basis is None and axis == 0 and (found := small_call(Fit, None, X, y, intercept, options)):
        return found
    rows, method = read_options("fit", options)
    if is_lazy(X, y, rows.weights, rows.sigma):
        if loaded := _loaded((X, y), options, method):
            (X, y), given = loaded
            return fit(X, y, intercept=intercept, basis=basis, axis=axis, **given)
        from lsqcore._layouts.lazy.calls import matrix_layout

        return run(matrix_layout(X, y, rows, intercept, basis, axis), method, Fit)
    problem = None
    with suppress(ComplexError):
        problem = matrix_problem(X, y, rows, intercept, basis, axis, by_codes=method.takes_codes)
    if problem is None:
        read = partial(matrix_problem, intercept=intercept, basis=basis, axis=axis)
        return fit_any(read, layout_of, (X, y), rows, method, Fit)
    try:
        return run(layout_of(*problem), method, Fit)
    except SeparationError:
        raise
    except UndeterminedError:
        from lsqcore._layouts.reduced import Reduced

        reduced = Reduced.of(*problem)
        if not (rows.absorbs or (reduced and reduced.has_collinear_powers())):
            raise
    problem = matrix_problem(X, y, rows, intercept, basis, axis, as_columns=True)
    return run(layout_of(*problem), method, Fit)


@takes(FitOptions)
def polyfit(
    x: Data,
    y: Data,
    deg: int | Sequence[int] | Literal["auto"],
    *,
    intercept: bool = True,
    max_degree: int | None = None,
    axis: Axis = 0,
    **options: Unpack[FitOptions],
) -> PolynomialFit:
    """A polynomial in `x`, with `coef` from the lowest power to the highest.

    Args:
        x: One value for each row.
        y: As for `fit`.
        deg: The degree; a list of the powers to use; or "auto", for the degree with the least
            leave-one-out error.
        intercept: Whether to fit a constant term.
        max_degree: The highest that "auto" tries.
        axis: The axis of `y` that holds the samples, or for an xarray its name.

    Returns:
        The fit. With "auto" it adds `degrees`, `train_error` and `validation_error`.

    Raises:
        ValueError: As for `fit`, and if the points do not determine the polynomial.

    Examples:
        >>> polyfit([0, 1, 2, 3], [1, 4, 9, 16], 2).coef.round(9).tolist()
        [1.0, 2.0, 1.0]
    """
    if (type(deg) is not int or max_degree is not None) and is_auto(deg, max_degree):
        rows, method = read_options("polyfit", options)
        data = curve_data(x, y, rows, axis, intercept)
        return _with_best_degree(PolynomialFit, data, curve_model, intercept, max_degree, method)
    model = curve_model(read_degree(deg), intercept)
    if axis == 0 and (found := small_call(PolynomialFit, model, x, y, intercept, options)):
        return found
    rows, method = read_options("polyfit", options)
    if is_lazy(x, y, rows.weights, rows.sigma):
        if loaded := _loaded((x, y), options, method):
            (x, y), given = loaded
            return polyfit(x, y, deg, intercept=intercept, axis=axis, **given)
        from lsqcore._layouts.lazy.calls import polynomial_layout

        return run(polynomial_layout(x, y, rows, model, axis), method, PolynomialFit)

    def read(x: Data, y: Data, rows: Options) -> tuple[Dataset, LinearModel]:
        data = curve_data(x, y, rows, axis, model.centred)
        return data, model.over(data.table.schema)

    return fit_any(read, layout_of, (x, y), rows, method, PolynomialFit)


@takes(FitOptions)
def polyfit2d(
    x: Data,
    y: Data,
    z: Data,
    deg: int | tuple[int, int] | Literal["auto"],
    *,
    intercept: bool = True,
    max_degree: int | None = None,
    **options: Unpack[FitOptions],
) -> SurfaceFit:
    """A polynomial surface z(x, y).

    One-dimensional `x` and `y` with a two-dimensional `z` mean a grid, with z[j, i] at
    (x[i], y[j]). Otherwise the three broadcast together.

    Args:
        x: The first coordinate.
        y: The second.
        z: The heights.
        deg: The total degree; (dx, dy), for all products up to those powers; or "auto".
        intercept: Whether to fit a constant term.
        max_degree: The highest total degree that "auto" tries.

    Returns:
        The fit, whose `powers` say which term each coefficient belongs to.

    Raises:
        ValueError: As for `fit`, and if the points do not determine the surface.

    Examples:
        >>> polyfit2d([0, 1], [0, 1], [[1, 3], [4, 6]], 1).coef.round(9).tolist()
        [1.0, 2.0, 3.0]
    """
    rows, method = read_options("polyfit2d", options)
    if is_auto(deg, max_degree):
        data = surface_data(x, y, z, rows, intercept)
        return _with_best_degree(SurfaceFit, data, surface_model, intercept, max_degree, method)
    model = surface_model(read_degree(deg), intercept)
    if is_lazy(x, y, z, rows.weights, rows.sigma):
        if loaded := _loaded((x, y, z), options, method):
            (x, y, z), given = loaded
            return polyfit2d(x, y, z, deg, intercept=intercept, **given)
        from lsqcore._layouts.lazy.calls import surface_layout

        return run(surface_layout(x, y, z, rows, model), method, SurfaceFit)

    def read(x: Data, y: Data, z: Data, rows: Options) -> tuple[Dataset, LinearModel]:
        data = surface_data(x, y, z, rows, model.centred)
        return data, model.over(data.table.schema)

    return fit_any(read, layout_of, (x, y, z), rows, method, SurfaceFit)


def _loaded(
    arguments: Sequence[Data], options: Mapping[str, Any], method: Method
) -> tuple[list[Data], dict[str, Any]] | None:
    """What blocks cannot do is refused at any size, so that a trial on a sample finds that out."""
    if method.measurement is not None or (method.absorbed is not None and method.is_robust):
        return None
    return computed_if_small(arguments, options, method.needs_rows)


def layout_of(data: Dataset, model: LinearModel, parts: int = 1) -> Layout:
    if not data.batch:
        return Single(data.table, model)
    from lsqcore._layouts.series import Series

    return Series(data, model)


def _with_best_degree(
    kind: type[F],
    data: Dataset,
    family: Callable[[int, bool], Products],
    intercept: bool,
    most: int | None,
    method: Method,
) -> F:
    from lsqcore._methods.degrees import select_degree

    if data.batch:
        raise ValueError(
            "deg='auto' takes one series at a time, since each would get its own number of "
            f"coefficients, and y has {' × '.join(map(str, data.batch))}"
        )
    if method.solver != LEAST_SQUARES:
        raise ValueError(
            "bounds and constraints are on the coefficients, and deg='auto' leaves open which "
            "there are: choose the degree first"
        )

    if method.measurement is not None:
        raise ValueError(
            "deg='auto' predicts each point from the others at its own x, as if that were exact "
            f"and its error independent. With {method.measurement.name}, compare degrees by chi2"
        )
    if method.absorbed is not None:
        raise ValueError(
            "deg='auto' needs each row's leverage, which absorbed effects do not give: choose the "
            "degree first"
        )

    def of_degree(degree: int) -> Products:
        return family(int(degree), intercept).over(data.table.schema)

    chosen = select_degree(data.table, of_degree, most, method)
    found = run(Single(data.table, of_degree(chosen.degree)), method, kind)
    return kind._of(found._model, found._solution.adding(**chosen.details()))
