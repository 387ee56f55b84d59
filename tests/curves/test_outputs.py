"""Complex data, several values for each point, and an x for each curve."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

import lsqcore as lsq
from lsqcore import models

W = np.geomspace(0.03, 30, 40)
T = np.linspace(0, 5, 30)
both_ways = pytest.mark.parametrize("trace", [True, False])


def impedance(w, series, resistance, time):
    return series + resistance / (1 + 1j * w * time)


def measured(seed=0, shape=()):
    noise = np.random.default_rng(seed).normal(0, 0.05, (2, len(W), *shape))
    return impedance(W, 1, 5, 0.7).reshape(-1, *[1] * len(shape)) + noise[0] + 1j * noise[1]


def by_hand(y, **options):
    def parts(w, *params):
        values = impedance(w[: len(W)], *params)
        return np.append(values.real, values.imag)

    return lsq.fit_curve(parts, np.tile(W, 2), np.append(y.real, y.imag), (1, 4, 1), **options)


def assert_same(fit, other):
    for name in "coef", "stderr", "nobs", "rss":
        assert_allclose(getattr(fit, name), getattr(other, name), 2e-6, err_msg=name)


@both_ways
@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({}, {}),
        ({"sigma": 0.05}, {"sigma": 0.05}),
        ({"weights": W}, {"weights": np.tile(W, 2)}),
        ({"sigma": W + 0.1j}, {"sigma": np.append(W, np.full(40, 0.1))}),
        ({"loss": "huber", "cov": "hc1"}, {"loss": "huber", "cov": "hc1"}),
        (
            {"cov": "cluster", "clusters": np.arange(40) // 5},
            {"cov": "cluster", "clusters": np.arange(80) % 40 // 5},
        ),
        ({"bounds": (0, 4.9)}, {"bounds": (0, 4.9)}),
    ],
)
def test_complex_data(options, theirs, trace):
    fit = lsq.fit_curve(impedance, W, measured(), trace=trace, **options)
    assert fit.traced == trace
    assert_same(fit, by_hand(measured(), **theirs))


def test_a_complex_fit_answers_in_complex_numbers():
    y = measured()
    fit = pickle.loads(pickle.dumps(lsq.fit_curve(impedance, W, list(y), loss="tukey")))
    hand = by_hand(y, loss="tukey")
    assert fit(2) == pytest.approx(impedance(2, *fit.coef))
    assert_allclose(fit.residuals(W, y), y - impedance(W, *fit.coef))
    assert_allclose(np.append(fit.weights.real, fit.weights.imag), hand.weights, atol=1e-6)
    for kind in "confidence", "prediction":
        low, wanted = fit.interval(W, kind=kind)[0], hand.interval(np.tile(W, 2), kind=kind)[0]
        assert_allclose(np.append(low.real, low.imag), wanted, 1e-5)
    r2 = 1 - fit.rss / np.sum(np.abs(y - y.mean()) ** 2)
    assert (fit.r2, fit.score(W, y)) == (pytest.approx(r2), pytest.approx(r2))
    assert "resistance" in fit.summary()
    with pytest.raises(TypeError, match="one real value"):
        fit.inverse(2)
    slope = -1j * fit.coef[1] * fit.coef[2] / (1 + 2j * fit.coef[2]) ** 2
    assert fit.derivative(2)[0] == pytest.approx(slope)


@both_ways
def test_gaps_in_complex_data(trace):
    y, out = measured(), np.arange(40) % 7 == 2
    exact = lsq.fit_curve(impedance, W[~out], y[~out])
    for w, values in [
        (W, np.where(out, complex(1, np.nan), y)),
        (W, np.ma.masked_array(y + 99 * out, out)),
        (np.where(out, np.nan, W), y),
    ]:
        assert_same(lsq.fit_curve(impedance, w, values, missing="drop", trace=trace), exact)


def test_many_complex_curves():
    y = measured(shape=(2, 3))
    fits = lsq.fit_curve(impedance, W, np.moveaxis(y, 0, 1), axis=1)
    assert_same(fits[1, 2], by_hand(y[:, 1, 2]))
    assert_allclose(fits(W)[1, :, 2], impedance(W, *fits.coef[1, 2]))
    joint = lsq.fit_curve(impedance, W, y, shared=["time"])
    assert np.abs(joint.coef[..., 2] - 0.7).max() < 3 * joint.stderr[0, 0, 2]
    w = W[:, None] * [1, 2, 3]
    own = lsq.fit_curve(impedance, w, impedance(w, 1, 5, 0.7))
    assert_allclose(own.coef, [[1, 5, 0.7]] * 3)
    assert_allclose(own(w), impedance(w, 1, 5, 0.7))


def test_a_complex_jacobian():
    def jac(w, series, resistance, time):
        pole = 1 / (1 + 1j * w * time)
        return np.column_stack([w**0, pole, -1j * w * resistance * pole**2])

    assert_same(lsq.fit_curve(impedance, W, measured(), jac=jac), by_hand(measured()))


def chain(t, first, second):
    """A decays to B, and B decays away."""
    a = np.exp(-first * t)
    return a, first / (second - first) * (a - np.exp(-second * t))


def observed(seed=0):
    return chain(T, 1.5, 0.4) + np.random.default_rng(seed).normal(0, 0.01, (2, 30))


@pytest.mark.parametrize("turn", [lambda y: y, np.transpose])
@pytest.mark.parametrize(
    "join", [tuple, np.array, np.stack, np.column_stack, lambda parts: np.stack(parts, axis=-1)]
)
def test_several_values_for_each_point(join, turn):
    y = turn(observed())
    fit = lsq.fit_curve(lambda t, a, b: join(chain(t, a, b)), T, y, (1, 0.2))
    exact = lsq.fit_curve(
        lambda t, *p: np.ravel(chain(t[:30], *p)), np.tile(T, 2), observed().ravel(), (1, 0.2)
    )
    assert (fit.traced, fit.shape) == (True, ())
    assert_same(fit, exact)
    assert_allclose(fit(T), turn(np.array(chain(T, *fit.coef))))
    assert_allclose(turn(fit.interval(T)[1]).ravel(), exact.interval(np.tile(T, 2))[1], 1e-6)
    assert fit.score(T, y) == pytest.approx(fit.r2)


def test_a_system_of_equations_with_gaps_and_its_own_sigmas():
    def solved(t, first, second):
        rates = np.array([[-first, 0], [first, -second]])
        return integrate.solve_ivp(lambda t, y: rates @ y, (0, 5), [1, 0], t_eval=t, rtol=1e-8).y

    y, sigma = observed(), np.array([[0.01], [0.03]])
    y[0, ::2] = np.nan
    fit, exact = (
        lsq.fit_curve(m, T, y, (1, 0.2), sigma=sigma, missing="drop") for m in (solved, chain)
    )
    assert fit.nobs == 45
    assert_allclose([fit.coef, fit.stderr], [exact.coef, exact.stderr], 1e-3)


@pytest.mark.parametrize(("order", "axis"), [((2, 1, 0), 0), ((1, 2, 0), 1), ((0, 2, 1), 1)])
def test_many_curves_of_several_values(order, axis):
    y = np.array([observed(seed) for seed in range(3)])
    fits = lsq.fit_curve(chain, T, y.transpose(order), [(1, 0.2)] * 3, axis=axis, loss="huber")
    single = lsq.fit_curve(chain, T, y[2], (1, 0.2), loss="huber")
    assert_same(fits[2], single)
    assert_allclose(fits(T).transpose(np.argsort(order))[2], single(T))
    assert_allclose(fits.weights.transpose(np.argsort(order))[2], single.weights)


def test_intervals_cover_the_truth():
    for fit_one, truth in [
        (lambda seed: lsq.fit_curve(impedance, W, measured(seed)), [1, 5, 0.7]),
        (lambda seed: lsq.fit_curve(chain, T, observed(seed), (1, 0.2)), [1.5, 0.4]),
    ]:
        bands = np.array([fit_one(seed).conf_int() for seed in range(400)])
        assert 0.92 < np.mean((bands[..., 0] < truth) & (bands[..., 1] > truth)) < 0.98


def called_peak(x, *params):
    return models.gaussian(np.asarray_chkfinite(x), *params)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("model", [models.gaussian, called_peak])
@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"cov": "hc3"}])
def test_each_curve_on_its_own_x(model, axis, options):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 5, (30, 4)) + 10 * np.arange(4)
    truth = np.array([(2, 2.5 + 10 * k, 0.7, 1) for k in range(4)])
    y = models.gaussian(x, *truth.T) + rng.normal(0, 0.05, x.shape)
    x[20:, 1] = x[:, 3] = np.nan
    start = None if model is models.gaussian else truth
    given = np.moveaxis(x, 0, axis), np.moveaxis(y, 0, axis)
    fits = lsq.fit_curve(model, *given, start, axis=axis, missing="drop", **options)
    assert fits.status.tolist() == [0, 0, 0, lsq.Status.TOO_FEW_ROWS]
    for k in range(3):
        single = lsq.fit_curve(model, x[:, k], y[:, k], truth[k], missing="drop", **options)
        assert_same(fits[k], single)
        assert_allclose(
            fits.interval(given[0])[0].take(k, 1 - axis), single.interval(x[:, k])[0], 1e-5
        )
    assert pickle.loads(pickle.dumps(fits))(T).shape[axis] == 30


def test_predictors_in_the_shape_of_y_stay_predictors():
    x = np.random.default_rng(0).uniform(1, 2, (2, 30))
    y = np.outer([1, 2], x[0] * x[1])
    fits = lsq.fit_curve(lambda x, a: a * x[0] * x[1], x, y, axis=1)
    assert_allclose(fits.coef[:, 0], [1, 2])


def test_hac_errors_take_a_point_with_all_its_values():
    y, lags = measured(), 3
    y[7] = np.nan
    fit, kept = lsq.fit_curve(impedance, W, y, cov="hac", lags=lags, missing="drop"), ~np.isnan(y)
    steps = fit.coef + 1e-7 * np.eye(3)
    slopes = (np.array([impedance(W, *step) for step in steps]) - fit(W))[:, kept] / 1e-7
    scores, gaps = (slopes.conj() * (y - fit(W))[kept]).real, np.subtract.outer(*[range(39)] * 2)
    filling = scores @ np.maximum(1 - abs(gaps) / (lags + 1), 0) @ scores.T * 78 / 75
    bread = np.linalg.inv((slopes.conj() @ slopes.T).real)
    assert_allclose(fit.cov, bread @ filling @ bread, 1e-4)
    options = {"cov": "hac", "lags": lags, "missing": "drop"}
    for shared in None, ["time"]:
        many = lsq.fit_curve(impedance, W, y[:, None], shared=shared, **options)
        assert_allclose(many.stderr[0], fit.stderr, 1e-5)


@pytest.mark.parametrize("axis", [0, 1])
def test_each_value_has_its_own_area_and_line(axis):
    pyplot = pytest.importorskip("matplotlib.pyplot")

    def pair(t, rate):
        return np.stack([np.exp(-rate * t), rate * t], axis)

    y = pair(T, 0.8) + np.random.default_rng(0).normal(0, 0.01, pair(T, 0.8).shape)
    fit = lsq.fit_curve(pair, T, y)
    (rate,), (areas, errors) = fit.coef, fit.integral(0, 2)
    assert_allclose(areas, [(1 - np.exp(-2 * rate)) / rate, 2 * rate])
    assert_allclose(errors[1], 2 * fit.stderr[0], 1e-6)
    assert fit.derivative(T)[0].shape == y.shape
    top, _ = fit.plot(T, y, sigma=0.01 + 0 * T, residuals=True)
    x, values = [line for line in top.lines if line.get_label() == "fit"][1].get_data()
    assert_allclose(values, rate * x)
    assert [text.get_text() for text in top.get_legend().texts] == ["value 0", "value 1"]
    assert len(fit.plot_residuals(T, y)) == 2
    assert len(fit.plot_history().lines) == 1
    pyplot.close("all")
