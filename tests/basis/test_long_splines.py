"""Long spline fits work on the band, and must equal the fit of the spline's own columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import lsqcore as lsq
from lsqcore._core.data.expansions import Splines
from lsqcore._solve import solvers
from lsqcore.basis import BSpline


def make(n):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, n)
    return x, 5 + np.sin(x) + 0.1 * rng.normal(size=n), rng.uniform(0.5, 2, n)


@pytest.fixture
def band_only(monkeypatch):
    solve_single = solvers.solve_single

    def solve_stored_columns(table, model):
        assert not isinstance(table.inputs[0], Splines)
        return solve_single(table, model)

    monkeypatch.setattr(solvers, "solve_single", solve_stored_columns)


@pytest.mark.parametrize("degree", [0, 1, 3, 8])
@pytest.mark.parametrize("knots", [17, [0.5, 1, 1.2, 3, 4, 4.5, 7, 9]])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("noise", [None, "weights", "sigma"])
def test_equals_the_fit_of_the_columns(kernel_set, band_only, degree, knots, intercept, noise):
    x, y, w = make(6000)
    y[::7], x[3::11] = np.nan, np.nan
    x = np.ma.masked_where(np.arange(6000) % 13 == 0, x)
    options = {"intercept": intercept, "missing": "drop"} | ({noise: w} if noise else {})
    fit = lsq.fit(x, y, basis=BSpline(knots, degree), **options)
    plain = lsq.fit(fit.basis.transform(x), y, **options)
    assert_allclose(fit.coef, plain.coef, atol=1e-12)
    for name in "stderr", "rss", "r2", "aic", "nobs", "cond":
        assert_allclose(getattr(fit, name), getattr(plain, name), rtol=1e-11)


@pytest.mark.parametrize(("unit", "offset"), [(1e-300, 0), (1e300, 0), (1, 2.0**40)])
def test_units_and_offsets_cost_nothing(band_only, unit, offset):
    x, y, _ = make(6000)
    x, y = np.round(x * 1024) / 1024, np.round(y * 1024) / 1024
    x[:2] = 0, 10
    fit = lsq.fit(x * unit + offset, y * unit + offset, basis=BSpline(11), cov="hc3")
    plain = lsq.fit(x, y, basis=BSpline(11), cov="hc3")
    assert_allclose(fit.coef[1:] / unit, plain.coef[1:], atol=1e-12)
    assert_allclose(fit.stderr / unit, plain.stderr, rtol=1e-4 if offset else 1e-11)


def test_the_thread_count_changes_nothing(band_only):
    x, y, _ = make(300_000)
    fit = lsq.fit(x, y, basis=BSpline(30))
    with threadpool_limits(1):
        assert_array_equal(lsq.fit(x, y, basis=BSpline(30)).coef, fit.coef)
    assert_allclose(fit.coef, lsq.fit(fit.basis.transform(x), y).coef, atol=1e-12)


def test_faults_are_still_named():
    x, y, _ = make(6000)
    with pytest.warns(lsq.RankWarning):
        lsq.fit(np.where(abs(x - 5) < 3, 1, x), y, basis=BSpline(30))
    y[4321] = np.inf
    with pytest.raises(ValueError, match="row 4321"):
        lsq.fit(x, y, basis=BSpline(30))
