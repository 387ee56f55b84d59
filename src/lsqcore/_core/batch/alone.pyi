from lsqcore._core.batch.batch import Batch
from lsqcore._core.batch.members import Members
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Array

def solve_alone(members: Members, terms: Terms, batch: Batch, chosen: Array) -> bool: ...
