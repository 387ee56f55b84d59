from typing import Self, final

from lsqcore._core.nonlinear.program import Program
from lsqcore._types import Array, Floats

class Evaluator: ...

@final
class TracedModel(Evaluator):
    def __new__(cls, program: Program) -> Self: ...
    def evaluate(
        self, params: Floats, inputs: Floats | None, with_derivatives: bool = False
    ) -> Floats: ...
    def agrees(self, params: Floats, inputs: Floats | None, expected: Array) -> bool: ...
