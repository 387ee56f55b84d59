"""Huber and Tukey fits: the fixed point of reweighted least squares with a MAD scale."""

import dataclasses
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.linear.evaluation import ScaledTerms
from lsqcore._core.linear.tile import TermKind
from lsqcore._core.robust.losses import Loss, redescends
from lsqcore._core.robust.residuals import Passes
from lsqcore._core.robust.reweighting import Stop, weights_of
from lsqcore._core.robust.sample import THIN_LEVERAGE, sample_places
from lsqcore._core.robust.start import find_start
from lsqcore._core.robust.streamed import Streamed
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel
from lsqcore._errors import RankWarning, muted, warn
from lsqcore._inference.passes import passes_over
from lsqcore._inputs.rows import laid_out
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import name_terms
from lsqcore._solve.solvers import LEAST_SQUARES, Solver
from lsqcore._types import Array, Floats

#: About how many rows of a rare category the start's sample gets.
_ROWS_PER_CATEGORY = 32


def with_weights(table: Table, weights: Floats) -> Table:
    """The same data with other weights, which must be zero on the unusable rows."""
    target = table.targets[0]
    shaped = weights.reshape(getattr(target, "values", target).shape)
    weighted = Table(table.inputs, table.targets, shaped, Weighting.WEIGHTS)
    weighted.schema, weighted.points = table.schema, table.points
    return weighted


def write_start(table: Table, model: LinearModel, plain: Solution, residuals: Floats) -> None:
    """Replace the plain fit's residuals by those of a high-breakdown start."""
    terms = model.terms
    usable = np.flatnonzero(residuals == residuals)
    if len(usable) <= terms.n_terms:
        return
    passes, sample = (
        passes_over(table, model, plain, plain.root_scale),
        usable[sample_places(len(usable), terms.n_terms)],
    )
    if (start := find_start(passes, terms, sample)) is None:
        return
    scaling, beta, thin_root = start
    if thin_root is not None and len(sample) < len(usable):
        scaled = ScaledTerms(terms, terms.basis, *scaling[:3])
        rare = rare_rows(scaled, thin_root, table, passes.weights(), len(sample) / len(usable))
        scaling, beta, _ = find_start(passes, terms, np.union1d(sample, rare)) or start
    Passes(table, terms, terms.basis, *scaling, plain.root_scale).write_residuals(beta, residuals)


def rare_rows(
    terms: ScaledTerms, root: Floats, table: Table, weights: Floats, share: float
) -> Array:
    """Rows of the kinds that a sample with this root has few of, in proportion to leverage."""
    leverages = terms.norms(Table(table.inputs), root)[0] ** 2 * weights
    (rare,) = np.nonzero(leverages > THIN_LEVERAGE)
    chances = np.minimum(_ROWS_PER_CATEGORY * share * leverages[rare], 1)
    chances *= min(1, _ROWS_PER_CATEGORY * len(root) / max(chances.sum(), 1))
    return rare[np.arange(len(rare)) * 0.6180339887498949 % 1 < chances]


def warn_of_lost_rank(model: LinearModel, plain: Solution, last: Solution, solver: Solver) -> bool:
    """Whether the weights took all the rows of some terms, which it then warns of."""
    if is_lost := last.rank < plain.rank and solver == LEAST_SQUARES:
        warn(
            f"the rows that determine {name_terms(model, last.undetermined)} all look like "
            "outliers and have no weight; loss='huber' would keep them",
            RankWarning,
        )
    return bool(is_lost)


def robust_solution(
    plain: Solution, last: Solution, root: Floats, rss: float, noise: float
) -> Solution:
    """The last solve's coefficients, with the data's own weights in every sum."""
    shared = "nobs weight_sum log_weight_sum root_scale target_scale tss weighting common_noise"
    return dataclasses.replace(
        last,
        **{name: getattr(plain, name) for name in shared.split()},
        beta=last.beta * (plain.target_scale / last.target_scale),
        rss=rss,
        root=root,
        robust_noise=noise * (plain.root_scale if plain.weighting == Weighting.SIGMAS else 1),
    )


class Reweighting:
    """A robust fit. Residuals are in the user's units, times the roots of the scaled weights."""

    #: The sandwich finds it from the rows, which are all here.
    curvature: Floats | None = None

    def __init__(self, table: Table, model: LinearModel, loss: Loss, solver: Solver) -> None:
        self.table, self.model, self.loss, self.solver = table, model, loss, solver
        with muted():
            self.plain = plain = solver.fit_densely(table, model)
        self.rows = rows = Streamed(loss, table.n_rows, plain.nobs, model.terms.n_terms)
        self.residuals, self.weights = rows.row_values, rows.row_weights
        with muted(), np.errstate(all="ignore"):
            passes = self._adopt(plain, plain.root)
            self.own_weights = passes.weights() if table.weights is not None else None
            passes.write_residuals(plain.beta, self.residuals)
            if redescends(loss):
                write_start(table, model, plain, self.residuals)
                rows.forget_rounding()
            self.converged = rows.settle(self._reweigh, not redescends(loss)) == Stop.SETTLED
        self.scale = rows.scale

    def _adopt(self, found: Solution, root: Floats) -> Passes:
        self.last, self.root, plain = found, root, self.plain
        self.passes = passes_over(self.table, self.model, found, plain.root_scale)
        self.rows.adopt(self.passes, found.beta, root, (plain.weight_sum / plain.nobs) ** 0.5)
        return self.passes

    def _reweigh(self) -> None:
        weights = self.weights if self.own_weights is None else self.weights * self.own_weights
        self._solved = with_weights(self.table, weights)
        found = self.solver.fit_densely(self._solved, self.model)
        self._adopt(found, found.root * found.root_scale)

    def warn_of_rank(self) -> None:
        """The one warning for all the fits on the way."""
        is_told = warn_of_lost_rank(self.model, self.plain, self.last, self.solver)
        if not is_told and self.last.rank < len(self.last.coef):
            self.solver.fit_densely(self._solved, self.model)

    def inlier_weights(self) -> Floats:
        """The data's own weights times Tukey's, which leave the outliers out."""
        weights = weights_of(Loss.TUKEY, self.residuals, self.scale)
        return weights if self.own_weights is None else weights * self.own_weights

    def _plain_root(self) -> Floats:
        """The root that has no robust weights in it, in the last solution's scaling."""
        plain, last, first = self.plain, self.last, int(self.model.has_intercept)
        if last.basis == TermKind.COLUMNS and plain.rank == last.rank == len(last.coef):
            ratios = plain.scales / last.scales
            root = np.concatenate([plain.root[:first], plain.root[first:] * ratios[:, None]])
            root[:first] += (last.offsets - plain.offsets / ratios) @ root[first:]
            return root
        return self.root @ lapack.inv(self.passes.factor(self.root)) if last.rank else self.root

    def solution(self) -> Solution:
        plain = self.plain
        scaled = self.residuals * plain.target_scale
        if plain.nobs < len(scaled):
            scaled = scaled[~np.isnan(scaled)]
        root = self.root if redescends(self.loss) else self._plain_root()
        noise = self.rows.noise_level(plain.weighting == Weighting.SIGMAS)
        return robust_solution(plain, self.last, root, np.square(scaled, out=scaled).sum(), noise)

    def details(self) -> dict[str, Any]:
        return {
            "weights": laid_out(self.weights, self.table),
            "scale": self.scale / self.plain.root_scale,
            "history": self.rows.costs / self.plain.weight_sum,
            "n_iter": self.rows.n_looks,
            "converged": self.converged,
        }
