"""That the minimum is found from poor starts, and that each end is called what it is."""

from collections import Counter

import numpy as np
import pytest
from curves import contests
from scipy import integrate

import lsqcore as lsq
from lsqcore import models

X = np.linspace(0, 10, 100)
WIGGLE = ((7 * np.arange(100) % 11) - 5) / 8
both_ways = pytest.mark.parametrize("trace", [True, False])


def decay(x, height, rate, level):
    return height * np.exp(-rate * x) + level


def two_decays(x, a, a_rate, b, b_rate):
    return a * np.exp(-a_rate * x) + b * np.exp(-b_rate * x)


def test_the_standard_problems():
    counts = Counter(contests.standard_outcomes(contests.ours).values())
    assert counts["solved"] >= 95
    assert counts["raised"] <= 5
    assert counts["short"] == 0


def test_random_problems():
    outcomes = list(contests.random_outcomes(range(120)).elements())
    assert sum(ours for _, ours, _ in outcomes) >= 0.96 * 120
    assert sum(theirs and not ours for _, ours, theirs in outcomes) <= 1


@both_ways
@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_decay_that_first_runs_into_a_line(trace, loss):
    t = np.linspace(0, 3, 50)
    fit = lsq.fit_curve(decay, t, decay(t, 2, 1.5, 30), (1, 1, 0), trace=trace, loss=loss)
    np.testing.assert_allclose(fit.coef, [2, 1.5, 30])
    assert len(fit.history) == fit.n_iter + 1


@both_ways
@pytest.mark.parametrize(
    ("model", "y", "start", "bounds"),
    [
        (decay, 5 - X, (1, 1, 0), None),
        (decay, 5 - X - X**2 / 100, (1, 1, 0), {"rate": (0, None)}),
        (decay, (X == 0) - 0.01 * (X[1] == X), (1, 4, 1), None),
        (two_decays, np.exp(-X) * np.cos(0.3 * X), (1, 1, 1, 0.3), None),
        (models.michaelis_menten, X + X**2 / 100, (1, 1), (0, None)),
    ],
)
def test_a_runaway_is_never_converged(model, y, start, bounds, trace):
    with pytest.warns(lsq.ConvergenceWarning, match="no minimum"):
        fit = lsq.fit_curve(model, X, y, start, bounds=bounds, trace=trace)
    assert not fit.converged
    many = lsq.fit_curve(model, X, y[:, None], start, bounds=bounds, trace=trace)
    assert many.status[0] == lsq.Status.NOT_CONVERGED


@both_ways
def test_a_minimum_where_the_jacobian_is_singular(trace):
    x = np.arange(1.0, 11)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.fit_curve(
            lambda x, a, b: np.exp(a * x) + np.exp(b * x), x, 2 + 2 * x, (0.3, 0.4), trace=trace
        )
    assert (fit.converged, fit.rss) == (True, pytest.approx(124.362, abs=1e-3))
    y = decay(X, 3, 0.7, 0) + np.random.default_rng(1).normal(0, 0.02, 100)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.fit_curve(two_decays, X, y, (1, 1, 1, 0.3), bounds=(0, None), trace=trace)
    assert fit.converged
    assert fit.rss == pytest.approx(lsq.fit_curve(decay, X, y, fixed={"level": 0}).rss)


@both_ways
@pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
@pytest.mark.parametrize("start", [0.3, 1, 2, -7, 0])
@pytest.mark.parametrize("place", [0, 1.5])
def test_a_square_that_is_best_at_zero(place, start, trace):
    """It keeps a level from being negative, so its derivative vanishes at the minimum."""
    y = decay(X, 3, 0.7, -0.1) + WIGGLE / 50
    fit = lsq.fit_curve(
        lambda x, a, b, s: decay(x, a, b, (s - place) ** 2), X, y, (1, 1, start), trace=trace
    )
    assert fit.converged
    held = lsq.fit_curve(decay, X, y, fixed={"level": 0})
    np.testing.assert_allclose(fit.coef, [*held.coef[:2], place], atol=1e-4)


@pytest.mark.parametrize("loss", ["linear", "soft_l1", "huber", "cauchy", "arctan"])
@pytest.mark.parametrize("place", [0, 1])
def test_a_residual_that_turns_back_above_zero(place, loss):
    found = lsq.optimize.least_squares(lambda p: (p - place) ** 2 + 5, 2.0, loss=loss)
    assert found.x == pytest.approx(place, abs=1e-5)


@pytest.mark.parametrize("decimals", [2, 3, 4, 5, 6])
@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_a_minimum_within_the_rounding_of_the_model(decimals, noise):
    y = decay(X, 3, 0.7, 0.5) + np.random.default_rng(decimals).normal(0, noise, 100)
    fit = lsq.fit_curve(lambda x, a, b, c: np.round(decay(x, a, b, c), decimals), X, y)
    exact = lsq.fit_curve(decay, X, y)
    assert (np.abs(fit.coef - exact.coef) < exact.stderr).all()
    np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=0.15)


@pytest.mark.parametrize("rate", [0.7, 2.9])
def test_a_model_through_the_default_ode_solver(rate):
    def model(t, a, b, c):
        return integrate.solve_ivp(lambda t, y: -b * y, (0, 10), [a], t_eval=t).y[0] + c

    fit = lsq.fit_curve(model, X, decay(X, 3, rate, 0.5))
    np.testing.assert_allclose(fit.coef, [3, rate, 0.5], rtol=2e-3)


@both_ways
def test_a_good_start_keeps_its_own_minimum(trace):
    y = models.gaussian(X, 5, 2, 0.3) + models.gaussian(X, 1, 7.2, 0.5) + WIGGLE / 50
    for start in (1, 7, 0.6, 0), (100, 7.4, 0.4, -30):
        fit = lsq.fit_curve(models.gaussian, X, y, start, trace=trace)
        assert fit.coef[1] == pytest.approx(7.2, abs=0.02)


@pytest.mark.parametrize("seed", range(20))
def test_another_start_lands_on_no_alias(seed):
    rng = np.random.default_rng(seed)
    x, angular = np.arange(40.0), rng.uniform(0.4, 1.5)
    y = np.exp(-x / 30) * np.sin(angular * x + 1) + rng.normal(0, 0.02, 40)

    def ringing(x, height, time, angular, phase):
        return height * np.exp(-x / time) * np.sin(angular * x + phase)

    first, second = (lsq.fit_curve(ringing, x, y) for _ in range(2))
    assert abs(first.coef[2]) == pytest.approx(angular, abs=0.02)
    np.testing.assert_array_equal(first.coef, second.coef)
