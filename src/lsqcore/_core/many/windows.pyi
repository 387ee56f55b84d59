from lsqcore._core.many.batch import Batch
from lsqcore._core.many.members import Members
from lsqcore._types import Floats

def fit_windows(members: Members, batch: Batch, scales: Floats) -> None: ...
