import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from members import assert_members, assert_same_fit
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import lsqcore as lsq

#: Too few series for the vector lanes, and enough to leave a part of a vector over.
COUNTS = 3, 37


def cube(n, *batch, gaps=0.0, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = 2000 + np.sort(rng.uniform(0, 20, n))
    y = np.polynomial.polynomial.polyval(x - 2010, rng.normal(size=(3, *batch)))
    y = np.moveaxis(y, -1, 0) + noise * rng.normal(size=(n, *batch))
    y[rng.random(y.shape) < gaps] = np.nan
    return x, y


@pytest.mark.parametrize("copies", [1, 20])
def test_one_series_mask_leaves_the_others_alone(kernel_set, copies):
    x = np.arange(5)
    y = np.ma.masked_array(np.tile(np.c_[[0, 1, 2, 3, 14], x], copies))
    y[4, 1::2] = np.ma.masked
    fits = lsq.polyfit(x, y, 1)
    assert_allclose(fits.coef[:, 1], [3, 1] * copies, rtol=1e-15)
    assert fits.nobs.tolist() == [5, 4] * copies


@pytest.mark.parametrize("copies", [1, 20])
def test_gaps_are_not_counted(kernel_set, copies):
    k = np.arange(20)
    y = np.tile((k + (7 * k % 11 - 5) / 8)[:, None], 2 * copies)
    y[5:, ::2] = np.nan
    fits = lsq.fit(k, y, missing="drop")
    assert_allclose(fits.stderr[::2, 1], 0.1375, rtol=1e-14)
    assert fits.dof.tolist() == [3, 18] * copies


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("gaps", [0, 0.01, 0.85])
@pytest.mark.parametrize("deg", [0, 2, 7, [1, 2]])
def test_polynomials(kernel_set, count, gaps, deg):
    x, y = cube(30, count, gaps=gaps)
    fits = lsq.polyfit(x, y, deg, missing="drop")
    assert_members(fits, lambda i: lsq.polyfit(x, y[:, i], deg, missing="drop"), x[:3], 1e-10)
    assert fits.degree == np.max(deg)


@pytest.mark.parametrize("name", ["weights", "sigma"])
@pytest.mark.parametrize("shape", [(), (21,), (21, 1), (1, 37), (21, 37)])
@pytest.mark.parametrize("intercept", [True, False])
def test_weights(kernel_set, name, shape, intercept):
    rng = np.random.default_rng(1)
    X, y = rng.normal(3, 1, (21, 2)), cube(21, 37, gaps=0.02)[1]
    noise = rng.uniform(0.1, 9, shape)
    noise[rng.random(shape) < 0.1] = 0 if name == "weights" else np.nan
    own = np.broadcast_to(noise.reshape(-1, 1) if len(shape) < 2 else noise, y.shape)
    X[4, 1] = np.nan
    options = {"missing": "drop", "intercept": intercept}
    fits = lsq.fit(X, y, **{name: noise}, **options)
    assert_members(fits, lambda i: lsq.fit(X, y[:, i], **{name: own[:, i]}, **options), X[:2])


@pytest.mark.parametrize("noise", [1e-3, 1e-6, 1e-11])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_close_fits_keep_their_residual_sums(kernel_set, noise, gaps):
    x, y = cube(40, 33, gaps=gaps, noise=noise)
    singles = [lsq.polyfit(x, series, 2, missing="drop").rss for series in y.T]
    assert_allclose(lsq.polyfit(x, y, 2, missing="drop").rss, singles, rtol=1e-13)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8", "i2"])
def test_any_axis_layout_and_type(axis, order, dtype):
    x, y = cube(12, 5, 9)
    y = np.ma.masked_array(y.astype(dtype), np.random.default_rng(2).random(y.shape) < 0.1)
    expected = lsq.polyfit(x, y.astype(float), 1)
    turned = np.moveaxis(y, 0, axis).copy(order)
    fits = lsq.polyfit(x, turned, 1, axis=axis)
    assert_array_equal(fits.coef, expected.coef)
    assert_array_equal(fits(x), np.moveaxis(expected(x), 0, axis))
    assert fits.residuals(x, turned).shape == turned.shape
    assert_allclose(fits.score(x, turned), expected.r2, atol=1e-13)


def test_special_series(kernel_set):
    x, y = cube(25, 40)
    y[:, 0], y[:, 1], y[:, 2], y[2:, 3] = np.nan, 0, 273.15, np.nan
    y[:, 4] *= 1e300
    y[:, 5] *= 1e-300
    y[:20, 6] = np.nan
    fits = lsq.polyfit(x, y, 2, missing="drop")
    assert fits.status[:5].tolist() == [1, 0, 0, 1, 0]
    assert fits.nobs[:4].tolist() == [0, 25, 25, 2]
    assert_array_equal(fits.coef[1:3], [[0, 0, 0], [273.15, 0, 0]])
    assert np.isnan(fits.r2[1:3]).all()
    for i in 4, 5, 6:
        single = lsq.polyfit(x, y[:, i], 2, missing="drop")
        assert_allclose([fits.coef[i], fits.stderr[i]], [single.coef, single.stderr], rtol=1e-12)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize(("known", "status"), [(0, 1), (1, 1), (2, 2), (5, 0)])
def test_the_same_gaps_in_every_series(count, known, status):
    x, y = cube(9, count)
    x[1], y[known:] = x[0], np.nan
    fits = lsq.polyfit(x, y, 1, missing="drop")
    assert_members(fits, lambda i: lsq.polyfit(x, y[:, i], 1, missing="drop"), only=[0, 2])
    assert set(fits.status) == {status}


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_a_transposed_cube_is_not_copied(gaps):
    x, y = cube(300, 10, 20, 30, gaps=gaps)
    expected, turned = lsq.polyfit(x, y, 1, missing="drop"), y.transpose(2, 3, 1, 0)
    with threadpool_limits(1):
        tracemalloc.start()
        fits = lsq.polyfit(x, turned, 1, axis=-1, missing="drop")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < y.nbytes / 4
    assert_array_equal(fits.stderr, expected.stderr.transpose(1, 2, 0, 3))
    assert_array_equal(fits(x[:2]), expected(x[:2]).transpose(2, 3, 1, 0))
    turned[1, 2, 3, 4] = np.inf
    with pytest.raises(ValueError, match=r"series \[1, 2, 3\] of y is infinite"):
        lsq.polyfit(x, turned, 1, axis=-1, missing="drop")


def test_neighbours_and_threads_do_not_change_the_bits(kernel_set):
    x, y = cube(50, 5000, gaps=0.01)
    fits = lsq.polyfit(x, y, 2, missing="drop")
    with threadpool_limits(1):
        others = lsq.polyfit(x, y[:, :0:-1], 2, missing="drop")
    assert_array_equal(others.coef, fits.coef[:0:-1])
    assert_array_equal(others.stderr, fits.stderr[:0:-1])


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_dates_categories_and_bases(count, gaps):
    y = cube(40, count, gaps=gaps)[1]
    times = np.datetime64("2024-03-01T00:00:00.000000001") + np.arange(40) * 1_000_000_007
    frame = pd.DataFrame({"t": times, "kind": pd.Categorical(list("abca") * 10)})
    waves = lsq.basis.Fourier(11, 2) + lsq.basis.Polynomial(2)
    for X, basis in (frame, None), (np.arange(40.0), waves):
        fits = lsq.fit(X, y, basis=basis, missing="drop")
        assert_members(
            fits,
            lambda i, X=X, basis=basis: lsq.fit(X, y[:, i], basis=basis, missing="drop"),
            X[:4],
            only=range(3),
        )


def test_a_category_counts_if_any_series_has_it():
    frame = pd.DataFrame({"kind": pd.Categorical(list("aabbcc"))})
    y = np.array([[1, 1, 2, 2, 4, 4], [1, 1, 2, 2, np.nan, np.nan]]).T
    fits = lsq.fit(frame, y, missing="drop")
    assert_allclose(fits.coef[0], [1, 1, 3])
    assert not fits.status.any()
    assert np.isnan(fits.coef).sum(axis=1).tolist() == [0, 1]


def test_long_and_ill_conditioned_series():
    for n, count, deg in (60_000, 3, 2), (5000, 33, 2), (40, 33, 30):
        x, y = cube(n, count, gaps=0.01)
        fits = lsq.polyfit(x, y, deg, missing="drop")
        assert_members(
            fits,
            lambda i, x=x, y=y, deg=deg: lsq.polyfit(x, y[:, i], deg, missing="drop"),
            only=range(3),
        )


def test_shared_collinear_columns_warn_as_for_one_series():
    x, y = cube(20, 40)
    with pytest.warns(lsq.RankWarning):
        fits = lsq.fit(np.c_[x, x], y)
    assert_allclose(fits.coef[:, 1], lsq.fit(x, y).coef[:, 1] / 2)


@pytest.mark.parametrize("count", COUNTS)
def test_bad_values_are_named(count):
    x, y = cube(10, count, 2, gaps=0.1)
    with pytest.raises(ValueError, match=r"of y is missing \(NaN\) at row"):
        lsq.polyfit(x, y, 1)
    weights = np.ones(y.shape)
    y[7, 2, 1], weights[7, 2, 1] = 5, -1
    with pytest.raises(ValueError, match=r"weights is negative \(-1\) at row 7"):
        lsq.polyfit(x, y, 1, weights=weights, missing="drop")
    y[:, 2, 1], y[7, 2, 1] = np.nan, np.inf
    with pytest.raises(ValueError, match=r"series \[2, 1\] of y is infinite \(inf\) at row 7"):
        lsq.polyfit(x, y, 1, missing="drop")
    with pytest.raises(ValueError, match="or have y's shape"):
        lsq.polyfit(x, y, 1, weights=np.ones((10, count + 1, 2)))


def test_pickles_and_summarises():
    x, y = cube(20, 6, 7, gaps=0.6)
    fits = lsq.polyfit(x, y, 3, missing="drop")
    copy = pickle.loads(pickle.dumps(fits))
    assert_array_equal(copy.interval(x), fits.interval(x))
    assert "42" in fits.summary() or "6 × 7" in fits.summary()
    assert_allclose(copy[2, 3].to_numpy().coef, fits.coef[2, 3])
    assert copy[2, 3].plot(x, y[:, 2, 3]).lines
    assert not fits.coef.flags.writeable


@given(st.integers(1, 20), st.integers(1, 70), st.integers(0, 8), st.booleans(), st.integers(0, 99))
def test_any_size(kernel_set, n, count, columns, intercept, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n + 9, columns + (not intercept))), cube(n + 9, count, gaps=0.03)[1]
    fits = lsq.fit(X, y, intercept=intercept, missing="drop")
    if fits.status[-1] == 0:
        assert_same_fit(fits[-1], lsq.fit(X, y[:, -1], intercept=intercept, missing="drop"))
    else:
        assert np.isfinite(y[:, -1]).sum() < fits.coef.shape[-1]


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "huber", "cov": "hc1"}, {"family": "poisson"}, {"cov": "hac"}, {"sigma": 2.0}],
)
def test_identical_series_each_have_their_statistics(options):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2)), rng.poisson(5, 60)
    one, pair = lsq.fit(X, y, **options), lsq.fit(X, np.c_[y, y], **options)
    for name in "r2", "rss", "rmse", "stderr":
        assert_allclose(getattr(pair, name), np.array([getattr(one, name)] * 2), strict=True)
    assert_allclose(pair.interval(X[:3])[0], np.transpose([one.interval(X[:3])[0]] * 2))
