from enum import IntEnum
from typing import Any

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
    def solve(self, chosen: Array | None = None, roots: Floats | None = None) -> None: ...
