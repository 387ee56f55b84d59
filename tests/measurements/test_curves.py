"""Errors in x and correlated noise, for curves."""

import pickle
import tracemalloc

import numpy as np
import odrpack
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import lsqcore as lsq

N, TRUTH, START = 60, np.array([3, 1.2, 0.5]), [2, 1, 0.2]
k, t = np.arange(N), np.linspace(0, 4, N)
rng = np.random.default_rng(0)


def decay(x, a, rate, c):
    return a * np.exp(-rate * x) + c


def slopes(x, a, rate, c):
    return np.c_[np.exp(-rate * x), -a * x * np.exp(-rate * x), np.ones(len(x))]


dx, dy = rng.uniform(0.02, 0.06, (2, N))
x, y = t + dx * rng.normal(size=N), decay(t, *TRUTH) + dy * rng.normal(size=N)
COV = 0.7 ** np.abs(k - k[:, None]) * np.outer(dy, dy)
ERRORS = {"sigma": dy, "sigma_x": dx}
KINDS = pytest.mark.parametrize("errors", [ERRORS, {"noise_cov": COV}], ids=["x", "cov"])
WAYS = pytest.mark.parametrize(
    "way", [{}, {"trace": False}, {"jac": slopes}], ids=["traced", "called", "jac"]
)


def by_odrpack(model, x, y, start, sigma, sigma_x):
    strict = {"sstol": 1e-15, "partol": 1e-15, "diff_scheme": "central", "maxit": 500}
    weights = {"weight_x": sigma_x**-2.0, "weight_y": sigma**-2.0}
    return odrpack.odr_fit(lambda x, b: model(x, *b), x, y, np.array(start), **weights, **strict)


def agree(fit, peer):
    assert_allclose(fit.coef, peer.beta, 1e-6)
    assert_allclose(fit.cov, peer.cov_beta, 1e-4)
    assert_allclose(fit.chi2, peer.sum_square, 1e-9)


def same(fit, other, tolerance=1e-6):
    for name in "coef", "stderr", "rss", "r2", "nobs":
        assert_allclose(getattr(fit, name), getattr(other, name), tolerance)


def of_rows(errors, rows):
    return {name: v[rows][:, rows] if v.ndim > 1 else v[rows] for name, v in errors.items()}


@pytest.mark.parametrize("trace", [True, False])
def test_pearson_and_york(trace):
    x = np.array([0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4])
    y = np.array([5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5])
    dx = np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5
    dy = np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5
    fit = lsq.fit_curve(lambda x, a, b: a + b * x, x, y, sigma=dy, sigma_x=dx, trace=trace)
    assert_allclose(fit.coef, [5.47991022, -0.48053341], atol=2e-8)
    assert_allclose([*fit.stderr, fit.reduced_chi2], [0.29497, 0.057985, 1.4833], 1e-4)


@WAYS
def test_a_decay_agrees_with_odrpack(way):
    fit = lsq.fit_curve(decay, x, y, START, **ERRORS, **way)
    agree(fit, by_odrpack(decay, x, y, TRUTH, dy, dx))
    assert fit.traced == (not way)


def test_a_peak_finds_its_own_start():
    model = lsq.models.gaussian
    z = model(t, 5, 2, 0.4, 1) + dy * np.random.default_rng(1).normal(size=N)
    fit = lsq.fit_curve(model, x, z, **ERRORS)
    agree(fit, by_odrpack(model, x, z, fit.coef * 1.001, dy, dx))


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("other_error", [0, 0.05])
def test_two_predictors(trace, other_error):
    def model(at, a, rate, b):
        return a * np.exp(-rate * at[1]) + b * np.sin(at[0])

    at, z = np.array([np.cos(k), x]), y + np.sin(np.cos(k))
    fit = lsq.fit_curve(
        model, tuple(at), z, START, sigma=dy, sigma_x=(other_error, dx), trace=trace
    )
    errors = np.array([np.full(N, other_error or 1e-7), dx])
    agree(fit, by_odrpack(model, at, z, fit.coef * 1.01, dy, errors))


def test_zero_errors_give_the_ordinary_fit():
    ordinary = lsq.fit_curve(decay, x, y, START, sigma=dy)
    assert_array_equal(lsq.fit_curve(decay, x, y, START, sigma=dy, sigma_x=0).cov, ordinary.cov)
    same(lsq.fit_curve(decay, x, y, START, sigma=dy, sigma_x=1e-12 * (k % 2)), ordinary)


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("sigma", [1e-7, 1e-30])
def test_an_exact_y_gives_the_fit_of_x_on_y(sigma, trace):
    z = 3 * np.exp(-1.2 * t)
    inverse = lsq.fit_curve(lambda z, a, rate: np.log(a / z) / rate, z, x, [3, 1], sigma=dx)
    fit = lsq.fit_curve(decay, x, z, START, fixed={"c": 0}, sigma=sigma, sigma_x=dx, trace=trace)
    assert_allclose([fit.coef[:2], fit.stderr[:2]], [inverse.coef, inverse.stderr], 1e-5)


def test_a_model_that_mixes_the_points_is_refused():
    for model in lambda x, a, b: a + b * (x - x.mean()), lambda x, a, b: a + b * (x - x[0]):
        with pytest.raises(ValueError, match="that point's x alone"):
            lsq.fit_curve(model, x, y, **ERRORS)
    with pytest.raises(ValueError, match="needs sigma"):
        lsq.fit_curve(decay, x, y, sigma_x=dx)
    with pytest.raises(ValueError, match="one real value"):
        lsq.fit_curve(decay, x, y + 1j, **ERRORS)


@WAYS
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_correlated_noise_agrees_with_scipy(way, hold):
    strict = {"jac": slopes, "xtol": 1e-14, "ftol": 1e-14}
    coef, cov = optimize.curve_fit(decay, t, y, START, COV, True, **strict)
    fit = lsq.fit_curve(decay, t, y, START, noise_cov=hold(COV), **way)
    assert_allclose(fit.coef, coef, 1e-7)
    assert_allclose(fit.cov, cov, 1e-6)
    assert_allclose(lsq.optimize.curve_fit(decay, t, y, START, COV, True)[1], cov, 1e-5)


@pytest.mark.parametrize("nugget", [1e-2, 1e-6, 1e-11])
def test_a_straight_curve_is_the_linear_fit(nugget):
    smooth = np.exp(-((t - t[:, None]) ** 2)) + nugget * np.eye(N)
    z = 1e3 + t + np.linalg.cholesky(smooth) @ np.random.default_rng(0).normal(size=N)
    fit = lsq.fit_curve(lambda x, a, b: a + b * x, t, z, noise_cov=smooth)
    line = lsq.fit(t, z, noise_cov=smooth)
    same(fit, line)
    assert_allclose(fit.loglik, line.loglik, 1e-6)


def test_a_matrix_that_is_no_covariance():
    for matrix, message in (np.tril(COV), "symmetric"), (np.ones((N, N)), "positive definite"):
        with pytest.raises(ValueError, match=f"noise_cov must be {message}"):
            lsq.fit_curve(decay, t, y, START, noise_cov=matrix)
        with pytest.raises(ValueError, match=f"`sigma` must be {message}"):
            lsq.optimize.curve_fit(decay, t, y, START, matrix)


def test_each_part_of_a_complex_curve_has_the_matrix():
    z = y + 1j * (2 * t + dy * np.sin(k**2))
    fit = lsq.fit_curve(lambda x, a, r, c, b: decay(x, a, r, c) + 1j * b * x, t, z, noise_cov=COV)
    real = lsq.fit_curve(decay, t, y, START, noise_cov=COV)
    imag = lsq.fit(t, z.imag, intercept=False, noise_cov=COV)
    assert_allclose(
        [*fit.stderr, fit.chi2], [*real.stderr, *imag.stderr, real.chi2 + imag.chi2], 1e-6
    )


@KINDS
@WAYS
def test_gaps(errors, way):
    kept, gapped = (k % 7 > 0) & (k != 3), np.where(k % 7 > 0, y, np.nan)
    alone = lsq.fit_curve(decay, x[kept], y[kept], START, **of_rows(errors, kept))
    at = np.where(k == 3, np.nan, x)
    same(lsq.fit_curve(decay, at, gapped, START, missing="drop", **errors, **way), alone)
    with pytest.raises(ValueError, match="row 0"):
        lsq.fit_curve(decay, x, gapped, START, **errors, **way)


@KINDS
@WAYS
def test_bounds_and_fixed_parameters(errors, way):
    held = lsq.fit_curve(lambda x, a, rate: decay(x, a, rate, 0.4), x, y, START[:2], **errors)
    for options in {"bounds": {"c": (0, 0.4)}}, {"fixed": {"c": 0.4}}:
        fit = lsq.fit_curve(decay, x, y, START, **errors, **options, **way)
        assert_allclose([fit.coef[:2], fit.stderr[:2]], [held.coef, held.stderr], 1e-6)


@KINDS
@pytest.mark.parametrize("trace", [True, False])
def test_a_redundant_parameter_is_named(errors, trace):
    def model(x, a, rate, c, b):
        return decay(x, a * b, rate, c)

    with pytest.warns(lsq.RankWarning, match="a, b"):
        lsq.fit_curve(model, x, y, [*START, 1], trace=trace, **errors)


@KINDS
@pytest.mark.parametrize("trace", [True, False])
def test_many_curves(errors, trace):
    Y = np.asfortranarray(y[:, None, None] + 0.03 * rng.normal(size=(N, 2, 3)))
    Y[5, 0, 1] = Y[:, 1, 0] = np.nan
    fits = lsq.fit_curve(decay, x, Y, START, missing="drop", trace=trace, **errors)
    assert fits.status[1, 0] == lsq.Status.TOO_FEW_ROWS
    for i, j in (0, 1), (1, 2):
        same(fits[i, j], lsq.fit_curve(decay, x, Y[:, i, j], START, missing="drop", **errors))


@pytest.mark.parametrize("trace", [True, False])
def test_curves_with_their_own_x_and_errors(trace):
    X, DX = x + 0.02 * rng.normal(size=(2, 3, N)), dx * rng.uniform(1, 2, (2, 3, N))
    Y, DX[0, 2, 7] = y + 0.02 * rng.normal(size=X.shape), np.nan
    options = {"sigma": dy, "missing": "drop", "trace": trace}
    fits = lsq.fit_curve(decay, X.T, Y.T, START, sigma_x=DX.T, **options)
    for i, j in (0, 2), (1, 1):
        same(fits[j, i], lsq.fit_curve(decay, X[i, j], Y[i, j], START, sigma_x=DX[i, j], **options))


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize(
    "errors", [ERRORS, ERRORS | {"loss": "huber"}, {"noise_cov": COV}], ids=["x", "huber", "cov"]
)
def test_a_shared_rate_is_the_joint_fit(errors, trace):
    def joint(at, a, rate, c, a2, c2):
        return decay(at[0], a + (a2 - a) * at[1], rate, c + (c2 - c) * at[1])

    Y = np.c_[y, y / 2 + dy * np.sin(k**2)]
    fits = lsq.fit_curve(decay, x, Y, START, shared=["rate"], trace=trace, **errors)
    twice = errors | {"sigma": np.tile(dy, 2), "sigma_x": (np.tile(dx, 2), 0)}
    twice = twice if "sigma" in errors else {"noise_cov": np.kron(np.eye(2), COV)}
    one = lsq.fit_curve(joint, (np.tile(x, 2), np.repeat([0, 1], N)), Y.T.ravel(), **twice)
    order = [[0, 1, 2], [3, 1, 4]]
    assert_allclose([fits.coef, fits.stderr], [one.coef[order], one.stderr[order]], 2e-5)


@pytest.mark.parametrize("trace", [True, False])
def test_tukey_sets_outliers_aside(trace):
    z = y - 4 * (k % 8 == 4)
    fit = lsq.fit_curve(decay, x, z, START, loss="tukey", trace=trace, **ERRORS)
    assert_array_equal(fit.weights == 0, k % 8 == 4)
    assert (np.abs(fit.coef - TRUTH) < 3 * fit.stderr).all()


@KINDS
def test_the_summary_and_a_pickle_know_the_errors(errors):
    fit = pickle.loads(pickle.dumps(lsq.fit_curve(decay, x, y, START, **errors)))
    assert f"{[*errors][-1]}, and are not rescaled" in fit.summary()


def test_memory_is_linear():
    x = np.linspace(0, 4, 200_000)
    y = decay(x, *TRUTH) + np.sin(1e6 * x) / 100
    tracemalloc.start()
    lsq.fit_curve(decay, x, y, START, sigma=0.01, sigma_x=0.01)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * x.nbytes


def share_covered(fits):
    ends = fits.conf_int()
    return ((ends[..., 0] < TRUTH) & (ends[..., 1] > TRUTH)).mean(0)


def test_the_intervals_cover_the_truth():
    noise, exact = np.random.default_rng(3).normal(size=(2, N, 2000)), decay(t, *TRUTH)[:, None]
    X, Y = t[:, None] + dx[:, None] * noise[0], exact + dy[:, None] * noise[1]
    assert_allclose(share_covered(lsq.fit_curve(decay, X, Y, START, **ERRORS)), 0.95, atol=0.015)
    assert share_covered(lsq.fit_curve(decay, X, Y, START, sigma=dy)).min() < 0.8
    Y = exact + np.linalg.cholesky(COV) @ noise[0, :, :500]
    assert_allclose(
        share_covered(lsq.fit_curve(decay, t, Y, START, noise_cov=COV)), 0.95, atol=0.03
    )
