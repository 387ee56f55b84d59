"""An accumulator that forgets, and fits after every row."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore import basis


def rows(n, p=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 5
    return X, 1 + X @ np.arange(1, p + 1) + rng.normal(size=n)


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_any_chunks_give_the_expanding_window(seed):
    rng = np.random.default_rng(seed)
    X, y = rows(3000, rng.choice([1, 3, 9]), seed)
    X, y = X * 2.0 ** rng.choice([0, 0, 300, -300]), y * 2.0 ** rng.choice([0, 0, 200])
    y[rng.random(3000) < rng.choice([0, 0.02])] = np.nan
    shared = {"halflife": rng.choice([None, 12.5, 400]), "intercept": rng.random() < 0.7}
    expected = lsq.fit_rolling(X, y, None, missing="drop", **shared)
    total, done = lsq.Accumulator(**shared), 0
    for _ in range(60):
        stop = min(done + rng.choice([1, 1, 1, 1, 1, 3, 30, 30, 600]), 3000)
        part, how = slice(done, stop), rng.random()
        if stop - done == 1 and not np.isnan(y[done]):
            total.update(X[done], y[done])
        elif how < 0.2:
            total.merge(lsq.Accumulator(**shared).update(X[part], y[part], missing="drop"))
        else:
            total.update(X[part], y[part], missing="drop")
        total, done = pickle.loads(pickle.dumps(total)) if how > 0.9 else total, stop
        if done > 30:
            found = total.fit()
            for name in "coef", "stderr", "nobs", "dof", "rmse", "aic":
                wanted = getattr(expected, name)[done - 1]
                assert_allclose(getattr(found, name), wanted, rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("every", [1, 1000])
def test_nothing_lingers_or_drifts(every):
    X, y = rows(20_000, 1)
    X[:, 0] += 1e9 + np.arange(20_000)
    X[100], y[200] = 1e250, -1e250
    total = lsq.Accumulator(halflife=5)
    for i in range(20_000):
        total.update(X[i], y[i])
        if i > 300 and i % every == 0:
            total.fit()
    expected = lsq.fit(X[-900:], y[-900:], weights=0.5 ** (np.arange(900)[::-1] / 5))
    assert_allclose(total.fit().coef, expected.coef, rtol=1e-10)
    assert_allclose(total.fit().rss, expected.rss, rtol=1e-9)


@pytest.mark.parametrize("seed", [0, 3])
def test_a_fit_after_every_row_is_as_accurate_as_one_at_the_end(seed):
    X, y = rows(5000, 3, seed)
    X[:, 2] = X[:, 0] + 1e-4 * X[:, 2]
    total = lsq.Accumulator().update(X[:4], y[:4])
    for i in range(4, 5000):
        found = total.update(X[i], y[i]).fit()
    assert_allclose(found.coef, lsq.fit(X, y).coef, rtol=2e-10)  # QR's error at this condition


@pytest.mark.parametrize("p", [1, 3, 4, 7, 8, 9, 15, 16, 17, 40])
def test_single_rows_of_any_width(kernel_set, p):
    rng = np.random.default_rng(p)
    X = rng.normal(size=(3 * p + 30, p)) * 10.0 ** rng.integers(-6, 7, p)
    X[-20] *= 1e4
    y = X @ (1 / X.std(axis=0)) + rng.normal(size=len(X))
    for intercept, halflife in (True, None), (False, 4 * p), (True, 4 * p):
        total = lsq.Accumulator(intercept=intercept, halflife=halflife).update(X[:-25], y[:-25])
        for row, value in zip(X[-25:], y[-25:], strict=True):
            found = total.update(row, value).fit()
        weights = 0.5 ** (np.arange(len(y))[::-1] / (halflife or np.inf))
        expected = lsq.fit(X, y, intercept=intercept, weights=weights)
        assert_allclose(found.coef, expected.coef, rtol=1e-9)
        assert_allclose(found.rss, expected.rss, rtol=1e-9)
        if halflife is None:
            assert_allclose(found.stderr, expected.stderr, rtol=1e-9)


def test_single_rows_that_are_collinear_or_bad():
    X, y = rows(20)
    X[:, 1] = 2 * X[:, 0] + 1
    total = lsq.Accumulator()
    for i in range(20):
        with pytest.warns(lsq.RankWarning):
            total.update(X[i], y[i]).fit()
    with pytest.raises(ValueError, match="missing"):
        total.update(X[0], np.nan)
    assert total.nobs == 20


@pytest.mark.parametrize("noise", ["weights", "sigma"])
def test_weights_bases_series_and_penalties(noise):
    X, y = rows(200)
    Y, given = np.c_[y, y**2], 1 + np.arange(200) % 3
    total = lsq.Accumulator(basis=basis.Polynomial(2), halflife=30)
    for part in slice(70), slice(70, None):
        total.update(X[part], Y[part], **{noise: given[part]})
    weights = (given if noise == "weights" else given**-2.0) * 0.5 ** (np.arange(200)[::-1] / 30)
    shared = {"basis": basis.Polynomial(2), "weights": weights}
    assert_allclose(total.fit().coef, lsq.fit(X, Y, **shared).coef, rtol=1e-8)
    assert_allclose(total.fit(3.0).coef, lsq.ridge(X, Y, 3.0, **shared).coef, rtol=1e-8)


def test_bad_halflives():
    with pytest.raises(ValueError, match="halflife must be positive"):
        lsq.Accumulator(halflife=-1)
    with pytest.raises(TypeError, match="halflife must be a number"):
        lsq.Accumulator(halflife=np.timedelta64(1, "D"))
    with pytest.raises(ValueError, match="cannot merge the halflives"):
        lsq.Accumulator(halflife=3).merge(lsq.Accumulator())


@pytest.mark.parametrize("chunk", [1, 37, 5000])
@pytest.mark.parametrize("degree", [1, 2, 5])
def test_a_polynomial_follows_a_clock(degree, chunk):
    n, halflife = min(300 * chunk, 10_000), 6
    t, y = 1.8e9 + np.arange(n), np.random.default_rng(1).normal(size=n)
    total = lsq.Accumulator(basis=basis.Polynomial(degree), halflife=halflife)
    for start in range(0, n, chunk):
        total.update(t[start : start + chunk], y[start : start + chunk])
    roots, powers = 0.5 ** ((t[-1] - t) / halflife / 2), np.vander((t - t[-1]) / 32, degree + 1)
    expected = powers @ np.linalg.lstsq(powers * roots[:, None], y * roots)[0]
    assert_allclose(total.fit()(t[-20:]), expected[-20:], atol=1e-10)


@pytest.mark.parametrize("chunk", [10, 2000])
def test_a_polynomial_forgets_a_wild_or_stuck_input(chunk):
    x = np.random.default_rng(2).normal(size=2000)
    x[50], x[100:1200] = 1e12, 3.0
    y = np.where(abs(x) < 9, 1 + x - x**3, 0)
    total = lsq.Accumulator(basis=basis.Polynomial(3), halflife=4)
    for start in range(0, 2000, chunk):
        total.update(x[start : start + chunk], y[start : start + chunk])
    assert_allclose(total.fit().coef, [1, 1, 0, -1], atol=1e-11)
    with pytest.raises(ValueError, match="at row 1500"):
        total.update(x, np.where(np.arange(2000) == 1500, np.nan, y))
