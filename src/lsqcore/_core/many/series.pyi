from typing import Any

from lsqcore._core.linear.table import Table
from lsqcore._core.linear.tile import Terms
from lsqcore._core.many.batch import Batch
from lsqcore._core.many.members import Members
from lsqcore._types import Array, Floats

def precise_terms(table: Table, terms: Terms, frame: dict[str, Any]) -> Floats: ...
def fit_series(
    members: Members,
    batch: Batch,
    used: Array,
    terms: Floats,
    shared: tuple[Any, ...] | None = None,
) -> None: ...
