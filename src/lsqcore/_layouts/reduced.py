"""Any number of rows, reduced to their triangle and what a Fit needs to know of them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from lsqcore._core.batch.factors import PackedFactor
from lsqcore._core.data.table import Weighting
from lsqcore._core.runtime import lapack
from lsqcore._design.models import Columns, LinearModel
from lsqcore._design.problems import unpenalised
from lsqcore._errors import UndeterminedError, muted
from lsqcore._inputs.rows import check_values, cut_rows
from lsqcore._inputs.tables import Dataset
from lsqcore._layouts.layout import Layout, Solved
from lsqcore._layouts.members import MemberModel
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._methods.fading import faded
from lsqcore._methods.method import PLAIN, Method
from lsqcore._results.fit import Fit
from lsqcore._results.scaling import SCALING_FIELDS
from lsqcore._results.solution import Solution
from lsqcore._solve.constant import (
    TOLERANCE,
    centre_by_factor,
    constant_of,
    factor_of_ones,
    is_settled,
)
from lsqcore._solve.factor import Factor, merge_factors, polynomial_rank
from lsqcore._solve.plain import Noise, check_shared_rows, factorise, noise_of, solve_factor
from lsqcore._solve.rescaling import in_plain_powers
from lsqcore._solve.solvers import LEAST_SQUARES
from lsqcore._storage import stored
from lsqcore._types import Floats

#: In half-lives, where a chunk of fading rows is cut.
_PIECE_AGES = 2.0 ** np.arange(10, 2, -1)


@stored("reduced rows")
@dataclass(frozen=True, eq=False, repr=False)
class Reduced(Layout):
    model: LinearModel
    factor: Factor
    noise: Noise
    #: The shape of the series in y.
    batch: tuple[int, ...]
    #: Where y has its samples.
    axis: int = 0
    #: Without an intercept: the factor of some rows with a target of ones, while the terms fit it.
    ones: Factor | None = None

    @classmethod
    def of(cls, data: Dataset, model: LinearModel) -> Self | None:
        """None if no row is usable."""
        table, p = data.table, model.terms.n_terms
        if p == 0 or table.n_targets == 0:
            raise ValueError("there is nothing to fit: no terms, or no series in y")
        if p > LARGEST_TRIANGLE:
            raise ValueError(f"{p:,} coefficients are past the limit of {LARGEST_TRIANGLE:,}")
        check_shared_rows(table)
        factor = factorise(table, model)
        if factor is None:
            return None
        is_known = model.explains_mean or model.known_constant is not None
        ones = None if is_known else factor_of_ones(table, model)
        return cls(model, factor, noise_of(table), data.batch, ones=ones)

    @classmethod
    def behind(cls, fit: Fit) -> Self | None:
        """The rows of a plain least-squares fit, or None if it has lost their triangle."""
        model, found = fit._model, fit._solution
        if (
            not isinstance(model, Columns)
            or found.undetermined is not None
            or found.held is not None
        ):
            return None
        if found.root.ndim > 2:
            return None
        p = len(found.root)
        r, beta = np.triu(lapack.inv(found.root)), found.beta.reshape(-1, p).copy()
        levels = beta[:, 0] * model.intercept  # as offsets, they leave small numbers in r
        beta[:, 0] -= levels
        scaling = {name: getattr(found, name) for name in SCALING_FIELDS}
        scaling["scales"] = np.append(found.scales, found.target_scale)
        scaling["offsets"] = np.append(found.offsets, levels)
        factor = Factor(
            r=np.hstack([r, r @ beta.T]),
            rss=np.ravel(found.rss),
            has_constant=model.intercept,
            **scaling,
        )
        return cls(model, factor, (found.weighting, found.common_noise), fit.shape)

    def within(self, model: LinearModel) -> Self:
        """The same rows for a model that leaves out some first categories or B-splines."""
        ours, factor = self.model, self.factor
        if model.names == ours.names:
            return dataclasses.replace(self, model=model)
        names = (getattr(m, "core_inputs", m.schema.inputs) for m in (model, ours))
        inputs, terms = _places(*names), _places(model.names, ours.names)
        return dataclasses.replace(
            self, model=model, factor=factor.of_terms(terms, inputs), ones=None
        )

    def solve(self, method: Method) -> Solved:
        """For a method that needs no rows."""
        if self.model.schema.penalised:
            return self.within(unpenalised(self.model)).solve(method)
        try:
            found = method.solver.fit_factor(
                self.factor, self.model, self.noise, self.batch, self.axis
            )
        except UndeterminedError:
            if not self.has_collinear_powers():
                raise
            return self.as_columns().solve(method)
        has_own_roots = self.batch and method.solver != LEAST_SQUARES
        return MemberModel(self.model) if has_own_roots else self.model, found

    def about_constant(self, found: Solution, method: Method | None = None) -> Solution:
        if self.model.schema.penalised and method is not None:
            return self.within(unpenalised(self.model)).about_constant(found)
        if (constant := self.model.known_constant) is None:
            constant = constant_of(self.ones, self.model)
        return centre_by_factor(found, self.factor, self.model, constant)

    def spans_constant(self) -> bool:
        """For terms without an intercept."""
        with muted():
            return self.about_constant(self.solve(PLAIN)[1], PLAIN).constant is not None

    def as_columns(self) -> Self:
        """With a polynomial's plain powers as the inputs, as a penalty needs them."""
        if (powers := self.model.terms.powers) is None:
            return self
        model: Any = self.model
        return dataclasses.replace(
            self,
            model=dataclasses.replace(model, as_columns=True),
            factor=in_plain_powers(self.factor, powers),
            ones=self.ones and in_plain_powers(self.ones, powers),
        )

    def has_collinear_powers(self) -> bool:
        """Whether a polynomial basis of several inputs is collinear, as a flag's powers are."""
        powers = self.model.terms.powers
        if powers is None or powers.shape[1] == 1 or not hasattr(self.model, "basis"):
            return False
        if (rank := polynomial_rank(self.factor)) == len(powers):
            return False
        columns = self.as_columns()
        with muted():  # a lower rank would mean that plain powers lose digits that matter here
            return bool(rank <= solve_factor(columns.factor, columns.model, batch=self.batch).rank)


def _places(some: Sequence[str], every: Sequence[str]) -> list[int]:
    """Where these names are among those, which hold them in the same order."""
    rest = enumerate(every)
    return [next(i for i, name in rest if name == wanted) for wanted in some]


def join(*parts: Reduced | None, fades: bool = False) -> Reduced | None:
    """All their rows together. The parts must have the same terms."""
    given = [part for part in parts if part is not None]
    if len(given) < 2:
        return given[0] if given else None
    first, noises = given[0], {part.noise for part in given}
    if other := {part.batch for part in given} - {first.batch}:
        raise ValueError(
            f"y has series of shape {first.batch} in some rows, {other.pop()} in others"
        )
    kinds = {weighting for weighting, _ in noises}
    if Weighting.SIGMAS in kinds and len(kinds) > 1:
        raise ValueError("some rows have sigma and others do not; give it for all, or for none")
    factor = merge_factors([part.factor for part in given], first.model.terms.powers, fades)
    noise = first.noise if len(noises) == 1 else (max(kinds), None)
    ones = [part.ones for part in given if part.ones is not None]
    if len(ones) < len(given):
        return Reduced(first.model, factor, noise, first.batch)
    settled = next(filter(is_settled, ones), None) or merge_factors(ones, first.model.terms.powers)
    return Reduced(
        first.model,
        factor,
        noise,
        first.batch,
        ones=None if PackedFactor.of(settled).misses(TOLERANCE) else settled,
    )


def reduce_faded(data: Dataset, model: LinearModel, ages: Floats) -> Reduced | None:
    """Rows from the oldest to the newest, whose ages are in half-lives."""
    table, tables = data.table, [faded(data.table, ages)]
    if model.terms.powers is not None and len(ages) and ages[0] > _PIECE_AGES[-1]:
        # Over the range of all the rows, the powers of the few that matter would be nearly alike.
        check_values(table, table.schema)
        edges = np.unique([0, *np.searchsorted(-ages, -_PIECE_AGES), len(ages)])
        tables = [cut_rows(tables[0], slice(*piece)) for piece in pairwise(edges)]
    pieces = []
    for piece in tables:
        piece.schema = table.schema
        pieces.append(Reduced.of(data._replace(table=piece), model))
    rows = join(*pieces, fades=True)
    return rows and dataclasses.replace(rows, noise=noise_of(table))
