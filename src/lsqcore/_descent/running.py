"""Runs one descent to its end, and reports it as a Fit or an error."""

import dataclasses
import math
import time
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.iterative.descent import Descent, State
from lsqcore._descent import polynomials
from lsqcore._descent.coordinates import Coordinates
from lsqcore._descent.epochs import Epochs, Rows
from lsqcore._design.models import LinearModel
from lsqcore._errors import ConvergenceError, RankWarning, warn
from lsqcore._inputs.tables import Dataset
from lsqcore._results.fit import Fit
from lsqcore._solve.centred import Centred, can_be_dense, centre, made_dense
from lsqcore._solve.factor import Factor
from lsqcore._solve.plain import noise_of
from lsqcore._solve.singular import spectrum_of
from lsqcore._solve.stopping import conclude
from lsqcore._types import Floats

MOST_STEPS = 100_000
MOST_EPOCHS = 5_000
#: The condition past which columns are decorrelated too.
_CONDITIONS = {"nesterov": 100, "plain": 30, "sgd": 3, "adam": 3}


class Settings(NamedTuple):
    method: str
    rate: float | None
    max_iter: int | None
    tol: float
    #: None for the full-batch methods.
    batch_size: int | None
    standardize: bool
    start: Floats | None
    seed: Any
    progress: bool


class Task(NamedTuple):
    table: Table
    model: LinearModel
    #: Of a polynomial whose terms, in this factor's scaling, are the problem's columns.
    factor: Factor | None


def descend(
    data: Dataset, model: LinearModel, settings: Settings, factor: Factor | None = None
) -> Fit:
    task = Task(data.table, model, factor)
    problem = centre(data.table, model) if factor is None else polynomials.as_columns(factor)
    most = settings.max_iter or (MOST_STEPS if settings.batch_size is None else MOST_EPOCHS)
    # Sparse columns cannot be decorrelated. If that proves to be needed, they are made dense.
    may_retry = problem.is_sparse and settings.standardize and settings.rate is None
    may_retry = may_retry and settings.max_iter is None and can_be_dense(problem)
    trial = most // 20 if may_retry else most
    coordinates, walker, history, state = _attempt(problem, task, settings, trial)
    if may_retry and state != State.SOLVED:
        problem = made_dense(problem)
        coordinates, walker, history, state = _attempt(problem, task, settings, most)
    if isinstance(walker, Epochs) and walker.has_blown_up:
        state = State.DIVERGED
    fit = _report(task, coordinates, walker, history, state, settings)
    if state == State.DIVERGED:
        safe = walker.safe_rate() if isinstance(walker, Epochs) else 1 / coordinates.curvature
        raise ConvergenceError(
            f"the descent diverged, because learning_rate={walker.rate:g} is too large. "
            f"learning_rate={_rounded_down(safe):.2g} is safe, and so is leaving it unset",
            fit,
        )
    hint = "" if settings.standardize else " (standardize=True needs far fewer)"
    shortfall = f"the descent did not converge in {most} iterations{hint}"
    return conclude(fit, state == State.SOLVED, settings.max_iter, settings.tol, shortfall)


def _attempt(
    problem: Centred, task: Task, settings: Settings, most: int
) -> tuple[Coordinates, Descent | Epochs, Floats, State]:
    coordinates = Coordinates(problem, settings.standardize)
    if settings.rate is None:
        coordinates.decorrelate_beyond(_CONDITIONS[settings.method])
    walker = _walker(task, coordinates, settings)
    return coordinates, walker, *_run(walker, most, settings)


def _walker(task: Task, coordinates: Coordinates, settings: Settings) -> Descent | Epochs:
    rate, is_limited = settings.rate, settings.max_iter is not None
    tol = -1 if is_limited and settings.tol == 0 else settings.tol
    descent = coordinates.descent(coordinates.point_of(settings.start), tol)
    if not math.isfinite(descent.squares):
        raise ValueError("the squared error at the start is too large for float64")
    if settings.batch_size is None:
        descent.rate = 1 / coordinates.curvature if rate is None else rate
        descent.accelerated, descent.may_slow_down = settings.method == "nesterov", rate is None
        return descent
    return Epochs(
        Rows(task.table, task.model, coordinates, task.factor or coordinates.problem.scaling),
        coordinates,
        descent,
        is_adam=settings.method == "adam",
        batch_size=settings.batch_size,
        rate=rate,
        textbook=rate is not None and is_limited,
        seed=settings.seed,
    )


def _run(walker: Descent | Epochs, most: int, settings: Settings) -> tuple[Floats, State]:
    """In stretches, so that the history grows only with the steps that are taken."""
    bar = _progress_bar(settings) if settings.progress else None
    stretch, pieces, state = 1 if settings.progress else 4096, [], State.RUNNING
    try:
        while most and state == State.RUNNING:
            piece, began = np.empty(min(stretch, most)), time.perf_counter()
            steps, state = walker.run(piece)
            pieces.append(piece[:steps])
            most -= steps
            if time.perf_counter() - began < 0.05:
                stretch *= 2
            if bar is not None:
                bar.update(steps)
    finally:
        if bar is not None:
            bar.close()
    return np.concatenate(pieces), state


def _progress_bar(settings: Settings) -> Any:
    try:
        from tqdm import tqdm
    except ImportError as error:
        message = "progress=True needs tqdm: install it, or lsqcore's 'progress' extra"
        raise ImportError(message) from error
    return tqdm(total=settings.max_iter, unit="step" if settings.batch_size is None else "epoch")


def _report(
    task: Task,
    coordinates: Coordinates,
    walker: Descent | Epochs,
    history: Floats,
    state: State,
    settings: Settings,
) -> Fit:
    problem = coordinates.problem
    rest, scale = float(problem.rest[0]), float(problem.target_scales[0])
    with np.errstate(over="ignore", invalid="ignore"):
        slopes, constant = coordinates.slopes_of(walker.point)
        history = (history + rest) * (1 / problem.scaling.weight_sum / scale / scale)
    if state == State.SOLVED:
        slopes = _settle_collinear(problem, slopes, settings)
    weighting, common_noise = noise_of(task.table)
    solution = problem.solution(
        slopes[None, None],
        np.array([[walker.squares + rest]]),
        (),
        constant,
        may_overflow=state == State.DIVERGED,
        weighting=weighting,
        common_noise=common_noise,
    )
    if task.factor is not None:
        solution = polynomials.as_polynomial(solution, task.factor, task.table, task.model)
    solution = solution.adding(
        history=history,
        n_iter=len(history),
        converged=state == State.SOLVED,
        learning_rate=float(walker.rate),
    )
    return Fit._of(task.model, solution)


def _settle_collinear(problem: Centred, slopes: Floats, settings: Settings) -> Floats:
    """Of the slopes that fit equally well, standardising would favour others than `fit` does."""
    n, p = problem.values.shape
    if p <= (n if problem.roots is None else n - problem.scaling.has_constant):
        return slopes
    warn("the columns are collinear, so other coefficients fit equally well", RankWarning)
    if problem.is_sparse or not settings.standardize or settings.start is not None:
        return slopes
    fitted = problem.matrix.residuals(np.zeros(n), -slopes)
    spectrum = spectrum_of(dataclasses.replace(problem, targets=fitted[None]))
    return slopes if spectrum.is_damped else spectrum.slopes(np.zeros((1, 1)))[0, 0]


def _rounded_down(value: float) -> float:
    if not 0 < value < math.inf:
        return value
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.floor(value / unit) * unit
