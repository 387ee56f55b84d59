from lsqcore._core.data.table import Table
from lsqcore._core.nonlinear.model import Evaluator
from lsqcore._core.robust.losses import Loss
from lsqcore._types import Floats

def fit_curves(
    model: Evaluator,
    table: Table,
    starts: Floats,
    bounds: Floats,
    loss: Loss,
    tolerance: float,
    most_steps: int,
    is_guess: bool,
) -> tuple[Floats, Floats | None]: ...
