from typing import final

from lsqcore._types import Array, Floats

@final
class Laplacian:
    def __init__(self, n_vertices: int) -> None: ...
    def add_groups(
        self,
        bounds: Array,
        levels: Array,
        first: int,
        weights: Floats | None,
        most_pairs: int,
        most_edges: int,
    ) -> bool: ...
    def eliminate(self, most_pairs: int) -> None: ...
    def solve(self, values: Floats) -> None: ...
