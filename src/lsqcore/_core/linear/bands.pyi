from lsqcore._core.robust.residuals import Passes
from lsqcore._types import Floats

class SplinePasses(Passes):
    def factor_splines(
        self, knots: Floats, degree: int, target_offset: float
    ) -> tuple[Floats, Floats, float]: ...
