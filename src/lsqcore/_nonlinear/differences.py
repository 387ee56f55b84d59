"""A Jacobian by forward differences, with one call for each group of columns that share no row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from lsqcore._core.nonlinear.colouring import colour_columns
from lsqcore._inputs.sources import as_source
from lsqcore._types import Data, Floats

#: A step that moves the values by fewer roundings than this is taken again, longer.
_LEAST_CHANGE = 1e4


class Differences:
    """Called with a point, it gives a sparse matrix, or a dense one if there is no `pattern`."""

    def __init__(
        self,
        function: Callable[[Floats], Floats],
        pattern: Data,
        first: Floats,
        box: Floats,
        step: Data,
    ) -> None:
        shape, self.is_dense = (len(first), box.shape[1]), pattern is None
        pattern = np.ones(shape, bool) if pattern is None else pattern
        if not sparse.issparse(pattern):
            pattern = np.atleast_2d(as_source(pattern, "jac_sparsity").values) != 0
        by_row = sparse.csr_array(pattern) != 0
        if by_row.shape != shape:
            raise ValueError(f"jac_sparsity has shape {by_row.shape}, and the Jacobian {shape}")
        self.function, self.box, self.pattern = function, box, by_row.tocsc()
        self.precision = float(np.finfo(first.dtype).eps)
        self.step = np.sqrt(self.precision) if step is None else np.abs(np.asarray(step, float))
        self.ones = self.pattern.astype(float)
        self.counts = np.diff(self.pattern.indptr)
        colours = np.arange(shape[1])
        if not self.is_dense:
            parts = self.pattern.indptr, self.pattern.indices, by_row.indptr, by_row.indices
            order = np.argsort(-self.counts // 8, kind="stable")  # long columns first
            colours = colour_columns(*(np.asarray(part, np.intp) for part in (*parts, order)))
        self.columns, self.entries = (
            _grouped(colours),
            _grouped(colours.repeat(self.counts), colours.max()),
        )
        self.rows = [self.pattern.indices[entries] for entries in self.entries]
        #: The size at which each parameter would weigh as much as all the terms in its rows.
        self.sizes = np.zeros(shape[1])

    def __call__(self, x: Floats) -> Any:
        base, changes = self.function(x).astype(float), np.empty(self.pattern.nnz)
        groups = np.arange(len(self.columns))
        sizes = np.maximum(np.abs(x), self.sizes)
        sizes[sizes == 0] = 1
        for _ in range(3):
            moved = self._moved(x, self.step * sizes)
            for group in groups:
                point, columns, rows = x.copy(), self.columns[group], self.rows[group]
                point[columns] = moved[columns]
                changes[self.entries[group]] = (self.function(point) - base).take(rows)
            steps, effects = moved - x, self._matrix(np.abs(changes))
            # Terms that cancel leave more rounding than the residuals show.
            terms = self.ones.T @ np.maximum(np.abs(base), effects @ np.abs(x / steps))
            shares = effects.T @ np.ones(len(base)) / terms
            is_lost = (shares < _LEAST_CHANGE * self.precision) & (sizes < 1)
            if not is_lost.any():
                break
            sizes[is_lost] = np.clip(sizes[is_lost] * 1e4, 1e-4, 1)
            groups = np.flatnonzero([is_lost[columns].any() for columns in self.columns])
        most = np.minimum(np.maximum(100 * np.abs(x), sizes), 1)
        self.sizes = np.fmin(np.abs(steps) / shares, most)
        matrix = self._matrix(changes / steps.repeat(self.counts))
        return matrix.toarray() if self.is_dense else matrix

    def _matrix(self, entries: Floats) -> Any:
        parts = entries, self.pattern.indices, self.pattern.indptr
        return sparse.csc_array(parts, self.pattern.shape)

    def _moved(self, x: Floats, lengths: Floats) -> Floats:
        """Forwards, unless a bound leaves more room behind."""
        low, high = self.box
        is_back = (x + lengths > high) & (x - low > high - x)
        return np.clip(x + np.where(is_back, -lengths, lengths), low, high)


def _grouped(colours: Any, last: int | None = None) -> list[Any]:
    """The positions that have each colour."""
    last = colours.max() if last is None else last
    colours = colours.astype(np.min_scalar_type(last))  # small integers sort in linear time
    ends = np.cumsum(np.bincount(colours, minlength=last + 1))
    return np.split(np.argsort(colours, kind="stable"), ends[:-1])
