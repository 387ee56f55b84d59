"""fit_rolling"""

import operator
from typing import TYPE_CHECKING, Any

from lsqcore._core.batch.members import Members
from lsqcore._core.batch.windows import fit_windows
from lsqcore._errors import Status
from lsqcore._inputs.rows import check_values
from lsqcore._inputs.tables import Options
from lsqcore._layouts.dealing import explain_bad_value, read_rows
from lsqcore._layouts.members import (
    MemberModel,
    collect,
    is_of_columns,
    new_batch,
    solve_pending,
)
from lsqcore._limits import MOST_ROWS_REFITTED
from lsqcore._results.fit import Fit
from lsqcore._types import Data, Missing

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis

#: Hard windows up to this length are refitted alone. Longer ones would cost their length each.
_LONGEST_REFIT = 256


def fit_rolling(
    X: Data,
    y: Data,
    window: int | None,
    *,
    min_rows: int | None = None,
    intercept: bool = True,
    basis: "Basis | None" = None,
    weights: Data = None,
    sigma: Data = None,
    missing: Missing = "raise",
) -> Fit:
    """Member i fits the `window` rows that end at row i, or with `window=None`, all up to it.

    A window with fewer than `min_rows` usable rows has NaN coefficients and a non-zero `status`.
    By default the first `window - 1` members have none, and any later one needs a usable row for
    each coefficient. The other arguments are as for `fit`.
    """
    if basis is not None:
        _check_domain(basis)
    table, model = read_rows(X, y, Options(weights, sigma, missing), intercept, basis)
    n, p = table.n_rows, model.terms.n_terms
    length = n if window is None else _whole(window, "window")
    fewest = p if min_rows is None else _whole(min_rows, "min_rows")
    if window is not None and min_rows is not None and fewest > length:
        raise ValueError(f"min_rows is {fewest}, which a window of {length} rows cannot reach")
    members = Members.windows(table, min(length, n))
    batch = new_batch(members, model, centres=is_of_columns(model))
    n_filling = min(length - 1, n) if window is not None and min_rows is None else 0
    batch.set_rules(
        min(fewest, n + 1), n_filling, is_last_resort=members.most_rows > _LONGEST_REFIT
    )
    if is_of_columns(model):
        fit_windows(members, model.terms, batch)
        if (batch.status == Status.NOT_FINITE).any():
            check_values(table, model.schema)
    elif n * members.most_rows > MOST_ROWS_REFITTED:
        raise ValueError(
            f"a polynomial basis refits each window, and {n:,} windows of {members.most_rows:,} "
            "rows are past the limit. Centre X, and pass basis.transform(X) in its place"
        )
    if solve_pending(members, model, batch) is not None:
        explain_bad_value(table, model)
    batch.status[:n_filling] = Status.TOO_FEW_ROWS
    return Fit._of(MemberModel(model), collect(members, batch, (n,), axis=1))


def _check_domain(basis: "Basis") -> None:
    from lsqcore._design.bases.model import needs_ranges

    if needs_ranges(basis):
        raise ValueError(
            "this basis would take its range from rows outside a window: give it domain=(low, high)"
        )


def _whole(value: Any, label: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{label} must be a whole number of rows or None, not {value!r}") from None
    if number < 1:
        raise ValueError(f"{label} must be at least 1, not {number}")
    return number
