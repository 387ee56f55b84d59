from typing import Any

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Floats

def held_out_squares(
    table: Table,
    terms: Terms,
    factor: Any,
    directions: Floats,
    projected: Floats,
    lost: Floats,
    blur: float,
    errors: Floats | None = None,
) -> Floats: ...
def copy_rows(
    table: Table, terms: Terms, factor: Any, shifts: Floats, factors: Floats, stride: int
) -> Floats: ...
