"""Takes the least-squares effects of factors out of a table's columns, without copying them.

The first factor goes exactly, by its means. What is left for the others is a System of equations.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np

from lsqcore._core.data.table import Weighting
from lsqcore._core.effects.levels import add_means
from lsqcore._core.linear.solver import NOISE_ROUNDINGS
from lsqcore._solve.effects.rows import Removal, Rows
from lsqcore._solve.factor import Factor, merge_factors
from lsqcore._types import Array, Flags, Floats

_EPS = float(np.finfo(float).eps)
#: A round that leaves less than this share of a column's squares has lost digits, and is repeated.
_LITTLE_LEFT = 1e-6
_MOST_ROUNDS = 5
_SAME = 1e-12


class System(Protocol):
    def solve(self, sums: Floats, squares: Floats, whole: Floats) -> Floats:
        """The other factors' effects on four columns that have lost the first factor's means.

        The columns have these `sums` by level and these `squares`, and had `whole` at first.
        """


class Demeaning:
    """The columns are the inputs and then the targets, each as value * scale - offset."""

    def __init__(self, rows: Rows, factors: Sequence[tuple[Array, int]]) -> None:
        """`factors` are as the core needs them."""
        self.rows, self.factors, self.scaling = rows, factors, rows.survey()
        self.scales, self.offsets = self.scaling.scales, self.scaling.offsets
        self.width, self._n_packs = len(self.scales), (len(self.scales) + 3) // 4
        #: For each factor so far, (packs, levels, 4). Lanes past the columns mean nothing.
        self.effects: list[Floats] = []

    @property
    def removal(self) -> Removal:
        return Removal(self.scaling, [size for _, size in self.factors], self.effects)

    @property
    def codes(self) -> list[Array]:
        return [codes for codes, _ in self.factors]

    @property
    def leaves_rows_out(self) -> bool:
        return bool(self.scaling.nobs < self.rows.n_rows)

    def row_weights(self) -> Floats | None:
        """Scaled, and 0 for an unusable row. None if they are all ones."""
        if self.rows.noise[0] == Weighting.UNWEIGHTED and not self.leaves_rows_out:
            return None
        return self.rows.each(self.removal.weights, (), lambda *parts: np.concatenate(parts))

    def remove_means(self, has_baseline: bool = False) -> None:
        """The first step. With a baseline, the first factor's first level has no effect."""
        squares, sums = self._sums(slice(1), self.width // 4 + 1)
        self.level_weights = weights = sums[self.width // 4, :, self.width % 4].copy()
        self.inverses = np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)
        self.inverses[0] *= not has_baseline
        squares, sums = squares[: self._n_packs], sums[: self._n_packs]
        self.effects = [np.zeros(sums.shape)]
        self._whole, self._before, self._totals = squares, squares, np.ones(len(weights)) @ sums
        self._left = squares - add_means(sums, self.inverses, self.effects[0])

    @property
    def squares(self) -> Floats:
        """Each column's weighted sum of squares, before any effects."""
        return self._whole.ravel()[: self.width]

    @property
    def centred_squares(self) -> Floats:
        """The same about the mean, which the offsets have nearly taken off."""
        return self.squares - self._totals.ravel()[: self.width] ** 2 / self.scaling.weight_sum

    @cached_property
    def noise(self) -> Floats:
        """The norm of each column's rounding errors."""
        level = np.abs(self.offsets) * self.scaling.weight_sum**0.5 / 2
        spread = np.sqrt(self.squares)
        noise = _EPS * (NOISE_ROUNDINGS * spread + level)
        if (precision := self.rows.precision) is not None:  # as the solver's stored_noise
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
            if not np.count_nonzero((left < _LITTLE_LEFT * before) & (before > self.noise**2)):
                break
            self.refine()

    def settles(self) -> bool:
        """Goes on until a round, which starts from the rows, leaves the same squares."""
        for _ in range(_MOST_ROUNDS):
            last = self._left
            self.refine()
            change, left = (np.abs(a).ravel()[: self.width] for a in (last - self._left, last))
            if (change <= _SAME * left + self.noise * (np.sqrt(left) + self.noise)).all():
                return True
        return False

    def refine(self) -> None:
        """One more round, on what the effects so far have left."""
        before = None
        if self._system is not None:
            before, sums = self._sums(slice(1, None))
            sums[-1, :, (self.width - 1) % 4 + 1 :] = 0
            steps = np.array([*map(self._system.solve, sums, before, self._whole)])
            ends = accumulate([0, *(n_levels for _, n_levels in self.factors[1:])])
            parts = [steps[:, start:stop] for start, stop in pairwise(ends)]
            if len(self.effects) > 1:
                parts = [old + step for old, step in zip(self.effects[1:], parts, strict=True)]
            self.effects[1:] = map(np.ascontiguousarray, parts)
        squares, sums = self._sums(slice(1))
        self._before = squares if before is None else before
        self._left = squares - add_means(sums, self.inverses, self.effects[0])

    def _sums(self, which: slice, n_packs: int = 0) -> tuple[Floats, Floats]:
        one_pass = partial(self.removal.sums, which, n_packs or self._n_packs)
        return self.rows.each(
            one_pass, self.codes, lambda *parts: tuple(map(sum, zip(*parts, strict=True)))
        )

    def squares_left(self) -> Floats:
        return self._sums(slice(0))[0].ravel()[: self.width]

    def by_column(self, factor: int) -> Floats:
        """A factor's effects as (levels, columns)."""
        effects = self.effects[factor]
        return effects.transpose(1, 0, 2).reshape(effects.shape[1], -1)[:, : self.width]

    def unusable_rows(self, weights: Floats | None) -> Flags | None:
        return weights == 0 if weights is not None and self.leaves_rows_out else None

    def factorise(
        self, units: Floats, intercept: bool, skipped: Flags | None, removal: Removal | None = None
    ) -> Factor:
        """The factor of what is left, or of what another `removal` leaves, in those units."""
        one_pass = partial((removal or self.removal).factor, units, intercept)
        factor = self.rows.each(
            one_pass, [skipped, *self.codes], lambda *parts: merge_factors([*parts])
        )
        return factor if factor.precision is None else factor.changed(precision=None)
