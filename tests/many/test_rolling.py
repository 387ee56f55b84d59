from functools import cache

import numpy as np
import pytest
from exact import exact_polyfit
from hypothesis import given
from hypothesis import strategies as st
from members import assert_members
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import lsqcore as lsq


def rows(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(2, 1, (n, p))
    return X, 1 + X.sum(axis=1) + rng.normal(size=n)


def assert_windows(X, y, window, ends, rtol=1e-11, noise=None, **options):
    noise = noise or {}
    fits = lsq.fit_rolling(X, y, window, min_rows=1, **noise, **options)

    def alone(end):
        own = slice(0 if window is None else max(0, end + 1 - window), end + 1)
        return lsq.fit(X[own], y[own], **{k: v[own] for k, v in noise.items()}, **options)

    assert_members(fits, alone, rtol=rtol, only=ends)
    return fits


def test_an_outlier_that_has_left_causes_no_drift(kernel_set):
    x = 7 * np.arange(200) % 11 / 10
    y = 4 - 3 * x
    x[15] = 1e9
    assert_allclose(lsq.fit_rolling(x, y, 12).coef[27:], [[4, -3]] * 173, rtol=1e-15)


@pytest.mark.parametrize("window", [5, 64, 200, 700])
@pytest.mark.parametrize("outlier", [1e9, 1e300])
def test_a_row_that_has_left_leaves_no_trace(kernel_set, window, outlier):
    X, y = rows(2000, 2)
    clean = lsq.fit_rolling(X, y, window)
    X[0, 0] = X[333, 1] = y[400] = outlier
    fits = lsq.fit_rolling(X, y, window)
    assert_array_equal(fits.coef[400 + window :], clean.coef[400 + window :])
    assert_array_equal(fits.stderr[400 + window :], clean.stderr[400 + window :])


@given(st.integers(1, 1500), st.none() | st.integers(1, 600), st.integers(1, 7), st.booleans())
def test_any_size(kernel_set, n, window, p, intercept):
    assert_windows(*rows(n, p), window, [0, n // 3, n // 2, n - 1], intercept=intercept)


@pytest.mark.parametrize("window", [7, 65, 130, 300, None])
def test_every_row_is_in_the_right_windows(kernel_set, window):
    y = np.random.default_rng(0).integers(1000, size=2100)
    fits = lsq.fit_rolling(np.empty((2100, 0)), y, window, min_rows=1)
    ones = np.ones(window or 2100)
    assert_array_equal(fits.nobs, np.convolve(np.ones(2100), ones)[:2100])
    assert_allclose(fits.coef[:, 0] * fits.nobs, np.convolve(y, ones)[:2100], rtol=1e-14)


@pytest.mark.parametrize("window", [6, 100, 400, None])
@pytest.mark.parametrize("name", ["weights", "sigma"])
def test_gaps_masks_and_weights(kernel_set, window, name):
    rng = np.random.default_rng(2)
    X, y = rows(1500, 2)
    X[rng.random(X.shape) < 0.1] = np.nan
    y = np.ma.masked_array(y, rng.random(1500) < 0.1)
    y[300:800] = np.ma.masked
    noise = {name: rng.uniform(0.1, 5, 1500)}
    assert_windows(X, y, window, range(1, 1500, 53), noise=noise, missing="drop")


@pytest.mark.parametrize("window", [20, 500])
def test_units_offsets_and_dates(kernel_set, window):
    X, y = rows(1200, 2)
    ends, k = [600, 1199], np.arange(1200)
    assert_windows(X * [1e-200, 1e120], y * 1e-90, window, ends)
    assert_windows(X, y, window, ends, noise={"weights": 1e-250 * (1 + k % 3)})
    assert_windows(X, y, window, ends, noise={"sigma": 1e120 * (1 + k % 3)})
    assert_windows(np.c_[1.8e9 + k, X], y + 1e9, window, ends)
    assert_windows(np.datetime64("2024-01-01T00:00:00.000000000") + k * 1001, y, window, ends)
    X[::50] *= 1e9
    assert_windows(X, y, window, ends, noise={"weights": np.where(k % 50, 1, 1e-20)})


def test_weights_may_fade_to_nothing():
    X, y = rows(3000, 2)
    weights = 0.7 ** np.arange(3000.0)[::-1]
    last, single = lsq.fit_rolling(X, y, None, weights=weights)[-1], lsq.fit(X, y, weights=weights)
    assert_allclose([last.coef, last.stderr], [single.coef, single.stderr], rtol=1e-13)
    n, logs = last.nobs, np.log(weights[weights > 0]).sum()
    assert_allclose(last.aic, n * (np.log(2 * np.pi * last.rss / n) + 1) - logs + 6, rtol=1e-13)


@pytest.mark.parametrize("window", [10, 300])
def test_a_column_that_stands_still_is_a_status(kernel_set, window):
    X, y = rows(2000, 3)
    X[400:800, 1], X[1200:1600, 2] = 0.1, 0.3 * X[1200:1600, 0] + 7
    status = lsq.fit_rolling(X, y, window).status
    still = [*range(399 + window, 800), *range(1199 + window, 1600)]
    assert np.flatnonzero(status == lsq.Status.RANK_DEFICIENT).tolist() == still
    assert np.count_nonzero(status) == window - 1 + len(still)


def test_min_rows():
    X, y = rows(30, 1)
    y[12] = np.nan
    for min_rows, short in (None, range(4)), (3, range(2)), (5, [*range(4), *range(12, 17)]):
        fits = lsq.fit_rolling(X, y, 5, min_rows=min_rows, missing="drop")
        assert np.flatnonzero(fits.status).tolist() == list(short)
        assert np.flatnonzero(np.isnan(fits.coef[:, 0])).tolist() == list(short)
    assert np.flatnonzero(lsq.fit_rolling(X[:9], y[:9], None).status).tolist() == [0]
    assert lsq.fit_rolling(X[:9], y[:9], 10**30).status.all()
    assert lsq.fit_rolling(X[:0], y[:0], 3).r2.shape == (0,)


def test_bases():
    X, y = rows(400, 1)
    assert_windows(X, y, 30, [100, 399], basis=lsq.basis.Fourier(4, 2))
    assert_windows(1e6 + np.arange(400), y, 300, [100, 399], basis=lsq.basis.Polynomial(3))
    assert_windows(X, y, 300, [399], basis=lsq.basis.BSpline(3, domain=(-2, 6)))
    with pytest.raises(ValueError, match="give it domain"):
        lsq.fit_rolling(X, y, 30, basis=lsq.basis.Chebyshev(2))


@pytest.mark.parametrize("window", [9, 64, 201, 700, None])
@pytest.mark.parametrize(("degree", "noise"), [(2, 1), (2, 1e-9), (3, 1), (4, 1e-3), (6, 1)])
def test_polynomials_against_exact_arithmetic(kernel_set, window, degree, noise):
    rng = np.random.default_rng(degree)
    x = 1.7e9 + np.cumsum(rng.uniform(0.5, 2, 1500))
    y = 1e3 + ((x - x[800]) / 300) ** degree + noise * rng.normal(size=1500)
    weights = 10 ** rng.uniform(-2, 2, 1500) if degree == 3 else np.ones(1500)
    options = {"weights": weights} if degree == 3 else {}
    fits = lsq.fit_rolling(x, y, window, basis=lsq.basis.Polynomial(degree), **options)
    for end in 767, 1499:
        own = slice(end + 1 - (window or end + 1), end + 1)
        exact = exact_window(x[own].tobytes(), y[own].tobytes(), degree, weights[own].tobytes())
        assert (
            np.abs(fits.coef[end] - exact.coef) <= 1e-12 * (abs(exact.coef) + exact.stderr)
        ).all()
        assert_allclose(fits.stderr[end], exact.stderr, rtol=1e-11)
        alone = lsq.polyfit(x[own], y[own], degree, weights=weights[own])
        assert_allclose(fits[end](x[own]), alone(x[own]), rtol=1e-13)
        assert_allclose(fits.r2[end], alone.r2, atol=1e-12)


@cache
def exact_window(x, y, degree, weights):
    return exact_polyfit(np.frombuffer(x), np.frombuffer(y), degree, np.frombuffer(weights))


@pytest.mark.parametrize("window", [7, 150, 400])
def test_polynomials_with_gaps_outliers_and_repeats(kernel_set, window):
    X, y = rows(2500, 1)
    x, basis, weights = X[:, 0], lsq.basis.Polynomial(2), np.ones(2500)
    y[::5], x[700:900], x[1000:1500] = np.nan, np.nan, np.arange(500) % 2
    clean = lsq.fit_rolling(x, y, window, min_rows=1, basis=basis, missing="drop", weights=weights)
    x[[63, 1601]], weights[1601] = (1e200, 1e7), 1e-30
    ends = [*range(64 + window, 2500, 53), 1601, 1602, 1600 + window]
    noise = {"weights": weights}
    fits = assert_windows(x, y, window, ends, 1e-9, noise, basis=basis, missing="drop")
    assert fits.status[1499] == lsq.Status.RANK_DEFICIENT
    assert_allclose(fits.coef[63 + window : 1601], clean.coef[63 + window : 1601], rtol=1e-12)


def test_a_polynomial_in_very_long_windows():
    x = np.arange(400_000.0)
    fits = lsq.fit_rolling(x, 3 - 2 * x + x * x, 200_000, basis=lsq.basis.Polynomial(2))
    assert_allclose(fits.coef[199_999::1000], [[3, -2, 1]] * 201, rtol=1e-14)


def test_threads_do_not_change_the_bits():
    X, y = rows(20_000, 3)
    with threadpool_limits(1):
        alone = lsq.fit_rolling(X, y, 1000)
    assert_array_equal(lsq.fit_rolling(X, y, 1000).coef, alone.coef)


@pytest.mark.parametrize("window", [2, 4, 300])
def test_bad_values(window):
    X, y = rows(500, 2)
    with pytest.raises(ValueError, match="weights is negative"):
        lsq.fit_rolling(X, y, window, weights=np.r_[np.ones(499), -1])
    for row in 0, 499:
        for value in np.nan, np.inf:
            bad = X.copy()
            bad[row, 1] = value
            with pytest.raises(ValueError, match=f"column 1 of X is .* at row {row}"):
                lsq.fit_rolling(bad, y, window)


def test_bad_windows():
    X, y = rows(20, 1)
    with pytest.raises(ValueError, match="window must be at least 1"):
        lsq.fit_rolling(X, y, 0)
    with pytest.raises(TypeError, match="whole number"):
        lsq.fit_rolling(X, y, "3D")
    with pytest.raises(ValueError, match="cannot reach"):
        lsq.fit_rolling(X, y, 4, min_rows=5)
