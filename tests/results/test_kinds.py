"""What follows a fit, on the kinds of fit that are not plain least squares of one series."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import lsqcore as lsq

rng = np.random.default_rng(0)
x, firm = rng.uniform(0, 4, 90), np.arange(90) % 9
y = 1 + 0.5 * x + 0.1 * firm + 0.3 * rng.normal(size=90)
z, counts = x + 0.5 * rng.normal(size=90), rng.poisson(np.exp(1 + 0.3 * x))
frame = pd.DataFrame({"x": x, "firm": pd.Categorical(firm)})


def growth(x, size, rate):
    return size * np.exp(rate * x)


@pytest.mark.parametrize("family", [None, "poisson"])
@pytest.mark.parametrize("weights", [None, np.arange(90.0) % 4])
def test_absorbed_effects_have_the_diagnostics_of_their_columns(weights, family):
    values, options = y if family is None else counts, {"weights": weights, "family": family}
    expected = lsq.fit(frame, values, **options).diagnostics(frame, values, weights=weights)
    fit = lsq.fit(x, values, absorb=firm, cov="cluster", clusters=firm, **options)
    found = fit.diagnostics(x, values, absorb=firm, weights=weights)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, 1e-5)
    assert len(fit.plot_residuals(x, values, absorb=firm, weights=weights)) == 3


def test_absorbed_effects_leave_only_slopes():
    fit = lsq.polyfit(x, y, 2, absorb=firm)
    assert_allclose(fit.derivative(3), fit.derive(lambda p: p["x"] + 6 * p["x^2"]))
    for ask in lambda: fit.integral(0, 1), lambda: fit.inverse(2), lambda: fit.derivative(1, 0):
        with pytest.raises(TypeError, match="each absorbed effect"):
            ask()
    assert_allclose(fit.plot(x, y, absorb=firm).lines[0].get_xdata(), fit(x, absorb=firm))
    both = np.c_[firm, np.arange(90) % 4]
    fit = lsq.fit(x, y, absorb=both)
    with pytest.raises(TypeError, match="one column of absorb"):
        fit.diagnostics(x, y, absorb=both)
    assert len(fit.plot_residuals(x, y, absorb=both)) == 2


def test_two_stages_have_tests_but_no_likelihood():
    X = np.c_[x, firm]
    small, large = (lsq.fit_iv(own, y, endogenous=[0], instruments=z) for own in (X[:, :1], X))
    assert_allclose(lsq.compare(small, large).tests[0, 1].pvalue, large.pvalues[2])
    with pytest.raises(AttributeError, match="two stages"):
        large.aic  # noqa: B018
    with pytest.raises(TypeError, match="two stages"):
        large.diagnostics(X, y)
    assert f"First-stage F: {large.first_stage_f[0]:.4g}" in large.summary()
    assert large.to_dict()["first_stage_f"] == large.first_stage_f.tolist()


@pytest.mark.parametrize("sigma", [None, 0.3])
def test_whether_curves_share_a_parameter(sigma):
    Y = growth(x[:, None], [1, 2, 3], 0.3) + 0.3 * np.random.default_rng(1).normal(size=(90, 3))
    shared, apart = (lsq.fit_curve(growth, x, Y, sigma=sigma, shared=s) for s in (["rate"], None))
    statistic, pvalue, dof = lsq.compare(shared, apart).tests[0, 1]
    gain = shared.rss.sum() - apart.rss.sum()
    assert dof == (2 if sigma else (2, 264))
    assert_allclose(statistic, gain if sigma else gain / 2 / (apart.rss.sum() / 264))
    assert_allclose(pvalue, stats.chi2.sf(gain, 2) if sigma else stats.f.sf(statistic, *dof))
    assert not lsq.compare(shared[:2], apart[:2]).tests
    assert not hasattr(shared, "aic")
    assert "Shared by all the curves: rate" in shared.summary()


def test_an_absent_statistic_gives_its_reason():
    for fit, name, reason in (
        (lsq.fit(x, y), "reduced_chi2", "sigma="),
        (lsq.fit(x, y, loss="huber"), "bic", "no likelihood"),
        (lsq.fit_curve(growth, x, y), "fvalue", "only a linear model"),
        (lsq.lasso(x, y, 0.1), "corr", "no covariance"),
    ):
        with pytest.raises(AttributeError, match=f"^{name} has no valid meaning.*{reason}"):
            getattr(fit, name)


def test_members_with_their_own_points_are_drawn_on_them():
    own, Y = np.c_[x, x + 3], np.c_[y, y]
    for fit, data in (
        (lsq.fit_curve(growth, own, Y), (own, Y)),
        (lsq.fit_stack(own.T[..., None], Y.T), (own.T[..., None], Y.T)),
    ):
        dots, curve = fit.plot(*data, residuals=True)[0].lines[2:4]
        assert_array_equal(dots.get_xdata(), x + 3)
        at, values = curve.get_xydata()[~np.isnan(curve.get_ydata())].T
        assert_allclose(values, fit[1](at))
        assert_allclose(at[[0, -1]], [x.min() + 3, x.max() + 3], atol=0.01)


def test_windows_say_what_they_cannot_compare():
    fits = lsq.fit_rolling(x, y, 30)
    assert_allclose(fits.residuals(x, y), y - fits.fitted(x))
    with pytest.raises(TypeError, match=r"fits\[i\]"):
        fits.diagnostics(x, y)


def test_groups_are_drawn_with_their_names():
    shop = np.where(x < 2, "$a$", "b")
    fits = lsq.fit_groups(x, y, shop)
    ax = fits.plot(x, y, groups=shop)
    assert_array_equal(ax.lines[2].get_ydata(), np.where(x < 2, np.nan, y))
    names = [(text.get_text(), text.get_parse_math()) for text in ax.get_legend().get_texts()]
    assert names == [("$a$", False), ("b", False)]
    with pytest.raises(TypeError, match="groups="):
        fits.plot(x, y)
