"""Ridge and lasso beside scikit-learn, its Intel extension, celer and skglm."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model

import lsqcore as lsq
from benchmarks.harness import Contest, Workload
from lsqcore._penalties.splits import Partition


def make(n: int, p: int, density: float = 1) -> tuple[Any, np.ndarray]:
    """Neighbouring columns are correlated. Wide data is by columns, as its peers like it."""
    rng = np.random.default_rng(0)
    if density < 1:
        X = sparse.csc_matrix(sparse.random_array((n, p), density=density, random_state=rng))
    else:
        X = rng.normal(size=(n, p))
        X[:, 1:] += 0.5 * X[:, :-1]
        X = np.asfortranarray(X) if p > n else X
    coef, used = np.zeros(p), min(p // 2, 30 if density == 1 else 500)
    coef[rng.choice(p, used, replace=False)] = rng.normal(size=used)
    signal = X @ coef
    return X, 3 + signal + 0.3 * signal.std() * rng.normal(size=n)


def slopes(model: Any, X: Any, y: np.ndarray) -> Callable[[], np.ndarray]:
    return lambda: model.fit(X, y).coef_


def ridge(n: int, p: int) -> Contest:
    X, y = make(n, p)
    peers = {"scikit-learn": slopes(linear_model.Ridge(1.0), X, y)}
    targets = {("scikit-learn",): 4.0 if n > p else 1.0}
    if n > p and find_spec("sklearnex"):
        from sklearnex.linear_model import Ridge

        peers["intelex"], targets["intelex",] = slopes(Ridge(1.0), X, y), 1.5
    return Contest(lambda: lsq.ridge(X, y, 1.0).coef[1:], peers, targets, 1e-9)


def ridge_cv(n: int, p: int) -> Contest:
    X, y = make(n, p)
    peer = slopes(linear_model.RidgeCV(lsq.ridge(X, y, "cv").cv_alphas), X, y)
    return Contest(lambda: lsq.ridge(X, y, "cv").coef[1:], {"RidgeCV": peer}, {("RidgeCV",): 10})


def lasso_cv(n: int, p: int) -> Contest:
    X, y = make(n, p)
    folds = [(np.delete(np.arange(n), held), held) for held in Partition(5).held_out(n)]
    # At its default tolerance, the peer can choose the alpha next to the best.
    peer = slopes(linear_model.LassoCV(precompute=True, cv=folds, tol=1e-6), X, y)
    return Contest(
        lambda: lsq.lasso(X, y, "cv").coef[1:], {"LassoCV": peer}, {("LassoCV",): 10}, 1e-3
    )


def bayesian_ridge(n: int, p: int) -> Contest:
    X, y = make(n, p)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = slopes(linear_model.BayesianRidge(fit_intercept=False, **flat), X, y)
    return Contest(
        lambda: lsq.bayesian_ridge(X, y, intercept=False).coef,
        {"scikit-learn": peer},
        {("scikit-learn",): 5},
        0.05,
    )


def lasso(n: int, p: int, share: float, density: float = 1) -> Contest:
    """Every peer stops at about our duality gap, a millionth of the objective."""
    import celer
    import skglm

    X, y = make(n, p, density)
    alpha = share * np.abs(X.T @ (y - y.mean())).max() / n
    gap = 1e-6 * lsq.lasso(X, y, alpha).history[-1]
    models = {
        "scikit-learn": linear_model.Lasso(
            alpha, tol=gap / y.var(), precompute=n > p, max_iter=100_000
        ),
        "celer": celer.Lasso(alpha, tol=gap / y.var()),
        "skglm": skglm.Lasso(alpha, tol=1e-6 * alpha),
    }
    peers = {name: slopes(model, X, y) for name, model in models.items()}
    targets = {tuple(peers): 3.0 if n > p else 2.0}
    return Contest(lambda: lsq.lasso(X, y, alpha).coef[1:], peers, targets, 1e-3)


def workloads(
    name: str, contest: Callable[..., Contest], *cases: tuple[Any, ...]
) -> list[Workload]:
    return [Workload(f"{name}, {c[0]:,} × {c[1]:,}", partial(contest, *c)) for c in cases]


WORKLOADS = [
    *workloads("ridge", ridge, (1000, 10), (100_000, 20), (200_000, 100), (20_000, 500)),
    *workloads("wide ridge", ridge, (500, 10_000)),
    *workloads("ridge cv", ridge_cv, (1000, 10), (100_000, 20), (20_000, 200)),
    *workloads("wide bayesian ridge", bayesian_ridge, (200, 3000)),
    *workloads("lasso cv", lasso_cv, (1000, 10), (100_000, 20), (20_000, 200)),
    *workloads("tall lasso", lasso, (1000, 10, 0.01), (100_000, 20, 0.01), (20_000, 500, 0.01)),
    *workloads("wide lasso", lasso, (100, 2000, 0.05), (500, 20_000, 0.05), (1000, 5000, 0.01)),
    *workloads("sparse lasso", lasso, (10_000, 50_000, 0.02, 0.002)),
]
