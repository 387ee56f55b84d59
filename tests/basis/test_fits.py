"""fit with basis=."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

import lsqcore as lsq
from lsqcore.basis import BSpline, Chebyshev, Custom, Fourier, Gaussian, Legendre, Polynomial

BASES = [
    Polynomial(1),
    Polynomial(3),
    Polynomial(2, interaction_only=True),
    Chebyshev(4),
    Legendre(3),
    Fourier(5, 2),
    Gaussian([[1, 1], [2, 3], [4, 2]], 1.5),
    BSpline(5),
    Custom(lambda X: np.log(X[:, 0]), lambda X: X[:, 0] / X[:, 1]),
    Polynomial(2).on(1) + Fourier(3, 2) + BSpline([2, 3], 2).on(0),
]
each_basis = pytest.mark.parametrize("basis", BASES, ids=lambda basis: repr(basis)[:30])


def sample(n):
    rng = np.random.default_rng(n)
    X = rng.uniform(0.5, 5, (n, 2))
    return X, np.sin(X[:, 0]) * X[:, 1] + rng.normal(size=n), rng.uniform(0.5, 2, n)


@each_basis
@pytest.mark.parametrize("n", [60, 5000])
@pytest.mark.parametrize("intercept", [True, False])
def test_matches_statsmodels(basis, n, intercept, kernel_set):
    X, y, w = sample(n)
    fit = lsq.fit(X, y, basis=basis, weights=w, intercept=intercept)
    design = np.column_stack([np.ones(n), fit.basis.transform(X)])[:, 1 - intercept :]
    peer = sm.WLS(y, design, w).fit()
    assert_allclose(fit.coef, peer.params, rtol=1e-8, atol=1e-10)
    assert_allclose(fit.stderr, peer.bse, rtol=1e-9)
    assert len(set(fit.names)) == len(fit.coef)
    # A few rows have another range, so this also shows that the fit keeps its own.
    assert_allclose(fit(X[:3]), peer.fittedvalues[:3], atol=1e-10)
    assert_allclose(np.transpose(fit.interval(X[:3])), peer.get_prediction().conf_int()[:3], 1e-8)
    assert_array_equal(fit.basis.transform(X[:3]), design[:3, int(intercept) :])


@each_basis
def test_unusable_rows_play_no_part(basis):
    X, y, w = sample(3000)
    expected = lsq.fit(X[4:], y[4:], basis=basis, weights=w[4:])
    X[:4], y[1], w[2] = -1e300, np.nan, 0
    X[3, 0] = np.nan
    X = np.ma.masked_array(X)
    X[0, 1] = np.ma.masked
    fit = lsq.fit(X, y, basis=basis, weights=w, missing="drop")
    assert (fit.nobs, fit.basis) == (2996, expected.basis)
    assert_allclose(fit.coef, expected.coef, rtol=1e-9)
    assert fit(X[[0, 3, 5]]).mask.tolist() == [True, False, False]
    assert np.isnan(fit(X[[3, 5]]).data).tolist() == [True, False]


@each_basis
def test_errors_name_the_users_column(basis):
    X, y, _ = sample(50)
    frame = pd.DataFrame(X, columns=["a", "b"])
    fit = lsq.fit(frame, y, basis=basis)
    frame.loc[7, "b"] = np.inf
    for call in lambda: lsq.fit(frame, y, basis=basis), lambda: fit(frame):
        with pytest.raises(ValueError, match=r"column 'b' of X is infinite.* row 7"):
            call()
    with pytest.raises(ValueError, match="no usable rows"):
        lsq.fit(X, y, basis=basis, weights=0)


@each_basis
def test_several_series(basis):
    X, y, w = sample(80)
    fits = lsq.fit(X, np.column_stack([y, w]), basis=basis)
    assert_allclose(fits[1].coef, lsq.fit(X, w, basis=basis).coef, rtol=1e-9, atol=1e-12)
    assert fits(X[:5]).shape == (5, 2)


def test_names():
    X, y, _ = sample(60)
    frame = pd.DataFrame(X, columns=["a", "b"])
    peer = PolynomialFeatures(3).fit(frame).get_feature_names_out()
    assert lsq.fit(frame, y, basis=Polynomial(3)).names[1:] == list(peer[1:])
    basis = Chebyshev(1) + Fourier(24, 1) + Gaussian([2], 1) + Custom(np.log)
    assert lsq.fit(frame.a, y, basis=basis).names == [
        *("intercept", "T1(a)", "sin(2pi a/24)", "cos(2pi a/24)", "gauss(a=2)", "log(a)")
    ]


def test_categories_are_not_raised_to_powers():
    k = np.arange(60)
    frame = pd.DataFrame({"x": k / 7, "g": pd.Categorical(np.array(list("abc"))[k % 3])})
    y = frame.x**2 + 2 * frame.x * (k % 3 == 1) + 5 * (k % 3 == 2)
    fit = lsq.fit(frame, y, basis=Polynomial(2))
    assert fit.names == ["intercept", "x", "g[b]", "g[c]", "x^2", "x g[b]", "x g[c]"]
    assert_allclose(fit.coef, [0, 0, 0, 5, 1, 2, 0], atol=1e-12)
    fit = lsq.fit(frame, y, basis=Legendre(1) + Fourier(3, 1))
    assert fit.names[-3:] == ["cos(2pi x/3)", "g[b]", "g[c]"]
    assert_allclose(fit(frame[["g", "x"]][5:9]), fit(frame)[5:9])


def test_polynomial_is_as_well_conditioned_as_polyfit():
    i, j = np.mgrid[:20, :20].reshape(2, -1)
    X, y = np.column_stack([1.8e9 + i, -1e7 + j]), (i - 5.0) ** 2 * (j - 3) + j**3
    fit = lsq.fit(X, y, basis=Polynomial(3))
    assert fit.cond < 10
    assert_allclose(fit(X), y, atol=1e-10)
    assert_allclose(fit.coef[-4:], [0, 1, 0, 1], atol=1e-13)


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_trend_and_season_on_dates(unit):
    hours = np.arange(500)
    t = (np.datetime64("2027-01-01T00") + hours).astype(f"datetime64[{unit}]")
    y = (hours / 100) ** 3 + 2 * np.cos(2 * np.pi * hours / 24)
    day = Fourier(np.timedelta64(1, "D"), 1)
    for trend in Polynomial(3), Chebyshev(3), BSpline(t[[100, 300]]):
        fit = lsq.fit(t, y, basis=trend + day)
        assert_allclose(fit.coef[-2:], [0, 2], atol=1e-12)
        assert_allclose(fit(t[40:50].astype("datetime64[h]")), y[40:50], atol=1e-12)


def test_the_expansion_is_never_stored():
    X, y, _ = sample(100_000)
    for basis in Polynomial(6), BSpline(12) + Fourier(2, 3):
        lsq.fit(X[:500], y[:500], basis=basis)
        tracemalloc.start()
        lsq.fit(X, y, basis=basis)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100_000 * 27 * 8 / 8


def test_a_fit_opens_in_a_fresh_process():
    X, y, _ = sample(60)
    fit = lsq.fit(X, y, basis=BASES[-1])
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([1.0, 2.0]))"
    run = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(fit), capture_output=True)
    assert float(run.stdout) == fit([1.0, 2.0])


def test_a_settled_spline_refuses_rows_far_outside():
    X, y, _ = sample(60)
    settled = lsq.fit(X, y, basis=BSpline(6)).basis
    assert lsq.fit(X + 0.01, y, basis=settled).basis == settled
    with pytest.raises(ValueError, match="far outside"):
        lsq.fit(X + 9, y, basis=settled)


def test_limits_and_wrong_types():
    with pytest.raises(ValueError, match="past the limit"):
        lsq.fit(np.ones((20_000, 200)), np.ones(20_000), basis=Polynomial(2))
    with pytest.raises(TypeError, match=r"lsqcore\.basis"):
        lsq.fit([1, 2], [1, 2], basis=np.polynomial.Polynomial([1]))


def test_a_flag_among_the_columns_gives_the_least_norm():
    k = np.arange(40)
    X = np.column_stack([k / 8, k % 2])
    y = 1 + X[:, 0] ** 2 + 4 * X[:, 1]
    with pytest.warns(lsq.RankWarning, match=r"x1, x1\^2"):
        fit = lsq.fit(X, y, basis=Polynomial(2))
    assert_allclose(fit.coef, [1, 0, 2, 1, 0, 2], atol=1e-12)
    with pytest.raises(ValueError, match="do not determine"):
        lsq.fit(k % 2, y, basis=Polynomial(2))


def test_bike_rentals(reference_data):
    bikes = pd.read_csv(reference_data / "bike_sharing_hour.csv")
    basis = Polynomial(3).on("temp", "hum") + Fourier(24, 5).on("hr") + BSpline(9).on("instant")
    fit = lsq.fit(bikes[["temp", "hum", "hr", "instant"]], bikes.cnt, basis=basis, cov="hc3")
    design = sm.add_constant(basis.transform(bikes[["temp", "hum", "hr", "instant"]]))
    peer = sm.OLS(bikes.cnt.to_numpy(), design).fit(cov_type="HC3")
    assert_allclose(fit.coef, peer.params, rtol=1e-9)
    assert_allclose(fit.stderr, peer.bse, rtol=1e-9)


@each_basis
def test_series_with_their_own_gaps_equal_their_single_fits(basis):
    X, y, w = sample(90)
    Y, weights = np.column_stack([y, w]), np.ones((90, 2))
    inner = np.flatnonzero((np.abs(X - 2.75) < 1).all(axis=1))
    Y[inner[0], 0], weights[inner[1], 1] = np.nan, 0
    X[inner[2]], Y[inner[2], 0], weights[inner[2], 1] = np.inf, np.nan, 0
    fits = lsq.fit(X, Y, basis=basis, weights=weights, missing="drop")
    for i in range(2):
        single = lsq.fit(X, Y[:, i], basis=basis, weights=weights[:, i], missing="drop")
        assert_allclose([fits[i].coef, fits[i].stderr], [single.coef, single.stderr], 1e-8, 1e-11)
        assert_allclose(fits(X[inner[3:6]])[:, i], single(X[inner[3:6]]), rtol=1e-9)


def test_series_with_different_ranges_need_a_domain():
    x, Y = np.arange(20.0), np.ones((20, 2))
    Y[0, 1] = np.nan
    with pytest.raises(ValueError, match="different ranges"):
        lsq.fit(x, Y, basis=Chebyshev(2), missing="drop")
    for basis in Chebyshev(2, domain=(0, 19)), BSpline([0, 9, 19]):
        assert lsq.fit(x, Y, basis=basis, missing="drop").nobs.tolist() == [20, 19]


@pytest.mark.parametrize("basis", [Polynomial(2), Chebyshev(2) + Fourier(3, 1)], ids=repr)
def test_a_penalty_acts_on_the_users_terms(basis):
    X, y, _ = sample(90)
    expected = lsq.ridge(basis.transform(X), y, 3.0)
    assert_allclose(lsq.ridge(X, y, 3.0, basis=basis).coef, expected.coef, rtol=1e-10)
