"""An N-D `y`: series with the same inputs, each with its own gaps and weights."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import NoReturn, Self

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._core.batch.series import fit_series
from lsqcore._core.batch.shared import SharedTerms
from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._errors import Status
from lsqcore._inputs.rows import check_values, no_rows_error, usable_rows
from lsqcore._inputs.sparse import sparse_source_of
from lsqcore._inputs.tables import Dataset, one_series
from lsqcore._layouts.lacking import Narrowing
from lsqcore._layouts.layout import Solved
from lsqcore._layouts.many import Many, fit_each
from lsqcore._layouts.members import MemberModel, collect, new_batch, solve_pending
from lsqcore._limits import check_columns
from lsqcore._methods.method import Method
from lsqcore._results.assembly import assemble
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import (
    factor_of,
    has_separate_gaps,
    noise_of,
    solve_if_determined,
    solve_targets,
)
from lsqcore._solve.solvers import LEAST_SQUARES, check_dense_size, solve_by_codes
from lsqcore._types import Array, Flags

#: Fewer series do not repay the preparation of the lanes.
_FEWEST_FOR_LANES, _FEWEST_SHORT_FOR_LANES = 32, 6
#: Rows times terms. Past the largest, one series is work enough for the single solver.
_SHORT, _LARGEST_FOR_LANES = 1 << 10, 1 << 17
_MOST_TERMS_FOR_LANES = 48


class Series(Many):
    def __init__(self, data: Dataset, model: LinearModel) -> None:
        table = data.table
        if table.n_rows == 0:
            raise no_rows_error(table)
        if table.n_targets == 0:
            raise ValueError("y has no series to fit")
        if data.noise is not None:
            table = Table(table.inputs, table.targets, *data.noise, table.drop_nan)
        self.data, self.model, self.members = data, model, Members.series(table)
        self.shape, self.axis = data.batch, data.axis

    def rows_of(self, member: int) -> slice:
        return slice(None)

    def table_of(self, member: int) -> Table:
        return one_series(self.data, member)

    def method_of(self, member: int, method: Method) -> Method:
        return method.of_series(member)

    def place_of(self, member: int, row: int) -> str:
        return f"row {row} of {_name_of_series(self.data, member)}"

    def narrowed(self, narrowing: Narrowing) -> Self:
        return type(self)(
            self.data._replace(table=narrowing.table(self.data.table)), narrowing.model
        )

    def counter(self, chosen: Array) -> Callable[[Flags], Array]:
        usable = np.array([usable_rows(self.table_of(member)) for member in chosen])
        return lambda flags: np.count_nonzero(usable[:, flags], axis=1)

    @cached_property
    def shares_rows(self) -> bool:
        """Whether no series has weights of its own, or any gap."""
        table, target = self.data.table, self.data.table.targets[0]
        if self.data.noise is not None or has_separate_gaps(table):
            return False
        if target.mask is None and not table.drop_nan:
            return True
        first = Table([target.apply(lambda a: a[:, :1])], drop_nan=table.drop_nan)
        return bool(usable_rows(first).all())

    def solve(self, method: Method) -> Solved:
        model: Model
        if self._takes_one_factor(method):
            model, found = MemberModel(self.model), self._from_one_factor(method)
        else:
            model, found = super().solve(method)
        if (transposed := self.data.transposed) is not None:
            found = found.rearranged(lambda array, _: transposed.restore(array), self.axis)
        return model, found

    def _takes_one_factor(self, method: Method) -> bool:
        if method.measurement is not None:
            return method.measurement.has_factor and self.shares_rows
        return not (method.is_plain or method.needs_rows or self._lanes[1]) and self.shares_rows

    def _from_one_factor(self, method: Method) -> Solution:
        table = self.data.table
        check_dense_size(table)
        factor = (method.measurement.factor if method.measurement else factor_of)(table, self.model)
        return method.solver.fit_factor(factor, self.model, noise_of(table), self.shape, self.axis)

    def least_squares(self) -> Solved:
        data, model, members = self.data, self.model, self.members
        table = data.table
        if sparse_source_of(table):
            from lsqcore._solve.sparse import is_better_sparse

            if is_better_sparse(table):
                return each_series(lambda own: LEAST_SQUARES.fit(own, model), data, model)
        if model.schema.levels:
            found = (
                solve_by_codes(table, model, self.shape, self.axis) if self.shares_rows else None
            )
            if found is not None:
                return model, found
            check_columns(table.n_rows, table.n_inputs)
        (shared, is_factored), record = self._lanes, None
        in_lanes = is_factored or data.noise is not None
        if not in_lanes and (solution := self._solve_together()):
            return model, solution
        batch = new_batch(members, model, centres=False)
        if shared is not None:
            fit_series(members, batch, shared)
            record = shared.record(batch.weighted)
        if (bad := solve_pending(members, model, batch)) is not None:
            _explain(data, model, bad)
        return MemberModel(model), collect(members, batch, data.batch, data.axis, record)

    @cached_property
    def _lanes(self) -> tuple[SharedTerms | None, bool]:
        """The terms, if vector lanes suit these series; and whether one factor of them serves."""
        table, p = self.data.table, self.model.terms.n_terms
        size = table.n_rows * p
        if not (
            table.n_targets >= (_FEWEST_FOR_LANES if size > _SHORT else _FEWEST_SHORT_FOR_LANES)
            and 0 < p <= min(_MOST_TERMS_FOR_LANES, table.n_rows)
            and size <= _LARGEST_FOR_LANES
        ):
            return None, False
        shared = SharedTerms.of(table, self.model.terms)
        return shared, bool(shared and self.data.noise is None and shared.factorise())

    def _solve_together(self) -> Solution | None:
        """With one factorisation, unless their gaps differ or may be why they are undetermined."""
        table, model = self.data.table, self.model
        if self.shares_rows:
            return solve_targets(table, model, self.shape, self.axis)
        if has_separate_gaps(table):
            return None
        return solve_if_determined(table, model, self.shape, self.axis)


def each_series(fit_one: Callable[[Table], Solution], data: Dataset, model: LinearModel) -> Solved:
    """For a solver that takes one series at a time. A path's axis goes before the series'."""
    from lsqcore._solve.centred import find_usable

    def fit_member(member: int) -> Solution | Status:
        table = one_series(data, member)
        table.schema = data.table.schema
        return fit_one(table) if find_usable(table).any() else Status.TOO_FEW_ROWS

    status = np.zeros(data.table.n_targets, np.uint8)
    if not (parts := fit_each(fit_member, range(len(status)), status)):
        raise ValueError("no series of y has enough usable rows")
    path = parts[0][1].shape[:-1]
    found = assemble(parts, path + status.shape, 0, status=status)
    return MemberModel(model), found.reshaped(path + data.batch, data.axis + len(path))


def _name_of_series(data: Dataset, series: int) -> str:
    shape, axes = data.transposed or (data.batch, range(len(data.batch)))
    where = [int(np.unravel_index(series, shape)[i]) for i in axes]
    return f"column {series} of y" if len(where) == 1 and not data.axis else f"series {where} of y"


def _explain(data: Dataset, model: LinearModel, series: int) -> NoReturn:
    name = _name_of_series(data, series)
    check_values(one_series(data, series), dataclasses.replace(model.schema, target_argument=name))
    raise ValueError("the data holds a value that is not finite, or changed during the fit")
