"""A linear problem with its intercept taken out, which penalties and gradient descent solve.

Tall data shrinks to its triangle. Wide and large sparse data stand as their own rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lsqcore._core.batch.errors import squared_norms
from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.deficient.pivoting import pivot
from lsqcore._core.iterative.centring import join_intercept, split_factor
from lsqcore._core.iterative.columns import copy_columns, scale_entries
from lsqcore._core.iterative.matrix import Matrix
from lsqcore._core.linear.products import multiply
from lsqcore._core.linear.solver import NOISE_ROUNDINGS
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.linear.tile import TermKind
from lsqcore._design.models import LinearModel
from lsqcore._inputs.rows import no_rows_error, usable_rows
from lsqcore._inputs.sparse import LARGEST_DENSE, SparseSource, checked_rows, sparse_source_of
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._results.scaling import Scaling, exponent_of
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor, root_with_constant
from lsqcore._solve.many_targets import project_in_lanes
from lsqcore._solve.plain import factorise, raise_for
from lsqcore._types import Array, Flags, Floats

EPS = float(np.finfo(float).eps)
_BLUR = 8 * EPS
_UNEVEN = 1e4
#: Past this, products with a sparse matrix cost less than its triangle.
_WIDEST_SPARSE_TRIANGLE = 100
#: A sparse matrix with no more values than one tile gains nothing from staying sparse.
_SMALL = 1 << 14
_MANY_TARGETS = 64


@dataclass(eq=False)
class Centred:
    """Slopes w leave a target the squared error |targets - values @ w|² + rest.

    All of it is in the scaling: a coefficient is w * scale / target scale.
    """

    #: Only its scaling is used. Where the rows stand as they are, it has no triangle.
    scaling: Factor
    #: An array; or a CSC matrix, which stands for itself minus outer(roots, means).
    values: Any
    #: (targets, rows)
    targets: Floats
    rest: Floats
    means: Floats
    target_means: Floats
    norms: Floats
    #: The roots of the rows' weights, or None for a triangle, whose rows are independent.
    roots: Floats | None = None
    #: The norm of what each column lost when rows of rounding were left out.
    dropped: Floats | float = 0.0

    @property
    def blur(self) -> Floats:
        """How far each column may be from the data's. Slopes w cost |blur * w| of accuracy."""
        return self.norms * _BLUR + self.dropped

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @cached_property
    def matrix(self) -> Matrix:
        if self.is_sparse:
            return Matrix(self.values, self.roots, self.means)
        is_upper = self.roots is None and len(self.values) == len(self.means)
        return Matrix(self.values, None, None, is_upper)

    @property
    def scales(self) -> Floats:
        return self.scaling.scales[: len(self.means)]

    @property
    def target_scales(self) -> Floats:
        return self.scaling.scales[len(self.means) :]

    @cached_property
    def tss(self) -> Floats:
        return squared_norms(self.targets) + self.rest

    def squared_errors(self, slopes: Floats) -> Floats:
        """For slopes of (count, targets, columns)."""
        count, k, m = slopes.shape
        if k > _MANY_TARGETS and count == 1 and not self.is_sparse:
            gaps = multiply(slopes.reshape(count * k, m), self.values.T)
            gaps = gaps.reshape(count, *self.targets.shape)
            gaps -= self.targets
            return squared_norms(gaps) + self.rest
        errors = self.matrix.squared_errors(self.targets, slopes.reshape(count * k, m))
        return errors.reshape(count, k) + self.rest

    def with_level(self, root: Floats) -> Floats:
        """From a root of the slopes' covariance to one of all the terms'."""
        if not self.scaling.has_constant:
            return root
        return root_with_constant(root, self.means, self.scaling.weight_sum**-0.5)

    def solution(
        self,
        slopes: Floats,
        rss: Floats,
        shape: tuple[int, ...],
        constant: float = 0.0,
        may_overflow: bool = False,
        rank: float | None = None,
        **fields: Any,
    ) -> Solution:
        """From slopes of (count, targets, columns), with `shape` for their first two axes.

        The intercept is the best for the slopes, plus `constant`.
        """
        slopes = slopes.reshape(rss.size, len(self.means))
        coef, beta, finite = join_intercept(
            self.scaling, slopes, self.means, self.target_means, constant
        )
        if not (finite or may_overflow):
            raise ValueError("a coefficient is too large for float64; change the units of the data")
        coef = coef.reshape(*shape, -1)
        return Solution.deferred(coef, _solution, self.scaling, beta, rss, self.tss, rank, fields)


def _solution(
    coef: Floats,
    scaling: Scaling,
    beta: Floats,
    rss: Floats,
    tss: Floats,
    rank: float | None,
    fields: dict[str, Any],
) -> Solution:
    tss = np.tile(tss, len(rss))
    return Solution.within(scaling, coef, beta=beta, rss=rss, tss=tss, rank=rank, **fields)


def is_small(table: Table) -> bool:
    return table.n_rows * table.n_inputs <= _SMALL


def is_tall(table: Table) -> bool:
    """Whether the triangle is the smaller thing to work on."""
    if table.n_inputs > _WIDEST_SPARSE_TRIANGLE and (source := sparse_source_of(table)):
        is_thin = 4 * source.matrix.nnz < table.n_rows * table.n_inputs
        if is_thin or table.n_inputs > LARGEST_TRIANGLE:
            return False
    return table.n_rows > table.n_inputs + 1 or table.n_inputs == 0


def centre(table: Table, model: LinearModel) -> Centred:
    if is_tall(table):
        return from_factor(factor_of(table, model))
    return from_rows(table, model, rows_in_use(table))


def factor_of(table: Table, model: LinearModel) -> Factor:
    if projections := project_in_lanes(table, model):
        return projections.factor()
    if (factor := factorise(table, model)) is None:
        raise no_rows_error(table)
    return factor


def from_factor(factor: Factor) -> Centred:
    """The factor's terms must be the user's own columns."""
    if factor.basis != TermKind.COLUMNS:
        raise ValueError("a penalty needs a factor of the terms themselves, made with as_columns")
    (columns, facts, is_doubtful), m = split_factor(factor), len(factor.origins)
    problem = Centred(
        factor, columns[:m].T, columns[m:], factor.rss, facts[0, :m], facts[0, m:], facts[1, :m]
    )
    if is_doubtful:
        _drop_rounding(problem, np.where(facts[2, :m] > 0, facts[2, :m], 1))
    return problem


def can_be_dense(problem: Centred) -> bool:
    return min(problem.values.shape) * len(problem.norms) <= LARGEST_DENSE


def is_better_dense(problem: Centred) -> bool:
    """Whether a sparse problem's least norm would lose its digits to columns in huge units."""
    if not problem.is_sparse or not (used := problem.norms > 0).any() or not can_be_dense(problem):
        return False
    sizes = np.log2(problem.norms[used]) - np.log2(problem.scales[used])
    return bool(sizes.max() - np.median(sizes) > np.log2(_UNEVEN))


def made_dense(problem: Centred) -> Centred:
    """A sparse problem's triangle, or its rows if they are fewer."""
    (n, p), roots = problem.values.shape, problem.roots
    assert roots is not None
    if n <= p + 1:
        values = problem.values.toarray(order="F") - np.outer(problem.means, roots).T
        return replace(problem, values=values)
    columns, rest = problem.matrix.factor(problem.targets, np.zeros(p))
    targets = np.ascontiguousarray(columns[p:])
    dense = replace(problem, values=columns[:p].T, targets=targets, rest=rest, roots=None)
    level = problem.scaling.weight_sum**0.5
    noise = NOISE_ROUNDINGS * (problem.norms + level * np.abs(problem.means))
    noise = EPS * (noise + level * np.abs(problem.scaling.offsets[:p]) / 2)
    if (np.abs(columns.diagonal()) <= 1e4 * noise).any():
        _drop_rounding(dense, np.where(noise > 0, noise, 1))
    return dense


def _drop_rounding(problem: Centred, noise: Floats) -> None:
    """Leave out the rows that collinear columns fill with rounding, which a solver would fit."""
    most = problem.scaling.nobs - problem.scaling.has_constant
    rotated, order, inverse = pivot(problem.values.T, noise, problem.targets, most)
    if (rank := len(inverse)) < len(noise):
        r, targets = rotated[np.argsort(order)].T, rotated[len(noise) :]
        r[:, np.linalg.norm(r, axis=0) < 1] = 0
        problem.dropped = np.linalg.norm(r[rank:], axis=0) * noise
        problem.values = r[:rank] * noise
        problem.norms = np.linalg.norm(problem.values, axis=0)
        problem.targets = np.ascontiguousarray(targets[:, :rank])
        problem.rest = problem.rest + np.square(targets[:, rank:]).sum(axis=1)


def find_usable(table: Table) -> Flags:
    """As usable_rows, reading the inputs only if they can matter."""
    if source := sparse_source_of(table):
        return checked_rows(table, source)
    if table.drop_nan or any(getattr(part, "mask", None) is not None for part in table.inputs):
        return usable_rows(table)
    return usable_rows(_without_inputs(table))


def rows_in_use(table: Table) -> Array:
    usable = find_usable(table)
    if not usable.any():
        raise no_rows_error(table)
    return np.flatnonzero(usable)


def _without_inputs(table: Table) -> Table:
    return Table(table.targets, (), table.weights, table.weighting)


def from_rows(
    table: Table,
    model: LinearModel,
    rows: Array,
    read_sparse: Callable[[SparseSource, Array, Floats, bool], tuple[Any, Floats]] | None = None,
) -> Centred:
    """The problem of these usable rows, each of which stays a row.

    `read_sparse` may give the values of a large sparse matrix another form than its columns.
    """
    others, centred = _without_inputs(table), model.has_intercept
    given = others.read(0, table.n_rows)[0][rows, -1]
    if not ((given > 0) & (given < np.inf)).all():
        raise_for(Outcome.BAD_VALUE, table, model)
    if table.weighting == Weighting.SIGMAS:
        root_scale = np.ldexp(1.0, exponent_of(given.min()))
        roots = root_scale / given
    else:
        root_scale = np.ldexp(1.0, -exponent_of(np.sqrt(given.max())))
        roots = np.sqrt(given) * root_scale
    targets, target_facts = copy_columns(others, rows, roots, centred)
    if (source := sparse_source_of(table)) and not is_small(table):
        values, facts = (read_sparse or _sparse_columns)(source, rows, roots, centred)
    else:
        values, facts = copy_columns(table, rows, roots, centred)
    if not (np.isfinite(facts).all() and np.isfinite(target_facts).all()):
        raise_for(Outcome.BAD_VALUE, table, model)
    with np.errstate(divide="ignore"):
        log_weight_sum = 2 * float(np.log(roots).sum())
    rest = np.zeros(table.n_targets)
    scaling = Factor(
        r=np.empty((0, 0)),
        rss=rest,
        has_constant=centred,
        nobs=len(rows),
        weight_sum=float(np.square(roots).sum()),
        log_weight_sum=log_weight_sum,
        root_scale=float(root_scale),
        basis=int(TermKind.COLUMNS),
        scales=np.append(facts[0], target_facts[0]),
        offsets=np.append(facts[1], target_facts[1]),
        stretches=np.ones(table.n_inputs),
        origins=_origins(table),
    )
    return Centred(scaling, values, targets.T, rest, facts[2], target_facts[2], facts[3], roots)


def _origins(table: Table) -> Floats:
    origins = [getattr(part, "origin", 0.0) for part in table.inputs]
    return np.repeat(origins, [Table([part]).n_inputs for part in table.inputs])


def _sparse_columns(
    source: SparseSource, rows: Array, roots: Floats, centred: bool
) -> tuple[Any, Floats]:
    """As copy_columns, but with the means left in the matrix."""
    values, has_all = source.by_columns, len(rows) == source.n_rows
    if values is None or not has_all:
        values = (source.matrix if has_all else source.matrix[rows]).tocsc()
        values.sum_duplicates()
    data, facts = scale_entries(values, roots, centred)
    return type(values)((data, values.indices, values.indptr), values.shape), facts
