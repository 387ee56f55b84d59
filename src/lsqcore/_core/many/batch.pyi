from lsqcore._core.linear.table import Table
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
    frames: Floats
    routes: Array
    status: Array
    weighted: bool
    def __init__(self, count: int, table: Table, terms: Terms, centres: bool) -> None: ...
    def set_frame(
        self, to_user: Floats, shifts: Floats, least_norm: float = 0, root_scale: float = 1
    ) -> None: ...
    def set_rules(self, fewest_rows: int, n_filling: int, is_last_resort: bool) -> None: ...
