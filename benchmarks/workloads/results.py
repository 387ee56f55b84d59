"""Diagnostics, profiles and smoothing, beside statsmodels, lmfit, SciPy and two specialists."""

from functools import partial

import numpy as np

import lsqcore as lsq
from benchmarks.harness import Contest, Workload


def diagnostics(n: int, p: int) -> Contest:
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    y = X @ rng.normal(size=p) + rng.normal(size=n)

    def ours() -> list[np.ndarray]:
        found = lsq.fit(X, y).diagnostics(X, y)
        return [found.leverage, found.cooks_distance]

    def peer() -> list[np.ndarray]:
        found = sm.OLS(y, sm.add_constant(X)).fit().get_influence()
        return [found.hat_matrix_diag, found.cooks_distance[0]]

    return Contest(ours, {"statsmodels": peer}, {("statsmodels",): 10})


def decay(x: np.ndarray, height: float, rate: float, level: float) -> np.ndarray:
    return height * np.exp(-rate * x) + level


def profile(n: int, target: float = 20) -> Contest:
    import lmfit

    x = np.linspace(0, 5, n)
    y = decay(x, 3, 0.8, 1) + 0.2 * np.random.default_rng(0).normal(size=n)
    fit = lsq.fit_curve(decay, x, y, [1, 1, 0])
    start = lmfit.create_params(height=1, rate=1, level=0)
    minimizer = lmfit.Minimizer(lambda p: decay(x, **p.valuesdict()) - y, start)
    result = minimizer.minimize()

    def peer() -> list[list[float]]:
        found = lmfit.conf_interval(minimizer, result, sigmas=[0.95])
        return [[found[name][0][1], found[name][-1][1]] for name in fit.names]

    return Contest(lambda: fit.profile(x, y), {"lmfit": peer}, {("lmfit",): target}, 1e-3)


def chosen_penalty(n: int) -> Contest:
    from scipy.interpolate import make_smoothing_spline

    x = np.linspace(0, 100, n)
    y = np.sin(x / 8) + 0.1 * np.random.default_rng(0).normal(size=n)
    peers = {"make_smoothing_spline": lambda: make_smoothing_spline(x, y)(x)}
    return Contest(lambda: lsq.smooth(x, y)(x), peers, {tuple(peers): 50}, 0.1)


def given_penalty(count: int, n: int, gaps: float = 0) -> Contest:
    from whitsmooth_rust import whittaker_solve_f64

    x = np.arange(float(n))
    Y = np.sin(x / 10) + 0.1 * np.random.default_rng(0).normal(size=(count, n))
    Y[:, 3:-3][np.random.default_rng(1).random((count, n - 6)) < gaps] = np.nan
    options = {"alpha": 100, "axis": 1, "missing": "drop" if gaps else "raise"}
    peers = {"whitsmooth-rust": lambda: whittaker_solve_f64(x, Y, lam=4 * 100.0, d=2)}
    return Contest(lambda: lsq.smooth(x, Y, **options)(x), peers, {tuple(peers): 2}, 0.01)


def baseline(n: int) -> Contest:
    from pybaselines import Baseline

    rng, x = np.random.default_rng(0), np.arange(float(n))
    peaks = np.exp(-(((x[:, None] / n - rng.uniform(0.05, 0.95, 10)) / 0.004) ** 2) / 2)
    y = 10 * np.exp(-3 * x / n) + peaks @ rng.uniform(2, 10, 10) + 0.05 * rng.normal(size=n)
    alpha, fitter = 1e-7 * n**4, Baseline(x)
    peers = {"pybaselines": lambda: fitter.arpls(y, lam=alpha)[0]}
    return Contest(
        lambda: lsq.smooth(x, y, alpha=alpha, asymmetry=0.02)(x), peers, {tuple(peers): 5}, 1e-3
    )


WORKLOADS = [
    Workload("fit and diagnostics, 100,000 × 20", partial(diagnostics, 100_000, 20)),
    Workload("profile, 50 points", partial(profile, 50)),
    Workload("smooth, chosen penalty, 1,000 points", partial(chosen_penalty, 1000)),
    Workload("smooth, given penalty, 10,000 series of 200", partial(given_penalty, 10_000, 200)),
    Workload("smooth, the same with 10% gaps", partial(given_penalty, 10_000, 200, 0.1)),
    Workload("smooth, baseline, 10,000 points", partial(baseline, 10_000)),
]
