from lsqcore._core.data.table import Table
from lsqcore._types import Floats

NOISE_ROUNDINGS: float

def precision_of(table: Table) -> Floats | None: ...
