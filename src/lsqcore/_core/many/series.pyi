from lsqcore._core.many.batch import Batch
from lsqcore._core.many.members import Members
from lsqcore._core.many.shared import SharedTerms

def fit_series(members: Members, batch: Batch, shared: SharedTerms) -> None: ...
