from typing import Any

from numpy.typing import NDArray

LOWER: int
UPPER: int
UNIT: int
TRANSPOSED: int

def solve(
    a: NDArray[Any],
    b: NDArray[Any] | None,
    x: NDArray[Any],
    fill_nan: bool,
    operation: int = ...,
    flags: int = 0,
) -> tuple[int, int] | None: ...
def determinants(
    a: NDArray[Any], x: NDArray[Any], signs: NDArray[Any] | None
) -> tuple[int, int] | None: ...
def cholesky(a: NDArray[Any], x: NDArray[Any], flags: int) -> tuple[int, int] | None: ...
def qr(a: NDArray[Any], q: NDArray[Any] | None, r: NDArray[Any]) -> tuple[int, int] | None: ...
def quick_solve(a: object, b: object, triangle: int) -> NDArray[Any] | None: ...
def quick_inverse(a: object) -> NDArray[Any] | None: ...
def quick_determinant(a: object) -> Any: ...
