"""Every aspect ratio, condition number, and number of series and of levels."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.linalg import lsmr, spsolve

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep import expert
from benchmarks.sweep.draw import Draw, contest, floats


def any_matrix(draw: Draw) -> tuple[np.ndarray, float]:
    """From very wide to very tall, with square ones as likely as any, and its condition number."""
    n, p = draw.shape(effort=2, spare=1)
    if draw.sometimes("nearly square", 0.3):
        n = p + 2 + int(p * draw.rng.uniform(0, 0.5)) * draw.growth
        draw.notes.append(f"cut to {n:,}")
    exponent = draw.choose(None, None, 2, 4, 6, 8, 10, note="condition 1e{}") or 0
    X, draw.products = draw.normal(n, p), n * p * p / 2
    if exponent:
        X = X * np.geomspace(1, 10.0**-exponent, p) @ np.linalg.qr(draw.normal(p, p)).Q
    is_wide = n <= 5000 and draw.sometimes("transposed", 0.4)
    return X.T.copy() if is_wide else X, 10.0**exponent * n / (n - p)


def any_fit(draw: Draw) -> Contest:
    X, condition = any_matrix(draw)
    is_tall = len(X) > X.shape[1]
    X, y = draw.held(X, draw.normal(len(X)), any_container=True)
    gelsy = partial(linalg.lstsq, lapack_driver="gelsy", check_finite=False)
    peers = {
        "lstsq": lambda: np.linalg.lstsq(floats(X), floats(y), 1e-16)[0],
        "gelsy": lambda: gelsy(floats(X), floats(y))[0],
    }
    if condition < 10 and is_tall:
        peers["normal equations"] = lambda: expert.weighted(floats(X), floats(y))
    return contest(lambda: lsq.fit(X, y, intercept=False).coef, peers, 1e-9 + 1e-13 * condition)


def any_lstsq(draw: Draw) -> Contest:
    a, condition = any_matrix(draw)
    b = draw.normal(len(a), draw.choose(1, 1, 3, 40, note="{} sides"))
    rcond = draw.choose(None, None, 1e-15, note="rcond")
    peers = {"NumPy": lambda: np.linalg.lstsq(a, b, 1e-15)[0]}
    return contest(lambda: lsq.linalg.lstsq(a, b, rcond=rcond)[0], peers, 1e-9 + 1e-13 * condition)


def stacked_lstsq(draw: Draw) -> Contest:
    rows, p = draw.shape(20, effort=3, rows=100, spare=10)
    n = draw.between(2 * p + 2, min(500, rows // draw.growth // 2))
    draw.notes.append(f"members of {n}")
    a, b = draw.normal(rows // n, n, p), draw.normal(rows // n, n, 1)
    peers = {"normal equations": lambda: np.linalg.solve(a.mT @ a, a.mT @ b)}
    return contest(lambda: lsq.linalg.lstsq(a, b)[0], peers)


def many_series(draw: Draw) -> Contest:
    n, p = draw.shape(200, effort=30, rows=10, spare=3)
    count = draw.between(2, draw.budget / (n // draw.growth) / (1 + p / 30))
    draw.notes.append(f"{count:,} series")
    A, noise = draw.normal(n, p), draw.choose(0.1, 10, note="noise {}")
    (Y,) = draw.held(A @ draw.normal(p, count) + noise * draw.normal(n, count), frames=False)
    work, fit = draw.choose("coef", "stderr", "predict", "ridge"), partial(lsq.fit, intercept=False)
    if work == "predict":
        fits = fit(A, Y)
        C = fits.coef.T.copy()
        return contest(lambda: fits.predict(A), {"A @ C": lambda: A @ C})
    if work == "stderr":
        return contest(lambda: fit(A, Y).stderr, {"NumPy": lambda: expert.classic_errors(A, Y.T)})
    alpha = float(work == "ridge")
    fit = partial(lsq.ridge, alpha=alpha, intercept=False) if alpha else fit
    peers = {"normal equations": lambda: (np.linalg.inv(A.T @ A + alpha * np.eye(p)) @ (A.T @ Y)).T}
    return contest(lambda: fit(A, Y).coef, peers)


def categorical(draw: Draw) -> Contest:
    n, p = draw.shape(10, effort=10, rows=50, spare=10)
    count = draw.between(2, n // draw.growth // 5)
    draw.notes.append(f"{count:,} levels")
    X, codes = draw.normal(n, p), draw.values.permutation(n) % count
    y = draw.response(X) + draw.normal(count)[codes]
    frame = pd.DataFrame(X).add_prefix("x").assign(level=pd.Categorical(codes))
    if draw.sometimes("predict"):
        fit = lsq.fit(frame, y, intercept=False)
        slopes, effects = np.split(fit.coef, [p])
        peers = {
            "NumPy": lambda: floats(frame.iloc[:, :p]) @ slopes + effects[frame.level.cat.codes]
        }
        return contest(lambda: fit(frame), peers)

    def peer() -> np.ndarray:
        indicators = sparse.csr_array((np.ones(n), frame.level.cat.codes, np.arange(n + 1)))
        A = sparse.hstack([floats(frame.iloc[:, :p]), indicators], format="csr")
        return spsolve((A.T @ A).tocsc(), A.T @ y)

    peers = {"sparse normal equations": peer}
    return contest(lambda: lsq.fit(frame, y, intercept=False).coef, peers)


def sparse_fit(draw: Draw) -> Contest:
    n, p = draw.shape(3000, effort=0.01, rows=200, spare=10)
    n = min(n, int(draw.budget / 10) * draw.growth)
    X = sparse.random_array((n, p), density=min(1, draw.choose(2, 10, note="{} a row") / p), rng=0)
    X.data, y = draw.normal(X.nnz), draw.normal(n)
    X = (X + sparse.eye_array(n, p)).asformat(draw.choose("csr", "csc"))
    peers = {"lsmr": lambda: lsmr(X, y, atol=1e-12, btol=1e-12, maxiter=9999)[0]}
    return contest(lambda: lsq.fit(X, y, intercept=False).coef, peers)


def grid(draw: Draw) -> Contest:
    n, degree = draw.shape(6, rows=400, spare=60)
    x, y = np.linspace(-1, 1, n // int(n**0.5)), np.linspace(-1, 1, int(n**0.5))
    (z,) = draw.held(draw.typed(draw.normal(len(y), len(x))), frames=False)

    def peer() -> np.ndarray:
        down, across = (np.linalg.pinv(np.vander(t, degree + 1, True)) for t in (y, x))
        return (down @ z @ across.T).T

    peers = {"two products with pinv": peer}
    return contest(lambda: lsq.polyfit2d(x, y, z, (degree, degree)).coef_matrix, peers)


DRAWS = [
    *[any_fit] * 3,
    any_lstsq,
    stacked_lstsq,
    *[many_series] * 2,
    categorical,
    sparse_fit,
    grid,
]
