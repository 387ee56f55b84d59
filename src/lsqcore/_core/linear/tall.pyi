from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Summary = tuple[int | None, bool, bool]

class State(IntEnum):
    DONE = 0
    RANK_DEFICIENT = 1
    MAY_BE_CUT = 2

def solve_members(
    a: NDArray[Any], b: NDArray[Any], stack: tuple[int, ...]
) -> tuple[_Floats, _Floats, _Floats, NDArray[np.uint8], _Summary]: ...
def solve_wide_members(
    a: NDArray[Any], b: NDArray[Any], stack: tuple[int, ...]
) -> tuple[_Floats, _Floats, NDArray[np.uint8], _Summary] | None: ...
def invert_members(
    a: NDArray[Any], cutoffs: _Floats
) -> tuple[_Floats, _Floats, NDArray[np.uint8], _Summary]: ...
