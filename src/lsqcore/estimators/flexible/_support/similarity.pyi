from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsqcore._types import Floats

def padded(n: int) -> int: ...

class Similarity:
    def __init__(
        self, radial: bool, gamma: float, coef0: float, degree: int, n_features: int
    ) -> None: ...
    def expand(self, X: NDArray[Any], centres: Floats, coef: Floats) -> Floats: ...
    def tabulate(
        self, X: NDArray[Any], centres: Floats, table: Floats, slots: NDArray[np.intp]
    ) -> None: ...

def combine(table: Floats, slots: NDArray[np.intp], coef: Floats) -> Floats: ...
def optimise(
    matrix: Floats,
    beta: Floats,
    gradient: Floats,
    bound: Floats,
    epsilon: float,
    tolerance: float,
    max_steps: int,
) -> tuple[Floats, int]: ...
