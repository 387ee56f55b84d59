"""Basis functions, and the choice of a degree."""

from functools import partial

import numpy as np
from numpy.polynomial import chebyshev
from scipy import interpolate
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures

import lsqcore
from benchmarks.harness import Call, Contest, Workload
from lsqcore.basis import Basis, BSpline, Fourier, Gaussian, Polynomial


def products(n: int, p: int, degree: int) -> Contest:
    rng = np.random.default_rng(n + p)
    X = rng.standard_normal((n, p))
    y = np.sin(X).sum(axis=1) + X[:, 0] * X[:, 1] + 0.1 * rng.standard_normal(n)

    def scikit_learn() -> np.ndarray:
        features = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
        model = LinearRegression(copy_X=False).fit(features, y)
        return np.append(model.intercept_, model.coef_)

    return Contest(
        lambda: lsqcore.fit(X, y, basis=Polynomial(degree)).coef,
        {"scikit-learn": scikit_learn},
        {("scikit-learn",): 20 if n >= 10**6 else 2},
    )


def curve(n: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(n)
    x = np.sort(rng.uniform(0, 10, n))
    return x, np.sin(x) + 0.1 * rng.standard_normal(n)


def splines(n: int, n_knots: int) -> Contest:
    x, y = curve(n)
    knots, at = np.pad(np.linspace(x[0], x[-1], n_knots), 3, "edge"), x[:: n // 50]
    peers: dict[str, Call] = {
        "make_lsq_spline": lambda: interpolate.make_lsq_spline(x, y, knots, method="norm-eq")(at),
        "FITPACK": lambda: interpolate.LSQUnivariateSpline(x, y, knots[4:-4])(at),
    }
    return Contest(lambda: lsqcore.fit(x, y, basis=BSpline(n_knots))(at), peers, {tuple(peers): 2})


def by_hand(n: int, kind: str) -> Contest:
    """The peer builds the columns with NumPy, and solves the normal equations."""
    x, y = curve(n)
    centers = np.linspace(0, 10, 12)
    basis: Basis = Fourier(10, 6) if kind == "Fourier" else Gaussian(centers, 0.6)

    def numpy() -> np.ndarray:
        A = np.ones((13, n))
        if kind == "Fourier":
            angles = np.outer(np.arange(1, 7) * np.pi / 5, x)
            A[1::2], A[2::2] = np.sin(angles), np.cos(angles)
        else:
            A[1:] = np.exp(-0.5 * ((x - centers[:, None]) / 0.6) ** 2)
        return np.linalg.solve(A @ A.T, A @ y)

    return Contest(lambda: lsqcore.fit(x, y, basis=basis).coef, {"NumPy": numpy}, {("NumPy",): 2})


def degree(n: int) -> Contest:
    """The peer uses the same identity, with one QR factorisation for all degrees."""
    x, y = curve(n)

    def numpy() -> np.ndarray:
        q = np.linalg.qr(chebyshev.chebvander(x / 5 - 1, 20))[0]
        errors = (y[:, None] - np.cumsum(q * (y @ q), axis=1)) / (1 - np.cumsum(q * q, axis=1))
        return np.sqrt(np.mean(errors**2, axis=0))

    def ours() -> np.ndarray:
        return lsqcore.polyfit(x, y, "auto", max_degree=20).validation_error

    return Contest(ours, {"NumPy": numpy}, {("NumPy",): 2})


WORKLOADS = [
    *(
        Workload(f"polynomial basis {n:,} × {p}, degree {d}", partial(products, n, p, d))
        for n, p, d in [(1_000_000, 5, 3), (500, 3, 2), (50_000, 12, 2)]
    ),
    *(
        Workload(f"spline basis {n:,}, {k} knots", partial(splines, n, k))
        for n, k in [(1_000_000, 12), (200_000, 60)]
    ),
    *(
        Workload(f"{kind} basis 1,000,000", partial(by_hand, 1_000_000, kind))
        for kind in ("Fourier", "Gaussian")
    ),
    *(Workload(f"choose degree {n:,}", partial(degree, n)) for n in (1000, 300_000)),
]
