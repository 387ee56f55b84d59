"""Categorical columns, absorbed effects, errors for dependent rows, and instruments."""

import warnings
from functools import partial

import fereg
import numpy as np
import pandas as pd
import pyfixest
import statsmodels.api as sm
from linearmodels.iv import IV2SLS
from scipy import linalg, sparse

import lsqcore
from benchmarks.harness import Call, Contest, Workload


def with_categories(n: int, levels: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(n + levels)
    X, codes = rng.standard_normal((n, 5)), rng.permutation(np.arange(n) % levels)
    y = X @ rng.standard_normal(5) + rng.standard_normal(levels)[codes] + rng.standard_normal(n)
    frame = pd.DataFrame(X, columns=list("uvwxz"))
    return frame.assign(kind=pd.Categorical.from_codes(codes, [f"k{i}" for i in range(levels)])), y


def sparse_normal_equations(frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """The coefficients in lsqcore's order, for a frame whose last column is categorical."""
    n, codes = len(y), frame.iloc[:, -1].cat.codes.to_numpy()
    indicators = sparse.csr_array((np.ones(n), codes, np.arange(n + 1)))
    A = sparse.hstack([sparse.csr_array(frame.iloc[:, :-1].to_numpy()), indicators], "csr")
    gram, k = A.T @ A, frame.shape[1] - 1
    if gram.shape[0] < 500:
        found = linalg.solve(gram.toarray(), A.T @ y, assume_a="pos")
    else:
        found = sparse.linalg.spsolve(gram.tocsc(), A.T @ y)
    return np.r_[found[k], found[:k], found[k + 1 :] - found[k]]


def categorical(n: int, levels: int) -> Contest:
    frame, y = with_categories(n, levels)
    peers: dict[str, Call] = {"sparse normal equations": lambda: sparse_normal_equations(frame, y)}
    return Contest(lambda: lsqcore.fit(frame, y).coef, peers, {tuple(peers): 2})


def categorical_predict(n: int, levels: int) -> Contest:
    frame, y = with_categories(n, levels)
    fit = lsqcore.fit(frame, y)
    slopes, effects = fit.coef[1:6], fit.coef[0] + np.append(0, fit.coef[6:])

    def by_hand() -> np.ndarray:
        return frame.iloc[:, :5].to_numpy() @ slopes + effects[frame["kind"].array.codes]

    return Contest(lambda: fit(frame), {"NumPy": by_hand}, {("NumPy",): 0.5})


def panel(n: int, links: str, seed: int = 0) -> pd.DataFrame:
    """Ten years of each person, with 23 people to a firm. `links` says how they change firms."""
    rng, people = np.random.default_rng(seed), n // 10
    n, firms = 10 * people, max(people // 23, 2)
    moves = (rng.random((people, 10)) < 0.05) * rng.integers(-20, 21, (people, 10))
    firm = {
        "at random": rng.integers(0, firms, n),
        "in a ring": np.arange(n) % firms,
        "seldom and near": (rng.integers(0, firms, (people, 1)) + moves.cumsum(1)).ravel() % firms,
    }[links]
    data = pd.DataFrame({"person": np.arange(n) // 10, "firm": firm, "year": np.arange(n) % 10})
    effects = [rng.standard_normal(codes.max() + 1)[codes] for codes in data.to_numpy().T]
    u = rng.standard_normal(n)
    v = u**2 + effects[1]
    return data.assign(u=u, v=v, y=u + 0.05 * v + sum(effects) + rng.standard_normal(n))


def absorbing(data: pd.DataFrame, factors: list[str]) -> tuple[Call, dict[str, Call]]:
    def ours() -> np.ndarray:
        options = {"absorb": data[factors], "cov": "cluster", "clusters": data["person"]}
        fit = lsqcore.fit(data[["u", "v"]], data["y"], **options)
        return np.append(fit.coef, fit.stderr)

    def peer() -> np.ndarray:
        formula = f"y ~ u + v | {' + '.join(factors)}"
        with warnings.catch_warnings(action="ignore"):
            fit = fereg.feols(formula, data, vcov={"CRV1": "person"}, lean=True)
        return np.append(fit.coef(), fit.se())

    return ours, {"fereg": peer}


def absorbed(n: int, count: int, links: str) -> Contest:
    ours, peers = absorbing(panel(n, links), ["person", "firm", "year"][:count])
    return Contest(ours, peers, {("fereg",): 2})


def dependent(n: int, p: int, cov: str) -> Contest:
    rng = np.random.default_rng(n + p)
    X, labels = rng.standard_normal((n, p)), rng.integers(0, n // 100, n)
    y = X.sum(axis=1) + rng.standard_normal(n)
    A, lags = sm.add_constant(X), int(4 * (n / 100) ** (2 / 9))
    ours = {"clusters": labels} if cov == "cluster" else {}
    theirs = {"groups": labels} if cov == "cluster" else {"maxlags": lags, "use_correction": True}
    peers: dict[str, Call] = {"OLS": lambda: sm.OLS(y, A).fit(cov_type=cov, cov_kwds=theirs).bse}
    return Contest(lambda: lsqcore.fit(X, y, cov=cov, **ours).stderr, peers, {("OLS",): 20})


def two_stage(n: int, p: int, cov: str) -> Contest:
    """One of the p columns is endogenous, and has two instruments."""
    rng, names = np.random.default_rng(n + p), [f"x{j}" for j in range(p)]
    data = pd.DataFrame(rng.standard_normal((n, p + 3)), columns=[*names, "z", "w", "y"])
    data["x0"] += data["z"] + data["w"] + data["y"]
    data["y"] += data[names].sum(axis=1)
    X, Z, y = data[names], data[["z", "w"]], data["y"]
    exogenous, robust = sm.add_constant(X[names[1:]]), cov != "classic"

    def ours() -> np.ndarray:
        fit = lsqcore.fit_iv(X, y, endogenous="x0", instruments=Z, cov=cov)
        return np.array([fit.coef[1], fit.stderr[1]])

    def by_linearmodels() -> np.ndarray:
        model = IV2SLS(y, exogenous, X["x0"], Z)
        fit = model.fit(cov_type="robust" if robust else "unadjusted", debiased=True)
        return np.array([fit.params["x0"], fit.std_errors["x0"]])

    def by_pyfixest() -> np.ndarray:
        formula, vcov = f"y ~ {' + '.join(names[1:])} | x0 ~ z + w", "hetero" if robust else "iid"
        fit = pyfixest.feols(formula, data, vcov, copy_data=False)
        return np.array([fit.coef()["x0"], fit.se()["x0"]])

    peers: dict[str, Call] = {"linearmodels": by_linearmodels, "pyfixest": by_pyfixest}
    return Contest(ours, peers, {tuple(peers): 20})


WORKLOADS = [
    *(
        Workload(f"{name} {n:,} rows, {levels:,} levels", partial(make, n, levels))
        for name, make in [
            ("categorical", categorical),
            ("categorical predict", categorical_predict),
        ]
        for n, levels in [(200_000, 400), (50_000, 2000)]
    ),
    *(
        Workload(
            f"absorb {count} factors, {n:,} rows, moves {links}", partial(absorbed, n, count, links)
        )
        for n, count, links in [
            (1_000_000, 2, "at random"),
            (1_000_000, 3, "at random"),
            (1_000_000, 2, "in a ring"),
            (1_000_000, 3, "in a ring"),
            (1_000_000, 2, "seldom and near"),
            (1_000_000, 3, "seldom and near"),
            (10_000_000, 2, "at random"),
        ]
    ),
    *(
        Workload(f"{cov} errors {n:,} × {p}", partial(dependent, n, p, cov))
        for cov in ("cluster", "hac")
        for n, p in [(100_000, 5), (1_000_000, 10)]
    ),
    *(
        Workload(f"two stages 1,000,000 × {p}, {cov} errors", partial(two_stage, 10**6, p, cov))
        for p, cov in [(5, "classic"), (3, "hc1")]
    ),
]
