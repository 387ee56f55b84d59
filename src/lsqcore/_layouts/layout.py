"""A layout says which rows each member has, and `run` fits any method on any layout."""

from abc import ABC, abstractmethod
from typing import TypeVar

from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._errors import ConvergenceError, muted
from lsqcore._inputs.sparse import sparse_source_of
from lsqcore._methods.method import PLAIN, Method
from lsqcore._results.effects import AbsorbedModel
from lsqcore._results.fit import Fit
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._solve.constant import centre_by_root, centre_by_rows, propose_constant
from lsqcore._types import PerFit

F = TypeVar("F", bound=Fit)
#: The model that evaluates a solution, and that solution.
Solved = tuple[Model, Solution]


class Layout(ABC):
    @abstractmethod
    def solve(self, method: Method) -> Solved:
        """Each member's fit on its own usable rows."""

    def about_constant(self, found: Solution, method: Method) -> Solution:
        """The same, with R² about the mean if terms without an intercept span a constant."""
        return found

    def rows_given(self) -> PerFit:
        """How many rows each member has, usable or not. None if that is unknown."""
        return None


class Single(Layout):
    def __init__(self, table: Table, model: LinearModel) -> None:
        self.table, self.model = table, model

    def solve(self, method: Method) -> Solved:
        return self.model, method.fit(self.table, self.model)

    def about_constant(self, found: Solution, method: Method) -> Solution:
        if sparse_source_of(self.table) and method.is_plain and found.constant is not None:
            return found  # the solver has ruled a constant out
        return centre(self, self.table, self.model, found, method, shares_rows=True)

    def rows_given(self) -> PerFit:
        return self.table.n_rows


def centre(
    layout: Layout,
    table: Table,
    model: LinearModel,
    found: Solution,
    method: Method,
    shares_rows: bool,
) -> Solution:
    """`about_constant`, for rows in memory."""
    is_whitened = method.measurement is not None and method.measurement.has_factor
    has_dense_root = method.is_plain and not (model.schema.levels or sparse_source_of(table))
    if shares_rows and not (has_dense_root or is_whitened):
        return centre_by_rows(found, table, model)
    if (propose := propose_constant(table, model)) is None:
        return found
    with muted():
        plain = found if method.is_plain else layout.solve(PLAIN)[1]
        whitened = layout.solve(Method(measurement=method.measurement))[1] if is_whitened else None
    return centre_by_root(found, plain, model, propose, whitened)


def solve_whole(layout: Layout, method: Method) -> Solved:
    model, found = layout.solve(method)
    if model.explains_mean or method.absorbed is not None:
        return model, found
    return model, layout.about_constant(found, method)


def run(layout: Layout, method: Method, kind: type[F]) -> F:
    model, found = solve_whole(layout, method)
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
        message = (
            f"the {found.details.errors or method.family or loss} fit's weights did not settle"
        )
        hint = "; if offset is an exposure, pass its logarithm" * (method.offset is not None)
        raise ConvergenceError(message + hint, fit)
    return fit
