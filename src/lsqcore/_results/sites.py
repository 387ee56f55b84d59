"""New points, and the members of a fit that are evaluated at each."""

import copy
from dataclasses import replace
from typing import Any, Self

from lsqcore._inputs.points import Points
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._types import Floats


class Sites:
    """Every member at every point. Results are (batch..., rows) until they are arranged."""

    def __init__(self, model: Model, solution: Solution, points: Points) -> None:
        self.model, self.solution, self.points = model, solution, points

    def values(self) -> Floats:
        return self.model.values(self.solution, self.points)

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
