from lsqcore._core.curves.model import Model
from lsqcore._core.linear.table import Table
from lsqcore._core.losses import Loss
from lsqcore._types import Floats

def fit_curves(
    model: Model,
    table: Table,
    starts: Floats,
    bounds: Floats,
    loss: Loss,
    tolerance: float,
    most_steps: int,
) -> tuple[Floats, Floats | None]: ...
