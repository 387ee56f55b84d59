from typing import Any

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Array, Floats

def evaluate(
    terms: Terms,
    solution: Any,
    table: Table,
    wants_norms: bool,
    bounds: Array | None = None,
    index: Array | None = None,
) -> tuple[Floats, bool]: ...
def user_roots(terms: Terms, solution: Any) -> Floats: ...
