from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

class Ensemble:
    n_trees: int
    n_features: int
    def __new__(cls, n_features: int) -> Self: ...
    def predict(
        self,
        X: NDArray[Any],
        max_threads: int,
        tree: int | None = None,
        rows: NDArray[np.intp] | None = None,
    ) -> NDArray[np.float64]: ...
    def to_arrays(self) -> dict[str, NDArray[Any]]: ...
    @staticmethod
    def from_arrays(n_features: int, arrays: dict[str, NDArray[Any]]) -> Ensemble: ...
