"""Nonlinear fits, where SciPy gets the same Python model and the same start."""

import numpy as np
from scipy import optimize

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep.draw import Draw, contest
from benchmarks.workloads.curves import CASES, sample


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


DRAWS = [fit_curve, many_curves]
