"""Digits kept, against certified values and exact arithmetic."""

import re
from functools import cache

import numpy as np
import pytest
from exact import exact_fit, exact_polyfit, exact_powers, solve_exactly
from numpy.testing import assert_allclose
from scipy import linalg

import lsqcore as lsq

NIST_DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": [1], "NoInt2": [1], "Filip": 10}
NIST_DEGREES |= {"Longley": None} | {f"Wampler{i}": 5 for i in range(1, 6)}


def correct_digits(found, certified):
    """NIST's measure: relative, or absolute where the certified value is zero."""
    error = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(error.max(), 1e-15))


@pytest.mark.parametrize("name", NIST_DEGREES)
def test_nist_certified_values(name, reference_data, kernel_set):
    text = (reference_data / "nist" / "linear" / f"{name}.dat").read_text()
    first, last = map(int, re.search(r"Data +\(lines (\d+) to (\d+)", text).groups())
    data = np.loadtxt(text.splitlines()[first - 1 : last])
    coef, stderr = np.array(re.findall(r"^ +B\d+ +(\S+) +(\S+)", text, re.MULTILINE), float).T
    if name == "Longley":
        fit = lsq.fit(data[:, 1:], data[:, 0])
    else:
        fit = lsq.polyfit(data[:, 1], data[:, 0], NIST_DEGREES[name])
    digits = correct_digits(fit.coef, coef), correct_digits(fit.stderr, stderr)
    print(f"{name}: {digits[0]:.1f} digits in the coefficients, {digits[1]:.1f} in the errors")
    assert digits[0] >= 13
    assert digits[1] >= 12


def errors(coef, stderr, exact):
    return (
        np.linalg.norm(coef - exact.coef) / np.linalg.norm(exact.coef),
        np.abs(stderr / exact.stderr - 1).max(),
    )


def householder(A, y):
    p = A.shape[1]
    r = linalg.qr(np.column_stack([A, y]), mode="r")[0]
    inverse = linalg.solve_triangular(r[:p, :p], np.eye(p))
    stderr = np.linalg.norm(inverse, axis=1) * abs(r[p, p]) / np.sqrt(len(y) - p)
    return linalg.solve_triangular(r[:p, :p], r[:p, p]), stderr


@cache
def generated(n, p, condition, noise, intercept, seed=0):
    """A problem with this condition number, its exact answer, and the errors allowed."""
    rng = np.random.default_rng([n, p, int(np.log10(condition) * 10), seed])
    left, right = (np.linalg.qr(rng.standard_normal((rows, p)))[0] for rows in (n, p))
    X = left * np.geomspace(1, 1 / condition, p) @ right * np.sqrt(n)
    y = intercept + X @ rng.standard_normal(p) + noise * rng.standard_normal(n)
    exact = exact_fit(X, y, intercept=intercept)
    lapack = errors(*householder(np.column_stack([np.ones(n), X]) if intercept else X, y), exact)
    return X, y, exact, np.maximum(1e-13, 10 * np.array(lapack))


@pytest.mark.parametrize("condition", [1, 10, 30, 300, 3e3, 1e5, 1e8, 1e12])
@pytest.mark.parametrize("noise", [1e-10, 1e-3, 10])
@pytest.mark.parametrize(("n", "p", "intercept"), [(12, 4, True), (400, 7, False), (6000, 3, True)])
def test_as_accurate_as_lapack(n, p, intercept, condition, noise, kernel_set):
    X, y, exact, allowed = generated(n, p, condition, noise, intercept)
    fit = lsq.fit(X, y, intercept=intercept)
    assert fit.rank == p + intercept
    assert (errors(fit.coef, fit.stderr, exact) <= allowed).all()


@pytest.mark.parametrize("condition", [10, 1e3, 1e10])
def test_as_accurate_as_lapack_across_threads_and_blocks(condition, kernel_set):
    X, y, exact, allowed = generated(100_000, 3, condition, 1e-3, True)
    fit = lsq.fit(X, y)
    assert (errors(fit.coef, fit.stderr, exact) <= allowed).all()


SPREADS = {
    "uniform": lambda rng, n: rng.uniform(-1, 1, n),
    "offset": lambda rng, n: 1e3 + np.linspace(0, 1, n),
    "normal": lambda rng, n: rng.standard_normal(n),
    "logarithmic": lambda rng, n: np.geomspace(1e-3, 1e3, n),
    "outlier": lambda rng, n: np.insert(rng.uniform(0, 1, n - 1), n // 3, 30),
}


@cache
def polynomial_problem(spread, n, degree, weighted):
    rng = np.random.default_rng(n)
    x = SPREADS[spread](rng, n)
    y = np.cos(3 * x) + 1e-3 * rng.standard_normal(n)
    weights = rng.integers(0, 5, n) / 4 if weighted else None
    return x, y, weights, exact_polyfit(x, y, degree, weights)


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize(
    ("n", "degree", "weighted"), [(40, 6, False), (900, 2, True), (2500, 5, True)]
)
def test_polynomials(spread, n, degree, weighted, kernel_set):
    x, y, weights, exact = polynomial_problem(spread, n, degree, weighted)
    fit = lsq.polyfit(x, y, degree, weights=weights)
    assert_allclose(fit.stderr, exact.stderr, rtol=1e-12)
    assert (np.abs(fit.coef - exact.coef) <= 1e-12 * np.abs(exact.coef) + 1e-9 * exact.stderr).all()
    assert fit.rss == pytest.approx(exact.rss, rel=1e-13, abs=0)


def test_surface(kernel_set):
    rng = np.random.default_rng(0)
    x, y = 5000 + np.arange(37.0), np.arange(21.0) / 8
    z = np.sin(x / 9 + y[:, None]) + rng.standard_normal((21, 37)) / 100
    fit = lsq.polyfit2d(x, y, z, 2)
    exact = solve_exactly(exact_powers(np.meshgrid(x, y), fit.powers), z.ravel())
    assert_allclose(fit.coef, exact.coef, rtol=1e-12)
    assert_allclose(fit.stderr, exact.stderr, rtol=1e-13)


@pytest.mark.parametrize("where", [0, 1234])
@pytest.mark.parametrize("surprise", ["outlier", "huge", "lone", "weight"])
def test_one_row_unlike_the_others(where, surprise, kernel_set):
    rng = np.random.default_rng(1)
    X, y, weights = rng.standard_normal((5000, 2)), rng.standard_normal(5000), np.ones(5000)
    if surprise == "lone":
        X[:, 1] = 0
    X[where, 1] = {"outlier": 1e9, "huge": 1e200, "lone": 1e-200, "weight": 50}[surprise]
    weights[where] = 1e12 if surprise == "weight" else 1
    fit, exact = lsq.fit(X, y, weights=weights), exact_fit(X, y, weights)
    assert_allclose(fit.coef, exact.coef, rtol=1e-11)
    assert_allclose(fit.stderr, exact.stderr, rtol=1e-12)


@pytest.mark.parametrize("p", [*range(1, 28), 47, 48, 49, 64, 65, 66, 130])
@pytest.mark.parametrize("shared", [0, 50])
def test_every_width_on_both_routes(p, shared, kernel_set):
    rng = np.random.default_rng(p)
    n = 700 + 3 * p
    X = rng.standard_normal((n, p)) + shared * rng.standard_normal((n, 1))
    y = X @ rng.standard_normal(p) + rng.standard_normal(n)
    coef, stderr = householder(np.column_stack([np.ones(n), X]), y)
    for order in "CF":
        fit = lsq.fit(np.asarray(X, order=order), y)
        assert_allclose(fit.coef, coef, atol=1e-11, rtol=0)
        assert_allclose(fit.stderr, stderr, rtol=1e-12)


@pytest.mark.parametrize("degree", range(15))
def test_every_degree_and_length(degree, kernel_set):
    rng = np.random.default_rng(degree)
    for n in (*range(degree + 2, 70, 3), 1031, 9001):
        x, y = np.cos(np.linspace(0, np.pi, n)), rng.standard_normal(n)
        for weights in None, rng.uniform(1, 2, n):
            roots = None if weights is None else np.sqrt(weights)
            expected = np.polynomial.Chebyshev.fit(x, y, degree, w=roots)(x)
            assert_allclose(lsq.polyfit(x, y, degree, weights=weights)(x), expected, atol=1e-13)


@pytest.mark.parametrize("closeness", [1, 0.03])
@pytest.mark.parametrize("seed", range(4))
def test_residuals_far_larger_than_the_fit(kernel_set, closeness, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((400, 1)) + closeness * rng.standard_normal((400, 3))
    q = np.linalg.qr(np.c_[np.ones(400), X])[0]
    noise = rng.standard_normal(400)
    y = 1 + X @ [1, 2, 3] + 1e4 * (noise - q @ (q.T @ noise))
    assert_allclose(lsq.fit(X, y).coef, exact_fit(X, y).coef, rtol=1e-13)


@pytest.mark.parametrize("closeness", [1e-4, 1e-6])
@pytest.mark.parametrize("seed", range(4))
def test_the_intercepts_error_beside_nearly_dependent_columns(kernel_set, closeness, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((12, 1)) + closeness * rng.standard_normal((12, 4))
    y = rng.standard_normal(12)
    assert_allclose(lsq.fit(X, y).stderr, exact_fit(X, y).stderr, rtol=1e-14)
