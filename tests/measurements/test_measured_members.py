"""Errors in x and correlated noise on many members: each equals its single fit."""

import numpy as np
import pytest
from members import assert_members
from numpy.testing import assert_allclose
from scipy import sparse

import lsqcore as lsq
from lsqcore._methods.method import Method


@pytest.fixture
def without_single_fits(monkeypatch):
    """Makes a call whose members must all go through the accelerator."""

    def call(fit, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.delattr(Method, "fit")
            return fit(*arguments, **options)

    return call


def planes(count, n, unit=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, n, 3)) * [1, 100, 0.01] + [0, 1e4, 0]
    y = X @ [1, -0.02, 50] + 0.2 * rng.normal(size=(count, n))
    sigma, sigma_x = rng.uniform(0.1, 0.3, y.shape), rng.uniform(0, 0.1, X.shape) * [1, 0, 0.01]
    return X / unit, y * unit, sigma * unit, sigma_x / unit


def correlations(n, form):
    lags = np.abs(np.arange(n) - np.arange(n)[:, None])
    roots = np.random.default_rng(1).uniform(0.5, 2, n)
    matrix = 0.3**lags * (lags < (n if form == "dense" else 3)) * roots * roots[:, None]
    return matrix, sparse.csr_array(matrix) if form == "sparse" else matrix


@pytest.mark.parametrize("unit", [1, 1e60])
@pytest.mark.parametrize(("count", "n"), [(5, 21), (2, 700)])
def test_planes_of_a_stack(kernel_set, without_single_fits, count, n, unit):
    X, y, sigma, sigma_x = planes(count, n, unit)
    y[0, 3] = y[1, -2:] = np.nan
    fits = without_single_fits(lsq.fit_stack, X, y, sigma=sigma, sigma_x=sigma_x, missing="drop")
    assert fits.converged.all()

    def alone(i):
        return lsq.fit(X[i], y[i], sigma=sigma[i], sigma_x=sigma_x[i], missing="drop")

    assert_members(fits, alone, X[0, :2], 1e-7)


def test_planes_of_groups_and_windows(without_single_fits):
    X, y, sigma, sigma_x = (part[0] for part in planes(1, 60))

    def alone(rows, **options):
        return lsq.fit(X[rows], y[rows], sigma=sigma[rows], sigma_x=sigma_x[rows], **options)

    errors, labels = {"sigma": sigma, "sigma_x": sigma_x}, np.arange(60) % 3
    fits = without_single_fits(lsq.fit_groups, X, y, labels, **errors)
    assert_members(fits, lambda i: alone(labels == i), X[:2], 1e-7)
    fits = lsq.fit_groups(X, y, labels, intercept=False, **errors)
    assert_members(fits, lambda i: alone(labels == i, intercept=False), X[:2], 1e-7)
    fits = without_single_fits(lsq.fit_rolling, X, y, 25, **errors)
    assert_members(fits, lambda i: alone(slice(i - 24, i + 1)), X[:2], 1e-7, only=[24, 40, 59])
    assert np.isnan([fits.coef[:24], fits.stderr[:24]]).all()


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize(("degree", "sigma_x"), [(1, 0.2), (1, 4.0), (2, 0.2), (1, 0)])
def test_polynomials_of_series(count, degree, sigma_x):
    rng, x = np.random.default_rng(2), np.linspace(10, 20, 30)
    Y = 2 * x[:, None] + rng.normal(size=(30, count))
    fits = lsq.polyfit(x, Y, degree, sigma=0.5, sigma_x=sigma_x)

    def alone(i):
        return lsq.polyfit(x, Y[:, i], degree, sigma=0.5, sigma_x=sigma_x)

    assert_members(fits, alone, x[:2], 1e-6, only=[0, count - 1])


@pytest.mark.parametrize("sigma", [1, 1e-5, 1e-20])
def test_lines_are_demings(sigma):
    rng, x = np.random.default_rng(3), np.linspace(0, 10, 40)
    X, y = x + 0.2 * rng.normal(size=(6, 40)), 3 * x + sigma * rng.normal(size=(6, 40))
    (xx, xy), (_, yy) = np.moveaxis([np.cov(*pair) for pair in zip(X, y, strict=True)], 0, -1)
    gap = yy - (ratio := (sigma / 0.2) ** 2) * xx
    fits = lsq.fit_stack(X[..., None], y, sigma=sigma, sigma_x=0.2)
    assert_allclose(fits.coef[:, 1], (gap + np.sqrt(gap**2 + 4 * ratio * xy**2)) / (2 * xy), 1e-9)


@pytest.mark.parametrize("form", ["dense", "band", "sparse"])
def test_correlated_members(kernel_set, without_single_fits, form):
    X, y, *_ = planes(4, 36)
    whole, given = correlations(36, form)
    y[1, 5] = y[2, :3] = np.nan

    def alone(X, y, rows=slice(None)):
        return lsq.fit(X[rows], y[rows], noise_cov=whole[rows][:, rows], missing="drop")

    def many(fit, *data):
        return without_single_fits(fit, *data, noise_cov=given, missing="drop")

    at, labels = X[0, :2], np.arange(36) % 5 < 2
    assert_members(many(lsq.fit_stack, X, y), lambda i: alone(X[i], y[i]), at, 1e-9)
    assert_members(many(lsq.fit, X[0], y.T), lambda i: alone(X[0], y[i]), at, 1e-9)
    fits = many(lsq.fit_groups, X[1], y[1], labels)
    assert_members(fits, lambda i: alone(X[1], y[1], labels == i), at, 1e-9)
    fits = many(lsq.fit_rolling, X[1], y[1], 12)
    assert_members(fits, lambda i: alone(X[1], y[1], slice(i - 11, i + 1)), at, 1e-9, [11, 35])


@pytest.mark.parametrize("intercept", [True, False])
def test_a_matrix_for_each_member(intercept):
    X, y, *_ = planes(2, 20)
    matrices = np.array([correlations(20, "dense")[0], 1e6 * correlations(20, "band")[0]])
    fits = lsq.fit_stack(X, y, noise_cov=matrices, intercept=intercept)
    assert_members(
        fits, lambda i: lsq.fit(X[i], y[i], noise_cov=matrices[i], intercept=intercept), None, 1e-9
    )


@pytest.mark.parametrize(
    ("below", "above", "message"),
    [(0.5, 0.1, "symmetric"), (2, 2, "positive"), (1, 1, "positive"), (np.nan, 0, "is nan")],
)
def test_one_member_has_a_bad_matrix(below, above, message):
    X, y, *_ = planes(3, 20)
    matrices = np.tile(np.eye(20), (3, 1, 1))
    matrices[2, 7, 4], matrices[2, 4, 7] = below, above
    with pytest.raises(ValueError, match=message):
        lsq.fit_stack(X, y, noise_cov=matrices)
