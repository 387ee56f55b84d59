from lsqcore._core.linear.tile import Terms
from lsqcore._core.many.batch import Batch
from lsqcore._core.many.members import Members
from lsqcore._types import Array

def solve_alone(members: Members, terms: Terms, batch: Batch, chosen: Array) -> bool: ...
