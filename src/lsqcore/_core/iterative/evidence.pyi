from lsqcore._types import Floats

def best_penalty(
    singular: Floats,
    projected: Floats,
    rest: float,
    n: float,
    variance: float,
    noise_prior: tuple[float, float],
    slope_prior: tuple[float, float],
) -> tuple[float, float, float, float]: ...
