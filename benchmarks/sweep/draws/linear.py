"""fit, polyfit and polyfit2d, and what their results compute."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from numpy.polynomial import polynomial
from scipy import linalg
from sklearn.metrics import r2_score

import lsqcore as lsq
from benchmarks.harness import Call, Contest
from benchmarks.sweep.draw import Draw, Sample, contest, floats
from benchmarks.workloads.linear import intelex


def design(data: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The weighted terms, constant first, and the weighted targets."""
    X, y, weights = data.cleaned()
    A = np.empty((len(X), X.shape[1] + 1), order="F" if X.flags.f_contiguous else "C")
    A[:, 0], A[:, 1:] = 1, X
    if weights is not None:
        roots = np.sqrt(weights)
        A *= roots[:, None]
        y = y * roots
    return A, y


def normal_equations(A: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.linalg.solve(A.T @ A, A.T @ y)


def solvers(data: Sample, well_conditioned: bool) -> dict[str, Call]:
    gelsy = partial(linalg.lstsq, lapack_driver="gelsy", check_finite=False, overwrite_a=True)
    peers = {"lstsq": lambda: np.linalg.lstsq(*design(data))[0].T}
    if not well_conditioned:
        return peers | {"gelsy": lambda: gelsy(*design(data))[0].T}
    return peers | {"normal equations": lambda: normal_equations(*design(data)).T}


def fit(draw: Draw) -> Contest:
    n, p = draw.shape()
    X, draw.products = draw.normal(n, p), n * p * p / 2
    trouble = draw.choose(None, None, None, "offset", "ill-conditioned")
    if trouble == "offset":
        X += 1000
    elif trouble:
        X = 0.01 * X + draw.normal(n, 1)
    X = draw.typed(X)
    data = draw.sample(X, draw.response(X))
    peers, options = solvers(data, not trouble), data.options
    if not trouble and data.weights is None and not data.has_gaps and X.dtype != np.float32:
        peers |= intelex(data.X, data.y)
    return contest(lambda: lsq.fit(data.X, data.y, **options).coef, peers, 1e-5)


def masked(draw: Draw) -> Contest:
    X = draw.normal(*draw.shape(50, rows=20))
    X, y = draw.held(X, draw.response(X), frames=False)
    X = np.ma.masked_array(X, draw.values.random(X.shape) < 0.05 / X.shape[1])

    def peer() -> np.ndarray:
        kept = ~X.mask.any(axis=1)
        return normal_equations(*design(Sample(X.data[kept], y[kept])))

    return contest(lambda: lsq.fit(X, y).coef, {"normal equations": peer})


def several_targets(draw: Draw) -> Contest:
    X, count = draw.normal(*draw.shape(200, effort=4)), draw.choose(2, 3, 8, note="{} targets")
    data = Sample(*draw.held(X, np.column_stack([draw.response(X) for _ in range(count)])))
    return contest(lambda: lsq.fit(data.X, data.y).coef, solvers(data, True))


def collinear(draw: Draw) -> Contest:
    X = draw.normal(*draw.shape(500))
    data = Sample(*draw.held(np.c_[X, X[:, 0]], draw.response(X)))
    peers = {"lstsq": solvers(data, False)["lstsq"]}
    return contest(lambda: lsq.fit(data.X, data.y).coef, peers)


def complex_data(draw: Draw) -> Contest:
    n, p = draw.shape(100, effort=8)
    X = draw.normal(n, p) + 1j * draw.normal(n, p)
    y = X.sum(axis=1) + 1j * draw.normal(n)
    peers = {"lstsq": lambda: np.linalg.lstsq(np.column_stack([np.ones(n), X]), y)[0]}
    return contest(lambda: lsq.fit(X, y).coef, peers)


def statistics(draw: Draw) -> Contest:
    X = draw.typed(draw.normal(*draw.shape(500, effort=3)))
    data = draw.sample(X, draw.response(X))
    theirs = {"stderr": "bse", "pvalues": "pvalues", "r2": "rsquared", "aic": "aic"}
    name, options = draw.choose(*theirs), data.options

    def statsmodels() -> np.ndarray:
        X, y, weights = data.cleaned()
        A = np.column_stack([np.ones(len(X)), X])
        model = sm.OLS(y, A, hasconst=True) if weights is None else sm.WLS(y, A, weights)
        return getattr(model.fit(), theirs[name]) + 1  # a p-value may be 0 throughout

    return contest(
        lambda: getattr(lsq.fit(data.X, data.y, **options), name) + 1, {"statsmodels": statsmodels}
    )


def predict(draw: Draw) -> Contest:
    n, p = draw.shape(500, spare=0)
    known = draw.normal(2 * p + 9, p)
    model = lsq.fit(known, draw.response(known))
    (X,), slopes, level = draw.held(draw.typed(draw.normal(n, p))), model.coef[1:], model.coef[0]
    return contest(lambda: model(X), {"X @ coef": lambda: floats(X) @ slopes + level})


def assess(draw: Draw) -> Contest:
    X = draw.typed(draw.normal(*draw.shape(200, effort=2)))
    X, y = draw.held(X, draw.response(X))
    model, method = lsq.fit(X, y), draw.choose("score", "residuals", "interval")
    slopes, level = model.coef[1:], model.coef[0]
    if method == "score":
        peers = {"r2_score": lambda: r2_score(floats(y), floats(X) @ slopes + level)}
        return contest(lambda: model.score(X, y), peers)
    if method == "residuals":
        peers = {"y - X @ coef": lambda: floats(y) - (floats(X) @ slopes + level)}
        return contest(lambda: model.residuals(X, y), peers)
    fitted = sm.OLS(*design(Sample(X, y))[::-1]).fit()
    peers = {"statsmodels": lambda: fitted.get_prediction(design(Sample(X, y))[0]).conf_int().T}
    return contest(lambda: model.interval(X), peers)


def polyfit(draw: Draw) -> Contest:
    n, degree = draw.shape(10, spare=3)
    x = draw.values.uniform(-1, 1, n) + 3 * (degree < 5 and draw.sometimes("offset"))
    x = x.astype(draw.choose(None, None, "float32"))
    data = draw.sample(x, np.sin(3 * x) + 0.1 * draw.normal(n))
    options = data.options

    def peer() -> np.ndarray:
        x, y, weights = data.cleaned()
        return np.polyfit(x, y, degree, w=None if weights is None else np.sqrt(weights))[::-1]

    return contest(
        lambda: lsq.polyfit(data.X, data.y, degree, **options).coef, {"np.polyfit": peer}
    )


def polyval(draw: Draw) -> Contest:
    n, degree = draw.shape(10, spare=0)
    model = lsq.polyfit(np.linspace(-1, 1, 99), draw.normal(99), degree)
    (x,), coef = draw.held(draw.typed(draw.normal(n))), model.coef
    peers = {
        "np.polyval": lambda: np.polyval(coef[::-1], floats(x)),
        "polyval": lambda: polynomial.polyval(floats(x), coef),
    }
    return contest(lambda: model(x), peers)


def polyfit2d(draw: Draw) -> Contest:
    n, degree = draw.shape(4, effort=6, rows=100)
    if is_grid := draw.sometimes("grid", 0.5):
        side = int(n**0.5)
        x, y = np.linspace(-1, 1, n // side), np.linspace(-1, 1, side)
        (z,) = draw.held(draw.typed(draw.normal(len(y), len(x))), frames=False)
    else:
        x, y, z = draw.held(*draw.values.uniform(-1, 1, (3, n)))

    def peer() -> np.ndarray:
        points = np.meshgrid(x, y) if is_grid else (floats(x), floats(y))
        terms = polynomial.polyvander2d(*(a.ravel() for a in points), (degree, degree))
        return np.linalg.lstsq(terms, floats(z).ravel())[0]

    return contest(
        lambda: lsq.polyfit2d(x, y, z, (degree, degree)).coef_matrix.ravel(),
        {"polyvander2d + lstsq": peer},
    )


DRAWS = [
    *(fit, fit, fit, masked, several_targets, collinear, statistics, predict, assess),
    *(polyfit, polyfit, polyval, polyfit2d, complex_data),
]
