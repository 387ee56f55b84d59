"""Errors that hold when the noise differs from row to row: White's sandwich, as HC1 or HC3."""

import dataclasses

import numpy as np

from lsqcore._core import reweighting
from lsqcore._core.linear.table import Table
from lsqcore._core.residuals import Passes
from lsqcore._linear.models import LinearModel
from lsqcore._linear.robust import Reweighting, passes_over
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import Statistics, row_norms
from lsqcore._types import Flags, Floats

#: A row whose leverage is this close to 1 has no residual to tell its noise by.
_LEAST_SLACK = 1e-12


def with_sandwich(
    table: Table, model: LinearModel, found: Solution, kind: str, robust: Reweighting | None
) -> Solution:
    """The same solution, with the root of the sandwich's covariance."""
    root, unit = found.root, Statistics(model, found)._unit_noise
    if not root.size or not unit > 0:
        return found
    passes = passes_over(table, model, found, found.root_scale)
    if robust is None:
        scores = np.empty(table.n_rows)
        passes.write_residuals(found.beta, scores)
        outer = root
    else:
        scores, root = robust.residuals * robust.weights, robust.root
        outer = root @ np.linalg.pinv(_curvature(passes, root, robust))
    scores[np.isnan(scores)] = 0
    undetermined = found.undetermined
    if kind == "hc1":
        scores *= np.sqrt(found.nobs / (found.nobs - found.rank)) if found.nobs > found.rank else 0
    else:
        weights = passes.weights() * (1 if robust is None else robust.weights)
        slack = 1 - _leverages(table, model, found, root, weights)
        alone = slack < _LEAST_SLACK
        scores /= np.where(alone, np.inf, slack)
        if alone.any():
            blind = _relies_on(model, found, root @ passes.factor(root, alone.astype(float)).T)
            undetermined = blind if undetermined is None else blind | undetermined
    size = np.abs(scores).max() or 1.0
    sandwich = outer @ passes.factor(root, scores / size).T * (size / unit)
    if found.nobs <= found.rank:
        sandwich = sandwich * np.nan
    return dataclasses.replace(
        found, root=sandwich, classic_root=found.root, undetermined=undetermined
    )


def _curvature(passes: Passes, root: Floats, robust: Reweighting) -> Floats:
    """The loss's second derivatives in the terms @ root. Tukey's has a negative part."""
    curvatures = reweighting.curvatures_of(robust.loss, robust.residuals, robust.scale)
    total = np.zeros((root.shape[1],) * 2)
    for sign in (1, -1) if curvatures.min() < 0 else (1,):
        factor = passes.factor(root, np.sqrt(np.maximum(sign * curvatures, 0)))
        total += sign * factor.T @ factor
    return total


def _leverages(
    table: Table, model: LinearModel, found: Solution, root: Floats, weights: Floats
) -> Floats:
    norms = model.framed(found).norms(Table(table.inputs), root)[0]
    return np.where(weights > 0, norms, 0) ** 2 * weights


def _relies_on(model: LinearModel, found: Solution, directions: Floats) -> Flags:
    """Which coefficients move along these directions, which are a part of the root."""
    part = model.user_root(dataclasses.replace(found, root=directions))[0]
    return row_norms(part) > 1e-7 * row_norms(model.user_root(found)[0])
