"""fit_stack, fit_groups and fit_rolling."""

from typing import TYPE_CHECKING, Unpack

from lsqcore._design.problems import read_rows
from lsqcore._inputs.labels import group_rows
from lsqcore._layouts.groups import GroupFits, Groups
from lsqcore._layouts.layout import run
from lsqcore._layouts.stacks import read_stack
from lsqcore._layouts.windows import Windows
from lsqcore._methods.options import FitOptions, read_options, takes
from lsqcore._results.fit import Fit
from lsqcore._types import Data

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis


@takes(FitOptions)
def fit_stack(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    basis: "Basis | None" = None,
    **options: Unpack[FitOptions],
) -> Fit:
    """One linear fit for each problem of a stack.

    Args:
        X: (..., n, p). The leading axes broadcast with those of `y`.
        y: (..., n). `weights` or `sigma` broadcast to its shape.
        intercept: Whether to fit a constant term.
        basis: Functions from `lsqcore.basis`, to fit in place of the columns of `X`.

    Returns:
        A `Fit` with the leading axes first. A member that its rows do not determine has NaN
        coefficients and a non-zero `status`. Given a stack of matrices, `predict` gives each
        member its own.

    Examples:
        >>> fit_stack([[[0], [1]], [[0], [2]]], [[1, 3], [1, 3]]).coef.round(9).tolist()
        [[1.0, 2.0], [1.0, 1.0]]
    """
    rows, method = read_options("fit_stack", options)
    return run(read_stack(X, y, rows, intercept, basis), method, Fit)


@takes(FitOptions)
def fit_groups(
    X: Data,
    y: Data,
    groups: Data,
    *,
    intercept: bool = True,
    basis: "Basis | None" = None,
    **options: Unpack[FitOptions],
) -> GroupFits:
    """One linear fit for each distinct label in `groups`.

    Args:
        X: As for `fit`.
        y: One value for each row.
        groups: A label for each row, in any order: numbers, text, times or categories.
        intercept: Whether to fit a constant term.
        basis: Functions from `lsqcore.basis`, to fit in place of the columns of `X`.

    Returns:
        A member for each label in the result's `groups`, which are sorted, or for categories as
        declared. One that its rows do not determine has NaN coefficients and a non-zero `status`.

    Examples:
        >>> fit_groups([0, 1, 0, 1], [1, 3, 5, 4], ["a", "a", "b", "b"]).coef.round(9).tolist()
        [[1.0, 2.0], [5.0, -1.0]]
    """
    rows, method = read_options("fit_groups", options)
    rows.check_indexes(("X", X), ("y", y), ("groups", groups))
    table, model = read_rows(X, y, rows, intercept, basis)
    return run(
        Groups(table, model, group_rows(groups, table.n_rows, rows.missing)), method, GroupFits
    )


@takes(FitOptions)
def fit_rolling(
    X: Data,
    y: Data,
    window: int | None,
    *,
    min_rows: int | None = None,
    intercept: bool = True,
    basis: "Basis | None" = None,
    **options: Unpack[FitOptions],
) -> Fit:
    """One linear fit for each row, on the rows that end there.

    Args:
        X: As for `fit`.
        y: One value for each row.
        window: How many rows each member has. With None it has all the rows up to its own.
        min_rows: The fewest usable rows to fit. By default the first `window - 1` members are
            not fitted, and any later one needs a usable row for each coefficient.
        intercept: Whether to fit a constant term.
        basis: Functions from `lsqcore.basis`, to fit in place of the columns of `X`.

    Returns:
        A member for each row. One that is not fitted has NaN coefficients and a non-zero `status`.

    Examples:
        >>> fit_rolling([0, 1, 2], [0, 1, 4], 2).coef[:, 1].round(9).tolist()
        [nan, 1.0, 3.0]
    """
    rows, method = read_options("fit_rolling", options)
    if basis is not None:
        _check_domain(basis)
    table, model = read_rows(X, y, rows, intercept, basis)
    return run(Windows(table, model, window, min_rows), method, Fit)


def _check_domain(basis: "Basis") -> None:
    from lsqcore._design.bases.model import needs_ranges

    if needs_ranges(basis):
        raise ValueError(
            "this basis would take its range from rows outside a window: give it domain=(low, high)"
        )
