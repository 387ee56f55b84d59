"""Errors that hold when the noise differs from row to row: White's sandwich, as HC0 to HC3."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.robust import reweighting
from lsqcore._core.robust.residuals import LEAST_SLACK, Passes
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel
from lsqcore._inference.passes import passes_over
from lsqcore._inputs.sources import extremes
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import Statistics, row_norms
from lsqcore._types import Flags, Floats

if TYPE_CHECKING:
    from lsqcore._methods.robust import Reweighting


class Bread(NamedTuple):
    """The sandwich's root is outer @ filling.T * size, where the filling is of terms @ root."""

    root: Floats
    outer: Floats
    size: float
    #: Each row's factor in the filling, or None for its weighted residual.
    scores: Floats | None


def bread_of(passes: Passes, found: Solution, robust: "Reweighting | None") -> Bread:
    if robust is None:
        return Bread(found.root, found.root, 1 / found.target_scale, None)
    scores, root = robust.residuals * robust.weights, robust.root
    scores[np.isnan(scores)] = 0
    size = np.abs(scores).max() or 1.0
    curvature = curvature_of(passes, robust) if robust.curvature is None else robust.curvature
    return Bread(root, root @ lapack.pinv(curvature), size, scores / size)


def with_sandwich(
    table: Table,
    model: LinearModel,
    found: Solution,
    leverage_power: int,
    corrects_dof: bool,
    robust: "Reweighting | None",
) -> Solution:
    """The same solution, with the root of the sandwich's covariance."""
    root, unit = found.root, Statistics(model, found)._unit_noise
    if not root.size or not unit > 0:
        return found
    passes = passes_over(table, model, found, found.root_scale)
    slack, undetermined, dof = None, found.undetermined, found.nobs - found.rank
    if leverage_power:
        slack = np.ones(table.n_rows) if robust is None else robust.weights.copy()
    root, outer, size, scores = bread_of(passes, found, robust)
    beta = found.beta if scores is None else None
    filling = passes.factor(root, scores, beta, slack, leverage_power)
    if slack is not None and extremes(slack)[0] < LEAST_SLACK:
        alone = (slack < LEAST_SLACK).astype(float)
        blind = _relies_on(model, found, root @ passes.factor(root, alone).T)
        undetermined = blind if undetermined is None else blind | undetermined
    correction = np.nan if dof <= 0 else (found.nobs / dof) ** 0.5 if corrects_dof else 1
    sandwich = outer.dot(filling.T) * (correction * (size / unit))
    return found.changed(root=sandwich, classic_root=found.root, undetermined=undetermined)


def curvature_of(passes: Passes, robust: "Reweighting") -> Floats:
    """The loss's second derivatives in the terms @ root. Tukey's has a negative part."""
    curvatures = reweighting.curvatures_of(robust.loss, robust.residuals, robust.scale)
    root = robust.root
    total = np.zeros((root.shape[1],) * 2)
    for sign in (1, -1) if curvatures.min() < 0 else (1,):
        factor = passes.factor(root, np.sqrt(np.maximum(sign * curvatures, 0)))
        total += sign * factor.T @ factor
    return total


def _relies_on(model: LinearModel, found: Solution, directions: Floats) -> Flags:
    """Which coefficients move along these directions, which are a part of the root."""
    part = model.user_root(found.changed(root=directions))[0]
    return row_norms(part) > 1e-7 * row_norms(model.user_root(found)[0])
