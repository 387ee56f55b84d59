from typing import Any

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Array, Floats

PENDING: int
SHARED: int
IN_LANES: int
ALONE: int

class Batch:
    coef: Floats
    sums: Floats
    own: Floats
    scalings: Floats
    routes: Array
    status: Array
    weighted: bool
    has_pending: bool
    has_own_scalings: bool
    def __init__(self, count: int, table: Table, terms: Terms, centres: bool) -> None: ...
    def shared_scaling(self) -> dict[str, Any]: ...
    def all_scalings(self) -> Floats: ...
    def complete(self, shared: Floats | None) -> Floats: ...
    def finish(self) -> Floats: ...
    def set_rules(self, fewest_rows: int, n_filling: int, is_last_resort: bool) -> None: ...

def unpack_triangles(own: Floats, start: int, p: int) -> Floats: ...
