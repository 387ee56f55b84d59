"""`lsqcore.optimize.curve_fit` beside SciPy's."""

import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from lsqcore import models
from lsqcore.optimize import curve_fit

K = np.arange(30)
X = K / 6
Y = 3 * np.exp(-0.7 * X) + 0.5 + ((7 * K % 11) - 5) / 100 + (K == 9)
SIGMA = 0.1 + K / 100
COVARIANCE = np.outer(SIGMA, SIGMA) * 0.5 ** np.abs(K - K[:, None])
HOLED = np.where(K % 7 == 3, np.nan, Y)


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def slopes(x, a, b, c):
    return np.c_[np.exp(-b * x), -a * x * np.exp(-b * x), x**0]


def test_signature():
    def described(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    assert described(curve_fit) == described(optimize.curve_fit)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"p0": [2, 1, 0], "xdata": list(X), "ydata": pd.Series(Y)},
        {"sigma": SIGMA},
        {"sigma": -SIGMA, "absolute_sigma": True},
        {"sigma": np.where(K == 9, np.inf, SIGMA), "absolute_sigma": True},
        {"sigma": 0.3, "absolute_sigma": True},
        {"sigma": COVARIANCE},
        {"sigma": COVARIANCE, "absolute_sigma": True, "jac": slopes},
        {"jac": slopes, "sigma": SIGMA},
        {"jac": lambda *a: slopes(*a).T, "col_deriv": True},
        {"method": "dogbox", "jac": "3-point", "x_scale": "jac", "max_nfev": 200},
        {"bounds": (0, [2.5, 9, 9])},
        {"bounds": optimize.Bounds([0, 0.8, -np.inf], np.inf), "maxfev": 500},
        {"ydata": HOLED, "nan_policy": "omit", "sigma": SIGMA},
        {"xdata": X + 0 * HOLED, "nan_policy": "omit", "sigma": COVARIANCE},
        {"f": lambda x, *p: decay(x[0] + x[1], *p), "xdata": (X, X / 2), "p0": [1, 1, 1]},
        {"f": lambda x, a, b, c: decay(x[:, 1], a, b, c), "xdata": np.c_[K, X]},
        {"f": lambda x, a, b, c: decay(x["t"], a, b, c), "xdata": {"t": X}},
        {"f": lambda x, a, b, c: decay(x.values, a, b, c), "xdata": pd.Series(X)},
        {"f": lambda x, a, b, c: decay(x, a, b, c), "xdata": pd.Series(X)},
        {"f": lambda x, a, b, c: decay(X, a, b, c), "xdata": None},
        {"f": lambda x, a: a * x, "p0": 2},
        *(
            {"method": "trf", "loss": loss, "f_scale": 0.5, "sigma": SIGMA, "p0": [3, 1, 0]}
            for loss in ("soft_l1", "huber", "cauchy", "arctan")
        ),
    ],
)
def test_same_answers(changes):
    arguments = {"f": decay, "xdata": X, "ydata": Y, **changes}
    popt, pcov = curve_fit(**arguments)
    wanted, wanted_cov = optimize.curve_fit(**arguments, ftol=1e-15, xtol=1e-15, gtol=1e-15)
    np.testing.assert_allclose(popt, wanted, rtol=1e-5)
    np.testing.assert_allclose(pcov, wanted_cov, rtol=1e-4)
    assert popt.flags.writeable


@pytest.mark.parametrize("method", ["lm", "trf"])
def test_full_output(method):
    ours, theirs = (
        function(decay, X, Y, sigma=SIGMA, method=method, full_output=True)
        for function in (curve_fit, optimize.curve_fit)
    )
    assert {n: np.shape(v) for n, v in ours[2].items()} == {
        n: np.shape(v) for n, v in theirs[2].items()
    }
    np.testing.assert_allclose(ours[2]["fvec"], theirs[2]["fvec"], atol=1e-3)
    assert ours[4] in (1, 2, 3, 4)
    for popt, _, info, _, _ in (ours, theirs) if method == "lm" else ():
        factor, jacobian = np.triu(info["fjac"].T[:3]), slopes(X, *popt) / SIGMA[:, None]
        jacobian = jacobian[:, info["ipvt"] - info["ipvt"].min()]
        np.testing.assert_allclose(factor.T @ factor, jacobian.T @ jacobian, rtol=1e-3)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"maxfev": 1}, RuntimeError),
        ({"ydata": HOLED}, ValueError),
        ({"ydata": HOLED, "nan_policy": "raise"}, ValueError),
        ({"nan_policy": "propagate"}, ValueError),
        ({"xdata": [], "ydata": []}, ValueError),
        ({"xdata": X[1:]}, ValueError),
        ({"xdata": X[:2], "ydata": Y[:2]}, TypeError),
        ({"sigma": SIGMA[1:]}, ValueError),
        ({"sigma": -COVARIANCE}, ValueError),
        ({"method": "lm", "bounds": (0, 9)}, ValueError),
        ({"method": "newton"}, ValueError),
        ({"bounds": (2, 1)}, ValueError),
        ({"bounds": (0, 9), "p0": [-1, 1, 1]}, ValueError),
        ({"f": lambda x, *p: x}, ValueError),
        ({"p0": [1, 1]}, TypeError),
        ({"args": (1,)}, ValueError),
        ({"colour": "red"}, TypeError),
    ],
)
def test_same_errors(changes, error):
    for function in optimize.curve_fit, curve_fit:
        with pytest.raises(error):
            function(**{"f": decay, "xdata": X, "ydata": Y, **changes})


def test_no_covariance():
    for function in optimize.curve_fit, curve_fit:
        with pytest.warns(optimize.OptimizeWarning):
            assert np.isinf(function(lambda x, a, b: a * x + b, [1, 2], [3, 5])[1]).all()


def test_an_absent_peak_loses_only_its_own_errors():
    def model(x, a, b, c, height, center):
        return decay(x, a, b, c) + height * np.exp(-((x - center) ** 2))

    y, bounds = Y - (K == 9), ([0, 0, 0, 0, 0], [9, 9, 9, 9, 9])
    y = y - 0.3 * np.exp(-((X - 2) ** 2))
    bounds[0][4], bounds[1][4] = 1.9, 2.1
    with pytest.warns(optimize.OptimizeWarning, match="some of them"):
        popt, pcov = curve_fit(model, X, y, (3, 1, 1, 1, 2), bounds=bounds)
    _, wanted = optimize.curve_fit(
        lambda x, *p: model(x, *p, popt[4]), X, y, popt[:4], bounds=(0, 9)
    )
    assert (popt[3], pcov[4, 4]) == (0, np.inf)
    np.testing.assert_allclose(pcov[:4, :4], wanted * 26 / 25, rtol=1e-3)


def test_pandas_reaches_the_model_and_is_still_traced():
    calls = []

    def model(frame, a, b, c):
        calls.append(type(frame))
        return decay(frame.t / frame.t.std(), a, b, c)

    popt, _ = curve_fit(model, pd.DataFrame({"t": X}), Y)
    np.testing.assert_allclose(popt, curve_fit(decay, X / X.std(ddof=1), Y)[0])
    assert calls == [pd.DataFrame] * 3


def test_masked_points_are_left_out():
    masked = np.ma.masked_array(np.nan_to_num(HOLED, nan=-999), np.isnan(HOLED))
    wanted = curve_fit(decay, X, HOLED, nan_policy="omit")
    np.testing.assert_array_equal(np.vstack(curve_fit(decay, X, masked)), np.vstack(wanted))


def rounded(x, a, b, c):
    return np.round(decay(x, a, b, c), 4)


@pytest.mark.parametrize(
    ("changes", "rtol"),
    [
        ({"f": lambda x, a, b: a * x + b, "xdata": K.astype("m8[D]")}, 1e-6),
        ({"f": lambda x, a, b: a * x + b, "xdata": list(K.astype("M8[h]"))}, 1e-6),
        ({"f": rounded, "epsfcn": 1e-4, "p0": (3, 1, 0.4)}, 0.02),
        ({"f": lambda x, a, b: a * x + b - Y, "ydata": [0.5]}, 1e-6),
        ({"f": lambda x, a, b: a * x + b - Y, "ydata": 0.5}, 1e-6),
    ],
)
def test_what_scipy_takes(changes, rtol):
    arguments = {"xdata": X, "ydata": Y, **changes}
    for ours, theirs in zip(curve_fit(**arguments), optimize.curve_fit(**arguments), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=rtol * np.abs(theirs).max())


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (lambda x, a, b: np.where(x > b, a, 0), 2.0 * (X > 3) + Y / 9, "does not respond"),
        (lambda x, a, b: a * x / (b * b + x), X + X**2 / 50, "no minimum"),
    ],
)
def test_a_doubtful_end_is_returned_with_its_cause(model, y, message):
    with pytest.warns(optimize.OptimizeWarning) as caught:
        popt, _ = curve_fit(model, X, y)
    assert message in str(caught[0].message)
    assert np.sum((model(X, *popt) - y) ** 2) < 0.1 * np.sum(y**2)


def test_a_built_in_curve_starts_itself_under_a_covariance_matrix():
    y = models.gaussian(100 + X, 3, 102, 0.4, 1)
    np.testing.assert_allclose(
        curve_fit(models.gaussian, 100 + X, y, sigma=COVARIANCE)[0], [3, 102, 0.4, 1]
    )
