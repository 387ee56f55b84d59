"""A fitted curve as a Model and a Solution, from which Fit derives everything else."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._core.data.table import Weighting
from lsqcore._core.nonlinear.driver import Ending
from lsqcore._errors import Status
from lsqcore._inputs.columns import read_array, shared_unit
from lsqcore._inputs.points import Points, read_points
from lsqcore._inputs.rows import check_values
from lsqcore._inputs.schema import Schema
from lsqcore._nonlinear.calling import Caller
from lsqcore._nonlinear.outputs import Outputs
from lsqcore._nonlinear.predictors import (
    Curves,
    Packing,
    is_several,
    named_parts,
    read_inputs,
    split,
)
from lsqcore._nonlinear.records import Record, deficient_root, off_bounds
from lsqcore._nonlinear.signatures import Function, names_of
from lsqcore._nonlinear.tracing import agrees_on_data, trace_on_data
from lsqcore._results.model import Model
from lsqcore._results.scaling import exponent_of
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import row_norms
from lsqcore._storage import stored
from lsqcore._types import Array, Data, Floats

if TYPE_CHECKING:
    from lsqcore._results.model import Profiler
    from lsqcore._results.univariate import Univariate

_CONVERGED = int(Ending.CONVERGED)
_STATUSES = np.full(len(Ending), Status.NOT_CONVERGED)
_STATUSES[Ending.CONVERGED] = Status.OK
_STATUSES[Ending.UNDETERMINED] = Status.RANK_DEFICIENT
_STATUSES[[Ending.BAD_START, Ending.BAD_DERIVATIVE]] = Status.NOT_FINITE
_STATUSES[Ending.NO_USABLE_ROWS] = Status.TOO_FEW_ROWS


@stored("curve")
@dataclass(frozen=True, eq=False)
class Curve(Model):
    schema: Schema
    layout: Packing
    #: (2, p): the widest of any curve's.
    bounds: Floats
    #: The user's function is stored apart, so that a fit opens even where it cannot be imported.
    stored_function: bytes | None
    function_name: str
    parameter_names: tuple[str, ...]
    outputs: Outputs | None = None
    own_x: bool = False
    #: The first and the last x that the model was called with, on which its values may depend.
    ends: tuple[float, float] | None = None
    #: Which of a point's real values `univariate` follows. It is never stored.
    piece = 0

    @classmethod
    def of(cls, function: Function, curves: Curves, bounds: Floats, ends: Any) -> "Curve":
        """Leaves the other fields until they are asked for."""
        if bounds.ndim > 2:
            bounds = bounds.reshape(-1, *bounds.shape[-2:])
            bounds = np.array([bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)])
        self = cls.__new__(cls)
        state = self.__dict__
        state.update(function=function, schema=curves.schema, layout=curves.layout, bounds=bounds)
        state["outputs"], state["own_x"], state["ends"] = curves.outputs, curves.own_x, ends
        return self

    def __getattr__(self, name: str) -> Any:
        if name == "parameter_names":
            return self.__dict__.setdefault(name, names_of(self.function, self.bounds.shape[1]))
        if name == "function_name":
            return getattr(self.function, "__name__", type(self.function).__name__)
        if name != "stored_function":
            raise AttributeError(name)
        try:
            return pickle.dumps(self.function)
        except (pickle.PicklingError, AttributeError, TypeError):  # a lambda or a closure
            return None

    def with_schema(self, schema: Schema) -> "Curve":
        return self.changed(schema=schema)

    def changed(self, **changes: Any) -> "Curve":
        other = Curve.__new__(Curve)  # `replace` would lose a function that cannot be pickled
        other.__dict__.update(self.__dict__, **changes)
        return other

    def __deepcopy__(self, memo: Any) -> "Curve":
        return self

    @cached_property
    def function(self) -> Function:
        advice = "Its numbers are all here: evaluate it as model(x, *fit.coef)"
        if self.stored_function is None:
            raise ValueError(
                f"this fit's model, {self.function_name}, could not be pickled. {advice}"
            )
        try:
            function: Function = pickle.loads(self.stored_function)
        except (AttributeError, ImportError) as error:
            raise ValueError(f"this fit's model cannot be imported: {error}. {advice}") from error
        return function

    @property
    def title(self) -> str:
        name = self.function_name
        return "Curve fit" if name == "<lambda>" else f"Curve fit ({name})"

    @property
    def names(self) -> tuple[str, ...]:
        return self.parameter_names

    @property
    def has_intercept(self) -> bool:
        return False

    @property
    def explains_mean(self) -> bool:
        return True

    def read(self, X: Sequence[Data]) -> Points:
        variables = self.schema.variables
        if self.layout == "vector":
            return super().read(X)
        x = tuple(X) if len(X) > 1 else X[0] if X else ()
        if self.layout == "named" and (named := named_parts(x, variables)) is not None:
            parts = list(named.values())
        elif isinstance(x, tuple) or (is_several(x) and self.layout != "columns"):
            parts = list(x)
        else:
            source = read_array(x, "x", shared_unit(self.schema))
            by_rows = self.layout in ("rows", "tuple")
            is_matrix = source.values.ndim > (len(variables) == 1)
            parts = split(source, 0 if by_rows else -1) if is_matrix else [source]
        if len(parts) != len(variables):
            raise ValueError(f"x has {len(parts)} predictors, and the fit {', '.join(variables)}")
        labels = tuple(map(repr, variables)) if self.layout == "named" else variables
        return read_points(parts, replace(self.schema, arguments=labels))

    def _members(self, solution: Solution, points: Points) -> Iterator[tuple[Any, Caller]]:
        """The index of each member that has coefficients, if any of the points has values."""
        table = points.table()
        columns, known = read_inputs(table, 0, table.n_rows)
        if known is not None:
            check_values(table, self.schema, allow_nan=True)
        caller = Caller(self.function, columns, known, self.layout, self.schema, self.outputs)
        for index in np.argwhere(~np.isnan(solution.coef[..., 0])) if caller.n_known else ():
            yield tuple(index), caller

    def _unknown(self, solution: Solution, points: Points) -> Floats:
        n_rows = np.prod(points.shape, dtype=int) * (self.outputs.size if self.outputs else 1)
        return np.full((*solution.shape, n_rows), np.nan)

    def values(self, solution: Solution, points: Points) -> Floats:
        values = self._unknown(solution, points)
        with np.errstate(all="ignore"):
            for index, caller in self._members(solution, points):
                values[index] = caller.values(solution.coef[index])
        return values

    def _slopes(self, solution: Solution, points: Points) -> Iterator[tuple[Any, Floats]]:
        """Each member's index, and the derivatives of its values by its scaled parameters."""
        p, traced = self.bounds.shape[1], None
        for index, caller in self._members(solution, points):
            params, values = solution.coef[index], caller.values(solution.coef[index])
            if traced is None and solution.details.traced:
                traced = trace_on_data(caller, p)
            if traced is not None and agrees_on_data(traced, caller, params, values):
                slopes = traced.evaluate(params, None, True)[1:]
            else:
                slopes = caller.as_model(p).slopes_at(params, *self.bounds)[1:]
            slopes = np.where(off_bounds(params, self.bounds), slopes.T, 0) * solution.scales[index]
            yield index, np.where(np.isnan(values)[:, None], np.nan, slopes)

    def leverage(self, solution: Solution, points: Points) -> Floats:
        """The delta method. It is infinite where a value hangs on what the data leaves free."""
        p = self.bounds.shape[1]
        norms = self._unknown(solution, points)
        for index, slopes in self._slopes(solution, points):
            found = row_norms(slopes @ solution.root[index])
            if solution.beta is not None:
                drift = row_norms(slopes @ solution.beta.reshape(p, p))
                found[drift > 1e-4 * row_norms(slopes)] = np.inf
            norms[index] = found
        return norms

    def spreads(self, solution: Solution, points: Points) -> Floats:
        unknown = self._unknown(solution, points)[:, None].repeat(len(solution.root), axis=1)
        return next((own for _, own in self._slopes(solution, points)), unknown) @ solution.root

    def univariate(self, solution: Solution) -> "Univariate":
        from lsqcore._nonlinear.samples import CurveSamples

        if solution.beta is not None:
            reach = 1e4 * row_norms(solution.root).max()
            solution = replace(solution, blind=reach * solution.beta.reshape(solution.root.shape))
        return CurveSamples(self, solution, self.piece)

    def profiler(self, solution: Solution) -> "Profiler":
        from lsqcore._nonlinear.profiles import profile

        bounds = self.bounds if solution.details.bounds is None else solution.details.bounds
        has_values_first = bool(self.outputs and self.outputs.count and self.outputs.place == 0)
        return partial(profile, self.function, bounds, solution.axis + has_values_first)

    def is_same_function(self, other: Model) -> bool:
        return isinstance(other, Curve) and self.function == other.function

    def user_root(self, solution: Solution) -> tuple[Floats, Array]:
        return solution.root, exponent_of(solution.scales)


def statuses(record: Record, bounds: Floats) -> Array:
    status = _STATUSES[record.ending.astype(int)]
    too_few = record.nobs < np.sum(bounds[..., 0, :] < bounds[..., 1, :], axis=-1)
    return np.where(too_few & (status != Status.NOT_FINITE), Status.TOO_FEW_ROWS, status)


def as_solution(
    coef: Floats, record: Record, bounds: Floats, noise: tuple[int, float | None], axis: int
) -> Solution:
    (scales, root, _), free = record.factors(), off_bounds(record.params, bounds)
    parts: dict[str, Any] = {"rank": np.sum(free, axis=-1), "root": root}
    norm, size = record.norm, np.maximum(record.norm, 1e-100 * record.spread)
    if coef.ndim > 1:
        unfitted = np.isnan(coef[..., 0])
        norm, scales = np.where(unfitted, np.nan, norm), np.where(unfitted[..., None], 1, scales)
        parts["root"] = np.where(unfitted[..., None, None], np.nan, root)
        parts["status"] = statuses(record, bounds)
    elif record.ending != _CONVERGED:
        parts = deficient_root(record, free)
    if (held := ~free & (bounds[..., 0, :] < bounds[..., 1, :])).any():
        parts["held"] = held
    if np.any(record.robust_scale > 0):
        known = record.root_scale / record.robust_scale if noise[0] == Weighting.SIGMAS else 1
        parts["robust_noise"] = record.robust_std * known
    unit = np.ldexp(1.0, np.minimum(-np.frexp(size)[1], 1000))
    return Solution(
        **parts,
        coef=coef,
        nobs=np.int_(record.nobs),
        rss=(norm * unit) ** 2,
        tss=(record.spread * unit) ** 2,
        weight_sum=record.weight_sum,
        log_weight_sum=record.log_weight_sum,
        target_scale=unit,
        root_scale=record.root_scale,
        scales=scales,
        weighting=noise[0],
        common_noise=noise[1],
        axis=axis,
    )
