"""What the core is told beside the model and the data."""

from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.robust.losses import Loss, is_robust
from lsqcore._nonlinear.parameters import Parameters, is_unbounded, move_inside
from lsqcore._nonlinear.predictors import Curves
from lsqcore._nonlinear.signatures import Function, default_start
from lsqcore._nonlinear.starts import check_layout, is_built_in, own_starts
from lsqcore._types import Floats

TOLERANCE = 1e-9


class Settings(NamedTuple):
    #: (p,), (curves, p), or (curves, choices, p) with NaN after each curve's last choice.
    start: Floats
    #: (2, p), or (curves, 2, p).
    bounds: Floats
    loss: Loss
    tolerance: float
    most_steps: int
    #: Whether the start is only a default, which says nothing of the minimum that is wanted.
    is_guess: bool = False

    @property
    def first_choices(self) -> Floats:
        """(p,), or (curves, p)."""
        return self.start[:, 0] if self.start.ndim == 3 else self.start

    def of(self, first: int, stop: int) -> "Settings":
        """Those of some of the curves."""
        curves = slice(first, stop)
        start = self.start if self.start.ndim == 1 else self.start[curves]
        bounds = self.bounds if self.bounds.ndim == 2 else self.bounds[curves]
        return self._replace(start=start, bounds=bounds)


def default_steps(p: int) -> int:
    return min(1500 + 100 * p, 5000)


def make_settings(
    model: Function,
    curves: Curves,
    parameters: Parameters,
    loss: Loss,
    max_iter: int | None,
    tol: float,
) -> Settings:
    check_layout(model, curves)
    (start, bounds, unset), is_guess = parameters, False
    if unset is not None:
        start = _completed(model, curves, parameters, is_robust(loss))
        # A built-in curve's own start is as good as a user's, unless bounds have pushed it.
        is_guess = not (is_built_in(model) and is_unbounded(bounds, model)) and bool(
            (unset | (bounds[..., 0, :] == bounds[..., 1, :])).all()
        )
    steps = default_steps(start.shape[-1]) if max_iter is None else max_iter
    return Settings(start, bounds, loss, tol, steps, is_guess)


def _completed(model: Function, curves: Curves, parameters: Parameters, robust: bool) -> Floats:
    """(curves, choices, p), or (p,) where the curves all have the same."""
    given, bounds, unset = parameters.start, parameters.bounds, np.asarray(parameters.unset)
    p, low, high = given.shape[-1], bounds[..., :1, :], bounds[..., 1:, :]
    if not is_built_in(model):
        start = move_inside(default_start(model, p), low, high)
        start = np.where(unset, start, given[..., None, :])
        return start[0] if start.ndim == 2 else start
    known = np.where(unset, bounds, given[..., None, :]).reshape(-1, 2, p)
    start = own_starts(model, curves, known, robust)
    # Choices are ranked by squares, which outliers would decide.
    start = start[:, :1] if robust else start
    is_known: Any = np.isfinite(start).all(axis=-1, keepdims=True)
    start = np.where(is_known, start, np.nan)
    if start.shape[1] > 2 or not is_known[:, 0].all():
        start = np.take_along_axis(start, np.argsort(~is_known, axis=1, kind="stable"), axis=1)
        if (is_lost := ~is_known.any(axis=1)[:, 0]).any():  # it then fails in the fit
            start[is_lost, 0] = default_start(model, p)
    if np.isfinite(known).any():
        start = np.where(
            unset | np.isnan(start), move_inside(start, low, high), given[..., None, :]
        )
    return start
