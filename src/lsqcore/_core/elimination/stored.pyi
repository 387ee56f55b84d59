from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

class StoredFactors:
    n: int
    packed: NDArray[np.float64]
    order: NDArray[np.intp]
    row_exponents: NDArray[np.intc]
    column_exponents: NDArray[np.intc]
    def __new__(cls, n: int) -> Self: ...
    def factor(self, a: NDArray[Any]) -> tuple[int, int] | None: ...
    def restore(
        self,
        packed: NDArray[Any],
        order: NDArray[Any],
        row_exponents: NDArray[Any],
        column_exponents: NDArray[Any],
    ) -> None: ...
    def solve(self, b: NDArray[Any], x: NDArray[Any]) -> bool: ...
