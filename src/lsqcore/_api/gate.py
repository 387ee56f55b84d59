"""The one shortcut for small calls: plain arrays go straight to the core.

The engine gives the same fits, but its few microseconds would be most of a small one's time.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from math import inf
from typing import Any, TypeVar

import numpy as np

from lsqcore._core.data.table import Table, plain_table
from lsqcore._design.models import Columns, LinearModel, array_model
from lsqcore._inputs.columns import name_of
from lsqcore._inputs.frames import block_dtypes, is_pandas, plain_frame, plain_series
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.tables import plain_series_data
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._methods.options import ROW_OPTIONS
from lsqcore._results.details import Details
from lsqcore._results.fit import Fit
from lsqcore._results.solution import Solution
from lsqcore._solve.constant import centre_by_rows, centre_plain
from lsqcore._solve.factor import Factor
from lsqcore._solve.plain import Noise, noise_of, solve_single
from lsqcore._solve.solvers import Constrained
from lsqcore._types import Array, Data, Floats

F = TypeVar("F", bound=Fit)

_KNOWN = ROW_OPTIONS | {"bounds"}
_BOTH_ERRORS = {"sigma", "sigma_x"}
_NUMBERS = {int, float, type(None)}
#: If the shortcut for bounds declines, the rows are factored again. Up to here that costs little.
_MOST_BOUNDED_VALUES = 100_000


def small_call(
    kind: type[F],
    polynomial: LinearModel | None,
    X: Data,
    y: Data,
    intercept: bool,
    options: Mapping[str, Any],
) -> F | None:
    """The fit of a polynomial in `X`, or else of its columns. None leaves it to the engine."""
    if not options:
        weights, sigma, missing = None, None, "raise"
    elif _KNOWN.issuperset(options):
        weights, sigma = options.get("weights"), options.get("sigma")
        missing = options.get("missing", "raise")
    elif options.keys() == _BOTH_ERRORS and intercept and type(X) is np.ndarray and X.size < 5000:
        line = polynomial or array_model(1, True)
        orthogonal = line.has_intercept and _fit_plain_rows()(line, X, y, **options)
        return kind._of(line, orthogonal) if orthogonal else None
    else:
        return None
    columns = polynomial
    table = plain_table(X, y, weights, sigma, missing, 1 if polynomial else 2, 2)
    if table is None and not polynomial and (frame := _plain_frame(X, y, bool(intercept))):
        X, y, columns = frame
        if (table := plain_table(X, y, weights, sigma, missing, 2)) is not None:
            table.schema = columns.schema
    if table is None or (width := table.n_inputs) > LARGEST_TRIANGLE:
        return None
    columns = columns or array_model(width, bool(intercept))
    model: Any = columns
    if options and (bounds := options.get("bounds")) is not None:
        is_narrow = X.dtype.char in "ef"  # whose rank is judged by its own rounding
        if polynomial or is_narrow or (found := _in_box(table, model, y.ndim, bounds)) is None:
            return None
    elif y.ndim == 1:
        found = solve_single(table, model)
    else:
        model, found = _series()(plain_series_data(table), model).least_squares()
    if not (intercept or polynomial):
        is_bounded = options.get("bounds") is not None
        found = (centre_by_rows if is_bounded else centre_plain)(found, table, columns)
    if options:  # nothing else has seen this solution yet
        vars(found)["details"] = _given(len(y))
    return kind._of(model, found)


def _plain_frame(X: Data, y: Data, intercept: bool) -> tuple[Array, Array, Columns] | None:
    """For a pandas frame of plain numbers of one type, and a series that has its index."""
    if not (is_pandas(X, "DataFrame") and len(block_dtypes(X)) == 1):
        return None
    if not (is_pandas(y, "Series") and X.index.equals(y.index) and (plain := plain_frame(X))):
        return None
    (names, parts), values = plain, plain_series(y)
    if len(parts) > 1 or values is None:
        return None
    return parts[0], values, _frame_model(names, name_of(y, "y"), intercept)


@lru_cache(maxsize=16)
def _frame_model(names: tuple[str, ...], target: str, intercept: bool) -> Columns:
    return Columns(Schema(names, {}, by_name=True, target=target), intercept)


@lru_cache(maxsize=16)
def _given(n_rows: int) -> Details:
    return Details(n_rows=n_rows)


def _in_box(table: Table, model: LinearModel, y_dims: int, bounds: Any) -> Solution | None:
    """For one pair of numbers, as in a non-negative fit."""
    n, p = table.n_rows, model.terms.n_terms
    is_pair = type(bounds) is tuple and len(bounds) == 2 and {*map(type, bounds)} <= _NUMBERS
    if not (is_pair and y_dims == 1 and 0 < p <= n <= _MOST_BOUNDED_VALUES // p):
        return None
    low, high = -inf if bounds[0] is None else bounds[0], inf if bounds[1] is None else bounds[1]
    if not (
        -inf <= low < high <= inf and (found := _solve_in_box()(table, model.terms, low, high))
    ):
        return None
    coef, packed, is_held = found
    if is_held:
        return Solution.deferred(coef, _rest_of_box, packed, model, bounds, noise_of(table))
    plain = solve_single(table, model)  # which is refined
    return plain if low <= min(values := plain.coef.tolist()) and max(values) <= high else None


def _rest_of_box(
    coef: Floats, packed: Floats, model: LinearModel, bounds: Any, noise: Noise
) -> Solution:
    factor = Factor.of(packed, model.has_intercept)
    return Constrained(bounds, None).fit_factor(factor, model, noise, (), 0).settled()


# These load on first use, and an import statement costs a microsecond each time.
@cache
def _series() -> Any:
    from lsqcore._layouts.series import Series

    return Series


@cache
def _fit_plain_rows() -> Any:
    from lsqcore._methods.orthogonal import fit_plain_rows

    return fit_plain_rows


@cache
def _solve_in_box() -> Any:
    from lsqcore._core.batch.constrained import solve_in_box

    return solve_in_box
