"""Two-stage least squares from one triangle, that of [terms | instruments | y]."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsqcore._design.models import LinearModel, array_model
from lsqcore._errors import UndeterminedError, muted
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import Statistics
from lsqcore._solve.factor import Factor, inverse_of, triangle_by_reflections
from lsqcore._solve.plain import Noise, name_terms, solve_factor
from lsqcore._solve.solvers import Solver
from lsqcore._types import Array, Flags, Floats

#: A correlation of the endogenous terms with the instruments that rounding could account for.
_NO_CORRELATION = 1e-10

#: Gives a solution on the triangle's terms another covariance; with False, as if y were zero.
Errors = Callable[[Solution, bool], Solution]


class _Span(NamedTuple):
    """An orthonormal basis of some terms: r @ root == q."""

    q: Floats
    root: Floats


class TwoStage:
    def __init__(
        self, factor: Factor, model: LinearModel, endogenous: Flags, absorbed: int
    ) -> None:
        """`absorbed` is the rank of any effects that have been taken out."""
        self.factor, self.model, self.absorbed = factor, model, absorbed
        self.r, self.terms = factor.r[:, :-1], np.arange(len(endogenous))
        self.endogenous, exogenous = self.terms[endogenous], self.terms[~endogenous]
        self.first = self._span(np.append(exogenous, np.arange(len(endogenous), self.r.shape[1])))
        self.known, wanted = self._span(exogenous), self._span(self.terms)
        given, needed = (span.q.shape[1] - self.known.q.shape[1] for span in (self.first, wanted))
        if given < needed:
            names = name_terms(model, endogenous)
            raise UndeterminedError(
                f"too few instruments: {names} need{'s' * (len(self.endogenous) == 1)} {needed}, "
                f"and only {given} add to the other columns of X"
            )
        correlations = np.linalg.svd(self.first.q.T @ wanted.q, compute_uv=False)
        if (correlations < _NO_CORRELATION).any():
            raise UndeterminedError(
                f"the instruments do not determine {name_terms(model, endogenous)}: they are "
                "uncorrelated"
            )

    def _of_terms(self, factor: Factor, terms: Array) -> Factor:
        first = int(factor.has_constant)
        return factor.of_terms(terms.tolist(), (terms[first:] - first).tolist())

    def _span(self, terms: Array) -> _Span:
        """The solver judges their rank, so that repeated instruments do no harm."""
        if not len(terms):
            return _Span(np.zeros((len(self.r), 0)), np.zeros((self.r.shape[1], 0)))
        model = array_model(len(terms) - self.factor.has_constant, self.factor.has_constant)
        with muted():
            own = solve_factor(self._of_terms(self.factor, terms), model).root
        root = np.zeros((self.r.shape[1], own.shape[1]))
        root[terms] = own
        if not (q := np.empty((len(self.r), own.shape[1]))).size:
            return _Span(q, root)
        return _Span(q, root.dot(inverse_of(triangle_by_reflections(self.r.dot(root), q))))

    def solve(self, solver: Solver, noise: Noise, errors: Errors | None) -> Solution:
        factor, first, q = self.factor, int(self.factor.has_constant), self.first.q
        projected = factor.changed(r=q @ (q.T @ factor.r))
        found = solver.fit_factor(self._of_terms(projected, self.terms), self.model, noise, (), 0)
        slopes = self.padded(found.beta)
        slopes[:first] -= factor.offsets[-1]
        found = found.changed(
            rank=found.rank + self.absorbed,
            rss=factor.rss[0] + np.square(factor.r[:, -1] - self.r @ slopes).sum(),
            tss=factor.rss[0] + np.square(factor.r[first:, -1]).sum(),
        )
        if errors is not None and found.root.size:
            predicted = self.first.root @ (q.T @ self.r[:, self.terms]) @ found.root
            own = errors(self._on_triangle(found, self.padded(found.beta), predicted), True)
            found = found.changed(
                root=found.root @ self._change(predicted, own.root),
                classic_root=found.root,
                test_dof=own.test_dof,
                details=own.details,
            )
        return found.adding(
            first_stage_f=np.array([self._first_stage_f(j, found, errors) for j in self.endogenous])
        )

    def padded(self, beta: Floats) -> Floats:
        """With zeros for the instruments."""
        return np.concatenate([beta, np.zeros(self.r.shape[1] - len(beta))])

    def _on_triangle(self, found: Solution, beta: Floats, root: Floats) -> Solution:
        own = {name: np.asarray(getattr(found, name)) for name in ("rss", "tss")}
        return Solution.within(
            self.factor,
            beta,
            **own,
            beta=beta,
            root=root,
            rank=found.rank,
            weighting=found.weighting,
        )

    def _change(self, before: Floats, after: Floats) -> Floats:
        """after == before @ this, where `before` makes the terms orthonormal."""
        return (self.r @ before).T @ (self.r @ after)

    def _first_stage_f(self, term: int, found: Solution, errors: Errors | None) -> float:
        """Wald's F for the instruments, in the regression of this term on them and the others."""
        (q, root), column = self.first, self.r[:, term]
        added = np.linalg.svd(self.known.q.T @ q)[2][self.known.q.shape[1] :].T
        shares, count = q.T @ column, added.shape[1]
        beta = root @ shares
        beta[term] = -1  # against a y of zeros, the residuals are then this regression's
        stage = self._on_triangle(found, beta, root).changed(
            rank=len(shares) + self.absorbed,
            rss=np.square(column - q @ shares).sum(),
            target_scale=1.0,
            weighting=0,
        )
        spread = Statistics(self.model, stage)._unit_noise * added.T
        if errors is not None and count and spread.any():
            spread = spread @ self._change(stage.root, errors(stage, False).root)
        with np.errstate(all="ignore"):
            if not (count and np.isfinite(spread).all()):
                return np.nan
            directions, sizes, _ = np.linalg.svd(spread, full_matrices=False)
            if sizes[0] > 0 and sizes[-1] < _NO_CORRELATION * sizes[0]:  # too few clusters
                return np.nan
            return float(np.square(directions.T @ (added.T @ shares) / sizes).sum() / count)
