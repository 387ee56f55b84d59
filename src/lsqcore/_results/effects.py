"""Absorbed effects, and the model that has them in place of an intercept."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._inputs import frames, pairing
from lsqcore._inputs.factors import MASKED, Labelled, RowLabels, describe, read_labels
from lsqcore._inputs.labels import label_items
from lsqcore._inputs.matching import positions
from lsqcore._inputs.points import Points
from lsqcore._inputs.schema import Schema
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._storage import stored
from lsqcore._types import Array, Data, Floats

_NO_EFFECTS = "this fit has no absorbed effects, so it takes no absorb="
_NO_INTERVALS = (
    "absorbed effects have no errors, so this fit has no intervals: pass the labels as "
    "categorical columns of X instead"
)


@stored("effects")
@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """One fit's. They add to the values of a model that still has its intercept."""

    names: tuple[str, ...]
    labels: tuple[Array, ...]
    #: In the units of y. NaN for a label that has no usable row.
    values: tuple[Floats, ...]
    #: Which factor has the most levels, and the intercept that it takes on for the user.
    largest: int
    intercept: float
    #: For each factor whose levels fall into several connected sets: its position, the set of
    #: each of its levels, and that of each level of the largest.
    sets: tuple[tuple[int, Array, Array], ...]
    #: Their degrees of freedom, beside the intercept's.
    rank: int

    @cached_property
    def by_label(self) -> Mapping[str, Mapping[Any, float]]:
        effects = {}
        for f, (name, labels, values) in enumerate(
            zip(self.names, self.labels, self.values, strict=True)
        ):
            known = ~np.isnan(values)
            shown = values[known] + self.intercept * (f == self.largest)
            effects[name] = MappingProxyType(
                dict(zip(label_items(labels[known]), shown.tolist(), strict=True))
            )
        return MappingProxyType(effects)

    def at(self, factors: Sequence[Labelled], must_know: bool) -> Floats:
        """NaN for a missing label, and for labels that no chain of rows has joined."""
        places, total = [], np.zeros(len(factors[0].codes))
        for factor, labels, values in zip(factors, self.labels, self.values, strict=True):
            name = describe(factor.name, "absorb")
            known = positions(factor.labels, labels, name)
            if must_know and (known < 0).any():
                row = np.argmax(factor.codes == known.argmin())
                raise ValueError(
                    f"{name} has the label {label_items(factor.labels)[known.argmin()]!r} at row "
                    f"{row}, which the fit has not seen"
                )
            places.append(np.append(known, [-1] * -MASKED)[factor.codes])
            total += np.append(values, np.nan)[places[-1]]
        for f, own, of_largest in self.sets:
            total[own[places[f]] != of_largest[places[self.largest]]] = np.nan
        return total


class WithLabels(NamedTuple):
    """The first argument of `predict`, with its `absorb`."""

    X: Data
    absorb: Data


class LabelledPoints(Points):
    inner: Points
    factors: list[Labelled]

    def table(self, origins: Sequence[float] | Floats = ()) -> Table:
        return self.inner.table(origins)

    def arrange(self, rows: Floats, axis: int = 0) -> Any:
        values = self.inner.arrange(rows, axis)
        hidden = [factor.codes == MASKED for factor in self.factors if factor.has_gaps]
        if not np.any(hidden):
            return values
        mask = self.inner.arrange(np.broadcast_to(np.any(hidden, axis=0), rows.shape), axis)
        return np.ma.masked_array(values, np.ma.filled(mask, True))


@stored("absorbed model")
@dataclass(frozen=True, eq=False)
class AbsorbedModel(Model):
    """`inner` with effects. A solution's `beta` keeps the intercept, which its `coef` lacks."""

    inner: Model
    factor_names: tuple[str, ...]

    is_linear = True

    @property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.inner.schema

    @property
    def basis(self) -> Any:
        return getattr(self.inner, "basis", None)

    @property
    def title(self) -> str:
        return self.inner.title

    @property
    def names(self) -> tuple[str, ...]:
        return self.inner.names[self.inner.has_intercept :]

    @property
    def has_intercept(self) -> bool:
        return False

    @property
    def explains_mean(self) -> bool:
        return True

    def terms_of(self, variable: str) -> list[int]:
        return [j - self.inner.has_intercept for j in self.inner.terms_of(variable)]

    def notes(self, solution: Solution) -> list[str]:
        r2 = None if solution.shape else solution.details.within_r2
        within = "" if r2 is None else f" R-squared within them: {r2:.6g}."
        return [f"Absorbed effects: {', '.join(self.factor_names)}.{within}"]

    def with_schema(self, schema: Schema) -> Self:
        return dataclasses.replace(self, inner=self.inner.with_schema(schema))

    def without_intercept(self, found: Solution) -> Solution:
        first = int(self.inner.has_intercept)
        fields = {name: getattr(found, name) for name in ("coef", "undetermined", "held")}
        fields = {name: own[..., first:] for name, own in fields.items() if own is not None}
        if not found.shape:
            return found.changed(**fields)
        shown = found.changed(**fields, effects=None)
        return shown.deferring(("effects",), lambda: (found.effects,))

    def read(self, X: Sequence[Data]) -> Points:
        first, absorb = X[0] if isinstance(X[0], WithLabels) else (X[0], None)
        inner = self.inner.read((first, *X[1:]))
        points = LabelledPoints(*inner)
        points.inner, points.factors = inner, self._read_labels(first, absorb, inner)
        return points

    def _read_labels(self, X: Data, absorb: Data, points: Points) -> list[Labelled]:
        names = self.factor_names
        frame = (
            frames.as_frame_or_series(X, "X") if absorb is None and hasattr(X, "columns") else None
        )
        columns = {} if frame is None else frames.named_columns(frame, "X")
        if absorb is not None:
            labels = RowLabels("absorb", absorb)
            labels.lay_out(points.shape, points.transposed)
            columns = labels.columns
            pairing.check_indexes([("X", X), *labels.named_columns()])
            if len(columns) == len(names) and not set(names) & set(columns):
                columns = dict(zip(names, columns.values(), strict=True))
        if missing := [name for name in names if name not in columns]:
            raise TypeError(
                f"this fit has absorbed effects, and needs the labels of {missing[0]!r}: pass "
                "absorb=, or a data frame X that has such a column"
            )
        n_rows = int(np.prod(points.shape))
        return [read_labels(columns[name], name, "absorb", n_rows) for name in names]

    def values(self, solution: Solution, points: Points) -> Floats:
        assert isinstance(points, LabelledPoints)
        values = self.inner.values(solution, points.inner)
        is_stacked = (
            solution.shape and points.shape[:-1] == solution.shape and values.shape == points.shape
        )
        members: Any = np.broadcast_to(np.asarray(solution.effects), solution.shape)
        for i, index in enumerate(np.ndindex(solution.shape)):
            n, factors = values.shape[-1], points.factors
            factors = (
                [own.of_rows(slice(i * n, i * n + n)) for own in factors] if is_stacked else factors
            )
            effects = members[index]
            values[index] += effects.at(factors, not solution.shape) if effects else np.nan
        return values

    def leverage(self, solution: Solution, points: Points) -> Floats:
        raise ValueError(_NO_INTERVALS)

    def user_root(self, solution: Solution) -> tuple[Floats, Array]:
        first = int(self.inner.has_intercept)
        matrix, exponents = self.inner.user_root(solution)
        return matrix[..., first:, :], exponents[..., first:]


def check_has_intervals(model: Model, absorb: Data) -> None:
    """Before any labels are asked for, since they would not help."""
    if isinstance(model, AbsorbedModel):
        raise ValueError(_NO_INTERVALS)
    if absorb is not None:
        raise TypeError(_NO_EFFECTS)


def with_labels(model: Model, X: Sequence[Data], absorb: Data) -> tuple[Data, ...]:
    """The arguments of `predict`, as a model with absorbed effects reads them."""
    if absorb is None or not X:
        return tuple(X)
    if not isinstance(model, AbsorbedModel):
        raise TypeError(_NO_EFFECTS)
    return WithLabels(X[0], absorb), *X[1:]
