"""Nonlinear fits, against SciPy's `curve_fit` given the same Python model and the same start."""

from functools import partial

import numpy as np
from scipy import optimize, special

import lsqcore as lsq
from benchmarks.harness import Contest, Workload

SCIPY = ("scipy",)


def peak(x, height, centre, width, level):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + level


def ringing(x, height, rate, frequency, phase):
    return height * np.exp(-rate * x) * np.cos(frequency * x + phase)


def dose(x, top, half, slope, bottom):
    return bottom + (top - bottom) / (1 + (x / half) ** slope)


def line_shape(x, area, centre, width, level):
    """Untraceable, and dear: it turns a parameter into a plain number."""
    return area * special.voigt_profile(x - centre, float(width), 0.3) + level


def guarded_peak(x, height, centre, width, level):
    """Untraceable, and cheap: it branches on a parameter."""
    return peak(x, height, centre, width if width > 0 else 1e-9, level)


#: The true parameters, and the start.
CASES = {
    peak: ((3, 4.5, 1.2, 0.5), (2, 4, 1, 0)),
    ringing: ((3, 0.3, 2, 0.5), (2.5, 0.2, 1.9, 0.3)),
    dose: ((3, 4, 2.5, 0.5), (2, 3, 1.5, 0)),
    line_shape: ((9, 4.5, 1.2, 0.5), (6, 4, 1, 0)),
    guarded_peak: ((3, 4.5, 1.2, 0.5), (2, 4, 1, 0)),
}


def sample(model, *shape):
    truth, start = CASES[model]
    x = np.linspace(0.1, 10, shape[-1])
    return x, model(x, *truth) + np.random.default_rng(0).normal(0, 0.1, shape), start


def one_curve(model, n, target, **scipy_options):
    x, y, start = sample(model, n)
    return Contest(
        lambda: lsq.fit_curve(model, x, y, start).coef,
        {"scipy": lambda: optimize.curve_fit(model, x, y, start, **scipy_options)[0]},
        {SCIPY: target},
        tolerance=1e-7 if scipy_options else 1e-4,
    )


def drop_in(model, n, **options):
    x, y, start = sample(model, n)
    return Contest(
        lambda: np.vstack(lsq.optimize.curve_fit(model, x, y, start, **options)),
        {"scipy": lambda: np.vstack(optimize.curve_fit(model, x, y, start, **options))},
        {SCIPY: 3},
        tolerance=1e-4,
    )


def many_curves(model, count, n):
    x, y, start = sample(model, count, n)
    return Contest(
        lambda: lsq.fit_curve(model, x, y, start, axis=1).coef,
        {"scipy": lambda: [optimize.curve_fit(model, x, row, start)[0] for row in y]},
        {SCIPY: 25},
        tolerance=1e-4,
    )


def _workload(name, make, *arguments, **options):
    return Workload(f"curves: {name}", partial(make, *arguments, **options))


WORKLOADS = [
    *(
        _workload(f"{model.__name__}, {n:,} points", one_curve, model, n, 3 if n <= 500 else 4)
        for model in (peak, ringing, dose)
        for n in (50, 500, 100_000)
    ),
    _workload("peak, 1,000,000 points", one_curve, peak, 1_000_000, 4),
    _workload("curve_fit, 50 points", drop_in, peak, 50),
    _workload("curve_fit, 500 points", drop_in, peak, 500),
    _workload("curve_fit with bounds, 100 points", drop_in, peak, 100, bounds=(-1, 10)),
    _workload("2,000 peaks of 100 points", many_curves, peak, 2000, 100),
    _workload("2,000 dose curves of 24 points", many_curves, dose, 2000, 24),
    # SciPy needs these tolerances to reach the 7 digits that the answers are compared to.
    *(
        _workload(
            f"untraceable {model.__name__}, {n:,} points",
            *(one_curve, model, n, 1),
            ftol=1e-12,
            xtol=1e-12,
        )
        for model in (guarded_peak, line_shape)
        for n in (100, 100_000)
    ),
]
