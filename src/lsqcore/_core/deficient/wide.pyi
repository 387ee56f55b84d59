from typing import Any, final

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Floats

@final
class WideRows:
    outcome: int
    n_rows: int
    coef: Floats
    beta: Floats
    moves_intercept: bool
    condition: float
    def __init__(self, table: Table, terms: Terms) -> None: ...
    def fields(self) -> dict[str, Any]: ...
    def solve(self) -> bool: ...
