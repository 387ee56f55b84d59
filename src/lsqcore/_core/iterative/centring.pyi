from typing import Any

from lsqcore._types import Floats

def split_factor(factor: Any) -> tuple[Floats, Floats, bool]: ...
def join_intercept(
    scaling: Any, slopes: Floats, means: Floats, target_means: Floats, constant: float
) -> tuple[Floats, Floats, bool]: ...
def net_penalties(
    scales: Floats, weight_sum: float, target_scale: float, l1_ratio: float
) -> tuple[Floats, Floats]: ...
def write_costs(
    history: Floats, rest: float, weight_sum: float, target_scale: float, out: Floats
) -> None: ...
