"""The options that belong to a single call."""

import numpy as np
import pandas as pd
import scipy.linalg
from scipy import optimize
from sklearn import linear_model, neural_network, pipeline, preprocessing

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep import expert
from benchmarks.sweep.draw import Draw, contest
from benchmarks.sweep.draws.options import decay, with_constant
from lsqcore import basis, estimators


def steered_curve(draw: Draw) -> Contest:
    x, start = np.linspace(0, 4, draw.shape(1, effort=50, rows=30)[0]), [2.0, 1.0, 2.0]
    y, way = decay(x, 3, 1.5, 1) + 0.1 * draw.normal(len(x)), draw.choose("jac", "fixed", "trace")

    def jacobian(x: np.ndarray, a: float, b: float, c: float) -> np.ndarray:
        fall = np.exp(-b * x)
        return np.column_stack([fall, -a * x * fall, np.ones(len(x))])

    def peer() -> np.ndarray:
        if way == "fixed":
            return optimize.curve_fit(lambda x, a, b: decay(x, a, b, 1), x, y, start[:2])[0]
        jac = jacobian if way == "jac" else None
        return optimize.curve_fit(decay, x, y, start, jac=jac, full_output=True)[0][:2]

    option = {way: {"jac": jacobian, "fixed": {"c": 1}, "trace": False}[way]}
    return contest(
        lambda: lsq.fit_curve(decay, x, y, start, **option).coef[:2], {"SciPy": peer}, 1e-3
    )


def chosen_degree(draw: Draw) -> Contest:
    n, most = draw.shape(10, effort=5, rows=40, spare=8)
    x = draw.values.uniform(-1, 1, n)
    y = np.sin(3 * x) + 0.1 * draw.normal(n)

    def leave_one_out() -> np.ndarray:
        q = np.linalg.qr(np.polynomial.chebyshev.chebvander(x, most)).Q
        errors = (y[:, None] - np.cumsum(q * (y @ q), axis=1)) / (1 - np.cumsum(q * q, axis=1))
        return np.argmin(np.square(errors).sum(axis=0)) + 10

    def ours() -> np.ndarray:
        return np.argmin(lsq.polyfit(x, y, "auto", max_degree=most).validation_error) + 10

    return contest(ours, {"NumPy": leave_one_out}, 0.2)


def stochastic(draw: Draw) -> Contest:
    X = draw.normal(*draw.shape(100, effort=10, rows=1000, spare=50))
    y, size = X.sum(axis=1) + 0.1 * draw.normal(len(X)), draw.choose(1, 32, note="batches of {}")
    options = {"batch_size": size, "seed": 0, "max_iter": 5, "tol": 0, "progress": False}
    peer = linear_model.SGDRegressor(penalty=None, max_iter=5, tol=None)
    return contest(
        lambda: lsq.gradient_descent(X, y, method="sgd", **options).coef[1:],
        {"SGDRegressor": lambda: peer.fit(X, y).coef_},
        0.3,
    )


def moving_slope(draw: Draw) -> Contest:
    n, _ = draw.shape(1, effort=10, rows=200)
    window, way = (
        draw.between(10, n // draw.growth // 8),
        draw.choose("center", "times", "halflife"),
    )
    draw.notes.append(f"window {window:,}")
    x, y = (pd.Series(draw.normal(n), pd.date_range("2000", periods=n, freq="s")) for _ in "xy")
    span = pd.Timedelta(seconds=window)
    ours, moving = {
        "center": ({"window": window, "center": True}, lambda s: s.rolling(window, center=True)),
        "times": ({"window": span, "times": x.index, "min_rows": 5}, lambda s: s.rolling(span, 5)),
        "halflife": ({"window": None, "halflife": window}, lambda s: s.ewm(halflife=window)),
    }[way]
    inner = slice(window, -window)
    peers = {"pandas": lambda: (moving(x).cov(y) / moving(x).var()).to_numpy()[inner]}
    return contest(lambda: lsq.fit_rolling(x, y, **ours).coef[inner, 1], peers)


def merged_accumulators(draw: Draw) -> Contest:
    X = draw.normal(*draw.shape(200, effort=2, rows=100, spare=20))
    halves = list(zip(np.array_split(X, 2), np.array_split(draw.response(X), 2), strict=True))

    def ours() -> np.ndarray:
        first, second = lsq.Accumulator(), lsq.Accumulator()
        first.update(*halves[0])
        second.update(*halves[1])
        return first.merge(second).fit().coef

    def peer() -> np.ndarray:
        parts = [(with_constant(X), y) for X, y in halves]
        return np.linalg.solve(sum(A.T @ A for A, _ in parts), sum(y @ A for A, y in parts))

    return contest(ours, {"summed normal equations": peer})


def other_bases(draw: Draw) -> Contest:
    n, size = draw.shape(12, effort=3, rows=100, spare=10)
    x, y, centres = np.linspace(-1, 1, n), draw.normal(n), np.linspace(-1, 1, size + 1)
    ours, terms = {
        "Legendre": (
            basis.Legendre(size),
            lambda: np.polynomial.legendre.legvander(x, size)[:, 1:],
        ),
        "Gaussian": (
            basis.Gaussian(centres, 1 / size),
            lambda: np.exp(-0.5 * ((x[:, None] - centres) * size) ** 2),
        ),
        "Custom": (basis.Custom(np.sin, np.exp), lambda: np.c_[np.sin(x), np.exp(x)]),
    }[draw.choose("Legendre", "Gaussian", "Custom")]
    peers = {"normal equations": lambda: expert.weighted(with_constant(terms()), y)}
    return contest(lambda: lsq.fit(x, y, basis=ours).coef, peers, 1e-4)


def other_estimators(draw: Draw) -> Contest:
    X = draw.normal(*draw.shape(6, effort=100, rows=300, spare=50))
    y, plain = X.sum(axis=1) + 0.1 * draw.normal(len(X)), linear_model.LinearRegression()
    powers = pipeline.make_pipeline(preprocessing.PolynomialFeatures(2), plain)
    features = pipeline.make_pipeline(estimators.BasisFeatures(basis.Polynomial(2)), plain)
    network = {"hidden_layer_sizes": (20,), "max_iter": 10, "learning_rate_init": 0.05}
    pairs = {
        "PolynomialRegression": (estimators.PolynomialRegression(2), powers),
        "BasisFeatures": (features, powers),
        "RobustRegressor": (estimators.RobustRegressor(), linear_model.HuberRegressor()),
        "GradientDescentRegressor": (
            estimators.GradientDescentRegressor(),
            linear_model.SGDRegressor(),
        ),
        "MLPClassifier": (
            estimators.MLPClassifier(**network),
            neural_network.MLPClassifier(**network),
        ),
    }
    name = draw.choose(*pairs)
    (ours, peer), y = pairs[name], 1 * (y > 0) if name == "MLPClassifier" else y
    peers = {"scikit-learn": lambda: peer.fit(X, y).score(X[:200], y[:200])}
    return contest(lambda: ours.fit(X, y).score(X[:200], y[:200]), peers, 0.2)


def other_algebra(draw: Draw) -> Contest:
    n = draw.between(2, (draw.budget * 30) ** (1 / 3))
    a, work = np.eye(n) + draw.normal(n, n) / (4 * n**0.5), draw.choose("rref", "singular", "rtol")
    draw.notes.append(f"{n:,} × {n:,}")
    if work == "rref":
        wide = np.c_[a, draw.normal(n)]
        peers = {"SciPy": lambda: scipy.linalg.solve(wide[:, :n], wide, check_finite=False)}
        return contest(lambda: lsq.linalg.rref(wide).matrix, peers)
    if work == "singular":
        return contest(
            lambda: lsq.linalg.inv(a, singular="nan"), {"NumPy": lambda: np.linalg.inv(a)}
        )
    peers = {"NumPy": lambda: np.linalg.pinv(a, rtol=1e-8)}
    return contest(lambda: lsq.linalg.pinv(a, rtol=1e-8), peers)


DRAWS = [
    *(steered_curve, chosen_degree, stochastic, moving_slope, merged_accumulators),
    *(other_bases, other_estimators, other_algebra),
]
