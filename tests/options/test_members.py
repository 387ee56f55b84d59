"""Bounds, constraints and sandwich errors on many members whose rows are awkward."""

import pickle
import warnings

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from members import single_or_none
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

METHODS = [
    {"bounds": (0, None)},
    {"bounds": ([None, 0, -0.2], [None, 1, 0.2])},
    {"constraints": ([0, 1, 1], 0.5)},
    {"constraints": ([1, 1, 1], 1), "bounds": (0, 1)},
    {"cov": "hc1"},
    {"cov": "hc3"},
    {"cov": "hc2", "bounds": (0, None)},
]


def assert_member(fits, index, single, at):
    if single is None:
        assert fits.status[index] != lsq.Status.OK
        assert np.isnan([*fits.coef[index], *fits.stderr[index]]).all()
        return
    member = fits[index]
    assert (member.status, member.nobs, member.rank) == (0, single.nobs, single.rank)
    assert_allclose(member(at), single(at), 1e-8, 1e-9)
    assert_allclose(fits.coef[index], single.coef, 1e-7, 1e-10)
    if single.dof:
        assert_allclose(fits.stderr[index], single.stderr, 1e-6)
        assert_allclose([fits.rss[index], fits.r2[index]], [single.rss, single.r2], 1e-7, 1e-12)
        assert_allclose(member.interval(at), single.interval(at), 1e-6, 1e-9)


@settings(max_examples=80)
@given(st.integers(0, 10**6), st.sampled_from(METHODS), st.sampled_from([1, 1e-3, 1e-5]))
def test_groups_of_any_size_and_condition(seed, method, apart):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(8), rng.choice([1, 2, 3, 5, 20, 600], 8)))
    X = rng.normal(size=(len(labels), 1)) + apart * rng.normal(size=(len(labels), 2))
    y = X.sum(axis=1) / 4 + rng.normal(size=len(X)) * 10.0 ** rng.choice([0, 0, 0, 3], len(X))
    w = rng.uniform(0.5, 2, len(X))
    fits = lsq.fit_groups(X, y, labels, weights=w, **method)
    for i in range(8):
        own = labels == i
        single = single_or_none(lambda: lsq.fit(X[own], y[own], weights=w[own], **method))  # noqa: B023
        assert_member(fits, i, single, X[own][:2])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gaps", [0, 0.4])
@pytest.mark.parametrize("order", "CF")
def test_polynomials_of_a_cube(kernel_set, method, gaps, order):
    rng, x = np.random.default_rng(0), np.linspace(1, 3, 12)
    cube = np.array(0.2 * x[:, None] + rng.normal(size=(4, 12, 9)), order=order)
    cube[rng.random(cube.shape) < gaps] = np.nan
    cube[0, : 12 * bool(gaps), 0] = np.nan
    fits = lsq.polyfit(x, cube, 2, axis=1, missing="drop", **method)
    assert fits(x).shape == cube.shape
    assert_array_equal(pickle.loads(pickle.dumps(fits)).stderr, fits.stderr)
    for i, j in (0, 0), (1, 7), (3, 2), (2, 8):
        single = single_or_none(lambda: lsq.polyfit(x, cube[i, :, j], 2, missing="drop", **method))  # noqa: B023
        assert_member(fits, (i, j), single, x[:3])
    lazy = lsq.polyfit(x, da.from_array(cube, (3, 5, 4)), 2, axis=1, missing="drop", **method)
    assert_allclose([lazy.coef, lazy.stderr], [fits.coef, fits.stderr], 1e-9, 1e-12)


@pytest.mark.parametrize(("n", "p", "apart"), [(60, 6, 1e-6), (5, 9, 1), (40, 4, 1)])
def test_spectra_that_are_alike_or_outnumber_the_bands(n, p, apart):
    rng = np.random.default_rng(1)
    A = rng.uniform(size=(n, 1)) + apart * rng.uniform(size=(n, p))
    Y = A @ rng.normal(0.2, 0.4, (p, 50)) + apart * rng.normal(size=(n, 50))
    with warnings.catch_warnings(action="ignore", category=lsq.RankWarning):
        fits = lsq.fit(A, Y, intercept=False, bounds=(0, None))
        for i in range(0, 50, 7):
            single = lsq.fit(A, Y[:, i], intercept=False, bounds=(0, None))
            assert_member(fits, i, single, A[:2])


@pytest.mark.parametrize("method", [{"cov": "hc1"}, {"loss": "huber"}, {"bounds": (0, None)}])
def test_collinear_series_warn_once(method):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(30, 2))[:, [0, 0, 1]]
    Y = X.sum(axis=1, keepdims=True) + rng.normal(size=(30, 4))
    with pytest.warns(lsq.RankWarning, match="x0, x1") as caught:
        fits = lsq.fit(X, Y, **method)
    assert len(caught) == 1
    assert_array_equal(np.isnan(fits.stderr[:, 1:]), [[True, True, False]] * 4)


def test_robust_weights_are_laid_out_like_y():
    rng, x = np.random.default_rng(3), np.arange(30.0)
    Y = x + 0.1 * rng.uniform(size=(2, 3, 30))
    Y[1, 2, 7] = 99
    turned = Y.transpose(0, 2, 1)
    assert lsq.polyfit(x, turned, 1, axis=1, loss="tukey").weights[1, 7, 2] == 0
    assert lsq.fit_stack(x[:, None], Y, loss="tukey").weights[1, 2, 7] == 0
    order = rng.permutation(Y.size)
    fits = lsq.fit_groups(np.tile(x, 6)[order], Y.ravel()[order], order // 30, loss="tukey")
    assert_array_equal(order[fits.weights == 0], [157])
    assert (fits[4:].weights.shape, fits[4:][1].weights.min()) == ((60,), 0)


@pytest.mark.parametrize("method", METHODS)
def test_no_member_can_be_fitted(method):
    fits = lsq.fit_stack(np.ones((3, 5, 2)), np.full((3, 5), np.nan), missing="drop", **method)
    assert_array_equal(fits.status, lsq.Status.TOO_FEW_ROWS)
    assert np.isnan([fits.coef, fits.stderr]).all()


def test_a_column_y_takes_every_option():
    rng = np.random.default_rng(4)
    X, y = rng.normal(size=(20, 2)), rng.normal(size=20)
    assert_allclose(lsq.fit(X, y[:, None], cov="hc1").stderr[0], lsq.fit(X, y, cov="hc1").stderr)


def test_a_matrix_is_no_kind_of_errors():
    with pytest.raises(TypeError, match="cov names a kind of errors"):
        lsq.fit([1, 2, 3], [1, 2, 4], cov=np.eye(3))


@pytest.mark.parametrize("cov", ["hc0", "hc1", "hc3"])
@pytest.mark.parametrize(
    "case", ["plain", "weights", "sigma", "float32", "transposed", "huge", "gap", "lost x", "exact"]
)
def test_sandwiches_of_series_side_by_side(kernel_set, cov, case):
    rng, x = np.random.default_rng(5), np.linspace(100, 103, 101)
    Y, options = 1e3 + rng.normal(size=(101, 70)) * (x[:, None] - 99), {"missing": "drop"}
    if case in ("weights", "sigma"):
        options[case] = rng.uniform(0.5, 2, 101) * 1e-30
    Y = {"float32": Y.astype("f4"), "transposed": np.asfortranarray(Y), "huge": Y * 1e200}.get(
        case, Y
    )
    if case == "gap":
        Y[60] = np.nan
    x[7] = np.nan if case == "lost x" else x[7]
    Y[:, 64] = 0 if case == "exact" else Y[:, 64]
    fits = lsq.polyfit(x, Y, 2, cov=cov, **options)
    for i in 0, 63, 64, 69:
        assert_allclose(fits.stderr[i], lsq.polyfit(x, Y[:, i], 2, cov=cov, **options).stderr, 1e-9)
