import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from members import assert_members
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import lsqcore as lsq


def stack(*shape, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 1, shape)
    return X, 2 + X.sum(axis=-1) + rng.normal(size=shape[:-1])


@given(st.integers(1, 40), st.integers(1, 30), st.integers(1, 14), st.booleans())
def test_any_size(kernel_set, count, n, p, intercept):
    X, y = stack(count, n, p)
    fits = lsq.fit_stack(X, y, intercept=intercept)
    assert_members(fits, lambda i: lsq.fit(X[i], y[i], intercept=intercept), only=[0, count - 1])


@pytest.mark.parametrize("name", ["weights", "sigma"])
@pytest.mark.parametrize("n", [15, 300, 3000])
def test_gaps_masks_and_weights(kernel_set, name, n):
    rng = np.random.default_rng(1)
    X, y = stack(3, 6, n, 2)
    noise = rng.uniform(0.5, 4, y.shape)
    X[rng.random(X.shape) < 0.05] = np.nan
    y = np.ma.masked_array(y, rng.random(y.shape) < 0.1)
    y.data[y.mask] = np.inf
    fits = lsq.fit_stack(X, y, **{name: noise}, missing="drop")
    assert_members(
        fits, lambda i: lsq.fit(X[i], y[i], **{name: noise[i]}, missing="drop"), np.eye(2)
    )


def test_hard_members_equal_their_single_fits(kernel_set):
    X, y = stack(20, 30, 3)
    X[0, :, 2] = X[0, :, 1]
    X[1, :, 2] = X[1, :, 1] + 1e-9 * X[1, :, 2]
    X[2, :, 0] = 0.1
    X[3] += 1.8e9
    X[4, :, 1] *= 1e160
    X[5, :, 1] *= 1e-160
    X[6, :, 0] = 0
    y[7] *= 1e-140
    y[8] = X[8].sum(axis=1) + 1e-6 * y[8]
    y[9] = X[9].sum(axis=1) + 1e-13 * y[9]
    X[10, :, 2] = 1e9 + X[10, :, 0]
    fits = lsq.fit_stack(X, y)
    assert np.flatnonzero(fits.status).tolist() == [0, 2, 6, 10]
    assert_members(fits, lambda i: lsq.fit(X[i], y[i]), rtol=1e-13, only=[*range(8), *range(9, 20)])
    assert_allclose(fits.rss[8], lsq.fit(X[8], y[8]).rss, rtol=1e-14)


def test_a_coefficient_out_of_range_is_a_status():
    X, y = stack(20, 9, 1)
    X[3] *= 1e-300
    y[3] *= 1e300
    assert lsq.fit_stack(X, y).status[2:5].tolist() == [0, lsq.Status.NOT_FINITE, 0]


def test_broadcasting_layouts_and_types():
    X, y = stack(18, 12, 2)
    X = X.astype("f4")
    expected = lsq.fit_stack(X.astype(float), y)
    assert_array_equal(lsq.fit_stack(np.asfortranarray(X), y.tolist()).coef, expected.coef)
    assert_allclose(lsq.fit_stack(X[0], y).coef, lsq.fit(X[0], y, axis=1).coef, rtol=1e-12)
    assert lsq.fit_stack(X[:, None], y[:5], sigma=2).shape == (18, 5)
    assert_allclose(lsq.fit_stack(X[0], y[0]).stderr, expected.stderr[0])
    assert lsq.fit_stack(X[:0], y[:0]).stderr.shape == (0, 3)
    assert lsq.fit_stack(X[:, :0], y[:, :0]).status.tolist() == [lsq.Status.TOO_FEW_ROWS] * 18


@pytest.mark.parametrize("basis", [None, lsq.basis.Polynomial(2), lsq.basis.Fourier(7, 1)])
def test_each_member_predicts_its_own_matrix(basis):
    X, y = stack(4, 5, 25, 2)
    fits = pickle.loads(pickle.dumps(lsq.fit_stack(X, y, basis=basis)))
    assert_members(fits, lambda i: lsq.fit(X[i], y[i], basis=basis), X[0, 0, :3])
    assert_allclose((fits.residuals(X, y) ** 2).sum(axis=-1), fits.rss)
    assert_allclose(fits.score(X, y), fits.r2)
    assert_allclose(fits.interval(X)[1][1, 2], fits[1, 2].interval(X[1, 2])[1])
    assert_allclose(fits[1, 2](X)[1, 2], fits(X)[1, 2])
    with pytest.raises(ValueError, match="one matrix for each member"):
        fits(X[0])


def test_threads_do_not_change_the_bits():
    X, y = stack(3001, 20, 4)
    with threadpool_limits(1):
        alone = lsq.fit_stack(X[1:], y[1:])
    assert_array_equal(lsq.fit_stack(X, y).cov[1:], alone.cov)


def test_bad_input():
    X, y = stack(20, 9, 2)
    with pytest.raises(ValueError, match=r"pass X\[..., None\]"):
        lsq.fit_stack(X[..., 0], y)
    with pytest.raises(ValueError, match=r"weights has shape \(20,\)"):
        lsq.fit_stack(X, y, weights=np.ones(20))
    with pytest.raises(ValueError, match="sigma is zero"):
        lsq.fit_stack(X, y, sigma=np.arange(9))
    X[13, 4, 1] = np.nan
    with pytest.raises(ValueError, match=r"column 1 of X is missing \(NaN\) at row 4 of member 13"):
        lsq.fit_stack(X, y)


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "every other value": lambda a: a.repeat(2, -1)[..., ::2],
    "every fifth value": lambda a: a.repeat(5, -1)[..., ::5],
    "part of each row": lambda a: np.concatenate([a, a[..., :1] * np.nan], -1)[..., :-1],
    "part of each member": lambda a: np.concatenate([a, a * np.nan], 1)[:, : a.shape[1]],
    "backwards": lambda a: np.flip(np.flip(a).copy()),
    "members last": lambda a: np.moveaxis(np.moveaxis(a, 0, -1).copy(), -1, 0),
    "swapped bytes": lambda a: a.astype(">f8"),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 9, 2), (2, 9, 2), (11, 13, 1), (21, 300, 5)])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_layout_does_not_change_the_bits(kernel_set, layout, shape, intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[:-1])
    X[-1, :, -1] = X[-1, :, 0] + 1e-6 * X[-1, :, -1]  # to be fitted alone
    expected = lsq.fit_stack(X, y, intercept=intercept)
    fits = lsq.fit_stack(layout(X), layout(y), intercept=intercept)
    np.testing.assert_array_equal([fits.coef, fits.stderr], [expected.coef, expected.stderr])
    y[-1, 5] = np.nan
    with pytest.raises(ValueError, match=f"at row 5 of member {shape[0] - 1}"):
        lsq.fit_stack(layout(X), layout(y))
    assert lsq.fit_stack(layout(X), layout(y), missing="drop").nobs[-1] == shape[1] - 1


@pytest.mark.parametrize("order", ["C", "F"])
def test_prediction_intervals_at_each_members_own_points(order):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(2, 3, 12, 2)), rng.normal(size=(2, 3, 12)), rng.random((2, 3, 12))
    fits = lsq.fit_stack(X, y, weights=w)
    found = fits.interval(np.asarray(X, order=order), kind="prediction", weights=w)
    for i in np.ndindex(2, 3):
        expected = fits[i].interval(X[i], kind="prediction", weights=w[i])
        assert_allclose([end[i] for end in found], expected, rtol=1e-10)
