from typing import Any

from numpy.typing import NDArray

def reduce(a: NDArray[Any], tolerance: float) -> tuple[int, ...]: ...
