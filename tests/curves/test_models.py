"""The built-in curves reach the best fit from their own starts."""

import pickle
from functools import partial

import numpy as np
import pytest
from curves import contests, random_problems
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import lsqcore as lsq
from lsqcore import models
from lsqcore._nonlinear.guesses import as_shapes
from lsqcore._nonlinear.shapes import PEAKS

FLAT = [getattr(models, name) for name in models.__all__ if not name.endswith(("2d", "peaks"))]


def draw(model, rng):
    """Points in any order and units, and parameters whose shape they resolve."""
    n, span = int(10 ** rng.uniform(1.6, 3)), 10 ** rng.uniform(-6, 6)
    x = span * (rng.random(n) if rng.random() < 0.5 else np.linspace(0, 1, n))
    shift = span * rng.choice([0, -0.5, 30])
    centre = shift + span * rng.uniform(0.1, 0.9)
    width = span * np.exp(rng.uniform(np.log(4 / n), np.log(0.25)))
    shape, x = {
        models.gaussian: ((centre, width), x + shift),
        models.lorentzian: ((centre, width), x + shift),
        models.voigt: ((centre, width / 2, width / 2), x + shift),
        models.pseudo_voigt: ((centre, width, 0.4), x + shift),
        models.logistic: ((centre, 2 / width), x + shift),
        models.exponential: ((rng.choice([-1, 1]) * rng.uniform(1.5, 9) / span,), x + shift / 10),
        models.power_law: ((rng.choice([-1.5, -0.5, 0.5, 2, 3.3]),), x + span / 20),
        models.michaelis_menten: ((width * 2,), x),
        models.sine: (
            (np.exp(rng.uniform(0, np.log(n / 5))) / span, rng.uniform(-3, 3)),
            x + shift,
        ),
    }[model]
    size = 10 ** rng.uniform(-9, 9)
    amplitude = size * rng.choice([-1, 1]) / np.ptp(model(x, 1, *shape))
    offset = [] if model is models.michaelis_menten else [size * rng.choice([0, -3, 1000])]
    truth = [amplitude, *shape, *offset]
    return x, model(x, *truth) + size * rng.normal(0, 0.05, n), truth


@pytest.mark.parametrize("model", FLAT)
@given(seed=st.integers(0, 10**6))
def test_noisy_offset_and_inverted_data(model, seed):
    x, y, truth = draw(model, np.random.default_rng(seed))
    assert lsq.fit_curve(model, x, y).rss <= lsq.fit_curve(model, x, y, truth).rss * (1 + 1e-6)


@pytest.mark.parametrize("model", FLAT)
def test_outliers_do_not_mislead_a_robust_start(model):
    x, y, truth = draw(model, np.random.default_rng(3))
    clean = lsq.fit_curve(model, x, y, truth)
    y[5::17] += 50 * np.ptp(y)
    fit = lsq.fit_curve(model, x, y, loss="tukey")
    assert np.abs(fit(x) - clean(x)).max() < 2 * clean.rmse


@pytest.mark.parametrize("model", FLAT)
def test_many_curves_start_as_single_ones_do(model):
    x, y, _ = draw(model, np.random.default_rng(1))
    y = np.c_[y, -2 * y, np.where(np.arange(len(y)) % 5, y, np.nan), y * np.nan]
    fits = lsq.fit_curve(model, x, y, missing="drop")
    assert list(fits.status) == [0, 0, 0, lsq.Status.TOO_FEW_ROWS]
    for j in range(3):
        single = lsq.fit_curve(model, x, y[:, j], missing="drop")
        np.testing.assert_array_equal(fits.coef[j], single.coef)


@pytest.mark.parametrize("model", FLAT)
@pytest.mark.parametrize("x", [[1], [2, 2, 2], [0, 1], np.arange(20)])
def test_data_with_no_shape(model, x):
    with pytest.warns(lsq.RankWarning):
        fit = lsq.fit_curve(model, x, np.zeros(len(x)))
    assert fit.rmse < 1e-12


@given(st.integers(0, 10**6))
def test_a_spot_in_an_image(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(12, 70, 2)
    xy = 500 + np.arange(columns), np.arange(rows)[:, None]
    centre = 500 + columns * rng.uniform(0.15, 0.85), rows * rng.uniform(0.15, 0.85)
    truth = rng.choice([-1, 1]), *centre, *rng.uniform(1, min(rows, columns) / 4, 2), 20
    image = models.gaussian2d(xy, *truth) + rng.normal(0, 0.1, (rows, columns))
    fit = lsq.fit_curve(models.gaussian2d, xy, image)
    assert fit.rss <= lsq.fit_curve(models.gaussian2d, xy, image, truth).rss * (1 + 1e-6)
    assert np.sum(fit.residuals(xy, image) ** 2) == pytest.approx(fit.rss)


def test_long_records():
    x, rng = np.arange(200_000.0), np.random.default_rng(0)
    for model, truth in (models.gaussian, (2, 123456, 40, 1)), (models.sine, (1, 0.31, 1, 5)):
        fit = lsq.fit_curve(model, x, model(x, *truth) + rng.normal(0, 0.3, len(x)))
        assert (np.abs(fit.coef - truth) < 4 * fit.stderr).all()


def test_growth_over_calendar_years():
    years = np.arange(1990, 2025)
    fit = lsq.fit_curve(models.exponential, years, 5 * np.exp(0.11 * (years - 1990)) + 2)
    np.testing.assert_allclose(fit.coef[1:], [0.11, 2])


def test_a_short_start_leaves_out_the_offset():
    x = np.linspace(0, 9, 40)
    fit = lsq.fit_curve(models.gaussian, x, models.gaussian(list(x), 2, 4, 1), (1, 3, 2))
    assert dict(zip(fit.names, fit.coef, strict=True)) == pytest.approx(
        {"amplitude": 2, "center": 4, "sigma": 1}
    )


def test_a_partial_and_the_drop_in_find_a_start_too():
    x = np.arange(200.0)
    y = models.gaussian(x, 3, 90, 15, 1)
    np.testing.assert_allclose(lsq.optimize.curve_fit(models.gaussian, x, y)[0], [3, 90, 15, 1])
    held = partial(models.gaussian, offset=1)
    np.testing.assert_allclose(lsq.fit_curve(held, x, y).coef, [3, 90, 15])


def test_bounds_by_name():
    x = np.arange(200.0)
    y = models.gaussian(x, 3, 90, 15, 1)
    fit = lsq.fit_curve(models.gaussian, x, y, bounds={"amplitude": (None, 2), "offset": (1, 1)})
    assert fit.coef[[0, 3]].tolist() == [2, 1]
    with pytest.raises(ValueError, match="bounds names 'mean'"):
        lsq.fit_curve(models.gaussian, x, y, bounds={"mean": (0, 1)})


@pytest.mark.parametrize("start", [None, np.ones(6)])
def test_a_bell_over_the_plane_refuses_a_matrix_of_columns(start):
    with pytest.raises(ValueError, match="takes a pair"):
        lsq.fit_curve(models.gaussian2d, np.ones((30, 2)), np.ones(30), start)


X = np.linspace(0, 10, 100)


@pytest.mark.parametrize("case", random_problems.BUILT_IN_CASES)
def test_broad_cut_off_gapped_and_bounded_curves(case):
    assert contests.built_in_misses(case, range(25)) == []


def test_a_broad_peak_is_not_a_dip():
    y = models.gaussian(X, 1, 1.5, 4, 1)
    np.testing.assert_allclose(lsq.fit_curve(models.gaussian, X, y).coef, [1, 1.5, 4, 1])


@pytest.mark.parametrize(
    ("truth", "bounds"),
    [
        ((1, 0.67, 4, 0), {"amplitude": (0, None), "phase": (0, 2 * np.pi)}),
        ((-1, 0.67, 1, 0), {"amplitude": (None, 0)}),
        ((-1, 0.67, 1, 0), {"phase": (0, 2)}),
        ((1, -0.67, 1, 0), {"frequency": (-3, 0)}),
        ((1, 13.1, 1, 0), {"frequency": (10, 14)}),  # past the samples' Nyquist frequency
    ],
)
def test_a_sine_starts_within_its_bounds(truth, bounds):
    fit = lsq.fit_curve(models.sine, X, models.sine(X, *truth), bounds=bounds)
    np.testing.assert_allclose(fit.coef, truth, atol=1e-9)


@pytest.mark.parametrize(
    "choice", [{"bounds": {"center": (5, 9)}}, {"start": {"center": 7}}, {"start": (1, 7, 1, 0)}]
)
def test_the_smaller_of_two_peaks_can_be_chosen(choice):
    y = models.gaussian(X, 2, 2, 0.3) + models.gaussian(X, 1, 7.2, 0.5)
    fit = lsq.fit_curve(models.gaussian, X, y, **choice)
    assert fit.coef[1] == pytest.approx(7.2, abs=1e-3)


def test_a_sine_across_a_gap_and_at_random_times():
    x = X + 200 * (np.arange(100) >= 50)
    fit = lsq.fit_curve(models.sine, x, models.sine(x, 1, 0.51, 1))
    assert fit.coef[1] == pytest.approx(0.51, rel=1e-10)
    for seed in range(20):
        x = np.random.default_rng(seed).uniform(0, 300, 100)
        assert lsq.fit_curve(models.sine, x, np.sin(np.pi * x)).coef[1] == pytest.approx(0.5)


@given(st.integers(0, 10**6))
def test_a_faint_sine_is_found_where_lomb_scargle_finds_it(seed):
    rng = np.random.default_rng(seed)
    x, weights = np.sort(rng.uniform(0, 30, 40)), rng.uniform(0.2, 1, 40)
    x[20:] += rng.choice([0, 100])
    y = np.sin(rng.uniform(1, 9) * x) + rng.normal(0, 0.5, 40)
    angular = np.linspace(0.5, 10, 4000)
    best = angular[signal.lombscargle(x, y, angular, weights=weights, floating_mean=True).argmax()]
    theirs = lsq.fit(np.c_[np.sin(best * x), np.cos(best * x)], y, weights=weights)
    assert lsq.fit_curve(models.sine, x, y, weights=weights).rss <= theirs.rss * (1 + 1e-9)


def test_a_partial_holds_only_what_it_names():
    y = models.gaussian(X, 3, 4, 2, 1)
    for start in None, (1, 5, 0):
        fit = pickle.loads(
            pickle.dumps(lsq.fit_curve(partial(models.gaussian, sigma=2), X, y, start))
        )
        assert (fit.names, fit.traced) == (["amplitude", "center", "offset"], True)
        np.testing.assert_allclose(fit.coef, [3, 4, 1])
        np.testing.assert_allclose(fit(X), y)


@pytest.mark.parametrize("rows", [100, 40])
def test_two_bare_axes_are_not_many_curves(rows):
    with pytest.raises(ValueError, match=r"pass \(x, y\[:, None\]\)"):
        lsq.fit_curve(models.gaussian2d, (X, X[:rows]), np.ones((rows, 100)))


@given(st.integers(0, 10**6))
def test_a_rotated_spot(seed):
    rng = np.random.default_rng(seed)
    xy = np.arange(40), np.arange(32)[:, None]
    shape = *rng.uniform(8, 24, 2), rng.uniform(1, 3), rng.uniform(3.5, 9), rng.uniform(-3, 3)
    truth = rng.choice([-1, 1]), *shape, 20
    image = models.rotated_gaussian2d(xy, *truth) + rng.normal(0, 0.1, (32, 40))
    own, told = (lsq.fit_curve(models.rotated_gaussian2d, xy, image, s) for s in (None, truth))
    assert own.rss <= told.rss * (1 + 1e-6)


def test_the_shapes_have_the_heights_widths_and_angles_that_they_say():
    assert models.voigt(3, 2, 3, 0.5, 0.7, 1) == pytest.approx(3)
    np.testing.assert_allclose(models.voigt(X, 2, 3, 0.5, 0), models.gaussian(X, 2, 3, 0.5))
    np.testing.assert_allclose(models.voigt(X, 2, 3, 0, 0.5), models.lorentzian(X, 2, 3, 0.5))
    np.testing.assert_allclose(models.pseudo_voigt([2.5, 3, 3.5], 2, 3, 0.5, 0.3), [1, 2, 1])
    along = models.rotated_gaussian2d((2 * np.cos(0.4), 2 * np.sin(0.4)), 1, 0, 0, 2, 9, 0.4)
    assert along == pytest.approx(np.exp(-0.5))


@pytest.mark.parametrize(("shape", "held"), [(models.gaussian, 3), (models.lorentzian, 2)])
def test_a_voigt_that_is_all_of_one_kind(shape, held):
    x = np.linspace(0, 10, 300)
    other = models.gaussian if held == 2 else models.lorentzian
    y = 1.05 * shape(x, 2, 5, 0.5, 1) - 0.05 * other(x, 2, 5, 0.5, 1)
    fit, exact = lsq.fit_curve(models.voigt, x, y), lsq.fit_curve(shape, x, y)
    assert fit.rss == pytest.approx(exact.rss, rel=1e-6)
    assert fit.coef[held] < 1e-4


def draw_spectrum(rng, shape, n, baseline):
    x = 4000 + np.linspace(0, 100, 600)
    centers = 4000 + (np.arange(n) + rng.uniform(0.25, 0.75, n)) * 80 / n + 10
    widths = rng.uniform(0.05, 0.22, n) * 80 / max(n, 3)
    own = as_shapes(shape, np.c_[centers, widths])
    heights = rng.choice([-1, 1]) * rng.uniform(0.3, 2, (n, 1))
    base = {None: [], 0: [5], 1: [-35, 0.01]}[baseline]
    model, truth = models.peaks(shape, n, baseline), np.append(np.c_[heights, own], base)
    return model, x, model(x, *truth) + rng.normal(0, 0.02, len(x)), truth


@pytest.mark.parametrize("shape", PEAKS)
@pytest.mark.parametrize(("n", "baseline"), [(1, 0), (2, None), (3, 1), (5, 0), (5, 1)])
def test_sums_of_peaks(shape, n, baseline):
    model, x, y, truth = draw_spectrum(np.random.default_rng(n), shape, n, baseline)
    own, told = lsq.fit_curve(model, x, y), lsq.fit_curve(model, x, y, truth)
    assert own.traced
    np.testing.assert_allclose(own.coef, told.coef, rtol=1e-4, atol=1e-5)


def test_peaks_are_named_ordered_and_pickled():
    model, truth = models.peaks(models.gaussian, 2, 1), [2, 4, 0.5, 1, 6, 0.8, 3, 0.1]
    y = model(X, *truth) + np.sin(37 * X) / 50
    own, swapped = (lsq.fit_curve(model, X, y, s) for s in (None, [1, 6, 1, 2, 4, 0.5, 0, 0]))
    assert own.names[2:] == [
        *("sigma_1", "amplitude_2", "center_2", "sigma_2", "baseline_0", "baseline_1")
    ]
    np.testing.assert_allclose(swapped.coef, own.coef, rtol=1e-6)
    np.testing.assert_allclose(swapped.cov, own.cov, rtol=1e-4)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(swapped)).interval(X), own.interval(X))
    np.testing.assert_allclose(model(X, **dict(zip(own.names, own.coef, strict=True))), own(X))
    many = lsq.fit_curve(model, X, np.c_[y, -y, y * np.nan], missing="drop")
    np.testing.assert_allclose(many.coef[0], own.coef, rtol=1e-6)
    assert list(many.status) == [0, 0, lsq.Status.TOO_FEW_ROWS]
    assert lsq.fit_curve(model, X, y, fixed={"center_2": 6}).coef[4] == 6


@pytest.mark.parametrize(
    "arguments", [(models.sine, 2), (models.voigt, 0), (models.voigt, 2.0), (models.voigt, 2, -1)]
)
def test_peaks_checks_its_arguments(arguments):
    with pytest.raises(ValueError, match="must be"):
        models.peaks(*arguments)
