from typing import Any

from numpy.typing import NDArray

class BinnedMatrix:
    def __init__(self, X: NDArray[Any], rows: NDArray[Any], max_threads: int) -> None: ...
