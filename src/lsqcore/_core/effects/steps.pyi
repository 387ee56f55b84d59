from typing import Any

from lsqcore._types import Floats

def solve(system: Any, sums: Floats, squares: Floats, whole: Floats) -> Floats | None: ...
