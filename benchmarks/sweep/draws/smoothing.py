"""Smoothers, beside SciPy and pybaselines."""

import numpy as np
from scipy.interpolate import make_smoothing_spline

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep.draw import Draw, contest, floats


def of_a_signal(draw: Draw) -> Contest:
    n, count = draw.shape(100, effort=30, rows=50, spare=0)
    x = np.arange(n) + draw.values.uniform(0, 0.5, n)
    period = draw.choose(50, 500, note="period {}")
    (Y,) = draw.held(np.sin(6 * x / period)[:, None] + 0.1 * draw.normal(n, count), frames=False)
    weights = draw.values.uniform(0.5, 2, n) if draw.sometimes("weights") else None
    options = {"alpha": (period / 25) ** 4, "order": 2, "weights": weights}
    options["knots"] = x if draw.sometimes("a knot at each point") else None
    peers = {"SciPy": lambda: make_smoothing_spline(x, Y, weights, options["alpha"])(x)}
    return contest(lambda: lsq.smooth(x, Y, **options)(x), peers, 0.01)


def with_a_chosen_penalty(draw: Draw) -> Contest:
    n, _ = draw.shape(1, effort=3000, rows=200)
    x = np.linspace(0, n / 10, n)
    (y,) = draw.held(np.sin(x) + 0.05 * draw.normal(n))
    peers = {"SciPy": lambda: make_smoothing_spline(x, floats(y))(x)}
    return contest(lambda: lsq.smooth(x, y)(x), peers, 0.15)


def of_a_spectrum(draw: Draw) -> Contest:
    from pybaselines import Baseline

    n, _ = draw.shape(1, effort=100, rows=1000)
    x, alpha = np.arange(float(n)), min(1e-7 * n**4, 1e10)
    peaks = np.exp(-(((x[:, None] % 1000 - [200, 500, 650]) / 4) ** 2) / 2) @ [3, 8, 5]
    (y,) = draw.held(10 * np.exp(-3 * x / n) + peaks + 0.05 * draw.normal(n))
    peers = {"pybaselines": lambda: Baseline(x).arpls(floats(y), lam=alpha)[0]}
    return contest(lambda: lsq.smooth(x, y, alpha=alpha, asymmetry=0.02)(x), peers, 0.01)


DRAWS = [of_a_signal, with_a_chosen_penalty, of_a_spectrum]
