"""A fit with many categories, from their codes instead of their indicators."""

import dataclasses
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.runtime import lapack
from lsqcore._design.categories import Category, Split
from lsqcore._design.models import LinearModel
from lsqcore._inputs.factors import without_rows
from lsqcore._inputs.rows import check_values
from lsqcore._limits import LARGEST_TRIANGLE, check_columns
from lsqcore._results.block_root import BlockRoot
from lsqcore._results.scaling import Scaling, exponent_of
from lsqcore._results.solution import Solution
from lsqcore._solve.effects.demeaning import Demeaning
from lsqcore._solve.effects.rows import Rows
from lsqcore._solve.plain import name_terms, noise_of, raise_for
from lsqcore._types import Array, Flags, Floats

#: Rows times terms squared. Below this the pipe costs less, and refines the last digits.
_LITTLE_WORK = 10**7
#: Cholesky's method loses this factor in the errors' digits, which the pipe would keep.
_MOST_INFLATION = 1e3
#: Past this the other columns' levels are collinear, but for rounding.
_COLLINEAR = 1e10
#: A column within this many times its rounding errors of the rest is for the pipe to judge.
_DOUBTFUL = 1e3


class _DeclinedError(Exception):
    """With the reason, for a problem that is too large for the pipe."""


def solve_categorical(
    table: Table, model: LinearModel, batch: tuple[int, ...] = (), axis: int = 0
) -> Solution | None:
    """None where the pipe is the better way. The targets must have the same usable rows."""
    n, p = table.n_rows, model.terms.n_terms
    if n * p * p < _LITTLE_WORK:
        return None
    if (split := Split.of(table, model.terms)) is None:
        check_columns(n, table.n_inputs)
        return None
    is_past_limit = min(n, table.n_inputs) > LARGEST_TRIANGLE
    try:
        return _solve(table, model, split, is_past_limit, batch, axis)
    except _DeclinedError as reason:
        if is_past_limit:
            raise ValueError(
                f"{reason}, and {p:,} coefficients are past the limit of {LARGEST_TRIANGLE:,} for "
                "such a fit. Pass the categorical columns as absorb= instead"
            ) from None
    return None


def _solve(
    table: Table,
    model: LinearModel,
    split: Split,
    is_past_limit: bool,
    batch: tuple[int, ...],
    axis: int,
) -> Solution:
    intercept, k = model.has_intercept, len(split.places)
    widest, *others = split.categories
    if table.n_inputs - widest.n_levels > LARGEST_TRIANGLE:
        raise _DeclinedError("the columns beside the largest categorical are too many")
    if widest.first > 1 or (intercept and not widest.first):
        raise _DeclinedError("the categories repeat the intercept")
    columns = _demeaning(table, model, split)
    columns.remove_means(has_baseline=bool(widest.first and not intercept))
    if not columns.level_weights[0 if intercept else widest.first :].all():
        raise _DeclinedError("a category has no rows")
    weights = columns.row_weights() if others or columns.leaves_rows_out else None
    terms = [_terms_of(category, intercept) for category in split.categories]
    system = (
        _system(columns, weights, np.concatenate(terms[1:]) >= 0, is_past_limit) if others else None
    )
    columns.remove_effects(system)
    if system is not None:
        columns.refine()
    if intercept:
        terms[0][0] = 0
    slopes_root, slopes, rss = _solve_numbers(columns, weights, model, split.places + intercept)
    means, *rest = (columns.by_column(f) for f in range(len(terms)))
    effects = np.concatenate([np.zeros((0, columns.width)), *rest])
    root = BlockRoot(
        np.sqrt(columns.inverses),
        None
        if system is None
        else (system.shares.data, system.shares.indices, system.shares.indptr),
        np.zeros((0, 0)) if system is None else system.root,
        means[:, :k].copy(),
        effects[:, :k].copy(),
        slopes_root,
        np.concatenate([*terms, split.places + intercept]),
        intercept,
    )
    found = np.concatenate(
        [own[:, k:] - own[:, :k] @ slopes for own in (means, effects)] + [slopes]
    )
    found[1 : len(means)] -= intercept * found[0]
    beta = np.empty((table.n_targets, model.terms.n_terms))
    beta[:, root.terms[root.terms >= 0]] = found[root.terms >= 0].T
    beta[:, 0] += intercept * columns.offsets[k:]
    scaling = _scaling(columns, split.places, table.n_inputs)
    with np.errstate(all="ignore"):
        coef = _in_user_units(beta, scaling, intercept)
    raise_for(Outcome.SOLVED if np.isfinite(coef).all() else Outcome.OVERFLOW, table, model)
    weighting, common_noise = noise_of(table)
    return Solution.within(
        scaling,
        coef.reshape(*batch, -1),
        beta=beta,
        root=root,
        rank=model.terms.n_terms,
        rss=rss,
        tss=(columns.centred_squares if intercept else columns.squares)[k:],
        weighting=weighting,
        common_noise=common_noise,
        axis=axis,
    )


def _demeaning(table: Table, model: LinearModel, split: Split) -> Demeaning:
    numbers = table.changed(split.numbers)
    codes = [np.ascontiguousarray(category.codes, np.int32) for category in split.categories]
    if any(own.min() < 0 for own in codes):
        check_values(table, model.schema)
        numbers = without_rows(numbers, np.any([own < 0 for own in codes], axis=0))
        codes = [own.clip(0) for own in codes]
    sizes = (category.n_levels for category in split.categories)
    return Demeaning(Rows(numbers, model, table), list(zip(codes, sizes, strict=True)))


def _terms_of(category: Category, intercept: bool) -> Array:
    """The term of each level, or -1."""
    terms = np.arange(category.inputs.start, category.inputs.stop) + intercept
    return np.concatenate([np.full(category.first, -1), terms])


def _system(columns: Demeaning, weights: Floats | None, is_free: Flags, is_past_limit: bool) -> Any:
    from lsqcore._solve.effects.direct import DirectSystem

    system = DirectSystem(columns.factors, weights, columns.inverses, is_free)
    if not system.inflation <= (_COLLINEAR if is_past_limit else _MOST_INFLATION):
        raise _DeclinedError("the categorical columns are collinear")
    return system


def _solve_numbers(
    columns: Demeaning, weights: Floats | None, model: LinearModel, terms: Array
) -> tuple[Floats, Floats, Floats]:
    """The root of the numbers' slopes, the slopes as (numbers, targets), and the squares left."""
    k = len(terms)
    if not k:
        return np.zeros((0, 0)), np.zeros((0, columns.width)), columns.squares_left()
    factor = columns.factorise(np.ones(columns.width), False, columns.unusable_rows(weights))
    units = columns.scaling.root_scale / factor.root_scale / factor.scales
    r, noise = factor.r * units, _DOUBTFUL * columns.noise[:k]
    doubtful = np.abs(r.diagonal()) <= noise
    if not doubtful.any():
        root = lapack.inv(r[:, :k])
        doubtful = np.linalg.norm(root * noise[:, None], axis=1) >= 1
    if doubtful.any():
        flags = np.isin(np.arange(model.terms.n_terms), terms[doubtful])
        raise _DeclinedError(f"the other columns explain {name_terms(model, flags)}")
    return root, lapack.solve(r[:, :k], r[:, k:]), factor.rss * units[k:] ** 2


def _scaling(columns: Demeaning, places: Array, n_inputs: int) -> Scaling:
    """Indicators stay as they are."""
    k = len(places)
    own: dict[str, Any] = {"stretches": np.ones(n_inputs)}
    for name, neutral in ("scales", 1.0), ("offsets", 0.0), ("origins", 0.0):
        given, values = getattr(columns.scaling, name), np.full(n_inputs, neutral)
        values[places] = given[:k]
        own[name] = np.append(values, given[k:])
    return dataclasses.replace(columns.scaling, **own)


def _in_user_units(beta: Floats, scaling: Scaling, intercept: bool) -> Floats:
    coef = beta.copy()
    if intercept:
        coef[:, 0] -= beta[:, 1:] @ scaling.shifts
    of_targets = exponent_of(scaling.scales[scaling.n_inputs :, None])
    return np.ldexp(coef, scaling.term_exponents(intercept, None) - of_targets)
