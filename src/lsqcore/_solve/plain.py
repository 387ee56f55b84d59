"""Runs the core on a table, and turns what it reports into a solution or an error."""

from typing import Any

import numpy as np

from lsqcore._core.batch.factors import PackedFactor
from lsqcore._core.data.table import Table
from lsqcore._core.linear.fitting import factor_table, solve_table, unpack
from lsqcore._core.linear.survey import Outcome
from lsqcore._design.models import LinearModel
from lsqcore._errors import RankWarning, warn
from lsqcore._inputs.rows import check_values, no_rows_error, usable_rows
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import Dataset
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor
from lsqcore._types import Flags, Floats

_SOLVED = int(Outcome.SOLVED)
_MOST_NAMES = 12
_VALUES_PER_SEARCH = 1 << 16


def solve_single(table: Table, model: LinearModel) -> Solution:
    """The least-squares solution for a table with one target."""
    terms = model.terms
    if table.n_rows >= terms.n_terms > 0:
        outcome, coef, packed = solve_table(table, terms, False)
        if outcome == _SOLVED:
            return Solution.deferred(coef, _from_packed, packed, noise_of(table))
        return as_solution(*_settle(table, model, outcome, coef, packed), noise_of(table))
    return as_solution(*_solve_targets(table, model), noise_of(table))


def solve(data: Dataset, model: LinearModel) -> Solution:
    """The same for any number of series with the same rows, which share one factorisation."""
    if not data.batch:
        return solve_single(data.table, model)
    if data.table.n_targets == 0:
        raise ValueError("y has no series to fit")
    check_shared_rows(data.table)
    return solve_shared(data, model)


def solve_shared(data: Dataset, model: LinearModel) -> Solution:
    """The same, once their rows are known to be the same."""
    table, terms = data.table, model.terms
    layout: tuple[Any, ...] = noise_of(table), data.batch, data.axis
    if not table.n_rows >= terms.n_terms > 0:
        return as_solution(*_solve_targets(table, model), *layout)
    outcome, coef, packed = solve_table(table, terms, True)
    if outcome == _SOLVED:
        return Solution.deferred(coef.reshape(*data.batch, -1), _from_packed, packed, *layout)
    return as_solution(*_settle(table, model, outcome, coef, packed), *layout)


def solve_each(data: Dataset, model: LinearModel) -> tuple[Model, Solution]:
    """The same, where each series may have its own gaps and weights. Use the model returned."""
    if not data.batch:
        return model, solve_single(data.table, model)
    from lsqcore._layouts.series import solve_series

    return solve_series(data, model)


def factorise(table: Table, model: LinearModel) -> Factor | None:
    """The factor of a table's rows, or None if none is usable."""
    if table.n_rows == 0:
        return None
    outcome, packed = factor_table(table, model.terms)
    if outcome == Outcome.NO_ROWS:
        return None
    raise_for(outcome, table, model)
    return Factor.of(unpack(packed), model.has_intercept)


def solve_factor(
    factor: Factor,
    model: LinearModel,
    noise: tuple[int, float | None] = (0, None),
    batch: tuple[int, ...] = (),
    axis: int = 0,
) -> Solution:
    """The least-squares solution of the rows behind a factor, to QR's accuracy."""
    coef, parts = _settle(None, model, *PackedFactor.of(factor).solve(model.terms, True))
    return as_solution(coef, parts, noise, batch, axis)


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


def noise_of(table: Table) -> tuple[int, float | None]:
    """The Weighting, and the one weight or sigma of all the rows if a single one was given."""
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


def _solve_targets(table: Table, model: LinearModel) -> tuple[Floats, dict[str, Any]]:
    if model.terms.n_terms == 0:
        raise ValueError("there is nothing to fit: X has no columns and intercept is False")
    if table.n_rows == 0:
        raise no_rows_error(table)
    if table.n_rows < model.terms.n_terms:
        return _settle(table, model, Outcome.DEFICIENT, np.empty(0), None)
    return _settle(table, model, *solve_table(table, model.terms, True))


def _settle(
    table: Table | None, model: LinearModel, outcome: int, coef: Floats, packed: Floats | None
) -> tuple[Floats, dict[str, Any]]:
    raise_for(outcome, table, model)
    parts = None if packed is None else unpack(packed)
    if parts is not None and outcome != Outcome.DEFICIENT:
        return coef, parts
    if not model.may_be_collinear:
        if table is not None:
            check_values(table, model.schema)
            if not usable_rows(table).any():
                raise no_rows_error(table)
        raise ValueError(
            f"the points do not determine these {model.terms.n_terms} coefficients: there are "
            "too few distinct ones for this degree, they lie on a curve of lower degree, or some "
            "are so far out that float64 cannot tell the rest apart"
        )
    from lsqcore._solve import minimum_norm

    if parts is None:
        assert table is not None
        outcome, parts = minimum_norm.reduce_wide(table, model.terms)
        raise_for(outcome, table, model)
    coef, parts = minimum_norm.least_norm(parts, model.has_intercept)
    raise_for(_SOLVED if np.isfinite(coef).all() else Outcome.OVERFLOW, table, model)
    if parts["rank"] < coef.shape[-1]:
        _warn_of_rank(model, parts)
    return coef, parts


def name_terms(model: LinearModel, chosen: Flags) -> str:
    """The first few of the chosen terms, for a message."""
    (places,) = chosen.nonzero()
    more = f" and {len(places) - _MOST_NAMES:,} more" if len(places) > _MOST_NAMES else ""
    return ", ".join(model.names[j] for j in places[:_MOST_NAMES]) + more


def _warn_of_rank(model: LinearModel, parts: dict[str, Any]) -> None:
    warn(
        f"the columns are collinear (rank {parts['rank']} of {len(model.names)}), so the data does "
        f"not determine {name_terms(model, parts['undetermined'])}; "
        "this is the solution of least norm",
        RankWarning,
    )


def _from_packed(coef: Floats, packed: Floats, *layout: Any) -> Solution:
    return as_solution(coef, unpack(packed), *layout)


def as_solution(
    coef: Floats,
    parts: dict[str, Any],
    noise: tuple[int, float | None],
    batch: tuple[int, ...] = (),
    axis: int = 0,
) -> Solution:
    """From the core's results, which have one axis of targets, to a Solution."""
    m, p = len(parts["stretches"]), coef.shape[-1]
    shared = "nobs", "weight_sum", "log_weight_sum", "root_scale", "basis", "stretches", "origins"
    return Solution(
        **{name: parts[name] for name in shared},
        coef=coef.reshape(*batch, p),
        beta=parts["beta"].reshape(*batch, p),
        rss=parts["rss"].reshape(batch),
        tss=parts["tss"].reshape(batch),
        target_scale=parts["scales"][m:].reshape(batch),
        root=parts["root"],
        rank=parts.get("rank", p),
        undetermined=parts.get("undetermined"),
        scales=parts["scales"][:m],
        offsets=parts["offsets"][:m],
        weighting=noise[0],
        common_noise=noise[1],
        axis=axis,
    )
