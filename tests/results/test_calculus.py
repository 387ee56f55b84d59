import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.polynomial import polyvander
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore.basis import BSpline, Fourier

X = np.linspace(0, 4, 41)
NOISE = 0.05 * np.random.default_rng(0).normal(size=(41, 3))
Y = np.exp(X / 2) + NOISE[:, 0]


def estimate(fit, gradients):
    gradients = np.atleast_2d(gradients)
    return gradients @ fit.coef, np.sqrt(np.vecdot(gradients @ fit.cov, gradients))


def peak(x, height, center, width, slope):
    return height * np.exp(-(((x - center) / width) ** 2) / 2) + slope * x


@pytest.mark.parametrize("options", [{}, {"cov": "hc3"}, {"loss": "huber"}, {"sigma": 0.1}])
def test_polynomials_follow_their_covariance(options):
    fit, at, k = lsq.polyfit(X, Y, 3, **options), np.array([0.5, 3, 5]), np.arange(4)
    assert_allclose(fit.derivative(at), estimate(fit, k * at[:, None] ** (k - 1.0)))
    assert_allclose(fit.derivative(1, 3), np.ravel(estimate(fit, [0, 0, 0, 6])))
    assert fit.derivative(1, 4) == (0, 0)
    assert_allclose(fit.integral(1, at), estimate(fit, (at[:, None] ** (k + 1) - 1) / (k + 1)))
    x, error = fit.inverse([2, 5], sigma=0.1)
    assert_allclose(fit(x), [2, 5], rtol=1e-14)
    spread = np.hypot(estimate(fit, polyvander(x, 3))[1], 0.1)
    assert_allclose(error, spread / fit.derivative(x)[0])


@pytest.mark.parametrize("degree", [1, 6])
def test_dates_keep_their_digits(degree):
    start = np.datetime64("2025-03-01T00:00:00", "ns")
    times = start + (np.arange(41) * 100).astype("m8[ms]")
    far, near = lsq.polyfit(times, Y, degree), lsq.polyfit(X, Y, degree)
    assert_allclose(far.derivative(times), near.derivative(X), rtol=1e-10)
    assert_allclose(far.integral(times[3], times), near.integral(X[3], X), rtol=1e-10, atol=1e-14)
    when, error = far.inverse(3.0)
    seconds = np.array([when - start, error]) / np.timedelta64(1, "s")
    assert_allclose(seconds, near.inverse(3.0), atol=2e-9)
    with pytest.raises(TypeError, match="dates"):
        far.derivative(1.0)


def test_other_bases():
    fit, at, w = lsq.fit(X + 1e9, Y, basis=Fourier(8, 1)), np.array([0.0, 1, 2.5]), np.pi / 4
    slopes = np.column_stack([0 * at, w * np.cos(w * at), -w * np.sin(w * at)])
    assert_allclose(fit.derivative(at + 1e9), estimate(fit, slopes), rtol=1e-8)
    areas = np.column_stack([at, (1 - np.cos(w * at)) / w, np.sin(w * at) / w])
    assert_allclose(fit.integral(1e9, at + 1e9), estimate(fit, areas), rtol=1e-7)
    spline, cubic = lsq.fit(X, Y, basis=BSpline(2)), lsq.polyfit(X, Y, 3)
    for order in 1, 2:
        assert_allclose(spline.derivative(X, order), cubic.derivative(X, order), rtol=1e-7)
    assert_allclose(spline.integral([4, 1], 1), cubic.integral([4, 1], 1), rtol=1e-12)
    assert_allclose(spline.inverse(3), cubic.inverse(3), rtol=1e-8)


def test_a_narrow_peak_on_a_wide_range():
    x = np.linspace(4000, 8000, 8000)
    y = peak(x, 10, 6563, 1.2, 1e-3) + 0.1 * np.random.default_rng(0).normal(size=8000)
    fit = lsq.fit_curve(peak, x, y, [9, 6563, 1, 0])
    area = fit.derive(lambda height, width, slope: height * width * math.tau**0.5 + slope * 24e6)
    assert_allclose(fit.integral(4000, 8000), area, rtol=1e-7)

    def rise(height, center, width, slope):
        return slope - (6564 - center) / width**2 * peak(6564, height, center, width, 0)

    assert_allclose(fit.derivative(6564), fit.derive(rise), rtol=1e-6)
    assert_allclose(fit.derivative(fit.coef[1])[0], fit.coef[3], rtol=1e-6)
    with pytest.raises(ValueError, match="at 2 places"):
        fit.inverse(12, within=(4000, 8000))
    assert_allclose(fit(fit.inverse(12, within=(6563, 6600))[0]), 12)


def test_derive():
    fit = lsq.polyfit(X, Y, 2)
    a, b, c = fit.coef
    vertex = -b / 2 / c, estimate(fit, [0, -0.5 / c, b / 2 / c**2])[1][0]
    assert_allclose(fit.derive(lambda p: -p["x"] / 2 / p["x^2"]), vertex, rtol=1e-7)
    assert_allclose(fit.derive(lambda **p: -p["x"] / 2 / p["x^2"]), vertex, rtol=1e-7)
    expected = math.log(a), fit.stderr[0] / a
    assert_allclose(fit.derive(lambda intercept: math.log(intercept)), expected, rtol=1e-7)
    line, at = lsq.fit(X + 1e7, Y), np.array([1e7, 1e7 + 2])
    assert_allclose(
        line.derive(lambda intercept, x: intercept + x * at), line.derivative(at, 0), 1e-5
    )
    for function in (lambda slope: 2 * slope), (lambda slope, x: x):
        with pytest.raises(TypeError, match="no coefficient 'slope'"):
            fit.derive(function)


def test_what_is_undetermined_has_no_finite_error():
    with pytest.warns(lsq.RankWarning):
        fit = lsq.fit(np.column_stack([X, X]), Y)
    line = lsq.fit(X, Y)
    assert_allclose(fit.derive(lambda x0, x1: x0 + x1), [line.coef[1], line.stderr[1]], rtol=1e-7)
    assert fit.derive(lambda x0: x0)[1] == np.inf
    assert np.isnan(lsq.ridge(X, Y, 1).derivative(1)[1])


def test_inverse_says_how_many_solutions_there_are():
    fit = lsq.polyfit(X, (X - 2) ** 2, 2)
    with pytest.raises(ValueError, match="at 2 places between 0 and 4"):
        fit.inverse(1)
    with pytest.raises(ValueError, match="never takes the value 9"):
        fit.inverse(9)
    assert_allclose(fit.inverse([9, np.nan], within=(2, 9))[0], [5, np.nan])
    assert_allclose(lsq.fit(X, 2 + X).inverse(0)[0], -2)
    with pytest.raises(TypeError, match="one numeric variable"):
        lsq.fit(NOISE, Y).inverse(1)
    with pytest.raises(ValueError, match="infinite"):
        fit.integral(0, np.inf)


@given(st.sampled_from(["polynomial", "gaps", "spline", "curve"]))
def test_each_member_is_its_single_fit(kind):
    Ys = np.exp(X / 2)[:, None] + NOISE
    Ys[3 : 3 + (kind == "gaps"), 1] = np.nan

    def solve(y):
        if kind == "curve":
            return lsq.fit_curve(lambda x, a, b: a * np.exp(b * x), X, y, [1, 1])
        basis = BSpline(3) if kind == "spline" else lsq.basis.Polynomial(3)
        return lsq.fit(X, y, basis=basis, missing="drop")

    def results(fit):
        last = fit.derive(lambda p: p[fit.names[-1]] ** 2)
        found = fit.derivative([1, 2]), fit.integral(0, [1, 2]), fit.inverse([2, 3], within=(0, 4))
        return np.concatenate([*found, np.array(last)[:, None]], axis=1)

    many = results(solve(Ys))
    for i in range(3):
        assert_allclose(many[..., i], results(solve(Ys[:, i])), rtol=1e-5)


@pytest.mark.parametrize("rate", [-60, -1, 1e-3, 3, 200])
def test_the_inverse_of_a_curve_has_every_digit_however_steep(rate):
    x = np.linspace(0, 2, 40)
    held = {"rate": rate, "offset": 0}
    fit = lsq.fit_curve(lsq.models.exponential, x, np.exp(rate * x), fixed=held)
    at = np.r_[0, np.random.default_rng(0).uniform(0, 2, 50), 2]
    assert_allclose(fit.inverse(fit(at))[0], at, rtol=1e-14, atol=1e-15 / min(abs(rate), 1))
