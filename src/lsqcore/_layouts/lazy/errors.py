"""A sandwich by one more pass. Its filling is a sum over rows, and so over blocks."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel
from lsqcore._inference.covariances import Covariance
from lsqcore._inference.dependence import Dependence, Summing, share_of_rows
from lsqcore._inputs.factors import Labelled
from lsqcore._layouts.lazy.points import BlockTable
from lsqcore._results.solution import Solution
from lsqcore._types import Floats


@dataclasses.dataclass(frozen=True)
class Root:
    """Adding two adds their products with their own transposes."""

    matrix: Floats

    def __add__(self, other: "Root") -> "Root":
        both = np.hstack([self.matrix, other.matrix])
        return Root(
            np.asarray(lapack.qr(both.T, "r")).T
            if np.isfinite(both).all()
            else self.matrix * np.nan
        )


class WhiteShare(NamedTuple):
    """What one block adds to a covariance."""

    covariance: Covariance
    found: Solution

    def of(self, table: Table, model: LinearModel, robust: Any = None) -> Any:
        own = self.covariance.apply(table, model, self.found, robust)
        if own is self.found:
            return None
        blind = np.zeros(len(own.coef), bool) if own.undetermined is None else own.undetermined
        return Root(own.root), blind

    def finish(self, total: Any) -> Solution:
        if total is None:
            return self.found
        root, blind = total
        return dataclasses.replace(
            self.found,
            root=root.matrix,
            classic_root=self.found.root,
            undetermined=blind if blind.any() else self.found.undetermined,
        )


def share_of(
    covariance: Covariance, model: LinearModel, found: Solution
) -> tuple[Callable[..., Any], Callable[[Any], Solution]]:
    """What a block adds, as share(table, model, robust); and the solution, from the total."""
    if isinstance(covariance, Dependence) and found.root.size:  # constraints may leave no freedom
        share = partial(_dependent_share, covariance.summing(found), found)
        return share, partial(covariance.finish, model, found)
    white = WhiteShare(covariance, found)
    return white.of, white.finish


def _dependent_share(
    summing: Summing, found: Solution, table: BlockTable, model: LinearModel, robust: Any = None
) -> Any:
    ways = []
    for codes in () if table.clusters is None else table.clusters.T:
        present, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
        ways.append(Labelled("", present, places.astype(np.int32), counts))
    return share_of_rows(summing, found, ways, table, model, robust)
