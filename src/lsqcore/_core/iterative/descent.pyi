from enum import IntEnum
from typing import final

from lsqcore._core.iterative.matrix import Matrix
from lsqcore._types import Floats

class State(IntEnum):
    RUNNING = 0
    SOLVED = 1
    DIVERGED = 2

@final
class Descent:
    squares: float
    rate: float
    accelerated: bool
    may_slow_down: bool
    point: Floats
    def __init__(
        self,
        matrix: Matrix,
        b: Floats,
        means: Floats,
        factors: Floats,
        norms: Floats | None,
        root: float,
        weight_sum: float,
        tss: float,
        tol: float,
        spread: float,
        start: Floats,
    ) -> None: ...
    def examine(self, v: Floats) -> tuple[float, Floats, bool]: ...
    def run(self, history: Floats) -> tuple[int, State]: ...
