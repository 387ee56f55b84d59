"""Errors that hold when rows are not independent: within clusters, or near each other in time.

Each is a sandwich whose filling is the Gram matrix of sums of the rows' scores.
"""

import dataclasses
import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.effects.levels import LevelPasses, MovingSums
from lsqcore._design.models import LinearModel, array_model
from lsqcore._errors import TooFewRowsError
from lsqcore._inference.covariances import Covariance
from lsqcore._inference.passes import passes_over
from lsqcore._inference.sandwich import bread_of
from lsqcore._inputs.factors import Labelled, RowLabels, describe, pairs_of, without_gaps
from lsqcore._inputs.indicators import width_of
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import Statistics
from lsqcore._solve.plain import factor_of
from lsqcore._types import Array, Flags, Floats

if TYPE_CHECKING:
    from lsqcore._methods.robust import Reweighting


class Scores(NamedTuple):
    """Each row's weighted terms, times its weighted residual or else its factor."""

    passes: LevelPasses
    found: Solution
    factors: Floats | None
    #: Makes the terms orthonormal.
    root: Floats
    #: None if all the rows are.
    usable: Flags | None

    def filling(self, sums: Any) -> Floats:
        """R of the QR factorisation of sums @ root, for one part of a table."""
        n_rows = len(sums) if isinstance(sums, np.ndarray) else sums.n_rows
        model = array_model(width_of(sums), False)
        factor = factor_of(Table([sums], [np.broadcast_to(0.0, n_rows)]), model)
        whitened = factor.r[:, :-1] / factor.scales[:-1] @ self.root
        filling = np.zeros((self.root.shape[1],) * 2)
        filling[: len(whitened)] = np.linalg.qr(whitened, "r")
        return filling


@dataclass(frozen=True)
class Dependence(Covariance):
    @abstractmethod
    def fill(self, scores: Scores) -> tuple[Floats, Solution]:
        """The root of the filling, with its corrections; and the solution, with what it records."""

    def apply(
        self, table: Table, model: LinearModel, found: Solution, robust: "Reweighting | None"
    ) -> Solution:
        passes = passes_over(table, model, found, found.root_scale, LevelPasses)
        usable = passes.weights() > 0 if found.nobs < table.n_rows else None
        unit = Statistics(model, found)._unit_noise
        if not found.root.size:
            return found
        bread = bread_of(passes, found, robust)
        filling, found = self.fill(Scores(passes, found, bread.scores, bread.root, usable))
        if not unit > 0:
            return found
        root = bread.outer @ filling.T * (bread.size / unit)
        return dataclasses.replace(found, root=root, classic_root=found.root)


@dataclass(frozen=True)
class Clustered(Dependence):
    """Liang and Zeger's sandwich, or in two ways that of Cameron, Gelbach and Miller."""

    labels: RowLabels = dataclasses.field(kw_only=True)
    #: How much of the rank is absorbed effects within clusters, which cost no degrees of freedom.
    nested_rank: int = 0

    def of_rows(self, rows: slice | Array) -> "Clustered":
        return dataclasses.replace(self, labels=self.labels.of_rows(rows))

    def after_absorbing(self, nested_rank: Callable[[Sequence[Labelled]], int]) -> "Clustered":
        return dataclasses.replace(self, nested_rank=nested_rank(self.labels.factors))

    def fill(self, scores: Scores) -> tuple[Floats, Solution]:
        ways, found, fillings, counts = self.labels.factors, scores.found, [], []
        if len(ways) > 2:
            raise ValueError(f"clusters takes one or two columns of labels, not {len(ways)}")
        for way in ways if len(ways) == 1 else [*ways, pairs_of(*ways)]:
            count = np.count_nonzero(way.counts_among(scores.usable))
            if count < 2:
                raise TooFewRowsError(
                    f"{describe(way.name, 'clusters')} puts all the usable rows in one cluster, "
                    "and errors need at least two"
                )
            sums = scores.passes.score_sums(without_gaps([way]), found.beta, scores.factors)
            columns = sums.transpose(1, 0, 2).reshape(sums.shape[1], -1)[:, : len(scores.root)]
            fillings.append(scores.filling(columns) * (count / (count - 1)) ** 0.5)
            counts.append(count)
        dof = found.nobs - found.rank + self.nested_rank
        filling = fillings[0] if len(ways) == 1 else _less_their_overlap(*fillings)
        found = dataclasses.replace(found, test_dof=min(counts) - 1)
        correction = ((found.nobs - 1) / dof) ** 0.5 if dof > 0 else np.nan
        return filling * correction, found.adding(n_clusters=np.array(counts[:2]))


def _less_their_overlap(first: Floats, second: Floats, both: Floats) -> Floats:
    """The difference can be negative in some directions, which then count as zero."""
    values, vectors = np.linalg.eigh(first.T @ first + second.T @ second - both.T @ both)
    return (vectors * np.sqrt(values.clip(0))).T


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

    def fill(self, scores: Scores) -> tuple[Floats, Solution]:
        found = scores.found
        n, dof = int(found.nobs), found.nobs - found.rank
        lags = min(int(4 * (n / 100) ** (2 / 9)), n - 1) if self.lags is None else self.lags
        if lags >= n:
            raise TooFewRowsError(f"lags is {lags:,}, and must be less than the {n:,} usable rows")
        rows = scores.passes.scores(found.beta, scores.factors)
        rows = rows if scores.usable is None else np.compress(scores.usable, rows, axis=1)
        correction = (n / dof / (lags + 1)) ** 0.5 if dof > 0 else np.nan
        return scores.filling(MovingSums(rows, lags + 1)) * correction, found.adding(lags=lags)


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
    if count is not None and count < 0:
        raise ValueError(f"lags must be zero or more, not {count}")
    return NeweyWest("hac", count)
