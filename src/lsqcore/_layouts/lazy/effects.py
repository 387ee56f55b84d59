"""Absorbed effects and instruments on blocks. Labels and weights are here, and X on the workers."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._layouts.lazy.blocks import whole
from lsqcore._layouts.lazy.errors import share_of
from lsqcore._layouts.lazy.points import BlockTable, added
from lsqcore._results.scaling import SCALING_FIELDS, Scaling
from lsqcore._results.solution import Solution
from lsqcore._solve.effects.rows import Rows, terms_table
from lsqcore._solve.factor import Factor
from lsqcore._types import Array, Floats


class BlockRows(Rows):
    def __init__(self, blocks: Any) -> None:
        """Of a ChunkedRows."""
        self._blocks, self._factor = blocks, blocks.reduced.factor
        self.model, self.noise = blocks.reduced.model, blocks.reduced.noise
        self.n_inputs, self.precision = self._factor.n_inputs, self._factor.precision
        self._scaling = Scaling(**{name: getattr(self._factor, name) for name in SCALING_FIELDS})
        #: The scaling of a polynomial whose terms stand in place of the inputs.
        self._expanded: Scaling | None = None

    @cached_property
    def _edges(self) -> list[int]:
        return np.cumsum([0, *(count or 0 for count in self._blocks.each(_count_rows))]).tolist()

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self._edges[-1]

    def survey(self) -> Scaling:
        return self._scaling

    def of_terms(self) -> tuple[Self, Scaling]:
        own, k, given = (
            copy.copy(self),
            len(self._factor.r) - self.model.has_intercept,
            self._scaling,
        )
        own._expanded, own.n_inputs, own.precision = given, k, None
        own._scaling = dataclasses.replace(
            given,
            scales=np.append(np.ones(k), given.scales[-1]),
            offsets=np.append(np.zeros(k), given.offsets[-1]),
        )
        return own, given

    def with_rows(self, target: Floats, weights: Floats | None) -> Self:
        blocks, own = self._blocks, np.ones(len(target)) if weights is None else weights
        cuts = (np.split(np.array(rows), self._edges[1:-1]) for rows in (target, own))
        changed = []
        for block, y, weight in zip(blocks.blocks, *cuts, strict=True):
            name = "z" if "z" in block.parts else "y"
            kept = block.parts.keys() - {name, "weights", "sigma"}
            parts = {own: part for own, part in block.parts.items() if own in kept}
            changed.append(
                block._replace(
                    parts=parts | {name: whole(y), "weights": whole(weight)},
                    cuts={own: at for own, at in block.cuts.items() if own in kept},
                )
            )
        return type(self)(type(blocks)(blocks.reader, changed, blocks.options))

    def laid_out(self, values: Floats) -> Floats:
        return values.copy()

    def each(
        self,
        function: Callable[..., Any],
        by_row: Sequence[Array | None],
        merge: Callable[..., Any],
    ) -> Any:
        cuts = [slice(*ends) for ends in pairwise(self._edges)] if by_row else []
        extras = [[None if own is None else own[at] for own in by_row] for at in cuts]
        leaf = partial(_on_block, function, self._expanded)
        return self._blocks.each(leaf, extras or None, partial(_merge_given, merge))

    def errors(
        self,
        covariance: Any,
        model: LinearModel,
        found: Solution,
        make_table: Callable[..., Table] | None = None,
        by_row: Sequence[Array | None] = (),
    ) -> Solution:
        share, finish = share_of(covariance, model, found)
        return finish(self.each(partial(_share, share, model, make_table), by_row, added))

    def factor(self) -> Factor:
        return self._factor


def _count_rows(table: Table, model: LinearModel) -> int:
    return table.n_rows


def _on_block(
    function: Callable[..., Any],
    expanded: Scaling | None,
    table: BlockTable,
    model: LinearModel,
    by_row: Sequence[Any] = (),
) -> Any:
    return function(
        table if expanded is None else table.like(terms_table(expanded, table, model)), *by_row
    )


def _merge_given(merge: Callable[..., Any], *parts: Any) -> Any:
    given = [part for part in parts if part is not None]
    return merge(*given) if given else None


def _share(share: Any, model: LinearModel, make_table: Any, table: BlockTable, *by_row: Any) -> Any:
    return share(table if make_table is None else table.like(make_table(table, *by_row)), model)
