"""Where the steps end: units, bounds, rough models, stalls and robust losses."""

import os
import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize
from threadpoolctl import threadpool_limits

import lsqcore as lsq
from lsqcore import models

X = np.linspace(0, 5, 30)
WIGGLE = ((7 * np.arange(30) % 11) - 5) / 8
Y = 3 * np.exp(-0.7 * X) + 0.5 + WIGGLE / 20


def line(x, a, b):
    return a * x + b


def decay(x, a, b, c=0.0):
    return a * np.exp(-b * x) + c


@pytest.fixture(params=["traced", "called"])
def fit_curve(request):
    """Runs a test on both ways of getting derivatives."""

    def called(model, *arguments, **options):
        return lsq.fit_curve(lambda x, *p: model(x, *np.array(p, float)), *arguments, **options)

    return lsq.fit_curve if request.param == "traced" else called


@pytest.mark.parametrize("start", [(1, 1e-12), (1e-12, 1e-12), (0, 0), (1e-300, 1e12)])
def test_a_tiny_start_moves(fit_curve, start):
    x = np.arange(1, 11)
    np.testing.assert_allclose(fit_curve(line, x, 2 * x + 5, start).coef, [2, 5], rtol=1e-12)


@pytest.mark.parametrize("returned", [np.float32, np.float64])
def test_a_model_in_single_precision(returned):
    x = np.arange(1, 11)
    fit = lsq.fit_curve(
        lambda x, a, b: np.float32(a * x + b).astype(returned), x, 2 * x + 5, (1, 1)
    )
    np.testing.assert_allclose(fit.coef, [2, 5], rtol=1e-6)
    exact = lsq.fit_curve(decay, X, Y)
    fit = lsq.fit_curve(lambda x, *p: np.float32(decay(x, *p)).astype(returned), X, Y, (1, 1, 1))
    np.testing.assert_allclose(fit.coef, exact.coef, rtol=1e-4)
    np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=2e-3)


@pytest.mark.parametrize("returned", [np.float32, np.float64])
def test_single_precision_values_of_a_parameter_with_an_offset(returned):
    def model(x, *params):
        return np.float32(models.gaussian(x, *params)).astype(returned)

    x = 1e7 + X
    y = models.gaussian(X, 2, 2.4, 0.5) + WIGGLE / 20
    fit, exact = (lsq.fit_curve(m, x, y, (1, 1e7 + 2, 1)) for m in (model, models.gaussian))
    np.testing.assert_allclose(fit.coef, exact.coef, rtol=0, atol=2e-4)
    np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=0.01)


def test_noise_that_no_type_shows():
    fit = lsq.fit_curve(lambda x, *p: np.round(decay(x, *p), 8), X, Y, (1, 1, 1))
    exact = lsq.fit_curve(decay, X, Y)
    np.testing.assert_allclose(fit.coef, exact.coef, rtol=1e-4)
    np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=2e-3)


def test_small_units_with_bounds(fit_curve):
    fit = fit_curve(decay, X, 3e-9 * np.exp(-0.7 * X), (1e-9, 2), bounds=(0, np.inf))
    np.testing.assert_allclose(fit.coef, [3e-9, 0.7], rtol=1e-12)


@pytest.mark.parametrize("x_unit", [1e-160, 1e-9, 1, 1e100])
@pytest.mark.parametrize("y_unit", [1e-140, 1, 1e160])
def test_units_play_no_part(fit_curve, x_unit, y_unit):
    plain, units = fit_curve(decay, X, Y, (1, 1, 0.1)), np.array([y_unit, 1 / x_unit, y_unit])
    fit = fit_curve(decay, X * x_unit, Y * y_unit, units * (1, 1, 0.1))
    np.testing.assert_allclose(fit.coef / units, plain.coef, rtol=1e-7)
    np.testing.assert_allclose(fit.stderr / units, plain.stderr, rtol=1e-5)
    assert fit.r2 == pytest.approx(plain.r2)
    assert abs(fit.n_iter - plain.n_iter) <= 1


@pytest.mark.parametrize("unit", [1e-300, 1e-20, 1e20, 1e300])
def test_a_start_in_the_wrong_units(fit_curve, unit):
    fit, exact = fit_curve(line, X, Y * unit, (1, 1)), lsq.fit(X, Y)
    np.testing.assert_allclose(fit.coef[::-1] / unit, exact.coef, rtol=1e-7)
    np.testing.assert_allclose(fit.stderr[::-1] / unit, exact.stderr, rtol=1e-5)


def test_a_parameter_that_is_mostly_an_offset(fit_curve):
    k = np.arange(30.0)
    y = models.gaussian(k, 2, 14.3, 3) + WIGGLE / 20
    plain = fit_curve(models.gaussian, k, y, (1, 12, 2))
    fit = fit_curve(models.gaussian, k + 1.8e9, y, (1, 1.8e9 + 12, 2))
    np.testing.assert_allclose(fit.coef - (0, 1.8e9, 0), plain.coef, atol=1e-5)
    np.testing.assert_allclose(fit.stderr, plain.stderr, rtol=1e-3)


@given(st.integers(0, 10_000))
def test_bounded_linear_problems_match_an_active_set_solver(fit_curve, kernel_set, seed):
    rng = np.random.default_rng(seed)
    p = rng.integers(1, 11)
    columns, y = rng.normal(size=(p, 25)) + rng.normal(size=25), rng.normal(size=25)
    low, high = np.sort(rng.normal(0, 0.3, (2, p)), axis=0)
    start = np.choose(rng.integers(3, size=p), [low, high, (low + high) / 2])

    strays = []

    def model(x, *coef):
        # An assert would bring pytest's own modules within the model's reach, and stop the trace.
        if isinstance(coef[0], float) and not ((low <= coef) & (coef <= high)).all():
            strays.append(coef)
        return sum(c * column for c, column in zip(coef, x, strict=True))

    exact = optimize.lsq_linear(columns.T, y, (low, high), "bvls", tol=1e-14).x
    fit = fit_curve(model, columns, y, start, bounds=(low, high))
    np.testing.assert_allclose(fit.coef, exact, atol=1e-7)
    assert not strays


def test_equal_bounds_fix_a_parameter(fit_curve):
    fit = fit_curve(decay, X, Y, (1, 0.7, 0), bounds=([None, 0.7, None], [None, 0.7, None]))
    exact = lsq.fit(np.exp(-0.7 * X), Y)
    np.testing.assert_allclose(fit.coef[[2, 0]], exact.coef, rtol=1e-7)
    np.testing.assert_allclose(fit.stderr, [exact.stderr[1], 0, exact.stderr[0]], rtol=1e-6)
    np.testing.assert_allclose(fit.interval(X), exact.interval(np.exp(-0.7 * X)), rtol=1e-6)
    assert fit.dof == 28


@pytest.mark.parametrize("start", [0, 4])
def test_an_infinite_derivative_on_a_bound(fit_curve, start):
    def model(x, a, b):
        return np.sqrt(a) * x + b

    fit = fit_curve(model, X, 2 * X + 1, (start, 0), bounds=([0, -9], 9))
    np.testing.assert_allclose(fit.coef, [4, 1])
    fit = fit_curve(model, X, 1 - X, (start, 0), bounds=([0, -9], 9))
    np.testing.assert_allclose(fit.coef, [0, -1.5], atol=1e-7)


def test_steps_back_out_of_nan(fit_curve):
    fit = fit_curve(lambda x, a, b: a * np.log(x - b), X, 2 * np.log(X + 0.01), (1, -5))
    np.testing.assert_allclose(fit.coef, [2, -0.01])


def test_other_parameters_move_while_one_is_at_a_wall_of_nan(fit_curve):
    fit = fit_curve(lambda x, a, b, c: decay(x, a, np.sqrt(b), c), X, Y + 20, (1, 1, 1))
    np.testing.assert_allclose(fit.coef[1] ** 0.5, lsq.fit_curve(decay, X, Y).coef[1], rtol=1e-6)


def test_an_amplitude_on_its_bound_is_not_the_end(fit_curve):
    y = models.gaussian(X, 2, 4, 0.5, 1)
    fit = fit_curve(models.gaussian, X, y, (0, 1, 0.3, 1), bounds=(0, np.inf))
    np.testing.assert_allclose(fit.coef, [2, 4, 0.5, 1])


def test_a_wall_of_nan_is_not_a_minimum(fit_curve):
    with pytest.raises(lsq.ConvergenceError, match="stalled") as caught:
        fit_curve(lambda x, a: np.where(a < 2, a * x, np.nan), X, 3 * X, [1])
    assert caught.value.fit.coef == pytest.approx([2])
    assert not caught.value.fit.converged


@pytest.mark.parametrize("jac", [lambda x, a, b: -np.c_[x, x**0], lambda x, a, b: np.c_[x**0, x]])
def test_a_wrong_jacobian_is_a_stall(jac):
    with pytest.raises(lsq.ConvergenceError, match="check jac"):
        lsq.fit_curve(line, X, 2 * X + 5, (1, 1), jac=jac)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_model_is_a_stall(seed):
    rng = np.random.default_rng(seed)
    with pytest.raises(lsq.ConvergenceError):
        lsq.fit_curve(lambda x, a: a * x + rng.normal(0, 0.1, len(x)), X, 3 * X)


def test_a_jacobian_in_the_wrong_units_is_a_stall():
    with pytest.raises(lsq.ConvergenceError):
        lsq.fit_curve(line, X, 2 * X + 5, jac=lambda x, a, b: 1e9 * np.c_[x, x**0])


def test_a_right_jacobian_is_used():
    def jac(x, a, b, c):
        return np.c_[np.exp(-b * x), -a * x * np.exp(-b * x), x**0]

    fit, traced = lsq.fit_curve(decay, X, Y, jac=jac), lsq.fit_curve(decay, X, Y)
    np.testing.assert_allclose(fit.coef, traced.coef, rtol=1e-8)
    np.testing.assert_allclose(fit.stderr, traced.stderr, rtol=1e-5)


def test_a_step_function_is_a_stall():
    with pytest.raises(lsq.ConvergenceError, match="does not respond"):
        lsq.fit_curve(lambda x, a, b: np.where(x > b, a, 0), X, 2.0 * (X > 3) + WIGGLE, (1, 1.7))


def test_a_start_where_nothing_responds_is_left(fit_curve):
    def model(x, a, b):
        return a * (1 - np.exp(-b * x))

    np.testing.assert_allclose(fit_curve(model, X, model(X, 3, 0.7), (0, 0)).coef, [3, 0.7])
    y = models.gaussian(X, 2, 2.5, 0.5)
    np.testing.assert_allclose(
        abs(fit_curve(models.gaussian, X, y, (1, 300, 1)).coef), [2, 2.5, 0.5]
    )


def test_a_minimum_at_a_kink(fit_curve):
    def model(x, a, b, c):
        return a * np.abs(x - b) + c

    y = model(X, 2, X[12], 1) + WIGGLE / 100
    y[12] -= 0.5
    fit = fit_curve(model, X, y, (1, 1.5, 0))
    exact = lsq.fit(np.abs(X - X[12]), y).coef
    np.testing.assert_allclose(fit.coef, [exact[1], X[12], exact[0]], rtol=1e-5)
    robust = fit_curve(model, X, y, (1, 1.5, 0), loss="huber")
    np.testing.assert_allclose(robust.coef, [2, X[12], 1], rtol=3e-3)


def test_a_minimum_where_the_derivative_vanishes(fit_curve):
    fit = fit_curve(lambda x, a, b: a**2 * x + b, X, 1 - X, (1, 0))
    np.testing.assert_allclose(fit.coef, [0, -1.5], atol=1e-5)


def test_a_model_as_rough_as_an_ode_solver():
    def model(t, a, b, c):
        return integrate.solve_ivp(lambda t, y: -b * y, (0, 5), [a], t_eval=t).y[0] + c

    fit, exact = lsq.fit_curve(model, X, Y), lsq.fit_curve(decay, X, Y)
    assert (np.abs(fit.coef - exact.coef) < 0.3 * exact.stderr).all()


@pytest.mark.parametrize(
    ("model", "loose"),
    [
        (lambda x, a, b, c: a * b * x + c, [0, 1]),
        (lambda x, a, b, c: a * np.exp(b) * x + c, [0, 1]),
        (lambda x, a, b, c: a * x + c, [1]),
    ],
)
def test_undetermined_parameters(fit_curve, model, loose):
    with pytest.warns(lsq.RankWarning, match="does not determine"):
        fit = fit_curve(model, X, Y, (1, 0.7, 1))
    exact = lsq.fit(X, Y)
    assert list(np.flatnonzero(np.isnan(fit.stderr))) == loose
    assert (fit.rank, fit.stderr[2]) == (2, pytest.approx(exact.stderr[0], rel=1e-6))
    np.testing.assert_allclose(fit.interval(X), exact.interval(X), rtol=1e-6)


def test_a_band_is_infinite_where_the_data_says_nothing():
    with pytest.warns(lsq.RankWarning, match="determine b$"):
        fit = lsq.fit_curve(lambda x, a, b: a * x + b * (x > 9), X, Y)
    assert list(np.isinf(fit.interval([1, 10])[0])) == [False, True]


def test_fewer_points_than_parameters():
    with pytest.warns(lsq.RankWarning):
        fit = lsq.fit_curve(decay, [1, 2], [3, 2])
    assert np.isnan(fit.stderr).all()
    np.testing.assert_allclose(fit([1, 2]), [3, 2])


def test_max_iter():
    with pytest.warns(lsq.ConvergenceWarning, match="2 steps"):
        fit = lsq.fit_curve(decay, X, Y, max_iter=2)
    assert (fit.converged, fit.n_iter, len(fit.history)) == (False, 2, 3)
    assert fit.history[0] == pytest.approx(np.sum((decay(X, 1, 1) - Y) ** 2))
    assert fit.history[-1] == pytest.approx(fit.rss)
    assert lsq.fit_curve(decay, X, Y, max_iter=2, tol=0).n_iter == 2


@pytest.mark.parametrize("n", [29, 30])
@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_robust_lines_match_statsmodels(fit_curve, loss, n):
    from statsmodels.robust import norms, robust_linear_model

    x, y = X[:n], (2 * X + 5 + WIGGLE + 30 * (np.arange(30) % 9 == 4))[:n]
    norm = norms.HuberT() if loss == "huber" else norms.TukeyBiweight()
    model = robust_linear_model.RLM(y, np.c_[x, x**0], norm)
    exact = model.fit(maxiter=500, tol=1e-14, conv="coefs")
    fit = fit_curve(line, x, y, (0, 0), loss=loss)
    np.testing.assert_allclose(fit.coef, exact.params, rtol=1e-7)
    errors = exact.bse if loss == "huber" else lsq.fit(x, y, loss=loss).stderr[::-1]
    np.testing.assert_allclose(fit.stderr, errors, rtol=1e-6)
    assert fit.scale == pytest.approx(exact.scale, rel=1e-6)
    assert not hasattr(fit, "aic")


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_outliers_among_exact_points(fit_curve, loss):
    y = decay(X, 3, 0.7, 0.5)
    y[[7, 20]] = 1e6, -40
    np.testing.assert_allclose(fit_curve(decay, X, y, (1, 1, 0), loss=loss).coef, [3, 0.7, 0.5])


@pytest.mark.parametrize("start", [(1, 1, 0), (0, 1, 0)])
@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_the_size_of_an_outlier_does_not_matter(fit_curve, loss, start):
    near, *far = (
        fit_curve(decay, X, np.where(np.arange(30) == 7, wild, Y), start, loss=loss)
        for wild in (9, 1e12, 1e37, 1e300)
    )
    for fit in far:
        np.testing.assert_allclose(fit.coef, near.coef, rtol=1e-5)
        np.testing.assert_allclose(fit.stderr, near.stderr, rtol=1e-4)


def test_a_parameter_that_only_outliers_determine():
    y = 2 * X + WIGGLE / 10
    y[-2:] += 50, -50
    with pytest.warns(lsq.RankWarning, match="determine b$"):
        fit = lsq.fit_curve(lambda x, a, b: a * x + b * (x > X[-3]), X, y, loss="tukey")
    assert list(np.isnan(fit.stderr)) == [False, True]


@pytest.mark.parametrize("shape", [(100_001,), (50, 300), (30_000, 3)])
def test_the_thread_count_never_changes_the_bits(kernel_set, shape):
    x = np.linspace(0, 5, shape[0])
    y = (decay(x, 3, 0.7, 0.5) + np.random.default_rng(0).normal(0, 0.1, shape).T).T
    fits = []
    for count in 1, 2, 3:
        with threadpool_limits(count, "openmp"):
            fits.append(lsq.fit_curve(decay, x, y))
    for fit in fits[1:]:
        np.testing.assert_array_equal(fit.coef, fits[0].coef)
        np.testing.assert_array_equal(fit.stderr, fits[0].stderr)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("shape", [(10**10,), (100_000, 100_000)])
def test_ctrl_c(shape):
    x, y = np.broadcast_to(1.0, shape[0]), np.broadcast_to(2.0, shape)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        lsq.fit_curve(decay, x, y)
    timer.join()
