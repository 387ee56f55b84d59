import _thread
import pickle
import re
import runpy
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

import lsqcore as lsq
from lsqcore._core.iterative.stochastic import shuffle

METHODS = ["nesterov", "plain", "sgd", "adam"]


def make(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=p) / 2
    return X, 3 + X @ rng.normal(size=p) + rng.normal(size=n), rng.uniform(0.2, 3, n)


def with_constant(X, intercept=True):
    return np.column_stack([np.ones(len(X))] * intercept + [X])


@pytest.mark.parametrize("shape", [(100, 1), (50, 3), (300, 21), (9, 30)])
@pytest.mark.parametrize("intercept", [True, False])
def test_plain_is_the_textbook_loop(kernel_set, shape, intercept):
    X, y, weights = make(*shape)
    terms, costs = with_constant(X, intercept), []
    w = start = np.linspace(-1, 1, terms.shape[1])
    for _ in range(60):
        w = w - 0.01 * 2 / weights.sum() * terms.T @ (weights * (terms @ w - y))
        costs.append(np.average((terms @ w - y) ** 2, weights=weights))
    textbook = {"method": "plain", "learning_rate": 0.01, "standardize": False, "tol": 0}
    fit = lsq.gradient_descent(
        X, y, max_iter=60, start=start, weights=weights, intercept=intercept, **textbook
    )
    assert_allclose(fit.coef, w, atol=1e-13)
    assert_allclose(fit.history, costs, rtol=1e-11)
    assert_allclose(fit(X), terms @ w, atol=1e-12)
    assert_allclose(fit.rmse**2, costs[-1])
    assert (fit.n_iter, fit.converged) == (60, False)


@pytest.mark.parametrize(("method", "size"), [("sgd", 1), ("sgd", 7), ("adam", 1), ("adam", 16)])
@pytest.mark.parametrize(("p", "form"), [(2, np.array), (10, np.array), (18, sparse.csr_array)])
def test_stochastic_is_the_textbook_loop(kernel_set, monkeypatch, method, size, p, form):
    monkeypatch.setattr("lsqcore._descent.epochs._VALUES_PER_CHUNK", 200)
    X, y, _ = make(45, p)
    terms, order, rng = with_constant(X), np.arange(45), np.random.default_rng(5)
    w, m, v, t = *np.zeros((3, p + 1)), 0
    for _ in range(3):
        shuffle(order, int(rng.bit_generator.random_raw()))
        for batch in np.split(order, range(size, 45, size)):
            g, t = 2 / len(batch) * terms[batch].T @ (terms[batch] @ w - y[batch]), t + 1
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            adam = np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 1e-8)
            w = w - 0.005 * (g if method == "sgd" else adam)
    textbook = {"learning_rate": 0.005, "max_iter": 3, "standardize": False, "tol": 0}
    fit = lsq.gradient_descent(form(X), y, method=method, batch_size=size, seed=5, **textbook)
    assert_allclose(fit.coef, w, atol=1e-12)
    assert_allclose(fit.history[-1], np.mean((terms @ w - y) ** 2))


def test_shuffling_is_uniform():
    orders = np.tile(np.arange(3), (6000, 1))
    for order, seed in zip(orders, np.random.PCG64(0).random_raw(6000), strict=True):
        shuffle(order, seed)
    assert_allclose(np.unique(orders, axis=0, return_counts=True)[1], [1000] * 6, rtol=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_raw_units(method):
    x = np.arange(100, 300)
    assert_allclose(lsq.gradient_descent(x, 1 + 2 * x, method=method, seed=0).coef, [1, 2], 1e-6)


@given(
    st.sampled_from(METHODS),
    st.integers(8, 300),
    st.integers(1, 6),
    st.sampled_from([1, 0.1, 0.02, 1e-3, 1e-7]),
    st.booleans(),
)
def test_defaults_reach_least_squares(method, n, p, spread, intercept):
    X, y, w = make(n, p, n)
    rng = np.random.default_rng(n)
    X = (X[:, :1] + spread * X + 10.0 ** rng.integers(0, 3)) * 10.0 ** rng.integers(-9, 9, p)
    options = {"weights": w, "intercept": intercept}
    fit, exact = (
        lsq.gradient_descent(X, y, method=method, seed=n, **options),
        lsq.fit(X, y, **options),
    )
    sizes = np.abs(with_constant(X, intercept)).max(axis=0)
    assert_allclose(
        fit.coef * sizes, exact.coef * sizes, atol=1e-6 * np.abs(exact.coef * sizes).max()
    )
    assert fit.converged


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(60, 4), (12, 80)])
def test_collinear_columns_give_what_fit_gives(method, shape):
    X, y, _ = make(*shape)
    X[:, 1], X[:, 2] = 30 * X[:, 0], 7
    X[1] = X[0]
    with pytest.warns(lsq.RankWarning):
        fit = lsq.gradient_descent(X, y, method=method, seed=0)
    with pytest.warns(lsq.RankWarning):
        assert_allclose(fit.coef, lsq.fit(X, y).coef, atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_sparse_columns(method):
    X, y, w = make(900, 110)
    X *= np.random.default_rng(1).random(X.shape) < 0.1
    fit = lsq.gradient_descent(sparse.csr_array(X), y, weights=w, method=method, seed=0)
    assert_allclose(fit.coef, lsq.fit(X, y, weights=w).coef, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a_given_rate_converges_too(method):
    X, y, _ = make(200, 3)
    fit = lsq.gradient_descent(X, y, method=method, learning_rate=0.01, seed=0)
    assert_allclose(fit.coef, lsq.fit(X, y).coef, rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_too_large_a_rate_names_a_safe_one(method):
    x = np.arange(100, 300)
    options = {"method": method, "standardize": False, "max_iter": 20, "tol": 0, "seed": 0}
    with pytest.raises(lsq.ConvergenceError, match="too large") as caught:
        lsq.gradient_descent(
            x, 1 + 2 * x, learning_rate=1e6 if method == "adam" else 0.01, **options
        )
    safe = float(re.search(r"learning_rate=(\S+) is safe", str(caught.value))[1])
    assert not caught.value.fit.converged
    assert lsq.gradient_descent(x, 1 + 2 * x, learning_rate=safe, **options).rmse < 20


def test_a_stall_is_not_called_convergence():
    k = np.arange(40)
    with pytest.raises(lsq.ConvergenceError, match="standardize=True") as caught:
        lsq.gradient_descent(1.8e9 + k, 3 + k / 2, standardize=False)
    assert caught.value.fit.n_iter == len(caught.value.fit.history)
    assert_allclose(lsq.gradient_descent(1.8e9 + k, 3 + k / 2).coef[1], 0.5)


def test_momentum_takes_fewer_steps_and_max_iter_warns():
    X, y, _ = make(100, 3)
    X[:, 1] = X[:, 0] + X[:, 1] / 12
    steps = lsq.gradient_descent(X, y).n_iter
    assert steps * 5 < lsq.gradient_descent(X, y, method="plain").n_iter
    with pytest.warns(lsq.ConvergenceWarning):
        assert not lsq.gradient_descent(X, y, max_iter=steps - 1).converged


@pytest.mark.parametrize("spread", [1, 1e-5])
def test_start_is_in_the_users_units(spread):
    X, y, _ = make(100, 3)
    X = 50 + 9 * (X[:, :1] + spread * X)
    assert lsq.gradient_descent(X, y, start=lsq.fit(X, y).coef, tol=1e-6).n_iter == 1
    start = [1, 2, 3, 4]
    still = lsq.gradient_descent(X, y, start=start, learning_rate=1e-30, max_iter=1, tol=0)
    assert_allclose(still.coef, start)


def test_threads_do_not_change_the_bits():
    X, y, _ = make(200, 6000)
    with threadpool_limits(1):
        alone = lsq.gradient_descent(X, y, max_iter=5, tol=0)
    assert_array_equal(lsq.gradient_descent(X, y, max_iter=5, tol=0).coef, alone.coef)


@pytest.mark.parametrize("method", ["plain", "sgd"])
def test_ctrl_c(method):
    X, y, _ = make(100, 300)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        lsq.gradient_descent(X, y, method=method, max_iter=10**15, tol=0)


def test_progress_plot_and_pickle(capsys):
    X, y, _ = make(100, 3)
    fit = lsq.gradient_descent(X, y, max_iter=77, tol=0, progress=True)
    assert "77/77" in capsys.readouterr().err
    assert_array_equal(fit.coef, lsq.gradient_descent(X, y, max_iter=77, tol=0).coef)
    line = pickle.loads(pickle.dumps(fit)).plot_history().lines[0]
    assert_array_equal(line.get_ydata(), fit.history)
    with pytest.raises(TypeError, match="no history"):
        lsq.fit(X, y).plot_history()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 0}, "learning_rate must be positive"),
        ({"learning_rate": np.nan}, "learning_rate must be positive"),
        ({"learning_rate": "fast"}, "learning_rate must be a number"),
        ({"method": "newton"}, "method must be"),
        ({"max_iter": 0}, "max_iter must be at least 1"),
        ({"tol": -1}, "tol must be"),
        ({"batch_size": 4}, "batch_size is for"),
        ({"method": "sgd", "batch_size": 0.5}, "batch_size must be an integer"),
        ({"start": [0]}, "the 2 coefficients"),
        ({"start": [0, np.inf]}, "start must be finite"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lsq.gradient_descent([1, 2, 3], [1, 2, 4], **options)


def test_bike_sharing(reference_data):
    import pandas as pd

    data = pd.read_csv(reference_data / "bike_sharing_hour.csv")
    X, y = data.loc[:, "season":"windspeed"], data["cnt"]
    for method in METHODS:
        fit = lsq.gradient_descent(X, y, method=method, seed=0)
        assert_allclose(fit.coef, lsq.fit(X, y).coef, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_house_prices_example(monkeypatch):
    monkeypatch.setattr("sys.argv", ["house_prices.py"])
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "house_prices.py"))
    assert_allclose(names["descent"].coef, names["exact"].coef, rtol=1e-8)


@pytest.mark.parametrize("method", ["nesterov", "plain", "sgd", "adam"])
@pytest.mark.parametrize("degree", [3, 6])
def test_a_polynomial_of_timestamps_keeps_its_digits(method, degree):
    rng = np.random.default_rng(0)
    u, weights = rng.random(200), rng.uniform(0.5, 2, 200)
    t, y = 1.8e9 + 60 * u, 9 + np.sin(6 * u) + 0.01 * rng.normal(size=200)
    basis = lsq.basis.Polynomial(degree)
    fit = lsq.gradient_descent(t, y, basis=basis, weights=weights, method=method, seed=0)
    direct = lsq.polyfit(t, y, degree, weights=weights)
    assert_allclose(fit(t), direct(t), atol=1e-7)
    assert_allclose(fit.coef, direct.coef, rtol=1e-6)
    assert_allclose([fit.rss, fit.r2], [direct.rss, direct.r2], rtol=1e-9)
    assert not hasattr(fit, "stderr")
    assert_array_equal(pickle.loads(pickle.dumps(fit))(t), fit(t))
