from typing import final

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import Terms
from lsqcore._types import Floats

@final
class SharedTerms:
    @staticmethod
    def of(table: Table, terms: Terms) -> SharedTerms | None: ...
    def factorise(self) -> bool: ...
    def record(self, weighted: bool) -> Floats | None: ...
