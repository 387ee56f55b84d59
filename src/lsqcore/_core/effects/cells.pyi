from collections.abc import Sequence
from typing import final

from lsqcore._types import Array, Floats

@final
class Cells:
    bounds: Array
    levels: Array
    weights: Floats | None
    anchors: Array
    def __init__(
        self, codes: Sequence[Array], sizes: Sequence[int], counts: Array, weights: Floats | None
    ) -> None: ...
    def multiply(self, x: Floats) -> Floats: ...
    def diagonal(self) -> Floats: ...
    def connected_sets(self, sizes: Sequence[int]) -> Array: ...

def remove_singletons(levels: Array, counts: Array, skipped: Array) -> None: ...
def is_nested(inner: Array, n_levels: int, outer: Array, skipped: Array | None) -> bool: ...
