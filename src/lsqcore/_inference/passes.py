"""Further passes over the rows of a solved problem."""

from typing import Any

from lsqcore._core.data.table import Table
from lsqcore._core.robust.residuals import Passes
from lsqcore._design.models import LinearModel
from lsqcore._results.solution import Solution


def passes_over(
    table: Table, model: LinearModel, found: Solution, root_scale: float, kind: Any = Passes
) -> Any:
    scaling = found.basis, found.scales, found.offsets, found.stretches, found.target_scale
    return kind(table, model.terms, *scaling, root_scale)
