"""family= on fit_curve, where the model is itself the mean."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import lsqcore as lsq

x = np.linspace(-6, 6, 60)


def peak(x, height, center, width, floor):
    return height * np.exp(-0.5 * ((x - center) / width) ** 2) + floor


def histograms(count, height, floor, seed=0):
    return np.random.default_rng(seed).poisson(peak(x, height, 0.5, 1, floor)[:, None], (60, count))


def cost(y, params):
    mean = peak(x, *params)
    return np.sum(mean - special.xlogy(y, np.maximum(mean, 1e-300)))


@pytest.mark.parametrize("cov", ["classic", "hc1"])
@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_an_exponential_curve_is_the_linear_family(family, cov):
    rng = np.random.default_rng(0)
    mean, weights = np.exp(1 + 0.3 * x), rng.uniform(0.5, 2, 60)
    y = rng.poisson(mean) if family == "poisson" else rng.gamma(4, mean / 4)
    options = {"family": family, "weights": weights, "cov": cov}
    fit = lsq.fit_curve(lambda x, a, b: np.exp(a + b * x), x, y, [0, 0], **options)
    linear = lsq.fit(x, y, **options)
    names = "coef stderr deviance null_deviance pearson_chi2 loglik aic r2 rmse scale dof"
    for name in names.split():
        assert_allclose(getattr(fit, name), getattr(linear, name), 1e-5, err_msg=name)
    assert_allclose(fit(x), linear(x), 1e-7)
    assert_allclose(fit.conf_int(), linear.conf_int(), 1e-5)
    ours, theirs = (own.diagnostics(x, y, weights=weights)[:3] for own in (fit, linear))
    assert_allclose(ours, theirs, 1e-5, 1e-7)


def test_shares():
    y = np.random.default_rng(0).binomial(8, special.expit(x)) / 8
    options = {"family": "binomial", "weights": 8}
    fit = lsq.fit_curve(lambda x, a, b: 1 / (1 + np.exp(-a - b * x)), x, y, [0, 0.5], **options)
    linear = lsq.fit(x, y, **options)
    assert_allclose([fit.coef, fit.stderr], [linear.coef, linear.stderr], 1e-6)


@pytest.mark.parametrize(("height", "floor"), [(200, 10), (6, 0.3), (20, 0.02), (20, 0)])
@pytest.mark.parametrize("lowest", [-np.inf, 0])
def test_histograms_reach_the_likelihood_and_keep_their_area(height, floor, lowest):
    """Weights of 1 / y, the usual stand-in, lose about one count in each bin."""
    Y, start = histograms(25, height, floor), [height / 2, 0, 1.5, 1]
    fits = lsq.fit_curve(peak, x, Y, start, family="poisson", bounds={"floor": (lowest, None)})
    assert not fits.status.any()
    assert_allclose(fits(x).sum(axis=0), Y.sum(axis=0), rtol=1e-5)
    for y, coef in zip(Y.T[:3], fits.coef, strict=False):
        box = [(0, None), (None, None), (0.1, None), (1e-12, None)]
        best = optimize.minimize(lambda p, y=y: cost(y, p), [height, 0.5, 1, 0.1], bounds=box)
        assert cost(y, coef) <= best.fun + 1e-5
    alone = lsq.fit_curve(
        peak, x, Y[:, 3], start, family="poisson", bounds={"floor": (lowest, None)}
    )
    assert_allclose(alone.coef, fits.coef[3], rtol=1e-6, atol=1e-7)
    expected = stats.poisson.logpmf(Y[:, 3], np.maximum(alone(x), 0)).sum()
    assert_allclose([alone.loglik, fits.loglik[3]], expected, rtol=1e-6)


def test_a_count_far_out_in_a_tail_widens_the_peak():
    y = histograms(1, 20, 0)[:, 0]
    y[0] = 1
    fit = lsq.fit_curve(peak, x, y, [10, 0, 0.5], fixed={"floor": 0}, family="poisson")
    best = optimize.minimize(
        lambda p: cost(y, [*p, 0]), [20, 0.5, 1], method="Nelder-Mead", tol=1e-9
    )
    assert_allclose(fit.coef[:3], best.x, rtol=1e-5)


def test_own_starts_gaps_and_pickles():
    y, at = histograms(1, 30, 1)[:, 0].astype(float), x.copy()
    y[5], at[9] = np.nan, np.nan
    kept = ~np.isnan(y + at)
    fit = lsq.fit_curve(lsq.models.gaussian, at, y, family="poisson", missing="drop")
    fit = pickle.loads(pickle.dumps(fit))
    plain = lsq.fit_curve(peak, x[kept], y[kept], [20, 0, 1, 1], family="poisson", trace=False)
    for name in "coef", "stderr", "deviance", "nobs":
        assert_allclose(getattr(fit, name), getattr(plain, name), 1e-5)
    assert "Family: poisson, with the curve as its mean" in fit.summary()


def test_a_shared_parameter():
    Y = np.random.default_rng(0).poisson(np.exp(0.3 * x[:, None] + [0, 1, 2]))
    fits = lsq.fit_curve(
        lambda x, a, b: np.exp(a + b * x), x, Y, [0, 0], shared=["b"], family="poisson"
    )
    terms = np.c_[np.tile(np.eye(3), (60, 1)), x.repeat(3)]
    linear = lsq.fit(terms, Y.ravel(), intercept=False, family="poisson")
    for name in "coef", "stderr":
        own = getattr(fits, name)
        assert_allclose([*own[:, 0], own[0, 1]], getattr(linear, name), 1e-6)
    assert_allclose(fits.deviance.sum(), linear.deviance)


def test_a_curve_without_rows_fails_alone():
    Y = histograms(3, 30, 1).astype(float)
    Y[:, 1] = np.nan
    fits = lsq.fit_curve(peak, x, Y, [20, 0, 1, 1], family="poisson", missing="drop")
    assert fits.status.tolist() == [0, lsq.Status.TOO_FEW_ROWS, 0]
    assert np.isnan(fits.deviance).tolist() == [False, True, False]


def test_refusals():
    Y, start = histograms(2, 30, 1).astype(float), [20, 0, 1, 1]
    with pytest.raises(ValueError, match="cannot be the mean"):
        lsq.fit_curve(lambda x, a: a * x, x, Y[:, 0] + 1, [1], family="poisson")
    with pytest.raises(ValueError, match="linear models"):
        lsq.fit_curve(peak, x, Y, start, family="poisson", offset=x)
    for value, message in (-1, r"y is -1 at row 7 of curve \[1\]"), (np.nan, "missing .* row 7"):
        Y[7, 1] = value
        with pytest.raises(ValueError, match=message):
            lsq.fit_curve(peak, x, Y, start, family="poisson")


@pytest.mark.parametrize("start", [[0, 0], None])
def test_shares_that_least_squares_would_fit_with_a_step(start):
    x = np.array([-1.6, 0.94, -0.36, 0.47, 1.21, 2.16, 0.89, 1.59, -0.45])
    y = np.array([0, 0, 1, 1, 1, 1, 1, 1, 1])
    expected = lsq.fit(x, y, family="binomial").coef
    for data in y, np.c_[y, y]:
        found = lsq.fit_curve(
            lambda x, a, b: 1 / (1 + np.exp(-a - b * x)), x, data, start, family="binomial"
        )
        assert_allclose(found.coef, np.broadcast_to(expected, found.coef.shape), 1e-6)


def hump(x, height, centre, width, background):
    return height * np.exp(-((x - centre) ** 2) / (2 * width**2)) + background


def test_a_background_that_ends_at_zero_keeps_an_honest_error():
    rng, x, truth = np.random.default_rng(0), np.linspace(-5, 5, 60), [20, 0, 1, 0.02]
    Y = rng.poisson(hump(x, *truth), (200, 60)).T
    fits = lsq.fit_curve(hump, x, Y, truth, family="poisson")
    assert fits.converged.all()
    assert (abs(fits.coef - truth) < 1.96 * fits.stderr).mean(axis=0).min() > 0.9
    lowest = Y[:, fits.coef[:, 3].argmin()]
    fit = lsq.fit_curve(hump, x, lowest, truth, family="poisson")
    assert 1 < fit.stderr[3] * np.sum(lowest == 0) < 3
    assert_allclose(fit.diagnostics(x, lowest).leverage.sum(), 4, 1e-5)


def test_a_search_follows_the_end_of_the_range_to_the_peak():
    def dose(x, slope, middle, low, high):
        return low + (high - low) / (1 + np.exp(-slope * (x - middle)))

    def cost(params, y):
        means = dose(x, *params).clip(1e-300, 1 - 1e-16)
        return -5 * np.sum(special.xlogy(y, means) + special.xlogy(1 - y, 1 - means))

    rng, x, truth = np.random.default_rng(0), np.linspace(-5, 5, 60), [2, 0, 0.01, 0.99]
    inside = optimize.NonlinearConstraint(lambda params: dose(x[[0, -1]], *params), 0, 1)
    for y in rng.binomial(5, dose(x, *truth), (400, 60))[[72, 79, 116, 201, 300]] / 5:
        fit = lsq.fit_curve(dose, x, y, truth, family="binomial", weights=np.full(60, 5))
        best = optimize.minimize(cost, fit.coef, (y,), "SLSQP", constraints=inside, tol=1e-12)
        assert cost(fit.coef, y) < best.fun + 1e-4
