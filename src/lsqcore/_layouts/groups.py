"""A member for each label of the rows."""

from math import prod
from typing import Any, Self

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._inputs.columns import to_floats
from lsqcore._inputs.labels import Grouping, group_rows
from lsqcore._inputs.tables import Options
from lsqcore._layouts.layout import Solved
from lsqcore._layouts.many import Many
from lsqcore._layouts.members import MemberModel, evaluate_members, solve_members
from lsqcore._methods.method import Method
from lsqcore._results.fit import Fit
from lsqcore._storage import read_only, stored
from lsqcore._types import Array, Data, Floats, PerFit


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
    """A fit for each label in `groups`."""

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

    def predict(self, *X: Data, groups: Data = None) -> Any:
        """Every group's values at every row or, with `groups`, each row's from its own group.

        A row whose label is missing, or was not fitted, gets NaN.
        """
        if groups is None:
            return super().predict(*X)
        if len(self.shape) != 1:
            raise ValueError("groups= needs the fits of several groups, not one of them")
        Options().check_indexes(*(("X", part) for part in X), ("groups", groups))
        found, points = self._solution, self._model.read(X)
        if len(points.shape) != 1:
            raise ValueError("with groups=, X must have a row for each label")
        labels, index, bounds = group_rows(groups, points.shape[0], "drop")
        members = _positions(labels, self.groups)
        if not (members >= 0).any():
            return points.arrange(np.full(points.shape, np.nan))
        known = found.take(members.clip(0))
        assert isinstance(self._model, MemberModel)
        values = evaluate_members(self._model.linear, known, points, False, bounds, index)
        scales = np.where(members < 0, np.nan, known.target_scale)
        if (scales != 1).any():
            rows = slice(bounds[-1]) if index is None else index[: bounds[-1]]
            values[rows] /= np.repeat(scales, np.diff(bounds))
        return points.arrange(values)

    __call__ = predict

    def residuals(self, *data: Data, groups: Data = None) -> Any:
        """residuals(X, y, groups=labels) is y - predict(X, groups=labels)."""
        if groups is None:
            return super().residuals(*data)
        X, source = self._split(data)
        observed, predicted = to_floats(source), self.predict(*X, groups=groups)
        if observed.shape != predicted.shape:
            raise ValueError(f"y has shape {observed.shape}, and the predictions {predicted.shape}")
        if source.mask is not None:
            observed = np.ma.masked_array(observed, source.mask)
        return observed - predicted


def _positions(labels: Array, among: Array) -> Array:
    """Where each label is among the fitted ones, or -1."""
    if labels.dtype.kind == among.dtype.kind in "mM":
        unit = np.result_type(labels, among)
        labels, among = labels.astype(unit), among.astype(unit)
    places = {label: place for place, label in enumerate(among.tolist())}
    return np.array([places.get(label, -1) for label in labels.tolist()], np.intp)
