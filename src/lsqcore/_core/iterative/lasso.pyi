from lsqcore._core.iterative.matrix import Matrix
from lsqcore._types import Floats

def solve_path(
    matrix: Matrix,
    b: Floats,
    norms: Floats,
    blur: Floats,
    l1: Floats,
    l2: Floats,
    alphas: Floats,
    tol: float,
    rest: float,
    most_sweeps: int,
    history_length: int,
    positive: bool,
    start: Floats | None = None,
) -> tuple[Floats, Floats, Floats]: ...
