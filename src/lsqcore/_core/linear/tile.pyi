from enum import IntEnum
from typing import Any

from numpy.typing import ArrayLike

HIGHEST_DEGREE: int

class TermKind(IntEnum):
    COLUMNS = 0
    CHEBYSHEV = 1
    POWERS = 2

class Terms:
    n_terms: int
    basis: int
    powers: Any
    def __init__(
        self,
        n_inputs: int,
        has_constant: bool,
        powers: ArrayLike | None = None,
        centred: bool = True,
    ) -> None: ...
