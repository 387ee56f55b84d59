"""fit_stack, fit_groups and fit_rolling."""

import datetime
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, Unpack

import numpy as np

from lsqcore._api.calls import fit_any
from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._design.problems import matrix_problem, read_rows
from lsqcore._inputs.labels import Grouping, group_rows
from lsqcore._inputs.pairing import check_indexes
from lsqcore._inputs.tables import Dataset, Options
from lsqcore._layouts.groups import GroupFits, Groups
from lsqcore._layouts.layout import Layout, run
from lsqcore._layouts.rolling import RollingFits, SeriesOfWindows, WholePoints
from lsqcore._layouts.stacks import Stack, read_stack
from lsqcore._layouts.windows import Rules, Windows, can_merge, read_rules
from lsqcore._methods.options import FitOptions, read_options, takes
from lsqcore._results.fit import Fit
from lsqcore._types import Data

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis

#: A number of rows, or a length of time.
Length: TypeAlias = float | datetime.timedelta | np.timedelta64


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
    shape: tuple[int, ...] = ()

    def read(X: Data, y: Data, rows: Options) -> tuple[Dataset, LinearModel]:
        nonlocal shape
        table, model, shape = read_stack(X, y, rows, intercept, basis)
        return Dataset(table), model

    def lay_out(data: Dataset, model: LinearModel, parts: int) -> Layout:
        return Stack(data.table, model, (*shape[:-1], parts * shape[-1]))

    return fit_any(read, lay_out, (X, y), rows, method, Fit)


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
    grouping: Grouping

    def read(X: Data, y: Data, rows: Options) -> tuple[Dataset, LinearModel]:
        nonlocal grouping
        table, model = read_rows(X, y, rows, intercept, basis)
        grouping = group_rows(groups, table.n_rows, rows.missing)
        return Dataset(table), model

    def lay_out(data: Dataset, model: LinearModel, parts: int) -> Layout:
        labels, index, bounds = grouping
        if parts == 1:
            return Groups(data.table, model, grouping)
        index = None if index is None else (2 * index[:, None] + [0, 1]).ravel()
        return Groups(data.table, model, Grouping(labels, index, 2 * bounds))

    return fit_any(read, lay_out, (X, y), rows, method, GroupFits)


@takes(FitOptions)
def fit_rolling(
    X: Data,
    y: Data,
    window: Length | None,
    *,
    min_rows: int | None = None,
    groups: Data = None,
    times: Data = None,
    halflife: Length | None = None,
    center: bool = False,
    intercept: bool = True,
    basis: "Basis | None" = None,
    **options: Unpack[FitOptions],
) -> RollingFits:
    """One linear fit for each row, on the rows that end there.

    Args:
        X: As for `fit`.
        y: One value for each row. More dimensions hold several series.
        window: How many rows each member has, or with `times` how long a time: the row at t has
            those in (t - window, t]. With None it has all the rows up to its own.
        min_rows: The fewest usable rows to fit. By default a window needs a usable row for each
            coefficient, and one that is a number of rows needs its full length.
        groups: A label for each row, as for `fit_groups`. A window stays within its row's group.
        times: A date, duration or number for each row, in any order.
        halflife: Halves a row's weight for each so many rows of age, or with `times` for each
            such length of time. Errors count a faded row as that share of a row.
        center: Whether each window has its own row in the middle.
        intercept: Whether to fit a constant term.
        basis: Functions from `lsqcore.basis`, to fit in place of the columns of `X`.

    Returns:
        A member for each value of `y`, in the rows' own order. One that is not fitted has NaN
        coefficients and a non-zero `status`. `fitted(X)` gives each row's value from its window.

    Raises:
        TypeError: If `window` or `halflife` is not of the kind that `times` calls for.
        ValueError: For `halflife` with `center` or `loss`, and for bad data as in `fit`.

    Examples:
        >>> fit_rolling([0, 1, 2], [0, 1, 4], 2).coef[:, 1].round(9).tolist()
        [nan, 1.0, 3.0]
    """
    rows, method = read_options("fit_rolling", options)
    if basis is not None:
        _check_domain(basis)
    rows = rows._replace(per_series=True)
    read = partial(matrix_problem, intercept=intercept, basis=basis)
    if groups is None and times is None and halflife is None and not center:

        def lay_out(data: Dataset, model: LinearModel, parts: int) -> Layout:
            rules = read_rules(window, min_rows, data.table.n_rows // parts)
            rules = Rules(*(parts * count for count in rules))
            windows = _of_each_series(data, partial(Windows, model=model, rules=rules))
            return windows if parts == 1 else WholePoints(windows)

        return fit_any(read, lay_out, (X, y), rows, method, RollingFits)
    from lsqcore._layouts.panels import Panel, read_timeline

    data, model = read(X, y, rows)
    check_indexes([("X", X), ("y", y), ("groups", groups), ("times", times)])
    timeline = read_timeline(
        data.table.n_rows, window, min_rows, groups, times, halflife, bool(center), rows.missing
    )
    if halflife is not None and not can_merge(model, timeline.spans.longest):
        data, model = read(X, y, rows, as_columns=True)
    panel = _of_each_series(data, partial(Panel, model=model, timeline=timeline))
    return run(panel, method, RollingFits)


def _of_each_series(data: Dataset, windows_of: Callable[[Table], Layout]) -> Layout:
    if data.axis:
        raise ValueError("y must have its rows first, as X has")
    if data.batch == (1,) and data.noise is None:  # a frame of one column
        data = data._replace(batch=())
    return SeriesOfWindows(data.in_order(), windows_of) if data.batch else windows_of(data.table)


def _check_domain(basis: "Basis") -> None:
    from lsqcore._design.bases.ranges import needs_ranges

    if needs_ranges(basis):
        raise ValueError(
            "this basis would take its range from rows outside a window: give it domain=(low, high)"
        )
