"""Curves with `sigma_x` or `noise_cov`.

Either one turns a curve's residuals into independent ones. The core is shown the model that has
those residuals on the same table, so that losses, errors and global fits need know nothing of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.nonlinear.called import Call, CalledModel
from lsqcore._core.nonlinear.driver import Ending
from lsqcore._core.nonlinear.fitting import fit_curves
from lsqcore._core.nonlinear.model import TracedModel
from lsqcore._core.nonlinear.orthogonal import OrthogonalModel, plain_rows
from lsqcore._design.tangents import project, resolvable
from lsqcore._inputs.errors import InputErrors
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import Options
from lsqcore._methods.correlated import Correlated
from lsqcore._methods.measurement import Measurement
from lsqcore._methods.method import Method
from lsqcore._methods.orthogonal import Orthogonal, require_sigma
from lsqcore._nonlinear.calling import Caller
from lsqcore._nonlinear.predictors import Curves
from lsqcore._nonlinear.reading import shape_of
from lsqcore._nonlinear.records import N_NUMBERS, read_records
from lsqcore._nonlinear.settings import Settings
from lsqcore._nonlinear.signatures import Function
from lsqcore._nonlinear.solving import Engine
from lsqcore._nonlinear.tracing import trace_pointwise
from lsqcore._types import Array, Data, Flags, Floats

#: From one curve's parameters, and perhaps its bounds, to a member of `Engine.evaluate`.
Evaluate = Callable[[Floats, Floats | None], Floats]
Found = tuple[Floats, Floats | None]

#: Relative, in a Jacobian from central differences.
_DIFFERENCE_ERROR = 1e-10
#: The ordinary fit is only a start.
_ROUGH = 1e-3
_IN_X = Method(measurement=Orthogonal(InputErrors(None)))


def read_errors(
    x: Data, y: Data, options: Mapping[str, Any], read: Callable[..., tuple[Options, Method]]
) -> tuple[Options, Method, Callable[..., Engine]]:
    """What `read` makes of fit_curve's options, and what makes their engine."""
    if options.keys() == {"sigma", "sigma_x"}:  # plain ones need no reading, which keeps them quick
        plain = plain_rows(x, options["sigma_x"], y, options["sigma"])
        if plain is not None:
            return (
                Options(None, options["sigma"]),
                _IN_X,
                partial(_Orthogonal, errors={0: plain[1]}),
            )
    rows, method = read("fit_curve", options)
    if method.measurement is None:
        return rows, method, Engine
    method.measurement.errors.shape_of_y = shape_of(y)
    return rows, method, partial(_engine_for, method.measurement)


def _engine_for(
    measurement: Measurement, function: Function, jac: Function | None, curves: Curves
) -> Engine:
    if isinstance(measurement, Correlated):
        return _Whitened(function, jac, curves, measurement)
    require_sigma(curves.table)
    errors = measurement.errors
    assert isinstance(errors, InputErrors)
    if curves.outputs is not None:
        raise ValueError("sigma_x takes one real value of y for each point")
    curves = curves._replace(table=errors.read_each(curves.table, curves.axis))
    if not errors.columns:
        return Engine(function, jac, curves)
    names = curves.schema.variables
    inexact = {j: errors.columns[name] for j, name in enumerate(names) if name in errors.columns}
    engine = _Orthogonal(function, jac, curves, inexact)
    engine.raise_exact_sigmas()
    return engine


class _Measured(Engine, ABC):
    @abstractmethod
    def member(self, curve: int, program: TracedModel | None) -> Evaluate:
        """The model that stands in for this curve's."""

    def fit(self, curves: Curves, settings: Settings) -> Found:
        found = [
            self.fit_one(i, curves.members(i), settings.of(i, i + 1), self.program)
            for i in range(curves.table.n_targets)
        ]
        return found[0] if len(found) == 1 else (np.concatenate([own for own, _ in found]), None)

    def fit_by_calls(self, curve: int, table: Table, settings: Settings) -> Found:
        return self.fit_one(curve, table, settings, None)

    def fit_one(
        self, curve: int, table: Table, settings: Settings, program: TracedModel | None
    ) -> Found:
        member, bounds = self.member(curve, program), settings.bounds.reshape(2, -1)
        values = Call(lambda _, *params: member(np.array(params), None)[0], tuple, np.asarray, -1)
        slopes = Call(
            lambda _, *params: member(np.array(params), bounds)[1:], tuple, np.transpose, -1
        )
        error = 0 if program is not None or self.jac is not None else _DIFFERENCE_ERROR
        return self.run(
            CalledModel(values, slopes, bounds.shape[1], table.n_rows, error), table, settings
        )

    def evaluate(self, params: Floats, curves: slice, bounds: Floats | None = None) -> Floats:
        chosen, (count, p), n = range(len(params))[curves], params.shape, self.curves.table.n_rows
        found = np.full((len(chosen), 1 if bounds is None else 1 + p, n), np.nan)
        for out, i in zip(found, chosen, strict=True):
            if not np.isnan(params[i, 0]):
                box = None if bounds is None else np.broadcast_to(bounds, (count, 2, p))[i]
                out[:] = self.member(i, self.program)(params[i], box)
        return found

    def rows_of(self, curve: int) -> tuple[Floats, Floats, Floats, Flags]:
        """x as (variables, rows), y, the inverse of sigma, and which rows are usable."""
        one = self.curves.one(curve)
        (x, known), ((y,), (roots,)) = one.inputs(0, one.table.n_rows), one.observed(slice(None))
        usable = roots > 0 if known is None else (roots > 0) & np.resize(known, len(y))
        return x, y, roots, usable


class _Whitened(_Measured):
    """With several values for each point, each of them has the matrix, apart from the others."""

    def __init__(
        self, function: Function, jac: Function | None, curves: Curves, noise: Correlated
    ) -> None:
        super().__init__(function, jac, curves)
        self.noise = noise

    def pieces(self, usable: Flags) -> list[tuple[Any, Any]]:
        """The usable rows of each value, and their whitening."""
        n = len(self.noise.errors.places)
        return [
            (j * n + np.flatnonzero(own), self.noise.whitening(own))
            for j, own in enumerate(usable.reshape(-1, n))
            if own.any()
        ]

    def member(self, curve: int, program: TracedModel | None) -> Evaluate:
        plain = Engine(self.function, self.jac, self.curves.one(curve))
        plain.program, plain.is_pointwise = program, self.is_pointwise
        _, y, roots, usable = self.rows_of(curve)
        pieces = self.pieces(usable)

        def evaluate(params: Floats, bounds: Floats | None) -> Floats:
            found: Floats = plain.evaluate(params[None], slice(None), bounds)[0]
            found[0] -= y
            for rows, whitening in pieces:
                found[:, rows] = whitening.whiten((found[:, rows] * roots[rows]).T).T / roots[rows]
            found[0] += y
            return found

        return evaluate

    def fit_one(
        self, curve: int, table: Table, settings: Settings, program: TracedModel | None
    ) -> Found:
        """R² and the likelihood are those of the whitened rows too."""
        records, history = super().fit_one(curve, table, settings, program)
        record = read_records(records, settings.bounds.shape[-1], (1,))
        if record.ending[0] < Ending.BAD_START:
            _, y, roots, usable = self.rows_of(curve)
            record.spread[0] = 0
            for rows, whitening in self.pieces(usable):
                scaled = roots[rows] * record.root_scale[0]
                constant, target = whitening.whiten(np.array([scaled, y[rows] * scaled]).T).T
                target = target - constant * (constant @ target / (constant @ constant))
                record.spread[0] = np.hypot.reduce(target, initial=record.spread[0])
                record.log_weight_sum[0] -= whitening.log_determinant
        return records, history


class _Orthogonal(_Measured):
    moves_x = True

    def __init__(
        self, function: Function, jac: Function | None, curves: Curves, errors: dict[int, Floats]
    ) -> None:
        """`errors` has, for each inexact variable in order, one column or one for each curve."""
        super().__init__(function, jac, curves)
        self.inexact, self.sigma_x = list(errors), list(errors.values())
        #: The trace with a shift of each inexact variable, once the first fit has begun.
        self.shifted: TracedModel | None = None
        #: None until then, and afterwards whether that was by calls.
        self.started: bool | None = None

    def raise_exact_sigmas(self) -> None:
        (y, roots), old = self.curves.observed(slice(None)), self.curves.table
        if not (np.abs(y) * roots > 1e10).any():
            return
        sigma = np.where(roots > 0, 1 / roots, np.nan)
        for i, own in enumerate(sigma):
            x = self.rows_of(i)[0][self.inexact]
            own[:] = np.where(roots[i] > 0, resolvable(own, y[i], x, self.errors_of(i)), np.nan)
        weights = Source(sigma.T, np.isnan(sigma.T) & ~np.isnan(y.T))
        weights = weights if self.curves.batch else weights.apply(np.ravel)
        self.curves = self.curves._replace(table=old.changed(weights=weights))

    def of_members(self, members: Array) -> Self:
        other = super().of_members(members)
        other.sigma_x = [part if part.ndim == 1 else part[:, members] for part in self.sigma_x]
        return other

    def errors_of(self, curve: int) -> Floats:
        return np.array([part if part.ndim == 1 else part[:, curve] for part in self.sigma_x])

    def fit(self, curves: Curves, settings: Settings) -> Found:
        p, table = settings.bounds.shape[-1], curves.table
        # A global fit comes back with better starts of its own, and a trace may prove wrong.
        if self.started is not (self.program is None):
            self.started = self.program is None
            settings = self._from_the_ordinary_fit(settings)
            if self.program is not None:
                self.shifted = trace_pointwise(
                    self.function, p, curves.layout, curves.schema, self.inexact
                )
        # The compiled distances take sigma from the weights, which a global fit may have changed.
        if self.program is None or self.shifted is None or table is not self.curves.table:
            return super().fit(curves, settings)
        m, k = len(table.inputs), len(self.inexact)
        order = self.inexact + [j for j in range(m) if j not in self.inexact]
        inputs = [table.inputs[j] for j in order] + self.sigma_x
        return fit_curves(OrthogonalModel(self.shifted, m, k), table.changed(inputs), *settings)

    def _from_the_ordinary_fit(self, settings: Settings) -> Settings:
        """Its steps cost a fraction as much, and its search has more remedies for a poor start."""
        plain, p = Engine(self.function, self.jac, self.curves), settings.bounds.shape[-1]
        plain.program = self.program
        records = plain.fit(self.curves, settings._replace(tolerance=_ROUGH))[0]
        start, is_guess = records[:, N_NUMBERS : N_NUMBERS + p], False
        if len(records) > 1 or records.item(0):
            is_found = records[:, :1] <= int(Ending.UNDETERMINED)
            start = np.where(is_found, start, settings.first_choices)
            is_guess = settings.is_guess and not is_found.all()
        if self.program is None:
            for curve in np.flatnonzero(records[:, 0] < int(Ending.BAD_START))[:1]:
                self._require_pointwise(int(curve), start[curve])
        return Settings(start, *settings[1:5], is_guess)

    def _caller_at(self, x: Floats) -> Caller:
        return Caller(self.function, x, None, self.curves.layout, self.curves.schema)

    def _require_pointwise(self, curve: int, params: Floats) -> None:
        x, _, _, usable = self.rows_of(curve)
        known = np.isfinite(x).all(axis=0)
        x, steps = x[:, known], 1e-2 * (self.errors_of(curve) * usable)[:, known]
        inexact, before = x[self.inexact], self._caller_at(x).values(params)
        steps *= np.where(inexact < inexact.mean(axis=1, keepdims=True), 1, -0.2)  # inwards
        for parity in range(2):
            is_moved, moved = np.arange(x.shape[1]) % 2 == parity, x.copy()
            moved[self.inexact] += steps * is_moved
            change = np.nan_to_num(np.abs(self._caller_at(moved).values(params) - before))
            stray = change[~is_moved].max(initial=0)
            if stray > max(0.01 * change.max(), 1e-12 * np.nanmax(np.abs(before))):
                raise ValueError(
                    "with sigma_x the model's value at a point must depend on that point's x "
                    "alone. Put a number in place of the likes of x.mean() and x[0]"
                )

    def member(self, curve: int, program: TracedModel | None) -> Evaluate:
        x, y, roots, usable = self.rows_of(curve)
        known = np.isfinite(x).all(axis=0)
        x, y, n = x[:, known], np.where(usable, y, 0)[known], len(y)
        sigma_x = (self.errors_of(curve) * usable)[:, known]
        sigma = 1 / np.where(usable, roots, 0)[known]
        last: dict[bytes, tuple[Floats, Floats, Floats]] = {}

        def at(feet: Floats) -> Floats:
            moved = x.copy()
            moved[self.inexact] = feet
            return moved

        def evaluate(params: Floats, bounds: Floats | None) -> Floats:
            if (key := params.tobytes()) not in last:
                last.clear()
                last[key] = project(
                    lambda feet: self._caller_at(at(feet)).values(params),
                    x[self.inexact],
                    sigma_x,
                    y,
                    sigma,
                )
            feet, distances, shares = last[key]
            found = np.full((1 if bounds is None else 1 + len(params), n), np.nan)
            found[0, known] = y - distances * sigma
            if bounds is not None and program is not None:
                found[1:, known] = program.evaluate(params, at(feet), True)[1:] * shares
            elif bounds is not None:
                model = self._caller_at(at(feet)).as_model(len(params), self.jac)
                found[1:, known] = model.slopes_at(params, *bounds)[1:] * shares
            return found

        return evaluate
