"""What the workers need to know of a solution, and sums of what they find."""

from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.robust.residuals import Passes
from lsqcore._design.models import LinearModel
from lsqcore._results.solution import Solution
from lsqcore._types import Floats


class BlockTable(Table):
    #: The codes of its rows' clusters, with a column for each way.
    clusters: Any = None
    offset: Any = None

    def like(self, other: Table) -> "BlockTable":
        """Another table of the same rows, with their clusters."""
        own = BlockTable(
            other.inputs, other.targets, other.weights, other.weighting, other.drop_nan
        )
        own.clusters = self.clusters
        return own


class Point(NamedTuple):
    """Coefficients, with the scaling that Passes takes."""

    scaling: tuple[Any, ...]
    beta: Floats

    @classmethod
    def of(cls, found: Solution, root_scale: float) -> "Point":
        inputs = found.basis, found.scales, found.offsets, found.stretches
        return cls((*inputs, found.target_scale, root_scale), found.beta)

    def passes(self, table: Table, model: LinearModel) -> Passes:
        return Passes(table, model.terms, *self.scaling)

    def residuals(self, table: Table, model: LinearModel) -> Floats:
        """Weighted, and NaN for an unusable row."""
        residuals = np.empty(table.n_rows)
        self.passes(table, model).write_residuals(self.beta, residuals)
        return residuals


def added(*parts: Any) -> Any:
    """Their sum, entry by entry for tuples. None stands for a block without rows."""
    given = [part for part in parts if part is not None]
    if given and type(given[0]) is tuple:
        return tuple(added(*own) for own in zip(*given, strict=True))
    return sum(given[1:], given[0]) if given else None
