"""How one member is fitted: a loss, a solver and a covariance."""

from typing import NamedTuple

from lsqcore._core.data.table import Table
from lsqcore._core.robust.losses import Loss
from lsqcore._design.models import LinearModel
from lsqcore._inference.covariances import CLASSIC, Covariance
from lsqcore._inputs.factors import RowLabels
from lsqcore._methods.measurement import Measurement
from lsqcore._results.solution import Solution
from lsqcore._solve.solvers import LEAST_SQUARES, Solver, check_dense_size
from lsqcore._types import Array


class Method(NamedTuple):
    loss: Loss = Loss.SQUARED
    solver: Solver = LEAST_SQUARES
    covariance: Covariance = CLASSIC
    absorbed: RowLabels | None = None
    measurement: Measurement | None = None

    @property
    def needs_rows(self) -> bool:
        """Whether the triangle of the rows is not enough."""
        if self.measurement is not None:
            return True
        return self.loss != Loss.SQUARED or self.covariance != CLASSIC or self.absorbed is not None

    @property
    def is_plain(self) -> bool:
        return self is PLAIN or (self.solver == LEAST_SQUARES and not self.needs_rows)

    def of_rows(self, rows: slice | Array) -> "Method":
        """The same, for a member that has only these rows."""
        absorbed = self.absorbed and self.absorbed.of_rows(rows)
        measurement = self.measurement and self.measurement.of_rows(rows)
        covariance = self.covariance.of_rows(rows)
        return self._replace(covariance=covariance, absorbed=absorbed, measurement=measurement)

    def fit(self, table: Table, model: LinearModel) -> Solution:
        """The solution for a table with one target."""
        if self is PLAIN or not self.needs_rows:
            return self.solver.fit(table, model)
        check_dense_size(table)
        if self.measurement is not None:
            return self.measurement.fit(self._replace(measurement=None), table, model)
        if self.absorbed is not None:
            from lsqcore._methods.absorbed import fit_absorbed

            if self.loss != Loss.SQUARED:
                raise ValueError(
                    "a robust loss does not take absorb: pass its labels as categories in X"
                )
            return fit_absorbed(table, model, self.absorbed.factors, self.solver, self.covariance)
        if self.loss == Loss.SQUARED:
            return self.covariance.apply(table, model, self.solver.fit_densely(table, model), None)
        from lsqcore._methods.robust import Reweighting

        robust = Reweighting(table, model, self.loss, self.solver)
        robust.warn_of_rank()
        found = self.covariance.apply(table, model, robust.solution(), robust)
        return found.adding(**robust.details())


PLAIN = Method()
