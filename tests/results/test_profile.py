"""Profile-likelihood intervals, beside profiles that are worked out another way."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import lsqcore as lsq

# NIST's BoxBOD, from Box, Hunter and Hunter (1978).
DAYS, DEMAND = np.array([1.0, 2, 3, 5, 7, 10]), np.array([109.0, 149, 149, 191, 213, 224])
t = np.linspace(0, 4, 25)


def rise(x, level, rate):
    return level * (1 - np.exp(-rate * x))


def decay(x, height, rate, level):
    return height * np.exp(-rate * x) + level


def noisy(*shape, seed=0):
    return decay(t, 3, 1.2, 1) + 0.15 * np.random.default_rng(seed).normal(size=(*shape, len(t)))


@pytest.mark.parametrize("trace", [True, False])
def test_boxbod(trace):
    fit = lsq.fit_curve(rise, DAYS, DEMAND, [100, 0.75], trace=trace)
    limit = 1168.0088766 * (1 + stats.t.ppf(0.975, 4) ** 2 / 4)

    def at_rate(rate):
        return np.linalg.lstsq(rise(DAYS, 1, rate)[:, None], DEMAND)[1][0] - limit

    def at_level(level):
        def cost(rate):
            return np.sum((rise(DAYS, level, rate) - DEMAND) ** 2)

        return optimize.minimize_scalar(cost, (0.1, 0.5)).fun - limit

    expected = [
        [optimize.brentq(at_level, 214, end) for end in (150, 400)],
        [optimize.brentq(at_rate, 0.55, end) for end in (0.1, 3)],
    ]
    found = fit.profile(DAYS, DEMAND)
    assert_allclose(found, expected, 1e-5)
    below, above = abs(found[1] - fit.coef[1])
    assert above > 1.8 * below


@pytest.mark.parametrize("noise", [{}, {"sigma": 0.1 + t / 9}, {"weights": 1 + t}], ids=list)
@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
def test_a_linear_curve_gives_its_plain_intervals(noise, scale):
    y, noise = noisy() * scale, {k: v * scale if k == "sigma" else v for k, v in noise.items()}
    fit = lsq.fit_curve(lambda x, a, b, c: a + b * x + c * x**2, t, y, [scale] * 3, **noise)
    assert_allclose(fit.profile(t, y, 0.8, **noise), fit.conf_int(0.8), 1e-6)


@settings(max_examples=20)
@given(st.integers(0, 999), st.floats(0.5, 0.999))
def test_holding_a_parameter_at_an_end_costs_the_quantile(seed, level):
    y = noisy(seed=seed)
    fit = lsq.fit_curve(decay, t, y, [3, 1, 1], sigma=0.15)
    for name, ends in zip(fit.names, fit.profile(t, y, level), strict=True):
        for end in ends:
            held = lsq.fit_curve(decay, t, y, fit.coef, sigma=0.15, fixed={name: end})
            assert_allclose(held.chi2 - fit.chi2, stats.chi2.ppf(level, 1), 2e-4)


def test_an_end_that_the_data_does_not_limit():
    fit = lsq.fit_curve(rise, DAYS, DEMAND, [100, 0.75])
    assert fit.profile(DAYS, DEMAND, 0.9999)[1, 1] == np.inf
    fit = lsq.fit_curve(rise, DAYS, DEMAND, [100, 0.75], bounds={"rate": (0.4, 5)})
    assert_array_equal(fit.profile(DAYS, DEMAND, 0.9999)[1], [0.4, 5])


def test_fixed_and_bounded_parameters():
    y = noisy()
    fit = lsq.fit_curve(decay, t, y, fixed={"height": 3}, bounds={"level": (1.1, 9)})
    height, rate, level = fit.profile(t, y)
    assert np.isnan(height).all()
    assert rate[0] < fit.params["rate"] < rate[1]
    assert fit.params["level"] == level[0] == 1.1
    held = lsq.fit_curve(decay, t, y, fixed={"height": 3, "level": level[1]})
    assert_allclose((held.rss / fit.rss - 1) * fit.dof, stats.t.ppf(0.975, fit.dof) ** 2, 1e-3)


def test_an_end_at_the_edge_of_the_models_domain():
    y = 0.05 * t + np.cos(20 * t)
    fit = lsq.fit_curve(lambda x, a: np.sqrt(a) * x, t, y, [0.01])
    assert_allclose(fit.profile(t, y)[0, 0], 0, atol=1e-9)


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("has_own_x", [False, True])
def test_each_member_is_its_single_fit(has_own_x, trace):
    Y = noisy(4)
    Y[1, 3], Y[2] = np.nan, np.nan
    x = t * np.c_[[1, 1.1, 1.2, 1.3]] if has_own_x else t
    low = np.c_[np.zeros((4, 2)), [0, 0.95, 0, 0.9]]
    options = {"missing": "drop", "trace": trace, "start": [3, 1, 1]}
    fits = lsq.fit_curve(decay, x, Y, axis=1, bounds=(low, np.inf), **options)
    found = pickle.loads(pickle.dumps(fits)).profile(x, Y)
    assert np.isnan(found[2]).all()
    for i in 0, 1, 3:
        own = x[i] if has_own_x else x
        alone = lsq.fit_curve(decay, own, Y[i], bounds=(low[i], np.inf), **options)
        assert_allclose(found[i], alone.profile(own, Y[i]), 1e-5)
        assert_allclose(found[i], fits[i].profile(own, Y[i]), 1e-5)


def test_frames_masks_and_complex_values():
    frame, y = pd.DataFrame({"u": t, "v": np.cos(t)}), np.ma.masked_greater(noisy(), 3)
    fit = lsq.fit_curve(lambda x, a, b: a * x.u + b * x.v, frame, y)
    assert_allclose(fit.profile(frame[["v", "u"]], y), fit.conf_int(), 1e-6)
    z = noisy() + 1j * noisy(seed=1)
    fit = lsq.fit_curve(lambda x, a, b: a * x + 1j * b, t, z)
    assert_allclose(fit.profile(t, z), fit.conf_int(), 1e-6)


def test_what_has_no_profile():
    y, Y = noisy(), noisy(2).T
    fit = lsq.fit_curve(decay, t, y)
    for points in (t[1:], y[1:]), (t, 2 * y), (t[::-1], y):
        with pytest.raises(ValueError, match="the points that were fitted"):
            fit.profile(*points)
    with pytest.raises(ValueError, match="level"):
        fit.profile(t, y, 95)
    with pytest.raises(ValueError, match="shape"):
        fit.profile(t, Y)
    with pytest.raises(ValueError, match="weights="):
        lsq.fit_curve(decay, t, y, weights=1 + t).profile(t, y)
    for other, message in (
        (lsq.fit(t, y), "conf_int"),
        (lsq.fit_curve(decay, t, y, loss="huber"), "robust"),
        (lsq.fit_curve(decay, t, y, cov="hc1"), "hc1"),
        (lsq.fit_curve(decay, t, Y, shared=["rate"])[0], "shared"),
    ):
        with pytest.raises(TypeError, match=message):
            other.profile(t, y)


def assert_rises(ends, refit, least, limit):
    assert_allclose([refit(end) - least for end in ends], limit, 1e-3)


CHI2 = stats.chi2.ppf(0.95, 1)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_a_family_goes_by_its_deviance(family):
    y = np.random.default_rng(0).poisson(decay(t, 30, 1.2, 6))
    fit = lsq.fit_curve(decay, t, y, [30, 1, 6], family=family)

    def deviance(rate):
        return lsq.fit_curve(decay, t, y, fit.coef, family=family, fixed={"rate": rate}).deviance

    limit = CHI2 if family == "poisson" else stats.f.ppf(0.95, 1, 22) * fit.pearson_chi2 / 22
    assert_rises(fit.profile(t, y)[1], deviance, fit.deviance, limit)


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize(
    "errors", [{"sigma": 0.15, "sigma_x": 0.05}, {"noise_cov": 0.02 * np.eye(25) + 0.01}]
)
def test_known_errors_go_by_chi_square(errors, trace):
    y = noisy()
    fit = lsq.fit_curve(decay, t, y, [3, 1, 1], trace=trace, **errors)

    def chi2(rate):
        return lsq.fit_curve(decay, t, y, fit.coef, fixed={"rate": rate}, **errors).chi2

    assert_rises(fit.profile(t, y, **errors)[1], chi2, fit.chi2, CHI2)
    with pytest.raises(ValueError, match="only if"):
        fit.profile(t, y)


def test_curves_with_their_own_errors_in_x():
    Y, dx = noisy(2).T, np.outer(np.ones(25), [0.02, 0.1])
    found = lsq.fit_curve(decay, t, Y, sigma=0.15, sigma_x=dx).profile(t, Y, sigma_x=dx)
    alone = lsq.fit_curve(decay, t, Y[:, 1], sigma=0.15, sigma_x=0.1)
    assert_allclose(found[1], alone.profile(t, Y[:, 1], sigma_x=0.1), 1e-4)


@pytest.mark.parametrize("family", [None, "poisson"])
def test_shared_parameters(family):
    Y = np.random.default_rng(0).poisson(decay(t[:, None], [30, 20, 40], 1.2, 6)).astype(float)
    Y[:, 0], options = np.nan, {"family": family, "missing": "drop", "shared": ["rate"]}
    fit = lsq.fit_curve(decay, t, Y, [30, 1, 6], fixed={"level": [0, 5, 7]}, **options)

    def cost(rate):
        held = {"level": [0, 5, 7], "rate": rate}
        other = lsq.fit_curve(decay, t, Y, [30, 1, 6], fixed=held, **options)
        return np.nansum(other.deviance if family else other.rss)

    ends, least = fit.profile(t, Y), cost(fit.coef[1, 1])
    assert_rises(ends[2, 1], cost, least, CHI2 if family else stats.f.ppf(0.95, 1, 47) * least / 47)
    assert np.isnan(ends[:, ::2]).all()
    assert_array_equal(ends[1], ends[2])
