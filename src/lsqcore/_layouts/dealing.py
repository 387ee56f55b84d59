"""What stacks, groups and windows share: one table whose rows are dealt out to members."""

from typing import TYPE_CHECKING, NoReturn

from lsqcore._core.batch.members import Members
from lsqcore._core.batch.stacks import fit_in_lanes
from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._design.problems import matrix_problem, plain_problem
from lsqcore._inputs.rows import check_values
from lsqcore._inputs.tables import Options
from lsqcore._layouts.members import collect, is_of_columns, new_batch, solve_pending
from lsqcore._results.solution import Solution
from lsqcore._types import Data

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis

#: Rows times columns. Longer members would not fit the cache side by side.
_LARGEST_FOR_LANES = 32768
_MOST_TERMS_FOR_LANES = 32
#: Fewer members would leave most lanes idle.
_FEWEST_FOR_LANES = 3


def read_rows(
    X: Data, y: Data, options: Options, intercept: bool, basis: "Basis | None"
) -> tuple[Table, LinearModel]:
    if basis is None and (plain := plain_problem(X, y, options, intercept)):
        return plain
    data, model = matrix_problem(X, y, options, intercept, basis)
    if data.table.n_targets != 1:
        raise ValueError(f"y must have one value for each row, not {data.table.n_targets}")
    return data.table, model


def solve_members(members: Members, model: LinearModel, shape: tuple[int, ...]) -> Solution:
    """Short, well-conditioned members go side by side in vector lanes, and the others alone."""
    table, p = members.table, model.terms.n_terms
    in_lanes = (
        is_of_columns(model) and p <= _MOST_TERMS_FOR_LANES and members.count >= _FEWEST_FOR_LANES
    )
    batch = new_batch(members, model, centres=in_lanes)
    if in_lanes:
        fit_in_lanes(members, model.terms, batch, _LARGEST_FOR_LANES // (p + 1))
    if solve_pending(members, model, batch) is not None:
        explain_bad_value(table, model)
    return collect(members, batch, shape, axis=len(shape))


def explain_bad_value(table: Table, model: LinearModel) -> NoReturn:
    check_values(table, model.schema)
    raise ValueError("the data holds a value that is not finite, or changed during the fit")
