from typing import final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import Terms

def with_user_intercept(root: ArrayLike, shifts: ArrayLike) -> NDArray[np.float64]: ...

@final
class ScaledTerms:
    def __init__(
        self,
        terms: Terms,
        basis: int,
        scales: ArrayLike,
        offsets: ArrayLike,
        stretches: ArrayLike,
        root_scale: float = 1,
    ) -> None: ...
    def values(
        self, table: Table, beta: ArrayLike, factors: ArrayLike
    ) -> tuple[NDArray[np.float64], bool]: ...
    def norms(
        self, table: Table, root: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], bool]: ...
    def matrix(self, table: Table) -> NDArray[np.float64]: ...
    def to_powers(self, origins: ArrayLike) -> NDArray[np.float64]: ...
    def in_powers(self, origins: ArrayLike, root: ArrayLike) -> NDArray[np.float64]: ...

@final
class Shortcut:
    def __init__(
        self, terms: ScaledTerms, beta: ArrayLike, factor: float, takes_rows: bool
    ) -> None: ...
    def at(self, x: object) -> np.float64 | NDArray[np.float64] | None: ...
