"""White's sandwich by one more pass. Its filling is a sum over rows, and so over blocks."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._inference.covariances import Covariance
from lsqcore._results.solution import Solution
from lsqcore._types import Floats


@dataclasses.dataclass(frozen=True)
class Root:
    """Adding two adds their products with their own transposes."""

    matrix: Floats

    def __add__(self, other: "Root") -> "Root":
        both = np.hstack([self.matrix, other.matrix])
        return Root(
            np.asarray(np.linalg.qr(both.T, "r")).T
            if np.isfinite(both).all()
            else self.matrix * np.nan
        )


class Share(NamedTuple):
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
