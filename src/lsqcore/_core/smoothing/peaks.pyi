from lsqcore._types import Floats

def weigh_peaks(
    residuals: Floats, quantile: float, least_noise: float, least_weight: float
) -> tuple[Floats, Floats]: ...
