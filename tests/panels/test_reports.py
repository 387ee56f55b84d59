"""What summaries, comparisons and refusals say of an analyst's fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq


@pytest.mark.parametrize("family", [None, "poisson"])
def test_absorbed_effects_are_tested_as_dummies_would_be(panel, family):
    y, kinds = np.round(panel.y - 50).abs(), panel[["firm", "year"]].astype("category")
    choices, X = ([], ["firm"], ["firm", "year"], ["year"]), panel[["u"]]
    absorbed = [lsq.fit(X, y, absorb=panel[c] if c else None, family=family) for c in choices]
    wanted = lsq.compare(*(lsq.fit(X.join(kinds[c]), y, family=family) for c in choices)).tests
    table = lsq.compare(*absorbed)
    assert table.tests.keys() == wanted.keys()
    for pair, test in table.tests.items():
        assert_allclose(test[:2], wanted[pair][:2], rtol=1e-6)
    assert "absorbing firm and year" in str(table)


def test_other_effects_are_not_nested_and_clustered_ones_have_no_test(panel):
    y = np.round(panel.y - 50).abs()
    for by in (panel.year, panel.firm), (panel.year.values, panel.firm.values):
        small = lsq.fit(panel[["u"]], y, absorb=by[0], family="poisson")
        large = lsq.fit(panel[["u", "v"]], y, absorb=by[1], family="poisson")
        assert not lsq.compare(small, large).tests
    clustered = lsq.fit(panel.u, y, absorb=panel.firm, cov="cluster", clusters=panel.firm)
    table = lsq.compare(lsq.fit(panel.u, y), clustered)
    assert not table.tests
    assert "with cluster errors" in str(table)


def test_an_interval_is_refused_before_any_labels_are_asked_for(panel):
    one = lsq.fit(panel.u, panel.y, absorb=panel.firm)
    many = lsq.fit_groups(panel.u, panel.y, panel.year, absorb=panel.firm)
    for fit in one, many:
        for absorb in None, panel.firm:
            with pytest.raises(ValueError, match="no intervals"):
                fit.interval(panel.u, absorb=absorb)


def test_the_summary_says_why_rows_went(panel):
    fit = lsq.fit(panel.u, panel.y, absorb=np.maximum(panel.index, 3))
    assert "fitted exactly by their effects: 596 of 600" in " ".join(str(fit.summary()).split())


def test_the_summary_points_out_counts_that_vary_too_much(panel):
    rng = np.random.default_rng(0)
    plain, wild = rng.poisson(5, 600), rng.poisson(rng.gamma(2, 2.5, 600))
    for y, cov, is_told in (wild, "classic", True), (wild, "hc1", False), (plain, "classic", False):
        summary = lsq.fit(panel.u, y, family="poisson", cov=cov).summary()
        assert ("y varies" in str(summary)) == is_told


def test_rolling_fits_score_each_row_by_its_own_window(panel):
    fits = lsq.fit_rolling(panel.u, panel.y, 20, groups=panel.year)
    errors = np.asarray(fits.residuals(panel.u, panel.y))
    y = panel.y[~np.isnan(errors)]
    wanted = 1 - np.nansum(errors**2) / np.sum((y - y.mean()) ** 2)
    assert_allclose(fits.score(panel.u, panel.y), wanted)


def test_a_group_fit_needs_its_groups_to_compare_with_y(panel):
    fits = lsq.fit_groups(panel.u, panel.y, panel.year)
    with pytest.raises(TypeError, match="groups="):
        fits.residuals(panel.u, panel.y)


def test_effects_fade_with_their_rows():
    """More old labels than recent rows used to leave no degrees of freedom."""
    rng, day = np.random.default_rng(0), np.arange(300) // 5
    x = rng.normal(size=300)
    y = 2 * x + day + rng.normal(size=300)
    fits = lsq.fit_rolling(x, y, None, halflife=15, absorb=day, min_rows=200)
    assert_allclose(fits.stderr[199::50], 1 / np.sqrt(15 / np.log(2) * 0.8), rtol=0.4)


@pytest.mark.parametrize("family", [None, "poisson"])
def test_hc1_counts_faded_rows_by_their_shares(panel, family):
    x, y = panel.u[:100], panel.y[:100].abs()
    plain, corrected = (
        lsq.fit_rolling(x, y, None, halflife=5, cov=cov, family=family)[-1]
        for cov in ("hc0", "hc1")
    )
    assert_allclose(corrected.stderr, plain.stderr * np.sqrt((plain.dof + 2) / plain.dof))


@pytest.mark.parametrize("window", [None, 60])
def test_a_faded_sandwich_is_that_of_the_weighted_fit(panel, window):
    """Though the first members of an expanding window are perfect fits, and have none."""
    x, y = panel.u[:60], panel.y[:60]
    wanted = lsq.fit(x, y, weights=0.5 ** (np.arange(60)[::-1] / 5), cov="hc0")
    assert_allclose(lsq.fit_rolling(x, y, window, halflife=5, cov="hc0").stderr[-1], wanted.stderr)


def test_a_panels_own_index_gives_its_labels(panel):
    indexed = panel.set_index(["person", "year"])
    own = {"absorb": indexed.index, "cov": "cluster", "clusters": indexed.index}
    fit, labels = lsq.fit(indexed[["u"]], indexed.y, **own), panel[["person", "year"]]
    wanted = lsq.fit(panel[["u"]], panel.y, absorb=labels, cov="cluster", clusters=labels)
    assert_allclose([fit.coef, fit.stderr], [wanted.coef, wanted.stderr])
    assert dict(fit.effects["year"]) == pytest.approx(dict(wanted.effects["year"]))
    assert_allclose(fit(indexed, absorb=indexed.index), wanted(panel))


def test_names_and_columns_in_each_others_places(panel):
    X = panel[["u", "v"]]
    with pytest.raises(TypeError, match="not a name"):
        lsq.fit_iv(X, panel.y, endogenous="v", instruments="z")
    with pytest.raises(ValueError, match="put the endogenous columns in X"):
        lsq.fit_iv(X, panel.y, endogenous=panel.firm % 2, instruments=panel[["z", "w"]])
