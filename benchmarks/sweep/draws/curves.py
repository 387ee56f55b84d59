"""Nonlinear fits, where SciPy gets the same Python model and the same start."""

import numpy as np
from scipy import optimize

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep.draw import Draw, contest
from benchmarks.workloads import residuals
from benchmarks.workloads.curves import CASES, peak, sample


def fit_curve(draw: Draw) -> Contest:
    n, _ = draw.shape(1, effort=50, rows=30)
    model = draw.choose(*CASES, note="{.__name__}")
    x, y, start = sample(model, n)
    (x, y), start = draw.held(x, y), np.array(start, float)  # Polars refuses NumPy's integers
    sigma = draw.values.uniform(0.5, 2, n) if draw.sometimes("sigma") else None
    peers = {"curve_fit": lambda: optimize.curve_fit(model, x, y, start, sigma)[0]}
    if draw.sometimes("SciPy's signature"):
        return contest(lambda: lsq.optimize.curve_fit(model, x, y, start, sigma)[0], peers, 1e-3)
    return contest(lambda: lsq.fit_curve(model, x, y, start, sigma=sigma).coef, peers, 1e-3)


def many_curves(draw: Draw) -> Contest:
    count, n = draw.shape(300, effort=1000, spare=0)
    model = draw.choose(*CASES, note="40 more points, {.__name__}")
    x, y, start = sample(model, count, n + 40)
    (y,) = draw.held(y, frames=False)
    return contest(
        lambda: lsq.fit_curve(model, x, y, start, axis=1).coef,
        {"curve_fit": lambda: np.array([optimize.curve_fit(model, x, row, start)[0] for row in y])},
        1e-3,
    )


def named_parameters(draw: Draw) -> Contest:
    n, _ = draw.shape(1, effort=50, rows=30)
    x, y, (*start, level) = sample(peak, n)
    trace = not draw.sometimes("untraced")
    return contest(
        lambda: lsq.fit_curve(peak, x, y, start, fixed={"level": level}, trace=trace).coef[:3],
        {"curve_fit": lambda: optimize.curve_fit(lambda x, *p: peak(x, *p, level), x, y, start)[0]},
        1e-3,
    )


def own_points(draw: Draw) -> Contest:
    count, n = draw.shape(300, effort=1000, spare=0)
    x = draw.values.uniform(0, 10, (count + 1, n + 40))
    truth, start = CASES[peak]
    y = peak(x, *truth) + 0.1 * draw.normal(*x.shape)
    return contest(
        lambda: lsq.fit_curve(peak, x, y, start, axis=1).coef,
        {
            "curve_fit": lambda: [
                optimize.curve_fit(peak, *row, start)[0] for row in zip(x, y, strict=True)
            ]
        },
        1e-3,
    )


def global_fit(draw: Draw) -> Contest:
    count, n = draw.shape(300, effort=1000, spare=0)
    t, y = residuals.decays(count + 1, n + 10)
    return contest(
        lambda: lsq.fit_curve(residuals.decay, t, y, (1, 1, 0), shared=["rate"], axis=1).coef,
        residuals.shared_rate(count + 1, n + 10).peers,
        1e-3,
    )


def any_residuals(draw: Draw) -> Contest:
    misfit, start = residuals.circle_misfit(draw.shape(1, effort=50, rows=30)[0]), np.ones(3)
    peers = {"least_squares": lambda: optimize.least_squares(misfit, start, method="lm").x}
    if draw.sometimes("SciPy's signature", 0.5):
        return contest(lambda: lsq.optimize.least_squares(misfit, start).x, peers, 1e-3)
    return contest(lambda: lsq.fit_residuals(misfit, start).coef, peers, 1e-3)


def experiments(draw: Draw) -> Contest:
    kinds = residuals.complex_curve, residuals.voigt_peak, residuals.bundle_adjustment
    make = draw.choose(*kinds, note="{.__name__}")
    return make(200 + draw.shape(1, effort=5000 if make is kinds[2] else 200, rows=30)[0])


DRAWS = [
    fit_curve,
    many_curves,
    named_parameters,
    own_points,
    global_fit,
    any_residuals,
    experiments,
]
