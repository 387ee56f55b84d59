"""deg="auto"."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, n)
    return x, 1 - x + x**3 + 0.3 * rng.normal(size=n), rng.uniform(0.5, 2, n)


def by_refitting(fit_with, data, w):
    """The leave-one-out error, one fit for each point."""
    fits = (fit_with(w * (np.arange(len(w)) != i)) for i in range(len(w)))
    errors = [fit.residuals(*(a[i] for a in data)) for i, fit in enumerate(fits)]
    return np.sqrt(np.average(np.square(errors), weights=w))


@pytest.mark.parametrize("intercept", [True, False])
def test_curve_errors_are_exact(intercept, kernel_set):
    x, y, w = sample(30)
    fit = lsq.polyfit(x, y, "auto", weights=w, max_degree=8, intercept=intercept)
    assert_array_equal(fit.degrees, range(1 - intercept, 9))
    for d, train, validation in zip(
        fit.degrees, fit.train_error, fit.validation_error, strict=True
    ):

        def fit_with(weights, d=d):
            return lsq.polyfit(x, y, d, weights=weights, intercept=intercept)

        assert_allclose(train, fit_with(w).rmse, rtol=1e-12)
        assert_allclose(validation, by_refitting(fit_with, (x, y), w), rtol=1e-10)
    assert fit.degree == fit.degrees[np.argmin(fit.validation_error)]
    assert_allclose(fit.coef, fit_with(w, fit.degree).coef, rtol=1e-13)


def test_surface_errors_are_exact(kernel_set):
    x, z, w = sample(60)
    y = sample(60, 1)[0]
    z += x * y
    fit = lsq.polyfit2d(x, y, z, "auto", weights=w)
    assert fit.degree == np.argmin(fit.validation_error) >= 3
    for d in range(6):
        expected = by_refitting(lambda v, d=d: lsq.polyfit2d(x, y, z, d, weights=v), (x, y, z), w)
        assert_allclose(fit.validation_error[d], expected, rtol=1e-9)


def test_a_large_masked_grid():
    rng = np.random.default_rng(0)
    x, y = 6000 + np.arange(150), np.arange(120)
    z = np.add.outer((y / 60) ** 4, (x - 6070) ** 2 / 1e3) + 0.01 * rng.normal(size=(120, 150))
    mask = rng.random(z.shape) < 0.1
    fit = lsq.polyfit2d(x, y, np.ma.masked_array(np.where(mask, np.inf, z), mask), "auto")
    v, u = np.nonzero(~mask)
    scattered = lsq.polyfit2d(u, v, z[~mask], "auto")
    assert_allclose(fit.validation_error, scattered.validation_error, rtol=1e-10)
    assert fit.degree in (4, 5)


@given(st.integers(0, 7), st.integers(3, 3000), st.sampled_from([0, 1.8e9]), st.integers(0, 99))
def test_exact_data_gets_its_own_degree(degree, spare, offset, seed):
    k = np.arange(degree + spare)
    coef = np.random.default_rng(seed).uniform(1, 2, degree + 1)
    y = np.polynomial.chebyshev.chebval(2 * k / k[-1] - 1, coef) + offset
    assert lsq.polyfit(k + offset, y, "auto").degree == degree


def test_the_search_goes_on_while_higher_degrees_help():
    x = np.linspace(-1, 1, 4000)
    y = np.sin(30 * x) + 0.01 * np.random.default_rng(0).normal(size=4000)
    assert lsq.polyfit(x, y, "auto").rmse < 0.011
    assert lsq.polyfit(x, y, "auto", max_degree=5).degrees[-1] == 5


def test_only_degrees_that_the_points_determine_are_tried():
    x, y, _ = sample(200)
    assert lsq.polyfit(np.sign(x), y, "auto").degrees.tolist() == [0, 1]
    assert lsq.polyfit(np.zeros(200), y, "auto").degrees.tolist() == [0]
    assert lsq.polyfit(x[:2], y[:2], "auto").degrees.tolist() == [0]
    lone = lsq.polyfit([0, 0, 0, 1], [1, 2, 3, 9], "auto")
    assert (lone.degree, lone.validation_error[1]) == (0, np.inf)


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_outliers_do_not_hide_the_degree_from_a_robust_fit(loss):
    x, y, _ = sample(200)
    y[::17] += 1e4
    fit = lsq.polyfit(x, y, "auto", loss=loss)
    assert 3 <= fit.degree <= 5
    assert abs(fit(1.0) - 1) < 0.2


def test_plot():
    x, y, _ = sample(25)
    fit = pickle.loads(pickle.dumps(lsq.polyfit(x, y, "auto")))
    ax = fit.plot_degrees()
    ax.figure.canvas.draw()
    assert_array_equal(ax.lines[1].get_xydata().T, [fit.degrees, fit.validation_error])
    lsq.polyfit(x, 0 * y, "auto").plot_degrees().figure.canvas.draw()
    with pytest.raises(ValueError, match="deg='auto'"):
        lsq.polyfit(x, y, 2).plot_degrees()


def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples/choose_degree.py"))
    assert (tmp_path / "choose_degree.png").exists()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, 2, 3], [1, 2, 3], "best"), {}, "or 'auto'"),
        (([1, 2, 3], [1, 2, 3], 1), {"max_degree": 2}, "only to deg='auto'"),
        (([1, 2, 3], [1, 2, 3], "auto"), {"max_degree": -1}, "max_degree must lie"),
        (([1], [1], "auto"), {}, "more distinct points"),
        (([], [], "auto"), {}, "no usable rows"),
        (([1, 2, np.nan], [1, 2, 3], "auto"), {}, "x is missing"),
        (([1, 2, 3], np.eye(3), "auto"), {}, "one series at a time"),
    ],
)
def test_errors(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        lsq.polyfit(*arguments, **options)
