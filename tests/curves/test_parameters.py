"""Parameters by name: partial starts, fixed values, and bounds for each curve."""

import numpy as np
import pandas as pd
import pytest

import lsqcore as lsq
from lsqcore import models

X = np.linspace(0, 5, 30)
Y = 3 * np.exp(-0.7 * X) + 0.5 + ((7 * np.arange(30) % 11) - 5) / 160
MANY = Y[:, None, None] * np.array([[1, 2, 3], [4, 5, 6]])


def decay(x, height, rate, level):
    return height * np.exp(-rate * x) + level


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("start", [None, {"height": 2}, {}, (1, 5, 1), pd.Series({"level": 0})])
def test_a_fixed_parameter_stays_in_coef(start, trace):
    fit = lsq.fit_curve(decay, X, Y, start, fixed={"rate": 0.7}, trace=trace)
    exact = lsq.fit(np.exp(-0.7 * X), Y)
    assert (fit.names, fit.dof, fit.traced) == (["height", "rate", "level"], 28, trace)
    np.testing.assert_allclose(fit.coef, [exact.coef[1], 0.7, exact.coef[0]], rtol=1e-7)
    np.testing.assert_allclose(fit.stderr, [exact.stderr[1], 0, exact.stderr[0]], rtol=1e-6)


def test_an_untraced_model_gets_only_numbers():
    def model(x, a):
        assert isinstance(a, float)
        return a * x

    for x in X, np.arange(9000.0):
        fit = lsq.fit_curve(model, x, 2 * x + np.sin(x), trace=False)
        assert np.isfinite(fit.interval(X)).all()


def test_a_start_may_name_any_subset():
    y = models.gaussian(X, 3, 2, 0.4, 1)
    for start in {"center": 2.2}, {"amplitude": 1, "center": 2}, {"offset": 0}:
        np.testing.assert_allclose(lsq.fit_curve(models.gaussian, X, y, start).coef, [3, 2, 0.4, 1])
    whole = {"amplitude": 1, "center": 2, "sigma": 1}
    assert len(lsq.fit_curve(models.gaussian, X, y - 1, whole).coef) == 3
    fit = lsq.fit_curve(models.gaussian, X, y, (1, 2, 1), fixed={"offset": 1})
    np.testing.assert_allclose(fit.coef, [3, 2, 0.4, 1])


def test_everything_fixed():
    fit = lsq.fit_curve(decay, X, Y, fixed={"height": 3, "rate": 0.7, "level": 0.5})
    assert fit.rss == pytest.approx(np.sum((Y - decay(X, 3, 0.7, 0.5)) ** 2))


@pytest.mark.parametrize(
    "bounds",
    [
        {"height": (None, 2.5)},
        (None, {"height": 2.5}),
        (pd.Series({"level": -9}), pd.Series({"level": 9, "rate": 9, "height": 2.5})),
        pd.Series({"height": (0, 2.5)}),
    ],
)
def test_a_parameter_on_its_bound_is_treated_as_in_a_linear_fit(bounds):
    fit = lsq.fit_curve(decay, X, Y, bounds=bounds, fixed={"rate": 0.7})
    exact = lsq.fit(np.exp(-0.7 * X), Y, bounds=(None, [None, 2.5]))
    np.testing.assert_allclose(fit.coef[[2, 0]], exact.coef)
    np.testing.assert_allclose(fit.stderr[[2, 0]], exact.stderr)
    np.testing.assert_allclose(fit.interval(X), exact.interval(np.exp(-0.7 * X)))
    assert (fit.dof, np.isnan(fit.stderr[0])) == (exact.dof, True)


@pytest.mark.parametrize("model", [decay, models.exponential])
def test_each_curve_has_its_own_bounds_and_fixed_values(model):
    first, _, last = lsq.fit_curve(model, X, Y).names
    caps, levels = np.array([[9, 5, 99], [11, 99, 99]]), np.array([0.5, 1, 1.5])
    fits = lsq.fit_curve(model, X, MANY, bounds={first: (0, caps)}, fixed={last: levels})
    high = np.stack([caps, *np.full((2, 2, 3), np.inf)], axis=-1)
    rows = lsq.fit_curve(model, X, MANY, bounds=([0, None, None], high), fixed={last: levels})
    np.testing.assert_array_equal(rows.coef, fits.coef)
    for i in np.ndindex(2, 3):
        one = lsq.fit_curve(
            model, X, MANY[:, *i], bounds={first: (0, caps[i])}, fixed={last: levels[i[1]]}
        )
        np.testing.assert_array_equal(fits.coef[i], one.coef)
        np.testing.assert_allclose(fits[i].stderr, one.stderr)
        np.testing.assert_allclose(fits[i].interval(X), one.interval(X))
        assert fits.dof[i] == one.dof


def test_lmfit_parameters_are_honoured():
    lmfit = pytest.importorskip("lmfit")
    params = lmfit.create_params(
        level={"value": 0.4, "vary": False}, height={"value": 1, "max": 2.5}, rate=1
    )
    params.add("half_life", expr="log(2) / rate")
    plain = lsq.fit_curve(decay, X, Y, bounds={"height": (None, 2.5)}, fixed={"level": 0.4})
    np.testing.assert_allclose(lsq.fit_curve(decay, X, Y, params).coef, plain.coef, rtol=1e-7)
    params["rate"].set(expr="height / 4")
    with pytest.raises(ValueError, match="ties rate"):
        lsq.fit_curve(decay, X, Y, params)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fixed": {"speed": 1}}, ValueError, "fixed names 'speed'"),
        ({"fixed": ["rate"]}, TypeError, "fixed must be a dict"),
        ({"fixed": {"rate": np.nan}}, ValueError, "must be finite"),
        ({"fixed": {"rate": [1, 2]}}, ValueError, "has shape"),
        ({"fixed": {"rate": -1}, "bounds": (0, 9)}, ValueError, "outside its bounds"),
        ({"bounds": (None, pd.Series({"speed": 1}))}, ValueError, "bounds names 'speed'"),
        ({"bounds": (0, np.ones((2, 3)))}, ValueError, "bounds has shape"),
        ({"start": pd.Series({"a": 1, "b": 1, "c": 1})}, ValueError, "start names 'a'"),
        ({"trace": "no"}, TypeError, "trace must be"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        lsq.fit_curve(decay, X, Y, **options)
