from collections.abc import Sequence
from typing import Any, final

from lsqcore._core.data.table import Computed
from lsqcore._core.robust.residuals import Passes
from lsqcore._types import Array, Flags, Floats

class LevelPasses(Passes):
    def sums(
        self,
        removed: Sequence[tuple[Array, Floats]],
        summed: Sequence[tuple[Array, int]],
        n_packs: int,
    ) -> tuple[Floats, Floats]: ...
    def score_sums(
        self, summed: Sequence[tuple[Array, int]], beta: Floats | None, factors: Floats | None
    ) -> Floats: ...
    def scores(self, beta: Floats | None, factors: Floats | None) -> Floats: ...

@final
class Within(Computed):
    def __init__(
        self,
        parts: Sequence[Any],
        removed: Sequence[tuple[Array, Floats]],
        first: int,
        scales: Floats,
        offsets: Floats,
        factors: Floats,
        skipped: Flags | None,
    ) -> None: ...

@final
class MovingSums(Computed):
    def __init__(self, values: Floats, length: int) -> None: ...

def add_means(sums: Floats, inverses: Floats, effects: Floats) -> Floats: ...
def add_effects(codes: Array, effects: Floats, values: Floats) -> None: ...
