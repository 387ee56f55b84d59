from enum import IntEnum
from typing import Any

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Array, Flags, Floats

class Verdict(IntEnum):
    SETTLED = 0
    DOUBTFUL = 1
    UNSETTLED = 2
    OUT_OF_RANGE = 3

class Constrainer:
    coef: Floats
    beta: Floats
    squares: Floats
    rank: Array
    held: Flags
    verdicts: Array
    def __init__(self, problems: Any, limits: Any) -> None: ...
    def start_from(self, plain: Any) -> Array: ...
    def solve(self, chosen: Array | None = None, roots: Floats | None = None) -> None: ...

def solve_in_box(
    table: Table, terms: Terms, low: float, high: float
) -> tuple[Floats, Floats, bool] | None: ...
