from lsqcore._core.batch.batch import Batch
from lsqcore._core.batch.members import Members
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Floats

def fit_in_lanes(members: Members, terms: Terms, batch: Batch, most_rows: int) -> None: ...
def factors_in_lanes(batch: Batch) -> Floats: ...
