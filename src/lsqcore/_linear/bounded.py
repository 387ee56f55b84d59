"""Least squares with bounds on the coefficients, by an active-set method on the triangle."""

from typing import Any

import numpy as np
from scipy import linalg

from lsqcore._core.linear.fitting import factor_table, unpack
from lsqcore._core.linear.solver import NOISE_ROUNDINGS
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.linear.table import Table
from lsqcore._errors import ConvergenceError, RankWarning, muted, warn
from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._linear.collinear import reduce_wide
from lsqcore._linear.models import LinearModel
from lsqcore._linear.solving import as_solution, noise_of, raise_for, solve_single
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import exponent_of
from lsqcore._types import Flags, Floats

_EPS = np.finfo(float).eps
_MOST_NAMES = 12


def read_bounds(bounds: Any, model: LinearModel) -> Floats:
    """Rows low and high, aligned with `coef`. None is no bound."""
    try:
        low, high = bounds
    except (TypeError, ValueError):
        raise ValueError("bounds must be a pair (low, high)") from None
    box = np.empty((2, len(model.names)))
    for row, side, label, open_end in zip(
        box, (low, high), ("lower", "upper"), (-np.inf, np.inf), strict=True
    ):
        if isinstance(side, list | tuple):
            side = [open_end if value is None else value for value in side]
        values = to_floats(read_array(open_end if side is None else side, "bounds"))
        if values.shape not in ((), row.shape):
            constant = ", intercept first" * model.has_intercept
            raise ValueError(
                f"the {label} bounds must be one number, or one for each of the {len(row)} "
                f"coefficients{constant}, not shape {values.shape}"
            )
        row[:] = values
    if (bad := ~((box[0] <= box[1]) & (box[0] < np.inf) & (box[1] > -np.inf))).any():
        j = int(np.argmax(bad))
        raise ValueError(
            f"the bounds of {model.names[j]} are crossed or leave it no value: "
            f"low is {box[0, j]:g} and high is {box[1, j]:g}"
        )
    return box


def solve_bounded(box: Floats, table: Table, model: LinearModel) -> Solution:
    """The solution within `box`, for a model of plain columns.

    Its errors treat the coefficients that lie on a bound as fixed there.
    """
    if table.n_rows == 0 or not box.size:
        return solve_single(table, model)  # for its error
    parts = _reduce(table, model)
    problem = _Problem(parts, model.has_intercept, box)
    coef, beta, free = problem.solve()
    if free.all():
        with muted():
            found = solve_single(table, model)
        if ((box[0] <= found.coef) & (found.coef <= box[1])).all():
            return found if found.rank == len(free) else solve_single(table, model)
    raise_for(Outcome.SOLVED if np.isfinite(coef).all() else Outcome.OVERFLOW, table, model)
    root, loose = problem.root(free)
    if loose.any():
        names = [model.names[j] for j in np.flatnonzero(loose)]
        warn(
            f"the columns are collinear, so the data does not determine "
            f"{', '.join(names[:_MOST_NAMES])}{' and more' * (len(names) > _MOST_NAMES)}; "
            "this is one of the best solutions within the bounds",
            RankWarning,
        )
    misfit = problem.r @ beta - problem.y
    beta[0] += parts["offsets"][-1]
    found_parts = {
        "beta": beta,
        "root": root,
        "rank": root.shape[1],
        "rss": parts["rss"] + misfit @ misfit,
        "tss": parts["rss"] + np.sum(problem.y[model.has_intercept :] ** 2),
        "undetermined": loose | ~free,
    }
    return as_solution(coef, parts | found_parts, noise_of(table))


def _reduce(table: Table, model: LinearModel) -> dict[str, Any]:
    if table.n_rows < model.terms.n_terms:
        outcome, parts = reduce_wide(table, model.terms)
        raise_for(outcome, table, model)
        return parts
    outcome, packed = factor_table(table, model.terms)
    raise_for(outcome, table, model)
    return unpack(packed)


class _Problem:
    """min |r @ beta - y| in the frame, where a slope is a power of two times the user's."""

    def __init__(self, parts: dict[str, Any], intercept: bool, box: Floats) -> None:
        self.r, self.y, self.first = parts["root"].T, parts["beta"][0], int(intercept)
        self.box, scales, offsets = box, parts["scales"], parts["offsets"]
        self.target_scale, self.target_offset = scales[-1], offsets[-1]
        self.exponents = exponent_of(scales[-1]) - exponent_of(scales[:-1])
        self.shifts = offsets[:-1] + parts["origins"] * scales[:-1]
        #: The rounding errors in the stored values, for each column.
        self.blur = _EPS * np.abs(offsets[:-1] * self.r[0, 0]) / 2 * intercept

    def _slopes_problem(self, intercept: float | None) -> tuple[Floats, Floats, Floats]:
        """(a, b, noise): min |a @ (slopes * noise) - b|, with the intercept free or fixed."""
        a, b = self.r[:, self.first :], self.y
        if self.first and intercept is None:
            a, b = a[1:], b[1:]
        elif intercept is not None:
            a, b = a.copy(), b.copy()
            a[0] += self.r[0, 0] * self.shifts
            b[0] -= self.r[0, 0] * (intercept * self.target_scale - self.target_offset)
        noise = NOISE_ROUNDINGS * _EPS * np.linalg.norm(a, axis=0) + self.blur
        noise = np.ldexp(1.0, np.frexp(noise)[1])  # a power of two, so that bounds stay exact
        return a / noise, b, noise

    def solve(self) -> tuple[Floats, Floats, Flags]:
        """The coefficients, the same in the frame, and which are off their bounds."""
        box, intercept = self.box[:, self.first :], None
        while True:
            a, b, noise = self._slopes_problem(intercept)
            with np.errstate(over="ignore"):
                low, high = np.ldexp(box, self.exponents) * noise
                x = _active_set(a, b, low, high)
                slopes = x / noise
                coef = np.select([x <= low, x >= high], box, np.ldexp(slopes, -self.exponents))
            free = (low < x) & (x < high)
            if not self.first:
                return coef, slopes, free
            if intercept is not None:
                level = intercept * self.target_scale - self.target_offset + self.shifts @ slopes
                return np.append(intercept, coef), np.append(level, slopes), np.append(False, free)
            level = (self.y[0] - self.r[0, 1:] @ slopes) / self.r[0, 0]
            wanted = (level + self.target_offset - self.shifts @ slopes) / self.target_scale
            if self.box[0, 0] < wanted < self.box[1, 0]:
                return np.append(wanted, coef), np.append(level, slopes), np.append(True, free)
            # The least cost is convex in the intercept, so the bound that it crossed holds it.
            intercept = float(np.clip(wanted, *self.box[:, 0]))

    def root(self, free: Flags) -> tuple[Floats, Flags]:
        """The root over the free coefficients, and which of them the data does not determine."""
        pinned = bool(self.first) and not free[0]
        a, _, noise = self._slopes_problem(0.0 if pinned else None)
        moving = free[self.first :]
        _, values, rows = np.linalg.svd(a[:, moving], full_matrices=False)
        rows, values = rows[values > 1], values[values > 1]
        root, loose = np.zeros((len(moving), len(rows))), np.zeros(len(moving), bool)
        root[moving] = rows.T / values / noise[moving, None]
        loose[moving] = np.sum(rows**2, axis=0) < 1 - 1e-10
        if not self.first:
            return root, loose
        if pinned:
            return np.vstack([self.shifts @ root, root]), np.append(False, loose)
        means = self.r[0, 1:] / self.r[0, 0]
        lever = ((means + self.shifts) / noise)[moving]
        drifts = np.linalg.norm(lever - lever @ rows.T @ rows) > 1e-8 * np.linalg.norm(lever)
        root = np.block([[1 / self.r[0, 0], -means @ root], [np.zeros((len(root), 1)), root]])
        return root, np.append(drifts, loose)


def _least_squares(a: Floats, b: Floats) -> Floats:
    """The solution of least norm, where a column's rounding errors have a norm of about 1."""
    largest = np.linalg.norm(a, axis=0).max(initial=0)
    if largest <= 1:
        return np.zeros(a.shape[1])
    return linalg.lstsq(a, b, 1 / largest, check_finite=False, lapack_driver="gelsy")[0]


def _active_set(a: Floats, b: Floats, low: Floats, high: Floats) -> Floats:
    """min |a @ x - b| for low <= x <= high. One step may reach or leave many bounds."""
    x, free = np.clip(0, low, high), low < high
    sizes, lowest = np.linalg.norm(a, axis=0), np.inf
    for _ in range(100 + 30 * len(x)):
        misfit, step = b - a @ x, np.zeros(len(x))
        step[free] = _least_squares(a[:, free], misfit)
        edge = np.where(step < 0, low, high)
        with np.errstate(all="ignore"):
            room = np.where(step != 0, (edge - x) / step, np.inf)
        if (first := room.min(initial=np.inf)) < 1:
            # Stop at the first bound, unless sliding along the bounds from further on does better.
            lengths = np.append(first, [t for t in (1, 0.5, 0.25, 0.1) if t > first])[:, None]
            trials = np.where(room <= lengths, edge, np.clip(x + lengths * step, low, high))
            moves = (trials - x) @ a.T
            best = np.argmin(np.sum(moves * (moves - 2 * misfit), axis=1))
            x, free = trials[best], free & (room > lengths[best])
            continue
        x = np.clip(x + step, low, high)
        misfit = b - a @ x
        pull, cost = misfit @ a, misfit @ misfit
        wants_in = ~free & np.where(pull > 0, x < high, x > low) & (pull != 0) & (sizes > 1)
        if not wants_in.any() or not cost < lowest:
            return x
        free, lowest = free | wants_in, cost
    raise ConvergenceError("the search for the bounds that hold the solution did not settle")
