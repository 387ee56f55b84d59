"""What a Fit offers: statistics, predictions, text, pictures and pickles."""

import copy
import gc
import pickle
import pickletools
import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import lsqcore as lsq

rng = np.random.default_rng(0)
X, NEW = rng.normal(3, 1, (40, 3)), rng.normal(3, 1, (5, 3))
Y = X @ [1, -2, 0.1] + rng.standard_normal(40)
WEIGHTS = rng.uniform(0.2, 5, 40)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("intercept", [True, False])
def test_statistics_agree_with_statsmodels(weights, intercept):
    fit = lsq.fit(X, Y, weights=weights, intercept=intercept)
    terms = sm.add_constant if intercept else np.asarray
    peer = sm.WLS(Y, terms(X), 1 if weights is None else weights).fit()
    same = "coef=params stderr=bse tvalues=tvalues pvalues=pvalues nobs=nobs dof=df_resid rss=ssr"
    for pair in f"{same} r2=rsquared r2_adj=rsquared_adj aic=aic bic=bic".split():
        ours, theirs = pair.split("=")
        assert_allclose(getattr(fit, ours), getattr(peer, theirs), rtol=1e-10, err_msg=ours)
    assert_allclose(fit.cov, peer.cov_params(), rtol=1e-10)
    assert_allclose(fit.conf_int(0.9), peer.conf_int(0.1), rtol=1e-10)
    assert fit.residual_std == pytest.approx(np.sqrt(peer.scale))
    assert fit.rmse == pytest.approx(np.sqrt(np.average(peer.resid**2, weights=weights)))
    assert fit.score(X, Y, weights=weights) == pytest.approx(fit.r2, rel=1e-13)
    new = peer.get_prediction(terms(NEW), weights=np.full(5, 2.0))
    assert_allclose(fit.interval(NEW), new.conf_int().T, rtol=1e-10)
    assert_allclose(
        fit.interval(NEW, "prediction", 0.8, weights=2), new.conf_int(True, 0.2).T, rtol=1e-10
    )


def test_known_sigma_is_not_rescaled():
    sigma = WEIGHTS**-0.5
    fit = lsq.fit(X, Y, sigma=sigma)
    A = sm.add_constant(X) / sigma[:, None]
    assert_allclose(fit.cov, np.linalg.inv(A.T @ A), rtol=1e-10)
    assert_allclose(fit.pvalues, 2 * stats.norm.sf(np.abs(fit.tvalues)), rtol=1e-12)
    assert fit.aic == pytest.approx(8 - 2 * stats.norm.logpdf(Y, fit(X), sigma).sum())
    row = np.append(1, NEW[0])
    low, high = fit.interval(NEW[0], kind="prediction", sigma=0.7)
    assert high - low == pytest.approx(2 * 1.959963984540 * np.sqrt(row @ fit.cov @ row + 0.49))


def test_a_prediction_interval_needs_the_new_points_noise():
    with pytest.raises(ValueError, match="needs weights= for the new points"):
        lsq.fit(X, Y, weights=WEIGHTS).interval(NEW, kind="prediction")
    with pytest.raises(ValueError, match="need sigma="):
        lsq.fit(X, Y, sigma=WEIGHTS).interval(NEW, kind="prediction", weights=1)
    common = lsq.fit(X, Y, sigma=0.5)
    assert_array_equal(
        common.interval(NEW, kind="prediction"), common.interval(NEW, kind="prediction", sigma=0.5)
    )
    for options in {"level": 95}, {"kind": "band"}, {"kind": "prediction", "sigma": -1}:
        with pytest.raises(ValueError, match=list(options)[-1]):
            common.interval(NEW, **options)


def test_cond_ignores_units_and_offsets():
    centred = X - X.mean(axis=0)
    expected = np.linalg.cond(centred / np.linalg.norm(centred, axis=0))
    assert lsq.fit(X * [1e9, 1, 1] + 100, Y).cond == pytest.approx(expected, rel=1e-9)


def test_undefined_statistics_are_nan_without_a_warning():
    fit = lsq.fit([0, 1], [1, 3])
    assert np.isnan([*fit.stderr, *fit.pvalues, fit.r2_adj, *fit.interval(0.5)]).all()
    assert np.isnan(lsq.fit([0, 1, 2], [4, 4, 4]).r2)
    assert "nan" in fit.summary()


def test_polynomial_extras():
    x = X[:, 0]
    assert_allclose(lsq.polyfit(x, Y, 1).coef, lsq.fit(x, Y).coef, rtol=1e-15)
    fit = lsq.polyfit(x, Y, [3, 0])
    assert (fit.degree, fit.names) == (3, ["intercept", "x^3"])
    assert_allclose(fit.to_numpy()(x), fit(x), rtol=1e-13)
    assert lsq.polyfit(x, Y, 2, intercept=False).names == ["x", "x^2"]
    terms = np.column_stack([x, x**2])
    assert_allclose(lsq.polyfit(x, Y, 2).interval(x), lsq.fit(terms, Y).interval(terms))


def test_predictions_keep_the_shape_of_the_points(kernel_set):
    fit = lsq.polyfit([0, 1, 2], [0, 1, 4], 2)
    assert isinstance(fit(3), float)
    for shape in (0,), (1,), (3, 0), (4, 1), (40, 3), (2, 3, 50), (70_001,):
        points = rng.uniform(size=shape)
        for x in points, points.T, points[::-1]:
            assert_allclose(fit(x), x**2, atol=1e-14, strict=True)
    plane = lsq.fit(X, Y)
    assert plane(NEW[0]) == plane(NEW)[0] == plane(NEW[None])[0, 0]
    assert plane(NEW[:0]).shape == (0,)
    with pytest.raises(ValueError, match="needs 3 columns"):
        plane(NEW[:, :2])


def test_one_column_keeps_its_meaning_in_small_predictions():
    column = np.array([[1.0], [2.0]])
    assert_allclose(lsq.fit([0, 1], [1, 3])(column), np.array([3.0, 5]), strict=True)
    assert_allclose(lsq.polyfit([0, 1], [1, 3], 1)(column), 1 + 2 * column, strict=True)
    assert_allclose(lsq.polyfit([0, 1], [1, 3], 1)(column[:, 0].astype(">f8")), [3, 5])


def test_gaps_pass_through_predictions_and_infinity_is_refused():
    fit = lsq.polyfit([0, 1, 2], [1, 3, 5], 1)
    assert_allclose(fit([1, np.nan]), [3, np.nan])
    assert fit(np.ma.masked_invalid([1, np.inf, 2])).tolist() == pytest.approx([3, None, 5])
    with pytest.raises(ValueError, match=r"x is infinite .* row 1"):
        fit([1, np.inf])
    with pytest.raises(ValueError, match="row 1"):
        fit.score([0, 1, 2], [1, np.nan, 5])
    assert fit.score([0, 1, 2], [1, np.nan, 5], missing="drop") == pytest.approx(1)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("n", [40, 3000])
def test_several_series_equal_their_single_fits(axis, n, kernel_set):
    x, noise = np.linspace(0, 1, n), np.random.default_rng(n).standard_normal((n, 2, 3))
    series = (noise / 100 + x[:, None, None]) * [1, 1e-200, 1e200]
    y = np.moveaxis(series, 0, axis)
    fits = lsq.polyfit(x, y, 2, axis=axis)
    assert fits.coef.shape == (2, 3, 3)
    assert fits.residuals(x, y).shape == y.shape
    assert_allclose(fits.score(x, y), fits.r2, rtol=1e-12)
    for index in np.ndindex(2, 3):
        single = lsq.polyfit(x, series[(slice(None), *index)], 2)
        for name in "coef", "stderr", "r2", "aic":
            assert_allclose(getattr(fits, name)[index], getattr(single, name), rtol=1e-8)
        assert_allclose(fits[index].interval(0.3), single.interval(0.3), rtol=1e-11)


def test_a_fit_is_immutable_and_holds_no_data():
    data = X.copy()
    alive, fit = weakref.ref(data), lsq.fit(data, Y)
    del data
    gc.collect()
    assert alive() is None
    for target in fit, copy.deepcopy(fit), lsq.polyfit(X[:, 0], Y, 2):
        with pytest.raises(AttributeError):
            target.coef = 0
        with pytest.raises(AttributeError):
            target.r2 = 1
        for array in target.coef, target.stderr, target.cov:
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0


def test_a_fit_is_neither_sequence_nor_array():
    fit = lsq.polyfit([0, 1, 2], [1, 3, 5], 1)
    for misuse in lambda: np.polyval(fit, 1.0), lambda: list(fit), lambda: fit[0]:
        with pytest.raises(TypeError, match="coef"):
            misuse()


@pytest.mark.parametrize(
    ("fit", "points"),
    [
        (lsq.fit(X, Y, sigma=2), [NEW]),
        (lsq.polyfit(X[:, 0], X[:, 1:], 3), [NEW[:, 0]]),
        (lsq.polyfit2d(*X.T, (1, 2)), NEW.T[:2]),
    ],
)
def test_pickles_are_plain_and_whole(fit, points):
    stored = pickle.dumps(fit)
    words = {text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)}
    assert {word for word in words if word.startswith("lsqcore")} == {"lsqcore._storage"}
    loaded = pickle.loads(stored)
    assert type(loaded) is type(fit)
    assert loaded.summary() == fit.summary()
    assert_array_equal(loaded.interval(*points), fit.interval(*points))


def test_a_newer_pickle_is_refused():
    restore, (version, *rest) = lsq.fit(X, Y).__reduce__()
    with pytest.raises(ValueError, match="newer lsqcore"):
        restore(version + 1, *rest)


def test_summary_shows_the_numbers_and_escapes_names():
    fit = lsq.fit(pd.DataFrame({"<b>&": [0, 1, 2, 3]}), [1, 3, 5, 8])
    summary = fit.summary()
    assert repr(summary) == str(summary)
    assert next(line for line in summary.splitlines() if "<b>&" in line).split()[1] == "2.3"
    assert "<td>&lt;b&gt;&amp;</td><td>2.3</td>" in summary._repr_html_()
    assert "50 members" in lsq.fit(X, rng.standard_normal((40, 50))).summary()


def test_curve_plot_shows_data_curve_and_band():
    x, y = pd.Series(X[:, 0], name=r"$\bad{$"), Y
    fit = lsq.polyfit(x, y, 2)
    ax = fit.plot(x, y)
    dots, curve = ax.lines
    assert_array_equal(dots.get_ydata(), y)
    assert_allclose(curve.get_ydata(), fit(curve.get_xdata()))
    assert len(ax.collections) == 1
    assert ax.get_xlabel() == x.name
    ax.figure.canvas.draw()  # would raise if the name were read as mathematics


def test_plot_of_dates_with_gaps():
    days = np.datetime64("2024-01-01") + np.arange(40).astype("timedelta64[D]")
    y = np.where(np.arange(40) == 3, np.nan, Y)
    ax = lsq.fit(days, y, missing="drop").plot(days, y)
    assert_array_equal(ax.lines[1].get_xdata()[[0, -1]], days[[0, -1]])


def test_plot_of_several_columns_is_observed_against_fitted():
    fit = lsq.fit(X, Y)
    assert_allclose(fit.plot(X, Y).lines[0].get_xydata(), np.column_stack([fit(X), Y]))


@pytest.mark.parametrize("data", [X.T, (np.arange(3), np.arange(40), X)], ids=["points", "grid"])
def test_surface_plot_shows_surface_and_residuals(data):
    fit = lsq.polyfit2d(*data, 1)
    surface, residuals = fit.plot(*data)
    assert_allclose(residuals.collections[0].get_array(), fit.residuals(*data))
    assert_allclose(surface.collections[0].get_array(), data[2] - fit.residuals(*data))


@pytest.mark.parametrize("dtype", ["f8", ">f8", "f4", "i2", "?"])
def test_small_predictions_read_any_type_and_layout(dtype):
    rng = np.random.default_rng(0)
    fit = lsq.fit(rng.normal(size=(20, 3)), rng.normal(size=20))
    X = rng.integers(0, 9, (14, 6)).astype(dtype)[::-2, ::2]
    expected = fit.coef[0] + X.astype(float) @ fit.coef[1:]
    np.testing.assert_allclose(fit(X), expected, atol=1e-13)
    np.testing.assert_allclose(fit(X[0]), expected[0], atol=1e-13)
