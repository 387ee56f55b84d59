"""fit, polyfit and polyfit2d, and evaluating what they return."""

from functools import partial

import numpy as np
from numpy.polynomial import polynomial
from scipy import linalg

import lsqcore
from benchmarks.harness import Call, Contest, Workload

QR = ("lstsq", "gelsy")
NORMAL = ("intelex", "normal equations")


def intelex(X: np.ndarray, y: np.ndarray) -> dict[str, Call]:
    try:
        from sklearn import config_context
        from sklearnex.linear_model import LinearRegression
    except ImportError:  # built for x86-64 only
        return {}

    def call() -> np.ndarray:
        with config_context(assume_finite=True):
            model = LinearRegression().fit(X, y)
        return np.append(model.intercept_, model.coef_)

    return {"intelex": call}


def columns(n: int, p: int, order: str, correlation: float = 0) -> Contest:
    """The peers get their column of ones ready made, outside the timing."""
    rng = np.random.default_rng(n + p)
    X = rng.standard_normal((n, p))
    if correlation:
        X = X * np.sqrt(1 - correlation) + rng.standard_normal((n, 1)) * np.sqrt(correlation)
    X = np.asarray(X, order=order)
    y = 2 + X @ rng.standard_normal(p) + 0.1 * rng.standard_normal(n)
    A = np.asarray(np.column_stack([np.ones(n), X]), order=order)
    peers: dict[str, Call] = {"lstsq": lambda: np.linalg.lstsq(A, y)[0]}
    normal = {"normal equations": lambda: np.linalg.solve(A.T @ A, A.T @ y)}
    gelsy = {"gelsy": lambda: linalg.lstsq(A, y, lapack_driver="gelsy", check_finite=False)[0]}
    if n <= 2000:
        peers, targets = peers | normal, {("lstsq",): 4 if n >= 1000 else 3, NORMAL: 1}
    elif p >= 200:
        targets = {("lstsq",): 5}
    elif correlation:
        peers, targets = peers | gelsy, {QR: 8}
    else:
        peers |= gelsy | normal | intelex(X, y)
        targets = {QR: 20, NORMAL: 2 if p <= 50 else 1.5}
    return Contest(lambda: lsqcore.fit(X, y).coef, peers, targets)


def curve(n: int, degree: int, weighted: bool = False) -> Contest:
    rng = np.random.default_rng(n + degree)
    x = rng.uniform(-1, 1, n)
    y = np.sin(3 * x) + 0.1 * rng.standard_normal(n)
    weights = rng.uniform(0.5, 2, n) if weighted else None
    roots = None if weights is None else np.sqrt(weights)
    peers = {
        "np.polyfit": lambda: np.polyfit(x, y, degree, w=roots)[::-1],
        "Polynomial.fit": lambda: np.polynomial.Polynomial.fit(x, y, degree, [], w=roots).coef,
    }
    target = 50 if n >= 100_000 else 10 if n >= 1000 else 4
    return Contest(
        lambda: lsqcore.polyfit(x, y, degree, weights=weights).coef, peers, {tuple(peers): target}
    )


def surface(shape: tuple[int, ...], degree: int) -> Contest:
    """All products up to `degree` in each direction, which is what polyvander2d makes."""
    rng = np.random.default_rng(degree)
    if len(shape) == 1:
        x, y = at_x, at_y = rng.uniform(-1, 1, (2, *shape))
    else:
        x, y = np.linspace(-1, 1, shape[1]), np.linspace(-1, 1, shape[0])
        at_x, at_y = np.meshgrid(x, y)
    z = np.sin(2 * at_x + at_y) + 0.1 * rng.standard_normal(shape)

    def peer() -> np.ndarray:
        terms = polynomial.polyvander2d(at_x.ravel(), at_y.ravel(), (degree, degree))
        return np.linalg.lstsq(terms, z.ravel())[0].reshape(degree + 1, -1)

    return Contest(
        lambda: lsqcore.polyfit2d(x, y, z, (degree, degree)).coef_matrix,
        {"polyvander2d + lstsq": peer},
        {("polyvander2d + lstsq",): 30 if len(shape) == 1 else 200},
    )


def evaluation(variables: int, degree: int) -> Contest:
    rng = np.random.default_rng(degree)
    points, z = rng.uniform(-1, 1, (variables, 10**6)), rng.standard_normal(1000)
    if variables == 1:
        fit = lsqcore.polyfit(points[0, :1000], z, degree)
        peers = {
            "np.polyval": partial(np.polyval, fit.coef[::-1], *points),
            "polyval": partial(polynomial.polyval, *points, fit.coef),
        }
    else:
        fit = lsqcore.polyfit2d(*points[:, :1000], z, (degree, degree))
        peers = {"polyval2d": partial(polynomial.polyval2d, *points, fit.coef_matrix)}
    return Contest(partial(fit, *points), peers, {tuple(peers): 5})


SMALL = [(20, 2), (20, 12), (200, 5), (400, 12), (1000, 3), (2000, 12)]
TALL = [(10**5, 2), (10**5, 20), (10**5, 100), (10**6, 8), (300_000, 50), (10**7, 3)]
WORKLOADS = [
    *(Workload(f"fit {n:,} × {p}", partial(columns, n, p, "C")) for n, p in SMALL),
    *(
        Workload(f"fit {n:,} × {p}, {order} order", partial(columns, n, p, order))
        for n, p in TALL
        for order in "CF"
    ),
    *(
        Workload(f"fit {n:,} × {p}, correlated", partial(columns, n, p, "C", 0.9999))
        for n, p in [(10**6, 3), (10**5, 20), (10**5, 100)]
    ),
    *(
        Workload(f"fit {n:,} × {p:,}, many columns", partial(columns, n, p, "C"))
        for n, p in [(20_000, 200), (20_000, 500), (10_000, 2000)]
    ),
    *(
        Workload(f"polyfit {n:,}, degree {degree}", partial(curve, n, degree))
        for n, degree in [(20, 3), (1000, 1), (2000, 8), (10**5, 1), (10**6, 3), (10**6, 12)]
    ),
    *(
        Workload(f"polyfit {n:,}, degree {degree}, weighted", partial(curve, n, degree, True))
        for n, degree in [(10**5, 5), (10**7, 1)]
    ),
    *(
        Workload(f"polyfit2d {name}, degree {degree}", partial(surface, shape, degree))
        for name, shape, degree in [
            ("100,000 scattered", (10**5,), 2),
            ("1,000,000 scattered", (10**6,), 4),
            ("500 × 500 grid", (500, 500), 2),
            ("1,000 × 1,500 grid", (1000, 1500), 3),
        ]
    ),
    *(
        Workload(f"evaluate {name} at 10⁶ points, degree {degree}", partial(evaluation, m, degree))
        for name, m, degree in [
            ("a polynomial", 1, 3),
            ("a polynomial", 1, 10),
            ("a surface", 2, 3),
        ]
    ),
]
