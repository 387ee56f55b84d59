from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsqcore._types import Floats

ACTIVATIONS: tuple[str, ...]

class Network:
    parameters: Floats
    def __init__(self, sizes: Sequence[int], activation: str, output: str) -> None: ...
    def views(self, packed: Floats) -> list[Floats]: ...
    def predict(self, X: NDArray[Any]) -> Floats: ...

class Trainer:
    gradient: Floats
    velocity: Floats
    square: Floats
    def __init__(
        self,
        network: Network,
        X: NDArray[Any],
        y: Floats,
        weight: Floats | None,
        alpha: float,
        batch_size: int,
    ) -> None: ...
    def use_sgd(self, momentum: float, nesterov: bool) -> None: ...
    def use_adam(
        self, beta_1: float, beta_2: float, epsilon: float, n_steps_taken: int
    ) -> None: ...
    def epoch(self, rows: NDArray[np.intp], learning_rate: float = 0.0) -> float: ...
