"""Shapes and conditions away from the tall, well-conditioned fit, beside an expert's few lines."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg
import scipy.signal
import scipy.sparse
from numpy.polynomial.polynomial import polyvander
from scipy.sparse.linalg import lsmr

import lsqcore as lsq
from benchmarks.harness import Call, Contest, Workload
from lsqcore import linalg


def against_all(ours: Call, peers: dict[str, Call], target: float, **options: float) -> Contest:
    return Contest(ours, peers, {tuple(peers): target}, **options)


def matrix(n: int, p: int, condition: float = 1) -> np.ndarray:
    """Gaussian, and then mixed so that its singular values fall evenly in their logarithms."""
    rng = np.random.default_rng(0)
    a, rank = rng.standard_normal((n, p)), min(n, p)
    if condition == 1:
        return a
    mix = np.linalg.qr(rng.standard_normal((rank, rank)))[0]
    mix *= np.geomspace(1, 1 / condition, rank)[:, None]
    return a @ mix if n >= p else mix.T @ a


def targets(a: np.ndarray, *series: int) -> np.ndarray:
    rng = np.random.default_rng(1)
    signal = a @ rng.standard_normal((a.shape[1], *series))
    return signal + rng.standard_normal(signal.shape)


def lapack_peers(a: np.ndarray, b: np.ndarray) -> dict[str, Call]:
    gelsy = partial(scipy.linalg.lstsq, check_finite=False, lapack_driver="gelsy")
    return {"np.linalg.lstsq": lambda: np.linalg.lstsq(a, b)[0], "gelsy": lambda: gelsy(a, b)[0]}


def dense_fit(n: int, p: int, condition: float, target: float) -> Contest:
    X = matrix(n, p, condition)
    y = targets(X)
    if n < p:
        warnings.simplefilter("ignore", lsq.RankWarning)
    peers, tolerance = lapack_peers(X, y), max(1e-9, 1e-13 * condition)
    return against_all(
        lambda: lsq.fit(X, y, intercept=False).coef, peers, target, tolerance=tolerance
    )


def dense_lstsq(n: int, p: int, condition: float, target: float) -> Contest:
    a = matrix(n, p, condition)
    b = targets(a)
    peers = {"NumPy": lambda: np.linalg.lstsq(a, b)[0]}
    return against_all(lambda: linalg.lstsq(a, b)[0], peers, target)


def stacked_lstsq(count: int, n: int, p: int) -> Contest:
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((count, n, p)), rng.standard_normal((count, n, 1))
    peers = {"normal equations": lambda: np.linalg.solve(a.mT @ a, a.mT @ b)}
    return against_all(lambda: linalg.lstsq(a, b)[0], peers, 1)


def rolling_quadratic(n: int, window: int) -> Contest:
    """Compares the values at the windows' middles, which the peer gives and we must work out."""
    t, half = np.linspace(-1, 1, n), window // 2
    y = np.sin(50 * t) + 0.1 * np.random.default_rng(0).standard_normal(n)
    some = np.arange(half, n - half, n // 100)

    def ours() -> np.ndarray:
        coef = lsq.fit_rolling(t, y, window, basis=lsq.basis.Polynomial(2)).coef
        return np.vecdot(coef[some + half], polyvander(t[some], 2))

    peers = {"savgol_filter": lambda: scipy.signal.savgol_filter(y, window, 2)[some]}
    return against_all(ours, peers, 0.5)


def small_errors(n: int, p: int) -> Contest:
    X = matrix(n, p)
    y = targets(X)

    def by_hand() -> np.ndarray:
        inverse = np.linalg.inv(X.T @ X)
        residuals = y - X @ (inverse @ (X.T @ y))
        return np.sqrt(inverse.diagonal() * (residuals @ residuals / (n - p)))

    peers = {"the inverse of X'X": by_hand}
    return against_all(lambda: lsq.fit(X, y, intercept=False).stderr, peers, 1.5)


def errors_beside_coefficients(fit: Callable[[], lsq.Fit]) -> Contest:
    def with_errors() -> np.ndarray:
        fits = fit()
        assert fits.stderr.shape == fits.coef.shape
        return fits.coef

    return against_all(with_errors, {"our coefficients alone": lambda: fit().coef}, 0.5)


def errors_of_windows(n: int) -> Contest:
    X = matrix(n, 3)
    return errors_beside_coefficients(partial(lsq.fit_rolling, X, targets(X), 100))


def errors_of_cube(count: int) -> Contest:
    rng, t = np.random.default_rng(0), np.linspace(0, 10, 35)
    cube = rng.standard_normal((len(t), count))
    cube[rng.random(cube.shape) < 0.1] = np.nan
    return errors_beside_coefficients(partial(lsq.polyfit, t, cube, 2, missing="drop"))


def series(n: int, p: int, count: int) -> Contest:
    A = matrix(n, p)
    Y = targets(A, count)
    peers = {
        "pinv(A) @ Y": lambda: (np.linalg.pinv(A) @ Y).T,
        "normal equations": lambda: (np.linalg.inv(A.T @ A) @ (A.T @ Y)).T,
    }
    return against_all(lambda: lsq.fit(A, Y, intercept=False).coef, peers, 1)


def ridge_series(n: int, p: int, count: int) -> Contest:
    A = matrix(n, p)
    Y = targets(A, count)
    peers = {"normal equations": lambda: (np.linalg.inv(A.T @ A + np.eye(p)) @ (A.T @ Y)).T}
    return against_all(lambda: lsq.ridge(A, Y, 1.0, intercept=False).coef, peers, 1)


def predicted_series(n: int, p: int, count: int) -> Contest:
    A = matrix(n, p)
    fits = lsq.fit(A, targets(A, count), intercept=False)
    C = fits.coef.T.copy()
    return against_all(lambda: fits.predict(A), {"A @ C": lambda: A @ C}, 0.9)


def sparse_fit(n: int, p: int, density: float) -> Contest:
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array(
        (n, p), density=density, format="csr", rng=rng, data_sampler=rng.standard_normal
    )
    y = targets(X)
    peers = {"lsmr": lambda: lsmr(X, y, atol=1e-12, btol=1e-12)[0]}
    return against_all(lambda: lsq.fit(X, y, intercept=False).coef, peers, 2)


def grid(n: int) -> Contest:
    x = y = np.linspace(-1, 1, n)
    z = np.outer(np.cos(y), np.exp(x)) + 0.1 * np.random.default_rng(0).standard_normal((n, n))

    def separably() -> np.ndarray:
        down, across = (np.linalg.pinv(polyvander(axis, 3)) for axis in (y, x))
        return np.sort(down @ z @ across.T, axis=None)

    peers = {"two products with pinv": separably}
    return against_all(lambda: np.sort(lsq.polyfit2d(x, y, z, (3, 3)).coef), peers, 1)


DENSE_FITS = [
    ("wide", 7, 15, 1, 1),
    ("wide", 80, 500, 1, 3),
    ("wide", 350, 2500, 1, 3),
    ("nearly square", 900, 1000, 1, 1.5),
    ("nearly square", 1000, 900, 1, 1.5),
    ("condition 10⁶", 1400, 900, 1e6, 1.5),
    ("condition 10¹⁰", 1400, 900, 1e10, 1.5),
    ("condition 10⁶", 5000, 300, 1e6, 2),
    ("condition 10¹⁰", 5000, 300, 1e10, 2),
]

WORKLOADS = [
    *(
        Workload(f"fit, {kind}, {n:,} × {p:,}", partial(dense_fit, n, p, condition, target))
        for kind, n, p, condition, target in DENSE_FITS
    ),
    Workload("linalg.lstsq, 900 × 1,000", partial(dense_lstsq, 900, 1000, 1, 1.5)),
    Workload("linalg.lstsq, 1,000 × 900", partial(dense_lstsq, 1000, 900, 1, 1.5)),
    Workload("linalg.lstsq, condition 10⁶, 60 × 400", partial(dense_lstsq, 60, 400, 1e6, 1.5)),
    Workload("linalg.lstsq, 20,000 of 8 × 3", partial(stacked_lstsq, 20_000, 8, 3)),
    *(
        Workload(f"rolling quadratic, 10⁶, window {w:,}", partial(rolling_quadratic, 10**6, w))
        for w in [201, 1001]
    ),
    Workload("stderr, 60 × 3", partial(small_errors, 60, 3)),
    Workload("stderr of 10⁶ windows", partial(errors_of_windows, 10**6)),
    Workload("stderr of a cube, 35 × 10⁶ with gaps", partial(errors_of_cube, 10**6)),
    *(
        Workload(f"{name}, {n:,} × {p} with {count:,} series", partial(contest, n, p, count))
        for name, contest in [
            ("fit", series),
            ("ridge", ridge_series),
            ("predict", predicted_series),
        ]
        for n, p, count in [(5000, 100, 2000), (200, 20, 50_000)]
    ),
    Workload("sparse fit, 200,000 × 1,000 at 0.5%", partial(sparse_fit, 200_000, 1000, 0.005)),
    Workload("surface of degree (3, 3), grid of 1,500 × 1,500", partial(grid, 1500)),
]
