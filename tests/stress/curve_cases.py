"""Trials of nonlinear fits. The reference is Gauss-Newton from the truth, with complex steps."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
from scipy import optimize
from stress.inputs import disguise, draw_problem, draw_rows, draw_unit, spoil
from stress.misuse_cases import JUNK, NOT_OURS, draw_junk
from stress.reference import solve
from stress.trial import assert_near

import lsqcore as lsq
from lsqcore import models

#: Parameters for x in (0, 4), and the powers of x's unit and of y's in each.
TRUTHS = {
    models.gaussian: ((3, 2, 0.5, 1), (0, 1, 1, 0), (1, 0, 0, 1)),
    models.lorentzian: ((3, 2, 0.4, 1), (0, 1, 1, 0), (1, 0, 0, 1)),
    models.exponential: ((3, -1, 1), (0, -1, 0), (1, 0, 1)),
    models.logistic: ((3, 2, 4, 1), (0, 1, -1, 0), (1, 0, 0, 1)),
    models.michaelis_menten: ((3, 1), (0, 1), (1, 0)),
    models.sine: ((3, 0.4, 0.5, 1), (0, -1, 0, 0), (1, 0, 0, 1)),
    models.power_law: ((3, 0.5, 1), (0, 0, 0), (1, 0, 1)),
}
UNARY = [np.sin, np.tanh, np.arctan, np.square, np.negative, np.arcsinh, np.cos]
UNARY += [lambda a: np.exp(-(a**2)), lambda a: np.log1p(a * a), lambda a: (1 + a * a) ** 0.5]
UNARY += [lambda a: 1 / (1 + a * a), lambda a: a**3, lambda a: 2.0**-a, np.cumsum, np.flip]
BINARY = [np.add, np.subtract, np.multiply, lambda a, b: a / (1 + b * b)]


def slopes_of(model, x, params):
    steps = params + 1e-30j * np.eye(len(params))
    return (
        np.transpose([np.broadcast_to(model(x, *step).imag, x.shape[-1]) for step in steps]) * 1e30
    )


def nearest_minimum(model, x, y, weights, params):
    """The parameters and the problem linearised there, or None unless that is plain to see."""
    for _ in range(60):
        slopes = slopes_of(model, x, params)
        if not np.isfinite(slopes).all():
            break
        step = solve(slopes, y - model(x, *params), weights)
        if not (step.cond < 1e3 and step.nobs > len(params) and np.abs(step.coef).max() < 1):
            break
        params = params + step.coef
        if np.abs(step.coef).max() < 1e-11:
            return params, step
    return None


def assert_minimum(coef, stderr, minimum, is_absolute):
    params, step = minimum
    noise = np.sqrt(step.rss / (step.nobs - len(params)))
    assert_near(coef, params, 1e-6 * np.abs(params).max() + 1e-3 * noise * step.spread, "coef")
    errors = step.spread * (1 if is_absolute else noise)
    assert_near(stderr, errors, 1e-3 * errors, "stderr")


def untraceable(model):
    return lambda x, *params: model(x, *np.array(params, float))


def draw_truth(trial, *count):
    model = trial.pick(*TRUTHS)
    truth, *powers = map(np.array, TRUTHS[model])
    truth = truth * trial.rng.uniform(0.8, 1.2, (*count, len(truth)))
    truth[..., 0] *= 1 if model is models.sine else trial.pick(1, -1)
    return model, truth, powers


def draw_curve(trial, reach):
    """A model, its problem, the minimum, and the units that the library has its parameters in."""
    (model, truth, powers), n = draw_truth(trial), draw_rows(trial, 40)
    x, noise = trial.rng.permutation(n) * (4 / n) + 0.01, trial.pick(1e-6, 0.01, 0.1)
    y = model(x, *truth) + trial.rng.normal(0, noise, n)
    reach *= model is not models.power_law
    problem = draw_problem(trial, n, 1, reach, lambda _: x[:, None], lambda _: y)
    X, y, weights = problem.rows
    minimum = nearest_minimum(model, X[:, 0], y, weights, truth) if len(y) >= 20 else None
    units = problem.x_unit ** powers[0] * problem.y_unit ** powers[1]
    has_derivatives = (np.abs(np.log10(problem.y_unit / units)) < 300).all()  # within float64
    return model, problem, minimum if has_derivatives else None, units


def as_vector(given):
    if isinstance(given, pd.DataFrame | pl.DataFrame):
        return given["c0"]
    return given if np.ndim(given) == 1 else np.asanyarray(given)[:, 0]


def one_curve(trial):
    model, problem, minimum, units = draw_curve(trial, 990)
    if minimum is None:
        return
    (x, y), options, params = problem.given, problem.options, minimum[0]
    start = params * trial.rng.uniform(0.95, 1.05, len(params)) * units
    if trial.chance(0.3):
        options["bounds"] = (params - 2) * units, (params + 2) * units
    given = trial.pick(model, untraceable(model))
    fit = trial.call(lsq.fit_curve, given, as_vector(x), y, disguise(trial, start), **options)
    assert (fit.nobs, fit.converged, trial.warned) == (problem.used.sum(), True, set())
    assert_minimum(fit.coef / units, fit.stderr / units, minimum, "sigma" in options)
    fit = pickle.loads(pickle.dumps(fit)) if given is model else fit
    new = np.linspace(0.1, 4, 5)
    low, high = trial.call(fit.interval, disguise(trial, new * problem.x_unit))
    assert_near(
        low / 2 + high / 2, model(new, *params) * problem.y_unit, 1e-3 * problem.y_unit, "band"
    )


def own_start(trial):
    model, problem, minimum, units = draw_curve(trial, 990)
    if minimum is not None:
        x, y = problem.given
        fit = trial.call(lsq.fit_curve, model, as_vector(x), y, **problem.options)
        assert_minimum(fit.coef / units, fit.stderr / units, minimum, "sigma" in problem.options)


def image(trial):
    """A bell over two predictors, in each form that x may take."""
    shape = trial.between(12, 40), trial.between(12, 40)
    grid = np.linspace(0, 4, shape[1]), np.linspace(0, 4, shape[0])[:, None]
    truth = np.array([trial.pick(3, -3), 2, 2, 0.5, 0.6, 1]) * trial.rng.uniform(0.7, 1.3, 6)
    z = models.gaussian2d(grid, *truth) + trial.rng.normal(0, 0.05, shape)
    xy, gaps = np.reshape(np.broadcast_arrays(*grid), (2, -1)), trial.rng.random(shape) < 0.1
    used = ~gaps.ravel()
    minimum = nearest_minimum(models.gaussian2d, xy[:, used], z[~gaps], np.ones(used.sum()), truth)
    model, x, start = trial.pick(
        (models.gaussian2d, trial.pick(grid, tuple(xy), xy, xy.reshape(2, *shape)), None),
        (lambda x, *p: models.gaussian2d(x.T, *p), xy.T, truth),
        (
            lambda x, *p: models.gaussian2d((x.u, x["v"]), *p),
            trial.pick(dict, pd.DataFrame, pl.DataFrame)({"v": xy[1], "u": xy[0]}),
            truth,
        ),
    )
    if x is not grid and np.ndim(x) < 3:
        z, gaps = z.ravel(), gaps.ravel()
    fit = trial.call(lsq.fit_curve, model, x, disguise(trial, z, gaps), start)
    assert_minimum(fit.coef, fit.stderr, minimum, False)
    assert_near(trial.call(fit, x), z, 0.4, "values")


def on_dates(trial):
    """Times far from their origin, where the terms of a model cancel."""
    n, step = trial.between(40, 300), int(10 ** trial.rng.uniform(0, 6))
    since, wave = np.linspace(0, 1, n), np.sin(np.arange(n))
    y = 3 * since + wave + trial.rng.normal(0, 0.05, n)
    times = np.datetime64("2024-01-01", "s") + step * np.arange(n)

    def model(x, a, b, c):
        return a * x + b + c * wave

    given = trial.pick(np.array, pd.Series, pd.DatetimeIndex)(times)
    fit = trial.call(lsq.fit_curve, trial.pick(model, untraceable(model)), given, y, (0, 0, 1))
    params, expected = nearest_minimum(model, since, y, np.ones(n), np.array([3.0, 0, 1]))
    units, errors = [step * (n - 1), 1], expected.spread * np.sqrt(expected.rss / (n - 3))
    assert_near(fit.coef[::2] * units, params[::2], 0.01 * errors[::2], "coef")
    assert_near(fit.stderr[::2] * units, errors[::2], 0.01 * errors[::2], "stderr")
    low, high = trial.call(fit.interval, given)
    band = lsq.fit(np.c_[since, wave], y).interval(np.c_[since, wave])
    assert_near([low, high], band, 0.02 * (band[1] - band[0]), "band")


def many_curves(trial):
    count, n, rng = trial.pick(1, 3, 9, 33), trial.between(40, 140), trial.rng
    (model, truths, (_, powers)), x = draw_truth(trial, count), np.linspace(0.01, 4, n)
    Y = model(x, *truths.T[..., None]) + rng.normal(0, 0.05, (count, n))
    gaps, units = rng.random(Y.shape) < trial.pick(0, 0.2), draw_unit(trial, 900, (count, 1))
    gaps[0] |= trial.chance(0.2)
    w, axis = rng.uniform(1, 5, trial.pick((1, n), (count, n))), trial.pick(0, -1)
    given, mask, weights = (np.moveaxis(a, 1, axis) for a in (Y * units, gaps, w))
    start, options = trial.pick(None, truths * units**powers), {"weights": weights, "axis": axis}
    function = model if start is None else trial.pick(model, untraceable(model))
    fits = trial.call(lsq.fit_curve, function, x, disguise(trial, given, mask), start, **options)
    for i in rng.integers(count, size=3):
        used, unit = ~gaps[i], units[i] ** powers
        if not used.any():
            assert fits.status[i] == lsq.Status.TOO_FEW_ROWS
        elif minimum := nearest_minimum(model, x[used], Y[i, used], w[i % len(w), used], truths[i]):
            assert_minimum(fits.coef[i] / unit, fits[i].stderr / unit, minimum, False)


def draw_formula(trial, depth):
    """A smooth function of x and two parameters."""
    if depth == 0:
        return trial.pick(lambda x, a, b: x, lambda x, a, b: a * x, lambda x, a, b: x - b)
    left, right = draw_formula(trial, depth - 1), draw_formula(trial, trial.between(0, depth - 1))
    unary, binary = trial.pick(*UNARY), trial.pick(*BINARY)
    return trial.pick(
        lambda *p: unary(left(*p)),
        lambda *p: binary(left(*p), right(*p)),
        lambda *p: np.where(p[0] < 0.2, left(*p), right(*p)),
    )


def any_formula(trial):
    formula, n = draw_formula(trial, trial.between(1, 4)), draw_rows(trial, 12)
    x, truth = trial.rng.uniform(-1, 1, n), trial.rng.uniform(0.5, 1, 3)

    def model(x, a, b, c):
        return c * formula(x, a, b) + a * x + b * x**2

    y = model(x, *truth) + trial.rng.normal(0, 1e-3, n)
    minimum = nearest_minimum(model, x, y, np.ones(n), truth)
    if minimum and np.abs(y).max() < 1e3:
        fit = trial.call(lsq.fit_curve, model, x, y, truth)
        assert_minimum(fit.coef, fit.stderr, minimum, False)


def outliers(trial):
    (model, truth, _), x = draw_truth(trial), np.linspace(0.01, 4, trial.between(100, 400))
    clean = model(x, *truth)
    y = clean + trial.rng.normal(0, 0.01, len(x))
    run = 1 if model in (models.gaussian, models.lorentzian) else 4  # a run is a narrow peak
    y[trial.rng.integers(len(x) - 4) + np.arange(run)] += 10 ** trial.rng.uniform(
        0, trial.pick(2, 200)
    )
    unit, loss = float(draw_unit(trial, 300)), trial.pick("huber", "tukey")
    fit = trial.call(lsq.fit_curve, model, x, y * unit, loss=loss)
    assert_near(fit(x) / unit, clean, 0.05, "values")


def like_scipy(trial):
    (model, truth, _), n = draw_truth(trial), trial.between(30, 90)
    x = np.linspace(0.01, 4, n)
    y, spread = model(x, *truth) + trial.rng.normal(0, 0.02, n), trial.rng.uniform(1, 2, n)
    options = {"sigma": trial.pick(None, spread, np.diag(spread) + 0.1)}
    options |= {"absolute_sigma": trial.chance(0.5), "xtol": 1e-14, "ftol": 1e-14}
    options |= trial.pick(
        {},
        {"bounds": (truth - 1, truth + 1), "method": trial.pick(None, "dogbox")},
        {"loss": trial.pick("soft_l1", "huber", "cauchy"), "f_scale": 0.05, "method": "trf"},
        {"jac": lambda x, *params: slopes_of(model, x, np.array(params))},
    )
    if trial.chance(0.3):
        y[trial.rng.integers(n)], options["nan_policy"] = np.nan, "omit"
    given = disguise(trial, x, frames=False), disguise(trial, y)
    own = trial.pick({}, {"full_output": True}, {"check_finite": False})
    popt, pcov, *_ = trial.call(lsq.optimize.curve_fit, model, *given, truth, **options, **own)
    params, covariance = optimize.curve_fit(model, x, y, truth, **options)
    errors = np.sqrt(np.diag(covariance))
    assert_near(popt, params, 1e-3 * errors, "popt")
    assert_near(pcov, covariance, 1e-3 * np.outer(errors, errors), "pcov")


def draw_plain_call(trial):
    (model, truth, _), x = draw_truth(trial), np.linspace(0.01, 4, draw_rows(trial, 24))
    y = model(x, *truth) + trial.rng.normal(0, 0.05, len(x))
    return trial.pick(model, model, untraceable(model)), {"x": x, "y": y}, truth


def misused_curve(trial):
    model, data, start = draw_plain_call(trial)
    if trial.chance(0.3):
        data |= trial.pick({}, {trial.pick("weights", "sigma"): np.ones(len(data["x"]))})
        trial.refuses(lsq.fit_curve, model, **spoil(trial, data), start=trial.pick(start, None))
        return
    name = trial.pick(*sorted(inspect.signature(lsq.fit_curve).parameters.keys() - NOT_OURS))
    junk = draw_junk(trial, name)
    if name in ("model", "jac"):
        result = trial.pick(*JUNK)
        junk = {name: trial.pick(lambda *_: result, None if callable(result) else result)}
    elif name == "start":  # the model itself would refuse a start of the wrong length
        junk = {name: [*start[1:], junk[name]]}
    fit = trial.attempt(lsq.fit_curve, **{"model": model, "start": start} | data | junk)
    if not isinstance(fit, Exception):
        assert np.isfinite(fit.coef).all() or fit.status.any(), junk
        trial.call(lambda: str(fit.summary()))
        trial.attempt(trial.pick(fit, fit.interval), trial.pick(*JUNK))


def misused_drop_in(trial):
    model, data, start = draw_plain_call(trial)
    names = "ydata", "sigma", "bounds", "method", "nan_policy", "maxfev", "xtol", "loss", "f_scale"
    arguments = {"xdata": data["x"], "ydata": data["y"], "p0": start, "loss": "soft_l1"}
    junk = draw_junk(trial, name := trial.pick(*names))
    if not (name == "loss" and callable(junk[name])) and np.ndim(junk[name]) == 0:
        found = trial.attempt(lsq.optimize.curve_fit, model, **arguments | junk)
        assert isinstance(found, Exception) or np.isfinite(found[0]).all(), junk


def wild_curve(trial):
    """Values of any size: a clear error, or a fit that is no worse than its start."""
    model, data, start = draw_plain_call(trial)
    values = trial.pick(start, *data.values())
    chosen = trial.rng.random(values.shape) < trial.pick(0.05, 0.5, 1)
    values[chosen] *= 10 ** trial.rng.uniform(-300, 300, trial.pick((), chosen.sum()))
    given = trial.pick(start, None) if model in TRUTHS else start
    fit = trial.attempt(lsq.fit_curve, model, **data, start=given)
    if not isinstance(fit, Exception):
        before, after = (
            np.hypot.reduce(data["y"] - model(data["x"], *p)) for p in (start, fit.coef)
        )
        assert np.isfinite(fit.coef).all()
        assert given is None or after <= before * (1 + 1e-9)
        trial.call(lambda: str(fit.summary()))


CASES = [one_curve, own_start, image, on_dates, many_curves, any_formula, outliers, like_scipy]
CASES += [misused_curve, misused_drop_in, wild_curve]
