from typing import final

from lsqcore._core.data.table import Table

@final
class RowsOfOnes(Table):
    def __init__(self, whole: Table, count: int) -> None: ...
    def level_column(self) -> tuple[int, float] | None: ...
