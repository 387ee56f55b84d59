from typing import Any

from lsqcore._core.batch.members import Members
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Array, Flags, Floats

def sandwich_roots(
    members: Members,
    terms: Terms,
    solution: Any,
    leverage_power: int = ...,
    corrects_dof: bool = ...,
    lags: Any = ...,
    clusters: Array | None = ...,
    n_labels: int = ...,
    nested_rank: Any = ...,
) -> tuple[Floats, Flags, Array]: ...
