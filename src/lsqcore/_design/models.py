"""Linear models: the user's columns, or products of their powers."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._core.batch.errors import errors_of_roots
from lsqcore._core.data.table import Table
from lsqcore._core.linear.evaluation import ScaledTerms, Shortcut, with_user_intercept
from lsqcore._core.linear.tile import Terms
from lsqcore._design.categories import Split
from lsqcore._inputs.points import Points
from lsqcore._inputs.rows import check_values
from lsqcore._inputs.schema import Schema, array_schema
from lsqcore._inputs.sparse import SparseSource
from lsqcore._results.block_root import BlockRoot
from lsqcore._results.model import Model
from lsqcore._results.scaling import exponent_of
from lsqcore._results.solution import Solution
from lsqcore._storage import stored
from lsqcore._types import Array, Data, Floats, PerFit

if TYPE_CHECKING:
    from lsqcore._results.univariate import Univariate

#: Offsets up to this many spreads can come off after a sparse product, at the cost of 4 bits.
_NEAR_ZERO = 16


class LinearModel(Model):
    #: Whether dependent terms get the solution of least norm, or else an error.
    may_be_collinear = False
    is_linear = True

    @property
    @abstractmethod
    def terms(self) -> Terms:
        """The terms, as the core knows them."""

    def scaled_terms(self, solution: Solution) -> ScaledTerms:
        found = solution
        return ScaledTerms(self.terms, found.basis, found.scales, found.offsets, found.stretches)

    def shortcut(self, solution: Solution) -> Callable[[Data], Any] | None:
        reads_own_way = type(self) not in (Columns, Products) or len(self.schema.arguments) > 1
        if reads_own_way or solution.shape or self.schema.levels or solution.origins.any():
            return None
        if self.schema.has_times:
            return None
        factor, takes_rows = 1 / solution.target_scale, self.schema.arguments == ("X",)
        return Shortcut(self.scaled_terms(solution), solution.beta, factor, takes_rows).at

    def values(self, solution: Solution, points: Points) -> Floats:
        def compute(scaled_terms: ScaledTerms, table: Table) -> tuple[Floats, bool]:
            if split := Split.of(table, self.terms):
                return split.values(solution, self.has_intercept)
            factors = 1 / solution.target_scale
            if solution.shape:
                factors = np.broadcast_to(factors, solution.shape)
            return scaled_terms.values(table, solution.beta, factors)

        values = self._evaluate(solution, points, compute)
        return values.reshape(*solution.shape, values.shape[-1])

    def leverage(self, solution: Solution, points: Points) -> Floats:
        def compute(scaled_terms: ScaledTerms, table: Table) -> tuple[Floats, bool]:
            if isinstance(solution.root, BlockRoot) and (split := Split.of(table, self.terms)):
                return split.leverage(solution, solution.root)
            return scaled_terms.norms(table, solution.root)

        return self._evaluate(solution, points, compute)

    def errors(self, solution: Solution, noise: PerFit) -> Floats | None:
        return errors_of_roots(solution, self.terms, noise)

    def spreads(self, solution: Solution, points: Points) -> Floats:
        columns = np.asarray(solution.root).T
        ones = np.ones(len(columns))
        return self._evaluate(solution, points, lambda f, table: f.values(table, columns, ones)).T

    def _polynomial(self, solution: Solution, powers: list[int]) -> "Univariate":
        from lsqcore._results.univariate import Polynomial

        return Polynomial(powers, solution)

    @cached_property
    def known_constant(self) -> Floats | None:
        """The coefficients that make 1 by the model's design, as a whole set of categories does."""
        if not self.schema.complete:
            return None
        pairs = zip(self.schema.inputs, self.schema.owners, strict=True)
        levels = {name for name, owner in pairs if owner == self.schema.complete[0]}
        constant = np.array([name in levels for name in self.names], float)
        return constant if constant.sum() == len(levels) else None

    def _evaluate(
        self,
        solution: Solution,
        points: Points,
        compute: Callable[[ScaledTerms, Table], tuple[Floats, bool]],
    ) -> Floats:
        table = points.table(solution.origins)
        values, finite = compute(self.scaled_terms(solution), table)
        if not finite:
            self._check_points(table)
        return values

    def _check_points(self, table: Table) -> None:
        check_values(table, self.schema, allow_nan=True)


_plain_terms = lru_cache(maxsize=64)(Terms)


@stored("columns")
@dataclass(frozen=True, eq=False)
class Columns(LinearModel):
    schema: Schema
    intercept: bool

    may_be_collinear = True

    @property
    def title(self) -> str:
        return "Linear fit"

    @property
    def has_intercept(self) -> bool:
        return self.intercept

    @cached_property
    def names(self) -> tuple[str, ...]:
        return ("intercept",) * self.intercept + self.schema.inputs

    @cached_property
    def terms(self) -> Terms:
        return _plain_terms(len(self.schema.inputs), self.intercept)

    def terms_of(self, variable: str) -> list[int]:
        return [j for j, own in enumerate(self.schema.owners, self.intercept) if own == variable]

    def univariate(self, solution: Solution) -> "Univariate":
        return self._polynomial(solution, [0, 1] if self.intercept else [1])

    def values(self, solution: Solution, points: Points) -> Floats:
        rows: Any = points.sources[0]
        is_sparse = isinstance(rows, SparseSource) and not solution.origins.any()
        if is_sparse and np.abs(solution.offsets).max() <= _NEAR_ZERO:
            beta = solution.beta.reshape(-1, self.terms.n_terms)
            slopes = beta[:, int(self.intercept) :]
            with np.errstate(all="ignore"):
                levels = beta[:, 0] * self.intercept - slopes @ solution.offsets
                values = (rows.matrix @ (slopes * solution.scales).T + levels).T
                values = values / np.reshape(solution.target_scale, (-1, 1))
            if np.isfinite(values).all():
                return values.reshape(*solution.shape, rows.n_rows)
        return super().values(solution, points)

    def user_root(self, solution: Solution) -> tuple[Floats, Array]:
        root, exponents = np.asarray(solution.root), exponent_of(solution.scales)
        if not self.intercept:
            return root, exponents
        shifts = solution.offsets + solution.origins * solution.scales
        exponents = np.concatenate([np.zeros((*exponents.shape[:-1], 1), int), exponents], axis=-1)
        if root.ndim == 2 and shifts.ndim == 1:
            return with_user_intercept(root, shifts), exponents
        constant = root[..., :1, :] - shifts[..., None, :] @ root[..., 1:, :]
        return np.concatenate([constant, root[..., 1:, :]], axis=-2), exponents


@lru_cache(maxsize=64)
def array_model(n_columns: int, intercept: bool) -> Columns:
    return Columns(array_schema(n_columns), intercept)


@stored("products")
@dataclass(frozen=True, eq=False)
class Products(LinearModel):
    schema: Schema
    #: For each term, the power of each input.
    powers: tuple[tuple[int, ...], ...]
    #: What the user asked for: a degree, or one for each input.
    degree: Any

    @property
    def title(self) -> str:
        kind = "Polynomial" if len(self.schema.inputs) == 1 else "Surface"
        return f"{kind} fit (degree {self.degree})"

    @property
    def has_intercept(self) -> bool:
        return not any(self.powers[0])

    @cached_property
    def names(self) -> tuple[str, ...]:
        def name(powers: tuple[int, ...]) -> str:
            pairs = zip(self.schema.inputs, powers, strict=True)
            return " ".join(x if power == 1 else f"{x}^{power}" for x, power in pairs if power)

        return tuple(name(powers) or "intercept" for powers in self.powers)

    def terms_of(self, variable: str) -> list[int]:
        chosen = [owner == variable for owner in self.schema.owners]
        return np.flatnonzero(np.dot(self.powers, chosen)).tolist()

    def univariate(self, solution: Solution) -> "Univariate":
        return self._polynomial(solution, [power for (power,) in self.powers])

    def over(self, schema: Schema) -> "Products":
        if schema is self.schema:
            return self
        other = Products(schema, self.powers, self.degree)
        other.__dict__.update(centred=self.centred, terms=self.terms)  # names play no part in these
        return other

    @cached_property
    def centred(self) -> bool:
        """Whether each term's lower terms are there too, so that inputs can be shifted."""
        present = set(self.powers)
        return all(
            (*term[:i], power - 1, *term[i + 1 :]) in present
            for term in self.powers
            for i, power in enumerate(term)
            if power
        )

    @cached_property
    def terms(self) -> Terms:
        return Terms(len(self.schema.inputs), self.has_intercept, self.powers, self.centred)

    def user_root(self, solution: Solution) -> tuple[Floats, Array]:
        terms, root, origins = self.scaled_terms(solution), solution.root, solution.origins
        root = terms.in_powers(origins, root) if root.ndim == 2 else terms.to_powers(origins) @ root
        return root, exponent_of(solution.scales) @ np.transpose(self.powers)
