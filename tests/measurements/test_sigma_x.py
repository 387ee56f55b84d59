"""Errors in x, for linear models."""

import tracemalloc

import numpy as np
import odrpack
import pandas as pd
import pytest
from astropy import units as u
from numpy.polynomial.polynomial import polyval
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq
from lsqcore._methods.method import Method

N = 80
k = np.arange(N)
rng = np.random.default_rng(0)
dx, dy = rng.uniform(0.03, 0.15, (2, N))
t = np.linspace(-2, 3, N)
x, y = t + dx * rng.normal(size=N), 1 + 2 * t - 0.5 * t**2 + dy * rng.normal(size=N)
other = rng.normal(size=N)
ERRORS = {"sigma": dy, "sigma_x": dx}


def by_odrpack(model, x, y, start, sigma, sigma_x, **options):
    strict = {"sstol": 1e-15, "partol": 1e-15, "diff_scheme": "central", "maxit": 500}
    weights = {"weight_x": sigma_x**-2.0, "weight_y": sigma**-2.0}
    return odrpack.odr_fit(model, x, y, np.array(start, float), **weights, **strict, **options)


def agree(fit, peer):
    assert_allclose(fit.coef, peer.beta, 1e-6, 1e-8)
    assert_allclose(fit.cov, peer.cov_beta, 1e-4)
    assert_allclose(fit.chi2, peer.sum_square, 1e-9)


def same(fit, other, tolerance=1e-7):
    for name in "coef", "stderr", "chi2", "nobs":
        assert_allclose(getattr(fit, name), getattr(other, name), tolerance)


def test_pearson_and_york(reference_data):
    x, y, wx, wy = np.loadtxt(
        reference_data / "published/pearson_york.csv", delimiter=",", skiprows=1
    ).T
    fit = lsq.fit(x, y, sigma=wy**-0.5, sigma_x=wx**-0.5)
    assert_allclose(fit.coef, [5.47991022, -0.48053341], atol=6e-9)
    assert_allclose(fit.stderr, [0.29497, 0.057985], 1e-5)
    assert_allclose(fit.reduced_chi2, 1.4833, 1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_equal_errors_give_the_smallest_principal_axis(seed):
    rng = np.random.default_rng(seed)
    m, size = 1 + seed % 4, 10 ** rng.uniform(-3, 0)
    points = rng.normal(size=(200, m)) @ np.c_[np.eye(m), rng.normal(size=m)]
    points += size * rng.normal(size=points.shape) + 100 * rng.normal(size=m + 1)
    _, lengths, axes = np.linalg.svd(points - points.mean(0), full_matrices=False)
    fit = lsq.fit(points[:, :m], points[:, m], sigma=size, sigma_x=size)
    assert_allclose(fit.coef[1:], -axes[m, :m] / axes[m, m], 1e-8, 1e-9)
    assert_allclose(fit.chi2, (lengths[m] / size) ** 2, 1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("errors", [(0.1, 30.0), (0.1, 0.0), (0.0, 30.0)])
def test_common_errors_give_the_fit_of_errors_by_row(errors, intercept):
    X, z = np.c_[x, 1e5 * intercept + 1e3 * other], 1e9 * (t + other)
    X[3] = np.nan
    options = {"sigma": 2e8, "intercept": intercept, "missing": "drop"}
    closed = lsq.fit(X, z, sigma_x=errors, **options)
    stepped = lsq.fit(X, z, sigma_x=np.tile(errors, (N, 1)), **options)
    assert closed.n_iter == 1 < stepped.n_iter
    for name in "coef", "cov", "chi2", "r2", "aic":
        assert_allclose(getattr(closed, name), getattr(stepped, name), 1e-7)
    assert_allclose(closed.interval(X[:3]), stepped.interval(X[:3]), 1e-7)


def test_a_line_is_the_same_from_either_side():
    line = lsq.fit(x, y + t**2 / 2, **ERRORS)
    inverse = lsq.fit(y + t**2 / 2, x, sigma=dx, sigma_x=dy)
    assert_allclose(inverse.coef, np.array([-line.coef[0], 1]) / line.coef[1], 1e-8)


def test_an_exact_y_gives_the_fit_of_x_on_y():
    inverse = lsq.fit(y + t**2 / 2, x, sigma=dx).coef
    for sigma in 1e-8, 1e-30:
        fit = lsq.fit(x, y + t**2 / 2, sigma=sigma, sigma_x=dx)
        assert_allclose(fit.coef, np.array([-inverse[0], 1]) / inverse[1], 1e-7)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_polynomials_agree_with_odrpack(degree):
    fit = lsq.polyfit(x, y, degree, **ERRORS)
    agree(fit, by_odrpack(polyval, x, y, fit.coef * 1.01, dy, dx))


def test_other_models_agree_with_odrpack():
    fit = lsq.polyfit(x, y, [1, 2], intercept=False, **ERRORS)
    agree(fit, by_odrpack(lambda x, b: polyval(x, [0, *b]), x, y, fit.coef * 1.01, dy, dx))
    fit = lsq.polyfit2d(x, other, y + x * other, 2, sigma=dy, sigma_x=(dx, 0.05))

    def surface(at, b):
        return b @ np.prod(at ** fit.powers[..., None], axis=1)

    errors = np.array([dx, np.full(N, 0.05)])
    agree(
        fit, by_odrpack(surface, np.array([x, other]), y + x * other, fit.coef * 1.01, dy, errors)
    )
    for basis in lsq.basis.Fourier(12, 2), lsq.basis.BSpline(4, domain=(-3, 4)):
        fit = lsq.fit(x, y, basis=basis, **ERRORS)

        def model(x, b, basis=fit.basis):
            return b[0] + basis.transform(x) @ b[1:]

        agree(fit, by_odrpack(model, x, y, fit.coef * 1.01, dy, dx))


def test_bounds_and_constraints():
    peer = by_odrpack(lambda x, b: polyval(x, [*b, -0.45]), x, y, [1, 2], dy, dx)
    for options in {"bounds": {"x^2": (-0.45, 0)}}, {"constraints": ([0, 0, 1], -0.45)}:
        fit = lsq.polyfit(x, y, 2, **ERRORS, **options)
        assert_allclose(fit.coef, [*peer.beta, -0.45], 1e-7)
        assert_allclose(fit.cov[:2, :2], peer.cov_beta, 1e-5)


def test_zero_errors_give_the_ordinary_fit():
    ordinary = lsq.polyfit(x, y, 2, sigma=dy)
    assert_array_equal(lsq.polyfit(x, y, 2, sigma=dy, sigma_x=0).cov, ordinary.cov)
    same(lsq.polyfit(x, y, 2, sigma=dy, sigma_x=1e-12 * (k % 2)), ordinary)


@pytest.mark.parametrize("shift", [0, 2000, 1e7])
@pytest.mark.parametrize("degree", [1, 3])
def test_the_origin_of_x_does_not_matter(shift, degree):
    """Nor does a masked row, which takes the fit the longer way."""
    fit, kept = lsq.polyfit(x[1:] + shift, y[1:], degree, sigma=0.1, sigma_x=dx[1:]), k > 0
    other = lsq.polyfit(x, np.ma.masked_where(~kept, y), degree, sigma=0.1, sigma_x=dx)
    assert_allclose([fit.chi2, fit.r2, fit.aic], [other.chi2, other.r2, other.aic], 1e-6)
    assert_allclose(
        fit.interval(t + shift, "prediction"), other.interval(t, "prediction"), atol=1e-6
    )


def test_each_way_to_give_them():
    frame, X = pd.DataFrame({"a": other, "b": x}), np.c_[other, x]
    fit = lsq.fit(X, y, sigma=dy, sigma_x=np.c_[0 * dx, dx])
    for given in (0, dx), [0, dx], {"b": dx}, pd.DataFrame({"b": dx, "a": 0}):
        same(lsq.fit(frame, y, sigma=dy, sigma_x=given), fit, 1e-12)
    fit = lsq.fit(X, y, sigma=dy, sigma_x=np.array([0.2, 0.1]))
    for given in [0.2, 0.1], [[0.2, 0.1]], pd.Series({"b": 0.1, "a": 0.2}):
        same(lsq.fit(frame, y, sigma=dy, sigma_x=given), fit, 1e-12)
    fit = lsq.fit(x, y, **ERRORS)
    for given in dx.tolist(), dx[:, None], pd.Series(dx), 100 * dx * u.cm:
        same(lsq.fit(x * u.m, y, sigma=dy, sigma_x=given), fit, 1e-12)


def test_a_grid_has_an_error_for_each_line():
    across, down, z = t[:40:8], t[:40], rng.normal(size=(40, 5)) + t[:40, None]
    z, (X, Y), (DX, DY) = z + across, np.meshgrid(across, down), np.meshgrid(dx[:5], dx[:40])
    flat = lsq.polyfit2d(
        X.ravel(), Y.ravel(), z.ravel(), 1, sigma=1, sigma_x=(DX.ravel(), DY.ravel())
    )
    same(lsq.polyfit2d(across, down, z, 1, sigma=1, sigma_x=(dx[:5], dx[:40])), flat)


@pytest.mark.parametrize(("unit", "ticks"), [("ms", 1e6), ("ns", 1e3)])
def test_dates(unit, ticks):
    counts = np.rint(x * ticks).astype(int)
    dates = np.datetime64("2024-05-01", unit) + counts
    errors = np.rint(dx * ticks).astype(f"m8[{unit}]")
    fit = lsq.polyfit(dates, y, 2, sigma=dy, sigma_x=errors)
    plain = lsq.polyfit(counts, y, 2, sigma=dy, sigma_x=errors.astype(int))
    assert_allclose(fit(dates), plain(counts), atol=2e-3 if unit == "ns" else 1e-7)


def test_categories_and_absorbed_effects():
    kind = pd.Categorical(k % 3)
    frame, z = pd.DataFrame({"kind": kind, "x": x}), y + t**2 / 2 + k % 3
    fit = lsq.fit(frame, z, sigma=dy, sigma_x={"x": dx})
    same(fit, lsq.fit(np.c_[k % 3 == 1, k % 3 == 2, x], z, sigma=dy, sigma_x=(0, 0, dx)))
    absorbed = lsq.fit(x, z, absorb=kind, **ERRORS)
    assert_allclose([absorbed.coef[0], absorbed.stderr[0]], [fit.coef[-1], fit.stderr[-1]], 1e-7)
    labels = (k < 40) & (k % 3 < 2)
    groups = lsq.fit_groups(frame, z, labels, sigma=dy, sigma_x={"x": dx})
    alone = lsq.fit(np.c_[k % 3, x][labels], z[labels], sigma=dy[labels], sigma_x=(0, dx[labels]))
    assert_allclose(groups.coef[1, [0, 1, 3]], alone.coef, 1e-7)


def test_gaps_in_the_errors():
    kept = k % 9 > 0
    alone = lsq.polyfit(x[kept], y[kept], 2, sigma=dy[kept], sigma_x=dx[kept])
    same(lsq.polyfit(x, y, 2, sigma=dy, sigma_x=np.where(kept, dx, np.nan), missing="drop"), alone)
    same(lsq.polyfit(x, y, 2, sigma=dy, sigma_x=np.ma.masked_where(~kept, dx)), alone)


def test_tukey_sets_outliers_aside():
    fit = lsq.polyfit(x, y + 50 * (k % 8 == 0), 2, loss="tukey", **ERRORS)
    assert_array_equal(fit.weights == 0, k % 8 == 0)
    assert (np.abs(fit.coef - [1, 2, -0.5]) < 3 * fit.stderr).all()


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (x, {"sigma": None}, "needs sigma"),
        (x, {"sigma": None, "weights": dy}, "needs sigma"),
        (x, {"sigma_x": -1}, "not negative"),
        (x, {"sigma_x": np.where(k == 3, np.inf, dx)}, "inf at row 3"),
        (x, {"sigma_x": np.where(k == 3, np.nan, dx)}, "sigma_x is missing .* row 3"),
        (x, {"sigma_x": dx[1:]}, "shape"),
        (x, {"sigma_x": {"z": 1}}, "names 'z'"),
        (np.c_[x, other], {}, "each of the 2 columns"),
        (np.c_[x, x], {"sigma_x": 0.1}, "collinear"),
        (pd.Series(x), {"sigma_x": pd.Series(dx)[::-1]}, "indexes"),
        (pd.DataFrame({"c": pd.Categorical(k % 2)}), {"sigma_x": {"c": 1}}, "categorical"),
    ],
)
def test_bad_errors(X, options, message):
    with pytest.raises(ValueError, match=message):
        lsq.fit(X, y, **ERRORS | options)


def test_memory_is_linear():
    x = np.linspace(0, 1, 200_000)
    y = x + np.sin(1e6 * x) / 100
    tracemalloc.start()
    lsq.polyfit(x, y, 3, sigma=0.01, sigma_x=0.01)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * x.nbytes


@pytest.mark.parametrize("loss", ["squared", "tukey"])
def test_the_intervals_cover_the_truth(loss):
    """The ordinary fit's slope is too flat here, by several of its errors."""
    rng, count = np.random.default_rng(2), 1000 if loss == "squared" else 200
    X = t + 0.4 * rng.normal(size=(count, N))
    Y = 1 + 2 * t + 0.2 * rng.normal(size=(count, N))
    ends = lsq.fit_stack(X[..., None], Y, sigma=0.2, sigma_x=0.4, loss=loss).conf_int()
    share = ((ends[..., 0] < [1, 2]) & (ends[..., 1] > [1, 2])).mean(0)
    assert_allclose(share, 0.95, atol=3 * (0.95 * 0.05 / count) ** 0.5)


def test_a_robust_fit_that_does_not_settle_is_not_repeated(monkeypatch):
    fits = []

    def unsettled(method, *data):
        fits.append(fit(method, *data))
        return fits[-1].adding(converged=False)

    fit = Method.fit
    monkeypatch.setattr(Method, "fit", unsettled)
    with pytest.raises(lsq.ConvergenceError):
        lsq.polyfit(x, y, 2, loss="huber", **ERRORS)
    assert len(fits) <= 4
