"""A solver takes rows, or their triangle, to coefficients."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._core.data.table import Computed, Table
from lsqcore._design.models import LinearModel, Products
from lsqcore._inputs.sparse import LARGEST_DENSE, sparse_source_of
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor
from lsqcore._solve.plain import Noise, solve_factor, solve_single
from lsqcore._types import Flags

if TYPE_CHECKING:
    from lsqcore._solve.limits import Limits


@dataclass(frozen=True)
class Solver:
    """Plain least squares. Sparse products, codes and bands are accelerators, which may decline."""

    def fit(self, table: Table, model: LinearModel) -> Solution:
        """For a table with one target. A large sparse one may get no errors."""
        if sparse_source_of(table):
            from lsqcore._solve.sparse import solve_sparse

            if (found := solve_sparse(table, model)) is not None:
                return found
        return solve_by_codes(table, model) or self._fit_columns(table, model)

    def fit_densely(self, table: Table, model: LinearModel) -> Solution:
        """The same, always with a root, which is an array."""
        if (found := solve_by_codes(table, model)) is not None:
            return found.changed(root=np.asarray(found.root))
        return self._fit_columns(table, model)

    def _fit_columns(self, table: Table, model: LinearModel) -> Solution:
        if table.inputs and isinstance(table.inputs[0], Computed):
            from lsqcore._solve.banded import solve_banded

            if (found := solve_banded(table, model)) is not None:
                return found
        return solve_single(table, model)

    def fit_factor(
        self, factor: Factor, model: LinearModel, noise: Noise, batch: tuple[int, ...], axis: int
    ) -> Solution:
        """For each of a factor's targets, which are laid out as `batch`."""
        return solve_factor(factor, model, noise, batch, axis)

    def prepare_for(self, narrow: LinearModel, whole: LinearModel, terms: Flags) -> None:
        """Learn of a model that has only these of the terms that the user's options speak of."""


@dataclass(frozen=True, eq=False)
class Constrained(Solver):
    """Least squares within bounds and linear equalities, as the user gave them."""

    bounds: Any
    constraints: Any
    #: Whether they leave out the intercept, since absorbed effects take its place in `coef`.
    on_slopes: bool = False
    _read: dict[LinearModel, "Limits"] = field(default_factory=dict)

    def limits(self, model: LinearModel) -> "Limits":
        if model not in self._read:
            from lsqcore._solve.constrained import feasible
            from lsqcore._solve.limits import read_limits

            shown = _without_intercept(model) if self.on_slopes else model
            limits = read_limits(self.bounds, self.constraints, shown)
            self._read[model] = feasible(limits if shown is model else _after_intercept(limits))
        return self._read[model]

    def prepare_for(self, narrow: LinearModel, whole: LinearModel, terms: Flags) -> None:
        """An equality with a term that is left out no longer binds the rest."""
        from lsqcore._solve.constrained import feasible

        low, high, equalities, start = limits = self.limits(whole)
        binds = ~equalities[:, :-1][:, ~terms].any(axis=1)
        equalities = equalities[np.ix_(binds, np.append(terms, True))]
        self._read[narrow] = feasible(
            type(limits)(low[terms], high[terms], equalities, start[terms])
        )

    def fit(self, table: Table, model: LinearModel) -> Solution:
        check_dense_size(table)
        return self.fit_densely(table, model)

    def fit_densely(self, table: Table, model: LinearModel) -> Solution:
        from lsqcore._solve.constrained import solve_rows

        return solve_rows(self.limits(model), table, model)

    def fit_factor(
        self, factor: Factor, model: LinearModel, noise: Noise, batch: tuple[int, ...], axis: int
    ) -> Solution:
        from lsqcore._solve.constrained import solve_targets

        return solve_targets(self.limits(model), factor, model, noise, batch, axis)


def _without_intercept(model: Any) -> Any:
    """A model that names the other terms as this one does."""
    if not model.has_intercept:
        return model
    if isinstance(model, Products):
        return replace(model, powers=model.powers[1:])
    return replace(model, intercept=False)


def _after_intercept(limits: "Limits") -> "Limits":
    """The same limits for a model that has a free intercept too."""
    firsts = -np.inf, np.inf, 0, 0
    return type(limits)(*(np.insert(a, 0, b, -1) for a, b in zip(limits, firsts, strict=True)))


LEAST_SQUARES = Solver()


def solve_by_codes(
    table: Table, model: LinearModel, batch: tuple[int, ...] = (), axis: int = 0
) -> Solution | None:
    """None unless there are many categories. The targets must have the same usable rows."""
    if not model.schema.levels:
        return None
    from lsqcore._solve.effects.categorical import solve_categorical

    return solve_categorical(table, model, batch, axis)


def read_solver(bounds: Any, constraints: Any, on_slopes: bool = False) -> Solver:
    is_free = bounds is None and constraints is None
    return LEAST_SQUARES if is_free else Constrained(bounds, constraints, on_slopes)


def check_dense_size(table: Table) -> None:
    """For fits that work on a triangle, or on wide rows themselves. Either is dense."""
    n, p = table.n_rows, table.n_inputs
    if (n * p > LARGEST_DENSE if n <= p else p > LARGEST_TRIANGLE) and sparse_source_of(table):
        raise ValueError(
            f"loss, bounds, constraints and cov would need a dense matrix of {min(n, p):,} × "
            f"{p:,} for this sparse X: use fewer columns, or a penalty"
        )
