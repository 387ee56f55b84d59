from collections.abc import Callable
from typing import Any, Self, final

from lsqcore._core.nonlinear.model import Evaluator
from lsqcore._types import Array, Floats

@final
class Call:
    def __new__(
        cls, function: Callable[..., Any], x: Any, tidy: Callable[[Any], Array], n: int
    ) -> Self: ...
    def __call__(self, params: Floats) -> Array: ...

@final
class CalledModel(Evaluator):
    error: BaseException | None
    n_calls: int
    def __new__(
        cls,
        function: Call,
        jacobian: Call | None,
        n_params: int,
        n_rows: int,
        jacobian_error: float = 0,
    ) -> Self: ...
    def slopes_at(self, params: Floats, low: Floats, high: Floats) -> Floats: ...
