from typing import Any, Self

from numpy.typing import NDArray

class BinnedMatrix:
    def __new__(cls, X: NDArray[Any], rows: NDArray[Any], max_threads: int) -> Self: ...
