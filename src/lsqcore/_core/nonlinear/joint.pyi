from typing import Self, final

from lsqcore._core.data.table import Table
from lsqcore._core.nonlinear.model import Evaluator
from lsqcore._types import Array, Floats

@final
class JointSteps:
    def __new__(
        cls, model: Evaluator, table: Table, starts: Floats, bounds: Floats, which: Array
    ) -> Self: ...
    def run(self, tolerance: float) -> tuple[Floats, int] | None: ...
