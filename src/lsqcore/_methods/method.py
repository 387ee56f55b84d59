"""How one member is fitted: a loss, a solver and a covariance."""

from typing import NamedTuple

from lsqcore._core.data.table import Table
from lsqcore._core.robust.losses import Loss
from lsqcore._design.models import LinearModel
from lsqcore._inference.covariances import CLASSIC, Covariance
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import solve_single
from lsqcore._solve.solvers import LEAST_SQUARES, Solver, check_dense_size


class Method(NamedTuple):
    loss: Loss = Loss.SQUARED
    solver: Solver = LEAST_SQUARES
    covariance: Covariance = CLASSIC

    @property
    def needs_rows(self) -> bool:
        """Whether the triangle of the rows is not enough."""
        return self.loss != Loss.SQUARED or self.covariance != CLASSIC

    @property
    def is_plain(self) -> bool:
        return self is PLAIN or (self.solver == LEAST_SQUARES and not self.needs_rows)

    def fit(self, table: Table, model: LinearModel) -> Solution:
        """The solution for a table with one target."""
        if self is PLAIN or not self.needs_rows:
            return self.solver.fit(table, model)
        check_dense_size(table)
        if self.loss == Loss.SQUARED:
            return self.covariance.apply(table, model, self.solver.fit_densely(table, model), None)
        from lsqcore._methods.robust import Reweighting

        solve = solve_single if self.solver == LEAST_SQUARES else self.solver.fit_densely
        robust = Reweighting(table, model, self.loss, solve)
        robust.warn_of_rank()
        found = self.covariance.apply(table, model, robust.solution(), robust)
        return found.adding(**robust.details())


PLAIN = Method()
