"""Calculus on models that mind which points they get, at the edge of a domain, and to infinity."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import odeint, solve_ivp

import lsqcore as lsq
from lsqcore.models import gaussian, lorentzian

t = np.linspace(0, 5, 40)
noise = 0.02 * np.random.default_rng(0).normal(size=40)


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def from_the_first(t, height, rate):
    return decay(abs(t - t[0]), height, rate)


def by_odeint(t, height, rate):
    return odeint(lambda y, _: -rate * y, height, t, rtol=1e-11)[:, 0]


def by_solve_ivp(t, height, rate):
    return solve_ivp(lambda _, y: -rate * y, (0, 5), [height], "DOP853", t, rtol=1e-5).y[0]


@pytest.mark.parametrize("model", [from_the_first, by_odeint, by_solve_ivp])
def test_a_model_that_needs_its_points_in_order(model):
    y = decay(t, 3, 0.8) + noise
    fit, plain = (lsq.fit_curve(own, t, y, [3, 0.8]) for own in (model, decay))
    fit = pickle.loads(pickle.dumps(fit))
    assert_allclose(fit.derivative([2, 0, 5]), plain.derivative([2, 0, 5]), 2e-3)
    assert_allclose(fit.integral(1, 3), plain.integral(1, 3), 1e-3)
    assert_allclose(fit.inverse(1.0), plain.inverse(1.0), 1e-3)
    assert np.isnan(fit.derivative(-1)).all()


def test_a_model_that_counts_from_the_first_of_falling_points():
    fit = lsq.fit_curve(from_the_first, t[::-1], decay(t, 3, 0.8))
    assert_allclose(fit.derivative(4)[0], 0.8 * decay(1, 3, 0.8), 1e-7)


@pytest.mark.parametrize(
    "model",
    [
        lambda t, a, k: np.convolve(decay(t, a, k), [0.25, 0.5, 0.25], "same"),
        lambda t, a, k: decay(t - t.mean(), a, k),
        lambda t, a, k: np.cumsum(decay(t, a, k)),
    ],
)
def test_a_model_that_is_no_function_of_x_alone(model):
    fit = lsq.fit_curve(model, t, model(t, 3, 0.8) + noise, [3, 0.8])
    for use in lambda: fit.derivative(1), lambda: fit.integral(1, 2), lambda: fit.inverse(1):
        with pytest.raises(TypeError, match="depends on the other points"):
            use()


def test_a_slope_at_the_edge_of_the_domain():
    fit = lsq.fit_curve(lambda x, a, b: a * x + b * x**3.5, t, 2 * t + t**3.5 + noise)
    assert_allclose(fit.derivative(0), [fit.coef[0], fit.stderr[0]], 1e-6)


@pytest.mark.parametrize(("peak", "area"), [(gaussian, np.sqrt(2 * np.pi)), (lorentzian, np.pi)])
def test_the_whole_area_of_a_peak(peak, area):
    y = peak(t, 3, 2, 0.3, 0) + noise
    fit = lsq.fit_curve(peak, t, y, fixed={"offset": 0})
    whole = np.array(fit.derive(lambda b: area * b["amplitude"] * b[fit.names[2]]))
    assert_allclose(fit.integral(-np.inf, np.inf), whole, 1e-6)
    found = fit.integral([np.inf, -np.inf, 1, np.nan], fit.coef[1])[0]
    assert_allclose(found, [-whole[0] / 2, whole[0] / 2, fit.integral(1, fit.coef[1])[0], np.nan])
    with pytest.raises(ValueError, match="does not fall to 0"):
        lsq.fit_curve(peak, t, y).integral(0, np.inf)


def test_only_the_members_that_die_away_have_an_area():
    fits = lsq.fit_curve(decay, t, decay(t[:, None], 3, np.array([0.8, 1e-3, -0.1])))
    assert_allclose(fits.integral(0, np.inf)[0], [3 / 0.8, 3000, np.nan], 1e-7)
    with pytest.raises(ValueError, match="must not be infinite"):
        lsq.fit(t, noise).integral(0, np.inf)


def test_a_narrow_peak_at_the_low_end_of_many_decades():
    x = np.geomspace(1e-3, 1e3, 400)
    fit = lsq.fit_curve(gaussian, x, gaussian(x, 1, 0.02, 0.002, 0), [1, 0.02, 0.003])
    assert_allclose(fit.integral(0, 1e3)[0], 0.002 * np.sqrt(2 * np.pi))
    with pytest.raises(ValueError, match="at 2 places"):
        fit.inverse(0.5)


def test_a_pole_has_no_area():
    for power, area in (-1.5, np.nan), (-1, np.nan), (-0.5, 4):
        fit = lsq.fit_curve(lambda x, a, b: a * x**b, t[1:], 2 * t[1:] ** power)
        assert_allclose(fit.integral(0, 1)[0], area, 1e-6)


def test_one_named_predictor():
    y = decay(t, 3, 0.8) + noise
    fit = lsq.fit_curve(lambda x, height, rate: decay(x.t, height, rate), {"t": t}, y)
    plain = lsq.fit_curve(decay, t, y)
    assert_allclose(fit.derivative([1, 2]), plain.derivative([1, 2]), 1e-6)
    assert_allclose(fit.inverse(1), plain.inverse(1), 1e-6)
