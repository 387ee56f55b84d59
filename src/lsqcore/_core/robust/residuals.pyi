import numpy as np
from numpy.typing import ArrayLike, NDArray

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import Terms

_Floats = NDArray[np.float64]

LEAST_SLACK: float

class Passes:
    def __init__(
        self,
        table: Table,
        terms: Terms,
        basis: int,
        scales: ArrayLike,
        offsets: ArrayLike,
        stretches: ArrayLike,
        target_scale: float,
        root_scale: float,
    ) -> None: ...
    def write_residuals(self, beta: _Floats, out: _Floats) -> None: ...
    def weights(self) -> _Floats: ...
    def factor(
        self,
        root: _Floats,
        factors: _Floats | None = None,
        beta: _Floats | None = None,
        slack: _Floats | None = None,
        power: int = 2,
    ) -> _Floats: ...
    def left_out_squares(
        self, root: _Floats, projected: _Floats, target_offset: float, blur: _Floats
    ) -> _Floats: ...
