from typing import Any

from lsqcore._core.batch.members import Members
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Array, Floats

def refit_orthogonal(
    members: Members, terms: Terms, plain: Any, inexact: Array, sigma_x: Floats
) -> tuple[Floats, Floats, Floats, Floats, Array]: ...
def refit_correlated(
    members: Members,
    terms: Terms,
    plain: Any,
    places: Array,
    roots: Floats,
    side: int,
    values: Floats,
    starts: Array | None = ...,
    columns: Array | None = ...,
) -> tuple[Floats, Floats, Floats, Floats, Array]: ...
