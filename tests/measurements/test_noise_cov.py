"""Generalised least squares."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from astropy import units as u
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lsqcore as lsq

N = 60
k = np.arange(N)
rng = np.random.default_rng(0)
x = rng.uniform(0, 3, N)
y = 1 + 2 * x + rng.normal(size=N)
A = np.c_[np.ones(N), x]
_scattered = sparse.random_array((N, N), density=0.03, rng=rng)
_sizes = rng.uniform(0.1, 10, N)
DENSE = 0.8 ** np.abs(k - k[:, None]) * np.outer(_sizes, _sizes)
MATRICES = {
    "dense": DENSE,
    "dense band": np.eye(N) + 0.4 * (np.abs(k - k[:, None]) == 1),
    "sparse band": sparse.diags_array([0.4, 1, 0.4], offsets=[-1, 0, 1], shape=(N, N)),
    "sparse": sparse.coo_matrix(_scattered @ _scattered.T + sparse.eye_array(N)),
    "integers": 3 * np.eye(N, dtype=int) + 1,
}


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def textbook(A, y, C):
    cov = np.linalg.inv(A.T @ np.linalg.solve(C, A))
    coef = cov @ A.T @ np.linalg.solve(C, y)
    return coef, cov, (y - A @ coef) @ np.linalg.solve(C, y - A @ coef)


def check(fit, A, y, C):
    coef, cov, chi2 = textbook(A, y, C)
    assert_allclose(fit.coef, coef, 1e-9)
    assert_allclose(fit.cov, cov, 1e-9)
    assert_allclose([fit.chi2, fit.nobs], [chi2, len(y)], 1e-9)
    assert_allclose(fit.r2, 1 - chi2 / textbook(A[:, :1], y, C)[2], 1e-9)
    assert_allclose(fit.loglik, -(chi2 + np.linalg.slogdet(2 * np.pi * C)[1]) / 2, 1e-9)


def test_exact_values_for_a_random_walk():
    """Its steps are independent, so only the two ends count."""
    t, walk = np.arange(1, 9), np.array([3, 4, 7, 6, 9, 13, 12, 16])
    fit = lsq.fit(t, walk, noise_cov=np.minimum(t, t[:, None]))
    assert_allclose(fit.coef, [3 - Fraction(13, 7) + 0.0, 13 / 7], 1e-14)
    assert_allclose(fit.cov, [[8 / 7, -1 / 7], [-1 / 7, 1 / 7]], 1e-14)


@pytest.mark.parametrize("kind", MATRICES)
def test_each_kind_of_matrix(kind):
    C = MATRICES[kind]
    before = dense(C).copy()
    check(lsq.fit(x, y, noise_cov=C), A, y, before)
    kept = k % 7 > 0
    gapped = lsq.polyfit(x, np.where(kept, y, np.nan), 1, noise_cov=C, missing="drop")
    check(gapped, A[kept], y[kept], before[np.ix_(kept, kept)])
    assert_array_equal(dense(C), before)


@pytest.mark.parametrize("n", [129, 1203])
def test_a_matrix_of_many_blocks(n):
    t = np.linspace(0, 3, n)
    C, z = np.eye(n) + np.exp(-np.abs(t - t[:, None])), np.sin(t**3)
    check(lsq.fit(t, z, noise_cov=C), np.c_[np.ones(n), t], z, C)


def test_a_diagonal_is_sigma_at_any_scale():
    for scale in 1e-120, 1, 1e120:
        fit = lsq.polyfit(x + 2000, y * scale, 3, noise_cov=np.diag((_sizes * scale) ** 2))
        same = lsq.polyfit(x + 2000, y * scale, 3, sigma=_sizes * scale)
        for name in "coef", "stderr", "chi2", "r2", "aic", "rmse":
            assert_allclose(getattr(fit, name), getattr(same, name), 1e-9)


def test_a_gap_in_the_matrix_drops_its_row():
    C, kept = DENSE.copy(), k != 5
    C[5] = C[:, 5] = np.nan
    for given, options in (C, {"missing": "drop"}), (np.ma.masked_invalid(C), {}):
        check(lsq.fit(x, y, noise_cov=given, **options), A[kept], y[kept], C[np.ix_(kept, kept)])
    assert lsq.fit(x, np.ma.masked_where(~kept, y), noise_cov=C).nobs == N - 1
    with pytest.raises(ValueError, match=r"diagonal of noise_cov is missing .* row 5"):
        lsq.fit(x, y, noise_cov=C)


def test_series_with_their_own_gaps():
    Y = y[:, None] + rng.normal(size=(N, 5))
    Y[3, 1] = Y[7:9, 3] = np.nan
    fits = lsq.fit(x, Y, noise_cov=DENSE, missing="drop")
    for i, kept in enumerate(~np.isnan(Y.T)):
        check(fits[i], A[kept], Y[kept, i], DENSE[np.ix_(kept, kept)])


@pytest.mark.parametrize("order", "CF")
def test_an_image_is_in_the_order_of_ravel(order):
    across, down = np.arange(3.0), np.arange(40.0)
    z = np.array(rng.normal(size=(40, 3)), order=order)
    C = 0.7 ** np.abs(np.arange(120) - np.arange(120)[:, None]) + np.diag(np.arange(120))
    terms = np.c_[np.ones(120), np.tile(across, 40), down.repeat(3)]
    check(lsq.polyfit2d(across, down, z, 1, noise_cov=C), terms, z.ravel(), C)


def test_a_stack_may_share_one_matrix():
    for C in DENSE[:20, :20], sparse.csr_array(DENSE[:20, :20]):
        fits = lsq.fit_stack(x.reshape(3, 20, 1), y.reshape(3, 20), noise_cov=C)
        check(fits[2], A[40:], y[40:], dense(C))


def test_collinear_and_wide_columns():
    with pytest.warns(lsq.RankWarning):
        fit = lsq.fit(np.c_[x, x], y, noise_cov=DENSE)
    assert_allclose(fit.coef, textbook(A, y, DENSE)[0][[0, 1, 1]] * [1, 0.5, 0.5])
    X = rng.normal(size=(4, 9))
    with pytest.warns(lsq.RankWarning):
        assert_allclose(lsq.fit(X, y[:4], noise_cov=DENSE[:4, :4]).predict(X), y[:4])


def test_units_labels_and_pickles():
    fit = lsq.fit(x, y * u.V, noise_cov=DENSE * 1e6 * u.mV**2)
    check(pickle.loads(pickle.dumps(fit)), A, y, DENSE)
    assert "the given noise_cov" in fit.summary()
    with pytest.raises(TypeError, match="noise_cov"):
        lsq.fit(x, y * u.V, noise_cov=DENSE * u.V)
    frame = pd.DataFrame(DENSE)
    check(lsq.fit(x, pd.Series(y), noise_cov=frame), A, y, DENSE)
    with pytest.raises(ValueError, match="indexes"):
        lsq.fit(x, pd.Series(y), noise_cov=frame.iloc[::-1, ::-1])
    with pytest.raises(ValueError, match="one order"):
        lsq.fit(x, y, noise_cov=frame.iloc[::-1])


def changed(i, j, value):
    C = np.eye(N)
    C[i, j] = value
    return C


_thin = rng.normal(size=(N, N - 1))


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.eye(N - 1), "a row and a column for each point"),
        (changed(3, 2, 0.5), r"symmetric, but \[\d, \d\]"),
        (changed(50, 2, 0.5), "symmetric"),
        (changed(2, 3, np.nan), r"noise_cov\[2, 3\] is nan"),
        (changed(4, 4, 0), "positive definite, but its diagonal has 0 at row 4"),
        (changed(4, 4, -1), "positive definite"),
        (changed([2, 3], [3, 2], 1.5), "positive definite"),
        (changed([2, 50], [50, 2], 1.5), "positive definite"),
        (changed([2, 50], [50, 2], 1), "positive definite"),
        (np.ones((N, N)), "positive definite"),
        (_thin @ _thin.T, "positive definite"),
        (np.eye(N) - 1 / N, "positive definite"),
    ],
)
def test_a_matrix_that_is_no_covariance(matrix, message, hold):
    with pytest.raises(ValueError, match=message):
        lsq.fit(x, y, noise_cov=hold(matrix))


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": 1},
        {"weights": x},
        {"loss": "huber"},
        {"cov": "hc1"},
        {"absorb": k % 3},
        {"sigma_x": 1},
    ],
)
def test_options_that_take_each_row_on_its_own(options):
    with pytest.raises(ValueError, match=f"noise_cov .*{next(iter(options))}"):
        lsq.fit(x, y, noise_cov=DENSE, **options)


def test_the_intervals_cover_the_truth():
    noise = np.linalg.cholesky(DENSE) @ np.random.default_rng(1).normal(size=(N, 4000))
    ends = lsq.fit(x, (A @ [1, 2])[:, None] + noise, noise_cov=DENSE).conf_int()
    assert_allclose(((ends[..., 0] < [1, 2]) & (ends[..., 1] > [1, 2])).mean(0), 0.95, atol=0.012)
