"""Residual problems, global fits and spectra, where peers get the same function and start."""

from functools import partial

import numpy as np
from scipy import optimize, sparse
from scipy.spatial.transform import Rotation

import lsqcore as lsq
from benchmarks.harness import Contest, Workload
from lsqcore import models


def circle_misfit(n):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 5, n)
    x, y = [[1], [2]] + 3 * np.array([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.05, (2, n))
    return lambda p: np.hypot(x - p[0], y - p[1]) - p[2]


def circle(n, target):
    misfit, start = circle_misfit(n), np.array([0.0, 0, 1])
    return Contest(
        lambda: lsq.optimize.least_squares(misfit, start).x,
        {
            "scipy": lambda: optimize.least_squares(misfit, start).x,
            "scipy lm": lambda: optimize.least_squares(misfit, start, method="lm").x,
        },
        {("scipy",): target, ("scipy lm",): 2},
        tolerance=1e-5,
    )


def decay(t, height, rate, level):
    return height * np.exp(-rate * t) + level


def decays(count, n):
    rng, t = np.random.default_rng(0), np.linspace(0, 5, n)
    y = decay(t, rng.uniform(1, 3, (count, 1)), 0.8, rng.uniform(-1, 1, (count, 1)))
    return t, y + rng.normal(0, 0.05, y.shape)


def shared_rate(count, n=50):
    t, y = decays(count, n)
    own = sparse.kron(sparse.eye_array(count), np.ones((n, 1)))
    pattern = sparse.hstack([np.ones((count * n, 1)), own, own], "csr")
    start = np.append(np.ones(1 + count), np.zeros(count))

    def misfit(p):
        return (decay(t, p[1 : 1 + count, None], p[0], p[1 + count :, None]) - y).ravel()

    def theirs():
        p = optimize.least_squares(misfit, start, jac_sparsity=pattern, x_scale="jac").x
        return np.c_[p[1 : 1 + count], np.full(count, p[0]), p[1 + count :]]

    return Contest(
        lambda: lsq.fit_curve(decay, t, y, (1, 1, 0), shared=["rate"], axis=1).coef,
        {"scipy": theirs},
        {("scipy",): 20},
        tolerance=1e-4,
    )


def bundle_adjustment(n_points, n_cameras=40, views=5):
    """Cameras on a ring look at a cloud of points. Only the cost is unique, so that is compared."""
    rng = np.random.default_rng(0)
    turns = np.outer(np.linspace(-1.2, 1.2, n_cameras), [0, 1, 0])
    cameras = np.c_[turns, rng.normal([0, 0, 8], 0.3, (n_cameras, 3))]
    truth = np.append(cameras, rng.normal(0, 1, (n_points, 3)))
    point = np.arange(n_points).repeat(views)
    camera = (
        rng.integers(n_cameras, size=(n_points, 1)) + 3 * np.arange(views)
    ).ravel() % n_cameras

    def pixels(p):
        poses, points = p[: cameras.size].reshape(-1, 6), p[cameras.size :].reshape(-1, 3)
        turned = Rotation.from_rotvec(poses[:, :3]).as_matrix()[camera]
        seen = np.einsum("nij,nj->ni", turned, points[point]) + poses[camera, 3:]
        return (500 * seen[:, :2] / seen[:, 2:]).ravel()

    observed = pixels(truth) + rng.normal(0, 0.5, 2 * len(point))
    columns = np.c_[6 * camera[:, None] + range(6), cameras.size + 3 * point[:, None] + range(3)]
    columns = columns.repeat(2, axis=0)
    pattern = sparse.csr_array(
        (np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, 9))
    )
    start = truth + rng.normal(0, 0.03, truth.size)

    def run(least_squares):
        options = {"jac_sparsity": pattern, "x_scale": "jac"}
        return least_squares(lambda p: pixels(p) - observed, start, **options).cost

    return Contest(
        partial(run, lsq.optimize.least_squares),
        {"scipy": partial(run, optimize.least_squares)},
        {("scipy",): 2},
    )


def voigt_peak(n):
    x, start = np.linspace(0, 10, n), (2, 4.2, 0.5, 0.5, 0)
    y = models.voigt(x, 3, 4.5, 0.4, 0.3, 0.5) + np.random.default_rng(0).normal(0, 0.05, n)
    return Contest(
        lambda: lsq.fit_curve(models.voigt, x, y, start).coef,
        {"scipy": lambda: optimize.curve_fit(models.voigt, x, y, start)[0]},
        {("scipy",): 4},
        tolerance=1e-4,
    )


def voigt_peaks(n, has_start=True):
    import lmfit

    rng, model, x = (
        np.random.default_rng(0),
        models.peaks(models.voigt, 5, 1),
        np.linspace(0, 100, n),
    )
    own = np.c_[rng.uniform(1, 3, 5), [15, 33, 42, 65, 82], rng.uniform(1, 2, (5, 2))]
    y = model(x, *own.ravel(), 0.5, 0.004) + rng.normal(0, 0.02, n)
    guess = np.c_[np.full(5, 2), own[:, 1] + rng.uniform(-1, 1, 5), np.full((5, 2), 1.5)]
    start = np.append(guess, [0, 0]) if has_start else None
    theirs = lmfit.models.LinearModel()
    params = theirs.make_params(slope=0, intercept=0)
    for k, (height, center, sigma, gamma) in enumerate(guess):
        peak = lmfit.models.VoigtModel(prefix=f"p{k}_")
        area = height / peak.func(0, 1, 0, sigma, gamma)
        params.update(peak.make_params(amplitude=area, center=center, sigma=sigma))
        params[f"p{k}_gamma"].set(gamma, vary=True, expr="")
        theirs += peak
    return Contest(
        lambda: lsq.fit_curve(model, x, y, start).rss,
        {"lmfit": lambda: theirs.fit(y, params, x=x).chisqr},
        {("lmfit",): 20 if has_start else 2},
    )


def impedance(w, series, resistance, time):
    return series + resistance / (1 + 1j * w * time)


def complex_curve(n):
    w, noise = np.geomspace(0.03, 30, n), np.random.default_rng(0).normal(0, 0.05, (n, 2))
    z, start = impedance(w, 1, 5, 0.7) + noise @ [1, 1j], np.array([0.5, 4, 1])

    def misfit(p):
        return (impedance(w, *p) - z).view(float)

    return Contest(
        lambda: lsq.fit_curve(impedance, w, z, start).coef,
        {"scipy": lambda: optimize.least_squares(misfit, start, method="lm").x},
        {("scipy",): 2},
        tolerance=1e-5,
    )


def _workload(name, make, *arguments):
    return Workload(f"residuals: {name}", partial(make, *arguments))


WORKLOADS = [
    _workload("a circle through 100 points", circle, 100, 8),
    _workload("a circle through 100,000 points", circle, 100_000, 5),
    *(_workload(f"{k:,} decays with a shared rate", shared_rate, k) for k in (100, 1000, 10_000)),
    _workload("bundle adjustment, 10,000 parameters", bundle_adjustment, 3253),
    _workload("a Voigt peak, 2,000 points", voigt_peak, 2000),
    _workload("five Voigt peaks over a baseline", voigt_peaks, 1000),
    _workload("five Voigt peaks from their own start", voigt_peaks, 1000, False),
    *(_workload(f"a complex curve, {n:,} points", complex_curve, n) for n in (100, 100_000)),
]
