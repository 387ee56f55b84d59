from collections.abc import Callable
from typing import final

from lsqcore._core.robust.families import Family
from lsqcore._core.robust.linear import Linear
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.residuals import Passes
from lsqcore._core.robust.reweighting import Stop
from lsqcore._types import Floats

@final
class Streamed(Linear):
    def __init__(self, loss: Loss, n_rows: int, nobs: int, p: int) -> None: ...
    @property
    def row_values(self) -> Floats: ...
    @property
    def row_weights(self) -> Floats: ...
    @property
    def row_scratch(self) -> Floats: ...
    @property
    def values_before(self) -> Floats: ...
    @property
    def costs(self) -> Floats: ...
    def noise_level(self, knows_sigma: bool) -> float: ...
    def adopt(self, passes: Passes, beta: Floats, root: Floats, weight: float) -> None: ...
    def observe(
        self,
        family: Family,
        mass: float,
        cost_before: float,
        may_separate: bool,
        goal: float,
        near_goal: float,
    ) -> None: ...
    @property
    def last_beta(self) -> Floats: ...
    def penalise(self, ridge: Floats) -> None: ...
    def look_once(self, scale: float) -> tuple[float, Floats]: ...
    def settle(
        self,
        solver: Callable[[], bool | None],
        is_solved: bool,
        evaluator: Callable[[], float] | None = None,
    ) -> Stop: ...
