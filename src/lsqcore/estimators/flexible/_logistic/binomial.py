"""Two classes of dense rows: the binomial family, with a ridge in its solver."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtrtri

from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.robust.families import Family
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.reweighting import Stop
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel, array_model
from lsqcore._errors import muted
from lsqcore._inference.covariances import CLASSIC
from lsqcore._methods.families import Swept
from lsqcore._methods.likelihood import Likelihood, Null, Totals
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import factor_of
from lsqcore._solve.solvers import LEAST_SQUARES, Solver
from lsqcore._types import Floats

_WITHOUT_ERRORS: dict[str, Any] = {"root": None, "rank": None}


@dataclass(frozen=True)
class _Ridge(Solver):
    """Its root is that of the penalised problem, which gives steps but no errors."""

    penalty: float

    def fit_densely(self, table: Table, model: LinearModel) -> Solution:
        factor, first, p = factor_of(table, model), int(model.has_intercept), model.terms.n_terms
        scales, unit = factor.scales[:-1], factor.scales[-1]
        ridge = np.zeros((p - first, p + 1))
        np.fill_diagonal(ridge[:, first:], math.sqrt(self.penalty) * factor.root_scale * scales)
        r = lapack.qr(np.vstack([ridge, factor.r]), "r")[:p]
        root = dtrtri(r[:, :p])[0]
        beta = root @ r[:, p]
        beta[0] += factor.offsets[-1]
        coef = np.append(beta[:first] - beta[first:] @ factor.shifts, beta[first:] * scales) / unit
        return Solution.within(
            factor, coef, beta=beta, root=root, rank=p, rss=factor.rss, tss=factor.rss
        )


class _Logistic(Swept):
    def __init__(self, table: Table, model: LinearModel, family: Family, penalty: float) -> None:
        super().__init__(table, model, family, _Ridge(penalty) if penalty else LEAST_SQUARES)
        self.penalty, self.n_solves = penalty, 0
        self.first_odds: Floats | None = None

    def of_sample(self, table: Table, family: Family, share: float) -> Swept:
        return _Logistic(table, self.model, family, self.penalty * share)

    def start(self) -> float:
        return super().start() if self.first_odds is None else self.start_at(self.first_odds)

    def solve_working(self) -> Solution:
        self.n_solves += 1
        return super().solve_working()

    def adopt(self, found: Solution, root: Floats) -> None:
        super().adopt(found, root)
        if self.penalty:
            roots = math.sqrt(self.penalty) * found.scales / found.target_scale
            self.rows.penalise(np.append(np.zeros(len(root) - len(roots)), roots**2))


def table_of(X: NDArray[Any], y: Floats, weight: Floats | None) -> Table:
    return Table([X], [y], *(() if weight is None else (weight, Weighting.WEIGHTS)))


def fit_binomial(
    X: NDArray[Any],
    family: Family,
    intercept: bool,
    penalty: float,
    tol: float,
    max_iter: int,
    odds: Floats | None,
) -> Solution:
    """From these log-odds, if any. It has errors only without a penalty."""
    table, model = table_of(X, family.y, family.weights), array_model(X.shape[1], intercept)
    fit = _Logistic(table, model, family, penalty)
    fit.first_odds, fit.rows.most_rounds = odds, max_iter - 1
    # A solve squares the error that the looks before it have left.
    fit.goal, fit.near_goal = max(tol * tol, 1e-13), max(tol / 4, 1e-8)
    stop = fit.settle()
    with muted():
        found = fit.solution(Stop.SETTLED if stop == Stop.SETTLED else Stop.UNSETTLED, CLASSIC)
    found = found.adding(n_iter=fit.n_solves, n_rows=len(X))
    has_errors = stop == Stop.SETTLED and not penalty
    return found if has_errors else dataclasses.replace(found, **_WITHOUT_ERRORS)


def solution_of(coef: Floats, family: Family, odds: Floats, intercept: bool) -> Solution:
    """For coefficients that were found without a triangle, and so have no errors."""
    totals, m = Totals.of(Loss.BINOMIAL, lambda f: f(family)), len(coef) - intercept
    null = Null.of(totals, True, False, lambda f: f(family))
    best = Likelihood.of(totals, 0, intercept, lambda f: f(family, odds))
    scaling: dict[str, Any] = dict.fromkeys(("scales", "stretches"), np.ones(m))
    scaling |= dict.fromkeys(("offsets", "origins"), np.zeros(m))
    found = Solution(coef=coef, beta=coef, rank=None, rss=0, tss=0, nobs=0, weight_sum=0, **scaling)
    return best.describe(found, null, None).adding(n_rows=len(odds))
