from lsqcore._core.batch.batch import Batch
from lsqcore._core.batch.members import Members
from lsqcore._core.linear.tile import Terms

def fit_windows(members: Members, terms: Terms, batch: Batch) -> None: ...
