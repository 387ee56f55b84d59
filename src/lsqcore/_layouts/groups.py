"""A member for each label of the rows."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, Literal, Self

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._inputs.columns import to_floats
from lsqcore._inputs.labels import Grouping, group_rows
from lsqcore._inputs.matching import positions
from lsqcore._inputs.pairing import check_indexes
from lsqcore._inputs.tables import Options
from lsqcore._inputs.units import in_fit_units
from lsqcore._layouts.layout import Solved
from lsqcore._layouts.many import Many
from lsqcore._layouts.members import solve_members
from lsqcore._layouts.own_rows import OwnRows, within_limit
from lsqcore._methods.method import Method
from lsqcore._results.diagnostics import Diagnostics
from lsqcore._results.effects import check_has_intervals, with_labels
from lsqcore._results.fit import Fit
from lsqcore._results.sites import Sites
from lsqcore._storage import read_only, stored
from lsqcore._types import Array, Data, Floats, Missing, Number, PerFit


class Groups(Many):
    def __init__(self, table: Table, model: LinearModel, grouping: Grouping) -> None:
        self.grouping, self.model, self.shape, self.axis = grouping, model, grouping.labels.shape, 1
        self.members = Members.bounded(table, grouping.rows, grouping.bounds)

    def rows_of(self, member: int) -> slice | Array:
        span = slice(*self.grouping.bounds[member : member + 2])
        return span if self.grouping.rows is None else self.grouping.rows[span]

    def rows_given(self) -> PerFit:
        return self.grouping.bounds[1:] - self.grouping.bounds[:-1]

    def new_weights(self) -> Floats:
        """One for each of the table's rows."""
        return np.zeros(self.members.table.n_rows)

    def put_weights(self, weights: Floats, member: int, own: Floats) -> None:
        weights[self.rows_of(member)] = own

    def weight_details(self, weights: Floats) -> dict[str, Any]:
        owners, rows, end = np.full(len(weights), -1), self.grouping.rows, self.grouping.bounds[-1]
        numbers = np.repeat(np.arange(self.members.count), self.rows_given())
        owners[slice(end) if rows is None else rows[:end]] = numbers
        return {"row_weights": weights, "row_members": owners}

    def least_squares(self) -> Solved:
        return self.evaluator(), solve_members(self.members, self.model, self.shape)

    def solve(self, method: Method) -> Solved:
        model, found = super().solve(method)
        return model, found.adding(groups=self.grouping.labels)


@stored("group fits")
class GroupFits(Fit):
    """A fit for each label in `groups`.

    Examples:
        >>> fit_groups([0, 1, 0, 1], [1, 3, 5, 4], ["b", "b", "a", "a"]).groups.tolist()
        ['a', 'b']
    """

    @property
    def groups(self) -> Any:
        """The labels, in the members' order; for one member, its own."""
        return read_only(self._solution.details.groups)

    def __getitem__(self, index: Any) -> Self:
        chosen, details = super().__getitem__(index), self._solution.details
        if details.row_weights is None or details.row_members is None:
            return chosen
        numbers = np.full(prod(self.shape) + 1, -1)  # the last is for the rows of no group
        picked = np.arange(prod(self.shape)).reshape(self.shape)[index]
        numbers[picked.ravel()] = np.arange(picked.size)
        kept = (owners := numbers[details.row_members]) >= 0
        found = chosen._solution.adding(
            row_weights=details.row_weights[kept], row_members=owners[kept]
        )
        return self._of(self._model, found)

    def predict(
        self, *X: Data, groups: Data = None, absorb: Data = None, offset: Data = None
    ) -> Any:
        """Every group's values at every row or, with `groups`, each row's from its own group.

        `X`, `absorb` and `offset` are as for one fit. A missing or unfitted label gives NaN.

        Examples:
            >>> x, y, shop = [0, 1, 2] * 2, [1, 4, 4, 5, 4, 3], list("aaabbb")
            >>> fit_groups(x, y, shop).predict([3, 3], groups=["a", "b"]).round(9).tolist()
            [6.0, 2.0]
        """
        if groups is None:
            return super().predict(*X, absorb=absorb, offset=offset)
        check_indexes([("groups", groups), ("offset", offset)])
        return self._predicted(self._own_rows(X, groups, absorb), offset)

    __call__ = predict

    def interval(
        self,
        *X: Data,
        kind: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
        weights: Data = None,
        sigma: Data = None,
        groups: Data = None,
        absorb: Data = None,
        offset: Data = None,
    ) -> tuple[Any, Any]:
        """With `groups`, each row's interval is from its own group.

        `X`, `kind`, `level`, `weights`, `sigma`, `absorb` and `offset` are as for one fit.

        Examples:
            >>> x, y, shop = [0, 1, 2] * 2, [1, 4, 4, 5, 4, 3], list("aaabbb")
            >>> low, high = fit_groups(x, y, shop).interval([1], groups=["a"])
            >>> low.round(2).tolist(), high.round(2).tolist()
            ([-5.98], [11.98])
        """
        check_has_intervals(self._model, absorb)
        locate = self._sites if groups is None else partial(self._own_rows, groups=groups)
        return self._interval(locate, X, kind, level, weights, sigma, offset)

    def residuals(
        self, *data: Data, groups: Data = None, absorb: Data = None, offset: Data = None
    ) -> Any:
        """With `groups`, each row's residual is from its own group.

        `data` is `X, y`, and `absorb` and `offset` are as for one fit.

        Examples:
            >>> x, y, shop = [0, 1, 2] * 2, [1, 4, 4, 5, 4, 3], list("aaabbb")
            >>> fit_groups(x, y, shop).residuals(x, y, groups=shop)[:3].round(9).tolist()
            [-0.5, 1.0, -0.5]
        """
        check_indexes([("y", data[-1] if data else None), ("groups", groups)])
        observed, predicted = self._compare(
            data, self._predictor(offset, groups=groups, absorb=absorb)
        )
        return observed - predicted

    def score(
        self,
        *data: Data,
        weights: Data = None,
        sigma: Data = None,
        missing: Missing = "raise",
        groups: Data = None,
        absorb: Data = None,
        offset: Data = None,
    ) -> Number:
        """With `groups`, each group's R² on its own rows, or NaN if it has none.

        `data` is `X, y`. `weights`, `sigma`, `missing`, `absorb` and `offset` are as ever.

        Examples:
            >>> x, y, shop = [0, 1, 2] * 2, [1, 4, 4, 5, 4, 3], list("aaabbb")
            >>> fit_groups(x, y, shop).score(x, y, groups=shop).round(9).tolist()
            [0.75, 1.0]
        """
        if groups is None:
            return super().score(
                *data, weights=weights, sigma=sigma, missing=missing, absorb=absorb, offset=offset
            )
        sites = self._own_rows(self._split(data)[0], groups, absorb)
        check_indexes([("y", data[-1]), ("groups", groups)])
        self._check_offset(offset)
        pair = self._compare(data, lambda *_: self._predicted(sites, offset))
        is_fitted = ~np.isnan(sites.by_row(self.coef[..., :1]))
        rows = self._scored_rows(data, pair, Options(weights, sigma, missing), (), 0, is_fitted)
        scores, lengths = np.full(self.shape, np.nan), np.diff(sites.bounds)
        known = np.flatnonzero(sites.members >= 0)
        known = known[np.argsort(lengths[known])]
        for alike in np.split(known, np.flatnonzero(np.diff(lengths[known])) + 1):
            places = sites.bounds[alike, None] + np.arange(lengths[alike].max(initial=0))
            own = places if sites.index is None else sites.index[places]
            is_centred = np.broadcast_to(self._explains_mean, self.shape)[sites.members[alike]]
            observed, predicted, roots = (part[own] for part in rows)
            scores[sites.members[alike]] = self._r2(observed, predicted, roots, is_centred)
        return read_only(scores)

    def diagnostics(
        self,
        *data: Data,
        weights: Data = None,
        sigma: Data = None,
        groups: Data = None,
        absorb: Data = None,
        offset: Data = None,
    ) -> Diagnostics:
        """Each row's diagnostics in its own group, which `groups` names.

        `data` is `X, y`. `weights`, `sigma`, `absorb` and `offset` are as for one fit.

        Examples:
            >>> x, y, shop = [0, 1, 2] * 2, [1, 4, 4, 5, 4, 3], list("aaabbb")
            >>> fit_groups(x, y, shop).diagnostics(x, y, groups=shop).leverage[:3].round(2).tolist()
            [0.83, 0.33, 0.83]
        """
        if groups is None and (not self.shape or (data and np.ndim(data[-1]) > 1)):
            return super().diagnostics(
                *data, weights=weights, sigma=sigma, absorb=absorb, offset=offset
            )
        self._check_influence()
        if groups is None:
            raise TypeError("diagnostics need groups=, to give each row its own group")
        check_indexes([("y", data[-1] if data else None), ("groups", groups)])
        sites = self._own_rows(self._split(data)[0], groups)
        return self._diagnose_rows(sites, sites.owners, data, weights, sigma, offset)

    def plot(self, *data: Data, groups: Data = None, **options: Any) -> Any:
        """Draws each group's fit through its own rows, which `groups` names.

        `data` is `X, y`, and the `options` are as for one fit.

        Examples:
            >>> x, y, shop = [0, 1, 2] * 2, [1, 4, 4, 5, 4, 3], list("aaabbb")
            >>> ax = fit_groups(x, y, shop).plot(x, y, groups=shop)
        """
        if groups is None:
            if self.shape and data and np.ndim(data[-1]) == 1:
                raise TypeError("a plot needs groups=, to give each row its own group")
            return super().plot(*data, **options)
        return super().plot(*self._by_group(data, groups, options.get("absorb")), **options)

    def plot_residuals(self, *data: Data, groups: Data = None, **options: Any) -> Any:
        """Draws the residuals of each group's own rows, which `groups` names.

        `data` is `X, y`, and the `options` are as for one fit.

        Examples:
            >>> x, y, shop = [0, 1, 2, 3] * 2, [1, 4, 4, 6, 5, 4, 4, 1], list("aaaabbbb")
            >>> len(fit_groups(x, y, shop).plot_residuals(x, y, groups=shop))
            3
        """
        if groups is not None:
            data = self._by_group(data, groups, options.get("absorb"))
        return super().plot_residuals(*data, **options)

    def _by_group(self, data: Sequence[Data], groups: Data, absorb: Data) -> tuple[Data, ...]:
        """`X`, and a `y` for each group that is NaN on the rows of the others."""
        from lsqcore._results.plotting.axes import count_series

        X, y = self._split(data)
        check_indexes([("y", data[-1]), ("groups", groups)])
        owners = self._own_rows(X, groups, absorb).owners
        if y.values.shape != owners.shape:
            raise ValueError(f"y has shape {y.values.shape}, and there are {len(owners)} rows")
        values = to_floats(y) if y.mask is None else np.where(y.mask, np.nan, to_floats(y))
        by_group = np.where(owners == np.arange(count_series(self))[:, None], values, np.nan)
        return *X, in_fit_units(by_group)

    def _compare(self, data: Sequence[Data], predict: Any = None) -> tuple[Any, Any]:
        is_open = isinstance(predict, partial) and predict.keywords.get("groups") is None
        if is_open and self.shape and self._split(data)[1].values.ndim == 1:
            raise TypeError("comparing with y needs groups=, to give each row its own group")
        return super()._compare(data, predict)

    def _sites(self, X: Sequence[Data]) -> Sites:
        return within_limit(super()._sites(X), "Pass groups= to give each row its own group")

    def _own_rows(self, X: Sequence[Data], groups: Data, absorb: Data = None) -> OwnRows:
        if len(self.shape) != 1:
            raise ValueError("groups= needs the fits of several groups, not one of them")
        check_indexes([*(("X", part) for part in X), ("groups", groups)])
        points = self._model.read(with_labels(self._model, X, absorb))
        if len(points.shape) != 1:
            raise ValueError("with groups=, X must have a row for each label")
        labels, index, bounds = group_rows(groups, points.shape[0], "drop")
        members = positions(labels, self.groups, "groups")
        return OwnRows(self._model, self._solution, points, members, index, bounds)
