"""White's sandwich for many members at once."""

import dataclasses

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._core.batch.sandwich import sandwich_roots
from lsqcore._design.models import LinearModel
from lsqcore._inference.covariances import White
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import Statistics
from lsqcore._types import Flags


def with_sandwiches(
    members: Members, model: LinearModel, found: Solution, white: White
) -> tuple[Solution, Flags]:
    """For a row of least-squares solutions; and which of them need a single fit's care."""
    roots, declined = sandwich_roots(members, model.terms, found, white.leverage_power)
    dof = found.nobs - found.rank
    with np.errstate(all="ignore"):
        sizes = 1 / (found.target_scale * Statistics(model, found)._unit_noise)
        sizes = sizes * np.sqrt(np.divide(found.nobs, dof)) if white.corrects_dof else sizes
        roots *= sizes[:, None, None]
    declined |= ~(np.isfinite(sizes) & (dof > 0))
    return dataclasses.replace(found, root=roots, classic_root=found.root), declined
