from lsqcore._core.batch.members import Members
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Array, Floats

def demean_members(
    members: Members,
    terms: Terms,
    chosen: Array,
    codes: Array,
    n_labels: int,
    clusters: Array | None,
) -> tuple[Array, Floats, Array, Array, Floats, Floats]: ...
