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


def labels(d, *counts):
    return np.random.default_rng(1).integers(counts, size=(d.n, len(counts)))


def counts(d):
    return np.rint(d.y**2)


def few(d):
    return d.X[:, :6]


def decay(x, a, b):
    return a * np.exp(-b * x)


def decays(d):
    return np.exp(-3 * d.axis / len(d.axis))[:, None] + 0.01 * d.square


def banded(n):
    return sparse.diags_array([0.3, 1, 0.3], offsets=[-1, 0, 1], shape=(n, n))


def definite(d):
    return np.eye(len(d.square)) + 0.5


#: The options and the other calls, which only the slow tests run.
MORE_JOBS = {
    "absorb": lambda d: lsq.fit(d.X, d.y, absorb=labels(d, d.n // 9, d.n // 12)).stderr,
    "robust absorb": lambda d: lsq.fit(d.X, d.y, absorb=labels(d, d.n // 20), loss="huber").coef,
    "clusters": lambda d: lsq.fit(d.X, d.y, cov="cluster", clusters=labels(d, 9, d.n // 2)).stderr,
    "hac": lambda d: lsq.fit(d.X, d.y, cov="hac", lags=d.n // 9).stderr,
    "family": lambda d: lsq.fit(d.X, counts(d), family="poisson", offset=d.x).coef,
    "absorbed family": lambda d: (
        lsq.fit(d.X, d.y**2, family="gamma", absorb=labels(d, d.n // 20)).coef
    ),
    "constraints": lambda d: (
        lsq.fit(d.X, d.y, constraints=(np.ones(d.p + 1), 1), bounds=(0, 1)).coef
    ),
    "instruments": lambda d: lsq.fit_iv(d.X, d.y, endogenous=0, instruments=d.x**2).stderr,
    "sigma_x": lambda d: lsq.fit(d.X, d.y, sigma=0.1, sigma_x=0.01).coef,
    "noise_cov": lambda d: lsq.fit(d.axis, d.square[0], noise_cov=definite(d)).coef,
    "sparse noise_cov": lambda d: lsq.fit(d.X, d.y, noise_cov=banded(d.n)).coef,
    "complex": lambda d: lsq.fit(d.X, d.y + 1j * d.x).coef,
    "robust series": lambda d: lsq.polyfit(d.axis, d.square, 2, loss="tukey", cov="hc1").stderr,
    "measured series": lambda d: lsq.polyfit(d.axis, d.square, 1, sigma=0.3, sigma_x=0.1).coef,
    "family groups": lambda d: (
        lsq.fit_groups(few(d), counts(d), np.arange(d.n) // 40, family="poisson").coef
    ),
    "robust windows": lambda d: lsq.fit_rolling(few(d), d.y, 40, loss="huber").coef,
    "panel": lambda d: (
        lsq.fit_rolling(few(d), d.y, 0.5, times=d.x, groups=labels(d, 2)[:, 0], min_rows=9).coef
    ),
    "forgetting": lambda d: lsq.fit_rolling(few(d), d.y, None, halflife=30).coef,
    "curve": lambda d: lsq.fit_curve(decay, d.x, d.y, loss="tukey").coef,
    "measured curve": lambda d: lsq.fit_curve(decay, d.x, d.y, sigma=0.3, sigma_x=0.01).coef,
    "curves": lambda d: lsq.fit_curve(lsq.models.exponential, d.axis, decays(d)).coef,
    "shared": lambda d: lsq.fit_curve(decay, d.axis / d.axis[-1], decays(d), shared="b").stderr,
    "residuals": lambda d: lsq.fit_residuals(lambda b: d.X @ b - d.y, np.zeros(d.p)).coef,
    "smooth": lambda d: lsq.smooth(d.x, d.y).interval(d.x),
    "robust smooth": lambda d: lsq.smooth(d.x, d.y, knots=d.n // 9, loss="tukey").coef,
    "baselines": lambda d: lsq.smooth(d.axis, d.square, alpha=1e3, asymmetry=0.02).coef,
    "cholesky": lambda d: linalg.cholesky(definite(d)),
    "triangular": lambda d: linalg.solve_triangular(definite(d), d.square),
    "qr": lambda d: linalg.qr(d.X).Q,
    "rank": lambda d: linalg.matrix_rank(d.square),
    "nnls": lambda d: lsq.optimize.nnls(d.X, d.X[:, ::-1])[0],
}


def run_all(n=3000, p=6):
    data = Data(n, p)
    return {name: job(data) for name, job in JOBS.items()}
