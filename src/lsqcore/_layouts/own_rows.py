"""Points that each belong to one member, as the rows of groups and of windows do."""

from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from lsqcore._inputs.points import Points
from lsqcore._layouts.members import MemberModel, evaluate_members
from lsqcore._limits import MOST_VALUES_OF_ALL_MEMBERS
from lsqcore._results.effects import AbsorbedModel, LabelledPoints
from lsqcore._results.model import Model
from lsqcore._results.sites import Sites
from lsqcore._results.solution import Solution
from lsqcore._types import Array, Floats


class OwnRows(Sites):
    """Member `members[i]`, or none for -1, has the rows index[bounds[i]:bounds[i + 1]]."""

    def __init__(
        self,
        model: Model,
        solution: Solution,
        points: Points,
        members: Array,
        index: Array | None,
        bounds: Array,
    ) -> None:
        super().__init__(model, solution, points)
        self.members, self.index, self.bounds = members, index, bounds

    @cached_property
    def owners(self) -> Array:
        """Each row's member, or -1."""
        owners, end = np.full(self.points.shape, -1), self.bounds[-1]
        rows = slice(end) if self.index is None else self.index[:end]
        owners[rows] = np.repeat(self.members, np.diff(self.bounds))
        return owners

    def values(self) -> Floats:
        if isinstance(self.model, AbsorbedModel) and isinstance(self.points, LabelledPoints):
            return self._with_effects(self.model, self.points)
        values, scales = self._evaluate(False), np.asarray(self.solution.target_scale)
        if (scales != 1).any() or (self.members < 0).any():
            values /= self.by_row(scales[..., None])
        for is_lacking, levels in () if self.solution.lacking is None else self.lacking_levels():
            values[is_lacking[self.owners, levels]] = np.nan
        return values

    def _with_effects(self, model: AbsorbedModel, points: LabelledPoints) -> Floats:
        layout = self.members, self.index, self.bounds
        values = OwnRows(model.inner, self.solution, points.inner, *layout).values()
        every = np.broadcast_to(np.asarray(self.solution.effects), self.solution.shape)
        for member, ends in zip(self.members, pairwise(self.bounds), strict=True):
            if member >= 0 and (effects := every[member]):
                rows = slice(*ends) if self.index is None else self.index[slice(*ends)]
                values[rows] += effects.at([own.of_rows(rows) for own in points.factors], False)
        return values

    def leverage(self) -> Floats:
        if isinstance(self.model, AbsorbedModel):
            return super().leverage()
        return self._evaluate(True)

    def by_row(self, per_member: Floats) -> Floats:
        every = np.broadcast_to(per_member[..., 0], self.solution.shape)
        return np.append(every, np.nan)[self.owners]

    def arrange(self, rows: Floats) -> Any:
        return self.points.arrange(rows)

    def _evaluate(self, wants_norms: bool) -> Floats:
        assert isinstance(self.model, MemberModel)
        if not (self.members >= 0).any():
            return np.full(self.points.shape, np.nan)
        is_all = np.array_equal(self.members, np.arange(self.solution.shape[0]))
        chosen = self.solution if is_all else self.solution.take(self.members.clip(0))
        linear = self.model.linear
        return evaluate_members(linear, chosen, self.points, wants_norms, self.bounds, self.index)


def within_limit(sites: Sites, advice: str) -> Sites:
    """Refuse every member at every row where that is surely a mistake for each row's own."""
    members, rows = prod(sites.solution.shape), prod(sites.points.shape)
    if members > 1 and members * rows > MOST_VALUES_OF_ALL_MEMBERS:
        raise ValueError(
            f"all {members:,} members at each of {rows:,} rows are past the limit of "
            f"{MOST_VALUES_OF_ALL_MEMBERS:,} values. {advice}"
        )
    return sites
