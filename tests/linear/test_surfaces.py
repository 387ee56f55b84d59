"""polyfit2d on grids, broadcast arrays and scattered points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.polynomial import polyval2d
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq


@given(
    st.sampled_from([(7, 9), (40, 7), (7, 40), (45, 77), (9, 1100), (150, 260)]),
    st.sampled_from([0, 1, 2, 4, (3, 1), (0, 2), (2, 0), (5, 5)]),
    st.sampled_from("CF"),
    st.sampled_from(["full", "masked", "nan", "weights", "line weights"]),
    st.sampled_from([1, 1e-3]),
)
def test_a_grid_equals_its_scattered_points(kernel_set, shape, deg, order, gaps, noise):
    rng = np.random.default_rng(shape)
    x, y = np.linspace(-2, 3, shape[1]), np.linspace(1, -1, shape[0])
    z = np.asarray(x + y[:, None] + noise * rng.standard_normal(shape), order=order)
    hidden = rng.random(shape) < 0.05
    hidden[2] = shape[0] > 7
    weights = {
        "full": np.ones(shape),
        "weights": rng.uniform(0, 2, shape),
        "line weights": rng.uniform(1, 2, (shape[0], 1)),
    }.get(gaps, ~hidden)
    image, options = {
        "full": (z, {}),
        "masked": (np.ma.masked_array(z, hidden), {}),
        "nan": (np.where(hidden, np.nan, z), {"missing": "drop"}),
    }.get(gaps, (z, {"weights": weights}))
    fit = lsq.polyfit2d(x, y, image, deg, **options)
    X, Y, weights = np.broadcast_arrays(x, y[:, None], weights)
    used = weights > 0
    terms = np.stack([X[used] ** i * Y[used] ** j for i, j in fit.powers], axis=1)
    expected = lsq.fit(terms[:, 1:], z[used], weights=weights[used])
    assert fit.nobs == used.sum()
    assert_allclose(fit.coef, expected.coef, atol=1e-10)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-10)
    assert_allclose(fit(x, y[:, None]), polyval2d(X, Y, fit.coef_matrix), atol=1e-11)


def test_terms_and_their_names():
    x, y = np.random.default_rng(0).uniform(size=(2, 30))
    fit = lsq.polyfit2d(x, y, 1 + 2 * x + 3 * y + 4 * x * y, 2)
    assert fit.names == ["intercept", "x", "y", "x^2", "x y", "y^2"]
    assert_array_equal(fit.powers, [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]])
    assert_allclose(fit.coef, [1, 2, 3, 0, 4, 0], atol=1e-13)
    assert lsq.polyfit2d(x, y, x, (2, 1)).coef_matrix.shape == (3, 2)
    assert lsq.polyfit2d(x, y, x, 1, intercept=False).names == ["x", "y"]


def test_broadcasting_in_three_dimensions():
    x, y = np.arange(5.0), np.arange(4.0)[:, None]
    z = np.stack([x - 2 * y + 1, x - 2 * y - 1])
    fit = lsq.polyfit2d(x, y, z, 1)
    assert_allclose(fit.coef, [0, 1, -2], atol=1e-14)
    assert_allclose(np.abs(fit.residuals(x, y, z)), np.ones(z.shape))


def test_residuals_and_score_follow_the_grid_rule():
    x, y = np.arange(6.0), np.arange(6.0) ** 2
    z = np.ma.masked_greater(x + 10 * y[:, None] + np.eye(6), 254)
    fit = lsq.polyfit2d(x, y, z, 1)
    residuals = fit.residuals(x, y, z)
    assert_array_equal(residuals.mask, z.mask)
    assert np.sum(residuals**2) == pytest.approx(fit.rss)
    assert fit.score(x, y, z) == pytest.approx(fit.r2, rel=1e-14)


@pytest.mark.parametrize("order", "CF")
def test_a_bad_pixel_is_named(order):
    z = np.zeros((50, 60), order=order)
    z[7, 41] = np.nan
    with pytest.raises(ValueError, match=r"z is missing .* row 7, column 41"):
        lsq.polyfit2d(np.arange(60), np.arange(50), z, 2)


def test_residuals_name_the_shapes_that_differ():
    x, y, z = np.random.default_rng(0).random((3, 24))
    with pytest.raises(ValueError, match=r"x \(24,\), y \(24,\), z \(2,\)"):
        lsq.polyfit2d(x, y, z, 1).residuals(x, y, z[:2])
