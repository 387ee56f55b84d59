"""Robust losses on many members, each of which is its single fit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import lsqcore as lsq

each_loss = pytest.mark.parametrize("loss", ["huber", "tukey"])


def noise(rng, *shape):
    return rng.normal(size=shape) + (rng.random(shape) < 0.2) * rng.normal(9, 9, shape)


def assert_same(member, single):
    assert (np.abs(member.coef - single.coef) <= 1e-6 * single.stderr).all()
    for name in "stderr", "scale", "rss", "r2", "nobs":
        assert_allclose(getattr(member, name), getattr(single, name), 1e-6, 1e-9, err_msg=name)


@each_loss
@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([20, 45, 900]), st.integers(0, 3))
def test_series_with_gaps_and_weights(loss, seed, n, degree):
    rng = np.random.default_rng(seed)
    x, Y = 2000 + np.arange(n), 1e4 + noise(rng, n, 9)
    Y[rng.random(Y.shape) < 0.1] = np.nan
    given = {["weights", "sigma"][seed % 2]: rng.uniform(1, 3, n)} if seed % 3 else {}
    options = {"loss": loss, "missing": "drop", **given}
    fits = lsq.polyfit(x, Y, degree, **options)
    for j in range(9):
        single = lsq.polyfit(x, Y[:, j], degree, **options)
        assert_same(fits[j], single)
        assert_allclose(fits[j].weights, single.weights, atol=1e-6)
        assert_allclose(fits[j].interval(2010), single.interval(2010), rtol=1e-9)


@each_loss
@pytest.mark.parametrize("intercept", [True, False])
def test_stacks_groups_and_windows(loss, intercept, kernel_set):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (6, 40, 3)).astype(np.float32)
    y = X.sum(axis=2) + noise(rng, 6, 40)
    options = {"loss": loss, "intercept": intercept}
    stack = lsq.fit_stack(X, y, **options)
    rows, targets, labels = X.reshape(-1, 3), y.ravel(), rng.integers(0, 6, 240)
    groups = lsq.fit_groups(rows, targets, labels, **options)
    windows = lsq.fit_rolling(rows, targets, 30, **options)
    for j in range(6):
        single = lsq.fit(X[j], y[j], **options)
        assert_same(stack[j], single)
        assert_allclose(stack.weights[j], single.weights, atol=1e-6)
        single = lsq.fit(rows[labels == j], targets[labels == j], **options)
        assert_same(groups[j], single)
        assert_allclose(groups.weights[labels == j], single.weights, atol=1e-6)
        single = lsq.fit(rows[9 * j : 9 * j + 30], targets[9 * j : 9 * j + 30], **options)
        assert_same(windows[9 * j + 29], single)
        assert_allclose(windows.weights[9 * j + 29], single.weights[-1], atol=1e-6)


@each_loss
def test_awkward_members(loss):
    x = np.arange(30.0)
    Y = 1 + 2 * x[:, None] + noise(np.random.default_rng(1), 30, 6)
    Y[:, 0], Y[:, 1], Y[3, 2], Y[3, 3], Y[1:, 4] = 0, 1 + 2 * x, 9.97e36, -1e200, np.nan
    fits = lsq.polyfit(x, Y, 1, loss=loss, missing="drop")
    assert_allclose(fits.coef[:2], [[0, 0], [1, 2]], atol=1e-13)
    assert_array_equal(fits.status, [0, 0, 0, 0, lsq.Status.TOO_FEW_ROWS, 0])
    assert np.isnan([*fits.coef[4], *fits.stderr[4], fits.scale[4]]).all()
    for j in 2, 3, 5:
        single = lsq.polyfit(x, Y[:, j], 1, loss=loss)
        assert_allclose([fits.coef[j], fits.stderr[j]], [single.coef, single.stderr], rtol=1e-6)


@each_loss
def test_neither_threads_nor_neighbours_change_the_bits(loss):
    x, Y = np.arange(50), noise(np.random.default_rng(2), 50, 400)
    with threadpool_limits(1):
        alone = lsq.polyfit(x, Y[:, ::-1], 2, loss=loss)
    assert_array_equal(lsq.polyfit(x, Y, 2, loss=loss).coef, alone.coef[::-1])
