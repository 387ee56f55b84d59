"""constraints=, alone and with bounds; and bounds by name."""

import itertools
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import lsqcore as lsq

INF = np.inf


def sample(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 1
    return X, X @ rng.normal(size=p) + rng.normal(size=n), rng


def least_rss(design, y, low, high, C, d):
    """By trying every choice of which coefficients lie on which bound."""
    best, p = INF, design.shape[1]
    sides = [[None, *(b for b in pair if np.isfinite(b))] for pair in zip(low, high, strict=True)]
    for choice in itertools.product(*sides):
        held = [j for j in range(p) if choice[j] is not None]
        rows, values = np.vstack([C, np.eye(p)[held]]), [*d, *(choice[j] for j in held)]
        coef, free = np.linalg.lstsq(rows, values)[0], linalg.null_space(rows)
        coef = coef + free @ np.linalg.lstsq(design @ free, y - design @ coef, rcond=1e-10)[0]
        if np.allclose([*rows @ coef, *coef], [*values, *coef.clip(low, high)], 0, 1e-10):
            best = min(best, np.sum((y - design @ coef) ** 2))
    return best


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(2, 4), st.booleans(), st.booleans())
def test_nothing_within_the_limits_does_better(seed, n, p, intercept, at_a_corner):
    X, y, rng = sample(n, p, seed)
    design = np.column_stack([np.ones(n), X])[:, 1 - intercept :]
    p = design.shape[1]
    low, high = rng.choice([-INF, -1, 0, 0], p), rng.choice([INF, 0.5, 1], p)
    C = rng.integers(-1, 3, (rng.integers(1, p), p)).astype(float)
    d = C @ np.clip(rng.choice([0.0, 0, 1], p) if at_a_corner else rng.normal(size=p), low, high)
    with warnings.catch_warnings(action="ignore", category=lsq.RankWarning):
        fit = lsq.fit(X, y, intercept=intercept, bounds=(low, high), constraints=(C, d))
    assert_array_equal(np.clip(fit.coef, low, high), fit.coef)
    assert_allclose(C @ fit.coef, d, atol=1e-12)
    assert_allclose(fit.rss, np.sum((y - design @ fit.coef) ** 2), atol=1e-9)
    assert_allclose(fit(X), design @ fit.coef, atol=1e-10)
    assert fit.rss <= least_rss(design, y, low, high, C, d) + 1e-8


@settings(max_examples=100)
@given(st.integers(0, 10**6), st.integers(3, 25), st.integers(1, 5), st.sampled_from([0, 1e-3, 1]))
def test_shares_meet_the_conditions_of_a_minimum(seed, p, present, noise):
    rng = np.random.default_rng(seed)
    spectra, truth = rng.uniform(size=(60, p)), np.zeros(p)
    truth[: min(present, p)] = rng.dirichlet(np.ones(min(present, p)))
    y = spectra @ rng.permutation(truth) + noise * rng.normal(size=60)
    fit = lsq.fit(spectra, y, intercept=False, bounds=(0, 1), constraints=(np.ones(p), 1))
    pull = spectra.T @ (y - spectra @ fit.coef)
    assert fit.coef.min() >= 0
    assert_allclose(fit.coef.sum(), 1, rtol=1e-14)
    assert_allclose(pull[fit.coef > 0], pull.max(), atol=1e-11)


@pytest.mark.parametrize("cov", ["classic", "hc0", "hc1", "hc2", "hc3"])
def test_errors_are_those_of_the_substituted_model(cov):
    X, y, _ = sample(80, 3)
    fit = lsq.fit(X, y, constraints=([0, 1, 2, 0], 3), cov=cov)
    peer = sm.OLS(y - 3 * X[:, 0], np.column_stack([np.ones(80), X[:, 1] - 2 * X[:, 0], X[:, 2]]))
    peer = peer.fit(cov_type="nonrobust" if cov == "classic" else cov, use_t=True)
    mixing = np.array([[1, 0, 0], [0, -2, 0], [0, 1, 0], [0, 0, 1]])
    assert_allclose(fit.coef, mixing @ peer.params + [0, 3, 0, 0], rtol=1e-12)
    assert_allclose(fit.cov, mixing @ peer.cov_params() @ mixing.T, rtol=1e-10)
    assert_allclose(fit.pvalues[[0, 2, 3]], peer.pvalues, rtol=1e-8)
    assert (fit.rank, fit.dof) == (3, 77)


def test_a_coefficient_that_a_constraint_fixes_is_exact_and_has_no_error():
    X, y, _ = sample(40, 2)
    fit = lsq.fit(X, y, constraints=({"x1": 1}, 0.1))
    rest = lsq.fit(X[:, 0], y - 0.1 * X[:, 1])
    assert fit.coef[2] == 0.1
    assert_allclose([fit.coef[:2], fit.stderr[:2]], [rest.coef, rest.stderr], rtol=1e-12)
    assert np.isnan(fit.stderr[2])


def test_a_constraint_settles_collinear_columns():
    dummies = np.repeat(np.eye(3), 2, axis=0)
    fit = lsq.fit(dummies, [9, 11, 19, 21, 59, 61], constraints=([0, 1, 1, 1], 0))
    assert_allclose(fit.coef, [30, -20, -10, 30], rtol=1e-14)
    assert_allclose(fit.stderr, np.sqrt([1 / 3, 2 / 3, 2 / 3, 2 / 3]), rtol=1e-13)


def test_collinear_columns_that_it_leaves_loose_are_named():
    X, y, _ = sample(30, 3)
    with pytest.warns(lsq.RankWarning, match="determine x0, x1;"):
        fit = lsq.fit(X[:, [0, 0, 1, 2]], y, constraints=({"x2": 1, "x3": -1}, 0))
    expected = lsq.fit(np.column_stack([X[:, 0], X[:, 1] + X[:, 2]]), y)
    assert_allclose(fit.stderr, [expected.stderr[0], np.nan, np.nan, *expected.stderr[[2, 2]]])


def test_units_play_no_part():
    X, y, _ = sample(50, 4)
    units, C = np.array([1e-40, 1, 1e40, 1e6]), np.array([[0, 1, 1, 1, 1], [0, 1, -1, 0, 2.0]])
    expected = lsq.fit(X, y, bounds=(0, None), constraints=(C, [1, 0.2]))
    fit = lsq.fit(X * units, y, bounds=(0, None), constraints=(C * [1, *units], [1, 0.2]))
    assert_allclose(fit.coef * [1, *units], expected.coef, rtol=1e-11)


def test_a_polynomial_through_a_point():
    x = np.linspace(1, 3, 30)
    fit = lsq.polyfit(x, np.exp(x), 3, constraints=([1, 2, 4, 8], 7))
    peer = lsq.polyfit(x - 2, np.exp(x) - 7, 3, intercept=False)
    assert_allclose(fit.interval(x), np.add(peer.interval(x - 2), 7), rtol=1e-12)
    assert_allclose(fit(2), 7, rtol=1e-14)


def test_a_polynomial_far_from_zero_keeps_its_digits():
    t = 1.8e9 + np.arange(60.0)
    y = np.sin(np.arange(60) / 15)
    fit = lsq.polyfit(t, y, 3, bounds={"x^3": (None, 0)})
    lower = lsq.polyfit(t, y, 2)
    assert lsq.polyfit(t, y, 3).coef[3] > 0 == fit.coef[3]
    assert_allclose(fit.interval(t), lower.interval(t), atol=1e-13)
    assert_allclose(fit.coef[:3], lower.coef, rtol=1e-11)


def test_a_bounded_surface():
    x, y = np.linspace(0, 1, 9), np.linspace(2, 3, 7)
    z = 1 - x + 2 * y[:, None] + np.sin(5 * x * y[:, None]) / 9
    fit = lsq.polyfit2d(x, y, z, 1, bounds={"x": (0, None)})
    expected = lsq.fit(np.repeat(y, 9), z.ravel())
    assert_allclose(fit.coef, np.insert(expected.coef, 1, 0), rtol=1e-12)


@pytest.mark.parametrize(
    "bounds",
    [
        (None, pd.Series({"b": 5.0, "a": -2.0})),
        (None, {"a": -2}),
        {"a": (None, -2)},
        (None, pd.Series({"b": 5.0, "a": -2.0, "intercept": 9}).to_xarray()),
        (None, pd.Series([INF, -2, INF])),
        (None, np.ma.masked_array([-9, -2, -9], [True, False, True])),
    ],
)
def test_bounds_by_name(bounds):
    X, y, _ = sample(30, 2)
    expected = lsq.fit(X, y, bounds=(None, [None, -2, None]))
    assert expected.coef[1] == -2
    assert_allclose(
        lsq.fit(pd.DataFrame(X, columns=["a", "b"]), y, bounds=bounds).coef, expected.coef
    )


@pytest.mark.parametrize(
    "C",
    [
        {"b": 2, "a": 1},
        [{"a": 1, "b": 2}],
        pd.Series({"b": 2, "a": 1}),
        pd.DataFrame({"b": [2], "a": [1]}),
        pl.DataFrame({"b": [2], "a": [1]}),
        [[0, 1, 2], [0, 1, 2]],
    ],
)
def test_constraints_by_name(C):
    X, y, _ = sample(30, 2)
    fit = lsq.fit(pd.DataFrame(X, columns=["a", "b"]), y, constraints=(C, 1))
    assert_allclose(fit.coef, lsq.fit(X, y, constraints=([0, 1, 2], 1)).coef)
    assert fit.dof == 28


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": ([[0, 1], [0, 2]], [1, 3])}, "inconsistent: no coefficients meet row"),
        ({"constraints": ([0, 0], 1)}, "inconsistent"),
        ({"constraints": ([1, 1], 3), "bounds": (0, 1)}, "inconsistent with the bounds"),
        ({"constraints": ([1, 1, 1], 1)}, "each of the 2 coefficients, intercept first"),
        ({"constraints": ([1, 1], [1, 2])}, "C has 1 rows"),
        ({"constraints": ([1, np.nan], 1)}, "finite"),
        ({"constraints": ({"slope": 1}, 1)}, "'slope', and the coefficients are intercept, x"),
        ({"constraints": [1, 1, 1]}, "a pair"),
        ({"bounds": {"slope": (0, 1)}}, "'slope'"),
        ({"bounds": {"x": 0}}, "the bounds of x must be a pair"),
    ],
)
def test_bad_limits(options, message):
    with pytest.raises(ValueError, match=message):
        lsq.fit([1, 2, 3], [1, 2, 4], **options)
