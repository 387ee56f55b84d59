from typing import final

from lsqcore._core.batch.members import Members
from lsqcore._core.linear.tile import Terms
from lsqcore._core.robust.losses import Loss
from lsqcore._types import Array, Floats

FIELDS: tuple[str, ...]

@final
class Worker: ...

def fit_members(
    members: Members,
    terms: Terms,
    loss: Loss,
    wanted: Array,
    weights: Floats | None,
    offsets: Floats | None = None,
) -> Floats: ...
