from typing import Any

from lsqcore._types import Array, Floats

def correlations_of(
    matrix: Floats, rows: Array, scales: Floats, tolerance: float
) -> tuple[Floats | None, Any]: ...
def band_of(
    matrix: Any, scales: Floats, tolerance: float, least_fill: float
) -> tuple[Floats | None, tuple[int, int] | None]: ...
def substitute(band: Floats, columns: Floats) -> None: ...
