from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsqcore._types import Floats

def loss_and_gradient(
    X: NDArray[Any],
    positive: NDArray[np.uint8],
    weight: Floats | None,
    centre: Floats,
    coef: Floats,
    curvature: Floats | None,
) -> tuple[float, Floats]: ...
def log_odds(X: NDArray[Any], coef: Floats) -> Floats: ...
def probabilities(odds: Floats) -> Floats: ...
