"""loss="huber" and "tukey"."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import lsqcore as lsq
from lsqcore.basis import BSpline

NORMS = {"huber": sm.robust.norms.HuberT(), "tukey": sm.robust.norms.TukeyBiweight()}
each_loss = pytest.mark.parametrize("loss", NORMS)


def sample(n, p, seed=0, share=0.1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 3 + X @ rng.normal(size=p) + rng.normal(size=n) + 20 * (rng.random(n) < share)


def rlm(design, y, loss):
    return sm.RLM(y, design, NORMS[loss]).fit(conv="coefs", tol=1e-10, maxiter=200)


def cov_of(peer):
    """RLM's. For Tukey's loss, rows count in X'X by their weights."""
    if isinstance(peer.model.M, sm.robust.norms.HuberT):
        return np.asarray(peer.bcov_scaled)
    A, w = peer.model.exog, np.asarray(peer.weights)
    variance = np.asarray(peer.bcov_scaled)[0, 0] / np.asarray(peer.normalized_cov_params)[0, 0]
    inverse = np.linalg.pinv(A * np.sqrt(w / w.mean())[:, None])
    return variance * inverse @ inverse.T


def stderr_of(peer):
    return np.sqrt(np.diag(cov_of(peer)))


@each_loss
@pytest.mark.parametrize(("n", "p"), [(25, 1), (301, 4), (20_000, 7)])
def test_matches_statsmodels(loss, n, p, kernel_set):
    X, y = sample(n, p)
    fit, peer = lsq.fit(X, y, loss=loss), rlm(sm.add_constant(X), y, loss)
    assert_allclose(fit.coef, peer.params, atol=1e-8)
    assert_allclose(fit.cov, cov_of(peer), rtol=1e-7, atol=1e-14)
    assert_allclose(fit.weights, peer.weights, atol=1e-7)
    assert_allclose([fit.scale, fit.rss], [peer.scale, np.sum(peer.resid**2)], rtol=1e-8)
    assert_allclose(fit(X), peer.fittedvalues, atol=1e-7)
    assert (fit.nobs, fit.dof, fit.converged) == (n, n - p - 1, True)
    assert len(fit.history) == fit.n_iter


@each_loss
def test_bike_rentals(loss, reference_data):
    bikes = pd.read_csv(reference_data / "bike_sharing_hour.csv")
    X = bikes[["temp", "atemp", "hum", "windspeed", "hr", "holiday"]]
    fit, peer = lsq.fit(X, bikes.cnt, loss=loss), rlm(sm.add_constant(X), bikes.cnt, loss)
    assert_allclose(fit.coef, peer.params, rtol=1e-7)
    assert_allclose(fit.stderr, stderr_of(peer), rtol=1e-7)


@each_loss
@given(st.integers(0, 10**6), st.integers(8, 60), st.integers(1, 3))
def test_the_result_is_a_fixed_point(loss, seed, n, p):
    X, y = sample(n, p, seed, 0.2)
    fit = lsq.fit(X, y, loss=loss)
    assert_allclose(lsq.fit(X, y, weights=fit.weights).coef, fit.coef, atol=1e-7)
    assert_allclose(fit.scale, sm.robust.mad(fit.residuals(X, y), center=0), 1e-7, 1e-12)


@each_loss
def test_an_offset_causes_no_false_convergence(loss):
    k = np.arange(40)
    y = 3 + k / 2 + ((7 * k % 11) - 5) / 80
    slope = rlm(sm.add_constant(k), y, loss).params[1]
    assert_allclose(lsq.fit(1.8e9 + k, y, loss=loss).coef[1], slope, rtol=1e-10)
    assert_allclose(lsq.polyfit(k, 1.8e9 + y, 1, loss=loss).coef[1], slope, rtol=1e-7)


@each_loss
@pytest.mark.parametrize("outlier", [100, 9.97e36, -1e200])
@pytest.mark.parametrize("line", [(1, 2), (0.1, 1 / 3), (7, 0), (0, 0)])
def test_exact_data_with_an_outlier(loss, outlier, line):
    x = np.arange(20.0)
    y = line[0] + line[1] * x
    y[13] = outlier
    fit = lsq.fit(x, y, loss=loss)
    assert_allclose(fit.coef, line, atol=1e-13 if any(line) else 1e-30 * abs(outlier))
    assert fit.weights[13] < 1e-14
    assert np.delete(fit.weights, 13).min() > 0.9


@each_loss
def test_exact_data_alone(loss):
    for y in np.zeros(9), np.full(9, 0.1), np.arange(9) ** 2 / 7:
        assert_allclose(lsq.polyfit(range(9), y, 2, loss=loss)(range(9)), y, atol=1e-14)
    assert_allclose(lsq.fit([0, 1], [1, 3], loss=loss).coef, [1, 2])


@each_loss
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units(loss, unit):
    X, y = sample(200, 2)
    expected, fit = lsq.fit(X, y, loss=loss), lsq.fit(X, y * unit, loss=loss, weights=unit)
    assert_allclose(fit.coef / unit, expected.coef, rtol=1e-8)
    assert_allclose(fit.stderr / unit, expected.stderr, rtol=1e-8)


@each_loss
def test_weights_and_sigma_standardise_the_residuals(loss):
    X, y = sample(400, 2)
    sigma = np.random.default_rng(1).uniform(0.5, 3, 400)
    peer = rlm(sm.add_constant(X) / sigma[:, None], y / sigma, loss)
    weighted = lsq.fit(X, y, loss=loss, weights=sigma**-2)
    known = lsq.fit(X, y, loss=loss, sigma=sigma)
    assert_allclose([weighted.coef, known.coef], [peer.params] * 2, rtol=1e-8)
    assert_allclose(weighted.stderr, stderr_of(peer), rtol=1e-7)
    assert_allclose(known.stderr, stderr_of(peer) / peer.scale, rtol=1e-7)


@each_loss
@pytest.mark.parametrize("cov", ["classic", "hc1", "hc3"])
def test_unusable_rows_play_no_part(loss, cov):
    X, y = sample(900, 2)
    expected = lsq.fit(X[3:], y[3:], loss=loss, cov=cov)
    X[0, 0], y[1], y[2] = np.inf, np.nan, np.inf
    weights = np.arange(900) != 2
    fit = lsq.fit(np.ma.masked_invalid(X), y, loss=loss, cov=cov, weights=weights, missing="drop")
    assert_allclose([fit.coef, fit.stderr], [expected.coef, expected.stderr], rtol=1e-8)
    assert_allclose(fit.weights, np.append([0, 0, 0], expected.weights), atol=1e-8)
    assert fit.nobs == 897


@each_loss
@pytest.mark.parametrize("order", "CF")
def test_stars_on_a_background(loss, order):
    rng = np.random.default_rng(2)
    x, y = np.arange(70) + 5000, np.arange(45)
    image = np.add.outer(y**2 / 99, x / 9) + rng.normal(size=(45, 70))
    image[rng.random(image.shape) < 0.05] += 500
    mask = np.asarray(rng.random(image.shape) < 0.1, order=order)
    fit = lsq.polyfit2d(
        x, y, np.ma.masked_array(np.asarray(image, order=order), mask), 2, loss=loss
    )
    v, u = np.nonzero(~mask)
    peer = rlm(np.column_stack([u**i * v**j for i, j in fit.powers]) * 1.0, image[~mask], loss)
    assert_allclose(fit(x[u], y[v]), peer.fittedvalues, atol=1e-7)
    assert_allclose(fit.weights[~mask], peer.weights, atol=1e-7)
    assert_allclose(fit.stderr[-3:], stderr_of(peer)[-3:], rtol=1e-7)
    assert not fit.weights[mask].any()


@each_loss
def test_with_a_basis_and_without_an_intercept(loss):
    X, y = sample(500, 1)
    fit = lsq.fit(X, y, loss=loss, basis=BSpline(4), intercept=False)
    assert_allclose(fit.coef, rlm(fit.basis.transform(X), y, loss).params, atol=1e-7)


@each_loss
def test_collinear_columns_warn_once(loss):
    X, y = sample(200, 2)
    with pytest.warns(lsq.RankWarning) as caught:
        fit = lsq.fit(X[:, [0, 1, 1]], y, loss=loss)
    expected = lsq.fit(X, y, loss=loss)
    assert len(caught) == 1
    assert_allclose(fit.coef, expected.coef[[0, 1, 2, 2]] / [1, 1, 2, 2], rtol=1e-8)
    assert_allclose(fit.stderr, [*expected.stderr[:2], np.nan, np.nan], rtol=1e-7)


def test_threads_do_not_change_the_bits():
    X, y = sample(60_000, 5)
    with threadpool_limits(1, "openmp"):
        alone = lsq.fit(X, y, loss="tukey", cov="hc3")
    together = lsq.fit(X, y, loss="tukey", cov="hc3")
    assert_array_equal([alone.coef, alone.stderr], [together.coef, together.stderr])


def test_the_fit_as_a_result():
    X, y = sample(2000, 1)
    fit = pickle.loads(pickle.dumps(lsq.fit(X, y, loss="tukey")))
    low, high = fit.interval(0.0, kind="prediction")
    assert 3.5 < high - low < 4.6  # for noise of 1, whatever the outliers are
    assert not hasattr(fit, "aic")
    assert not fit.weights.flags.writeable
    assert "robust scale" in fit.summary()


def test_errors():
    X, y = sample(20, 1)
    with pytest.raises(ValueError, match="loss must be"):
        lsq.polyfit(X, y, 1, loss="l1")
    y[3] = np.nan
    with pytest.raises(ValueError, match=r"y is missing.* row 3"):
        lsq.fit(X, y, loss="huber")


def test_a_group_that_tukey_drops_whole_is_named():
    X, y = sample(100, 1, share=0)
    y[:2] += [-90, 90]
    with pytest.warns(lsq.RankWarning, match="determine x1 all look like outliers"):
        fit = lsq.fit(np.column_stack([X, np.arange(100) < 2]), y, loss="tukey")
    assert np.isnan(fit.stderr).tolist() == [False, False, True]


@pytest.mark.parametrize("seed", [35, 275, 647, 790, 1030, 1326])
def test_a_scale_that_collapses_slowly_still_settles(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([5, 8, 12, 20, 50, 200]), rng.integers(1, 5)
    X = rng.standard_t(rng.choice([1.5, 30]), (n, p))
    y = X.sum(axis=1) + rng.normal(size=n)
    y += (rng.random(n) < rng.choice([0, 0.1, 0.3, 0.45])) * rng.choice([5, 30, 1e4])
    X, y = (np.round(X), np.round(y)) if seed % 5 == 0 else (X, y)
    fit = lsq.fit(X, y, loss="huber")
    assert_allclose(lsq.fit(X, y, weights=fit.weights).coef, fit.coef, atol=1e-7)
