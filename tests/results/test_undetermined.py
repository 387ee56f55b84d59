"""An interval is infinite where the data does not determine the value."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore.basis import BSpline

pytestmark = pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov": "hc1"},
        {"loss": "huber"},
        {"bounds": (-1e6, 1e6)},
        {"bounds": {"intercept": (None, 100)}},
    ],
)
def test_a_gap_in_a_spline(options):
    x = np.r_[np.linspace(0, 3, 60), np.linspace(7, 10, 60)]
    y = 100 + 5 * x + np.arange(120) * 7 % 11 / 80
    fit = lsq.fit(x, y, basis=BSpline(21), **options)
    assert fit.interval(5) == fit.interval(5, "prediction") == (-np.inf, np.inf)
    assert np.isfinite(fit.interval(x)).all()
    assert fit.derivative(5)[1] == fit.integral(0, 10)[1] == np.inf
    assert np.isfinite([fit.derivative(1)[1], fit.integral(0, 3)[1]]).all()
    many = lsq.fit(x, np.column_stack([y, -y]), basis=BSpline(21), **options)
    assert (np.isinf(many.interval([1, 5])[0]) == [[False], [True]]).all()


@given(
    st.integers(0, 999),
    st.sampled_from([(6, 15, 6), (30, 8, 5), (9, 40, 4)]),
    st.booleans(),
    st.integers(0, 6),
)
def test_only_points_in_the_span_of_the_rows_have_intervals(seed, sizes, intercept, spread):
    rng, (n, p, rank) = np.random.default_rng(seed), sizes
    units = 10.0 ** rng.integers(-spread, spread + 1, p)
    X = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, p)) * units
    fit = lsq.fit(X, rng.normal(size=n), sigma=1, intercept=intercept)
    between = rng.dirichlet(np.ones(n), 5) @ X
    assert np.isfinite(fit.interval(np.vstack([X, between]))).all()
    assert np.isinf(fit.interval(between + 1e-3 * rng.normal(size=(5, p)) * units)).all()


def test_a_wide_fit_without_sigma():
    X = np.random.default_rng(0).normal(size=(6, 20))
    assert lsq.fit(X[:5], np.arange(5)).interval(X[5]) == (-np.inf, np.inf)


def test_a_stream_knows_it_too():
    x = np.arange(9.0)
    fit = lsq.Accumulator().update(np.column_stack([x, 2 * x]), np.sin(x)).fit()
    assert_allclose(fit.interval([3, 6]), lsq.fit(x, np.sin(x)).interval(3))
    assert np.isinf(fit.interval([3, 7])).all()


@pytest.mark.parametrize("cov", ["hc0", "hc1", "hc3", "hac"])
def test_a_sandwich_knows_nothing_of_a_dummy_seen_once(cov):
    rng = np.random.default_rng(0)
    X, Y = np.column_stack([rng.normal(size=30), np.arange(30) == 4]), rng.normal(size=(30, 20))
    for y in Y, Y[:, 0]:
        low, high = lsq.fit(X, y, cov=cov).interval([[0.5, 0], [0.5, 1]])
        assert np.isfinite(low[0]).all()
        assert np.all(high[1] == np.inf)
