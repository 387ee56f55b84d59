"""A Jacobian by forward differences, with one call for each group of columns that share no row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from lsqcore._core.nonlinear.colouring import colour_columns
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
        by_row = (
            sparse.csr_array(pattern if sparse.issparse(pattern) else np.atleast_2d(pattern)) != 0
        )
        if by_row.shape != shape:
            raise ValueError(f"jac_sparsity has shape {by_row.shape}, and the Jacobian {shape}")
        self.function, self.box, self.pattern = function, box, by_row.tocsc()
        self.precision = float(np.finfo(first.dtype).eps)
        self.step = np.sqrt(self.precision) if step is None else np.abs(np.asarray(step, float))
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
        #: Each parameter's size, or the size at which it shows in the values.
        self.sizes = np.zeros(shape[1])

    def __call__(self, x: Floats) -> Any:
        base, changes = self.function(x).astype(float), np.empty(self.pattern.nnz)
        steps, groups = np.empty(len(x)), np.arange(len(self.columns))
        filled, starts = self.counts > 0, self.pattern.indptr[:-1][self.counts > 0]
        rounding = self.precision * np.add.reduceat(np.abs(base)[self.pattern.indices], starts)
        sizes = np.maximum(np.abs(x), self.sizes)
        sizes[sizes == 0] = 1
        for _ in range(3):
            moved = self._moved(x, self.step * sizes)
            for group in groups:
                point, columns, rows = x.copy(), self.columns[group], self.rows[group]
                point[columns], steps[columns] = moved[columns], moved[columns] - x[columns]
                changes[self.entries[group]] = (self.function(point) - base)[rows]
            effects = np.add.reduceat(np.abs(changes), starts)
            # Terms that cancel leave more rounding than the residuals show.
            is_lost = np.zeros(len(x), bool)
            is_lost[filled] = effects < _LEAST_CHANGE * np.maximum(
                rounding, self._noise(changes, steps, x, starts)
            )
            is_lost &= sizes < 1
            if not is_lost.any():
                break
            self.sizes[is_lost] = sizes[is_lost] = np.minimum(
                np.maximum(sizes[is_lost] * 1e4, 1e-4), 1
            )
            groups = np.flatnonzero([is_lost[columns].any() for columns in self.columns])
        parts = changes / steps.repeat(self.counts), self.pattern.indices, self.pattern.indptr
        matrix = sparse.csc_array(parts, self.pattern.shape)
        return matrix.toarray() if self.is_dense else matrix

    def _noise(self, changes: Floats, steps: Floats, x: Floats, starts: Any) -> Floats:
        """For each column, the rounding of all the terms in its rows."""
        rows = self.pattern.indices
        terms = np.bincount(
            rows, np.abs(changes * (x / steps).repeat(self.counts)), self.pattern.shape[0]
        )
        return self.precision * np.add.reduceat(terms[rows], starts)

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
