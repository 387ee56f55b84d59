import numpy as np
from numpy.typing import NDArray

def singular_values(squares: NDArray[np.float64]) -> NDArray[np.float64]: ...
