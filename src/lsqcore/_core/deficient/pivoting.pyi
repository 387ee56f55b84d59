from lsqcore._types import Array, Floats

def pivot(
    columns: Floats, noise: Floats, targets: Floats, most: int
) -> tuple[Floats, Array, Floats]: ...
