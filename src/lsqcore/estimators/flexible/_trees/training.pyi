from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsqcore.estimators.flexible._trees.binning import BinnedMatrix
from lsqcore.estimators.flexible._trees.ensemble import Ensemble

class Forest:
    ensemble: Ensemble
    def __init__(
        self,
        binned: BinnedMatrix,
        target: NDArray[np.float64],
        weight: NDArray[np.float64] | None,
        rows: NDArray[np.uint32],
        rules: dict[str, float],
        unit: float,
        n_draws: int,
        n_trees: int,
        max_threads: int,
    ) -> None: ...
    def grow(self, seeds: NDArray[np.uint64]) -> NDArray[np.float64]: ...
    def counts(self, seed: int) -> NDArray[np.float64]: ...

class Booster:
    ensemble: Ensemble
    gains: NDArray[np.float64]
    def __init__(
        self,
        binned: BinnedMatrix,
        target: NDArray[np.float64],
        weight: NDArray[np.float64] | None,
        rows: NDArray[np.uint32],
        rules: dict[str, float],
        unit: float,
        held_out: NDArray[Any],
        n_sampled: int,
        max_threads: int,
    ) -> None: ...
    def draft(self, seed: int, features: NDArray[np.intc] | None = None) -> None: ...
    def leaf_rows(self) -> list[NDArray[np.intp]]: ...
    def commit(
        self, rate: float, residual: NDArray[np.float64], leaf_values: Sequence[float] | None = None
    ) -> float: ...
