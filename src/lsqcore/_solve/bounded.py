"""Least squares with bounds on the coefficients, by an active-set method on the triangle."""

from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.iterative.box import BoxSearch, first_crossed
from lsqcore._core.linear.fitting import factor_table, unpack
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel
from lsqcore._errors import ConvergenceError, RankWarning, muted, warn
from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import root_with_constant
from lsqcore._solve.plain import as_solution, name_terms, noise_of, raise_for, solve_single
from lsqcore._types import Flags, Floats


def read_bounds(bounds: Any, model: LinearModel) -> Floats:
    """Rows low and high, aligned with `coef`. None is no bound."""
    try:
        low, high = bounds
    except (TypeError, ValueError):
        raise ValueError("bounds must be a pair (low, high)") from None
    box = np.empty((2, len(model.names)))
    box[0] = _read_side(low, "lower", -np.inf, model)
    box[1] = _read_side(high, "upper", np.inf, model)
    if (j := first_crossed(box)) >= 0:
        raise ValueError(
            f"the bounds of {model.names[j]} are crossed or leave it no value: "
            f"low is {box[0, j]:g} and high is {box[1, j]:g}"
        )
    return box


def _read_side(side: Any, label: str, open_end: float, model: LinearModel) -> Any:
    if side is None or type(side) is float or (type(side) is int and abs(side) < 2**63):
        return open_end if side is None else side
    if isinstance(side, list | tuple):
        side = [open_end if value is None else value for value in side]
    values = to_floats(read_array(side, "bounds"))
    if values.shape not in ((), (len(model.names),)):
        constant = ", intercept first" * model.has_intercept
        raise ValueError(
            f"the {label} bounds must be one number, or one for each of the {len(model.names)} "
            f"coefficients{constant}, not shape {values.shape}"
        )
    return values


def solve_bounded(box: Floats, table: Table, model: LinearModel) -> Solution:
    """The solution within `box`, for a model of plain columns.

    Its errors treat the coefficients that lie on a bound as fixed there.
    """
    if table.n_rows == 0 or not box.size:
        return solve_single(table, model)  # for its error
    parts = _reduce(table, model)
    search = BoxSearch(parts, model.has_intercept, box)
    if search.n_free == box.shape[1]:  # the plain fit is refined, and has the least norm
        with muted():
            found = solve_single(table, model)
        if first_crossed(np.array([box[0], found.coef, box[1]])) < 0:
            return found if search.is_full_rank else solve_single(table, model)
    if not search.is_finite:
        raise_for(Outcome.OVERFLOW, table, model)
    if not search.is_settled:
        raise ConvergenceError("the search for the bounds that hold the solution did not settle")
    if not search.is_full_rank and (loose := _root(search, parts)[1]).any():
        warn(
            f"the columns are collinear, so the data does not determine {name_terms(model, loose)}"
            "; this is one of the best solutions within the bounds",
            RankWarning,
        )
    return Solution.deferred(search.coef, _solution, search, parts, noise_of(table))


def _reduce(table: Table, model: LinearModel) -> dict[str, Any]:
    if table.n_rows < model.terms.n_terms:
        from lsqcore._solve.minimum_norm import reduce_wide

        outcome, parts = reduce_wide(table, model.terms)
        raise_for(outcome, table, model)
        return parts
    outcome, packed = factor_table(table, model.terms)
    raise_for(outcome, table, model)
    return unpack(packed)


def _solution(
    coef: Floats, search: BoxSearch, parts: dict[str, Any], noise: tuple[int, float | None]
) -> Solution:
    root, loose = _root(search, parts)
    explained = parts["beta"][0, len(coef) - len(parts["origins"]) :]
    found = {
        "beta": search.beta,
        "root": root,
        "rank": root.shape[1],
        "rss": parts["rss"] + search.squares,
        "tss": parts["rss"] + explained @ explained,
        "undetermined": loose | ~search.free,
    }
    return as_solution(coef, parts | found, noise)


def _root(search: BoxSearch, parts: dict[str, Any]) -> tuple[Floats, Flags]:
    """The root over the free coefficients, and which of them the data does not determine."""
    columns, noise = search.columns()
    first = len(search.free) - len(noise)
    moving = search.free[first:]
    _, values, rows = lapack.svd((columns / noise)[:, moving], full_matrices=False)
    rows, values = rows[values > 1], values[values > 1]
    root, loose = np.zeros((len(moving), len(rows))), np.zeros(len(moving), bool)
    root[moving] = rows.T / values / noise[moving, None]
    loose[moving] = np.sum(rows**2, axis=0) < 1 - 1e-10
    if not first:
        return root, loose
    shifts = parts["offsets"][:-1] + parts["origins"] * parts["scales"][:-1]
    if not search.free[0]:
        return np.vstack([shifts @ root, root]), np.append(False, loose)
    pivot = parts["root"][0, 0]
    means = parts["root"][1:, 0] / pivot
    lever = ((means + shifts) / noise)[moving]
    drifts = np.linalg.norm(lever - lever @ rows.T @ rows) > 1e-8 * np.linalg.norm(lever)
    return root_with_constant(root, means, 1 / pivot), np.append(drifts, loose)
