"""Linear fits of complex data."""

import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astropy import units as u
from numpy.polynomial.polynomial import polyval
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import lsqcore as lsq

N = 60
k = np.arange(N)
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=(*shape, 2)).view(complex)[..., 0]


X, TRUTH, w = normal(N, 2) + 1j, np.array([1 - 1j, 2j, 0.5]), rng.uniform(0.5, 2, N)
A = np.c_[np.ones(N), X]
y, t = A @ TRUTH + 0.1 * normal(N), np.linspace(0, 3, N)


def check(fit, A, y, w=1.0, is_known=False):
    """Against the textbook's formulas, in complex arithmetic."""
    (n, p), w = A.shape, np.broadcast_to(w, len(y))
    inverse = np.linalg.inv(A.conj().T * w @ A)
    coef = inverse @ A.conj().T * w @ y
    rss, tss = w @ np.abs([y - A @ coef, y - w @ y / w.sum() * (A[:, 0] == 1).all()]).T ** 2
    cov = inverse * (2 if is_known else rss / (n - p))
    assert_allclose(fit.coef, coef, 1e-8)
    assert_allclose(fit.cov, cov, 1e-8, 1e-13)
    assert_allclose(fit.stderr, np.sqrt(cov.diagonal().real), 1e-8)
    assert_allclose([fit.rss, fit.r2, fit.nobs, fit.dof], [rss, 1 - rss / tss, 2 * n, 2 * (n - p)])


def test_exact_values():
    fit = lsq.fit([0, 1, 1j, 2 + 1j], [1 + 2j, 4 + 1j, 2 + 5j, 8 + 3j])
    assert_allclose(fit.coef, [1 + 2j, 3 - 1j], 1e-15)
    assert_allclose([fit(1 + 1j), fit.intercept, fit.params["x"]], [5 + 4j, 1 + 2j, 3 - 1j])


def test_either_side_may_be_real_and_inputs_stay_as_they_were():
    before = X.copy(), y.copy()
    check(lsq.fit(X, y), A, y)
    check(lsq.fit(X, y.real), A, y.real)
    check(lsq.fit(X.real, y), A.real, y)
    check(lsq.fit(sparse.csr_array(X.real), y), A.real, y)
    check(lsq.fit(np.asfortranarray(X), y.tolist(), intercept=False), X, y)
    check(lsq.fit(X.astype("c8"), y), A.astype("c8").astype(complex), y)
    assert_array_equal(X, before[0]), assert_array_equal(y, before[1])


def test_weights_and_known_errors():
    check(lsq.fit(X, y, weights=w), A, y, w)
    check(lsq.fit(X, y, sigma=w**-0.5), A, y, w, is_known=True)
    fit = lsq.fit(t, y, sigma=0.1 + 1j * w)
    assert_allclose(fit.coef, lsq.fit(t, y.real).coef + 1j * lsq.fit(t, y.imag, sigma=w).coef)
    assert_allclose(fit.parts.stderr[1::2], lsq.fit(t, y.imag, sigma=w).stderr)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_correlated_noise(hold):
    C = 0.6 ** np.abs(k - k[:, None])
    white = np.linalg.inv(np.linalg.cholesky(C))
    fit = lsq.fit(X, y, intercept=False, noise_cov=hold(C))
    check(fit, white @ X, white @ y, is_known=True)


def test_a_gap_in_one_part_drops_the_point():
    kept, gapped, inputs = (k != 3) & (k != 8), y.copy(), X.copy()
    gapped[3], inputs[8, 1] = complex(1, np.nan), complex(np.nan, 1)
    check(lsq.fit(inputs, gapped, missing="drop"), A[kept], y[kept])
    masked = np.ma.masked_invalid(inputs), np.ma.masked_invalid(gapped)
    check(fit := lsq.fit(*masked), A[kept], y[kept])
    assert_array_equal(fit.residuals(*masked).mask, ~kept)
    assert_allclose([fit.score(*masked), fit.score(inputs, gapped, missing="drop")], fit.r2)
    assert_array_equal(np.isnan(fit(inputs)), k == 8)
    for data, message in ((X, gapped), "row 3"), ((inputs, y), "row 8"):
        with pytest.raises(ValueError, match=message):
            lsq.fit(*data)


@pytest.mark.parametrize("order", "CF")
def test_many_series(order):
    Y = np.array(y + normal(4, 10, N), order=order).transpose(0, 2, 1)
    Y[1, 5, 2], weights = np.nan, rng.uniform(1, 2, Y.shape)
    fits = lsq.fit(X, Y, axis=1, weights=weights, missing="drop")
    check(fits[1, 2], A[k != 5], Y[1, k != 5, 2], weights[1, k != 5, 2])
    check(lsq.fit(X, Y[3])[7], A, Y[3, :, 7])
    assert_allclose(fits(X)[3, :, 7], A @ fits.coef[3, 7])
    assert_allclose(fits.pvalues[3, 7], fits[3, 7].pvalues)
    assert_allclose(lsq.fit(X, Y[3]).score(X, Y[3]), lsq.fit(X, Y[3]).r2)
    assert "4 x 10 members" in fits.summary()


def test_stacks_and_groups():
    fits = lsq.fit_stack(X.reshape(3, 20, 2), y.reshape(3, 20), weights=w.reshape(3, 20))
    check(fits[2], A[40:], y[40:], w[40:])
    assert_allclose(fits(X.reshape(3, 20, 2))[2], A[40:] @ fits.coef[2])
    check(lsq.fit_stack(X.reshape(3, 20, 2)[:, :9], y.reshape(3, 20)[:, :9])[0], A[:9], y[:9])
    labels = np.array(list("abc"))[k % 3]
    fits = lsq.fit_groups(X, y, labels)
    check(fits.member("b"), A[1::3], y[1::3])
    assert_allclose(fits.residuals(X, y, groups=labels)[1::3], (y - A @ fits.coef[1])[1::3])


def test_windows():
    fits = lsq.fit_rolling(X, y, 9, weights=w)
    assert np.isnan(fits.coef[:8]).all()
    for end in 9, 30, N:
        check(fits[end - 1], A[end - 9 : end], y[end - 9 : end], w[end - 9 : end])
    assert_allclose(fits.residuals(X, y), y - np.sum(A * fits.coef, axis=1))
    assert_allclose(fits[8:].fitted(X[8:]), fits.fitted(X)[8:])
    fits = lsq.fit_rolling(t, np.c_[t, y], None, min_rows=4)
    assert_array_equal(np.isnan(fits.coef[:, 1, 0]), k < 3)
    check(fits[20, 1], np.c_[np.ones(21), t[:21]], y[:21])
    robust = lsq.fit_rolling(X, y, 40, loss="huber")[-1]
    assert_allclose(robust.coef, lsq.fit(X[20:], y[20:], loss="huber").coef, 1e-6)
    with pytest.raises(TypeError, match="X is complex, and must be real"):
        lsq.fit_rolling(X, y, 9, halflife=3)


@pytest.mark.parametrize("x", [t, X[:, 0], 1j * t])
def test_polynomials(x):
    check(fit := lsq.polyfit(x, y, 3), np.vander(x, 4, increasing=True), y)
    assert_allclose(fit(x.reshape(6, 10)), polyval(x, fit.coef).reshape(6, 10))
    check(lsq.polyfit(x, y, [1, 3], intercept=False), np.c_[x, x**3], y)
    assert_allclose(lsq.polyfit(x + 1e5, y, 6)(x + 1e5), lsq.polyfit(x, y, 6)(x), 1e-8)
    with pytest.raises(ValueError, match="do not determine"):
        lsq.polyfit(x[k % 3], y, 3)


@pytest.mark.parametrize("order", "CF")
def test_a_surface(order):
    z, (across, down) = np.array(normal(40, 3), order=order), np.meshgrid(t[:3], t[:40])
    fit = lsq.polyfit2d(t[:3], t[:40], z, 1)
    check(fit, np.c_[np.ones(120), across.ravel(), down.ravel()], z.ravel())
    assert_allclose(fit.residuals(t[:3], t[:40], z), z - fit(across, down))
    z[7, 1] = 50
    assert lsq.polyfit2d(t[:3], t[:40], z, 1, loss="tukey").weights[7, 1].real == 0


def test_bases_categories_and_dates_with_a_complex_y():
    fit = lsq.fit(t, y, basis=lsq.basis.Fourier(4, 2))
    check(fit, terms := np.c_[np.ones(N), lsq.basis.Fourier(4, 2).transform(t)], y)
    assert_allclose(fit(t), terms @ fit.coef)
    frame = pd.DataFrame({"kind": pd.Categorical(k % 2), "t": t})
    check(fit := lsq.fit(frame, y), terms := np.c_[np.ones(N), k % 2, t], y)
    assert_allclose(fit(frame), terms @ fit.coef)
    frame.loc[0, "kind"] = np.nan
    check(lsq.fit(frame, y, missing="drop"), terms[1:], y[1:])
    dates = np.datetime64("2024-05-01", "ns") + k
    assert_allclose(lsq.fit(dates, y)(dates), lsq.fit(k, y)(k))
    with pytest.raises(TypeError, match="take real inputs"):
        lsq.fit(X, y, basis=lsq.basis.Polynomial(2))
    with pytest.raises(TypeError, match="'kind' must hold numbers"):
        lsq.fit(frame.assign(t=1j * t), y)


def test_labels_and_units():
    frame = pd.DataFrame({"a": X[:, 0], "b": t})
    check(fit := lsq.fit(frame, pd.Series(y, name="z")), terms := np.c_[A[:, :2], t], y)
    assert_allclose(fit(frame[["b", "a"]]), terms @ fit.coef)
    assert fit.names == ["intercept", "a", "b"]
    assert all(text in fit.summary() for text in ("fit of z", "a.real", "b.imag"))
    with pytest.raises(ValueError, match="indexes"):
        lsq.fit(frame, pd.Series(y)[::-1])
    cube = xr.DataArray([y, 2 * y], {"line": ["p", "q"], "time": t})
    check(lsq.polyfit(cube.time, cube, 1, axis="time").member("q"), terms[:, ::2], 2 * y)
    check(lsq.fit(X, y * u.V, sigma=1e3 * u.mV), A, y, is_known=True)


def test_accuracy_far_from_zero_and_at_any_scale():
    whole = np.rint(100 * X) + 1e9 * (1 + 1j)
    assert_allclose(lsq.fit(whole, TRUTH[0] + whole @ TRUTH[1:]).coef, TRUTH, 1e-9)
    for scale in 1e-150, 1e150:
        fit, plain = lsq.fit(X, y * scale), lsq.fit(X, y)
        assert_allclose([fit.coef / scale, fit.stderr / scale], [plain.coef, plain.stderr])
        assert_allclose(fit.r2, plain.r2)


def test_collinear_columns_get_the_least_norm():
    with pytest.warns(lsq.RankWarning, match="x0.real"):
        fit = lsq.fit(columns := np.c_[X, 2j * X[:, 0]], y, intercept=False)
    assert_allclose(fit.coef, np.linalg.lstsq(columns, y)[0])
    assert_array_equal(np.isnan(fit.stderr), [True, False, True])
    with pytest.warns(lsq.RankWarning):
        lsq.fit(np.c_[X, 0.3j * X[:, 0]].astype("c8"), y)


def test_tests_of_the_coefficients():
    fit = lsq.fit(X, noise := normal(N))
    assert_allclose(fit.pvalues, stats.f.sf(np.abs(fit.tvalues) ** 2, 2, 2 * (N - 3)))
    assert_allclose(fit.r2_adj, 1 - (1 - fit.r2) * (N - 1) / (N - 3))
    line, parabola = (lsq.polyfit(t, noise, degree) for degree in (1, 2))
    assert_allclose(lsq.compare(line, parabola).tests[0, 1].pvalue, parabola.pvalues[2])
    assert_allclose(lsq.compare(lsq.fit(X[:, :0], noise), fit).tests[0, 1].dof, (4, fit.dof))
    clustered = lsq.fit(X, noise, cov="cluster", clusters=k % 10)
    assert_allclose(clustered.test("x1").pvalue, clustered.pvalues[2])


def test_tukey_sets_outliers_aside():
    fit = lsq.fit(X, y + (5 + 5j) * (k % 8 == 0), loss="tukey")
    assert_array_equal(fit.weights == 0, k % 8 == 0)
    assert (np.abs(fit.coef - TRUTH) < 3 * fit.stderr).all()


def test_pickles_and_exports():
    for fit, at in (lsq.fit(X, y), X), (lsq.polyfit(t, y, 2), t), (lsq.polyfit(y, t, 2), y):
        copy = pickle.loads(pickle.dumps(fit))
        assert_array_equal(copy.interval(at), fit.interval(at))
        assert (copy.summary(), repr(copy)) == (fit.summary(), repr(fit))
        assert json.loads(json.dumps(fit.to_dict()))["coef"][1] == fit.intercept.imag


@pytest.mark.parametrize(
    "options",
    [{"bounds": (0, 1)}, {"absorb": k % 2}, {"sigma_x": 1, "sigma": 1}],
)
def test_options_for_real_data(options):
    with pytest.raises(ValueError, match=f"complex data does not go with {next(iter(options))}"):
        lsq.fit(X, y, **options)


def test_the_intervals_cover_the_truth():
    def covers(low, high, truth):
        parts = [(f(low) < f(truth)) & (f(truth) < f(high)) for f in (np.real, np.imag)]
        assert_allclose(np.mean(parts, axis=1), 0.95, atol=0.012)

    fits = lsq.fit(X[:8], (A[:8] @ TRUTH)[:, None] + normal(8, 4000))
    covers(*np.moveaxis(fits.conf_int(), -1, 0), TRUTH)
    covers(*(end[0] for end in fits.interval(X[9:10])), A[9] @ TRUTH)
    new = A[9] @ TRUTH + normal(4000)
    covers(*(end[0] for end in fits.interval(X[9:10], "prediction")), new)


@pytest.mark.parametrize("is_polynomial", [False, True])
def test_constraints(is_polynomial):
    terms = np.vander(t + 2, 3, increasing=True) if is_polynomial else A
    call = partial(lsq.polyfit, t + 2, deg=2) if is_polynomial else partial(lsq.fit, X)
    C, d = np.array([[1, 2j, -1 + 1j]]), 3 - 1j
    system = np.block([[terms.conj().T @ terms, C.conj().T], [C, 0]])
    inverse, fit = np.linalg.inv(system), call(y, constraints=(C, d))
    assert_allclose(fit.coef, inverse[:3] @ np.append(terms.conj().T @ y, d), 1e-9)
    assert_allclose(fit.cov, inverse[:3, :3] * fit.rss / (N - 2), 1e-7)
    named = dict(zip(fit.names, C[0].tolist(), strict=True))
    for given in named, pd.DataFrame([named]).iloc[:, ::-1]:
        assert_allclose(call(np.c_[y, y], constraints=(given, d)).coef[1], fit.coef, 1e-9)
    assert_allclose(call(y, constraints=([1, 1, 1], 1)).coef.sum(), 1)


def test_hac_errors_take_both_parts_of_a_point_together():
    fit = lsq.fit(X, y, cov="hac", lags=3)
    scores = (A.conj() * fit.residuals(X, y)[:, None]) @ np.linalg.inv(A.conj().T @ A).T
    near = np.maximum(1 - abs(k - k[:, None]) / 4, 0)
    assert_allclose(fit.cov, scores.T @ near @ scores.conj() * N / (N - 3), 1e-8)
    assert_allclose(lsq.fit(X, np.c_[t, y], cov="hac", lags=3).stderr[1], fit.stderr)
    assert_allclose(lsq.fit_rolling(X, y, N, cov="hac", lags=3).stderr[-1], fit.stderr)
    groups = lsq.fit_groups(np.r_[X, X], np.r_[t, y], np.repeat([0, 1], N), cov="hac", lags=3)
    assert_allclose(groups.stderr[1], fit.stderr)
