"""Bases, robust losses, bounds and sandwich errors."""

import numpy as np
import statsmodels.api as sm
from scipy import interpolate, optimize
from sklearn.preprocessing import PolynomialFeatures

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep.draw import Draw, Sample, contest, floats
from benchmarks.sweep.draws.linear import design
from lsqcore import basis


def polynomial_basis(draw: Draw) -> Contest:
    X = draw.normal(*draw.shape(6, effort=20, rows=100))
    X, y = draw.held(X, draw.response(X))
    degree = draw.choose(2, 3, note="degree {}")

    def peer() -> np.ndarray:
        return np.linalg.lstsq(PolynomialFeatures(degree).fit_transform(floats(X)), floats(y))[0]

    return contest(
        lambda: lsq.fit(X, y, basis=basis.Polynomial(degree)).coef, {"PolynomialFeatures": peer}
    )


def curve_basis(draw: Draw) -> Contest:
    n, size = draw.shape(30, effort=2, rows=40, spare=8)
    points = np.linspace(0, 10, n)
    x, y = draw.held(points, np.sin(points) + 0.1 * draw.normal(n))
    kind, at = draw.choose("spline", "Fourier", "Chebyshev"), np.linspace(0, 10, 9)

    def spline() -> np.ndarray:
        knots = np.r_[0, 0, 0, np.linspace(0, 10, size + 1), 10, 10, 10]
        return interpolate.make_lsq_spline(floats(x), floats(y), knots, method="norm-eq")(at)

    def waves(x: np.ndarray) -> np.ndarray:
        angles = np.outer(np.arange(1, size + 1) * np.pi / 5, x)
        return np.vstack([np.ones(len(x)), np.sin(angles), np.cos(angles)]).T

    ours, peer = {
        "spline": (basis.BSpline(size + 1), spline),
        "Fourier": (
            basis.Fourier(10, size),
            lambda: waves(at) @ np.linalg.lstsq(waves(floats(x)), floats(y))[0],
        ),
        "Chebyshev": (
            basis.Chebyshev(size),
            lambda: np.polynomial.Chebyshev.fit(floats(x), floats(y), size)(at),
        ),
    }[kind]
    name = "SciPy" if kind == "spline" else "NumPy"
    return contest(lambda: lsq.fit(x, y, basis=ours)(at), {name: peer})


def robust(draw: Draw) -> Contest:
    n, p = draw.shape(100, effort=30, rows=30, spare=10)
    X = draw.typed(draw.normal(n, p))
    y = draw.response(X)
    y[::10] += y.std() * 3 * draw.normal(len(y[::10]))
    data, loss = Sample(*draw.held(X, y)), draw.choose("huber", "tukey")
    norm = sm.robust.norms.HuberT() if loss == "huber" else sm.robust.norms.TukeyBiweight()
    peers = {"RLM": lambda: sm.RLM(*design(data)[::-1], norm).fit().params}
    return contest(lambda: lsq.fit(data.X, data.y, loss=loss).coef, peers, 0.05)


def robust_series(draw: Draw) -> Contest:
    n, count = draw.choose(30, 100, 1000, note="{} rows"), draw.choose(8, 100, note="{} series")
    x, loss = np.linspace(0, 10, n), draw.choose("huber", "tukey")
    Y = 20 + x[:, None] + draw.normal(n, count)
    Y[::10] += 30
    x, Y = draw.held(x, Y)
    norm = sm.robust.norms.HuberT() if loss == "huber" else sm.robust.norms.TukeyBiweight()

    def loop() -> np.ndarray:
        A = sm.add_constant(floats(x))
        return np.array([sm.RLM(y, A, norm).fit().params for y in floats(Y).T])

    return contest(lambda: lsq.polyfit(x, Y, 1, loss=loss).coef, {"RLM": loop}, 0.05)


def non_negative(draw: Draw) -> Contest:
    X = draw.normal(*draw.shape(500, effort=3))
    X, y = draw.held(X, X @ np.resize([1, -1], X.shape[1]) + 0.1 * draw.normal(len(X)))
    return contest(
        lambda: lsq.fit(X, y, intercept=False, bounds=(0, np.inf)).coef,
        {"nnls": lambda: optimize.nnls(floats(X), floats(y))[0]},
    )


def sandwich(draw: Draw) -> Contest:
    X = draw.typed(draw.normal(*draw.shape(300, effort=5)))
    data, kind = Sample(*draw.held(X, draw.response(X))), draw.choose("hc1", "hc3")
    peers = {"statsmodels": lambda: sm.OLS(*design(data)[::-1]).fit(cov_type=kind).bse}
    return contest(lambda: lsq.fit(data.X, data.y, cov=kind).stderr, peers)


DRAWS = [polynomial_basis, curve_basis, robust, robust_series, non_negative, sandwich]
