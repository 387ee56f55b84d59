"""One repeatable call of each part of the library, on data of a chosen size."""

from functools import cached_property

import numpy as np
from scipy import sparse

import lsqcore as lsq
from lsqcore import linalg


class Data:
    def __init__(self, n, p):
        rng = np.random.default_rng(0)
        self.n, self.p, self.X = n, p, rng.random((n, p))
        self.x = self.X[:, 0].copy()
        self.y = np.sin(3 * self.x) + self.X[:, -1] + 0.1 * rng.standard_normal(n)
        side = int(np.sqrt(n * p))
        self.square = self.X.reshape(-1)[: side**2].reshape(side, side)
        self.axis = np.arange(side)
        self.stack = self.X.reshape(-1, 2 * p, p)

    @cached_property
    def sparse(self):
        return sparse.csr_array(np.where(self.X > 0.8, self.X, 0))

    def spoilt(self):
        """The same, with an infinity that is found only once the work is under way."""
        other = Data(self.n, self.p)
        other.y[-1] = other.square[-1, -1] = other.stack[-1, 0, 0] = np.inf
        return other


JOBS = {
    "fit": lambda d: lsq.fit(d.X, d.y).stderr,
    "ill-conditioned": lambda d: lsq.fit(d.X + 1e6 * d.x[:, None], d.y, weights=d.x).stderr,
    "interval": lambda d: lsq.fit(d.X, d.y).interval(d.X),
    "polyfit": lambda d: lsq.polyfit(d.x, d.y, d.p)(d.x),
    "degree": lambda d: lsq.polyfit(d.x, d.y, "auto", max_degree=d.p).coef,
    "polyfit2d": lambda d: lsq.polyfit2d(d.axis, d.axis, d.square, min(d.p, 20)).coef,
    "basis": lambda d: lsq.fit(d.x, d.y, basis=lsq.basis.BSpline(d.p)).coef,
    "robust": lambda d: lsq.fit(d.X, d.y, loss="tukey").coef,
    "sandwich": lambda d: lsq.fit(d.X, d.y, cov="hc3").stderr,
    "bounds": lambda d: lsq.fit(d.X, d.y, bounds=(0, 1)).coef,
    "sparse": lambda d: lsq.ridge(d.sparse, d.y, 1).coef,
    "ridge": lambda d: lsq.ridge(d.X, d.y, "cv").coef,
    "lasso": lambda d: lsq.lasso(d.X, d.y, 1e-4).coef,
    "folds": lambda d: lsq.elastic_net(d.X, d.y, "cv", alphas=[1e-2, 1e-4]).coef,
    "bayes": lambda d: lsq.bayesian_ridge(d.X, d.y).coef,
    "descent": lambda d: lsq.gradient_descent(d.X, d.y).coef,
    "adam": lambda d: lsq.gradient_descent(d.X, d.y, method="adam", seed=0, tol=1e-3).coef,
    "series": lambda d: lsq.polyfit(d.axis, d.square, 2, weights=d.square).coef,
    "stack": lambda d: lsq.fit_stack(d.stack, d.y.reshape(len(d.stack), -1)).coef,
    "groups": lambda d: lsq.fit_groups(d.X, d.y, np.arange(d.n) % 2).coef,
    "rolling": lambda d: lsq.fit_rolling(d.X[:, :6], d.y, 20).coef,
    "accumulator": lambda d: lsq.Accumulator().update(d.X, d.y).update(d.X, d.y).fit().coef,
    "solve": lambda d: linalg.solve(d.square, d.axis),
    "inv": lambda d: linalg.inv(d.stack[:, : d.p]),
    "lu": lambda d: linalg.lu(d.square).solve(d.square),
    "lstsq": lambda d: linalg.lstsq(d.X, d.y)[0],
    "pinv": lambda d: linalg.pinv(d.X),
    "rref": lambda d: linalg.rref(d.square)[0],
}


def run_all(n=3000, p=6):
    data = Data(n, p)
    return {name: job(data) for name, job in JOBS.items()}
