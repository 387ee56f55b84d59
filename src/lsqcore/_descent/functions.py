"""gradient_descent."""

from functools import partial
from typing import TYPE_CHECKING, Literal, Unpack

import numpy as np

from lsqcore._descent.polynomials import determined_factor
from lsqcore._descent.running import Settings, descend
from lsqcore._design.problems import matrix_problem
from lsqcore._inputs.numbers import read_finite
from lsqcore._inputs.pairing import Axis
from lsqcore._layouts.one_by_one import column_problem, fit_series
from lsqcore._methods.options import RowOptions, read_row_options, takes
from lsqcore._results.fit import Fit
from lsqcore._solve.stopping import read_count, read_number
from lsqcore._types import Data, Floats

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis

#: Each method's default batch size.
_METHODS = {"nesterov": None, "plain": None, "sgd": 1, "adam": 32}


@takes(RowOptions)
def gradient_descent(
    X: Data,
    y: Data,
    *,
    method: Literal["nesterov", "plain", "sgd", "adam"] = "nesterov",
    learning_rate: float | None = None,
    max_iter: int | None = None,
    tol: float = 1e-10,
    batch_size: int | None = None,
    standardize: bool = True,
    start: Data = None,
    seed: int | np.random.Generator | None = None,
    progress: bool = False,
    intercept: bool = True,
    basis: "Basis | None" = None,
    axis: Axis = 0,
    **options: Unpack[RowOptions],
) -> Fit:
    """Least squares by descent on the mean squared error, whose gradient is 2/n · Xᵀ(Xw − y).

    Args:
        X: As for `fit`, or a SciPy sparse matrix.
        y: One value for each row. More dimensions hold several series.
        method: "nesterov" (momentum, with restarts), "plain", "sgd" or "adam".
        learning_rate: The step size. By default it comes from the data.
        max_iter: The most steps, or epochs for "sgd" and "adam". Given this and a learning rate,
            those two run as in the textbook; otherwise they reduce their variance, and converge.
        tol: Stop once the fitted values are this near their final ones, relative to their spread,
            or to 1,000 times the noise if that is less. With 0 and a `max_iter`, take every step.
        batch_size: The rows in each step of "sgd" (1 by default) or "adam" (32).
        standardize: Whether to descend on centred columns of unit variance. The result is in the
            user's units either way.
        start: The first coefficients, laid out like `coef`. Zero by default.
        seed: For the shuffling of "sgd" and "adam".
        progress: Whether to show a tqdm bar.
        intercept: Whether to fit a constant term.
        basis: Functions from `lsqcore.basis`, to fit in place of the columns of `X`.
        axis: The axis of `y` that holds the samples, or for an xarray its name.

    Returns:
        A `Fit` without standard errors. Its `history` is the cost after each step.

    Raises:
        ConvergenceError: If the steps diverge, or the default `max_iter` runs out.
        ValueError: For a setting out of range, and for bad data as in `fit`.

    Examples:
        >>> gradient_descent([0, 1, 2], [1, 3, 5]).coef.round(6).tolist()
        [1.0, 2.0]
    """
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, _METHODS))}, not {method!r}")
    if batch_size is not None and _METHODS[method] is None:
        raise ValueError(f"method {method!r} uses every row; batch_size is for 'sgd' and 'adam'")
    rows = read_row_options("gradient_descent", options)
    data, model = column_problem(X, y, rows, intercept, basis, axis, penalised=False)
    settings = Settings(
        method,
        None if learning_rate is None else read_number(learning_rate, "learning_rate", False),
        None if max_iter is None else read_count(max_iter, "max_iter"),
        read_number(tol, "tol"),
        _METHODS[method] if batch_size is None else read_count(batch_size, "batch_size"),
        bool(standardize),
        None if start is None else _read_start(start, model.terms.n_terms),
        seed,
        bool(progress),
    )
    may_choose_terms = standardize and learning_rate is None and start is None and not data.batch
    if basis is not None and may_choose_terms and basis._has_powers:
        terms, polynomial = matrix_problem(X, y, rows, intercept, basis, axis)
        if not polynomial.may_be_collinear and (
            factor := determined_factor(terms.table, polynomial)
        ):
            return fit_series(partial(descend, settings=settings, factor=factor), terms, polynomial)
    return fit_series(partial(descend, settings=settings), data, model, together=False)


def _read_start(start: Data, n_terms: int) -> Floats:
    coef = np.atleast_1d(read_finite(start, "start"))
    if coef.shape != (n_terms,):
        raise ValueError(f"start must hold the {n_terms} coefficients, not have shape {coef.shape}")
    return coef
