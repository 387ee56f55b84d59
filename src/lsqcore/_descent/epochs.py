"""SGD and Adam: shuffled epochs, as in the textbook or corrected so that they converge."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.iterative.descent import Descent, State
from lsqcore._core.iterative.passes import copy_rows
from lsqcore._core.iterative.stochastic import Learner, shuffle
from lsqcore._descent.coordinates import Coordinates
from lsqcore._design.models import LinearModel
from lsqcore._inputs.sparse import SparseSource, sparse_source_of
from lsqcore._solve.centred import rows_in_use
from lsqcore._types import Array, Floats

_VALUES_PER_CHUNK = 1 << 20
#: An error this many times that of the start, or of the mean of y, is divergence.
_BLOWN_UP = 10
_STATES = State.RUNNING, State.SOLVED


class Rows:
    """The weighted rows in a descent's coordinates. Sparse ones are made a chunk at a time."""

    def __init__(
        self, table: Table, model: LinearModel, coordinates: Coordinates, scaling: Any
    ) -> None:
        problem = coordinates.problem
        self._table, self._model, self._scaling = table, model, scaling
        self._sparse, self._mixing = sparse_source_of(table), coordinates.mixing
        first = [0.0] * scaling.has_constant
        factors = coordinates.factors if self._mixing is None else np.ones(len(problem.means))
        shifts = problem.means - coordinates.means
        self._shifts = np.concatenate([first, shifts, problem.target_means])
        self._factors = np.concatenate([np.ones(len(first)), factors, [1.0]])
        self._factors *= np.sqrt(scaling.nobs / scaling.weight_sum)
        #: Padded with zeros for the kernel.
        self.width = (model.terms.n_terms + 3) // 4 * 4
        self.order = np.arange(scaling.nobs) if scaling.nobs == table.n_rows else rows_in_use(table)
        self._dense = None if self._sparse else self._copy(table)

    def _copy(self, table: Table) -> Floats:
        terms, first = self._model.terms, int(self._scaling.has_constant)
        rows = copy_rows(table, terms, self._scaling, self._shifts, self._factors, self.width + 1)
        if self._mixing is not None:
            for start in range(0, len(rows), step := 1 + _VALUES_PER_CHUNK // self.width):
                part = rows[start : start + step, first : terms.n_terms]
                mixed = part @ self._mixing
                part[:, : mixed.shape[1]], part[:, mixed.shape[1] :] = mixed, 0
        return rows

    def chunks(self) -> Iterator[tuple[Floats, Array, bool]]:
        """Rows, the order to visit them in, and whether they are the last."""
        if self._dense is not None:
            yield self._dense, self.order, True
            return
        assert self._sparse is not None
        table, step = self._table, 1 + _VALUES_PER_CHUNK // self.width
        for start in range(0, len(self.order), step):
            chosen = self.order[start : start + step]
            target, weights = (
                part and part.apply(lambda a, chosen=chosen: a[chosen])
                for part in (table.targets[0], table.weights)
            )
            inputs = [SparseSource(self._sparse.matrix[chosen])]
            rows = self._copy(Table(inputs, [target], weights, table.weighting))
            yield rows, np.arange(len(chosen)), start + step >= len(self.order)

    @cached_property
    def curvature(self) -> float:
        """The largest second derivative of any one row's squared error."""
        return 2 * max(np.vecdot(a[:, :-1], a[:, :-1]).max() for a, _, _ in self.chunks())


class Epochs:
    """Runs like a Descent, an epoch for each step.

    A fixed rate leaves the textbook methods jittering around the solution. Unless `textbook`,
    each batch's gradient is corrected by the whole gradient at the start of the epoch (SVRG),
    and an epoch that raises the error is undone and the rate halved.
    """

    def __init__(
        self,
        rows: Rows,
        coordinates: Coordinates,
        surface: Descent,
        is_adam: bool,
        batch_size: int,
        rate: float | None,
        textbook: bool,
        seed: Any,
    ) -> None:
        problem = coordinates.problem
        self._rows, self._coordinates, self._surface = rows, coordinates, surface
        self._is_adam, self._batch_size = is_adam, min(batch_size, len(rows.order))
        self._random, self._is_given = np.random.default_rng(seed), rate is not None
        self._unit = float(problem.target_scales[0]) if is_adam else 1.0
        self._first = 1 - problem.scaling.has_constant
        self.point = surface.point
        self.squares, self._gradient, _ = surface.examine(self.point)
        self._ceiling = _BLOWN_UP * max(self.squares + problem.rest[0], problem.tss[0])
        self.rate = self.safe_rate() if rate is None else rate
        self._rate, room = self.rate * self._unit, np.zeros(1 + rows.width)
        #: The same values as the kernel takes them, and as a point.
        self._moved, self._as_point = room[self._first :][: rows.width], room[: len(self.point)]
        self._learner = None
        if textbook:
            self._as_point[:] = self.point
            self._learner = self._start(None, 1e-8 * self._unit)

    def safe_rate(self) -> float:
        curvature, size = self._coordinates.curvature, self._batch_size
        if not self._is_adam:
            return 0.5 / (self._rows.curvature / size + curvature * (1 - 1 / size) or 1)
        distance = np.abs(self._surface.examine(self._surface.point)[1]).max() / curvature
        return distance * np.clip(2 * size / len(self._rows.order), 1e-3, 0.1) / self._unit

    def _padded(self, vector: Floats) -> Floats:
        padded = np.zeros(self._rows.width)
        padded[: len(vector) - self._first] = vector[self._first :]
        return padded

    def _start(self, drift: Floats | None, epsilon: float) -> Learner:
        return Learner(self._moved, drift, self._batch_size, self._rate, self._is_adam, epsilon)

    def _epoch(self, learner: Learner) -> Floats:
        shuffle(self._rows.order, int(self._random.bit_generator.random_raw()))
        for chunk in self._rows.chunks():
            learner.learn(*chunk)
        return self._as_point

    def run(self, history: Floats) -> tuple[int, State]:
        with np.errstate(over="ignore", invalid="ignore"):
            for k in range(len(history)):
                state = self._corrected() if self._learner is None else self._plain(self._learner)
                history[k] = self.squares
                if state != State.RUNNING:
                    return k + 1, state
        return len(history), State.RUNNING

    @property
    def has_blown_up(self) -> bool:
        return not self.squares <= self._ceiling

    def _plain(self, learner: Learner) -> State:
        self.point = self._epoch(learner)
        self.squares, _, solved = self._surface.examine(self.point)
        may_recover = self._is_adam and np.isfinite(self.squares)
        return State.DIVERGED if self.has_blown_up and not may_recover else _STATES[solved]

    def _corrected(self) -> State:
        self._moved[:] = 0
        # An epsilon near the gradient's size keeps Adam's short epochs from following signs alone.
        epsilon = 0.03 * np.abs(self._gradient).max() + 1e-140
        point = self.point + self._epoch(self._start(self._padded(self._gradient), epsilon))
        squares, gradient, solved = self._surface.examine(point)
        # Twice the change in the error, without the rounding of a difference.
        if solved or np.sum((gradient + self._gradient) * (point - self.point)) <= 0:
            if self._is_adam:  # its steps are as long as its rate, so that must follow the error
                self._rate *= 1.2 * np.linalg.norm(gradient) / (np.linalg.norm(self._gradient) or 1)
            else:
                self._rate = min(1.2 * self._rate, self.rate)
            self.point, self.squares, self._gradient = point, squares, gradient
            return _STATES[solved]
        if self._is_given and not self._is_adam and not squares <= self._ceiling:
            return State.DIVERGED
        self._rate /= 2
        return State.RUNNING
