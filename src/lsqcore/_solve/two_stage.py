"""Two-stage least squares from one triangle, that of [terms | instruments | y]."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsqcore._core.batch.errors import squared_norms
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel, array_model
from lsqcore._errors import UndeterminedError, muted
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor, inverse_of, triangle_by_reflections
from lsqcore._solve.plain import Noise, is_determined, name_terms, solve_factor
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
        self.is_independent = is_determined(factor, self._model_of(self.r.shape[1]))
        instruments = np.arange(len(endogenous), self.r.shape[1])
        #: Its first `n_known` columns span the exogenous terms, and the instruments add the rest.
        self.first, self.n_known = self._span(np.append(exogenous, instruments)), len(exogenous)
        if not self.is_independent:
            known = self._span(exogenous).q
            turn = lapack.svd(known.T @ self.first.q)[2].T
            self.first, self.n_known = _Span(*(a @ turn for a in self.first)), known.shape[1]
        wanted = self._span(self.terms)
        given, needed = (span.q.shape[1] - self.n_known for span in (self.first, wanted))
        if given < needed:
            names = name_terms(model, endogenous)
            raise UndeterminedError(
                f"too few instruments: {names} need{'s' * (len(self.endogenous) == 1)} {needed}, "
                f"and only {given} add to the other columns of X"
            )
        correlations = lapack.svd(self.first.q.T @ wanted.q, compute_uv=False)
        if np.count_nonzero(correlations < _NO_CORRELATION):
            raise UndeterminedError(
                f"the instruments do not determine {name_terms(model, endogenous)}: they are "
                "uncorrelated"
            )

    def _of_terms(self, factor: Factor, terms: Array) -> Factor:
        first = int(factor.has_constant)
        return factor.of_terms(terms.tolist(), (terms[first:] - first).tolist())

    def _model_of(self, n_terms: int) -> LinearModel:
        return array_model(n_terms - self.factor.has_constant, self.factor.has_constant)

    def _span(self, terms: Array) -> _Span:
        """The solver judges their rank, so that repeated instruments do no harm."""
        root = np.eye(self.r.shape[1]).take(terms, axis=1)
        if len(terms) and not self.is_independent:
            with muted():
                own = solve_factor(self._of_terms(self.factor, terms), self._model_of(len(terms)))
            root = root @ own.root
        if not (q := np.empty((len(self.r), root.shape[1]))).size:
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
        return found.adding(first_stage_f=self._first_stage_f(found, errors))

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

    def _first_stage_f(self, found: Solution, errors: Errors | None) -> Floats:
        """Wald's F for the instruments, in the regression of each endogenous term on them."""
        q, columns = self.first.q, self.r.T[self.endogenous]
        shares, count = columns.dot(q), q.shape[1] - self.n_known
        if not count or (dof := found.nobs - q.shape[1] - self.absorbed) <= 0:
            return np.full(len(columns), np.nan)
        squares = squared_norms(columns - shares.dot(q.T))
        added = shares[:, self.n_known :].copy()
        with np.errstate(all="ignore"):
            for i, term in enumerate(self.endogenous.tolist()):
                if errors is not None and squares[i] > 0:
                    stage = self._first_stage(found, term, shares[i], squares[i])
                    spread = self._change(stage.root, errors(stage, False).root)[self.n_known :]
                    added[i] = _whitened(added[i], spread)
            return squared_norms(added) / squares * (dof / count)

    def _first_stage(self, found: Solution, term: int, shares: Floats, rss: float) -> Solution:
        beta = self.first.root @ shares
        beta[term] = -1  # against a y of zeros, the residuals are then this regression's
        return self._on_triangle(found, beta, self.first.root).changed(
            rank=len(shares) + self.absorbed, rss=rss, target_scale=1.0, weighting=0
        )


def _whitened(estimates: Floats, spread: Floats) -> Floats | float:
    """With the covariance spread @ spread.T made the identity. NaN for too few clusters."""
    if not np.isfinite(spread).all():
        return np.nan
    directions, sizes, _ = lapack.svd(spread, full_matrices=False)
    if len(sizes) < len(estimates) or sizes[-1] < _NO_CORRELATION * sizes[0]:
        return np.nan
    return directions.T @ estimates / sizes
