"""fit_groups"""

from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._inputs.columns import to_floats
from lsqcore._inputs.labels import group_rows
from lsqcore._inputs.tables import Options
from lsqcore._layouts.dealing import read_rows, solve_members
from lsqcore._layouts.members import MemberModel, evaluate_members
from lsqcore._results.fit import Fit
from lsqcore._storage import stored
from lsqcore._types import Array, Data, Missing

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis


def fit_groups(
    X: Data,
    y: Data,
    groups: Data,
    *,
    intercept: bool = True,
    basis: "Basis | None" = None,
    weights: Data = None,
    sigma: Data = None,
    missing: Missing = "raise",
) -> "GroupFits":
    """One linear fit for each distinct label in `groups`, in sorted order.

    `groups` has a label for each row, in any order: numbers, text, times or categories, which
    sort as declared. The result's `groups` holds the labels. The other arguments are as for
    `fit`. A group that its rows do not determine has NaN coefficients and a non-zero `status`.
    """
    options = Options(weights, sigma, missing)
    options.check_indexes(("X", X), ("y", y), ("groups", groups))
    table, model = read_rows(X, y, options, intercept, basis)
    labels, index, bounds = group_rows(groups, table.n_rows, missing)
    solution = solve_members(Members.bounded(table, index, bounds), model, labels.shape)
    return GroupFits(MemberModel(model), solution, {"groups": labels})


@stored("group fits")
class GroupFits(Fit):
    """A fit for each label in `groups`."""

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
