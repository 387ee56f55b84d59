"""Sandwiches for many members at once."""

from functools import partial

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._core.batch.sandwich import sandwich_roots
from lsqcore._design.models import LinearModel
from lsqcore._inference.covariances import Covariance, White
from lsqcore._inference.dependence import Clustered, NeweyWest
from lsqcore._results.solution import Solution
from lsqcore._types import Flags

#: Rows times terms. A longer member's scores would not stay in the cache.
_MOST_SCORES = 1 << 18


def with_sandwiches(
    members: Members, model: LinearModel, found: Solution, covariance: Covariance
) -> tuple[Solution | None, Flags]:
    """For a row of least-squares solutions; and which of them need a single fit's care."""
    fill = partial(sandwich_roots, members, model.terms, found)
    if isinstance(covariance, White):
        roots, declined, _ = fill(covariance.leverage_power, covariance.corrects_dof)
    elif isinstance(covariance, Clustered) and len(covariance.ways) == 1:
        (way,) = covariance.ways
        roots, declined, counts = fill(
            clusters=way.codes, n_labels=len(way.labels), nested_rank=covariance.nested_rank
        )
        found = found.changed(test_dof=np.maximum(counts - 1, 0))
        found = found.adding(n_clusters=counts[:, None])
    elif isinstance(covariance, NeweyWest) and members.most_rows * len(model.names) <= _MOST_SCORES:
        lags = np.where(found.status, np.zeros(members.count, int), covariance.lags_for(found.nobs))
        roots, declined, _ = fill(lags=lags)
        found = found.adding(lags=lags)
    else:
        return None, np.ones(members.count, bool)
    return found.changed(root=roots, classic_root=found.root), declined
