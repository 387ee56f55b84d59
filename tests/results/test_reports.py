"""Summaries, exports and plots."""

import json

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

matplotlib.use("agg")
RNG = np.random.default_rng(0)
X = np.linspace(0, 4, 40)
NOISE = RNG.normal(size=(40, 6))
Y = np.exp(-X) + 0.02 * NOISE[:, 0]
DAYS = np.datetime64("2024-01-01") + np.arange(40)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def decay(x, height, rate, level):
    return height * np.exp(-rate * x) + level


def test_a_summary_says_how_it_was_fitted():
    y = np.where(X > 3.5, np.nan, Y)
    text = lsq.fit(DAYS, y, cov="hc1", loss="huber", weights=1 + X, missing="drop").summary(0.9)
    for words in "hc1", "huber", "relative weights", "5 of 40", "per second", "95%", "F statistic":
        assert words in text
    assert text.isascii()
    many = lsq.fit(X, np.ones((40, 3, 4)) * Y[:, None, None])
    assert (many.summary() + repr(many)).isascii()
    assert "clusters" in lsq.fit(X, Y, cov="cluster", clusters=np.arange(40) % 5).summary()


def test_a_summary_hides_no_numeric_column():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(900, 300))).add_prefix("c")
    frame.insert(0, "kind", pd.Categorical(np.arange(900) % 150))
    text = lsq.fit(frame, rng.normal(size=900)).summary()
    assert all(f"\nc{j} " in text for j in range(300))
    assert "(139 more of kind)" in text


def test_a_curves_summary():
    text = lsq.fit_curve(decay, X[:12], Y[:12], [1, 1, 0], sigma=0.02).summary()
    assert "reduced chi-square" in text
    assert "are strongly correlated" in text
    held = lsq.fit_curve(decay, X, Y, [1, 1, 0.1], bounds=([0, 0, 0.1], [9, 9, 0.1]))
    for fit in held, lsq.polyfit(X, Y, 2, bounds={"x^2": (None, 0)}):
        assert "  held" in fit.summary()
        assert "inf" not in fit.summary()


def test_names_stay_text():
    fit = lsq.fit(pd.DataFrame({"<b>$a_1$|\n&\\": X}), Y)
    for table in fit.summary(), lsq.compare(fit, fit):
        assert "&lt;b&gt;$a_1$|" in table.to_html()
        assert r"| \<b\>\$a\_1\$\| \&\\ |" in table.to_markdown()
        assert (
            r"\textless{}b\textgreater{}\$a\_1\$\textbar{} \&\textbackslash{} &" in table.to_latex()
        )
    assert fit._repr_html_() == fit.summary().to_html()


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_comes_back_in_its_own_library(library):
    fit = lsq.fit(library.DataFrame({"a": X, "b": NOISE[:, 1]}), Y)
    table = fit.to_frame(0.9)
    assert isinstance(table, library.DataFrame)
    assert list(table["term"]) == list(fit.params) == fit.names
    assert_array_equal(table["low"], fit.conf_int(0.9)[:, 0])
    with pytest.raises(TypeError):
        fit.params["a"] = 1
    series = lsq.polyfit(X, library.DataFrame({"u": Y, "v": -Y}), 1)
    assert list(series.to_frame()["series"]) == list("uuvv")
    assert_array_equal(series.member("v").coef, series.coef[1])
    assert list(lsq.ridge(X, Y, [1, 2]).to_frame()) == ["member", "term", "coef"]


def test_groups_keep_their_labels():
    labels = DAYS[np.arange(40) % 2]
    fits = lsq.fit_groups(X, Y, labels)
    assert_array_equal(fits.to_frame()["group"], DAYS[[0, 0, 1, 1]])
    assert_array_equal(fits.member("2024-01-02").coef, fits.coef[1])
    assert fits.to_dict()["members"] == {"group": ["2024-01-01", "2024-01-02"]}
    with pytest.raises(KeyError):
        fits.member(DAYS[5])


def test_a_cube_comes_back_on_its_coordinates():
    coords = {"lat": [10, 20], "t": X, "lon": [1.5, 2.5, 3.5]}
    cube = xr.DataArray(NOISE.reshape(40, 2, 3).transpose(1, 0, 2), coords)
    fits = lsq.polyfit(cube.t, cube, 1, axis="t")
    found, own = fits.to_xarray(), lsq.polyfit(X, cube.sel(lat=20, lon=2.5), 1)
    assert found.coef.dims == ("lat", "lon", "term")
    assert_allclose(found.sel(lat=20, lon=2.5).stderr, own.stderr)
    assert_allclose(fits.member((20, 2.5)).r2, found.r2.sel(lat=20, lon=2.5))
    assert fits[1].to_xarray().r2.dims == ("lon",)
    assert list(fits.to_frame())[:3] == ["lat", "lon", "term"]


def test_dicts_are_valid_json():
    Ys = np.column_stack([Y, np.full(40, np.nan)])
    fits = lsq.polyfit(DAYS, Ys, 1, missing="drop", loss="huber")
    for fit in fits, fits[0], lsq.lasso(X, Y, 0.1), lsq.fit([0, 1], [1, 2]):
        assert json.loads(json.dumps(fit.to_dict(), allow_nan=False)) == fit.to_dict()
    assert fits.to_dict()["coef"] == [fits.coef[0].tolist(), [None, None]]


def drawn(ax):
    return next(line for line in ax.lines if line.get_label() == "fit").get_data()


def test_the_plot_is_the_fit():
    def peak(x, height, center, width):
        return height * np.exp(-(((x - center) / width) ** 2) / 2)

    for x, truth in (
        (np.linspace(4000, 8000, 80_000), [10, 6563, 0.12]),
        (np.geomspace(1e-3, 1e5, 200), [10, 0.02, 0.005]),
    ):
        ax = lsq.fit_curve(peak, x, peak(x, *truth), truth).plot(x, peak(x, *truth))
        assert_allclose(drawn(ax)[1].max(), 10, rtol=0.02)

    def blurred(x, height, center):
        return np.convolve(peak(x, height, center, 0.1), np.ones(9) / 9, "same")

    fit = lsq.fit_curve(blurred, X, blurred(X, 3, 2) + 0.01 * NOISE[:, 0], [2, 2])
    assert_array_equal(drawn(fit.plot(X, Y)), [X, fit(X)])


def test_error_bars_and_residuals():
    fit = lsq.polyfit(DAYS, Y, 2, sigma=0.1 + X)
    top, bottom = fit.plot(DAYS, Y, sigma=0.1 + X, residuals=True)
    bars = top.containers[0].lines[2][0].get_segments()
    assert_allclose([high - low for (_, low), (_, high) in bars], 2 * (0.1 + X))
    assert_allclose(bottom.lines[0].get_ydata(), fit.residuals(DAYS, Y))
    bottom.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in bottom.get_xticklabels()]
    assert not any(map(type(boxes[0]).overlaps, boxes, boxes[1:]))
    axes = fit.plot_residuals(DAYS, Y, sigma=0.1 + X)
    found = fit.diagnostics(DAYS, Y, sigma=0.1 + X)
    assert_allclose(axes[2].lines[0].get_data(), [found.leverage, found.studentized])
    assert len(lsq.fit(X, Y, loss="huber").plot_residuals(X, Y)) == 2


def test_categories_are_named_on_the_axis():
    kinds = pd.Series(pd.Categorical(np.array(["$a$", "b"])[np.arange(40) % 2]), name="kind")
    labels = lsq.fit(kinds, Y).plot(kinds, Y).get_xticklabels()
    assert [(label.get_text(), label.get_parse_math()) for label in labels] == [
        ("$a$", False),
        ("b", False),
    ]


def test_a_curve_on_a_grid_gives_images():
    grid = tuple(np.meshgrid(X, X[:30]))

    def ramp(xy, a, b):
        return a * xy[0] + np.exp(b * xy[1])

    image = ramp(grid, 1, 0.3) + 0.01 * np.random.default_rng(0).normal(size=(30, 40))
    fit = lsq.fit_curve(ramp, grid, image, [1, 0])
    left, right = fit.plot(grid, image)
    assert_allclose(left.collections[0].get_array(), fit(grid))
    assert_allclose(right.collections[0].get_array(), image - fit(grid))


@pytest.mark.parametrize("step", ["3h", "7h", "9D"])
def test_date_ticks_do_not_overlap(step):
    dates, values = pd.date_range("2024-02-28", periods=90, freq=step), np.cos(np.arange(90))
    ax = lsq.polyfit(dates, values, 2).plot(dates, values)
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) > 2
    assert (np.diff([box.x0 for box in boxes]) > [box.width + 8 for box in boxes[:-1]]).all()


def test_error_bars_along_x():
    x, y, sizes = np.arange(4.0), np.array([1.1, 2.9, 4.9, 7.1]), np.array([0, 0.1, 0.2, 0.3])
    days = np.datetime64("2024-01-01") + np.arange(4)
    for at, given, expected in (x, sizes, sizes), (days, np.timedelta64(6, "h"), 0.25):
        for ax in lsq.fit(at, y).plot(at, y, sigma_x=given, residuals=True):
            bars = np.array(ax.containers[0].lines[2][0].get_segments())
            assert np.allclose(np.diff(bars[..., 0]).ravel() / 2, expected)
    with pytest.raises(ValueError, match="one for each point"):
        lsq.fit(x, y).plot(x, y, sigma_x=[1, 2])
    with pytest.raises(ValueError, match="one numeric variable"):
        lsq.fit(np.c_[x, x**2], y).plot(np.c_[x, x**2], y, sigma_x=1)
