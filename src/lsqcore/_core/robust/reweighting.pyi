from enum import IntEnum

from lsqcore._core.robust.losses import Loss
from lsqcore._types import Floats

class Stop(IntEnum):
    SETTLED = 0
    UNSETTLED = 1
    SEPARATED = 2
    FAILED = 3

class Reweighted:
    most_rounds: int
    @property
    def scale(self) -> float: ...
    @property
    def spread(self) -> float: ...
    @property
    def holds_scale(self) -> bool: ...
    @property
    def n_looks(self) -> int: ...

def weights_of(loss: Loss, residuals: Floats, scale: float) -> Floats: ...
def curvatures_of(loss: Loss, residuals: Floats, scale: float) -> Floats: ...
