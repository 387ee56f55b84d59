"""Fits with a robust loss, bounds, sandwich errors or a chosen degree, in any combination."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.robust.losses import Loss, loss_named
from lsqcore._design.models import LinearModel, Products
from lsqcore._design.problems import model_of
from lsqcore._errors import ConvergenceError, muted
from lsqcore._inference.sandwich import with_sandwich
from lsqcore._inputs.sparse import LARGEST_DENSE, sparse_source_of
from lsqcore._inputs.tables import Dataset
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._methods.degrees import select_degree
from lsqcore._methods.robust import Reweighting, Solver
from lsqcore._results.fit import Fit
from lsqcore._solve.banded import solve_with_band
from lsqcore._solve.bounded import read_bounds, solve_bounded
from lsqcore._solve.plain import factorise, solve, solve_each, solve_single

F = TypeVar("F", bound=Fit)


def _check_one_series(data: Dataset, options: str) -> None:
    if data.batch:
        raise ValueError(
            f"{options} one series at a time, and y has {' × '.join(map(str, data.batch))}: "
            "pass a one-dimensional y"
        )


def _check_sparse_size(table: Table) -> None:
    """These fits work on a triangle, or on wide rows themselves. Either is dense."""
    n, p = table.n_rows, table.n_inputs
    if (n * p > LARGEST_DENSE if n <= p else p > LARGEST_TRIANGLE) and sparse_source_of(table):
        raise ValueError(
            f"loss, bounds and cov would need a dense matrix of {min(n, p):,} × {p:,} for this "
            "sparse X: use fewer columns, or a penalty"
        )


def estimate(
    kind: type[F], data: Dataset, model: LinearModel, loss: str, cov: str, bounds: Any = None
) -> F:
    chosen_loss = loss_named(loss)
    if cov not in ("classic", "hc1", "hc3"):
        raise ValueError(f"cov must be 'classic', 'hc1' or 'hc3', not {cov!r}")
    if chosen_loss == Loss.SQUARED and cov == "classic" and bounds is None:
        if data.batch:
            return kind._of(*solve_each(data, model))
        return kind._of(model, solve_with_band(data.table, model))
    _check_one_series(data, "loss, bounds and cov take")
    _check_sparse_size(data.table)
    solver: Solver = solve_single
    if bounds is not None:
        solver = partial(solve_bounded, read_bounds(bounds, model))
    table, robust = data.table, None
    if chosen_loss == Loss.SQUARED:
        found = (solve_with_band if bounds is None else solver)(table, model)
    else:
        robust = Reweighting(table, model, chosen_loss, solver)
        robust.warn_of_rank()
        found = robust.solution()
    if cov != "classic":
        found = with_sandwich(table, model, found, cov, robust)
    fit = kind._of(model, found)
    if robust is not None:
        fit._details.update(robust.details())
        if not robust.converged:
            raise ConvergenceError(f"the {loss} fit's weights did not settle", fit)
    return fit


def estimate_matrix(
    data: Dataset, intercept: bool, basis: Any, loss: str, cov: str, bounds: Any
) -> Fit:
    expanded, model = model_of(data, intercept, basis, as_columns=bounds is not None)
    may_lose = bounds is not None and basis is not None and basis._has_powers and not data.batch
    if may_lose and _loses_terms(*model_of(data, intercept, basis), (expanded, model)):
        raise ValueError(
            "bounds act on plain powers, and those of this X are too alike for float64: "
            "centre its columns, or lower the degree"
        )
    try:
        return estimate(Fit, expanded, model, loss, cov, bounds)
    except ValueError:
        # Among several columns, one with few values, such as a flag, makes its powers collinear.
        if model.may_be_collinear or (data.table.n_inputs == 1 and len(basis.parts) == 1):
            raise
        columns = model_of(data, intercept, basis, as_columns=True)
        is_determined = _rank(expanded.table, model) == model.terms.n_terms
        if is_determined or _loses_terms(expanded, model, columns):
            raise
    return estimate(Fit, *columns, loss, cov)


def _loses_terms(data: Dataset, model: LinearModel, powers: tuple[Dataset, LinearModel]) -> bool:
    """Whether plain powers have a lower rank than the polynomial."""
    if model.may_be_collinear:
        return False
    with muted():
        rank = np.max(solve(*powers).rank)
    return bool(rank < model.terms.n_terms and rank < _rank(data.table, model))


def _rank(table: Table, model: LinearModel) -> int:
    """The rank of a polynomial's terms, in the core's well-conditioned scaling."""
    if (factor := factorise(table, model)) is None:
        return model.terms.n_terms
    return int(np.linalg.matrix_rank(factor.r[:, : model.terms.n_terms], rtol=1e-11))


def estimate_degree(
    kind: type[F],
    data: Dataset,
    family: Callable[[int, bool], Products],
    intercept: bool,
    most: int | None,
    loss: str,
    cov: str,
) -> F:
    _check_one_series(data, "deg='auto' takes")

    def of_degree(degree: int) -> Products:
        return family(int(degree), intercept).over(data.table.schema)

    chosen = select_degree(data.table, of_degree, most, loss_named(loss))
    fit = estimate(kind, data, of_degree(chosen.degree), loss, cov)
    fit._details.update(chosen.details())
    return fit
