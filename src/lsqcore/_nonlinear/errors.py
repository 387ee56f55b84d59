"""What needs a fitted curve's rows again: its robust weights, and errors other than classic ones.

Near its minimum a curve is a linear model in the columns of its Jacobian, so its errors are those
of that model, by the same code.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.reweighting import curvatures_of, weights_of
from lsqcore._core.runtime import lapack
from lsqcore._design.models import Columns
from lsqcore._errors import muted
from lsqcore._inference.covariances import White
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.sources import Source
from lsqcore._methods.method import Method
from lsqcore._nonlinear.joint_errors import LEAST_SLACK, Rows, joint_sandwich
from lsqcore._nonlinear.solving import Engine
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import Statistics
from lsqcore._types import Array, Floats

_VALUES_AT_ONCE = 1 << 18


def _chunks(engine: Engine, params: Floats, bounds: Floats | None) -> Iterator[tuple[Any, ...]]:
    """Some curves, their residuals and weights' roots (0 where unused), and their Jacobians."""
    with_slopes = bounds is not None
    step = _VALUES_AT_ONCE // (engine.curves.table.n_rows * (params.shape[1] * with_slopes + 1)) + 1
    for first in range(0, len(params), step):
        some = slice(first, first + step)
        (y, roots), found = engine.curves.observed(some), engine.evaluate(params, some, bounds)
        roots = np.where(np.isnan(found[:, 0]), 0, roots)
        slopes = np.where(roots[:, None] > 0, found[:, 1:], 0).mT
        yield some, np.where(roots > 0, y - found[:, 0], 0), roots, slopes


def robust_weights(engine: Engine, coef: Floats, loss: Loss, scale: Any) -> Floats:
    """(batch..., rows)"""
    params, scales = coef.reshape(-1, coef.shape[-1]), np.reshape(scale, (-1, 1))
    weights = np.empty((len(params), engine.curves.table.n_rows))
    with np.errstate(all="ignore"):
        for some, residuals, roots, _ in _chunks(engine, params, None):
            sizes = np.nan_to_num(residuals * roots / scales[some])
            weights[some] = weights_of(loss, sizes.ravel(), 1).reshape(sizes.shape) * (roots > 0)
    weights[np.isnan(params[:, 0])] = np.nan
    return weights.reshape(*coef.shape[:-1], -1)


def with_errors(
    engine: Engine,
    model: Model,
    found: Solution,
    method: Method,
    bounds: Floats,
    shared: Array | None,
) -> Solution:
    """The same solution, with the root of the method's covariance."""
    if shared is not None:
        return _with_joint_sandwich(engine, model, found, method, bounds, shared)
    shape, p = found.shape, found.coef.shape[-1]
    params, scales = found.coef.reshape(-1, p), found.scales.reshape(-1, p)
    classic = np.reshape(found.root, (-1, p, p))
    roots, unknown = classic.copy(), np.zeros(params.shape, bool)
    units = np.ravel(Statistics(model, found)._unit_noise)
    dofs, details = np.full(len(params), np.nan), {}
    white = method.covariance if isinstance(method.covariance, White) else None
    at_once = white is not None and method.loss == Loss.SQUARED and bool(shape)
    fillings = np.zeros(classic.shape)
    with np.errstate(all="ignore"):
        for some, residuals, row_roots, slopes in _chunks(engine, params, bounds):
            members = np.arange(len(params))[some]
            slopes = np.where(classic[some].any(axis=-1)[:, None], slopes * scales[some, None], 0)
            alone = np.isfinite(params[some, 0]) & (units[some] > 0)
            if at_once and white is not None:
                scaled = row_roots * np.ravel(found.root_scale)[some, None]
                terms = slopes * scaled[..., None] @ classic[some]
                slack = 1 - np.vecdot(terms, terms) if white.leverage_power else np.ones(1)
                sizes = residuals * scaled / units[some, None] / slack ** (white.leverage_power / 2)
                scores = terms * np.where(slack > LEAST_SLACK, sizes, 0)[..., None]
                fillings[some] = np.where(alone[:, None, None], scores.mT @ scores, np.eye(p))
                alone &= (slack <= LEAST_SLACK).any(axis=-1)
            for k in np.flatnonzero(alone):
                i = members[k]
                is_whole = shape or found.beta is None
                basis = (np.eye(p) if is_whole else classic[i])[:, classic[i].any(axis=0)]
                if basis.size:
                    linear = _linearised(
                        engine, slopes[k] @ basis, residuals[k], row_roots[k], method
                    )
                    matrix, exponents = linear._model.user_root(linear._solution)
                    root = (
                        basis
                        @ np.ldexp(matrix, exponents[:, None])
                        * (linear._unit_noise / units[i])
                    )
                    roots[i] = np.transpose(lapack.qr(np.vstack([root.T, np.zeros((p, p))]), "r"))
                    unknown[i], fillings[i] = basis[:, np.isnan(linear.stderr)].any(axis=1), np.nan
                    dofs[i] = linear._solution.test_dof or np.nan
                    details = vars(linear._solution.details)
        if at_once and white is not None:
            _fill(roots, fillings, found, white)
    if found.undetermined is not None:
        unknown |= found.undetermined.reshape(unknown.shape)
    changes: dict[str, Any] = {
        "undetermined": unknown.reshape(*shape, p) if unknown.any() else None
    }
    if np.isfinite(dofs).any():
        changes["test_dof"] = dofs.reshape(shape)
    found = dataclasses.replace(
        found, root=roots.reshape(*shape, p, p), classic_root=found.root, **changes
    )
    kept = () if shape else details.keys() & {"lags", "n_clusters"}
    return found.adding(**{name: details[name] for name in kept})


def _with_joint_sandwich(
    engine: Engine, model: Model, found: Solution, method: Method, bounds: Floats, which: Array
) -> Solution:
    shape, p = found.shape, found.coef.shape[-1]
    classic, sizes = np.reshape(found.root, (-1, p, p)), np.reshape(found.root_scale, (-1, 1, 1))
    basis = np.nan_to_num(found.scales.reshape(-1, p, 1) * classic * sizes)
    with np.errstate(all="ignore"):
        _, *parts = zip(*_chunks(engine, found.coef.reshape(-1, p), bounds), strict=True)
        residuals, roots, slopes = map(np.concatenate, parts)
        terms = np.where(basis.any(axis=-1)[:, None], slopes, 0) @ basis * roots[..., None]
        size = np.abs(residuals * roots).max() or 1.0
        rows = Rows(terms, which, residuals * roots / size, roots > 0)
        if method.is_robust:
            scale = np.nanmax(found.details.scale) / size
            weights, curvatures = (
                of(method.loss, rows.residuals.ravel(), scale).reshape(roots.shape)
                for of in (weights_of, curvatures_of)
            )
            rows = rows._replace(weights=weights, curvatures=curvatures)
        sandwich = joint_sandwich(rows, method.covariance)
        units = np.reshape(Statistics(model, found)._unit_noise, (-1, 1, 1))
        root = np.where(units > 0, classic @ sandwich.root * (sizes * size / units), classic)
    unknown = np.broadcast_to(sandwich.is_unknown.reshape(*shape, 1), found.coef.shape)
    unknown = unknown | (found.undetermined is not None and found.undetermined)
    return dataclasses.replace(
        found,
        root=root.reshape(*shape, p, p),
        classic_root=found.root,
        undetermined=unknown if unknown.any() else None,
        test_dof=found.test_dof if sandwich.test_dof is None else np.full(shape, sandwich.test_dof),
    )


def _linearised(
    engine: Engine, columns: Floats, residuals: Floats, roots: Floats, method: Method
) -> Statistics:
    weighting = engine.curves.table.weighting
    noise = Source(1 / roots if weighting == Weighting.SIGMAS else roots**2)
    target = Source(residuals, None if roots.all() else roots == 0)
    if weighting == Weighting.SIGMAS:
        noise.values[roots == 0] = 1
    table = Table([columns], [target], noise if weighting else None, weighting)
    table.schema = Schema(tuple(map(str, range(columns.shape[1]))), {})
    table.points = engine.curves.table.points
    model = Columns(table.schema, False)
    with muted():
        return Statistics(model, method.fit(table, model))


def _fill(roots: Floats, fillings: Floats, found: Solution, white: White) -> None:
    """White's sandwich for the curves that have a filling."""
    is_filled, nobs = ~np.isnan(fillings[:, 0, 0]), np.ravel(found.nobs)
    dof = nobs - np.ravel(found.rank)
    sizes, axes = lapack.eigh(fillings[is_filled])
    roots[is_filled] = roots[is_filled] @ (axes * np.sqrt(np.maximum(sizes, 0))[:, None])
    correction = np.where(dof > 0, np.sqrt(nobs / dof) if white.corrects_dof else 1, np.nan)
    roots[is_filled] *= np.broadcast_to(correction, len(roots))[is_filled, None, None]
