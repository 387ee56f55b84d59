"""bounds=."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import lsqcore as lsq
from lsqcore.basis import Polynomial

INF = np.inf


def sample(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 1
    return X, X @ rng.normal(size=p) + rng.normal(size=n), rng


@pytest.mark.parametrize(("n", "p"), [(5, 1), (40, 7), (5000, 60)])
def test_non_negative_least_squares(n, p, kernel_set):
    X, y, _ = sample(n, p)
    expected, norm = optimize.nnls(X, y)
    fit = lsq.fit(X, y, intercept=False, bounds=(0, INF))
    assert_allclose(fit.coef, expected, rtol=1e-10)
    assert_allclose(fit.rss, norm**2, rtol=1e-12)


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 9), st.booleans(), st.booleans())
def test_no_step_within_the_bounds_does_better(seed, n, p, intercept, repeated):
    X, y, rng = sample(n, p, seed)
    X, w = np.column_stack([X, 2 * X[:, :repeated]]), rng.uniform(0.5, 2, n)
    design = np.column_stack([np.ones(n), X])[:, 1 - intercept :]
    low = rng.choice([-INF, -1, 0, 0.3], design.shape[1])
    high = rng.choice([INF, 0.3, 1], design.shape[1])
    with warnings.catch_warnings(action="ignore", category=lsq.RankWarning):
        fit = lsq.fit(X, y, weights=w, intercept=intercept, bounds=(low, high))
    residuals = y - design @ fit.coef
    pull = design.T @ (w * residuals)
    assert_array_equal(np.clip(fit.coef, low, high), fit.coef)
    assert_allclose(np.clip(fit.coef + pull, low, high), fit.coef, atol=1e-9)
    assert_allclose(fit.residuals(X, y), residuals, atol=1e-10)
    assert_allclose(fit.rss, w @ residuals**2, atol=1e-10)


@pytest.mark.parametrize("held", [0, 2])
@pytest.mark.parametrize("cov", ["classic", "hc3"])
def test_errors_treat_a_coefficient_on_its_bound_as_fixed(held, cov):
    X, y, _ = sample(80, 3)
    design, low = sm.add_constant(X), np.where(np.arange(4) == held, 5, -INF)
    fit = lsq.fit(X, y, bounds=(low, None), cov=cov)
    peer = sm.OLS(y - 5 * design[:, held], np.delete(design, held, 1))
    peer = peer.fit(cov_type="nonrobust" if cov == "classic" else cov)
    assert_allclose(fit.coef, np.insert(peer.params, held, 5), rtol=1e-12)
    assert_allclose(fit.stderr, np.insert(peer.bse, held, np.nan), rtol=1e-11)
    assert fit.dof == 77
    assert "on a bound" in fit.summary()


def test_idle_bounds_change_nothing():
    X, y, _ = sample(80, 3)
    fit, plain = lsq.fit(X, y, bounds=(-99, 99)), lsq.fit(X, y)
    assert_array_equal([fit.coef, fit.stderr], [plain.coef, plain.stderr])


def test_every_coefficient_on_a_bound():
    fit = lsq.fit([1, 2, 3], [-1, -2, -4], bounds=(0, INF), cov="hc1")
    assert (fit.coef.tolist(), fit.rank, fit(7)) == ([0, 0], 0, 0)
    assert_allclose(fit.rss, 21)
    assert np.isnan(fit.stderr).all()
    assert "on a bound" in fit.summary()
    assert lsq.fit([1, 2, 3], [-1, -2, -4], bounds=(0, INF), loss="huber").coef.tolist() == [0, 0]


def test_units_and_offsets_play_no_part():
    X, y, _ = sample(200, 5, 3)
    X, units = np.round(X * 64), np.array([1e-90, 1, 1e90, 1e6, 1])
    bounds = [None, 0, 0, 0, 0, 0], None
    expected = lsq.fit(X, y, bounds=bounds)
    fit = lsq.fit(X * units + [0, 1.8e9, 0, 0, -1e12], y * 1e-30, bounds=bounds)
    assert 0 < np.count_nonzero(expected.coef[1:]) < 5
    assert_allclose(fit.coef[1:] * units * 1e30, expected.coef[1:], rtol=1e-11)


def test_a_held_intercept_far_from_the_data():
    k = np.arange(50)
    X = np.column_stack([1.8e9 + k, k % 3, k % 2])
    y = 3 + k / 2 + 2 * (k % 3) - 4 * (k % 2)
    fit = lsq.fit(X, y, bounds=(0, INF))
    expected = lsq.fit(X[:, :2], y, intercept=False).coef
    assert_allclose(fit.coef, [0, *expected, 0], rtol=1e-9)


def test_collinear_columns_warn():
    X, _, _ = sample(30, 2)
    with pytest.warns(lsq.RankWarning, match="x0, x1;"):
        fit = lsq.fit(X[:, [0, 0, 1]], 2 * X[:, 0] - 0.1 * X[:, 1], bounds=([-INF, 0, 0, 0], INF))
    assert fit.coef[3] == 0
    assert fit.coef[1:3].max() < 2


def test_bounds_apply_to_a_polynomials_own_coefficients():
    x = np.linspace(1, 3, 40)
    fit = lsq.fit(x, np.exp(x), basis=Polynomial(3), bounds=(0, INF))
    assert_allclose(fit.coef, optimize.nnls(np.vander(x, 4, True), np.exp(x))[0], rtol=1e-10)


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_with_a_robust_loss(loss):
    X, y, _ = sample(300, 4, 3)
    y[::9] += 50
    fit = lsq.fit(X, y, bounds=(0, INF), loss=loss)
    roots = np.sqrt(fit.weights)
    expected = optimize.nnls(sm.add_constant(X) * roots[:, None], y * roots)[0]
    assert 0 < np.count_nonzero(expected) < 5
    assert_allclose(fit.coef, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((1, 0), "intercept are crossed"),
        (([0, 2], [1, 1]), "of x are crossed"),
        ((np.nan, 1), "no value"),
        ((INF, INF), "no value"),
        (([0], 1), "each of the 2 coefficients, intercept first"),
        (0, "a pair"),
    ],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(ValueError, match=message):
        lsq.fit([1, 2, 3], [1, 2, 4], bounds=bounds)


def test_powers_that_lose_the_polynomial_are_refused():
    u = np.linspace(0, 1, 50)
    with pytest.raises(ValueError, match="centre its columns"):
        lsq.fit(1.8e9 + 60 * u, np.sin(6 * u), basis=Polynomial(3), bounds={"intercept": (0, 0)})
