from typing import Any

from lsqcore._types import Floats

def split_factor(factor: Any) -> tuple[Floats, Floats, bool]: ...
def join_intercept(
    frame: Any, slopes: Floats, means: Floats, target_means: Floats, constant: float
) -> tuple[Floats, Floats, bool]: ...
