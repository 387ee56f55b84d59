"""fit, polyfit and polyfit2d."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypeVar

from lsqcore._core.data.table import plain_table
from lsqcore._design.models import LinearModel, array_model
from lsqcore._design.polynomials import (
    PolynomialFit,
    SurfaceFit,
    curve_model,
    is_auto,
    read_degree,
    surface_model,
)
from lsqcore._design.problems import matrix_problem
from lsqcore._inputs.lazy import is_lazy
from lsqcore._inputs.sparse import sparse_source_of
from lsqcore._inputs.tables import (
    Dataset,
    Options,
    curve_data,
    matrix_data,
    plain_series_data,
    surface_data,
)
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._results.fit import Fit
from lsqcore._solve.plain import solve_each, solve_single
from lsqcore._types import Cov, Data, Loss, Missing

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis

F = TypeVar("F", bound=Fit)


def fit(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    basis: "Basis | None" = None,
    loss: Loss = "squared",
    bounds: tuple[Data, Data] | None = None,
    cov: Cov = "classic",
    weights: Data = None,
    sigma: Data = None,
    missing: Missing = "raise",
    axis: int = 0,
) -> Fit:
    """Linear least squares: y ≈ coef[0] + X @ coef[1:].

    Args:
        X: (rows,) or (rows, columns): an array, a list, a data frame or a sparse matrix.
        y: One value for each row. More dimensions hold several series, with samples along `axis`.
        intercept: Whether to fit a constant term.
        basis: Functions from `lsqcore.basis`, to fit in place of the columns of `X`.
        loss: "huber" limits the pull of outliers, and "tukey" ignores the far ones. These fits
            add `weights`, `scale`, `history`, `n_iter` and `converged`.
        bounds: (low, high), each a number or aligned with `coef`, intercept included.
        cov: "hc1" and "hc3" give errors that hold when the noise differs from row to row.
        weights: Relative weights, which multiply the squared residuals.
        sigma: Known standard deviations, instead of weights. Errors are then not rescaled.
        missing: Whether NaN, NaT and null raise an error or drop their row.
        axis: The axis of `y` that holds the samples.

    Collinear columns give the solution of least norm, and a `RankWarning`.
    """
    plain = loss == "squared" and cov == "classic" and bounds is None
    table = plain_table(X, y, weights, sigma, missing, 2, 1 + plain) if basis is None else None
    if table is not None and axis == 0 and (width := table.n_inputs) <= LARGEST_TRIANGLE:
        columns = array_model(width, bool(intercept))
        if not plain:
            table.schema = columns.schema
            return _finish(Fit, Dataset(table), columns, loss, cov, bounds)
        if y.ndim == 1:
            return Fit._of(columns, solve_single(table, columns))
        return Fit._of(*solve_each(plain_series_data(table), columns))
    options = Options(weights, sigma, missing, per_series=plain)
    if plain and is_lazy(X, y, weights, sigma):
        from lsqcore._layouts.chunked import fit_matrix

        return fit_matrix(X, y, options, intercept, basis, axis)
    if plain and basis is None:
        data, model = matrix_problem(X, y, options, intercept, axis=axis)
        if sparse_source_of(data.table):
            from lsqcore._solve.sparse import fit_sparse

            if (found := fit_sparse(data, model)) is not None:
                return found
        return Fit._of(*solve_each(data, model))
    from lsqcore._methods.estimates import estimate_matrix

    data = matrix_data(X, y, options, axis, centred=intercept)
    return estimate_matrix(data, intercept, basis, loss, cov, bounds)


def polyfit(
    x: Data,
    y: Data,
    deg: int | Sequence[int] | Literal["auto"],
    *,
    intercept: bool = True,
    loss: Loss = "squared",
    cov: Cov = "classic",
    max_degree: int | None = None,
    weights: Data = None,
    sigma: Data = None,
    missing: Missing = "raise",
    axis: int = 0,
) -> PolynomialFit:
    """A polynomial in `x`, with `coef` from the lowest power to the highest.

    `deg` is the degree, a list of the powers to use, or "auto" for the degree up to `max_degree`
    with the least leave-one-out error. Such a fit adds `degrees`, `train_error`,
    `validation_error` and `plot_degrees()`. The other arguments are as for `fit`.
    """
    if (type(deg) is not int or max_degree is not None) and is_auto(deg, max_degree):
        from lsqcore._methods.estimates import estimate_degree

        data = curve_data(x, y, Options(weights, sigma, missing), axis, intercept)
        return estimate_degree(PolynomialFit, data, curve_model, intercept, max_degree, loss, cov)
    plain = loss == "squared" and cov == "classic"
    table = plain_table(x, y, weights, sigma, missing, 1, 2) if plain else None
    model = curve_model(read_degree(deg), intercept)
    if table is not None and axis == 0:
        if y.ndim == 1:
            return PolynomialFit._of(model, solve_single(table, model))
        return PolynomialFit._of(*solve_each(plain_series_data(table), model))
    options = Options(weights, sigma, missing, per_series=plain)
    if plain and is_lazy(x, y, weights, sigma):
        from lsqcore._layouts.chunked import fit_curve

        return fit_curve(PolynomialFit, x, y, options, model, axis)
    data = curve_data(x, y, options, axis, model.centred)
    model = model.over(data.table.schema)
    return _finish(PolynomialFit, data, model, loss, cov)


def polyfit2d(
    x: Data,
    y: Data,
    z: Data,
    deg: int | tuple[int, int] | Literal["auto"],
    *,
    intercept: bool = True,
    loss: Loss = "squared",
    cov: Cov = "classic",
    max_degree: int | None = None,
    weights: Data = None,
    sigma: Data = None,
    missing: Missing = "raise",
) -> SurfaceFit:
    """A polynomial surface z(x, y).

    `deg` is the total degree, (dx, dy) for all products up to those powers, or "auto" as in
    `polyfit`. One-dimensional `x` and `y` with a two-dimensional `z` mean a grid, with z[j, i] at
    (x[i], y[j]). Otherwise the three broadcast together. The other arguments are as for `fit`.
    """
    if is_auto(deg, max_degree):
        from lsqcore._methods.estimates import estimate_degree

        data = surface_data(x, y, z, Options(weights, sigma, missing), intercept)
        return estimate_degree(SurfaceFit, data, surface_model, intercept, max_degree, loss, cov)
    model, options = surface_model(read_degree(deg), intercept), Options(weights, sigma, missing)
    if loss == "squared" and cov == "classic" and is_lazy(x, y, z, weights, sigma):
        from lsqcore._layouts.chunked import fit_surface

        return fit_surface(SurfaceFit, x, y, z, options, model)
    data = surface_data(x, y, z, options, model.centred)
    model = model.over(data.table.schema)
    return _finish(SurfaceFit, data, model, loss, cov)


def _finish(
    kind: type[F], data: Dataset, model: LinearModel, loss: Loss, cov: Cov, bounds: Data = None
) -> F:
    if loss == "squared" and cov == "classic" and bounds is None:
        return kind._of(*solve_each(data, model))
    from lsqcore._methods.estimates import estimate

    return estimate(kind, data, model, loss, cov, bounds)
