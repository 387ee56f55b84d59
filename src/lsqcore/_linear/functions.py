"""fit, polyfit and polyfit2d."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from lsqcore._core.linear.table import plain_table
from lsqcore._inputs.schema import array_schema
from lsqcore._inputs.tables import Options, curve_data, surface_data
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._linear.models import Columns
from lsqcore._linear.polynomials import (
    PolynomialFit,
    SurfaceFit,
    curve_model,
    read_degree,
    surface_model,
)
from lsqcore._linear.problems import matrix_problem
from lsqcore._linear.solving import solve, solve_single
from lsqcore._results.fit import Fit
from lsqcore._types import Data, Missing

if TYPE_CHECKING:
    from lsqcore._linear.bases.base import Basis


@lru_cache(maxsize=64)
def _array_model(n_columns: int, intercept: bool) -> Columns:
    return Columns(array_schema(n_columns), bool(intercept))


def fit(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    basis: "Basis | None" = None,
    weights: Data = None,
    sigma: Data = None,
    missing: Missing = "raise",
    axis: int = 0,
) -> Fit:
    """Linear least squares: y ≈ coef[0] + X @ coef[1:].

    Args:
        X: (rows,) or (rows, columns): an array, a list or a data frame.
        y: One value for each row. More dimensions hold several series, with samples along `axis`.
        intercept: Whether to fit a constant term.
        weights: Relative weights, which multiply the squared residuals.
        sigma: Known standard deviations, instead of weights. Errors are then not rescaled.
        missing: Whether NaN, NaT and null raise an error or drop their row.
        axis: The axis of `y` that holds the samples.

    Collinear columns give the solution of least norm, and a `RankWarning`.
    """
    table = plain_table(X, y, weights, sigma, missing, 2) if basis is None else None
    if table is not None and axis == 0 and (width := table.n_inputs) <= LARGEST_TRIANGLE:
        columns = _array_model(width, intercept)
        return Fit._of(columns, solve_single(table, columns))
    data, model = matrix_problem(X, y, Options(weights, sigma, missing), intercept, basis, axis)
    return Fit._of(model, solve(data, model))


def polyfit(
    x: Data,
    y: Data,
    deg: int | Sequence[int],
    *,
    intercept: bool = True,
    weights: Data = None,
    sigma: Data = None,
    missing: Missing = "raise",
    axis: int = 0,
) -> PolynomialFit:
    """A polynomial in `x`, with `coef` from the lowest power to the highest.

    `deg` is the degree, or a list of the powers to use. The other arguments are as for `fit`.
    """
    table = plain_table(x, y, weights, sigma, missing, 1)
    model = curve_model(read_degree(deg), intercept)
    if table is not None and axis == 0:
        return PolynomialFit._of(model, solve_single(table, model))
    data = curve_data(x, y, Options(weights, sigma, missing), axis, model.centred)
    model = model.over(data.table.schema)
    return PolynomialFit._of(model, solve(data, model))


def polyfit2d(
    x: Data,
    y: Data,
    z: Data,
    deg: int | tuple[int, int],
    *,
    intercept: bool = True,
    weights: Data = None,
    sigma: Data = None,
    missing: Missing = "raise",
) -> SurfaceFit:
    """A polynomial surface z(x, y).

    `deg` is the total degree, or (dx, dy) for all products up to those powers. One-dimensional
    `x` and `y` with a two-dimensional `z` mean a grid, with z[j, i] at (x[i], y[j]). Otherwise
    the three broadcast together. The other arguments are as for `fit`.
    """
    model = surface_model(read_degree(deg), intercept)
    data = surface_data(x, y, z, Options(weights, sigma, missing), model.centred)
    model = model.over(data.table.schema)
    return SurfaceFit._of(model, solve(data, model))
