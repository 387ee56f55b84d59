from lsqcore._core.data.table import Table
from lsqcore._types import Array

class Members:
    table: Table
    count: int
    most_rows: int
    @staticmethod
    def series(table: Table) -> Members: ...
    @staticmethod
    def equal(table: Table, count: int) -> Members: ...
    @staticmethod
    def bounded(table: Table, index: Array | None, bounds: Array) -> Members: ...
    @staticmethod
    def windows(table: Table, length: int) -> Members: ...
    @staticmethod
    def spans(table: Table, index: Array | None, spans: Array, longest: int) -> Members: ...
