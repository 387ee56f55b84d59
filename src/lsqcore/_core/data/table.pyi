from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Weighting(IntEnum):
    UNWEIGHTED = 0
    WEIGHTS = 1
    SIGMAS = 2

class Computed:
    n_rows: int
    n_columns: int

class Table:
    inputs: tuple[Any, ...]
    targets: tuple[Any, ...]
    weights: Any
    schema: Any
    points: tuple[tuple[int, ...], bool | None] | None
    n_rows: int
    n_inputs: int
    n_targets: int
    weighting: Weighting
    drop_nan: bool
    def __init__(
        self,
        inputs: Sequence[Any],
        targets: Sequence[Any] = (),
        weights: Any = None,
        weighting: Weighting = ...,
        drop_nan: bool = False,
    ) -> None: ...
    def changed(
        self,
        inputs: Sequence[Any] | None = None,
        targets: Sequence[Any] | None = None,
        weights: Any = None,
        weighting: Weighting | None = None,
    ) -> Table: ...
    def read(self, start: int, stop: int) -> tuple[NDArray[np.float64], NDArray[np.bool_]]: ...

def plain_table(
    X: object,
    y: object,
    weights: object,
    sigma: object,
    missing: object,
    most_dims: int,
    most_y_dims: int = 1,
) -> Table | None: ...
