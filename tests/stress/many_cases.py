"""Trials of many fits at once: each member against the reference for its own rows."""

import pickle

import dask.array
import numpy as np
from stress.inputs import disguise, draw_problem, draw_rows, draw_unit, draw_values
from stress.reference import assert_coef, assert_fit, solve, with_constant

import lsqcore as lsq


def assert_members(trial, fits, problem, intercept, rows_of):
    for member in trial.rng.integers(fits.shape[0], size=5):
        rows = np.arange(len(problem.y))[rows_of(member)]
        rows = rows[problem.used[rows]]
        terms = with_constant(problem.X[rows], intercept)
        expected = solve(terms, problem.y[rows], problem.weights[rows])
        if len(rows) < terms.shape[1]:
            assert fits.status[member] != lsq.Status.OK
            assert np.isnan(fits.coef[member]).all()
        elif expected.is_clear:
            assert fits.status[member] == lsq.Status.OK
            units = np.r_[[1.0] * intercept, problem.x_unit]
            assert_fit(trial.call(fits.__getitem__, member), expected, problem, units)


def draw_many(trial, n):
    problem = draw_problem(trial, n, trial.pick(1, 2, 3, trial.between(1, 20)))
    problem.options["intercept"] = trial.chance(0.75)
    return problem, problem.options["intercept"]


def fit_groups(trial):
    problem, intercept = draw_many(trial, draw_rows(trial, 8))
    codes = trial.rng.integers(trial.pick(1, 3, 17), size=len(problem.y))
    codes = np.sort(codes) if trial.chance(0.3) else codes
    names = np.array([f"group {code:02}" for code in codes])
    labels = trial.pick(disguise(trial, codes * 1.0), codes * 10**15 - 7, names, names.tolist())
    if problem.used.any():
        fits = trial.call(lsq.fit_groups, *problem.given, labels, **problem.options)
        assert_members(trial, fits, problem, intercept, lambda i: codes == np.unique(codes)[i])


def fit_rolling(trial):
    problem, intercept = draw_many(trial, n := draw_rows(trial, 8))
    window = trial.pick(None, trial.between(1, 40), trial.between(1, n + 2))
    if problem.used.any():
        fits = trial.call(lsq.fit_rolling, *problem.given, window, min_rows=1, **problem.options)
        span = window or n
        assert_members(
            trial, fits, problem, intercept, lambda i: slice(max(0, i + 1 - span), i + 1)
        )


def fit_stack(trial):
    count, n = trial.pick(1, 3, 9, 33), trial.between(1, 70)
    problem, intercept = draw_many(trial, count * n)

    def stacked(value, *columns):
        return np.asanyarray(value).reshape(count, n, *columns)

    X, y = stacked(problem.given[0], -1), stacked(problem.given[1])
    noise = {k: stacked(v) for k, v in problem.options.items() if k in ("weights", "sigma")}
    if problem.used.any():
        fits = trial.call(lsq.fit_stack, X, y, **problem.options | noise)
        assert_members(trial, fits, problem, intercept, lambda i: slice(i * n, (i + 1) * n))


def series(trial):
    n, count, p = min(draw_rows(trial, 2), 2000), trial.pick(1, 2, 7, 17, 70), trial.between(1, 4)
    X, Y = draw_values(trial, (n, p)), draw_values(trial, (n, count))
    gaps, units = trial.rng.random(Y.shape) < trial.pick(0, 0.01, 0.4), draw_unit(trial, 990, count)
    w = trial.pick(np.ones((n, 1)), trial.rng.uniform(1, 5, (n, trial.pick(1, count))))
    axis, is_masked = trial.pick(0, -1), trial.chance(0.5)
    given, mask, weights = (
        np.moveaxis(a, 0, axis) for a in (np.where(gaps, np.nan, Y * units), gaps, w)
    )
    options = {"axis": axis, "missing": "raise" if is_masked else "drop"}
    options |= {} if (w == 1).all() else {"weights": weights}
    given, terms = disguise(trial, given, mask if is_masked else None), with_constant(X, True)
    if is_curve := trial.chance(0.5):
        terms = X[:, :1] ** np.arange(p + 1)
    if not solve(terms, Y[:, 0], np.ones(n)).is_clear or gaps.all():
        return
    call = (lsq.polyfit, X[:, 0], given, p) if is_curve else (lsq.fit, X, given)
    fits = trial.call(*call, **options)
    for member in trial.rng.integers(count, size=5):
        rows, own = ~gaps[:, member], np.broadcast_to(w, Y.shape)[:, member]
        expected = solve(terms[rows], Y[rows, member], own[rows])
        if expected.is_clear:
            assert_coef(fits.coef[member] / units[member], expected)
        elif rows.sum() <= p:
            assert fits.status[member] != lsq.Status.OK


def accumulator(trial):
    """Chunks of any size, shared between two accumulators, give the fit of all the rows."""
    problem, intercept = draw_many(trial, n := draw_rows(trial, 8))
    X, y, w = problem.rows
    expected = solve(with_constant(X, intercept), y, w)
    if not expected.is_clear:
        return
    parts, options = [lsq.Accumulator(intercept=intercept) for _ in range(2)], problem.options
    for rows in np.split(np.arange(n), np.sort(trial.rng.integers(n, size=trial.between(0, 5)))):
        chunk = [np.asanyarray(values)[rows] for values in problem.given]
        noise = {k: np.asanyarray(options[k])[rows] for k in options.keys() & {"weights", "sigma"}}
        trial.call(trial.pick(*parts).update, *chunk, missing="drop", **noise)
    total = trial.call(parts[0].merge, pickle.loads(pickle.dumps(parts[1])))
    assert_fit(trial.call(total.fit), expected, problem, np.r_[[1.0] * intercept, problem.x_unit])


def dask_arrays(trial):
    problem, intercept = draw_many(trial, n := draw_rows(trial, 8))
    X, y, w = problem.rows
    expected, given = solve(with_constant(X, intercept), y, w), map(np.asanyarray, problem.given)
    X, y = (a.astype(float) if a.dtype == object else a for a in given)
    if expected.is_clear:
        X = dask.array.from_array(X, trial.between(n // 3 + 1, n), name=False)
        y = trial.pick(y, dask.array.from_array(y, n // 2, name=False))
        with dask.config.set(scheduler="synchronous"):
            found = trial.call(lsq.fit, X, y, **problem.options)
        assert_fit(found, expected, problem, np.r_[[1.0] * intercept, problem.x_unit])


CASES = [fit_groups, fit_rolling, fit_stack, series, accumulator, dask_arrays]
