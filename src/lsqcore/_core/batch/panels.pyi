from lsqcore._core.batch.batch import Batch
from lsqcore._core.batch.spans import Spans
from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Floats

def fit_panel(
    table: Table, spans: Spans, terms: Terms, batch: Batch, full_length: int, halflife: float
) -> Floats | None: ...
