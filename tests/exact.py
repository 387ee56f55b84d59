"""Least squares in exact rational arithmetic: the reference that results are judged against."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np


class Exact(NamedTuple):
    coef: np.ndarray
    stderr: np.ndarray
    rss: float


def as_integers(values):
    """(integers, denominator) of a column of floats or Fractions with power-of-two denominators."""
    ratios = [value.as_integer_ratio() for value in np.asarray(values).tolist()]
    common = max(denominator for _, denominator in ratios)
    return np.array([top * (common // bottom) for top, bottom in ratios], object), common


def exact_powers(inputs, powers):
    """Columns of products of powers, without rounding."""
    inputs = [np.array([Fraction(v) for v in np.ravel(x).tolist()], object) for x in inputs]
    return [math.prod(x ** int(k) for x, k in zip(inputs, term, strict=True)) for term in powers]


def root(value):
    return float(Fraction(math.isqrt(value.numerator * 4**1200 // value.denominator), 2**1200))


def solve_exactly(columns, y, weights=None):
    p, n = len(columns), len(y)
    scaled = [as_integers(column) for column in (*columns, y)]
    w, w_scale = as_integers(np.ones(n) if weights is None else weights)
    gram = [[None] * (p + 1) for _ in range(p + 1)]
    for i, (a, a_scale) in enumerate(scaled):
        weighted = a * w
        for j, (b, b_scale) in enumerate(scaled[: i + 1]):
            gram[i][j] = gram[j][i] = Fraction(weighted.dot(b), a_scale * b_scale * w_scale)
    rows = [gram[i] + [Fraction(i == j) for j in range(p)] for i in range(p)]
    for i in range(p):
        rows[i] = [entry / rows[i][i] for entry in rows[i]]
        for j in set(range(p)) - {i}:
            rows[j] = [a - rows[j][i] * b for a, b in zip(rows[j], rows[i], strict=True)]
    rss = gram[p][p] - sum(rows[i][p] * gram[i][p] for i in range(p))
    dof = np.count_nonzero(w) - p
    stderr = [root(rss / dof * rows[i][p + 1 + i]) if dof else np.nan for i in range(p)]
    return Exact(np.array([float(row[p]) for row in rows]), np.array(stderr), float(rss))


def exact_fit(X, y, weights=None, intercept=True):
    columns = list(np.asarray(X, float).reshape(len(y), -1).T)
    return solve_exactly([np.ones(len(y))] * intercept + columns, np.asarray(y, float), weights)


def exact_polyfit(x, y, degree, weights=None):
    return solve_exactly(exact_powers([x], [(k,) for k in range(degree + 1)]), y, weights)


def exact_least_norm(left, right, y):
    """pinv(left @ right) @ y, for factors of full rank."""

    def solve(a, b):
        rows = np.column_stack([a, b])
        for i in range(len(rows)):
            rows[i] /= rows[i, i]
            for j in set(range(len(rows))) - {i}:
                rows[j] -= rows[j, i] * rows[i]
        return rows[:, -1]

    left, right, y = map(np.vectorize(Fraction, [object]), (left, right, y))
    return (right.T @ solve(right @ right.T, solve(left.T @ left, left.T @ y))).astype(float)
