from lsqcore._core.linear.tile import Terms
from lsqcore._core.many.batch import Batch
from lsqcore._core.many.members import Members

def fit_in_lanes(members: Members, terms: Terms, batch: Batch, most_rows: int) -> None: ...
