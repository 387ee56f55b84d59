from lsqcore._core.linear.tile import Terms
from lsqcore._core.many.batch import Batch
from lsqcore._core.many.members import Members

def fit_windows(members: Members, terms: Terms, batch: Batch) -> None: ...
