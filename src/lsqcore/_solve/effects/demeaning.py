"""Takes the least-squares effects of factors out of a table's columns, without copying them.

The first factor goes exactly, by its means. What is left for the others is a System of equations.
"""

from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.effects.levels import LevelPasses, Within
from lsqcore._core.linear.fitting import survey_table
from lsqcore._core.linear.solver import NOISE_ROUNDINGS, precision_of
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.linear.tile import TermKind, Terms
from lsqcore._inputs.sources import Source
from lsqcore._types import Array, Flags, Floats

_EPS = float(np.finfo(float).eps)
#: A round that leaves less than this share of a column's squares has lost digits, and is repeated.
_LITTLE_LEFT = 1e-6
_MOST_ROUNDS = 5


class System(Protocol):
    def solve(self, sums: Floats, squares: Floats, whole: Floats) -> Floats:
        """The other factors' effects on four columns that have lost the first factor's means.

        The columns have these `sums` by level and these `squares`, and had `whole` at first.
        """


class Demeaning:
    """The columns are the inputs and then the targets, each as value * scale - offset."""

    def __init__(
        self,
        table: Table,
        factors: Sequence[tuple[Array, int]],
        centred: bool,
        gaps: Flags | None = None,
    ) -> None:
        """`factors` are as the core needs them. Check `outcome` before anything else."""
        self.table, self.factors = table, factors
        self.width = table.n_inputs + table.n_targets
        # As a last column, ones give the levels' weights, and NaN stands for a missing label.
        ones = np.broadcast_to(1.0, table.n_rows) if gaps is None else np.where(gaps, np.nan, 1.0)
        parts = (*table.inputs, *table.targets)
        self._all = Table(parts, [Source(ones)], table.weights, table.weighting, table.drop_nan)
        self.outcome, self.scaling = survey_table(self._all, Terms(self.width, centred))
        if self.outcome != Outcome.SOLVED:
            return
        self.scales, self.offsets = (self.scaling[name][:-1] for name in ("scales", "offsets"))
        self._passes = LevelPasses(
            self._all,
            Terms(self.width, False),
            TermKind.COLUMNS,
            self.scales,
            self.offsets,
            1,
            1,
            self.scaling["root_scale"],
        )
        self._n_packs = (self.width + 3) // 4
        #: For each factor so far, (packs, levels, 4). Lanes past the columns mean nothing.
        self.effects: list[Floats] = []

    @classmethod
    def of_codes(cls, table: Table, factors: Sequence[tuple[Array, int]], centred: bool) -> Self:
        """For codes of any integer type, among which a negative one is missing."""
        factors = [(np.ascontiguousarray(codes, np.int32), size) for codes, size in factors]
        if all(codes.min() >= 0 for codes, _ in factors):
            return cls(table, factors, centred)
        gaps = np.any([codes < 0 for codes, _ in factors], axis=0)
        return cls(table, [(codes.clip(0), size) for codes, size in factors], centred, gaps)

    @property
    def leaves_rows_out(self) -> bool:
        return bool(self.scaling["nobs"] < self.table.n_rows)

    def row_weights(self) -> Floats | None:
        """Scaled, and 0 for an unusable row. None if they are all ones."""
        is_even = self.table.weighting == Weighting.UNWEIGHTED
        return None if is_even and not self.leaves_rows_out else self._passes.weights()

    def remove_means(self, has_baseline: bool = False) -> None:
        """The first step. With a baseline, the first factor's first level has no effect."""
        squares, sums = self._passes.sums([], self.factors[:1], self.width // 4 + 1)
        weights = sums[self.width // 4, :, self.width % 4]
        self.level_weights = weights.copy()
        with np.errstate(divide="ignore"):
            self.inverses = np.where(weights > 0, 1 / weights, 0)
        self.inverses[0] *= not has_baseline
        squares, sums = squares[: self._n_packs], sums[: self._n_packs]
        self.effects = [sums * self.inverses[:, None]]
        self._whole, self._before, self._totals = squares, squares, np.ones(len(weights)) @ sums
        self._left = squares - _products(sums, self.effects[0])

    @property
    def squares(self) -> Floats:
        """Each column's weighted sum of squares, before any effects."""
        return self._whole.ravel()[: self.width]

    @property
    def centred_squares(self) -> Floats:
        """The same about the mean, which the offsets have nearly taken off."""
        return self.squares - self._totals.ravel()[: self.width] ** 2 / self.scaling["weight_sum"]

    @property
    def noise(self) -> Floats:
        """The norm of each column's rounding errors."""
        level = np.abs(self.offsets) * self.scaling["weight_sum"] ** 0.5 / 2
        spread = np.sqrt(self.squares)
        noise = _EPS * (NOISE_ROUNDINGS * spread + level)
        if (precision := precision_of(self.table)) is not None:  # as the solver's stored_noise
            m = len(precision)
            noise[:m] += np.minimum(precision * np.hypot(spread, 2 * level)[:m], spread[:m] / 4)
        return noise

    def remove_effects(self, system: System | None) -> None:
        """The second step, with the system of any other factors."""
        self._system = system
        if system is not None:
            self.refine()
        for _ in range(_MOST_ROUNDS):
            before, left = (a.ravel()[: self.width] for a in (self._before, self._left))
            if not ((left < _LITTLE_LEFT * before) & (before > self.noise**2)).any():
                break
            self.refine()

    def refine(self) -> None:
        """One more round, on what the effects so far have left."""
        before = None
        if self._system is not None:
            before, sums = self._sums(self.factors[1:])
            sums[-1, :, (self.width - 1) % 4 + 1 :] = 0
            steps = np.array([*map(self._system.solve, sums, before, self._whole)])
            ends = np.cumsum([n_levels for _, n_levels in self.factors[1:]])
            parts = np.split(steps, ends[:-1], axis=1)
            if len(self.effects) > 1:
                parts = [old + step for old, step in zip(self.effects[1:], parts, strict=True)]
            self.effects[1:] = map(np.ascontiguousarray, parts)
        squares, sums = self._sums(self.factors[:1])
        step = sums * self.inverses[:, None]
        self.effects[0] += step
        self._before = squares if before is None else before
        self._left = squares - _products(sums, step)

    def _removed(self) -> list[tuple[Any, Floats]]:
        return [(codes, own) for (codes, _), own in zip(self.factors, self.effects, strict=False)]

    def _sums(self, factors: Any) -> tuple[Floats, Floats]:
        return self._passes.sums(self._removed(), factors, self._n_packs)

    def squares_left(self) -> Floats:
        return self._sums([])[0].ravel()[: self.width]

    def by_column(self, factor: int) -> Floats:
        """A factor's effects as (levels, columns)."""
        effects = self.effects[factor]
        return effects.transpose(1, 0, 2).reshape(effects.shape[1], -1)[:, : self.width]

    def unusable_rows(self, weights: Floats | None) -> Flags | None:
        return weights == 0 if weights is not None and self.leaves_rows_out else None

    def within(self, factors: Floats, skipped: Flags | None) -> Table:
        """The table of what is left, times a factor for each column, without the `skipped` rows."""
        table, m = self.table, self.table.n_inputs
        inputs, targets = (
            Within(
                parts,
                self._removed(),
                at.start,
                self.scales[at],
                self.offsets[at],
                factors[at],
                skipped,
            )
            for parts, at in ((table.inputs, slice(0, m)), (table.targets, slice(m, None)))
        )
        return Table([inputs], [targets], table.weights, table.weighting, skipped is not None)


def _products(sums: Floats, means: Floats) -> Floats:
    """For each lane, over the levels. As a matrix product, which is the quickest way."""
    return np.diagonal(sums.mT @ means, axis1=1, axis2=2)
