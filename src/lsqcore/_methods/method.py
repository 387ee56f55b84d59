"""How one member is fitted: a loss, a solver and a covariance."""

from typing import TYPE_CHECKING, NamedTuple

from lsqcore._core.data.table import Table
from lsqcore._core.robust.losses import Loss, is_robust
from lsqcore._design.models import LinearModel
from lsqcore._inference.covariances import CLASSIC, Covariance
from lsqcore._inputs.factors import RowLabels
from lsqcore._inputs.offsets import Offset
from lsqcore._methods.measurement import Measurement
from lsqcore._results.solution import Solution
from lsqcore._solve.solvers import LEAST_SQUARES, Solver, check_dense_size
from lsqcore._types import Array, Flags

if TYPE_CHECKING:
    from lsqcore._inputs.instruments import Instruments
    from lsqcore._solve.effects.rows import Rows

_SQUARED, _ROBUST = Loss.SQUARED, tuple(filter(is_robust, Loss))
_FAMILIES = {loss: loss.name.lower() for loss in Loss if loss >= Loss.POISSON}


class Method(NamedTuple):
    loss: Loss = Loss.SQUARED
    solver: Solver = LEAST_SQUARES
    covariance: Covariance = CLASSIC
    absorbed: RowLabels | None = None
    measurement: Measurement | None = None
    instruments: "Instruments | None" = None
    offset: Offset | None = None

    @property
    def family(self) -> str | None:
        return _FAMILIES.get(self.loss)

    @property
    def is_robust(self) -> bool:
        return self.loss in _ROBUST

    @property
    def projects_rows(self) -> bool:
        """Whether the solver gets what effects leave of the terms, or what instruments explain."""
        return self.absorbed is not None or self.instruments is not None

    @property
    def needs_rows(self) -> bool:
        """Whether the triangle of the rows is not enough."""
        return self.loss != _SQUARED or self._has_options_on_rows

    @property
    def _has_options_on_rows(self) -> bool:
        is_classic = type(self.covariance) is Covariance
        return not is_classic or self.measurement is not None or self.projects_rows

    @property
    def is_plain(self) -> bool:
        return self is PLAIN or (type(self.solver) is Solver and not self.needs_rows)

    @property
    def takes_codes(self) -> bool:
        """Whether categories need no columns, so that they may be past the limit of a triangle."""
        return type(self.solver) is Solver and not (self._has_options_on_rows or self.is_robust)

    def of_rows(self, rows: slice | Array) -> "Method":
        """The same, for a member that has only these rows."""
        absorbed = self.absorbed and self.absorbed.of_rows(rows)
        measurement = self.measurement and self.measurement.of_rows(rows)
        covariance = self.covariance.of_rows(rows)
        instruments = self.instruments and self.instruments.of_rows(rows)
        return self._replace(
            covariance=covariance,
            absorbed=absorbed,
            measurement=measurement,
            instruments=instruments,
            offset=self.offset and self.offset.of_rows(rows),
        )

    def of_series(self, series: int) -> "Method":
        """The same, for one series of `y`."""
        return self._replace(offset=self.offset.of_series(series)) if self.offset else self

    def of_terms(self, narrow: LinearModel, whole: LinearModel, terms: Flags) -> "Method":
        """The same, for a model with only these of the terms that the user's options speak of."""
        self.solver.prepare_for(narrow, whole, terms)
        return self._replace(instruments=self.instruments and self.instruments.of_terms(terms))

    def fit(self, table: Table, model: LinearModel) -> Solution:
        """The solution for a table with one target."""
        if self is PLAIN or not self.needs_rows:
            return self.solver.fit(table, model)
        if self.family:
            return self._fit_family(table, model)
        check_dense_size(table)
        if self.measurement is not None:
            return self.measurement.fit(self._replace(measurement=None), table, model)
        if self.projects_rows:
            from lsqcore._solve.effects.rows import Rows

            if self.instruments is None:
                return self.fit_projected(Rows(table, model), model)
            from lsqcore._methods.instrumented import with_instruments

            rows = Rows(*with_instruments(table, model, self.instruments))
            return self.fit_projected(rows, model)
        if self.loss == _SQUARED:
            return self.covariance.apply(table, model, self.solver.fit_densely(table, model), None)
        from lsqcore._methods.robust import Reweighting

        robust = Reweighting(table, model, self.loss, self.solver)
        robust.warn_of_rank()
        found = self.covariance.apply(table, model, robust.solution(), robust)
        return found.adding(**robust.details())

    def _fit_family(self, table: Table, model: LinearModel) -> Solution:
        from lsqcore._methods.families import fit_family
        from lsqcore._methods.outcomes import read_outcomes

        family = read_outcomes(table, model.schema, self.loss, self.offset)
        factors = self.absorbed.factors if self.absorbed else None
        return fit_family(table, model, family, self.solver, self.covariance, factors)

    def fit_projected(self, rows: "Rows", model: LinearModel) -> Solution:
        """Any instruments are in `rows` already, after the model's terms."""
        from lsqcore._methods.absorbed import fit_absorbed
        from lsqcore._methods.instrumented import fit_instrumented

        if self.absorbed is not None and self.is_robust:
            from lsqcore._methods.robust_absorbed import AbsorbedReweighting

            rounds = AbsorbedReweighting(rows, self.absorbed.factors, self.solver)
            return rounds.fit(self.loss, self.covariance)
        rest = self.absorbed.factors if self.absorbed else (), self.solver, self.covariance
        if self.instruments is None:
            return fit_absorbed(rows, *rest)
        return fit_instrumented(rows, model, self.instruments.endogenous, *rest)


PLAIN = Method()
