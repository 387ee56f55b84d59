from collections.abc import Callable
from typing import Self, final

from lsqcore._core.nonlinear.model import Evaluator, TracedModel
from lsqcore._types import Floats

@final
class OrthogonalModel(Evaluator):
    def __new__(cls, model: TracedModel, m: int, k: int) -> Self: ...
    def tangents(self, params: Floats, rows: Floats) -> Floats: ...

def plain_rows(x: object, sigma_x: object, y: object, sigma: object) -> Floats | None: ...
def find_feet(
    evaluate: Callable[[Floats], tuple[Floats, Floats]],
    x: Floats,
    sigma_x: Floats,
    y: Floats,
    precisions: Floats,
    precision: float,
) -> tuple[Floats, Floats, Floats]: ...
