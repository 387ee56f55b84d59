from typing import Any

from numpy.typing import NDArray

def first_non_finite(X: NDArray[Any], allow_nan: bool) -> tuple[int, int] | None: ...
