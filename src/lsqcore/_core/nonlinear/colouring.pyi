from lsqcore._types import Array

def colour_columns(
    column_starts: Array, rows: Array, row_starts: Array, columns: Array, order: Array
) -> Array: ...
