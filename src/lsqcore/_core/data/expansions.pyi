from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from lsqcore._core.data.table import Computed

HIGHEST_SPLINE_DEGREE: int

class Monomials(Computed):
    def __init__(self, sources: Sequence[Any], steps: ArrayLike) -> None: ...

class Ladder(Computed):
    def __init__(
        self, source: Any, degree: int, centre: float, reach: float, legendre: bool
    ) -> None: ...

class Waves(Computed):
    def __init__(self, source: Any, order: int, period: float, phase: float) -> None: ...

class Bells(Computed):
    def __init__(self, sources: Sequence[Any], centres: ArrayLike, widths: ArrayLike) -> None: ...

class Splines(Computed):
    source: Any
    knots: Any
    degree: int
    first: int
    def __init__(self, source: Any, breaks: list[float], degree: int, first: int) -> None: ...
