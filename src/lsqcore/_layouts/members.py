"""Many fits whose members have their own rows, and so their own roots and scalings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lsqcore._core.batch.alone import solve_alone
from lsqcore._core.batch.batch import PENDING, Batch, unpack_triangles
from lsqcore._core.batch.errors import errors_of_records
from lsqcore._core.batch.evaluation import evaluate, user_roots
from lsqcore._core.batch.members import Members
from lsqcore._core.batch.stacks import fit_in_lanes
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.linear.tile import TermKind
from lsqcore._design.models import LinearModel
from lsqcore._inputs.points import Points
from lsqcore._inputs.rows import check_values
from lsqcore._inputs.schema import Schema
from lsqcore._limits import MOST_VALUES_OF_MANY_FITS
from lsqcore._results.model import Model
from lsqcore._results.quick_errors import with_quick_errors
from lsqcore._results.solution import MEMBER_DIMS, Solution
from lsqcore._solve.plain import noise_of, raise_for
from lsqcore._storage import stored
from lsqcore._types import Array, Data, Floats, PerFit

#: Rows times columns. Longer members would not fit the cache side by side.
_LARGEST_FOR_LANES = 32768
_MOST_TERMS_FOR_LANES = 32
#: Fewer members would leave most lanes idle.
_FEWEST_FOR_LANES = 3
#: Roots of no more values cost less to unpack than to defer.
_FEW_VALUES = 2000

if TYPE_CHECKING:
    from lsqcore._results.univariate import Univariate


@stored("member model")
@dataclass(frozen=True, eq=False)
class MemberModel(Model):
    """A linear model, for solutions whose members differ in more than their coefficients."""

    linear: LinearModel

    is_linear = True

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "linear"), name)

    @property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.linear.schema

    @property
    def title(self) -> str:
        return self.linear.title

    @property
    def names(self) -> tuple[str, ...]:
        return self.linear.names

    @property
    def has_intercept(self) -> bool:
        return self.linear.has_intercept

    def terms_of(self, variable: str) -> list[int]:
        return self.linear.terms_of(variable)

    def univariate(self, solution: Solution) -> "Univariate":
        return self.linear.univariate(solution)

    def with_schema(self, schema: Schema) -> Self:
        return type(self)(self.linear.with_schema(schema))

    def read(self, X: Sequence[Data]) -> Points:
        return self.linear.read(X)

    def values(self, solution: Solution, points: Points) -> Floats:
        share_terms = solution.scales.ndim == solution.offsets.ndim == len(points.shape) == 1
        if share_terms or not solution.shape:
            return self.linear.values(solution, points)
        values = self.evaluate(solution, points, False)
        if np.any(solution.target_scale != 1):
            values /= np.asarray(solution.target_scale)[..., None]
        return values

    def leverage(self, solution: Solution, points: Points) -> Floats:
        if solution.root.ndim == 2:
            return self.linear.leverage(solution, points)
        return self.evaluate(solution, points, True)

    def evaluate(self, solution: Solution, points: Points, wants_norms: bool) -> Floats:
        values = evaluate_members(self.linear, solution, points, wants_norms)
        return values.reshape(*solution.shape, values.shape[-1])

    def errors(self, solution: Solution, noise: PerFit) -> Floats | None:
        return None if solution.lacking is not None else self.linear.errors(solution, noise)

    def user_root(self, solution: Solution) -> tuple[Floats, Array]:
        if solution.root.ndim == 2 and solution.scales.ndim == 1:
            return self.linear.user_root(solution)
        terms = self.linear.terms
        return user_roots(terms, solution), solution.term_exponents(
            self.has_intercept, terms.powers
        )


def is_of_columns(model: LinearModel) -> bool:
    """Whether the core's inputs are the model's terms."""
    return model.terms.basis == TermKind.COLUMNS


def evaluate_members(
    model: LinearModel,
    solution: Solution,
    points: Points,
    wants_norms: bool,
    bounds: Array | None = None,
    index: Array | None = None,
) -> Floats:
    """As `evaluate` of the core, with an error for infinite points."""
    table = points.table(solution.origins)
    values, finite = evaluate(model.terms, solution, table, wants_norms, bounds, index)
    if not finite:
        check_values(table, model.schema, allow_nan=True)
    return values


def new_batch(members: Members, model: LinearModel, centres: bool) -> Batch:
    p = model.terms.n_terms
    if p == 0:
        raise ValueError("there is nothing to fit: X has no columns and intercept is False")
    if members.count * p * p > MOST_VALUES_OF_MANY_FITS:
        raise ValueError(
            f"{members.count:,} fits of {p:,} coefficients are past the limit: their covariances "
            f"may have at most {MOST_VALUES_OF_MANY_FITS:,} entries in all"
        )
    return Batch(members.count, members.table, model.terms, centres)


def solve_pending(members: Members, model: LinearModel, batch: Batch) -> int | None:
    """Fit the members that the lanes left. Returns the first that holds a bad value, if any."""
    if not batch.has_pending:
        return None
    if solve_alone(members, model.terms, batch, np.flatnonzero(batch.routes == PENDING)):
        return None
    return int(np.argmax(batch.routes == PENDING))


def collect(
    members: Members,
    batch: Batch,
    shape: tuple[int, ...],
    axis: int = 0,
    shared: Floats | None = None,
) -> Solution:
    """The solution of a finished batch. `shared` stands for the `own` records of SHARED members."""
    coef = batch.finish()
    coef = coef if len(shape) == 1 else coef.reshape(*shape, coef.shape[-1])
    noise = noise_of(members.table)
    return with_quick_errors(Solution.deferred(coef, _unpack, batch, shared, noise, axis), _errors)


def _errors(coef: Floats, batch: Batch, shared: Floats | None, *_: Any) -> Floats | None:
    return errors_of_records(coef, batch, shared)


def _unpack(
    coef: Floats, batch: Batch, shared: Floats | None, noise: tuple[int, float | None], axis: int
) -> Solution:
    """Safe to repeat, as threads that ask at the same time will."""
    shape, p = coef.shape[:-1], coef.shape[-1]
    own, sums, status = batch.complete(shared), batch.sums, batch.status
    lead = 3 if batch.weighted else 1
    end = lead + p * (p + 1) // 2
    fields: dict[str, Any] = batch.shared_scaling()
    fields.update(
        rss=sums[:, 0],
        tss=sums[:, 1],
        beta=sums[:, 2:],
        nobs=own[..., 0].astype(np.intp),
        weight_sum=own[..., int(batch.weighted)].copy(),
        log_weight_sum=own[..., 2].copy() if batch.weighted else 0.0,
        rank=np.where(status, 0, p) if np.count_nonzero(status) else p,
        status=status,
    )
    if batch.has_own_scalings:
        fields |= _scaling_fields(batch.all_scalings())
    elif own.shape[-1] > end:
        fields["offsets"] = own[:, end:].copy()
    if len(shape) != 1:
        own = own if own is shared else own.reshape(*shape, own.shape[-1])
        for name, value in fields.items():
            if np.ndim(value) > MEMBER_DIMS[name]:
                fields[name] = value.reshape((*shape, *value.shape[1:]))
    fields.update(coef=coef, weighting=noise[0], common_noise=noise[1], axis=axis)
    if own.size > _FEW_VALUES:
        return Solution(**fields).deferring_root(partial(unpack_triangles, own, lead, p))
    return Solution(**fields, root=unpack_triangles(own, lead, p))


def _scaling_fields(records: Floats) -> dict[str, Any]:
    m = records.shape[1] // 3 - 1
    return {
        "basis": records[:, 0].astype(np.int8),
        "target_scale": records[:, 1],
        "root_scale": records[:, 2],
        "scales": records[:, 3 : 3 + m],
        "offsets": records[:, 3 + m : 3 + 2 * m],
        "stretches": records[:, 3 + 2 * m :],
    }


def solve_members(members: Members, model: LinearModel, shape: tuple[int, ...]) -> Solution:
    """Short, well-conditioned members go side by side in vector lanes, and the others alone."""
    p = model.terms.n_terms
    in_lanes = (
        is_of_columns(model) and p <= _MOST_TERMS_FOR_LANES and members.count >= _FEWEST_FOR_LANES
    )
    batch = new_batch(members, model, centres=in_lanes)
    if in_lanes:
        fit_in_lanes(members, model.terms, batch, _LARGEST_FOR_LANES // (p + 1))
    if solve_pending(members, model, batch) is not None:
        raise_for(Outcome.BAD_VALUE, members.table, model)
    return collect(members, batch, shape, axis=len(shape))
