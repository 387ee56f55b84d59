"""Errors that hold when rows are not independent: within clusters, or near each other in time.

Each is a sandwich whose filling is the Gram matrix of sums of the rows' scores. Blocks of rows give
shares of those sums, which add up in the order of the rows.
"""

import dataclasses
import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.effects.levels import LevelPasses, MovingSums
from lsqcore._core.linear.fitting import triangle_of
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel
from lsqcore._errors import TooFewRowsError
from lsqcore._inference.covariances import Covariance
from lsqcore._inference.passes import passes_over
from lsqcore._inference.sandwich import bread_of
from lsqcore._inputs.factors import Labelled, RowLabels, describe, pairs_of, without_gaps
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import Statistics
from lsqcore._types import Array, Flags, Floats

if TYPE_CHECKING:
    from lsqcore._methods.robust import Reweighting


class Scores(NamedTuple):
    """Each row's weighted terms, times its weighted residual or else its factor."""

    passes: LevelPasses
    beta: Floats
    factors: Floats | None
    #: From those to the user's units.
    size: float
    #: None if all the rows are.
    usable: Flags | None


@dataclass(slots=True)
class Share:
    """What some rows give. The covariance's root is outer @ (filling @ root).T."""

    root: Floats
    outer: Floats
    sums: tuple[Any, ...]

    def __add__(self, other: "Share") -> "Share":
        return Share(self.root, self.outer, tuple(map(operator.add, self.sums, other.sums)))


#: Takes scores and the rows' clusters to the sums of a Share.
Summing = Callable[[Scores, Sequence[Labelled]], tuple[Any, ...]]


def share_of_rows(
    summing: Summing,
    found: Solution,
    ways: Sequence[Labelled],
    table: Table,
    model: LinearModel,
    robust: Any,
    is_all: bool = False,
) -> Share:
    """`is_all` says that the table has all the rows of the fit."""
    passes = passes_over(table, model, found, found.root_scale, LevelPasses)
    usable = None if is_all and found.nobs == table.n_rows else passes.weights() > 0
    root, outer, size, factors = bread_of(passes, found, robust)
    # Only the target's scale keeps a sum of residuals within range.
    scores = Scores(passes, found.beta, factors, size * found.target_scale, usable)
    return Share(root, outer / found.target_scale, summing(scores, ways))


@dataclass(frozen=True)
class Dependence(Covariance):
    @property
    def ways(self) -> Sequence[Labelled]:
        """The clusters that the sums go by."""
        return ()

    @abstractmethod
    def summing(self, found: Solution) -> Summing: ...

    @abstractmethod
    def fill(self, share: Share, found: Solution) -> tuple[Floats, Solution]:
        """The corrected filling times the root, and the solution with what it records."""

    def apply(
        self, table: Table, model: LinearModel, found: Solution, robust: "Reweighting | None"
    ) -> Solution:
        if not found.root.size:
            return found
        share = share_of_rows(self.summing(found), found, self.ways, table, model, robust, True)
        return self.finish(model, found, share)

    def finish(self, model: LinearModel, found: Solution, share: Share) -> Solution:
        """From the share of all the rows."""
        filling, found = self.fill(share, found)
        if not (unit := Statistics(model, found)._unit_noise) > 0:
            return found
        if len(filling) != filling.shape[1]:
            filling = triangle_of(filling)
        return found.changed(root=share.outer.dot(filling.T) / unit, classic_root=found.root)


@dataclass(slots=True)
class ClusterSums:
    #: The clusters that have usable rows.
    labels: Array
    sums: Floats

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        labels = np.union1d(self.labels, other.labels)
        sums = np.zeros((len(labels), self.sums.shape[1]))
        for part in self, other:
            sums[labels.searchsorted(part.labels)] += part.sums
        return ClusterSums(labels, sums)


def _sum_clusters(scores: Scores, ways: Sequence[Labelled]) -> tuple[ClusterSums, ...]:
    found = []
    for way in ways:
        packs = scores.passes.score_sums(without_gaps([way]), scores.beta, scores.factors)
        sums = packs.transpose(1, 0, 2).reshape(packs.shape[1], -1)[
            : len(way.labels), : len(scores.beta)
        ]
        if scores.size != 1:
            sums *= scores.size
        present = None if scores.usable is None else way.counts_among(scores.usable) > 0
        kept = slice(None) if present is None or present.all() else present
        found.append(ClusterSums(way.labels[kept], sums[kept]))
    return tuple(found)


@dataclass(frozen=True)
class Clustered(Dependence):
    """Liang and Zeger's sandwich, or in two ways that of Cameron, Gelbach and Miller."""

    labels: RowLabels = dataclasses.field(kw_only=True)
    #: How much of the rank is absorbed effects within clusters, which cost no degrees of freedom.
    nested_rank: int = 0

    def of_rows(self, rows: slice | Array) -> "Clustered":
        own = self.labels.of_rows(rows)
        return self if own is self.labels else dataclasses.replace(self, labels=own)

    def after_absorbing(self, nested_rank: Callable[[Sequence[Labelled]], int]) -> "Clustered":
        return dataclasses.replace(self, nested_rank=nested_rank(self.labels.factors))

    @cached_property
    def ways(self) -> Sequence[Labelled]:
        return with_pairs(self.labels.factors)

    def summing(self, found: Solution) -> Summing:
        return _sum_clusters

    def fill(self, share: Share, found: Solution) -> tuple[Floats, Solution]:
        counts = [len(own.labels) for own in share.sums]
        for way, count in zip(self.labels.factors, counts, strict=False):
            if count < 2:
                raise TooFewRowsError(
                    f"{describe(way.name, 'clusters')} puts all the usable rows in one cluster, "
                    "and errors need at least two"
                )
        fillings = [
            triangle_of(own.sums).dot(share.root) * (count / (count - 1)) ** 0.5
            for own, count in zip(share.sums, counts, strict=True)
        ]
        dof = found.nobs - found.rank + self.nested_rank
        filling = fillings[0] if len(fillings) == 1 else _less_their_overlap(*fillings)
        found = found.changed(test_dof=min(counts) - 1)
        correction = ((found.nobs - 1) / dof) ** 0.5 if dof > 0 else np.nan
        return filling * correction, found.adding(n_clusters=np.array(counts[:2]))


def with_pairs(ways: Sequence[Labelled]) -> Sequence[Labelled]:
    if len(ways) > 2:
        raise ValueError(f"clusters takes one or two columns of labels, not {len(ways)}")
    return ways if len(ways) == 1 else [*ways, pairs_of(*ways)]


def _less_their_overlap(first: Floats, second: Floats, both: Floats) -> Floats:
    """The difference can be negative in some directions, which then count as zero."""
    values, vectors = lapack.eigh(first.T @ first + second.T @ second - both.T @ both)
    return (vectors * np.sqrt(values.clip(0))).T


@dataclass(slots=True)
class WindowSums:
    """Consecutive rows' scores, as (terms, rows), summed over each lags + 1 of them."""

    lags: int
    #: That of the sums that lie wholly within the rows.
    triangle: Floats
    #: The first and the last `lags` scores, which have further sums with their neighbours.
    head: Floats
    tail: Floats

    @classmethod
    def of(cls, lags: int, scores: Floats) -> "WindowSums":
        ends = scores[:, :lags].copy(), scores[:, max(scores.shape[1] - lags, 0) :].copy()
        return cls(lags, triangle_of(MovingSums(scores, lags + 1)), *ends)

    def __add__(self, other: "WindowSums") -> "WindowSums":
        lags, seam = (
            self.lags,
            triangle_of(MovingSums(np.hstack([self.tail, other.head]), self.lags + 1)),
        )
        triangle = triangle_of(np.vstack([self.triangle, seam, other.triangle]))
        tail = np.hstack([self.tail, other.tail])
        head = np.hstack([self.head, other.head])[:, :lags]
        return WindowSums(lags, triangle, head, tail[:, max(tail.shape[1] - lags, 0) :])

    def whole(self) -> Floats:
        """A root of the Gram matrix of all the sums, with those that overhang an end."""
        overhangs = self.head.cumsum(axis=1).T, self.tail[:, ::-1].cumsum(axis=1).T
        return np.concatenate([self.triangle, *overhangs])


def _sum_windows(lags: int, scores: Scores, ways: Sequence[Labelled]) -> tuple[WindowSums]:
    rows = scores.passes.scores(scores.beta, scores.factors)
    rows = rows if scores.usable is None else np.compress(scores.usable, rows, axis=1)
    return (WindowSums.of(lags, rows if scores.size == 1 else rows * scores.size),)


@dataclass(frozen=True)
class NeweyWest(Dependence):
    """With Bartlett's weights, which are the overlaps of moving sums of lags + 1 rows."""

    lags: int | None = None

    def apply(
        self, table: Table, model: LinearModel, found: Solution, robust: "Reweighting | None"
    ) -> Solution:
        if table.points is not None and len(table.points[0]) > 1:
            raise ValueError(
                "cov='hac' needs rows in the order of time, which a grid does not have"
            )
        return super().apply(table, model, found, robust)

    def lags_for(self, nobs: Any) -> Any:
        if self.lags is not None:
            return self.lags
        return np.minimum(4 * (nobs / 100) ** (2 / 9), nobs - 1).astype(int)[()]

    def summing(self, found: Solution) -> Summing:
        if (lags := int(self.lags_for(found.nobs))) >= found.nobs:
            raise TooFewRowsError(
                f"lags is {lags:,}, and must be less than the {found.nobs:,} usable rows"
            )
        return partial(_sum_windows, lags)

    def fill(self, share: Share, found: Solution) -> tuple[Floats, Solution]:
        (sums,), dof = share.sums, found.nobs - found.rank
        correction = (found.nobs / dof / (sums.lags + 1)) ** 0.5 if dof > 0 else np.nan
        return sums.whole().dot(share.root) * correction, found.adding(lags=sums.lags)


def read_dependence(cov: Any, clusters: RowLabels | None, lags: Any) -> Dependence:
    """For a call that has one of cov="cluster", cov="hac", `clusters` and `lags`."""
    name = cov if isinstance(cov, str) else None
    for option, value, needed in ("clusters", clusters, "cluster"), ("lags", lags, "hac"):
        if value is not None and name != needed:
            raise ValueError(f"{option} applies only to cov={needed!r}")
    if name == "cluster":
        if clusters is None:
            raise ValueError("cov='cluster' needs clusters=, a label for each row")
        return Clustered(name, labels=clusters)
    try:
        count = None if lags is None else operator.index(lags)
    except TypeError:
        raise TypeError(f"lags must be a whole number of rows, not {lags!r}") from None
    if count is not None and not 0 <= count < 2**62:
        raise ValueError(f"lags must be zero or more, and less than the rows, not {count}")
    return NeweyWest("hac", count)
