"""Absorbed effects. By Frisch, Waugh and Lovell, the slopes are those of what the effects leave."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.effects.cells import is_nested, remove_singletons
from lsqcore._core.effects.levels import LevelPasses
from lsqcore._core.linear.tile import TermKind
from lsqcore._design.models import LinearModel, array_model
from lsqcore._errors import TooFewRowsError
from lsqcore._inputs.factors import Labelled, without_gaps
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._results.effects import Effects
from lsqcore._results.solution import Solution
from lsqcore._solve.effects.demeaning import Demeaning
from lsqcore._solve.effects.iterated import IteratedSystem, unsettled_error
from lsqcore._solve.effects.rows import Errors, Rows, without_target
from lsqcore._solve.factor import Factor
from lsqcore._solve.rounding import without_noise
from lsqcore._types import Array, Flags, Floats

#: Iterated effects leave errors up to about this share of a column, which is then its noise.
_ITERATED_NOISE = 1e-11
#: Columns whose errors the others inflate by more than this need their effects to the last digit.
_MOST_INFLATION = 1e3


class Absorption:
    """One table's problem with the effects taken out: its `factor`, and its `errors`.

    The factor has the model's terms, and leaves any intercept with no share.
    """

    def __init__(self, rows: Rows, factors: Sequence[Labelled], is_exact: bool = False) -> None:
        """`is_exact` asks for the effects to their last digits, which the slopes do not need."""
        model = rows.model
        self.factors, self._first = factors, int(model.has_intercept)
        k = model.terms.n_terms - self._first
        if not 0 < k <= LARGEST_TRIANGLE:
            raise ValueError(f"absorb needs from 1 to {LARGEST_TRIANGLE:,} columns in X, not {k:,}")
        #: The factors by size, since the largest is eliminated exactly.
        self._order = sorted(range(len(factors)), key=lambda f: -len(factors[f].labels))
        self._codes = without_gaps([factors[f] for f in self._order])
        if (count := len(factors[0].codes)) != rows.n_rows:
            raise ValueError(f"X has {rows.n_rows} rows, but absorb has {count}")
        rows, scaling = (rows, None) if model.terms.basis == TermKind.COLUMNS else rows.of_terms()
        self._columns = columns = Demeaning(rows, self._codes)
        weights = columns.row_weights()
        self._find_singletons(columns.unusable_rows(weights))
        columns.remove_means()
        self._system = (
            IteratedSystem(self._codes, self._counts[0], weights, is_exact)
            if len(factors) > 1
            else None
        )
        del weights
        columns.remove_effects(self._system)
        if self._system is not None and self._system.is_doubtful and not columns.settles():
            raise unsettled_error()
        #: From the columns as demeaned, to the model's terms and the target in the scaling.
        self._units = np.ones(k + 1) if scaling is None else np.append(1 / columns.scales[:k], 1)
        self._offsets = np.zeros(k) if scaling is None else columns.offsets[:k]
        terms = scaling or columns.scaling
        self.factor = self._factorise().changed(
            basis=terms.basis,
            stretches=terms.stretches,
            origins=terms.origins,
            scales=np.concatenate([terms.scales[: terms.n_inputs], columns.scales[k : k + 1]]),
            offsets=np.concatenate([terms.offsets[: terms.n_inputs], columns.offsets[k : k + 1]]),
        )
        if self._system is not None:
            self._system.close()

    def _find_singletons(self, skipped: Flags | None) -> None:
        """A row alone in a level is fitted exactly, and does not count. Its effect still does."""
        usable = None if skipped is None else ~skipped
        counts = [self.factors[f].counts_among(usable) for f in self._order]
        self._counts, self._has_rows = counts, [own > 0 for own in counts]
        self._has_singletons = any(np.count_nonzero(own == 1) for own in counts)
        if self._has_singletons:
            starts = np.cumsum([0, *map(len, counts)], dtype=np.int32)
            levels = np.array([codes for codes, _ in self._codes])
            levels += starts[:-1, None]
            skipped = np.zeros(levels.shape[1], bool) if skipped is None else skipped
            remove_singletons(levels, left := np.concatenate(counts), skipped.view(np.uint8))
            if not left.any():
                raise TooFewRowsError(
                    "every row is alone in a level of absorb, so none is left for the slopes"
                )
            counts = np.split(left, starts[1:-1])
        self.skipped, self._sizes = skipped, [int(np.count_nonzero(own)) for own in counts]

    def _factorise(self) -> Factor:
        columns, k = self._columns, len(self._units) - 1
        noise = columns.noise[:k]
        if self._system is not None:
            noise = np.maximum(noise, _ITERATED_NOISE * np.sqrt(columns.squares[:k]))
        while True:
            factor = columns.factorise(self._units, True, self.skipped)
            r, rss = factor.r[1:, 1:] / factor.scales, factor.rss / factor.scales[k:] ** 2
            own_noise = noise * self._units[:k] * factor.root_scale / columns.scaling.root_scale
            r, lost, inflation = without_noise(r, own_noise + (own_noise == 0))
            if self._system is None or self._system.is_exact or inflation < _MOST_INFLATION:
                break
            self._system.is_exact = True
            columns.refine()
            columns.refine()
        whole = np.zeros((k + 1, k + 2))
        whole[0, 0], whole[1:, 1:] = factor.r[0, 0], r
        first = 1 - self._first
        return factor.changed(r=whole[first:, first:], rss=rss + lost, has_constant=not first)

    @property
    def rank(self) -> int:
        """The effects' degrees of freedom, beside those of the model's intercept."""
        return sum(self._sizes) - len(self._sizes) + 1 - self._first

    def _nested_rank(self, clusters: Sequence[Labelled]) -> int:
        """How many of them belong to factors whose levels each lie within one cluster."""
        skipped = None if self.skipped is None else self.skipped.view(np.uint8)
        return sum(
            size - 1
            for (codes, n_levels), size in zip(self._codes, self._sizes, strict=True)
            if any(
                codes is way.codes or is_nested(codes, n_levels, way.codes, skipped)
                for way in clusters
            )
        )

    def _on_rows(self, found: Solution) -> Solution:
        k, beta, root = len(self._units) - 1, found.beta.copy(), found.root.copy()
        beta[: self._first] = root[: self._first] = 0
        ones, zeros = np.ones(k), np.zeros(k)
        return found.changed(
            beta=beta,
            root=root,
            basis=0,
            scales=ones,
            offsets=zeros,
            stretches=ones,
            origins=zeros,
        )

    def _within(self) -> tuple[Callable[..., Table], list[Any], LinearModel]:
        """What makes a table of what the effects leave, its arguments by row, and its model."""
        columns, k = self._columns, len(self._units) - 1
        within = partial(columns.removal.within, np.append(self._units[:k], 1 / columns.scales[k]))
        return within, [self.skipped, *columns.codes], array_model(k, bool(self._first))

    def curvature(self, found: Solution, factors: Floats) -> tuple[Floats, Floats]:
        """Were each weight times its factor, of 1 or below 0: (root, the terms' curvature in it).

        The effects of the factor with the most levels, and so the fewest rows, adjust to that.
        """
        within, by_row, model = self._within()
        left, (codes, size) = self._on_rows(found), self._codes[0]
        leaf = partial(_negative_sums, within, model, left, size)
        gram, sums, totals = self._columns.rows.each(leaf, [factors, codes, *by_row], _added)
        shifts = np.divide(
            sums, totals[:, None], out=np.zeros_like(sums), where=totals[:, None] != 0
        )
        return left.root, np.eye(len(gram)) - gram - sums.T @ shifts

    def errors(self, covariance: Errors, found: Solution, has_target: bool = True) -> Solution:
        """A solution of the factor, with this covariance. Without a target, y counts as zero."""
        within, by_row, model = self._within()
        errors = self._columns.rows.errors(
            covariance.after_absorbing(self._nested_rank),
            model,
            self._on_rows(found),
            within if has_target else partial(without_target, within),
            by_row,
        )
        own = {name: getattr(errors, name) for name in ("root", "test_dof", "details")}
        return found.changed(**own, classic_root=found.root)

    def finish(self, found: Solution) -> Solution:
        """A solution of the factor, with its effects and the sums that they have a part in."""
        within_r2 = 1 - found.rss / found.tss if found.tss > 0 else np.nan
        found = found.changed(tss=self._total_squares(), effects=self._effects(found))
        return found.adding(within_r2=within_r2)

    def _total_squares(self) -> float:
        columns, root_scale = self._columns, self.factor.root_scale
        if self._first and not self._has_singletons:
            return float(
                columns.centred_squares[-1] * (root_scale / columns.scaling.root_scale) ** 2
            )
        own = columns.factorise(
            self._units, True, self.skipped, columns.removal._replace(effects=[])
        )
        squares = own.rss[0] + np.square(own.r[1:, -1]).sum()
        return float(squares * (root_scale / own.root_scale / own.scales[-1]) ** 2)

    def _effects(self, found: Solution) -> Effects:
        columns, n = self._columns, len(self.factors)
        against = self._units / found.target_scale
        against[:-1] *= -found.beta[self._first :]
        values = [columns.by_column(f) @ against for f in range(n)]
        values[0] += self._offsets @ against[:-1]
        sets, start = [], 0
        for f in range(1, n):
            assert self._system is not None
            own = self._system.sets[start : start + len(values[f])] - start
            of_largest = own[(self._system.anchors[:, f - 1] - start)]
            values[0] += values[f][of_largest]
            values[f] -= values[f][own]
            if np.count_nonzero((used := own[self._has_rows[f]]) != used[0]):
                sets.append((self._order[f], own, of_largest))
            start += len(own)
        for own, has_rows in zip(values, self._has_rows, strict=True):
            own[~has_rows] = np.nan
        return Effects(
            tuple(factor.name for factor in self.factors),
            tuple(factor.labels for factor in self.factors),
            tuple(values[self._order.index(f)] for f in range(n)),
            self._order[0],
            float(found.coef[0]) if self._first else 0.0,
            tuple(sets),
            self.rank,
        )


def _added(*parts: tuple[Floats, ...]) -> tuple[Floats, ...]:
    return tuple(np.sum(own, axis=0) for own in zip(*parts, strict=True))


def _negative_sums(
    within: Callable[..., Table],
    model: LinearModel,
    left: Solution,
    n_levels: int,
    table: Table,
    factors: Floats,
    codes: Array,
    *by_row: Any,
) -> tuple[Floats, Floats, Array]:
    """The Gram matrix and the level sums of rows with negative factors, and the levels' weights."""
    scaling = left.basis, left.scales, left.offsets, left.stretches, 1, left.root_scale
    passes = LevelPasses(within(table, *by_row), model.terms, *scaling)
    weights, sizes = passes.weights(), -factors.clip(None, 0)
    triangle = passes.factor(left.root, np.sqrt(sizes))
    packs = passes.score_sums([(codes, n_levels)], None, sizes * np.sqrt(weights))
    sums = packs.transpose(1, 0, 2).reshape(packs.shape[1], -1)[:n_levels, : len(left.root)]
    return triangle.T @ triangle, sums @ left.root, np.bincount(codes, weights * factors, n_levels)
