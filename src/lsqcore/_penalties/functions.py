"""ridge, lasso, elastic_net and bayesian_ridge."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack

from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._inputs.lazy import is_lazy
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.sparse import sparse_source_of
from lsqcore._inputs.tables import Dataset
from lsqcore._layouts.one_by_one import column_problem, fit_series
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._methods.options import RowOptions, read_row_options, takes
from lsqcore._penalties.factors import finish, penalise, ridge_of_many
from lsqcore._penalties.folds import choose_net
from lsqcore._penalties.net import Net
from lsqcore._penalties.powers import TrueRank, true_rank_of
from lsqcore._penalties.results import Context, read_alphas
from lsqcore._penalties.ridge import choose_ridge
from lsqcore._penalties.splits import FoldsOption, read_folds
from lsqcore._results.fit import Fit
from lsqcore._solve.centred import (
    Centred,
    centre,
    factor_of,
    from_factor,
    from_rows,
    is_better_dense,
    made_dense,
    rows_in_use,
)
from lsqcore._solve.many_targets import project_in_lanes
from lsqcore._solve.plain import noise_of
from lsqcore._solve.stopping import read_count, read_number
from lsqcore._types import Data, Floats

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis

Numbers: TypeAlias = Sequence[float] | Floats
Alpha: TypeAlias = float | Numbers | Literal["cv"]

_MANY_COLUMNS = 150


@takes(RowOptions)
def ridge(
    X: Data,
    y: Data,
    alpha: Alpha,
    *,
    alphas: Numbers | None = None,
    intercept: bool = True,
    basis: "Basis | None" = None,
    axis: Axis = 0,
    **options: Unpack[RowOptions],
) -> Fit:
    """Shrinks the slopes, by minimising sum(weights * residuals²) + alpha * sum(slopes²).

    Args:
        X: As for `fit`, or a SciPy sparse matrix.
        y: One value for each row. More dimensions hold several series.
        alpha: A number; a sequence, which gives a path on the leading axis of the result; or
            "cv", which chooses by exact leave-one-out error.
        alphas: The candidates for "cv". By default they span the data's singular values.
        intercept: Whether to fit a constant term, which is not penalised.
        basis: Functions from `lsqcore.basis`, to fit in place of the columns of `X`.
        axis: The axis of `y` that holds the samples, or for an xarray its name.

    Returns:
        A `Fit` with `alpha`, and without standard errors. "cv" adds `cv_alphas` and `cv_errors`.

    Raises:
        ValueError: For a negative alpha, and for bad data as in `fit`.

    Examples:
        >>> ridge([-1, 0, 1], [3, 5, 7], 2).coef.round(9).tolist()
        [5.0, 1.0]
    """
    given, candidates = _read_choice(alpha, alphas)

    def solve(data: Dataset, model: LinearModel) -> Fit:
        table, context = data.table, context_of(data, model, true_rank)
        if given is not None and given.ndim == 0 and (many := project_in_lanes(table, model)):
            return ridge_of_many(many, context, given)
        if given is not None:
            return penalise(centre(table, model), context, given, None)
        problem = held_out_problem(table, model)
        found = choose_ridge(problem, lambda visit: visit(table, model), candidates)
        return finish(problem, found, context, None)

    rows = read_row_options("ridge", options)
    true_rank = true_rank_of(X, y, rows, intercept, basis, axis)
    if is_lazy(X, y, rows.weights, rows.sigma):
        from lsqcore._penalties.lazy import penalise_lazily

        return penalise_lazily((X, y, rows, intercept, basis, axis), given, candidates)
    return fit_series(solve, *column_problem(X, y, rows, intercept, basis, axis))


@takes(RowOptions)
def lasso(
    X: Data,
    y: Data,
    alpha: Alpha,
    *,
    alphas: Numbers | None = None,
    folds: FoldsOption = 5,
    tol: float = 1e-6,
    max_iter: int | None = None,
    intercept: bool = True,
    basis: "Basis | None" = None,
    axis: Axis = 0,
    **options: Unpack[RowOptions],
) -> Fit:
    """Sets weak slopes to zero, by minimising mean(residuals²) / 2 + alpha * sum(|slopes|).

    This is `elastic_net` with l1_ratio=1. `X`, `y`, `alpha`, `alphas`, `folds`, `tol`, `max_iter`,
    `intercept`, `basis` and `axis` are as there, and so are the result and the errors.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(100, 4))
        >>> np.flatnonzero(lasso(X, 3 * X[:, 2], 0.1).coef[1:]).tolist()
        [2]
    """
    read_row_options("lasso", options)  # so that an error names this call
    return elastic_net(
        X,
        y,
        alpha,
        l1_ratio=1.0,
        alphas=alphas,
        folds=folds,
        tol=tol,
        max_iter=max_iter,
        intercept=intercept,
        basis=basis,
        axis=axis,
        **options,
    )


@takes(RowOptions)
def elastic_net(
    X: Data,
    y: Data,
    alpha: Alpha,
    *,
    l1_ratio: float = 0.5,
    alphas: Numbers | None = None,
    folds: FoldsOption = 5,
    tol: float = 1e-6,
    max_iter: int | None = None,
    intercept: bool = True,
    basis: "Basis | None" = None,
    axis: Axis = 0,
    **options: Unpack[RowOptions],
) -> Fit:
    """Minimises mean(residuals²) / 2 + alpha * sum(l1_ratio * |c| + (1 - l1_ratio) * c² / 2).

    Here c are the slopes, and the mean is weighted.

    Args:
        X: As for `fit`, or a SciPy sparse matrix.
        y: One value for each row. More dimensions hold several series.
        alpha: A number; a sequence, which gives a path on the leading axis of the result; or
            "cv", which chooses by the error on held-out folds.
        l1_ratio: The lasso's share of the penalty, from 0 to 1.
        alphas: The candidates for "cv". By default 100, from the least alpha that zeroes every
            slope down to a thousandth of it, and then smaller ones while the error can fall.
        folds: For "cv": how many folds to deal the rows out to; or a scikit-learn splitter, or
            pairs of training and test rows.
        tol: The duality gap to stop at, as a share of the objective.
        max_iter: The most sweeps of coordinate descent for each alpha.
        intercept: Whether to fit a constant term, which is not penalised.
        basis: Functions from `lsqcore.basis`, to fit in place of the columns of `X`.
        axis: The axis of `y` that holds the samples, or for an xarray its name.

    Returns:
        A `Fit` with `alpha`, `n_iter` and `converged`, and without standard errors. "cv" adds
        `cv_alphas` and `cv_errors`.

    Raises:
        ValueError: For a setting out of range, and for bad data as in `fit`.
        ConvergenceError: If the default `max_iter` runs out. Your own gives a warning.

    Examples:
        >>> elastic_net([-1, -1, 1, 1], [3, 3, 7, 7], 1).coef.round(6).tolist()
        [5.0, 1.0]
    """
    given, candidates = _read_choice(alpha, alphas)
    net, splits = read_net(l1_ratio, tol, max_iter), read_folds(folds, X, y)

    def solve(data: Dataset, model: LinearModel) -> Fit:
        if given is not None:
            problem = net_problem(data.table, model, given, net)
            return penalise(problem, context_of(data, model, true_rank), given, net)
        problem, found = choose_net(data.table, model, net, splits, candidates)
        return finish(problem, found, context_of(data, model, true_rank), net)

    rows = read_row_options("elastic_net", options)
    true_rank = true_rank_of(X, y, rows, intercept, basis, axis)
    if is_lazy(X, y, rows.weights, rows.sigma):
        from lsqcore._penalties.lazy import penalise_lazily

        return penalise_lazily((X, y, rows, intercept, basis, axis), given, candidates, net, splits)
    return fit_series(solve, *column_problem(X, y, rows, intercept, basis, axis))


@takes(RowOptions)
def bayesian_ridge(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    basis: "Basis | None" = None,
    axis: Axis = 0,
    **options: Unpack[RowOptions],
) -> Fit:
    """The ridge whose alpha and noise make the data most probable.

    Args:
        X: As for `fit`, or a SciPy sparse matrix.
        y: One value for each row. More dimensions hold several series.
        intercept: Whether to fit a constant term, which is not penalised.
        basis: Functions from `lsqcore.basis`, to fit in place of the columns of `X`.
        axis: The axis of `y` that holds the samples, or for an xarray its name.

    Returns:
        A `Fit` with `alpha`, whose `cov`, `stderr`, `conf_int` and `interval` are the posterior's.

    Raises:
        ValueError: For more than 10,000 columns, and for bad data as in `fit`.

    Examples:
        >>> low, high = bayesian_ridge([0, 1, 2, 3, 4], [1.1, 2.9, 5.2, 6.8, 9]).conf_int()[1]
        >>> bool(low < 2 < high)
        True
    """
    rows = read_row_options("bayesian_ridge", options)
    true_rank = true_rank_of(X, y, rows, intercept, basis, axis)

    def solve(data: Dataset, model: LinearModel) -> Fit:
        from lsqcore._penalties.bayes import solve_bayes

        return solve_bayes(posterior_problem(data.table, model), context_of(data, model, true_rank))

    problem = column_problem(X, y, rows, intercept, basis, axis)
    return fit_series(solve, *problem, together=False)


def read_net(l1_ratio: float, tol: float, max_iter: int | None) -> Net:
    if read_number(l1_ratio, "l1_ratio") > 1:
        raise ValueError(f"l1_ratio must lie between 0 and 1, not {l1_ratio}")
    most = None if max_iter is None else read_count(max_iter, "max_iter")
    return Net(float(l1_ratio), read_number(tol, "tol"), most)


def _read_choice(alpha: Any, alphas: Any) -> tuple[Floats | None, Floats | None]:
    """The alphas to fit, or else any candidates to choose from."""
    if isinstance(alpha, str) and alpha == "cv":
        return None, None if alphas is None else read_alphas(alphas, "alphas").reshape(-1)
    if alphas is not None:
        raise ValueError("alphas are the candidates for alpha='cv'; pass a path as alpha itself")
    return read_alphas(alpha), None


def context_of(data: Dataset, model: LinearModel, true_rank: TrueRank | None) -> Context:
    return Context(model, noise_of(data.table), data.batch, data.axis, true_rank)


def net_problem(table: Table, model: LinearModel, alphas: Floats, net: Net) -> Centred:
    """Nearly square data has a triangle that costs more than the few sweeps it would shorten."""
    n, p = table.n_rows, table.n_inputs
    is_one_lasso = alphas.size == 1 and alphas.item() * net.l1_ratio > 0
    if is_one_lasso and p >= _MANY_COLUMNS and 0 < n <= 3 * p:
        return from_rows(table, model, rows_in_use(table))
    return centre(table, model)


def held_out_problem(table: Table, model: LinearModel) -> Centred:
    return _with_spectrum(table, model, min(table.n_rows, table.n_inputs), "alpha='cv'")


def posterior_problem(table: Table, model: LinearModel) -> Centred:
    return _with_spectrum(table, model, table.n_inputs, "a posterior covariance")


def _with_spectrum(table: Table, model: LinearModel, side: int, purpose: str) -> Centred:
    """The problem, in a form whose singular values take a square matrix of this side."""
    if side > LARGEST_TRIANGLE:
        raise ValueError(
            f"{purpose} needs a square matrix of side {side:,}, past the limit of "
            f"{LARGEST_TRIANGLE:,}; use ridge with a given alpha"
        )
    if side == table.n_inputs and sparse_source_of(table):
        return from_factor(factor_of(table, model))
    problem = centre(table, model)
    return made_dense(problem) if is_better_dense(problem) else problem
