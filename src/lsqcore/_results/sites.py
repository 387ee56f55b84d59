"""New points, and the members of a fit that are evaluated at each."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._inputs.indicators import codes_behind, columns_of, is_indicators, width_of
from lsqcore._inputs.points import Points
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._types import Array, Flags, Floats

#: In Solution.lacking: the member has no row in this column; or none in the level without a column,
#: whose place this one has taken.
LACKS_LEVEL, LACKS_BASELINE = 1, 2


class Sites:
    """Every member at every point. Results are (batch..., rows) until they are arranged."""

    def __init__(self, model: Model, solution: Solution, points: Points) -> None:
        self.model, self.solution, self.points = model, solution, points

    def values(self) -> Floats:
        values = self.model.values(self.solution, self.points)
        if self.solution.lacking is not None:
            for is_lacking, levels in self.lacking_levels():
                if values.size == len(levels) and self.solution.shape:  # each member has its own
                    own = levels.reshape(values.shape)
                    values[np.take_along_axis(is_lacking, own, -1)] = np.nan
                else:
                    values[is_lacking[..., levels]] = np.nan
        return values

    def lacking_levels(self) -> Iterator[tuple[Flags, Array]]:
        """For each categorical that some member lacks a level of: which, and the points' levels."""
        start = 0
        for part in self.points.table(self.solution.origins).inputs:
            marks = self.solution.lacking[..., start : start + width_of(part)]
            start += width_of(part)
            if is_indicators(part) and marks.any():
                baselines = [(marks == LACKS_BASELINE).any(axis=-1, keepdims=True)] * part.level
                yield (
                    np.concatenate([*baselines, marks == LACKS_LEVEL], -1),
                    codes_behind(part).clip(0),
                )
            elif marks.any():  # a flag was all zeros, or all ones
                for j in np.flatnonzero(marks.reshape(-1, marks.shape[-1]).any(axis=0)).tolist():
                    column, own = Table([columns_of(part, j, j + 1)]), marks[..., j]
                    values = column.read(0, column.n_rows)[0][:, 0]
                    levels = np.where(values == 0, 0, np.where(values == 1, 1, 2))
                    yield np.stack([own == LACKS_BASELINE, own == LACKS_LEVEL, own > 0], -1), levels

    def leverage(self) -> Floats:
        return self.model.leverage(self.solution, self.points)

    def with_root(self, root: Floats) -> Self:
        """The same, with leverages from this root."""
        other = copy.copy(self)
        other.solution = replace(self.solution, root=root)
        return other

    def by_row(self, per_member: Floats) -> Floats:
        """A number for each member, with a last axis of length 1, to go with those results."""
        return per_member

    def arrange(self, rows: Floats) -> Any:
        return self.points.arrange(rows, self.solution.axis)
