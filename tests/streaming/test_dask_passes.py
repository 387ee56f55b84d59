"""Robust losses and sandwich errors on Dask collections, which take further passes."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._inputs.lazy import computed_if_small
from lsqcore._layouts.lazy import medians

each_loss = pytest.mark.parametrize("loss", ["huber", "tukey"])


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same(lazy, fit):
    for name in "coef", "stderr", "rss", "r2", "nobs", "scale", "weights":
        if hasattr(fit, name):
            assert_allclose(getattr(lazy, name), getattr(fit, name), 1e-6, 1e-7, err_msg=name)


@each_loss
@pytest.mark.parametrize("cov", ["classic", "hc1", "hc3"])
def test_rows_with_gaps_weights_and_outliers(loss, cov):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(3000, 3)), rng.uniform(0, 2, 3000)
    y = X.sum(axis=1) + rng.normal(size=3000)
    X[:900, 0] += 40
    y[1000:1500] = np.nan
    options = {"loss": loss, "cov": cov, "missing": "drop", "weights": weights}
    lazy = da.from_array(X, ((700, 0, 300, 500, 1500), 3))
    assert_same(lsq.fit(lazy, y, **options), lsq.fit(X, y, **options))


@pytest.mark.parametrize("options", [{"loss": "tukey"}, {"cov": "hc2"}, {"cov": "hc3"}])
def test_a_frame_with_rare_categories(options):
    rng = np.random.default_rng(1)
    codes = rng.choice(6, 4000, p=[0.9, 0.08, 0.005, 0.005, 0.005, 0.005])
    frame = pd.DataFrame({"x": rng.normal(size=4000), "kind": pd.Categorical(codes)})
    frame["y"] = frame.x + 100 * codes + rng.normal(size=4000) + 50 * (np.arange(4000) % 5 == 0)
    lazy = dd.from_pandas(frame, 3)
    assert_same(
        lsq.fit(lazy[["x", "kind"]], lazy.y, **options),
        lsq.fit(frame[["x", "kind"]], frame.y, **options),
    )


def test_an_image():
    rng = np.random.default_rng(2)
    x, y = np.arange(80), np.arange(50)
    z = np.add.outer(y, x / 9) + rng.normal(size=(50, 80)) + 99 * (rng.random((50, 80)) < 0.1)
    lazy = lsq.polyfit2d(x, y, da.from_array(z, (30, 35)), 2, loss="tukey")
    assert_same(lazy, lsq.polyfit2d(x, y, z, 2, loss="tukey"))


@each_loss
def test_ties_and_exact_data(loss):
    k = np.arange(1000.0)
    y = np.round(3 + 0.0004 * k + 0.3 * np.random.default_rng(0).normal(size=1000))
    assert_same(
        lsq.polyfit(da.from_array(k, 600), y, 1, loss=loss), lsq.polyfit(k, y, 1, loss=loss)
    )
    fit = lsq.polyfit(da.from_array(k, 600), np.where(k == 7, 1e6, 2 * k), 1, loss=loss)
    assert_allclose(fit.coef, [0, 2], atol=1e-10)


@given(st.integers(0, 10**6), st.integers(1, 300), st.sampled_from([0, 1, 9]))
def test_the_median_is_exact_when_only_histograms_come_back(seed, n, decimals):
    rng = np.random.default_rng(seed)
    residuals = np.round(rng.standard_cauchy(n), decimals)

    def find(low, high):
        first, second = (medians.Band.of(part, low, high) for part in np.split(residuals, [n // 3]))
        return first + second

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(medians, "_MOST_VALUES", 3)
        assert medians.median_of(n, find(0.9, 1.1), find) == np.median(np.abs(residuals))


class TestSmallArrays:
    @pytest.fixture(autouse=True)
    def dask_stays_in_blocks(self):
        """They do not, as for a user."""

    @pytest.mark.parametrize("options", [{}, {"loss": "tukey"}, {"family": "gamma", "cov": "hc1"}])
    @pytest.mark.parametrize("deg", [None, 2, (1, 2)])
    def test_are_read_once_and_fitted_in_memory(self, options, deg):
        x, y, z, w = np.random.default_rng(0).uniform(1, 2, (4, 200))
        reads = []

        def fit(x, w):
            if deg is None:
                return lsq.fit(x, z, intercept=False, weights=w, **options)
            call, *inputs = (lsq.polyfit, x) if deg == 2 else (lsq.polyfit2d, x, y)
            return call(*inputs, z, deg, weights=w, **options)

        def read(block):
            reads.append(len(block))
            return block

        lazy = fit(da.from_array(x, 50).map_blocks(read, meta=x[:0]), da.from_array(w, 70))
        assert sum(reads) == 200
        assert np.array_equal(lazy.cov, fit(x, w).cov)

    def test_are_refused_what_large_ones_are(self):
        x = da.arange(20.0, chunks=10)
        with pytest.raises(TypeError, match="compute them first"):
            lsq.fit(x, x, sigma=1, sigma_x=1)

    def test_exclude_those_of_unknown_length(self):
        x = da.arange(20.0, chunks=10)
        assert computed_if_small([x[x > 3]], {}, True) is None
        assert computed_if_small([da.zeros(1 << 20)], {}, False) is None
