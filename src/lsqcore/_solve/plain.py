"""Runs the core on a table, and turns what it reports into a solution or an error."""

from collections.abc import Sequence

import numpy as np

from lsqcore._core.batch.errors import errors_of_results
from lsqcore._core.batch.factors import PackedFactor
from lsqcore._core.data.table import Table, Weighting
from lsqcore._core.deficient.wide import WideRows
from lsqcore._core.linear.fitting import factor_table, solution_fields, solve_table
from lsqcore._core.linear.solver import precision_of
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.linear.tile import Terms
from lsqcore._design.models import LinearModel
from lsqcore._errors import RankWarning, UndeterminedError, warn
from lsqcore._inputs.rows import check_values, no_rows_error, usable_rows
from lsqcore._inputs.sources import Source
from lsqcore._results.quick_errors import with_quick_errors
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor
from lsqcore._storage import read_only
from lsqcore._types import Flags, Floats

_SOLVED, _SIGMAS = int(Outcome.SOLVED), int(Weighting.SIGMAS)
_NO_ROWS = int(Outcome.NO_ROWS)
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
            return with_quick_errors(
                Solution.deferred(coef, _unpacked, packed, terms, noise_of(table), 0), _errors
            )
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
    rows, noise = _wide_rows(table, model), noise_of(table)
    if not rows.solve():
        return _minimum_norm(Factor(**rows.fields()), model, noise, batch, axis)
    first, names = int(model.has_intercept and not rows.moves_intercept), model.names
    _warn_of_rank(
        model, rows.n_rows, _listed(names[first : first + _MOST_NAMES], len(names) - first)
    )
    coef = rows.coef.reshape(*batch, -1)
    return with_quick_errors(
        Solution.deferred(coef, _of_wide_rows, rows, first, noise, axis), _no_errors
    )


def _of_wide_rows(coef: Floats, rows: WideRows, first: int, noise: Noise, axis: int) -> Solution:
    from lsqcore._solve.minimum_norm import interpolation

    undetermined = np.arange(coef.shape[-1]) >= first
    fields = {"weighting": noise[0], "common_noise": noise[1], "axis": axis}
    return interpolation(rows, coef, undetermined=undetermined, **fields)


def _no_errors(coef: Floats, rows: WideRows, first: int, noise: Noise, axis: int) -> Floats | None:
    """Only `sigma` could give the intercept one, since no residual is left to tell the noise."""
    return None if first and noise[0] == _SIGMAS else read_only(np.full(coef.shape, np.nan))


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


def is_determined(factor: Factor, model: LinearModel) -> bool:
    """Whether `solve_factor` would find the terms independent."""
    return PackedFactor.of(factor).solve(model.terms, True)[0] == _SOLVED


def factorise(table: Table, model: LinearModel) -> Factor | None:
    """The factor of a table's rows, or None if none is usable."""
    if table.n_rows == 0:
        return None
    outcome, packed = factor_table(table, model.terms)
    if outcome == _NO_ROWS:
        return None
    raise_for(outcome, table, model)
    factor, precision = Factor.of(packed, model.has_intercept), precision_of(table)
    return factor if precision is None else factor.changed(precision=precision)


def factor_of(table: Table, model: LinearModel) -> Factor:
    """The same, or an error. Wide rows stand in place of their triangle."""
    if model.terms.n_terms == 0:
        raise ValueError("there is nothing to fit: X has no columns and intercept is False")
    is_wide = 0 < table.n_rows < model.terms.n_terms and model.terms.powers is None
    factor = Factor(**_wide_rows(table, model).fields()) if is_wide else factorise(table, model)
    if factor is None:
        raise no_rows_error(table)
    return factor


def _wide_rows(table: Table, model: LinearModel) -> WideRows:
    rows = WideRows(table, model.terms)
    if rows.outcome != _SOLVED:
        raise_for(rows.outcome, table, model)
    return rows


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
    if not isinstance(weights, Source) or any(weights.values.strides[:2]):
        return int(table.weighting), None
    is_time = weights.values.dtype.kind in "mM"
    first = table.read(0, 1)[0][0, -1] if is_time else weights.values.item(0)
    return int(table.weighting), float(first)


def raise_for(outcome: int, table: Table | None, model: LinearModel) -> None:
    """Raise the error that explains an outcome, if it is one."""
    if outcome == _SOLVED:
        return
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
        coef = coef.reshape(*batch, -1)
        return with_quick_errors(
            Solution.deferred(coef, _unpacked, packed, model.terms, noise, axis), _errors
        )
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
        _warn_of_rank(model, found.rank, name_terms(model, found.undetermined))
    return found


def _warn_of_rank(model: LinearModel, rank: int, terms: str) -> None:
    warn(
        f"the columns are collinear (rank {rank} of {len(model.names)}), so the data "
        f"does not determine {terms}; this is the solution of least norm",
        RankWarning,
    )


def name_terms(model: LinearModel, chosen: Flags) -> str:
    """The first few of the terms that any member has chosen, for a message."""
    places = np.flatnonzero(chosen.reshape(-1, chosen.shape[-1]).any(axis=0))
    return _listed([model.names[j] for j in places[:_MOST_NAMES]], len(places))


def _listed(first_names: Sequence[str], count: int) -> str:
    more = f" and {count - _MOST_NAMES:,} more" if count > _MOST_NAMES else ""
    return ", ".join(first_names) + more


def _errors(coef: Floats, packed: Floats, terms: Terms, noise: Noise, axis: int) -> Floats | None:
    return errors_of_results(coef, packed, terms, noise[0] == _SIGMAS)


def _unpacked(coef: Floats, packed: Floats, terms: Terms, noise: Noise, axis: int) -> Solution:
    fields = solution_fields(packed, coef)
    fields["weighting"], fields["common_noise"], fields["axis"] = *noise, axis
    return Solution.of(fields)
