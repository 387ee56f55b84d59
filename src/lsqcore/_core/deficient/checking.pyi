from lsqcore._types import Array, Floats

def keep_predictions(
    rotated: Floats, order: Array, inverse: Floats, shares: Floats, noise: Floats, root: Floats
) -> None: ...
