"""Trials of `smooth`."""

import numpy as np
from scipy.interpolate import make_smoothing_spline
from stress.inputs import disguise, draw_problem, draw_rows, draw_unit
from stress.studies import degenerate
from stress.trial import assert_near
from stress.uses import use

import lsqcore as lsq


def exact_spline(trial):
    n = trial.between(12, 300)
    x = (trial.rng.permutation(n) + trial.rng.uniform(0, 0.5, n))[:, None] / 8
    problem, alpha = draw_problem(trial, n, 1, 0, lambda _: x), 10 ** trial.rng.uniform(-3, 3)
    X, y, w = problem.rows
    if len(y) > 5:
        x, order = X[:, 0], np.argsort(X[:, 0])
        found = trial.call(lsq.smooth, *problem.given, alpha=alpha, knots=x, **problem.options)
        expected = make_smoothing_spline(x[order], y[order], w[order], alpha)(x)
        assert_near(trial.call(found, disguise(trial, x)), expected, 1e-6 * abs(y).max(), "values")


def any_smoother(trial):
    """Its values do not depend on the units of x and y."""
    n, rng = min(draw_rows(trial), 3000), trial.rng
    X = trial.pick(rng.normal(size=n), np.arange(n) / n, np.exp(5 * rng.normal(size=n)))[:, None]
    y = np.sin(3 * X[:, 0]) + trial.pick(0, 0.1, 9) * rng.standard_t(3, n)
    if trial.chance(0.3):
        degenerate(trial, X, y)
    if trial.chance(0.3):
        y = y[:, None] + rng.normal(size=(n, trial.pick(1, 3, 17))) * trial.pick(0, 0.1)
    y[rng.random(y.shape) < trial.pick(0, 0, 0.2)] = np.nan
    options = {"missing": "drop", "order": trial.between(1, 3)}
    options |= trial.pick({}, {"knots": trial.pick(2, 3, 9, n, 5 * n)})
    options |= trial.pick({}, {"alpha": 10.0 ** trial.pick(0, 0, -3, -30, 30, -300, 300)})
    options |= trial.pick(
        {}, {"loss": trial.pick("squared", "huber", "tukey")}, {"asymmetry": 0.02}
    )
    options |= trial.pick({}, {"weights": disguise(trial, rng.integers(0, 5, n) * 1.0)})
    x, given = disguise(trial, X[:, 0]), disguise(trial, y)
    found = trial.attempt(lsq.smooth, x, given, **options)
    if isinstance(found, Exception):
        return
    assert (np.isfinite(found.coef).all(axis=-1) | (found.status != 0)).all(), options
    use(trial, found, (x,), given)
    if "alpha" not in options:
        of_x, of_y = draw_unit(trial, 100), draw_unit(trial, 400)
        other = trial.call(lsq.smooth, X * of_x, y * of_y, **options)
        values = found(X[:, 0])
        assert_near(other(X[:, 0] * of_x) / of_y, values, 1e-4 * (1 + abs(values)), f"{options}")


CASES = [exact_spline, any_smoother]
