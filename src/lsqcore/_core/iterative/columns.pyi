from typing import Any

from lsqcore._core.data.table import Table
from lsqcore._types import Array, Floats

def copy_columns(
    table: Table, rows: Array, roots: Floats, centre: bool
) -> tuple[Floats, Floats]: ...
def scale_entries(matrix: Any, roots: Floats, centre: bool) -> tuple[Floats, Floats]: ...
