"""A linear model with complex coefficients, as a real one in their two parts.

Each point becomes two rows, and each term two columns: real and imaginary parts take turns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import Any, NoReturn, Self

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.linear.fitting import survey_table
from lsqcore._design.models import Columns, LinearModel, Products
from lsqcore._inputs.parts import is_complex, parts_of
from lsqcore._inputs.rows import check_values, usable_rows
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.sources import Source
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import raise_for
from lsqcore._storage import stored
from lsqcore._types import Array, Data, Floats

_ONLY_REAL = "categories, times, bases and surfaces take real inputs, though y may be complex"
#: In values. A piece stays in the cache while it is written, and Ctrl-C is heard between two.
_PIECE = 20_000


def real_rows(terms: Array) -> Floats:
    """From (..., p) to (..., 2, 2p): what takes the coefficients' parts to a value's."""
    is_single = terms.dtype.char in "efF"  # whose rank is judged by its own rounding
    rows = np.empty((*terms.shape[:-1], 2, terms.shape[-1]), "F" if is_single else "D")
    step = max(_PIECE // max(terms[:1].size, 1), 1)
    for start in range(0, len(terms), step):
        own, out = terms[start : start + step], rows[start : start + step]
        np.conjugate(own, out=out[..., 0, :])
        out[..., 1, :].real, out[..., 1, :].imag = own.imag, own.real
    return rows.view(rows.real.dtype)


@stored("complex terms")
@dataclass(frozen=True, eq=False)
class ComplexTerms:
    """The terms that are solved for, which are the user's own if those are plain columns."""

    base: LinearModel
    #: For real inputs: the core's own well-conditioned terms, as a solution with a unit root.
    scaling: Solution | None = None
    #: For a polynomial in a complex x: the powers are of (x - centre) / radius.
    centre: complex = 0
    radius: float = 1

    @classmethod
    def of(cls, base: LinearModel, real: Table, imag: Table | None) -> Self:
        """`imag` has the imaginary parts of the inputs, if they have any."""
        schema = base.schema
        if type(base) is Columns and not (schema.has_times or schema.levels):
            return cls(base)
        if imag is None:
            outcome, fields = survey_table(inputs := _inputs_of(real), base.terms)
            raise_for(outcome, inputs, base)
            unit, m = np.eye(base.terms.n_terms), real.n_inputs
            fields |= {name: fields[name][:m] for name in ("scales", "offsets")}
            return cls(base, Solution(**fields, coef=unit[0], root=unit, rank=0, rss=0, tss=0))
        if type(base) is not Products or real.n_inputs > 1 or schema.has_times:
            raise TypeError(_ONLY_REAL)
        x = _read(real, imag)[:, 0].astype(complex)
        x = x[usable_rows(_inputs_of(real)) & np.isfinite(x)]
        centre = complex(x.mean()) if base.centred and len(x) else 0
        return cls(base, None, centre, float(np.abs(x - centre).max(initial=0)) or 1)

    def of_tables(self, real: Table, imag: Table | None) -> Array:
        """(rows, terms)"""
        base = self.base
        if self.scaling is not None:
            if imag is not None:
                raise TypeError("this fit's inputs were real, so new ones must be too")
            table = Table(real.inputs)
            terms = base.scaled_terms(self.scaling)
            return terms.values(table, self.scaling.root, np.ones(len(self.scaling.root)))[0].T
        x = _read(real, imag)
        if isinstance(base, Products):
            with np.errstate(all="ignore"):
                return ((x.astype(complex) - self.centre) / self.radius) ** np.ravel(base.powers)
        return np.hstack([np.ones((len(x), 1), x.dtype), x]) if base.has_intercept else x

    def at(self, X: Sequence[Data]) -> tuple[Any, Any]:
        """The rows for the real and for the imaginary parts of the values at new points."""
        real, imag = zip(*map(parts_of, X), strict=True) if X else ((), ())
        points = [self.base.read(own) for own in [real, imag][: 1 + any(map(is_complex, X))]]
        tables = [own.table(() if self.scaling is None else self.scaling.origins) for own in points]
        for table in tables:
            check_values(table, self.base.schema, allow_nan=True)
        terms = self.of_tables(tables[0], tables[1] if tables[1:] else None)
        rows = points[0].arrange(real_rows(terms).transpose(1, 2, 0), 0)
        return rows[..., 0, :], rows[..., 1, :]

    @cached_property
    def to_user(self) -> tuple[Floats, Array] | None:
        """As `Model.user_root`, from the solved parts to the user's. None if they are the same."""
        if self.scaling is not None:
            matrix, exponents = self.base.user_root(self.scaling)
        elif isinstance(self.base, Products):
            powers, shift = np.ravel(self.base.powers).tolist(), -self.centre / self.radius
            matrix = np.array(
                [[comb(j, i) * shift ** max(j - i, 0) for j in powers] for i in powers]
            )
            fraction, exponent = np.frexp(self.radius)
            matrix, exponents = matrix / fraction ** np.c_[powers], -exponent * np.array(powers)
        else:
            return None
        return real_rows(matrix).reshape(2 * len(matrix), -1), exponents.repeat(2)

    def real_model(self) -> Columns:
        names = tuple(f"{name}.{part}" for name in self.base.names for part in ("real", "imag"))
        known = self.base.schema
        model = Columns(
            Schema(names, {}, target_unit=known.target_unit, weights_unit=known.weights_unit), False
        )
        vars(model)["may_be_collinear"] = self.base.may_be_collinear
        return model


def _inputs_of(table: Table) -> Table:
    """With the rows that any series may use."""
    targets = table.targets if table.n_targets == 1 else ()
    return table.changed(targets=targets)


def _read(real: Table, imag: Table | None) -> Array:
    def matrix(table: Table) -> Array:
        values = first.values if type(first := table.inputs[0]) is Source else first
        if len(table.inputs) == 1 and isinstance(values, np.ndarray) and values.dtype.kind == "f":
            return values.reshape(table.n_rows, table.n_inputs)
        return Table(table.inputs).read(0, table.n_rows)[0][:, :-1]

    if imag is None:
        return matrix(real)
    x = matrix(real)
    x = x.astype(np.result_type(x, np.complex64))
    x.imag = matrix(imag)
    return x


@stored("complex model")
@dataclass(frozen=True, eq=False)
class PartsModel(Model):
    """Has a coefficient for each part of each of the user's."""

    terms: ComplexTerms
    #: Evaluates a solution on real rows.
    real: Model

    has_parts = True

    @property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.terms.base.schema

    @property
    def title(self) -> str:
        return f"Complex {self.terms.base.title.lower()}"

    @property
    def names(self) -> tuple[str, ...]:
        return self.real.names

    @property
    def has_intercept(self) -> bool:
        return False

    @property
    def explains_mean(self) -> Any:
        """Each part has a mean of its own, and both count against the degrees of freedom."""
        return 2 * self.terms.base.has_intercept

    def terms_of(self, variable: str) -> list[int]:
        base = self.terms.base
        own = base.terms_of(variable) or [j for j, n in enumerate(base.names) if n == variable]
        return [2 * j + part for j in own for part in range(2)]

    def notes(self, solution: Solution) -> list[str]:
        return ["Each point counts as two observations: its real and its imaginary part."]

    def with_schema(self, schema: Schema) -> Self:
        return replace(self, terms=replace(self.terms, base=self.terms.base.with_schema(schema)))

    def in_user_terms(self, coef: Floats) -> Floats:
        if (change := self.terms.to_user) is None:
            return coef
        return np.ldexp(coef @ change[0].T, change[1])

    def user_root(self, solution: Solution) -> tuple[Floats, Array]:
        matrix, exponents = self.real.user_root(solution)
        if (change := self.terms.to_user) is None:
            return matrix, exponents
        return change[0] @ np.ldexp(matrix, exponents[..., None]), change[1]

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("`parts` has only the coefficients: evaluate the complex fit itself")

    read = values = leverage = _refuse
