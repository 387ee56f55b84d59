"""Each basis's columns, against their definitions."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import chebyshev, legendre
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate
from sklearn.preprocessing import PolynomialFeatures

from lsqcore.basis import BSpline, Chebyshev, Custom, Fourier, Gaussian, Legendre, Polynomial

rng = np.random.default_rng(0)
pytestmark = pytest.mark.usefixtures("kernel_set")


@given(st.integers(1, 5), st.integers(1, 4), st.booleans(), st.integers(1, 40))
def test_polynomial_matches_scikit_learn(width, degree, interaction_only, n):
    X = np.random.default_rng(n).normal(size=(n, width))
    peer = PolynomialFeatures(degree, interaction_only=interaction_only, include_bias=False)
    ours = Polynomial(degree, interaction_only).transform(X)
    assert_allclose(ours, peer.fit_transform(X), rtol=1e-14)


def test_integer_powers_do_not_wrap():
    assert Polynomial(5).transform(np.array([60000]))[0, -1] == 7.776e23


@pytest.mark.parametrize("n", [2, 3, 9, 515, 1500])
def test_orthogonal_polynomials(n):
    x = rng.uniform(3, 11, n)
    t = (2 * x - x.min() - x.max()) / np.ptp(x)
    assert_allclose(Chebyshev(9).transform(x), chebyshev.chebvander(t, 9)[:, 1:], atol=1e-12)
    assert_allclose(Legendre(9).transform(x), legendre.legvander(t, 9)[:, 1:], atol=1e-12)
    given_domain = Legendre(3, domain=(0, 20)).transform(x)
    assert_allclose(given_domain, legendre.legvander(x / 10 - 1, 3)[:, 1:], atol=1e-15)


@pytest.mark.parametrize("offset", [0, -1e3, 1.8e9, 1e18])
def test_fourier_reduces_its_angle_exactly(offset):
    x, period = offset + rng.uniform(-50, 50, 203), 7.3
    turns = np.array([float(Fraction(value) / Fraction(period) % 1) for value in x])
    angles = 2 * np.pi * turns[:, None] * np.arange(1, 5)
    expected = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(x), -1)
    assert_allclose(Fourier(period, 4).transform(x), expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize(("x", "period"), [(np.arange(99), 12), (2000 + np.arange(99) / 12, 1)])
def test_a_wave_sampled_at_its_nodes_is_zero(x, period):
    assert not Fourier(period, 6).transform(x)[:, -2].any()


def test_gaussians():
    X, centers = rng.normal(size=(301, 2)) * 9, rng.normal(size=(5, 2))
    widths = np.array([0.1, 0.5, 1, 2, 30])
    squares = ((X[:, None] - centers) ** 2).sum(axis=-1)
    expected = np.exp(-squares / (2 * widths**2))
    assert_allclose(Gaussian(centers, widths).transform(X), expected, rtol=1e-12, atol=1e-303)
    each = np.exp(-((X[:, :, None] - [0, 1, 2]) ** 2) / 128).reshape(301, 6)
    assert_allclose(Gaussian([0, 1, 2], 8).transform(X), each, rtol=5e-15)


@pytest.mark.parametrize("degree", [0, 1, 2, 3, 5])
def test_splines_match_scipy_inside_and_outside(degree):
    breaks, x = [0, 1, 2.5, 3, 7], np.append(rng.uniform(-1, 8, 700), [0, 1, 3, 7])
    knots = np.pad(np.array(breaks, float), degree, "edge")
    expected = interpolate.BSpline.design_matrix(x, knots, degree, extrapolate=True).toarray()
    ours = BSpline(breaks, degree, domain=(0, 7)).transform(x)
    assert_allclose(ours, expected[:, 1:], atol=1e-13)


def test_knots_may_be_inner_ones_all_or_a_count():
    x = np.linspace(0, 8, 50)
    expected = BSpline([0, 2, 4, 6, 8]).transform(x)
    assert_array_equal(BSpline([2, 4, 6]).transform(x), expected)
    assert_array_equal(BSpline(5).transform(x), expected)


def test_joined_and_chosen_columns():
    frame = pd.DataFrame({"a": rng.uniform(1, 2, 9), "b": rng.normal(size=9)})
    basis = Polynomial(2).on("b") + Custom(np.log, np.sqrt).on(0)
    expected = np.column_stack([frame.b, frame.b**2, np.log(frame.a), np.sqrt(frame.a)])
    assert_allclose(basis.transform(frame), expected, rtol=1e-15)


BASES = [
    Polynomial(3),
    Chebyshev(3),
    Legendre(2, domain=(0, 9)),
    Fourier(5, 2),
    Gaussian([1, 4], 2),
    BSpline(4),
    Custom(np.sqrt) + Fourier(3, 1).on(0),
]


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_gaps_stay_gaps(basis):
    x = np.arange(9.0)
    expected = basis.transform(np.delete(x, 4))
    x[4] = np.nan
    assert_array_equal(basis.transform(x), np.insert(expected, 4, np.nan, axis=0))
    x[4] = np.inf
    masked = basis.transform(np.ma.masked_invalid(x))
    assert_array_equal(np.ma.compress_rows(masked), expected)
    with pytest.raises(ValueError, match=r"X is infinite.* row 4"):
        basis.transform(x)


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_bases_are_values(basis):
    copy = pickle.loads(pickle.dumps(basis))
    assert copy == basis
    assert hash(copy) == hash(basis)
    assert sum(basis == other for other in [*BASES, Legendre(3), Chebyshev(3, domain=(0, 1))]) == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Polynomial(0), "at least 1"),
        (lambda: Polynomial(2.5), "whole number"),
        (lambda: Polynomial(101), "limit"),
        (lambda: Polynomial(9).transform(np.ones((2, 500))), "past the limit"),
        (lambda: Polynomial(3).transform([1e200]), r"x\^2 is too large"),
        (lambda: Polynomial(2).on("c").transform([1]), "no column 'c'"),
        (lambda: Polynomial(2).on(0, -1).transform([1]), "repeats a column"),
        (lambda: Chebyshev(2, domain=(1, 1)), "low to high"),
        (lambda: Chebyshev(2).transform([3, 3]), "single value"),
        (lambda: Chebyshev(2, domain=[(0, 1)] * 2).transform([3]), "2 pairs"),
        (lambda: Fourier(0, 1), "positive"),
        (lambda: Fourier(np.nan, 1), "finite"),
        (lambda: Gaussian([1, 2], [1, 2, 3]), "each of 2 centers"),
        (lambda: Gaussian([[1, 2]], 1).transform([1]), "2 columns"),
        (lambda: BSpline([2, 1]), "rising"),
        (lambda: BSpline([1, 5], domain=(0, 4)), "within the domain"),
        (lambda: Custom([np.sin]), "functions"),
        (lambda: Custom(np.sum).transform([1, 2]), "one value for each"),
        (lambda: Custom(lambda x: x * np.nan).transform([1]), r"f1\(x\) is nan at row 0"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
