import numpy as np
from numpy.typing import NDArray

from lsqcore._core.linear.table import Table

def input_ranges(table: Table) -> tuple[NDArray[np.float64], bool]: ...
