"""The effects of further factors by Cholesky's method, which also gives their errors."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import linalg, sparse

from lsqcore._types import Array, Flags, Floats

#: A table of counts is kept dense while it has no more than this many entries for each row.
_DENSE_ENOUGH = 2


class DirectSystem:
    def __init__(
        self,
        factors: Sequence[tuple[Array, int]],
        weights: Floats | None,
        inverses: Floats,
        is_free: Flags,
    ) -> None:
        """`inverses` are of the first factor's weights. Only the `is_free` levels have effects."""
        first, *others = factors
        starts = np.cumsum([0, *(n_levels for _, n_levels in others)])
        diagonal = np.concatenate([np.bincount(codes, weights, size) for codes, size in others])
        gram = np.diag(diagonal.astype(float))
        for i, j in combinations(range(len(others)), 2):
            block = _dense(_cross_table(others[i], others[j], weights))
            gram[starts[i] : starts[i + 1], starts[j] : starts[j + 1]] = block
        tables = [_cross_table(first, other, weights) for other in others]
        is_dense = all(isinstance(table, np.ndarray) for table in tables)
        counts = np.hstack(tables) if is_dense else sparse.hstack([*map(sparse.csr_array, tables)])
        shares = counts * inverses[:, None]
        gram -= _dense(counts.T @ shares)
        #: For each level of the first factor, the shares of its weight that the others' have.
        self.shares = sparse.csr_array(shares)
        factor, failed = linalg.lapack.dpotrf(gram[np.ix_(is_free, is_free)])
        #: root @ root.T inverts the system. Levels without an effect have rows of zeros.
        self.root = np.zeros((len(is_free), len(factor)))
        #: The most by which the rest inflates a level's variance.
        self.inflation = np.inf
        if not failed:
            self.root[is_free] = linalg.lapack.dtrtri(factor, overwrite_c=True)[0]
            self.inflation = (diagonal * np.vecdot(self.root, self.root)).max()

    def solve(self, sums: Floats, squares: Floats, whole: Floats) -> Floats:
        return self.root @ (self.root.T @ sums)


def _cross_table(
    rows: tuple[Array, int], columns: tuple[Array, int], weights: Floats | None
) -> Any:
    """The weight of each pair of levels."""
    n, shape = len(rows[0]), (rows[1], columns[1])
    if shape[0] * shape[1] <= _DENSE_ENOUGH * n:
        pairs = rows[0].astype(np.intp) * shape[1] + columns[0]
        return np.bincount(pairs, weights, shape[0] * shape[1]).reshape(shape).astype(float)
    return sparse.csr_array(
        (np.ones(n) if weights is None else weights, (rows[0], columns[0])), shape
    )


def _dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
