"""The effects of further factors by conjugate gradients, for any number of levels."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from lsqcore._core.effects import steps
from lsqcore._core.effects.cells import Cells
from lsqcore._core.effects.laplacian import Laplacian
from lsqcore._types import Array, Floats

#: The squared error to stop at, as a share of the squares that are left. It enters the slopes
#: squared. The diagonal understates it where levels are poorly connected, so it needs a margin.
_GOAL_BY_DIAGONAL, _GOAL_BY_GRAPH = 1e-18, 1e-16
#: A factor with no more levels adds only that many steps.
_FEW_LEVELS = 16


class IteratedSystem:
    """Preconditioned by the diagonal, and once that proves slow, by each factor's graph."""

    def __init__(
        self,
        factors: Sequence[tuple[Array, int]],
        counts: Array,
        weights: Floats | None,
        is_exact: bool,
    ) -> None:
        """`counts` has the usable rows of each level of the first factor."""
        codes, sizes = zip(*factors, strict=True)
        self.cells = Cells(codes, sizes, counts, weights)
        self.anchors, self._n_cells = self.cells.anchors, len(self.cells.levels)
        #: For each level, the first of its connected set. A set's common shift is not determined.
        self.sets = self.cells.connected_sets(sizes)
        self._set_sizes = np.bincount(self.sets)[self.sets]
        self._ranges = [slice(*ends) for ends in pairwise(accumulate([0, *sizes[1:]]))]
        diagonal = self.cells.diagonal()
        is_free = (diagonal > 0) & (self._set_sizes > 1)
        self._diagonal = diagonal * is_free
        self._inverses = (is_free / np.where(is_free, diagonal, 1)).repeat(4).reshape(-1, 4)
        self._graphs: list[tuple[slice, Laplacian]] = []
        self._has_tried_graphs = False
        #: Whether to go on to the last digits, as nearly collinear columns need.
        self.is_exact = is_exact
        #: Whether the lightest cells are lost in rounding, so that the steps misjudge their error.
        own = self.cells.weights
        self.is_doubtful = own is not None and len(own) > 0 and own.min() < 1e-14 * own.max()

    @property
    def goal(self) -> float:
        return (_GOAL_BY_GRAPH if self._graphs else _GOAL_BY_DIAGONAL) * (not self.is_exact)

    def solve(self, sums: Floats, squares: Floats, whole: Floats) -> Floats:
        if (found := steps.solve(self, self._consistent(sums), squares, whole)) is None:
            raise unsettled_error()
        return found

    def close(self) -> None:
        """Frees what only solving needs."""
        del self.cells, self._graphs

    def _consistent(self, sums: Floats) -> Floats:
        """Each connected set's sums cancel, but for rounding, which no effects could remove."""
        totals = np.array([np.bincount(self.sets, own) for own in (*sums.T, self._diagonal)]).T
        means = totals[:, :4] / np.where(totals[:, 4:] > 0, totals[:, 4:], 1)
        return np.subtract(sums, means[self.sets] * self._diagonal[:, None], order="C")

    def precondition(self, residuals: Floats) -> Floats:
        pull = residuals * self._inverses
        for levels, graph in self._graphs:
            pull[levels] = residuals[levels]
            graph.solve(pull[levels])
        return pull

    def factor_graphs(self, at_any_cost: bool) -> bool:
        """Whether the preconditioner changed. A graph of many edges is seldom poorly connected."""
        if self._has_tried_graphs and not at_any_cost:
            return False
        cells, n_cells = self.cells, self._n_cells
        done = [levels for levels, _ in self._graphs]
        if not self._has_tried_graphs:
            cells.merge_groups()
        self._has_tried_graphs = True
        for f, levels in enumerate(self._ranges):
            n_levels = levels.stop - levels.start
            if n_levels <= _FEW_LEVELS or levels in done:
                continue
            graph = Laplacian(n_levels)
            most_edges = 2 * n_cells if at_any_cost else max(n_cells // 8, 12 * n_levels)
            groups = cells.bounds, cells.levels[:, f], levels.start, cells.weights
            if graph.add_groups(*groups, _most_pairs(n_cells / 2 / len(cells.bounds)), most_edges):
                graph.eliminate(_most_pairs(n_cells / n_levels))
                self._graphs.append((levels, graph))
        return len(self._graphs) > len(done)


def unsettled_error() -> ValueError:
    return ValueError(
        "the absorbed effects did not settle: their levels are too poorly connected, or the "
        "weights too uneven, for the slopes to have ten digits"
    )


def _most_pairs(affordable: float) -> int:
    """How many edges one exact elimination may add."""
    return int(max(6, min(affordable, 300)))
