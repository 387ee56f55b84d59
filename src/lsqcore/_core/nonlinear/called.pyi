from collections.abc import Callable
from typing import Any

from lsqcore._core.nonlinear.model import Evaluator
from lsqcore._types import Array, Floats

class Call:
    def __init__(
        self, function: Callable[..., Any], x: Any, tidy: Callable[[Any], Array], n: int
    ) -> None: ...
    def __call__(self, params: Floats) -> Array: ...

class CalledModel(Evaluator):
    error: BaseException | None
    n_calls: int
    def __init__(
        self, function: Call, jacobian: Call | None, n_params: int, n_rows: int
    ) -> None: ...
    def slopes_at(self, params: Floats, low: Floats, high: Floats) -> Floats: ...
