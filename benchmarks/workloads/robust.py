"""Robust losses, bounds and sandwich errors."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy import optimize
from sklearn.linear_model import HuberRegressor

import lsqcore
from benchmarks.harness import Call, Contest, Workload


def sample(n: int, p: int, outliers: float) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(n + p)
    X = rng.standard_normal((n, p))
    y = 2 + X @ rng.standard_normal(p) + 0.1 * rng.standard_normal(n)
    return X, y + (rng.random(n) < outliers) * rng.normal(1, 3, n)


def robust(n: int, p: int, loss: str) -> Contest:
    """HuberRegressor estimates its scale in another way, so its answer differs a little."""
    X, y = sample(n, p, 0.1)
    A = sm.add_constant(X)
    norm = sm.robust.norms.HuberT() if loss == "huber" else sm.robust.norms.TukeyBiweight()

    def scikit_learn() -> np.ndarray:
        model = HuberRegressor(epsilon=1.345, alpha=0).fit(X, y)
        return np.append(model.intercept_, model.coef_)

    peers: dict[str, Call] = {"RLM": lambda: sm.RLM(y, A, norm).fit().params}
    if loss == "huber":
        peers["HuberRegressor"] = scikit_learn
    targets = {tuple(peers): 2.0 if n < 10_000 else 20.0 if loss == "tukey" else 10.0}
    return Contest(lambda: lsqcore.fit(X, y, loss=loss).coef, peers, targets, 1e-2)


def robust_lines(count: int, n: int, loss: str) -> Contest:
    """Few series, to keep the loop short. RLM stops sooner than we do."""
    rng, x = np.random.default_rng(n), np.linspace(0, 10, n)
    Y = 20 + x[:, None] + rng.standard_normal((n, count)) + 30 * (rng.random((n, count)) < 0.05)
    A = sm.add_constant(x)
    norm = sm.robust.norms.HuberT() if loss == "huber" else sm.robust.norms.TukeyBiweight()
    return Contest(
        lambda: lsqcore.polyfit(x, Y, 1, loss=loss).coef,
        {"RLM loop": lambda: np.array([sm.RLM(y, A, norm).fit().params for y in Y.T])},
        {("RLM loop",): 300 if loss == "huber" else 50},
        3e-2,
    )


def non_negative(n: int, p: int) -> Contest:
    X, y = sample(n, p, 0)
    peers: dict[str, Call] = {"nnls": lambda: optimize.nnls(X, y)[0]}
    return Contest(
        lambda: lsqcore.fit(X, y, intercept=False, bounds=(0, np.inf)).coef, peers, {("nnls",): 2}
    )


def mixtures(n: int, p: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(n + p)
    spectra, shares = rng.uniform(size=(n, p)), rng.dirichlet(np.full(p, 0.3), count)
    pixels = spectra @ shares.T + 0.05 * rng.standard_normal((n, count))
    return np.asfortranarray(spectra), np.asfortranarray(pixels)


def non_negative_series(n: int, p: int, count: int) -> Contest:
    import spams

    A, Y = mixtures(n, p, count)
    peers: dict[str, Call] = {
        "spams": lambda: spams.lasso(Y, D=A, lambda1=0, pos=True).toarray().T,
        "nnls loop": lambda: np.array([optimize.nnls(A, y)[0] for y in Y.T]),
    }
    targets = {("spams",): 2.0, ("nnls loop",): 20.0}
    return Contest(
        lambda: lsqcore.fit(A, Y, intercept=False, bounds=(0, None)).coef, peers, targets
    )


def shares(n: int, p: int, count: int) -> Contest:
    """Against our own non-negative fit. The answers differ by the constraint."""
    A, Y = mixtures(n, p, count)
    fit = partial(lsqcore.fit, A, Y, intercept=False, bounds=(0, None))
    peers: dict[str, Call] = {"ours, any sum": lambda: fit().coef}
    return Contest(lambda: fit(constraints=(np.ones(p), 1)).coef, peers, {tuple(peers): 0.5}, 0.3)


def many_sandwiches(n: int, p: int, count: int, layout: str) -> Contest:
    """Against our own classic errors, which estimate the same on such even noise."""
    rng = np.random.default_rng(n + p)
    Y = rng.standard_normal((n, count))
    if layout == "series":
        fit = partial(lsqcore.fit, rng.standard_normal((n, p)), Y)
    else:
        labels = rng.permutation(n * count) % count
        fit = partial(lsqcore.fit_groups, rng.standard_normal((n * count, p)), Y.ravel(), labels)
    peers: dict[str, Call] = {"ours, classic": lambda: fit().stderr}
    return Contest(lambda: fit(cov="hc1").stderr, peers, {tuple(peers): 1 / 3}, 0.9)


def sandwich(n: int, p: int, kind: str) -> Contest:
    X, y = sample(n, p, 0.1)
    A = sm.add_constant(X)
    peers: dict[str, Call] = {"OLS": lambda: sm.OLS(y, A).fit(cov_type=kind).bse}
    return Contest(lambda: lsqcore.fit(X, y, cov=kind).stderr, peers, {("OLS",): 2})


WORKLOADS = [
    *(
        Workload(f"{loss} {n:,} × {p}", partial(robust, n, p, loss))
        for n, p, loss in [
            (200, 3, "huber"),
            (10_000, 2, "huber"),
            (10_000, 10, "huber"),
            (100_000, 20, "huber"),
            (30_000, 100, "huber"),
            (300_000, 5, "huber"),
            (10_000, 2, "tukey"),
            (10_000, 10, "tukey"),
            (100_000, 10, "tukey"),
        ]
    ),
    *(
        Workload(f"{loss} lines, 500 of {n}", partial(robust_lines, 500, n, loss))
        for loss in ("huber", "tukey")
        for n in (30, 200)
    ),
    *(
        Workload(f"non-negative {n:,} × {p}", partial(non_negative, n, p))
        for n, p in [(1000, 20), (100_000, 20), (5000, 300)]
    ),
    *(
        Workload(f"{name}, {count:,} series of {n} × {p}", partial(contest, n, p, count))
        for name, contest in [("non-negative", non_negative_series), ("shares", shares)]
        for n, p, count in [(30, 3, 50_000), (100, 7, 20_000), (200, 20, 10_000)]
    ),
    *(
        Workload(
            f"hc1, {count:,} {layout} of {n} × {p}", partial(many_sandwiches, n, p, count, layout)
        )
        for layout in ("series", "groups")
        for n, p, count in [(35, 1, 50_000), (200, 8, 5000)]
    ),
    *(
        Workload(f"{kind} 100,000 × 20", partial(sandwich, 100_000, 20, kind))
        for kind in ("hc1", "hc3")
    ),
]
