"""The constant among the terms of a fit without an intercept, which puts R² about the mean.

A sample of the rows proposes coefficients that make the constant, and the fit's triangle, or else a
pass over all the rows, confirms them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lsqcore._core.batch.factors import PackedFactor
from lsqcore._core.data.ones import RowsOfOnes
from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.linear.evaluation import ScaledTerms
from lsqcore._core.linear.tile import TermKind
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel
from lsqcore._errors import UndeterminedError, muted
from lsqcore._inputs.sparse import sparse_source_of
from lsqcore._results.scaling import Scaling
from lsqcore._results.solution import Solution
from lsqcore._solve.centred import find_usable
from lsqcore._solve.factor import Factor
from lsqcore._solve.plain import solve_factor
from lsqcore._types import Floats, PerFit

#: How far from 1 the terms may add up to, as shares stored in float32 do.
TOLERANCE = 1e-6
_SPARE_ROWS = 16
#: With more terms than this, and few rows for each, a sample's factor would cost as the fit does.
_FEW_TERMS, _MANY_ROWS_EACH = 32, 30
_MOST_TERMS = 2000


def factor_of_ones(table: Table, model: LinearModel) -> Factor | None:
    """The factor of the terms and a target of ones, on enough rows. None if they miss it."""
    p = model.terms.n_terms
    few = p + p // 4 + _SPARE_ROWS
    # A few rows that barely determine the constant would give it with too few digits.
    for count, least_pivot in (few, 1e-2), (16 * few, 1e-8), (table.n_rows, 0):
        rows = RowsOfOnes(table, count)
        if (packed := PackedFactor.of_rows(rows, model.terms)) is None:
            continue
        if packed.misses(TOLERANCE):
            return None
        factor = Factor(**packed.fields())
        if rows.n_rows == table.n_rows or is_settled(factor, least_pivot):
            return factor
    return None


def is_settled(ones: Factor, least_pivot: float = 1e-8) -> bool:
    """Whether more rows could only refute this factor's constant, and not change it."""
    pivots = np.abs(ones.r.diagonal())
    return bool(ones.nobs > len(pivots) and pivots.min() > least_pivot * pivots.max())


def constant_of(ones: Factor | None, model: LinearModel) -> Floats | None:
    try:
        with muted():
            return None if ones is None else solve_factor(ones, model).coef
    except UndeterminedError:
        return None


def propose_constant(table: Table, model: LinearModel) -> Callable[[], Floats | None] | None:
    """What gives the coefficients that may make the constant, or None if none do."""
    if model.explains_mean or not table.n_rows:
        return None
    n, p = table.n_rows, model.terms.n_terms
    if (known := model.known_constant) is not None:
        return lambda: known
    if n <= p or (
        p > _FEW_TERMS
        and (n < _MANY_ROWS_EACH * p or p > _MOST_TERMS)
        and model.terms.powers is None
    ):
        if model.terms.powers is not None:
            return None
        if level := (rows := RowsOfOnes(table, _SPARE_ROWS // 2)).level_column():
            return lambda: (np.arange(p) == level[0]) / level[1]
        if n <= p or p > _MOST_TERMS:
            return None
        values, left_out = rows.read(0, rows.n_rows)
        values = values[~left_out & np.isfinite(values).all(axis=1), : table.n_inputs]
        if len(values) < 2 or not _has_level_run(values):
            return None
    ones = factor_of_ones(table, model)
    return None if ones is None else lambda: constant_of(ones, model)


def _has_level_run(rows: Floats) -> bool:
    """Whether some neighbouring columns add up to one number in these rows, as indicators do."""
    sums = np.zeros((len(rows), rows.shape[1] + 1))
    np.add.accumulate(rows, axis=1, out=sums[:, 1:])
    changes = np.sqrt(np.arange(2, len(rows) + 1)).dot(sums[1:] - sums[0])
    order = changes.argsort()
    changes, levels = changes[order], sums[0][order]
    steps = changes[1:] - changes[:-1]
    return bool(np.count_nonzero(steps < 1e-9 * np.abs(levels[1:] - levels[:-1])))


def _in_terms(constant: Floats, scaling: Scaling, model: LinearModel) -> Floats:
    """The scaling's inputs may be the terms themselves, even a polynomial's."""
    is_plain = np.all(scaling.basis == TermKind.COLUMNS)
    return np.ldexp(
        constant, -scaling.term_exponents(False, None if is_plain else model.terms.powers)
    )


def _about_mean(found: Solution, terms: Floats, tss: PerFit, is_constant: PerFit) -> Solution:
    if not np.any(is_constant):
        return found.settled()
    tss = np.broadcast_to(np.where(is_constant, tss, found.tss), found.shape)
    terms = np.where(np.asarray(is_constant)[..., None], terms, np.nan)
    return replace(found, tss=tss, constant=terms)


def _centred_sum(
    level: Floats, fitted: Floats, rss: PerFit, weight_sum: PerFit
) -> tuple[PerFit, PerFit]:
    """From the constant and the fitted values in orthonormal terms: tss, and whether it is one."""
    size = np.vecdot(level, level)
    spread = fitted - level * (np.vecdot(level, fitted) / size)[..., None]
    total = np.vecdot(spread, spread) + rss
    is_flat = total < 1e-29 * np.vecdot(fitted, fitted)
    return np.where(is_flat, 0, total), np.abs(size / weight_sum - 1) < 2 * TOLERANCE


def _sum_by_root(found: Solution, constant: Floats, model: LinearModel) -> tuple[PerFit, PerFit]:
    root = np.nan_to_num(found.root)
    norms = np.linalg.norm(root, axis=-1, keepdims=True)
    norms = np.where(norms > 0, norms, np.inf)
    factor = lapack.pinv(root / norms, rtol=1e-15) / norms.mT
    level, fitted = (
        (factor @ np.nan_to_num(terms)[..., None])[..., 0]
        for terms in (_in_terms(constant, found, model), found.beta)
    )
    return _centred_sum(level, fitted, found.rss, found.weight_sum)


def _later(found: Solution, make: Callable[[], Solution]) -> Solution:
    quiet = np.errstate(all="ignore")(make)
    return Solution.deferred(found.coef, lambda _: quiet()).described(found.details)


def centre_by_root(
    found: Solution,
    plain: Solution,
    model: LinearModel,
    propose: Callable[[], Floats | None],
    whitened: Solution | None = None,
) -> Solution:
    """`plain` is the least-squares solution of the same rows, with a dense root.

    Under correlated noise, `whitened` is the generalised one, which then measures the variation.
    """

    def make() -> Solution:
        if (constant := propose()) is None:
            return found.settled()
        tss, is_constant = _sum_by_root(plain, constant, model)
        if whitened is not None:
            tss = _sum_by_root(whitened, constant, model)[0]
        its = plain if whitened is None else whitened
        tss = tss * (found.target_scale / its.target_scale * found.root_scale / its.root_scale) ** 2
        return _about_mean(found, _in_terms(constant, found, model), tss, is_constant)

    return _later(found, make)


def centre_by_factor(
    found: Solution, factor: Factor, model: LinearModel, constant: Floats | None
) -> Solution:
    """For any solution of the factor's targets."""
    if constant is None:
        return found

    def make() -> Solution:
        p, terms = len(constant), _in_terms(constant, factor, model)
        level, fitted = factor.r[:, :p] @ terms, factor.r[:, p:].T
        tss, is_constant = _centred_sum(level, fitted, factor.rss, factor.weight_sum)
        tss = (
            np.resize(np.sqrt(tss) / factor.scales[factor.n_inputs :], found.shape)
            / factor.root_scale
        )
        tss = np.square(tss * found.target_scale * found.root_scale)
        return _about_mean(found, _in_terms(constant, found, model), tss, is_constant)

    return _later(found, make)


def constant_in(table: Table, model: LinearModel) -> Floats | None:
    """The coefficients that make 1 in every usable row, for a model without an intercept."""
    propose = propose_constant(table, model)
    if propose is None or (constant := propose()) is None:
        return None
    if model.known_constant is not None:
        return constant
    misses = np.abs(_values(table, model, constant)[find_usable(table)] - 1)
    return constant if (misses < TOLERANCE).all() else None


def centre_by_rows(found: Solution, table: Table, model: LinearModel) -> Solution:
    """For any solution of the table's targets, which share their rows."""
    if (constant := constant_in(table, model)) is None:
        return found
    usable = find_usable(table)
    values = Table(table.targets, (), table.weights, table.weighting).read(0, table.n_rows)[0][
        usable
    ]
    y, noise = values[:, :-1] * np.ravel(found.target_scale)[: table.n_targets], values[:, -1]
    roots = 1 / noise if table.weighting == Weighting.SIGMAS else np.sqrt(noise)
    weights = np.square(roots / (largest := roots.max()))
    y -= y[weights.argmax()].copy()
    y -= weights @ y / weights.sum()
    tss = np.resize(weights @ y**2, found.shape) * np.square(largest * found.root_scale)
    return _about_mean(found, _in_terms(constant, found, model), tss, True)


def _values(table: Table, model: LinearModel, coef: Floats) -> Floats:
    if source := sparse_source_of(table):
        return source.matrix @ coef
    ones, kind = (
        np.ones(table.n_inputs),
        TermKind.COLUMNS if model.terms.powers is None else TermKind.POWERS,
    )
    return ScaledTerms(model.terms, kind, ones, 0 * ones, ones).values(
        Table(table.inputs), coef, ones[:1]
    )[0][0]


def centre_plain(found: Solution, table: Table, model: LinearModel) -> Solution:
    """For the table's least-squares solution."""
    propose = propose_constant(table, model)
    return found if propose is None else centre_by_root(found, found, model, propose)
