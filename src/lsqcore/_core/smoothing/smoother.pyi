from typing import final

from lsqcore._core.smoothing.splines import Spline
from lsqcore._types import Floats

@final
class Smoother:
    spline: Spline
    def __init__(self, spline: Spline, x: Floats) -> None: ...
    def residuals(self, y: Floats, coef: Floats) -> Floats: ...
    def solve(
        self, y: Floats, weights: Floats, alphas: Floats, keeps_factors: bool = False
    ) -> tuple[Floats, Floats | None, Floats, Floats]: ...
