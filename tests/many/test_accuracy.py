"""Members keep the digits of a single fit, judged by exact arithmetic."""

from functools import cache

import numpy as np
import pytest
from exact import exact_fit
from numpy.testing import assert_allclose

import lsqcore as lsq

COUNT, CHECKED = 32, 2


@cache
def problem(n, condition, noise, weighted, intercept):
    """X, COUNT targets, weights and exact fits. Residuals are orthogonal to X: the worst case."""
    rng = np.random.default_rng(n)
    left, right = (np.linalg.qr(rng.normal(size=(rows, 3)))[0] for rows in (n, 3))
    X = left * np.geomspace(1, 1 / condition, 3) @ right * np.sqrt(n)
    weights = rng.uniform(0.5, 2, n) if weighted else None
    roots = np.sqrt(weights) if weighted else np.ones(n)
    span = np.linalg.qr(np.c_[np.ones(n), X] * roots[:, None])[0]
    errors = rng.normal(size=(COUNT, n))
    errors = (errors - errors @ span @ span.T) / roots
    Y = intercept + rng.uniform(1, 2, (COUNT, 3)) @ X.T + noise * errors
    return X, Y, weights, [exact_fit(X, y, weights, intercept) for y in Y[:CHECKED]]


def series(X, Y, weights, **options):
    return lsq.fit(X, Y.T, weights=weights, **options)


def series_with_gaps(X, Y, weights, **options):
    Y = np.c_[Y, np.r_[np.full(COUNT - 1, np.nan), 1]]
    weights = None if weights is None else np.r_[weights, 1]
    return lsq.fit(np.r_[X, X[:1]], Y.T, weights=weights, missing="drop", **options)


def stack(X, Y, weights, **options):
    return lsq.fit_stack(X, Y, weights=weights, **options)


def groups(X, Y, weights, **options):
    weights = None if weights is None else weights.repeat(COUNT)
    labels = np.arange(Y.size) % COUNT
    return lsq.fit_groups(X.repeat(COUNT, 0), Y.T.ravel(), labels, weights=weights, **options)


def windows(X, Y, weights, **options):
    n, weights = len(X), None if weights is None else np.tile(weights, CHECKED)
    rows = np.tile(X, (CHECKED, 1)), Y[:CHECKED].ravel()
    return lsq.fit_rolling(*rows, n, weights=weights, **options)[n - 1 :: n]


@pytest.mark.parametrize("call", [series, series_with_gaps, stack, groups, windows])
@pytest.mark.parametrize(("n", "weighted", "intercept"), [(30, 0, 1), (40, 1, 0), (300, 1, 1)])
def test_any_condition_and_residual(kernel_set, call, n, weighted, intercept):
    for condition in 1, 10, 50, 1e3, 1e6, 1e9, 1e12:
        for noise in 1e-12, 1e-5, 1, 1e4:
            X, Y, weights, expected = problem(n, condition, noise, weighted, intercept)
            fits = call(X, Y, weights, intercept=bool(intercept))
            for i, exact in enumerate(expected):
                size = np.abs(exact.coef).max()
                if call is windows and n > 256:
                    size += exact.stderr.max()
                note = f"condition {condition}, noise {noise}"
                digits = 1e-13 if condition < 1e9 else 1e-12
                assert_allclose(fits.coef[i], exact.coef, 0, digits * size, err_msg=note)
                assert_allclose(fits.rss[i], exact.rss, 1e-13, err_msg=note)
                assert_allclose(fits.stderr[i], exact.stderr, 1e-13 + 1e-15 * condition)


@pytest.mark.parametrize("window", [2000, None])
def test_long_windows_of_nearly_equal_columns(kernel_set, window):
    rng = np.random.default_rng(0)
    a, step = rng.integers(-(2**30), 2**30, 1500), rng.integers(-4, 5, 1500)
    X = np.c_[a, a + step].repeat(2, axis=0).astype(float)
    y = 7 + X @ [3, -2] + np.tile([1e6, -1e6], 1500)  # the errors of each pair of rows cancel
    coef = lsq.fit_rolling(X, y, window).coef[1999::2]
    assert_allclose(coef, np.tile([7, 3, -2], (len(coef), 1)), rtol=1e-13)
