"""A layout says which rows each member has, and `run` fits any method on any layout."""

from abc import ABC, abstractmethod
from typing import TypeVar

from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._errors import ConvergenceError
from lsqcore._methods.method import Method
from lsqcore._results.effects import AbsorbedModel
from lsqcore._results.fit import Fit
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._types import PerFit

F = TypeVar("F", bound=Fit)
#: The model that evaluates a solution, and that solution.
Solved = tuple[Model, Solution]


class Layout(ABC):
    @abstractmethod
    def solve(self, method: Method) -> Solved:
        """Each member's fit on its own usable rows."""

    def rows_given(self) -> PerFit:
        """How many rows each member has, usable or not. None if that is unknown."""
        return None


class Single(Layout):
    def __init__(self, table: Table, model: LinearModel) -> None:
        self.table, self.model = table, model

    def solve(self, method: Method) -> Solved:
        return self.model, method.fit(self.table, self.model)

    def rows_given(self) -> PerFit:
        return self.table.n_rows


def run(layout: Layout, method: Method, kind: type[F]) -> F:
    model, found = layout.solve(method)
    if method.absorbed is not None:
        model = AbsorbedModel(model, tuple(method.absorbed.columns))
        found = model.without_intercept(found)
    loss, cov = method.loss.name.lower() if method.is_robust else "squared", method.covariance.name
    if method.measurement is not None:
        found = found.adding(errors=method.measurement.name)
    fit = kind._of(
        model,
        found.adding(loss=None if method.family else loss, cov=cov, n_rows=layout.rows_given()),
    )
    if found.details.converged is False:
        raise ConvergenceError(
            f"the {found.details.errors or method.family or loss} fit's weights did not settle", fit
        )
    return fit
