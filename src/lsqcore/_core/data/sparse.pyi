from typing import Any

from lsqcore._core.data.table import Computed, Table
from lsqcore._types import Array

class SparseRows(Computed):
    matrix: Any
    def __init__(self, matrix: Any) -> None: ...

class SomeRows(Computed):
    def __init__(self, whole: Computed, rows: slice | Array) -> None: ...

class PickedRows(Table):
    def __init__(self, whole: Table, rows: Array) -> None: ...
