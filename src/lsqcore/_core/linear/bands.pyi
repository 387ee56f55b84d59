from typing import final

from lsqcore._core.robust.residuals import Passes
from lsqcore._types import Floats

@final
class SplinePasses(Passes):
    def factor_splines(
        self, knots: Floats, degree: int, target_offset: float
    ) -> tuple[Floats, Floats, float]: ...
