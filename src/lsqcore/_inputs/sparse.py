"""SciPy's sparse matrices, which the core reads a tile of rows at a time."""

import sys
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from lsqcore._core.data.sparse import SparseRows
from lsqcore._core.data.table import Table
from lsqcore._inputs.rows import check_values, usable_rows
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.sources import Source, as_source
from lsqcore._limits import check_columns
from lsqcore._types import Data, Flags, Floats

#: The most values of a dense form that a sparse matrix may be given, where nothing else will do.
LARGEST_DENSE = 25_000_000


class SparseSource(SparseRows):
    """Stands where a Source does. It has no mask and holds no times."""

    mask = None
    #: The same matrix as a canonical CSC, if it came as one. Never to be written to.
    by_columns: Any = None

    def near_its_origin(self) -> "SparseSource":
        return self

    @property
    def values(self) -> NoReturn:
        raise TypeError("X is sparse, but this call or basis needs its columns as an array")

    @cached_property
    def flaws(self) -> Floats:
        """For each row NaN if it holds one, else an infinity if it holds one, else zero."""
        flaws = np.zeros(self.n_rows)
        if np.isfinite(self.matrix.data).all():
            return flaws
        values = self.matrix.data
        at = np.flatnonzero(~np.isfinite(values))
        rows = np.searchsorted(self.matrix.indptr, at, "right") - 1
        flaws[rows] = values[at]
        flaws[rows[np.isnan(values[at])]] = np.nan
        return flaws


def is_sparse(value: Data) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(value)


def read_sparse(X: Data) -> Any:
    """A SparseSource; or a Source for a single column, which is no larger than y."""
    from scipy import sparse

    if X.ndim > 2:
        raise ValueError(f"X must be (rows,) or (rows, columns), not {X.shape}")
    if X.ndim == 1 or X.shape[1] < 2:
        return as_source(X.toarray(), "X")
    as_source(np.empty(0, X.dtype), "X")
    check_columns(0, X.shape[1])
    if X.format in ("csr", "csc"):  # SciPy's conversions trust the indices, and so does the core
        kind = sparse.csr_array if X.format == "csr" else sparse.csc_array
        X = kind((X.data, X.indices, X.indptr), X.shape)
        X.check_format(full_check=True)
    source = SparseSource(sparse.csr_array(X, dtype=np.float64))
    if X.format == "csc" and X.has_canonical_format:
        source.by_columns = sparse.csc_array(X, dtype=np.float64)
    return source


def sparse_source_of(table: Table) -> SparseSource | None:
    first = table.inputs[0] if len(table.inputs) == 1 else None
    return first if isinstance(first, SparseSource) else None


def checked_rows(table: Table, source: SparseSource) -> Flags:
    """The usable rows of a sparse table, all found finite, in time that follows its entries."""
    flaws = source.flaws
    outline = table.changed([Source(flaws)])
    usable = usable_rows(outline)
    name = "X"
    for row in np.flatnonzero(usable & (flaws != 0))[:1]:
        entries = slice(*source.matrix.indptr[row : row + 2])
        is_flaw = np.isnan if np.isnan(flaws[row]) else flaws[row].__eq__
        column = source.matrix.indices[entries][is_flaw(source.matrix.data[entries])][0]
        name = f"column {column} of X"
    check_values(outline, Schema(("x",), {}, arguments=(name,)))
    return usable
