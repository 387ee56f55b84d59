"""The call and its result: inputs, errors, statistics, many curves, pickles and plots."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lsqcore as lsq
from lsqcore import Status, models

K = np.arange(30)
X = K / 6
WIGGLE = ((7 * K % 11) - 5) / 8
Y = 3 * np.exp(-0.7 * X) + 0.5 + WIGGLE / 20


def decay(x, height, rate, level):
    return height * np.exp(-rate * x) + level


def strict_decay(x, height, rate, level):
    """Untraceable, and like much foreign code, it refuses NaN."""
    return decay(np.asarray_chkfinite(x), float(height), rate, level)


def assert_same(fit, other, rtol=1e-7):
    for name in "coef", "stderr", "nobs", "dof", "rss", "rmse", "r2", "aic":
        np.testing.assert_allclose(getattr(fit, name), getattr(other, name), rtol, err_msg=name)


@pytest.mark.parametrize("cast", [lambda c: c, float])
@pytest.mark.parametrize(
    "options",
    [{}, {"weights": 1 + K % 3}, {"weights": 1e200}, {"sigma": 0.1 + K / 50}, {"sigma": 1e-40}],
)
def test_statistics_are_those_of_the_linear_fit(options, cast):
    fit = lsq.fit_curve(lambda x, c, b, a: cast(c) + b * x + a * x**2, X, Y, **options)
    exact = lsq.polyfit(X, Y, 2, **options)
    assert_same(fit, exact, 1e-6)
    for name in "cov", "bic", "r2_adj", "residual_std":
        np.testing.assert_allclose(getattr(fit, name), getattr(exact, name), 1e-6, err_msg=name)
    np.testing.assert_allclose(fit.conf_int(), exact.conf_int(), 1e-6)
    new = {name: 2.0 for name in options}
    for band in {}, {"kind": "prediction", **new}:
        np.testing.assert_allclose(fit.interval(X + 1, **band), exact.interval(X + 1, **band), 1e-5)
    assert fit.score(X, Y, **options) == pytest.approx(fit.r2)


def test_names_and_starts():
    fit = lsq.fit_curve(decay, X, Y, {"level": 0, "height": 2, "rate": 1})
    assert fit.names == ["height", "rate", "level"]
    assert "height" in fit.summary()
    labelled = pd.Series({"level": 0, "height": 2, "rate": 1})
    assert lsq.fit_curve(decay, X, Y, labelled).history[0] == fit.history[0]
    assert fit.history[0] == pytest.approx(np.sum((decay(X, 2, 1, 0) - Y) ** 2))
    assert lsq.fit_curve(lambda x, a, *c: decay(x, a, *c), X, Y, [1, 1, 1]).names == [
        "a",
        "c0",
        "c1",
    ]
    assert lsq.fit_curve(lambda x, a: a, X, Y, 1).coef == pytest.approx([Y.mean()])
    assert_same(lsq.fit_curve(decay, X, Y, bounds=(0, [9, 0.9, 0.9])), fit)


def test_predictions_keep_shapes_gaps_and_masks():
    fit = lsq.fit_curve(strict_decay, X, Y)
    assert fit(2) == pytest.approx(decay(2, *fit.coef))
    np.testing.assert_allclose(fit(X.reshape(5, 6)), decay(X, *fit.coef).reshape(5, 6))
    assert (
        list(np.isnan(fit([1, np.nan]))) == list(np.isnan(fit.interval([1, np.nan])[0])) == [0, 1]
    )
    assert list(fit(np.ma.masked_array([1, 2], [1, 0])).mask) == [True, False]
    assert fit([]).shape == (0,)
    with pytest.raises(ValueError, match="infinite"):
        fit([np.inf])


@pytest.mark.parametrize("model", [decay, strict_decay])
@pytest.mark.parametrize(
    "hold",
    [
        list,
        pd.Series,
        pl.Series,
        lambda a: a.astype(np.int16),
        lambda a: a.astype(">f4"),
        lambda a: np.repeat(a, 2).astype(float)[::2],
        lambda a: np.frombuffer(a.astype(float).tobytes()),
        lambda a: (a * 1000).astype("timedelta64[ms]"),
    ],
)
def test_data_as_users_hold_it(model, hold):
    y = np.rint(Y * 100).astype(int)
    exact = lsq.fit_curve(model, K.astype(float), y.astype(float), (100, 0.1, 0))
    fit = lsq.fit_curve(model, hold(K), hold(y), (100, 0.1, 0))
    np.testing.assert_array_equal(fit.coef, exact.coef)
    np.testing.assert_array_equal(fit(hold(K)), exact(K))


def test_dates():
    dates = np.datetime64("2027-01-01T00:00:00", "ns") + K * np.timedelta64(1, "s")
    y, first = models.gaussian(K, 2, 14.5, 3, 1), dates[0].astype("M8[s]").astype(float)
    for start in None, (1, dates[12], np.timedelta64(2, "s"), 0):
        fit = lsq.fit_curve(models.gaussian, dates, y, start)
        np.testing.assert_allclose(fit.coef - (0, first, 0, 0), [2, 14.5, 3, 1], atol=1e-6)
        np.testing.assert_allclose(fit(dates), y, atol=1e-6)


@pytest.mark.parametrize("model", [decay, strict_decay, models.exponential])
@pytest.mark.parametrize("n", [30, 9000])
def test_rows_that_are_left_out(model, n):
    x, y, out = np.resize(X, n), np.resize(Y, n), np.arange(n) % 7 == 2
    exact, holes = lsq.fit_curve(model, x[~out], y[~out]), np.where(out, np.nan, 1)
    for arguments, options in [
        ((x, y * holes), {"missing": "drop"}),
        ((x * holes, y), {"missing": "drop"}),
        ((x, y), {"missing": "drop", "weights": holes}),
        ((x * holes, np.where(out, np.inf, y)), {"weights": ~out}),
        ((x, np.ma.masked_array(y - 999 * out, out)), {}),
        ((np.ma.masked_array(x - 9999 * out, out), y), {}),
    ]:
        assert_same(lsq.fit_curve(model, *arguments, **options), exact, 1e-6)


def plane(u, v, a, b):
    return a * np.exp(-b * u) * v


@pytest.mark.parametrize("n", [30, 9000])
@pytest.mark.parametrize(
    ("hold", "model"),
    [
        (lambda u, v: (u, v), lambda x, a, b: plane(*x, a, b)),
        (lambda u, v: [u, v], lambda x, a, b: plane(x[0], x[1], a, b)),
        (lambda u, v: np.array([u, v]), lambda x, a, b: plane(x[0, :], x[1], a, b)),
        (lambda u, v: np.c_[u, v], lambda x, a, b: plane(x[:, 0], x.T[1], a, b)),
        (lambda u, v: np.c_[u, v].tolist(), lambda x, a, b: plane(*x.T, a, b)),
        (lambda u, v: {"u": u, "v": v}, lambda x, a, b: plane(x["u"], x["v"], a, b)),
        (lambda u, v: pd.DataFrame({"u": u, "v": v}), lambda x, a, b: plane(x.u, x["v"], a, b)),
        (lambda u, v: pl.DataFrame({"u": u, "v": v}), lambda x, a, b: plane(x["u"], x.v, a, b)),
    ],
)
def test_several_predictors(hold, model, n):
    u, v = np.random.default_rng(0).uniform(1, 3, (2, n))
    fit = lsq.fit_curve(model, hold(u, v), plane(u, v, 3, 0.7))
    assert fit.traced
    np.testing.assert_allclose(fit.coef, [3, 0.7])
    np.testing.assert_allclose(fit(hold(v[:5], u[:5])), plane(v[:5], u[:5], 3, 0.7))


def test_frames_are_matched_by_name():
    frame = pd.DataFrame({"u": X, "v": Y})
    fit = lsq.fit_curve(lambda x, a, b: plane(x.u, x.v, a, b), frame, plane(X, Y, 3, 0.7))
    np.testing.assert_array_equal(fit(frame[["v", "u"]].assign(note="text")), fit(frame))
    with pytest.raises(ValueError, match="no column 'v'"):
        fit(frame[["u"]])


def fails(x, a):
    if a > 1.5:
        raise KeyError("mine")
    return a * x


@pytest.mark.parametrize(
    ("model", "changes", "error", "message"),
    [
        (decay, {"y": np.where(K == 4, np.nan, Y)}, ValueError, "y is missing .* row 4"),
        (strict_decay, {"x": np.where(K == 4, np.inf, X)}, ValueError, "x is infinite .* row 4"),
        (models.sine, {"x": X * np.nan}, ValueError, "x is missing .* row 0"),
        (decay, {"x": (X, X * np.nan)}, ValueError, r"x\[1\] is missing"),
        (decay, {"y": np.c_[Y, Y * np.nan]}, ValueError, r"curve \[1\], y is missing"),
        (decay, {"weights": -Y}, ValueError, "weights is negative"),
        (decay, {"weights": 0 * Y}, ValueError, "no usable rows"),
        (decay, {"weights": Y, "sigma": Y}, ValueError, "not both"),
        (models.gaussian, {"x": [], "y": []}, ValueError, "empty"),
        (decay, {"y": Y[1:]}, ValueError, "30 rows, but y has 29"),
        (decay, {"x": (X, X[1:])}, ValueError, "equally long"),
        (decay, {"x": np.ones((4, 29)), "y": np.ones((5, 30))}, ValueError, "x has shape"),
        (models.sine, {"y": Y * 1j}, TypeError, "complex"),
        (decay, {"x": pd.Series(X), "y": pd.Series(Y, K + 1)}, ValueError, "indexes"),
        (decay, {"start": (1, np.nan, 1)}, ValueError, "start must be finite"),
        (decay, {"start": np.ones((2, 3))}, ValueError, "start has shape"),
        (decay, {"start": np.ones(5000)}, ValueError, "1 to 2,000"),
        (decay, {"start": (1, 1)}, TypeError, "level"),
        (decay, {"start": {"height": 1, "speed": 2}}, ValueError, "names 'speed', but"),
        (decay, {"start": (1, -1, 1), "bounds": (0, 9)}, ValueError, "rate, -1.0, is outside"),
        (decay, {"bounds": (2, 1)}, ValueError, "leave it no value"),
        (decay, {"bounds": ([0, 0], 1)}, ValueError, "each of 3"),
        (decay, {"bounds": [(0, 1)] * 3}, ValueError, "a pair"),
        (decay, {"loss": "cauchy"}, ValueError, "loss must be"),
        (decay, {"tol": np.nan}, ValueError, "tol must be"),
        (decay, {"jac": lambda x, *p: np.ones((3, 30))}, ValueError, r"shape \(30, 3\)"),
        (decay, {"jac": lambda x, *p: np.full((30, 3), np.nan)}, ValueError, "derivatives"),
        ("decay", {}, TypeError, "model must be a function"),
        (lambda x, *p: x, {}, ValueError, "pass a start"),
        (lambda x, a: a * np.log(2 - x), {}, ValueError, "gives -inf at row 12"),
        (lambda x, a: a * x[1:], {}, ValueError, r"30 points, but returned shape \(29,\)"),
        (lambda x, a: a * x * 1j, {}, TypeError, "complex"),
        (lambda x, a: None, {}, TypeError, "returned NoneType"),
        (fails, {"y": 3 * X}, KeyError, "mine"),
        (models.gaussian2d, {}, ValueError, "a pair"),
        (models.power_law, {"x": X - 1}, ValueError, "x >= 0"),
        (models.exponential, {"x": X + 1e6}, ValueError, "subtract the first x"),
    ],
)
def test_errors_name_their_cause(model, changes, error, message):
    with pytest.raises(error, match=message):
        lsq.fit_curve(model, **{"x": X, "y": Y, **changes})


@given(
    st.integers(0, 999),
    st.sampled_from([decay, strict_decay]),
    st.sampled_from([0, 1, 2]),
    st.sampled_from(["squared", "huber"]),
)
def test_each_member_is_its_own_single_fit(seed, model, axis, loss):
    rng = np.random.default_rng(seed)
    y = Y * rng.uniform(1, 2, (2, 3, 1)) + rng.normal(0, 0.01, (2, 3, 30))
    y[rng.random(y.shape) < 0.1] = np.nan
    y = np.ma.masked_array(y, rng.random(y.shape) < 0.1)
    sigma, start = rng.uniform(1, 2, y.shape), rng.uniform(0.5, 2, (2, 3, 3))
    y_in, sigma_in = np.moveaxis(y, -1, axis), np.moveaxis(sigma, -1, axis)
    options = {"missing": "drop", "loss": loss}
    fits = lsq.fit_curve(model, X, y_in, start, sigma=sigma_in, axis=axis, **options)
    assert fits(X).shape == fits.interval(X)[0].shape == y_in.shape
    i = rng.integers(2), rng.integers(3)
    single = lsq.fit_curve(model, X, y[i], start[i], sigma=sigma[i], **options)
    np.testing.assert_array_equal(fits.coef[i], single.coef)
    np.testing.assert_allclose(fits[i].stderr, single.stderr)
    np.testing.assert_allclose(fits[i].interval(X), single.interval(X))
    assert (fits.nobs[i], fits.n_iter[i], fits.r2[i]) == (single.nobs, single.n_iter, single.r2)


def test_a_status_for_each_member():
    def model(x, a, b, c):
        return np.where(c < 9, a * np.exp(-np.sqrt(b) * x) + c, np.nan)

    y, start = np.tile(Y, (8, 1)), np.ones((8, 3))
    y[1], y[2, 2:], y[3], y[4] = np.nan, np.nan, 0, Y + 9
    start[3], start[5, 1], start[6, 0], start[7, 1] = (0, 1, 0), -1, np.nan, 0
    fits = lsq.fit_curve(model, X, y, start, axis=1, missing="drop")
    assert [Status(s).name for s in fits.status] == [
        *("OK", "TOO_FEW_ROWS", "TOO_FEW_ROWS", "RANK_DEFICIENT"),
        *("NOT_CONVERGED", "NOT_FINITE", "NOT_FINITE", "OK"),
    ]
    for values in fits.coef, fits.stderr, fits(X), fits.r2:
        assert np.isnan(values[1:7]).all()
        np.testing.assert_allclose(values[7], values[0], rtol=1e-6)
    assert "NOT_FINITE" in fits.summary()
    assert "Not fitted" in fits[1].summary()


def test_pickles():
    fit = lsq.fit_curve(models.exponential, X, Y, loss="huber")
    back = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(fit))))
    assert back.summary() == fit.summary()
    np.testing.assert_array_equal(back.interval(X), fit.interval(X))

    fit = lsq.fit_curve(lambda x, a, b: a * x + b, X, Y)
    assert copy.deepcopy(fit)(1) == fit(1)
    back = pickle.loads(pickle.dumps(fit))
    assert back.summary() == fit.summary()
    with pytest.raises(ValueError, match="could not be pickled"):
        back(X)


def test_plots():
    from matplotlib.figure import Figure

    fit = lsq.fit_curve(decay, pd.Series(X, name="$t"), Y)
    ax = fit.plot(X, Y, ax=Figure().subplots())
    np.testing.assert_allclose(ax.lines[1].get_ydata(), fit(ax.lines[1].get_xdata()))
    assert (ax.get_xlabel(), len(ax.collections)) == ("$t", 1)
    fit = lsq.fit_curve(lambda x, a, b: plane(*x, a, b), (X, K), Y)
    assert fit.plot((X, K), Y, ax=Figure().subplots()).get_xlabel() == "fitted y"
