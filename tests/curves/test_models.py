"""The built-in curves reach the best fit from their own starts."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lsqcore as lsq
from lsqcore import models

FLAT = [getattr(models, name) for name in models.__all__ if name != "gaussian2d"]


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
