"""Least squares by NumPy's SVD, on data of ordinary size, with the error that it may have."""

from typing import NamedTuple

import numpy as np
from stress.trial import assert_near


class Reference(NamedTuple):
    coef: np.ndarray
    #: The standard errors for unit noise.
    spread: np.ndarray
    rss: float
    nobs: int
    cond: float
    #: What rounding may do to the norm of the weighted fitted values.
    slack: float

    @property
    def is_clear(self):
        return self.cond < 1e6

    @property
    def is_singular(self):
        return self.cond > 1e15


def with_constant(X, intercept):
    return np.c_[np.ones((len(X), int(intercept))), X]


def solve(terms, y, weights):
    (n, p), roots = terms.shape, np.sqrt(weights)
    A, b = terms * roots[:, None], y * roots
    norms = np.linalg.norm(A, axis=0)
    if n < p or not norms.all():
        return Reference(np.full(p, np.nan), np.full(p, np.nan), np.nan, n, np.inf, np.nan)
    U, s, Vt = np.linalg.svd(A / norms, full_matrices=False)
    inverse, cond = Vt.T / s / norms[:, None], s[0] / s[-1]
    coef = inverse @ (U.T @ b)
    rss, slack = np.sum((b - A @ coef) ** 2), 1e-12 * cond * np.linalg.norm(b)
    return Reference(coef, np.linalg.norm(inverse, axis=1), rss, n, cond, slack)


def assert_coef(coef, expected, looser=1):
    assert_near(coef, expected.coef, looser * expected.slack * expected.spread, "coef")


def assert_fit(fit, expected, problem, units):
    """`units` are those of the terms."""
    assert fit.nobs == expected.nobs
    assert_coef(fit.coef / problem.y_unit * units, expected)
    total = problem.weights[problem.used].sum() if expected.nobs == problem.used.sum() else None
    if total:
        norm = fit.rmse / problem.y_unit * np.sqrt(total)
        assert_near(norm, np.sqrt(expected.rss), expected.slack, "rmse")
    dof = expected.nobs - len(expected.coef)
    if "sigma" in problem.options:
        noise, slack = 1, 1e-11 * expected.cond
    else:
        noise, slack = np.sqrt(expected.rss / dof) if dof else np.nan, expected.slack
    stderr = fit.stderr / problem.y_unit * units
    assert_near(stderr, noise * expected.spread, slack * expected.spread, "stderr")
