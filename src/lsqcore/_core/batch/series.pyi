from lsqcore._core.batch.batch import Batch
from lsqcore._core.batch.members import Members
from lsqcore._core.batch.shared import SharedTerms

def fit_series(members: Members, batch: Batch, shared: SharedTerms) -> None: ...
