"""Windows in groups and in time. Each member must be the single fit of its own rows."""

import datetime
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq
from lsqcore import Status, basis

DAY = np.timedelta64(1, "D")


def panel(n, n_groups=3, p=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    y = 1 + X @ np.arange(1, p + 1) + rng.normal(size=n)
    return X, y, rng.integers(n_groups, size=n), rng


def window_of(i, window, groups, times, center):
    """The rows of member i, their ages, and whether it has its full length."""
    rows = np.flatnonzero(groups == groups[i])
    if times is not None:
        rows = rows[np.argsort(times[rows], kind="stable")]
        ages, reach = times[i] - times[rows], np.inf if window is None else window / (1 + center)
        inside = (ages < reach) & (ages >= (-reach if center else 0))
        return rows[inside], ages[inside], True
    ages = np.searchsorted(rows, i) - np.arange(len(rows))
    after = (window - 1) // 2 if center else 0
    inside = (ages >= -after) & (ages < (window or np.inf) - after)
    return rows[inside], ages[inside], window is None or inside.sum() == window


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_each_member_is_its_own_fit(kernel_set, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n, p = pick(5, 70, 700, 2500), pick(1, 2, 5, 16)
    X, y, groups, _ = panel(n, pick(1, 1, 2, 20), p, seed)
    groups = pick(groups, np.sort(groups))
    times = pick(None, rng.integers(pick(n // 4 + 1, 3 * n), size=n), rng.pareto(1, n).cumsum())
    window, center = pick(None, 7, 40, 255, 258, 900), False
    halflife = pick(None, None, 3 * p, 200)
    if window and not halflife:
        center = pick(False, True)
    noise = pick({}, {"weights": rng.integers(0, 4, n)}, {"sigma": rng.uniform(1, 2, n)})
    y[rng.random(n) < pick(0, 0.1)] = np.nan
    shared = {"intercept": pick(True, True, False), "missing": "drop"}
    if p == 1 and shared["intercept"]:
        shared["basis"] = pick(None, basis.Polynomial(2))
    fits = lsq.fit_rolling(
        X,
        y,
        window,
        groups=groups,
        times=times,
        halflife=halflife,
        center=center,
        **noise,
        **shared,
    )
    for i in rng.permutation(n)[:25]:
        rows, ages, is_full = window_of(i, window, groups, times, center)
        weights = noise.get("weights", noise.get("sigma", np.ones(n)) ** -2.0)[rows]
        used = ~np.isnan(y[rows]) & (weights > 0)
        shares = np.exp2(-ages / (halflife or np.inf))
        assert fits.nobs[i] == used.sum()
        if not is_full or used.sum() < len(fits.names):
            assert fits.status[i] == Status.TOO_FEW_ROWS
        elif (shares[used] > 1e-6).sum() > len(fits.names):
            one = lsq.fit(X[rows], y[rows], weights=weights * shares, **shared)
            assert_allclose(fits.coef[i], one.coef, rtol=1e-9, atol=1e-11)
            assert_allclose([fits.rss[i], fits.rmse[i]], [one.rss, one.rmse], rtol=1e-9)
            assert_allclose(fits.dof[i], shares[used].sum() - one.rank, atol=1e-9)
            if not halflife and "sigma" not in noise:
                assert_allclose(fits.stderr[i], one.stderr, rtol=1e-9)
                assert_allclose(fits.aic[i], one.aic, rtol=1e-9)


@pytest.mark.parametrize("window", [30, 400])
def test_hard_windows_keep_their_digits(window):
    X, y, groups, rng = panel(3000)
    X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    y = X @ [1, 2] + 1e-12 * rng.normal(size=3000)
    fits = lsq.fit_rolling(X, y, window, groups=groups)
    for i in 2000, 2501, 2999:
        rows = window_of(i, window, groups, None, False)[0]
        assert_allclose(fits.coef[i, 1:], lsq.fit(X[rows], y[rows]).coef[1:], rtol=1e-11)


@pytest.mark.parametrize("halflife", [0.5, 20])
def test_forgetting_never_drifts(halflife):
    X, y, _, _ = panel(200_000, p=1)
    X[:, 0] += np.arange(200_000)
    y[1000] = 1e100
    fits = lsq.fit_rolling(X, y, None, halflife=halflife)
    weights = 0.5 ** (np.arange(3000)[::-1] / halflife)
    assert_allclose(fits.coef[-1], lsq.fit(X[-3000:], y[-3000:], weights=weights).coef, rtol=1e-10)
    assert not fits.status[2:].any()
    assert_allclose(fits.dof[-1], 1 / (1 - 0.5 ** (1 / halflife)) - 2)


def test_faded_errors_cover_the_truth_without_shrinking():
    X, y, _, _ = panel(100_000, p=1)
    fits = lsq.fit_rolling(X, y, None, halflife=30)
    errors, spread = fits.stderr[1000:, 1], fits.coef[1000:, 1].std()
    assert spread < np.median(errors) < 1.6 * spread
    assert_allclose(errors[:20_000].mean(), errors[-20_000:].mean(), rtol=0.05)


def test_dates_take_durations():
    pd = pytest.importorskip("pandas")
    X, y, groups, rng = panel(300)
    days = rng.integers(200, size=300)
    expected = lsq.fit_rolling(X, y, 30, groups=groups, times=days, halflife=10.5).coef
    dates = np.datetime64("2024-03-01") + days * DAY
    for times in dates, dates.astype("M8[ns]"), pd.Series(dates).dt.tz_localize("UTC"), days * DAY:
        for window in 30 * DAY, datetime.timedelta(30), pd.Timedelta("30D"):
            halflife = np.timedelta64(252, "h")
            found = lsq.fit_rolling(X, y, window, groups=groups, times=times, halflife=halflife)
            assert_allclose(found.coef, expected, rtol=1e-10)


def test_the_order_of_rows_with_times_does_not_matter():
    X, y, groups, rng = panel(500)
    times, order = rng.integers(80, size=500), rng.permutation(500)
    fits = lsq.fit_rolling(X, y, 9, groups=groups, times=times)
    other = lsq.fit_rolling(X[order], y[order], 9, groups=groups[order], times=times[order])
    assert_allclose(other.coef, fits.coef[order], rtol=1e-10)


def test_a_row_without_a_label_or_a_time_is_in_no_window():
    X, y, groups, _ = panel(200)
    groups, times = groups.astype(float), np.arange(200.0)
    groups[50] = times[90] = np.nan
    kept = np.isfinite(groups + times)
    fits = lsq.fit_rolling(X, y, 40, groups=groups, times=times, missing="drop")
    rest = lsq.fit_rolling(X[kept], y[kept], 40, groups=groups[kept], times=times[kept])
    assert_allclose(fits.stderr[kept], rest.stderr)
    assert_array_equal(fits.status[~kept], Status.TOO_FEW_ROWS)
    assert_array_equal(fits.nobs[~kept], 0)
    with pytest.raises(ValueError, match="times is missing at row 90"):
        lsq.fit_rolling(X, y, 40, times=times)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "huber"},
        {"loss": "huber", "center": True},
        {"cov": "hc1"},
        {"cov": "hc0", "halflife": 8},
        {"bounds": (None, 1.5), "halflife": 8},
        {"basis": basis.Polynomial(2), "halflife": 8},
        {"basis": basis.Polynomial(2), "center": True},
        {"basis": basis.Fourier(9, 1).on(0)},
    ],
    ids=str,
)
def test_options_combine(options):
    X, y, groups, _ = panel(120)
    fits = lsq.fit_rolling(X, y, 21, groups=groups, **options)
    shared = {name: options[name] for name in options.keys() - {"center", "halflife"}}
    for i in range(0, 120, 7):
        rows, ages, is_full = window_of(i, 21, groups, None, "center" in options)
        assert fits.status[i] == (Status.OK if is_full else Status.TOO_FEW_ROWS)
        if is_full:
            weights = np.exp2(-ages / options.get("halflife", np.inf))
            one = lsq.fit(X[rows], y[rows], weights=weights, **shared)
            assert_allclose(fits.coef[i], one.coef, rtol=1e-6)
            if "cov" in options:
                assert_allclose(fits.stderr[i], one.stderr, rtol=1e-9)
            if "loss" in options:
                assert_allclose(fits.weights[i], one.weights[ages == 0][0], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"halflife": 9}, {"cov": "hc1"}], ids=str)
def test_several_series_and_their_fitted_values(options):
    X, y, _, rng = panel(60)
    Y = np.stack([y, 1e90 * y**2, -y], axis=1)
    Y[rng.random(Y.shape) < 0.1] = np.nan
    shared = {"missing": "drop", **options}
    weights = rng.uniform(1, 2, Y.shape)
    fits = pickle.loads(pickle.dumps(lsq.fit_rolling(X, Y, 20, weights=weights, **shared)))
    assert fits.coef.shape == (60, 3, 3)
    for j in range(3):
        one = lsq.fit_rolling(X, Y[:, j], 20, weights=weights[:, j], **shared)
        assert_allclose(fits.stderr[:, j], one.stderr)
        assert_allclose(fits[:, j].fitted(X), one.coef[:, 0] + np.vecdot(X, one.coef[:, 1:]))
        assert_allclose(fits.residuals(X, Y)[:, j], Y[:, j] - one.fitted(X))
    assert_allclose(fits[30].residuals(X, Y)[30], fits.residuals(X, Y)[30])
    with pytest.raises(ValueError, match="each of the 60 windows"):
        fits.fitted(X[1:])


def test_every_window_at_every_row_has_a_limit():
    x = np.arange(100_000.0)
    with pytest.raises(ValueError, match=r"Call fitted\(X\)"):
        lsq.fit_rolling(x, np.sin(x), 5)(x)


@pytest.mark.parametrize(
    ("window", "options", "message"),
    [
        (5, {"times": np.arange(20) * DAY}, "window must be a duration"),
        ("5D", {"times": np.arange(20) * DAY}, "window must be a duration"),
        (DAY, {"times": np.arange(20)}, "window must be a number"),
        (DAY, {}, "needs times="),
        (5, {"halflife": DAY}, "there are no times"),
        (5, {"halflife": 0}, "halflife must be positive"),
        (5, {"halflife": np.nan}, "halflife must be positive"),
        (-1.0, {"times": np.arange(20)}, "window must be positive"),
        (5, {"times": np.arange(19)}, "each of the 20 rows"),
        (5, {"times": np.full(20, np.inf), "missing": "drop"}, "infinite at row 0"),
        (None, {"center": True}, "center needs a window"),
        (5, {"center": True, "halflife": 2}, "cannot go with halflife"),
        (5, {"loss": "huber", "halflife": 2}, "cannot go with halflife"),
        (5, {"halflife": 2, "weights": np.arange(20) - 1}, "weights is negative"),
        (5, {"center": True, "weights": np.arange(20) - 1}, "weights is negative"),
    ],
)
def test_bad_arguments(window, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lsq.fit_rolling(*panel(20)[:2], window, **options)


@pytest.mark.parametrize("options", [{"halflife": 2}, {"center": True}, {"groups": [0, 1] * 300}])
def test_a_bad_value_is_named(options):
    X, y, _, _ = panel(600)
    y[7] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        lsq.fit_rolling(X, y, 300, **options)


def test_no_rows():
    assert lsq.fit_rolling([], [], 3, groups=[], times=[], halflife=2).coef.shape == (0, 2)
