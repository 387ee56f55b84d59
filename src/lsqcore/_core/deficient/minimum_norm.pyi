from lsqcore._types import Array, Flags, Floats

def find_shares(
    rotated: Floats, order: Array, inverse: Floats, means: Floats | None, root_n: float
) -> tuple[Floats, bool]: ...
def spread(
    rotated: Floats, order: Array, inverse: Floats, shares: Floats, noise: Floats, scales: Floats
) -> tuple[Floats, Flags]: ...
