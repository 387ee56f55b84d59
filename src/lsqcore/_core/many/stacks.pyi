from lsqcore._core.many.batch import Batch
from lsqcore._core.many.members import Members

def fit_in_lanes(members: Members, batch: Batch, most_rows: int) -> None: ...
