"""More terms than rows, where the rows are independent."""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from exact import exact_least_norm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

pytestmark = pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
as_fractions = np.vectorize(Fraction, [object])


@given(st.integers(0, 999), st.booleans(), st.sampled_from([0, 10, 25]))
def test_the_least_norm_in_any_units(seed, intercept, spread):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 7)
    X = rng.normal(3, 1, (n, n + rng.integers(1, 6)))
    X *= 2.0 ** rng.integers(-spread, spread + 1, X.shape[1])
    y = rng.normal(size=n)
    fit = lsq.fit(X, y, intercept=intercept, weights=rng.uniform(0.5, 2, n))
    rows, sides = as_fractions(X), as_fractions(y)
    if intercept:
        rows, sides = rows[1:] - rows[0], sides[1:] - sides[0]
    slopes = exact_least_norm(np.eye(len(rows)), rows, sides)
    assert np.linalg.norm(fit.coef[int(intercept) :] - slopes) <= 1e-11 * np.linalg.norm(slopes)
    assert_allclose(fit(X), y, atol=1e-10)
    assert (fit.rank, fit.rss, fit.r2) == (n, 0, 1)
    assert np.isnan(fit.stderr).all()


def test_rows_that_are_left_out_and_constant_columns(kernel_set):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(45, 90)), rng.normal(size=(45, 3)), np.ones(45)
    X[:, 4], X[:, 9], X[7, 2], weights[[0, 40]] = 0.1, 0, np.nan, 0
    fit = lsq.fit(X, y, weights=weights, missing="drop")
    X, y = np.delete(X, [0, 7, 40], 0), np.delete(y, [0, 7, 40], 0)
    assert_allclose(fit.coef[:, 1:].T, np.linalg.pinv(X - X.mean(0), 1e-10) @ y, atol=1e-13)
    assert_allclose(fit(X), y, atol=1e-13)
    assert_array_equal(fit.coef[:, [5, 10]], 0)
    assert_array_equal(fit.rank, 42)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_what_the_rows_do_determine(unit):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(8, 20)), rng.normal(size=8)
    X[:, 3] *= unit
    with pytest.warns(lsq.RankWarning, match=r"rank 8 of 21\).* determine x0, .* and 8 more"):
        centred = lsq.fit(X - X.mean(0), y, sigma=2.0)
    assert_allclose(centred.stderr[0], 2 / np.sqrt(8))
    with pytest.warns(lsq.RankWarning, match="determine intercept, x0"):
        fit = lsq.fit(X, y, sigma=2.0)
    for same in fit, pickle.loads(pickle.dumps(fit)):
        low, high = same.interval(X)
        assert_allclose(high - low, 2 * 1.959963984540054 * 2)
    X[0] = 4 * np.eye(20)[5]
    assert_allclose(lsq.fit(X, y, sigma=2.0, intercept=False).stderr[4:7], [np.nan, 0.5, np.nan])


def test_memory_stays_within_three_times_the_data():
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(200, 2000)), rng.normal(size=200)
    lsq.fit(X, y).r2  # noqa: B018  (imports and names)
    tracemalloc.start()
    fit = lsq.fit(X, y)
    assert np.isnan(fit.stderr).all()
    assert_allclose(fit(X), y, atol=1e-12)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes
