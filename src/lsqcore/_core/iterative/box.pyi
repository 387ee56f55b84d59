from typing import Any

from lsqcore._types import Flags, Floats

def first_crossed(rows: Floats) -> int: ...

class BoxSearch:
    coef: Floats
    beta: Floats
    free: Flags
    n_free: int
    squares: float
    is_settled: bool
    is_finite: bool
    is_full_rank: bool
    def __init__(self, parts: dict[str, Any], has_constant: bool, box: Floats) -> None: ...
    def columns(self) -> tuple[Floats, Floats]: ...
