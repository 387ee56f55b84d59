from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import Terms

def solve_table(
    table: Table, terms: Terms, keep_target_axis: bool
) -> tuple[int, NDArray[np.float64], NDArray[np.float64]]: ...
def factor_table(table: Table, terms: Terms) -> tuple[int, NDArray[np.float64]]: ...
def unpack(packed: NDArray[np.float64]) -> dict[str, Any]: ...
def survey_table(table: Table, terms: Terms) -> tuple[int, dict[str, Any]]: ...
