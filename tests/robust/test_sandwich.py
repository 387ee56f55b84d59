"""cov="hc1" and "hc3"."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

each_kind = pytest.mark.parametrize("cov", ["hc1", "hc3"])


def sample(n, p):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, p))
    return X, X.sum(axis=1) + rng.normal(size=n) * np.exp(X[:, 0]), rng.uniform(0.2, 3, n)


@each_kind
@pytest.mark.parametrize(("n", "p"), [(9, 1), (333, 8), (30_000, 11)])
@pytest.mark.parametrize("given", [None, "weights", "sigma"])
def test_matches_statsmodels(cov, n, p, given, kernel_set):
    X, y, w = sample(n, p)
    options = {None: {}, "weights": {"weights": w}, "sigma": {"sigma": w**-0.5}}[given]
    fit, classic = lsq.fit(X, y, cov=cov, **options), lsq.fit(X, y, **options)
    design = sm.add_constant(X)
    peer = sm.WLS(y, design, w if given else 1).fit(cov_type=cov, use_t=given != "sigma")
    assert_allclose(fit.cov, peer.cov_params(), rtol=1e-9, atol=1e-15)
    assert_allclose(fit.conf_int(), peer.conf_int(), rtol=1e-9)
    assert_allclose(np.transpose(fit.interval(X[:4])), peer.get_prediction(design[:4]).conf_int())
    assert_array_equal(fit.coef, classic.coef)
    assert pickle.loads(pickle.dumps(fit)).cond == classic.cond


@each_kind
def test_offsets_cost_no_digits(cov):
    k, y = np.arange(30), sample(30, 1)[1]
    peer = sm.OLS(y, np.vander(k - 15, 3)).fit(cov_type=cov)
    assert_allclose(lsq.polyfit(1.8e9 + k, y, 2, cov=cov).stderr[2], peer.bse[0], rtol=1e-11)


@each_kind
def test_surface(cov):
    z, x, y = np.random.default_rng(0).normal(size=(33, 40)), np.arange(40), np.arange(33)
    fit, (v, u) = lsq.polyfit2d(x, y, z, 2, cov=cov), np.indices(z.shape).reshape(2, -1)
    design = np.column_stack([u**i * v**j for i, j in fit.powers])
    assert_allclose(fit.stderr, sm.OLS(z.ravel(), design).fit(cov_type=cov).bse, rtol=1e-9)


@pytest.mark.parametrize("norm", [sm.robust.norms.HuberT(), sm.robust.norms.TukeyBiweight()])
def test_a_robust_fits_sandwich(norm):
    X, y, _ = sample(500, 2)
    fit = lsq.fit(X, y, loss=type(norm).__name__[:5].lower(), cov="hc1")
    design, u = sm.add_constant(X), fit.residuals(X, y) / fit.scale
    bread = np.linalg.inv(design.T * norm.psi_deriv(u) @ design)
    expected = bread @ (design.T * norm.psi(u) ** 2 @ design) @ bread * fit.scale**2 * 500 / 497
    assert_allclose(fit.cov, expected, rtol=1e-7)


def test_hc3_cannot_tell_the_error_of_a_term_that_rests_on_one_row():
    X, y, _ = sample(40, 1)
    fit = lsq.fit(np.column_stack([X, np.arange(40) == 0]), y, cov="hc3")
    assert_allclose(fit.stderr, [*lsq.fit(X[1:], y[1:], cov="hc3").stderr, np.nan])


@each_kind
def test_degenerate_fits(cov):
    assert np.isnan(lsq.fit([0, 1], [1, 3], cov=cov).stderr).all()
    assert np.isnan(lsq.fit([0, 1], [1, 3], cov=cov, sigma=1).stderr).all()
    assert lsq.fit([0, 1, 2, 3], [1, 3, 5, 7], cov=cov).stderr.max() < 1e-15
    X, y, _ = sample(50, 2)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.fit(X[:, [0, 1, 1]], y, cov=cov)
    assert_allclose(fit.stderr, [*lsq.fit(X, y, cov=cov).stderr[:2], np.nan, np.nan])


def test_unknown_kind():
    with pytest.raises(ValueError, match="cov must be"):
        lsq.fit([0, 1, 2], [1, 3, 4], cov="HC9")
