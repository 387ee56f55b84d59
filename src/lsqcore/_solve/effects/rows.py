"""The rows that effects are fitted on, and the passes over them. Dask has rows of its own kind."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.effects.levels import LevelPasses, Within
from lsqcore._core.linear.evaluation import ScaledTerms
from lsqcore._core.linear.fitting import survey_table
from lsqcore._core.linear.solver import precision_of
from lsqcore._core.linear.tile import TermKind, Terms
from lsqcore._design.models import LinearModel, array_model
from lsqcore._inputs.factors import without_rows
from lsqcore._inputs.rows import cut_rows, laid_out, no_rows_error, usable_rows, with_rows
from lsqcore._inputs.sources import Source, spread_to
from lsqcore._results.scaling import Scaling
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor
from lsqcore._solve.plain import factorise, noise_of, raise_for
from lsqcore._types import Array, Flags, Floats


class Errors(Protocol):
    """What is needed here of a Covariance."""

    def apply(
        self, table: Table, model: LinearModel, found: Solution, robust: None
    ) -> Solution: ...

    def after_absorbing(self, nested_rank: Any) -> "Errors": ...


class Rows:
    """A table in memory. The columns to demean are its inputs, and then its targets."""

    def __init__(self, table: Table, model: LinearModel, whole: Table | None = None) -> None:
        """`whole` is the model's table, if this one has only some of its columns."""
        self.table, self.model, self._whole = table, model, whole or table
        self.n_rows, self.n_inputs, self.noise = table.n_rows, table.n_inputs, noise_of(table)
        self.precision = precision_of(table)

    def survey(self) -> Scaling:
        """That of the columns. Raises for a bad value."""
        table = _with_ones(self.table)
        outcome, found = survey_table(table, Terms(table.n_inputs, self.model.has_intercept))
        raise_for(outcome, self._whole, self.model)
        columns = {name: found[name][:-1] for name in ("scales", "offsets")}
        inputs = {name: found[name][: self.n_inputs] for name in ("stretches", "origins")}
        return Scaling(**found | columns | inputs)

    def of_terms(self) -> tuple[Self, Scaling]:
        """For a polynomial: rows with its terms as their inputs, and the scaling of those."""
        outcome, found = survey_table(self.table, self.model.terms)
        raise_for(outcome, self.table, self.model)
        scaling = Scaling(**found)
        return type(self)(
            terms_table(scaling, self.table, self.model), self.model, self.table
        ), scaling

    def with_rows(self, target: Floats, weights: Floats | None) -> Self:
        """The same inputs with another target and weights, which are zero on the unusable rows."""
        return type(self)(with_rows(self.table, target, weights), self.model)

    def laid_out(self, values: Floats) -> Floats:
        """A copy, in the shape of the user's points."""
        return laid_out(values, self.table)

    def outcomes(self, found: Solution) -> tuple[Floats, Floats]:
        """y, and the weights in a solution's scaling, which are 0 for an unusable row."""
        y, weights = self.each(partial(_outcomes, self.model, found), (), _side_by_side)
        return y, weights

    def values(self, found: Solution) -> Floats:
        """Those of a solution's terms, without any effects."""
        return self.each(partial(_values, self.model, found), (), _side_by_side)

    def terms_at(self, found: Solution, chosen: Flags) -> Floats:
        """The terms of some rows, in a solution's scaling."""
        return self.each(partial(_terms, self.model, found), [chosen], _side_by_side).T

    def each(
        self,
        function: Callable[..., Any],
        by_row: Sequence[Array | None],
        merge: Callable[..., Any],
    ) -> Any:
        """function(table, *by_row) on all the rows, or the merger of that on each block of them."""
        return function(self.table, *by_row)

    def errors(
        self,
        covariance: Errors,
        model: LinearModel,
        found: Solution,
        make_table: Callable[..., Table] | None = None,
        by_row: Sequence[Array | None] = (),
    ) -> Solution:
        """The solution with this covariance, on the rows of make_table(table, *by_row)."""
        table = self.table if make_table is None else make_table(self.table, *by_row)
        return covariance.apply(table, model, found, None)

    def factor(self) -> Factor:
        """A triangle, however few the rows."""
        if (factor := factorise(self.table, self.model)) is None:
            raise no_rows_error(self.table)
        return factor


def _side_by_side(*parts: Floats) -> Floats:
    return np.concatenate(parts, axis=-1)


def _outcomes(model: LinearModel, found: Solution, table: Table) -> Floats:
    scaling = found.basis, found.scales, found.offsets, found.stretches, 1, found.root_scale
    weights = LevelPasses(table, model.terms, *scaling).weights()
    return np.array([Table(table.targets).read(0, table.n_rows)[0][:, 0], weights])


def _values(model: LinearModel, found: Solution, table: Table) -> Floats:
    terms = model.scaled_terms(found)
    return terms.values(Table(table.inputs), found.beta, 1 / found.target_scale)[0].ravel()


def _terms(model: LinearModel, found: Solution, table: Table, chosen: Flags) -> Floats:
    terms, inputs = model.scaled_terms(found), Table(table.inputs)
    if table.points is not None:  # an image's rows lie in lines, which cannot be cut
        return terms.matrix(inputs)[chosen].T
    return terms.matrix(cut_rows(inputs, np.flatnonzero(chosen))).T


def terms_table(scaling: Scaling, table: Table, model: LinearModel) -> Table:
    """A polynomial's terms but the constant, stored."""
    m = table.n_inputs
    terms = ScaledTerms(
        model.terms, scaling.basis, scaling.scales[:m], scaling.offsets[:m], scaling.stretches
    )
    values = terms.matrix(Table(table.inputs))[:, int(model.has_intercept) :]
    target, weights = (
        part.apply(np.ravel) if isinstance(part, Source) else part if part is None else part.ravel()
        for part in (*table.targets, table.weights)
    )
    stored = Table([values], [target], weights, table.weighting, table.drop_nan)
    return _on_rows_of(table, stored)


def without_target(make_table: Callable[..., Table] | None, table: Table, *by_row: Any) -> Table:
    """The same usable rows as make_table(table, *by_row), with zeros for y."""
    table = table if make_table is None else make_table(table, *by_row)
    zeros = spread_to(np.array(0.0), (table.n_rows,))
    blank = table.changed(targets=[zeros])
    return _on_rows_of(table, blank)


def _on_rows_of(table: Table, other: Table) -> Table:
    """`other`, without the rows that `table` leaves out."""
    usable = usable_rows(table)
    return other if np.count_nonzero(usable) == len(usable) else without_rows(other, ~usable)


def _with_ones(table: Table) -> Table:
    """All the columns as inputs. The sums of the target are then the levels' weights."""
    ones = spread_to(np.array(1.0), (table.n_rows,))
    return Table(
        (*table.inputs, *table.targets), [ones], table.weights, table.weighting, table.drop_nan
    )


class Removal(NamedTuple):
    """Effects so far, for the first few factors. Each pass takes a table and all their codes."""

    scaling: Scaling
    sizes: Sequence[int]
    effects: Sequence[Floats]

    def _passes(self, table: Table) -> LevelPasses:
        own, table = self.scaling, _with_ones(table)
        terms = Terms(table.n_inputs, False)
        return LevelPasses(
            table, terms, TermKind.COLUMNS, own.scales, own.offsets, 1, 1, own.root_scale
        )

    def weights(self, table: Table) -> Floats:
        """Scaled, and 0 for an unusable row."""
        return self._passes(table).weights()

    def sums(
        self, which: slice, n_packs: int, table: Table, *codes: Array
    ) -> tuple[Floats, Floats]:
        """The squares that are left, and their sums by the levels of these factors."""
        removed = list(zip(codes, self.effects, strict=False))
        summed = list(zip(codes, self.sizes, strict=True))
        return self._passes(table).sums(removed, summed[which], n_packs)

    def within(self, units: Floats, table: Table, skipped: Flags | None, *codes: Array) -> Table:
        """What is left, times a unit for each column, without the `skipped` rows."""
        removed, own = list(zip(codes, self.effects, strict=False)), self.scaling
        inputs, targets = (
            Within(parts, removed, at.start, own.scales[at], own.offsets[at], units[at], skipped)
            for parts, at in (
                (table.inputs, slice(0, table.n_inputs)),
                (table.targets, slice(table.n_inputs, None)),
            )
        )
        return Table([inputs], [targets], table.weights, table.weighting, skipped is not None)

    def factor(
        self, units: Floats, intercept: bool, table: Table, skipped: Flags | None, *codes: Array
    ) -> Factor | None:
        return factorise(
            self.within(units, table, skipped, *codes), array_model(table.n_inputs, intercept)
        )
