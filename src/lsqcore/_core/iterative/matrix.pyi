from typing import Any, final

from lsqcore._types import Floats

@final
class Matrix:
    def __init__(
        self,
        values: Any,
        roots: Floats | None = None,
        means: Floats | None = None,
        is_upper: bool = False,
    ) -> None: ...
    def residuals(self, b: Floats, w: Floats) -> Floats: ...
    def squared_errors(self, targets: Floats, slopes: Floats) -> Floats: ...
    def correlate(self, r: Floats) -> Floats: ...
    def factor(
        self, targets: Floats, diagonal: Floats, solved: bool = False
    ) -> tuple[Floats, Floats]: ...
