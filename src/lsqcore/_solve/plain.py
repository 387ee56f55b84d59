"""Runs the core on a table, and turns what it reports into a solution or an error."""

import numpy as np

from lsqcore._core.batch.factors import PackedFactor
from lsqcore._core.data.table import Table
from lsqcore._core.linear.fitting import factor_table, solve_table, survey_table, unpack
from lsqcore._core.linear.survey import Outcome
from lsqcore._design.models import LinearModel
from lsqcore._errors import RankWarning, UndeterminedError, warn
from lsqcore._inputs.rows import check_values, no_rows_error, usable_rows
from lsqcore._inputs.sources import Source
from lsqcore._results.scaling import SCALING_FIELDS, Scaling
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor
from lsqcore._types import Flags, Floats

_SOLVED = int(Outcome.SOLVED)
_MOST_NAMES = 12
_VALUES_PER_SEARCH = 1 << 16


#: A Weighting, and the one weight or sigma of all the rows if a single one was given.
Noise = tuple[int, float | None]


def solve_single(table: Table, model: LinearModel) -> Solution:
    """The least-squares solution for a table with one target."""
    terms = model.terms
    if table.n_rows >= terms.n_terms > 0:
        outcome, coef, packed = solve_table(table, terms, False)
        if outcome == _SOLVED:
            return Solution.deferred(coef, _unpacked, packed, noise_of(table), 0)
        return _settle(table, model, outcome, coef, packed, noise_of(table), (), 0)
    return solve_targets(table, model, (), 0)


def solve_targets(table: Table, model: LinearModel, batch: tuple[int, ...], axis: int) -> Solution:
    """The same for any number of targets with the same usable rows, laid out as `batch`."""
    if model.terms.n_terms == 0:
        raise ValueError("there is nothing to fit: X has no columns and intercept is False")
    if table.n_rows == 0:
        raise no_rows_error(table)
    if table.n_rows >= model.terms.n_terms:
        found = solve_table(table, model.terms, True)
        return _settle(table, model, *found, noise_of(table), batch, axis)
    _check_may_be_collinear(table, model)
    return _minimum_norm(_factorise_wide(table, model), model, noise_of(table), batch, axis)


def solve_if_determined(
    table: Table, model: LinearModel, batch: tuple[int, ...], axis: int
) -> Solution | None:
    """The same, or None in place of any warning or error."""
    if not 0 < model.terms.n_terms <= table.n_rows:
        return None
    found = solve_table(table, model.terms, True)
    return (
        _settle(table, model, *found, noise_of(table), batch, axis) if found[0] == _SOLVED else None
    )


def solve_factor(
    factor: Factor,
    model: LinearModel,
    noise: Noise = (0, None),
    batch: tuple[int, ...] = (),
    axis: int = 0,
) -> Solution:
    """The least-squares solution of the rows behind a factor, to QR's accuracy."""
    found = PackedFactor.of(factor).solve(model.terms, True)
    return _settle(None, model, *found, noise, batch, axis)


def factorise(table: Table, model: LinearModel) -> Factor | None:
    """The factor of a table's rows, or None if none is usable."""
    if table.n_rows == 0:
        return None
    outcome, packed = factor_table(table, model.terms)
    if outcome == Outcome.NO_ROWS:
        return None
    raise_for(outcome, table, model)
    return Factor.of(packed, model.has_intercept)


def factor_of(table: Table, model: LinearModel) -> Factor:
    """The same, or an error. Wide rows stand in place of their triangle."""
    if model.terms.n_terms == 0:
        raise ValueError("there is nothing to fit: X has no columns and intercept is False")
    is_wide = 0 < table.n_rows < model.terms.n_terms and model.terms.powers is None
    factor = _factorise_wide(table, model) if is_wide else factorise(table, model)
    if factor is None:
        raise no_rows_error(table)
    return factor


def _factorise_wide(table: Table, model: LinearModel) -> Factor:
    from lsqcore._solve.minimum_norm import reduce_wide

    outcome, fields = survey_table(table, model.terms)
    raise_for(outcome, table, model)
    return reduce_wide(table, model, Scaling(**fields))


def check_shared_rows(table: Table) -> None:
    if has_separate_gaps(table):
        raise ValueError("the series of y have gaps in different rows; fit them one at a time")


def has_separate_gaps(table: Table) -> bool:
    """Whether some row is left out of one series and not of another."""
    target = table.targets[0]
    if table.n_targets < 2 or (target.mask is None and not table.drop_nan):
        return False
    step = _VALUES_PER_SEARCH // table.n_targets + 1
    for start in range(0, table.n_rows, step):
        rows = slice(start, start + step)
        gaps = np.isnan(target.values[rows]) if table.drop_nan else target.mask[rows]
        if table.drop_nan and target.mask is not None:
            gaps |= target.mask[rows]
        if gaps.any() and (gaps != gaps[:, :1]).any():
            return True
    return False


def noise_of(table: Table) -> Noise:
    weights = table.weights
    if weights is None:
        return 0, None
    is_single = isinstance(weights, Source) and not any(weights.values.strides[:2])
    return int(table.weighting), float(table.read(0, 1)[0][0, -1]) if is_single else None


def raise_for(outcome: int, table: Table | None, model: LinearModel) -> None:
    """Raise the error that explains an outcome, if it is one."""
    if table is not None and outcome == Outcome.NO_ROWS:
        raise no_rows_error(table)
    if table is not None and outcome == Outcome.BAD_VALUE:
        check_values(table, model.schema)
        raise ValueError("the data holds a value that is not finite, or changed during the fit")
    if outcome == Outcome.OVERFLOW:
        raise ValueError("a coefficient is too large for float64; change the units of the data")


def _settle(
    table: Table | None,
    model: LinearModel,
    outcome: int,
    coef: Floats,
    packed: Floats,
    noise: Noise,
    batch: tuple[int, ...],
    axis: int,
) -> Solution:
    raise_for(outcome, table, model)
    if outcome == _SOLVED:
        return Solution.deferred(coef.reshape(*batch, -1), _unpacked, packed, noise, axis)
    _check_may_be_collinear(table, model)
    factor = Factor.of(packed, model.has_intercept, is_collinear=True)
    return _minimum_norm(factor, model, noise, batch, axis)


def _check_may_be_collinear(table: Table | None, model: LinearModel) -> None:
    if model.may_be_collinear:
        return
    if table is not None:
        check_values(table, model.schema)
        if not usable_rows(table).any():
            raise no_rows_error(table)
    raise UndeterminedError(
        f"the points do not determine these {model.terms.n_terms} coefficients: there are "
        "too few distinct ones for this degree, they lie on a curve of lower degree, or some "
        "are so far out that float64 cannot tell the rest apart"
    )


def _minimum_norm(
    factor: Factor, model: LinearModel, noise: Noise, batch: tuple[int, ...], axis: int
) -> Solution:
    from lsqcore._solve.minimum_norm import least_norm

    found = least_norm(factor, batch, weighting=noise[0], common_noise=noise[1], axis=axis)
    raise_for(_SOLVED if np.isfinite(found.coef).all() else Outcome.OVERFLOW, None, model)
    if found.rank < len(model.names):
        warn(
            f"the columns are collinear (rank {found.rank} of {len(model.names)}), so the data "
            f"does not determine {name_terms(model, found.undetermined)}; "
            "this is the solution of least norm",
            RankWarning,
        )
    return found


def name_terms(model: LinearModel, chosen: Flags) -> str:
    """The first few of the terms that any member has chosen, for a message."""
    places = np.flatnonzero(chosen.reshape(-1, chosen.shape[-1]).any(axis=0))
    more = f" and {len(places) - _MOST_NAMES:,} more" if len(places) > _MOST_NAMES else ""
    return ", ".join(model.names[j] for j in places[:_MOST_NAMES]) + more


def _unpacked(coef: Floats, packed: Floats, noise: Noise, axis: int) -> Solution:
    fields = unpack(packed)
    return Solution.within(
        Scaling(**{name: fields[name] for name in SCALING_FIELDS}),
        coef,
        **{name: fields[name] for name in ("beta", "root", "rss", "tss")},
        rank=coef.shape[-1],
        weighting=noise[0],
        common_noise=noise[1],
        axis=axis,
    )
