"""Instruments, and several absorbed factors."""

import numpy as np
from scipy import sparse

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep.draw import Draw, contest, floats


def two_stages(draw: Draw) -> Contest:
    n, p = draw.shape(40, effort=3, rows=60, spare=20)
    k = draw.between(1, min(p, 3) - 0.5)
    X, Z, noise = draw.normal(n, p), draw.normal(n, k + 1), draw.normal(n)
    X[:, :k] += Z[:, :k] + noise[:, None]
    X, y, Z = draw.held(X, draw.response(X) + noise, Z)
    statistic = draw.choose("coef", "stderr", "first_stage_f")

    def ours() -> np.ndarray:
        return getattr(lsq.fit_iv(X, y, endogenous=range(k), instruments=Z), statistic)

    def peer() -> np.ndarray:
        A, b = np.column_stack([np.ones(n), floats(X)]), floats(y)
        W = np.column_stack([A[:, 0], A[:, k + 1 :], floats(Z)])
        shares = np.linalg.solve(np.linalg.cholesky(W.T @ W), np.column_stack([W.T @ A, W.T @ b]))
        if statistic == "first_stage_f":
            squares = shares[:, 1 : k + 1] ** 2
            left = np.square(A[:, 1 : k + 1]).sum(axis=0) - squares.sum(axis=0)
            return squares[-k - 1 :].mean(axis=0) / left * (n - W.shape[1])
        inverse = np.linalg.inv(shares[:, :-1].T @ shares[:, :-1])
        coef = inverse @ (shares[:, -1] @ shares[:, :-1])
        if statistic == "coef":
            return coef
        return np.sqrt(inverse.diagonal() * np.square(b - A @ coef).sum() / (n - p - 1))

    return contest(ours, {"NumPy": peer})


def two_factors(draw: Draw) -> Contest:
    """The expert takes out each factor's means in turn, until they are gone."""
    n, p = draw.shape(10, effort=10, rows=200, spare=20)
    sizes = draw.between(2, n // 10), draw.between(2, n // 20)
    draw.notes.append("{:,} and {:,} labels".format(*sizes))
    labels = [draw.values.permutation(np.arange(n) % size) for size in sizes]
    X = draw.normal(n, p) + labels[0][:, None] / sizes[0]
    X, y = draw.held(X, draw.response(X) + np.sin(labels[1]))

    def peer() -> np.ndarray:
        left, change = np.column_stack([floats(X), floats(y)]), np.inf
        ones = [sparse.csc_array((np.ones(n), codes, np.arange(n + 1))) for codes in labels]
        counts = [np.bincount(codes)[:, None] for codes in labels]
        while change > 1e-6:
            for codes, indicators, count in zip(labels, ones, counts, strict=True):
                left -= (means := indicators @ left / count)[codes]
            change = np.abs(means).max()
        gram = left.T @ left
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])

    return contest(lambda: lsq.fit(X, y, absorb=labels).coef, {"SciPy": peer})


DRAWS = [two_stages, two_factors]
