"""Errors in x for linear models: any method, on the tangent problem until that stays the same."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._core.data.table import Computed, Table, Weighting
from lsqcore._core.linear.tile import TermKind
from lsqcore._core.nonlinear.driver import Ending
from lsqcore._core.nonlinear.fitting import fit_curves
from lsqcore._core.nonlinear.orthogonal import OrthogonalModel, plain_rows
from lsqcore._core.robust.losses import Loss
from lsqcore._design.models import LinearModel
from lsqcore._design.tangents import MOST_FACTORS, project, resolvable, traced_terms
from lsqcore._errors import UndeterminedError, muted
from lsqcore._inference.covariances import CLASSIC
from lsqcore._inputs.errors import InputErrors
from lsqcore._inputs.indicators import joined_indicators, single_columns
from lsqcore._inputs.points import Points
from lsqcore._inputs.rows import usable_rows
from lsqcore._inputs.sources import Source
from lsqcore._methods.measurement import Measurement
from lsqcore._results.details import Details
from lsqcore._results.solution import Solution
from lsqcore._solve.plain import name_terms, solve_single
from lsqcore._solve.total import fit_plane
from lsqcore._types import Data, Floats

if TYPE_CHECKING:
    from lsqcore._methods.method import Method

_MOST_ROUNDS = 500
#: In standard deviations. A change that no longer shrinks is rounding, if it is below the second.
_SETTLED, _NEARLY = 1e-10, 1e-5
#: Of the user's own powers, past which the search needs the core's centred ones.
_MOST_CONDITION = 1e4
_SIGMAS, _SQUARED, _RUNAWAY = Weighting.SIGMAS, Loss.SQUARED, int(Ending.RUNAWAY)
_COLUMNS, _POWERS = int(TermKind.COLUMNS), int(TermKind.POWERS)


@dataclass(frozen=True, eq=False)
class Orthogonal(Measurement):
    errors: InputErrors

    def fit(self, rest: "Method", table: Table, model: LinearModel) -> Solution:
        require_sigma(table)
        if not self.errors.columns:
            return rest.fit(table, model).adding(n_iter=0, converged=True)
        steps = rest if rest.covariance is CLASSIC else rest._replace(covariance=CLASSIC)
        with muted(), np.errstate(all="ignore"):
            ordinary = steps.fit(table, model)
            if ordinary.undetermined is not None and ordinary.undetermined.any():
                raise UndeterminedError(
                    "with sigma_x the columns must not be collinear, or ever larger coefficients "
                    f"fit ever better: check {name_terms(model, ordinary.undetermined)}"
                )
            if rest.is_plain and (plane := fit_plane(model, ordinary, self.errors.columns)):
                return plane.adding(n_iter=1, converged=True)
            rows = _Rows(table, model, self.errors, ordinary.nobs)
            tangent, n_iter, converged = rows.settle(steps, ordinary)
        found = rest.fit(rows.table_of(tangent), model)
        converged = converged and found.details.converged is not False
        own = Solution.deferred(found.coef, _with_own_sums, found, ordinary).described(
            found.details
        )
        return own.adding(n_iter=n_iter, converged=converged)


def require_sigma(table: Table) -> None:
    if table.weighting != Weighting.SIGMAS:
        raise ValueError(
            "sigma_x needs sigma, the known errors of y, since the fit depends on their ratio"
        )


def _with_own_sums(coef: Floats, found: Solution, ordinary: Solution) -> Solution:
    """R² and the likelihood stand on the data's own weights, since a constant has no slope."""
    ratio = found.root_scale / ordinary.root_scale
    factor = ratio * found.target_scale / ordinary.target_scale
    return found.changed(
        tss=ordinary.tss * factor * factor,  # ** raises where a product overflows
        weight_sum=ordinary.weight_sum * ratio * ratio,
        log_weight_sum=ordinary.log_weight_sum + 2 * found.nobs * np.log(ratio),
        common_noise=ordinary.common_noise,
    )


def fit_plain_rows(
    model: LinearModel, x: Data, y: Data, sigma: Data, sigma_x: Data
) -> Solution | None:
    """The same fit for the gate, in the user's own powers of one x. None where they do not suit."""
    terms, p = model.terms, model.terms.n_terms
    if (rows := plain_rows(x, sigma_x, y, sigma)) is None or not 1 < p <= min(len(y) - 1, 6):
        return None
    noise = (
        rows[3] if type(sigma) is not float else Source(np.ndarray(len(y), float, rows[3], 0, 0))
    )
    with muted():
        ordinary = solve_single(Table((x,), (y,), noise, _SIGMAS), model)
    traced = traced_terms(terms, _COLUMNS if terms.powers is None else _POWERS, (0,), 1)
    coef, n_steps, root = _descend(traced, rows, None, ordinary.coef, 30)
    if not (n_steps and root.dot(root) < _MOST_CONDITION**2):
        return None
    feet, target, own_sigma = traced.tangents(coef, rows)
    found = solve_single(Table((feet,), (target,), own_sigma, _SIGMAS), model)
    details = Details(errors="sigma_x", n_rows=len(y), n_iter=n_steps, converged=True)
    return Solution.deferred(found.coef, _with_own_sums, found, ordinary).described(details)


def _descend(
    traced: OrthogonalModel, rows: Floats, gaps: Any, start: Floats, most_steps: int
) -> tuple[Floats, int, Floats]:
    """Where the curves' solver ends; its steps, or 0 short of a minimum; and its flat root."""
    p, (*inputs, y, sigma) = len(start), rows
    table = Table(inputs, (y if gaps is None else Source(y, gaps),), sigma, _SIGMAS)
    record = fit_curves(traced, table, start, _no_bounds(p), _SQUARED, 1e-9, most_steps, False)[0][
        0
    ]
    ending, first = record.item(0), len(record) - p * (2 * p + 3)
    params = record[first : first + p] if ending <= _RUNAWAY else start
    return params, 0 if ending else int(record.item(1)) + 1, record[first + 2 * p : -p * (p + 1)]


@cache
def _no_bounds(p: int) -> Floats:
    return np.repeat([[-np.inf], [np.inf]], p, axis=1)


def _count_computed(inputs: tuple[Any, ...]) -> int:
    return sum(isinstance(part, Computed) for part in inputs)


class _Rows:
    """One member's data. A tangent problem is (k + 2, rows): the inexact inputs, y and sigma."""

    def __init__(self, table: Table, model: LinearModel, errors: InputErrors, nobs: int) -> None:
        self.table, self.model, terms = table, model, model.terms
        self.sigma_x, n = np.array(list(errors.columns.values())), table.n_rows
        self.is_expanded = not getattr(model, "reads_in_place", True)
        if not (
            self.is_expanded or _count_computed(table.inputs) == _count_computed(errors.inputs)
        ):
            raise UndeterminedError("the rows lack a category, and with it go the basis functions")
        self.inexact = [model.schema.owners.index(name) for name in errors.columns]
        self.inputs, values = table.inputs, table.read(0, n)[0].T
        self.x, (self.y, self.sigma) = values[:-2], values[-2:]
        if self.is_expanded:
            self.inputs = tuple(part.apply(lambda a: a[errors.rows]) for part in errors.inputs)
            self.x = Table(self.inputs).read(0, n)[0].T[:-1]
        size = terms.n_terms if terms.powers is None else np.count_nonzero(terms.powers)
        self.is_traced = not self.is_expanded and size <= MOST_FACTORS
        self.gaps = None if nobs == n else ~usable_rows(table)
        if self.gaps is not None:  # copies of a usable row keep every number ordinary
            for part in self.x.T, self.y, self.sigma, self.sigma_x.T:
                part[self.gaps] = part[self.gaps.argmin()]
        self.own_sigma = self.sigma
        self.sigma = resolvable(self.sigma, self.y, self.x[self.inexact], self.sigma_x)

    def settle(self, method: "Method", found: Solution) -> tuple[Floats, int, bool]:
        """From the ordinary fit to the last tangent problem, the steps, and whether they ended."""
        tangent, n_steps = self._tangent(method, found, descends=method.is_plain)
        if n_steps:
            return tangent, n_steps, True
        units, last, share = np.where(self.sigma_x > 0, self.sigma_x, np.inf), np.inf, 1.0
        before = np.zeros_like(tangent)
        for n_steps in range(1, _MOST_ROUNDS):
            found = method.fit(self.table_of(tangent), self.model)
            if found.details.converged is False:  # each further round would run as long in vain
                break
            step = self._tangent(method, found)[0] - tangent
            scaled = step / np.vstack([units, tangent[-1], tangent[-1]])
            if found.details.weights is not None:
                scaled *= found.details.weights
            if not np.isfinite(change := np.abs(scaled).max()):
                break
            if change <= _SETTLED or last <= change <= _NEARLY:
                return tangent + step, n_steps, True
            if np.vdot(scaled, before) < -0.5 * np.vdot(before, before):  # it overshot
                share = max(share / 2, 1 / 32)
            tangent, last, before = tangent + share * step, change, scaled
        return tangent, n_steps, False

    def _tangent(
        self, method: "Method", found: Solution, descends: bool = False
    ) -> tuple[Floats, int]:
        """At a solution, or at the minimum that the curves' solver reaches, with its steps."""
        if method.absorbed is None:
            return self._tangent_to(self.y, found, descends)
        effects = np.nan_to_num(found.effects.at(method.absorbed.factors, False))
        tangent, _ = self._tangent_to(self.y - effects, found, False)
        tangent[-2] += effects
        return tangent, 0

    def _tangent_to(self, y: Floats, found: Solution, descends: bool) -> tuple[Floats, int]:
        if not self.is_traced:
            return self._by_differences(y, found), 0
        m, k = len(self.x), len(self.inexact)
        order = self.inexact + [j for j in range(m) if j not in self.inexact]
        traced = traced_terms(self.model.terms, int(found.basis), tuple(order), k)
        scales, offsets = found.scales[order, None], found.offsets[order, None]
        if found.basis == TermKind.CHEBYSHEV:
            scales, offsets = (part * found.stretches[order, None] for part in (scales, offsets))
        rows = np.empty((m + k + 2, len(self.y)))
        np.multiply(self.x if k == m == 1 else self.x[order], scales, out=rows[:m])
        rows[:m] -= offsets
        np.multiply(self.sigma_x, scales[:k], out=rows[m:-2])
        rows[-2], rows[-1] = y, self.sigma
        beta, n_steps = found.beta / found.target_scale, 0
        if descends:
            beta, n_steps, _ = _descend(traced, rows, self.gaps, beta, 1000)
            n_steps *= self.sigma is self.own_sigma
        tangent = traced.tangents(beta, rows)
        tangent[:k] -= rows[:k]
        tangent[:k] /= scales[:k]
        tangent[:k] += self.x[self.inexact]
        return tangent, n_steps

    def _by_differences(self, y: Floats, found: Solution) -> Floats:
        def values(feet: Floats) -> Floats:
            return self.model.values(found, self._points(self._moved(feet)))

        x = self.x[self.inexact]
        feet, distances, shares = project(values, x, self.sigma_x, y, self.sigma)
        sigma = self.sigma / shares
        return np.vstack([feet, values(feet) + distances * sigma, sigma])

    def _points(self, sources: list[Any]) -> Points:
        points = Points(sources, (len(self.y),))
        return self.model.expanded(points) if self.is_expanded else points  # type: ignore[attr-defined]

    def _moved(self, feet: Floats) -> list[Any]:
        """The user's inputs, with the inexact ones at their feet."""
        if all(
            type(part) is not Source or (part.level < 0 and not part.origin) for part in self.inputs
        ):
            if self.inexact == list(range(len(self.x))):
                return [Source(feet.T)]
            x = self.x.copy()
            x[self.inexact] = feet
            return [Source(x.T)]
        columns = [
            c.apply(np.ravel) if c.values.ndim > 2 else c for c in single_columns(self.inputs)
        ]
        for j, own in zip(self.inexact, feet, strict=True):
            old = columns[j]
            seconds, ticks, _, _ = old.time_scale()
            if ticks >= 1e9:  # float64 seconds would lose these ticks
                shifts = np.rint((own - self.x[j]) * (ticks / seconds)).astype(np.int64)
                columns[j] = old._replace(values=old.values.ravel() + shifts)
            else:
                columns[j] = Source(own + old.origin, origin=old.origin)
        return joined_indicators(columns)

    def table_of(self, tangent: Floats) -> Table:
        inputs: Any = self._moved(tangent[:-2])
        inputs = self._points(inputs).table().inputs if self.is_expanded else inputs
        table = Table(inputs, [Source(tangent[-2], self.gaps)], tangent[-1], Weighting.SIGMAS)
        table.schema, table.points = self.table.schema, self.table.points
        return table
