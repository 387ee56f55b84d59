from typing import final

from lsqcore._core.linear.tile import Terms
from lsqcore._core.robust.residuals import Passes
from lsqcore._types import Array, Floats

THIN_LEVERAGE: float

@final
class Start: ...

def sample_places(count: int, p: int) -> Array: ...
def find_start(
    passes: Passes, terms: Terms, sample: Array
) -> tuple[tuple[Floats, Floats, Floats, float], Floats, Floats | None] | None: ...
