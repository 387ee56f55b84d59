"""`cov` and robust weights on curves. A model that is linear must match the linear fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq

rng = np.random.default_rng(0)
X = np.linspace(0, 2, 60)
Y = (1 + 2 * X + 0.3 * X**2)[:, None] + (0.1 + 0.2 * X)[:, None] * rng.normal(size=(60, 5))
Y[::13] += 3
Y[rng.random(Y.shape) < 0.1] = np.nan


def quadratic(x, a, b, c):
    return a + b * x + c * x**2


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("noise", [{}, {"sigma": 0.1 + X}, {"weights": 1e-60 * (1 + X)}])
@pytest.mark.parametrize(
    "options",
    [
        {"cov": "hc1"},
        {"cov": "hc3", "bounds": (None, [None, None, 0.2])},
        {"cov": "hc2", "loss": "huber"},
        {"cov": "cluster", "clusters": np.arange(60) % 9},
        {"cov": "hac", "lags": 3},
    ],
)
def test_many_curves_have_the_errors_of_linear_fits(options, noise, trace):
    options = options | noise | {"missing": "drop"}
    fits = lsq.fit_curve(quadratic, X, Y, (1, 1, 0), trace=trace, **options)
    for k in 0, 3:
        exact = lsq.polyfit(X, Y[:, k], 2, **options)
        for fit in fits[k], lsq.fit_curve(quadratic, X, Y[:, k], (1, 1, 0), trace=trace, **options):
            assert_allclose(fit.conf_int(), exact.conf_int(), 1e-5)
            assert_allclose(fit.interval(X), exact.interval(X), 1e-5)
            if "loss" in options:
                assert_allclose(fit.weights, exact.weights, atol=1e-5)
                assert_allclose(fits.weights[:, k], exact.weights, atol=1e-5)


def test_a_parameter_that_rests_on_one_point_has_no_hc3_error():
    def model(x, a, b, c):
        return a + b * x + c * (x == 0)

    y = np.nan_to_num(Y)
    for fit in (
        lsq.fit_curve(model, X, y, cov="hc3")[1],
        lsq.fit_curve(model, X, y[:, 1], cov="hc3"),
    ):
        assert_allclose(fit.stderr, lsq.fit(np.c_[X, X == 0], y[:, 1], cov="hc3").stderr)


def test_undetermined_parameters_lose_only_their_own_sandwich_errors():
    y = np.nan_to_num(Y[:, 0])
    with pytest.warns(lsq.RankWarning):
        fit = lsq.fit_curve(lambda x, a, b, c: a + b * c * x, X, y, cov="hc1")
    assert_allclose(fit.stderr, [lsq.fit(X, y, cov="hc1").stderr[0], np.nan, np.nan])


def test_the_weights_of_an_image_are_an_image():
    xy = np.arange(20), np.arange(15)[:, None]
    image = lsq.models.gaussian2d(xy, 5, 9, 7, 2, 3, 1) + rng.normal(0, 0.01, (15, 20))
    image[3, 17] += 4
    fit = lsq.fit_curve(lsq.models.gaussian2d, xy, image, loss="tukey")
    assert np.argwhere(fit.weights == 0).tolist() == [[3, 17]]


def test_sandwich_intervals_cover_the_truth_under_uneven_noise():
    y = 3 * np.exp(-X)[:, None] * (1 + 0.1 * np.random.default_rng(1).normal(size=(60, 2000)))
    fits = lsq.fit_curve(lambda x, a, k: a * np.exp(-k * x), X, y, cov="hc3")
    low, high = fits.conf_int().T
    assert 0.93 < np.mean((low.T < [3, 1]) & (high.T > [3, 1])) < 0.97
