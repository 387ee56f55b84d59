from typing import Any

from numpy.typing import NDArray

def solve(
    a: NDArray[Any], b: NDArray[Any] | None, x: NDArray[Any], fill_nan: bool
) -> tuple[int, bool] | None: ...
def determinants(
    a: NDArray[Any], x: NDArray[Any], signs: NDArray[Any] | None
) -> tuple[int, bool] | None: ...
