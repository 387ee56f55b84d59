"""A table's categorical columns apart from its numbers, so that they cost only their codes."""

from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.effects.levels import add_effects
from lsqcore._core.linear.evaluation import ScaledTerms
from lsqcore._core.linear.tile import TermKind, Terms
from lsqcore._inputs.indicators import codes_behind, is_indicators, width_of
from lsqcore._results.block_root import BlockRoot
from lsqcore._results.solution import Solution
from lsqcore._types import Array, Floats

#: Fewer indicators cost no more as columns.
FEWEST_INDICATORS = 8


class Category(NamedTuple):
    codes: Array
    #: The levels before this one have no column.
    first: int
    #: Where its columns are among the inputs.
    inputs: slice

    @property
    def n_levels(self) -> int:
        return self.first + self.inputs.stop - self.inputs.start


class Split(NamedTuple):
    #: The widest first.
    categories: list[Category]
    numbers: list[Any]
    #: Where those are among the inputs.
    places: Array

    @classmethod
    def of(cls, table: Table, terms: Terms) -> "Split | None":
        """None unless the terms are the inputs themselves, with many indicators among them."""
        if table.n_inputs < FEWEST_INDICATORS or terms.basis != TermKind.COLUMNS:
            return None
        categories, numbers, places, start = [], [], [], 0
        for part in table.inputs:
            stop = start + width_of(part)
            if is_indicators(part) and part.values.ndim == 2 and stop > start + 1:
                categories.append(Category(codes_behind(part), part.level, slice(start, stop)))
            elif stop > start:
                numbers.append(part)
                places.append(np.arange(start, stop))
            start = stop
        categories.sort(key=lambda category: -category.n_levels)
        if not categories or categories[0].n_levels <= FEWEST_INDICATORS:
            return None
        return cls(categories, numbers, np.concatenate([*places, np.zeros(0, int)]))

    def _numbers(self, found: Solution, n_rows: int) -> tuple[ScaledTerms, Table]:
        """The numbers, after a constant."""
        scales, offsets = found.scales[self.places], found.offsets[self.places]
        terms = ScaledTerms(
            Terms(len(self.places), True), TermKind.COLUMNS, scales, offsets, np.ones(len(scales))
        )
        return terms, Table(self.numbers or [np.empty((n_rows, 0))])

    def values(self, found: Solution, has_intercept: bool) -> tuple[Floats, bool]:
        """As ScaledTerms.values. A missing category gives NaN, without being reported."""
        beta = found.beta.reshape(-1, found.beta.shape[-1])
        slopes, units = beta[:, int(has_intercept) :], np.reshape(1 / found.target_scale, (-1, 1))
        constant = beta[:, 0] * has_intercept
        for category in self.categories:
            constant -= slopes[:, category.inputs] @ found.offsets[category.inputs]
        terms, table = self._numbers(found, len(self.categories[0].codes))
        values, finite = terms.values(
            table, np.column_stack([constant, slopes[:, self.places]]), units
        )
        for codes, first, at in self.categories:
            effects = np.zeros((len(beta), first + at.stop - at.start))
            effects[:, first:] = slopes[:, at] * (found.scales[at] * units)
            for own, series in zip(effects, values, strict=True):
                add_effects(codes, own, series)
        return values, finite

    def leverage(self, found: Solution, root: BlockRoot) -> tuple[Floats, bool]:
        terms, table = self._numbers(found, len(self.categories[0].codes))
        codes = np.array([category.codes for category in self.categories], np.intp)
        starts = np.cumsum([0, *(category.n_levels for category in self.categories[1:])])[:-1]
        known = codes.clip(0)
        norms = root.norms_at(known[0], known[1:] + starts[:, None], terms.matrix(table)[:, 1:])
        return np.where((codes < 0).any(axis=0), np.nan, norms), bool(np.isfinite(norms).all())
