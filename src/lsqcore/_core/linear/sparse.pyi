from typing import Any, final

from lsqcore._types import Floats

@final
class NormalEquations:
    facts: Floats
    def __init__(self, matrix: Any, roots: Floats, centre: bool) -> None: ...
    def factorise(self, worst_condition: float) -> Floats | None: ...
    def solve(self, target: Floats) -> tuple[Floats, float]: ...
