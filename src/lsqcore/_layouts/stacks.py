"""A member for each problem of a stack."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._core.batch.members import Members
from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._design.problems import read_rows
from lsqcore._inputs import pairing
from lsqcore._inputs.columns import read_array
from lsqcore._inputs.points import Points
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import Options
from lsqcore._inputs.units import ANY
from lsqcore._layouts.layout import Solved
from lsqcore._layouts.many import Many
from lsqcore._layouts.members import MemberModel, evaluate_members, solve_members
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._storage import stored
from lsqcore._types import Data, Floats

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis


class Stack(Many):
    """`shape` is that of the whole stack's y."""

    def __init__(self, table: Table, model: LinearModel, shape: tuple[int, ...]) -> None:
        table.points = shape, None
        self.members, self.model = Members.equal(table, prod(shape[:-1])), model
        self.shape, self.axis = shape[:-1], len(shape) - 1

    def rows_of(self, member: int) -> slice:
        length = self.members.most_rows
        return slice(member * length, (member + 1) * length)

    def table_of(self, member: int) -> Table:
        table = self.members.table
        if getattr(table.inputs[0], "ndim", 0) == 3:
            return Table(
                [table.inputs[0][member]], [table.targets[0][member]], drop_nan=table.drop_nan
            )
        return super().table_of(member)

    def evaluator(self) -> Model:
        return StackModel(self.model)

    def least_squares(self) -> Solved:
        return self.evaluator(), solve_members(self.members, self.model, self.shape)


def read_stack(
    X: Data, y: Data, options: Options, intercept: bool, basis: "Basis | None"
) -> tuple[Table, LinearModel, tuple[int, ...]]:
    """The members' rows one after another, their model, and the shape of the whole stack's y."""
    is_plain = type(X) is type(y) is np.ndarray and y.size and X.ndim > 1
    if not (is_plain and X.shape[:-1] == y.shape and _has_plain_noise(options, y.shape)):
        X, *noise = pairing.on_stack(X, y, options.noise())
        shape, inputs, target, options = _flatten(X, y, options.with_noise(*noise))
        for own in options.labels:
            own.lay_out(shape)
        table, model = read_rows(inputs, target, options, intercept, basis)
        if labels := pairing.labels_of_cubes(
            X, y if getattr(y, "shape", ()) == shape else None, len(shape) - 1
        ):
            model = model.with_schema(replace(model.schema, **labels))
    elif (
        X.ndim == 3
        and X.strides[0] != X.strides[1] * X.shape[1]
        and basis is None
        and options.weights is options.sigma is None
        and not options.labels
        and X.dtype == y.dtype == float
    ):
        # No view has the rows one after another, so each member is a line of the table.
        shape, (table, model) = y.shape, read_rows(X[0], y[0], options, intercept, None)
        table = Table([X], [y[..., None]], drop_nan=table.drop_nan)
    else:
        shape, X, y = y.shape, X.reshape(y.size, X.shape[-1]), y.reshape(-1)
        noise = [a.reshape(-1) if type(a) is np.ndarray else a for _, a in options.noise()]
        options = options.with_noise(*noise)
        for own in options.labels:
            own.lay_out(shape)
        table, model = read_rows(X, y, options, intercept, basis)
    return table, model, shape


def _has_plain_noise(options: Options, shape: tuple[int, ...]) -> bool:
    noise = options.sigma if options.weights is None else options.weights
    if options.weights is not None and options.sigma is not None:
        return False
    return (
        noise is None
        or type(noise) is float
        or (type(noise) is np.ndarray and noise.shape == shape)
    )


def _flatten(X: Data, y: Data, options: Options) -> tuple[tuple[int, ...], Data, Data, Options]:
    """The shape of the whole stack's y, and the arguments with the members one after another."""
    inputs, target = read_array(X, "X", ANY), read_array(y, "y", ANY)
    noise, _, label = options.read(target.unit)
    shape = _common_shape(inputs.values.shape, target.values.shape)
    if noise is not None:
        if not _broadcasts(noise.values.shape, shape):
            raise ValueError(f"{label} has shape {noise.values.shape}, and y {shape}")
        flat: dict[str, Any] = {label: _as_rows(noise, shape)}
        options = options._replace(**flat)
    return (
        shape,
        _as_rows(inputs, shape, inputs.values.shape[-1:]),
        _as_rows(target, shape),
        options,
    )


def _common_shape(of_X: tuple[int, ...], of_y: tuple[int, ...]) -> tuple[int, ...]:
    if len(of_X) >= 2 and of_y and of_X[-2] == of_y[-1]:
        try:
            return of_y if of_X[:-1] == of_y else np.broadcast_shapes(of_X[:-1], of_y)
        except ValueError:
            pass
    hint = ". For one column, pass X[..., None]" if of_X == of_y else ""
    raise ValueError(f"X must be (..., n, p) and y (..., n), not {of_X} and {of_y}{hint}")


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(size in (1, full) for size, full in pairs)


def _as_rows(source: Source, shape: tuple[int, ...], columns: tuple[int, ...] = ()) -> Data:
    """The members' rows one after another: a view, if the layout allows."""
    if source.values.shape != shape + columns:
        source = source.apply(lambda a: np.broadcast_to(a, shape + columns))
    rows = source.apply(lambda a: a.reshape(prod(shape), *columns))
    return rows.values if rows.mask is None and not rows.unit else rows


class _StackedPoints(Points):
    """A matrix for each member. `shape` is that of the whole stack's rows."""

    rows: Points

    def arrange(self, rows: Floats, axis: int = 0) -> Any:
        return self.rows.arrange(rows.reshape(-1)).reshape(self.shape)


@stored("stack model")
@dataclass(frozen=True, eq=False)
class StackModel(MemberModel):
    def read(self, X: Sequence[Data]) -> Points:
        points = self.linear.read([pairing.like_stack(part, self.schema) for part in X])
        if len(points.shape) < 2:
            return points
        stacked = _StackedPoints(points.sources, points.shape)
        stacked.rows = points
        return stacked

    def values(self, solution: Solution, points: Points) -> Floats:
        if isinstance(points, _StackedPoints) and not solution.shape:
            points = points.rows
        return super().values(solution, points)

    def leverage(self, solution: Solution, points: Points) -> Floats:
        if isinstance(points, _StackedPoints) and not solution.shape:
            points = points.rows
        return super().leverage(solution, points)

    def evaluate(self, solution: Solution, points: Points, wants_norms: bool) -> Floats:
        if not isinstance(points, _StackedPoints):
            return super().evaluate(solution, points, wants_norms)
        if points.shape[:-1] != solution.shape:
            raise ValueError(
                f"X is a stack of {points.shape[:-1]} matrices, and the fit has {solution.shape} "
                "members. Pass one matrix for each member, or a single one for all"
            )
        bounds = np.arange(prod(solution.shape) + 1) * points.shape[-1]
        values = evaluate_members(self.linear, solution, points.rows, wants_norms, bounds)
        return values.reshape(points.shape)
