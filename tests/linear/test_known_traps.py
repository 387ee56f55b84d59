"""Small inputs that other tools get wrong."""

import numpy as np
import pytest
from exact import exact_fit, exact_polyfit
from numpy.testing import assert_allclose

import lsqcore as lsq

pytestmark = pytest.mark.usefixtures("kernel_set")


def wiggle(n):
    return (7 * np.arange(n) % 11 - 5) / 8


def test_an_offset_is_not_low_rank():
    k = np.arange(50)
    assert_allclose(lsq.fit(1.8e9 + k, 3 + k / 2).coef, [3 - 9e8, 0.5], rtol=1e-15)


def test_units_are_not_low_rank():
    k = np.arange(40)
    fit = lsq.fit(np.column_stack([1e6 * k, k % 2]), 1 + 2 * k + 5 * (k % 2))
    assert_allclose(fit.coef, [1, 2e-6, 5], rtol=1e-15)


@pytest.mark.parametrize("n", [3, 3000, 300_000])
def test_true_low_rank_is_found(n):
    group = np.arange(n) % 3
    with pytest.warns(lsq.RankWarning, match="x0, x1, x2"):
        fit = lsq.fit(np.eye(3)[group], 2 + 2 * group)
    assert_allclose(fit.coef, [4, -2, 0, 2], atol=1e-13)
    assert fit.rank == 3


def test_a_narrow_dtype_is_widened_first():
    x = (2000 + np.arange(2000) / 128).astype(np.float32)
    fit = lsq.polyfit(x, (x.astype(float) - 2008) ** 2, 2)
    assert_allclose(fit.coef, [4032064, -4016, 1], rtol=1e-15)


def test_datetimes():
    k = np.arange(60)
    times = np.datetime64("2026-01-01", "ns") + k * np.timedelta64(1, "s")
    assert_allclose(lsq.polyfit(times, (k - 30) ** 2, 2)(times[[0, 30]]), [900, 0], atol=1e-12)


def test_nan_under_zero_weight():
    y = np.array([1, 3, np.nan, 7, 9, 11])
    assert_allclose(lsq.fit(np.arange(6), y, weights=[1, 1, 0, 1, 1, 1]).coef, [1, 2], rtol=1e-15)


def test_a_mask_is_obeyed():
    y = np.ma.masked_equal([1, 3, 5, 7, 9, 11, 13, -999], -999)
    assert_allclose(lsq.polyfit(np.arange(8), y, 1).coef, [1, 2], rtol=1e-15)


def test_weights_multiply_squares():
    fit = lsq.polyfit([0, 1, 2, 3], [0, 1, 2, 7], 1, weights=[1, 1, 1, 1 / 16])
    assert_allclose(fit.coef[1], 67 / 55, rtol=1e-15)


def test_zero_weights_are_not_counted():
    k = np.arange(20)
    fit = lsq.fit(k, k + wiggle(20), weights=k < 5)
    assert (fit.nobs, fit.dof) == (5, 3)
    assert_allclose(fit.stderr[1], 0.1375, rtol=1e-14)


def test_listed_powers_are_of_the_users_x():
    k = np.arange(9)
    assert_allclose(lsq.polyfit(k, 1 + 3 * k**2, [0, 2]).coef, [1, 3], rtol=1e-15)


def test_covariance_far_from_zero():
    x = 1e6 + np.arange(30)
    cov = lsq.polyfit(x, wiggle(30), 2).cov
    assert cov[2, 2] == pytest.approx(1.30e-6, rel=5e-3)
    assert_allclose(np.diag(cov), exact_polyfit(x, wiggle(30), 2).stderr ** 2, rtol=1e-13)


@pytest.mark.parametrize("unit", [1e160, 1e-160, 1e300, 1e-300])
@pytest.mark.parametrize("n", [20, 3000])
def test_squares_neither_overflow_nor_vanish(unit, n):
    x = np.arange(n) + 1.0
    y = 1 + 2 * x + wiggle(n)
    plain = exact_fit(x, y)
    for call in lsq.fit, lambda x, y, **options: lsq.polyfit(x, y, 1, **options):
        for fit, factors in [
            (call(x * unit, y), np.array([1, 1 / unit])),
            (call(x, y * unit), unit),
            (call(x, y, weights=np.full(n, unit)), 1),
        ]:
            assert_allclose(fit.coef, plain.coef * factors, rtol=1e-11)
            assert_allclose(fit.stderr, plain.stderr * factors, rtol=1e-11)
        known = call(x, y * unit, sigma=unit)
        assert_allclose(known.stderr, call(x, y, sigma=1).stderr * unit, rtol=1e-13)
        assert known.rss == pytest.approx(plain.rss, rel=1e-11)


def test_raw_pixel_coordinates():
    x, y = np.linspace(0, 6000, 61), np.linspace(0, 6000, 41)
    z = 7 + (x / 3000) ** 4 - (x / 3000) ** 2 * (y[:, None] / 3000) ** 2
    hidden = np.random.default_rng(0).random(z.shape) < 0.1
    fit = lsq.polyfit2d(x, y, np.ma.masked_array(np.where(hidden, -999, z), hidden), 4)
    assert fit.rank == 15
    assert_allclose(fit(x, y[:, None]), z, atol=1e-13)
