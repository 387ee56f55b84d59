import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson

import lsqcore as lsq


def real(name):
    data = getattr(sm.datasets, name).load_pandas()
    return data.exog.astype(float), data.endog.astype(float)


def make(n=40, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 1 + X[:, 0] + rng.normal(size=n)


def decay(x, height, rate):
    return height * np.exp(-rate * x)


@pytest.mark.parametrize("name", ["stackloss", "ccard", "scotland"])
@pytest.mark.parametrize("cov", ["classic", "hc3", "cluster"])
def test_tests_equal_statsmodels(name, cov):
    (X, y), kind = real(name), {"classic": "nonrobust", "hc3": "HC3", "cluster": "cluster"}[cov]
    labels = np.arange(len(y)) % 10 if cov == "cluster" else None
    fit = lsq.fit(X, y, cov=cov, clusters=labels)
    terms, extra = sm.add_constant(X), {} if labels is None else {"cov_kwds": {"groups": labels}}
    peer = sm.OLS(y, terms).fit(cov_type=kind, use_t=True, **extra)
    assert_allclose([fit.fvalue, fit.f_pvalue], [peer.fvalue, peer.f_pvalue], rtol=1e-6)
    assert_allclose(fit.loglik, peer.llf)
    assert_allclose(fit.corr, peer.cov_params() / np.outer(peer.bse, peer.bse), atol=1e-8)
    factors = [variance_inflation_factor(terms.to_numpy(), j) for j in range(1, terms.shape[1])]
    assert_allclose(fit.vif[1:], factors, rtol=1e-7)
    C, d = np.random.default_rng(0).normal(size=(2, terms.shape[1])), [1, -2]
    ours, theirs = fit.test(C, d), peer.f_test((C, d))
    assert_allclose(ours[:2], [theirs.fvalue, theirs.pvalue], rtol=1e-6)
    assert ours.dof == (2, theirs.df_denom)


@pytest.mark.parametrize("name", ["stackloss", "longley"])
@pytest.mark.parametrize("weighted", [False, True])
def test_diagnostics_equal_statsmodels(name, weighted):
    X, y = real(name)
    w = 1.0 + np.arange(len(y)) % 3 * weighted
    options = {"weights": w} if weighted else {}
    found = lsq.fit(X, y, cov="hc1", **options).diagnostics(X, y, **options)
    peer = sm.OLS(y * w**0.5, sm.add_constant(X - X.mean()).mul(w**0.5, axis=0)).fit()
    influence = peer.get_influence()
    assert_allclose(found.leverage, influence.hat_matrix_diag, rtol=1e-8)
    assert_allclose(found.studentized, influence.resid_studentized_external, rtol=1e-7)
    # The peer's smallest residual of Longley's data has only seven digits.
    assert_allclose(found.cooks_distance, influence.cooks_distance[0], rtol=1e-6)
    assert_allclose(found.durbin_watson, durbin_watson(peer.resid), rtol=1e-8)


def test_hypotheses_by_name():
    X, y = make()
    X = pd.DataFrame(X, columns=list("abc")).assign(kind=pd.Categorical(np.arange(40) % 3))
    fit = lsq.fit(X, y)
    assert fit.test({"a": 1, "b": -1}, 1) == fit.test([0, 1, -1, 0, 0, 0], 1)
    assert fit.test(pd.Series({"b": -1, "a": 1})) == fit.test({"a": 1, "b": -1})
    assert fit.test("kind") == fit.test(["kind[1]", {"kind[2]": 1}])
    assert_allclose(fit.test("b").pvalue, fit.pvalues[2])
    basis = lsq.basis.Polynomial(2).on("a", "b") + lsq.basis.BSpline(3).on("c")
    fit = lsq.fit(X, y, basis=basis)
    assert [fit.test(name).dof[0] for name in "abc"] == [3, 3, 4]


@pytest.mark.parametrize(
    ("C", "d", "message"),
    [
        ("z", 0, "no coefficient or column 'z'"),
        ({"z": 1}, 0, "no coefficient 'z'"),
        ([1, 2], 0, "each of the 4"),
        (["x0", "x0"], 0, "follow from the others"),
        ("x0", [1, 2], "one for each"),
        ("x0", np.nan, "finite"),
    ],
)
def test_bad_hypotheses(C, d, message):
    with pytest.raises(ValueError, match=message):
        lsq.fit(*make()).test(C, d)


def test_only_what_the_data_determines_is_tested():
    X, y = make()
    with pytest.warns(lsq.RankWarning):
        fit = lsq.fit(X[:, [0, 0, 1]], y)
    plain = lsq.fit(X[:, :2], y)
    assert_allclose(fit.test({"x0": 1, "x1": 1})[:2], plain.test("x0")[:2])
    assert_allclose([fit.fvalue, fit.vif[3]], [plain.fvalue, plain.vif[2]])
    assert np.isinf(fit.vif[1:3]).all()
    with pytest.raises(ValueError, match="does not determine"):
        fit.test("x0")
    with pytest.raises(ValueError, match="holds"):
        lsq.fit(X, y, constraints=({"x0": 1, "x1": 1}, 1)).test({"x0": 1, "x1": 1})


def test_known_errors_give_chi_square():
    X, y = make()
    fit = lsq.fit(X, y, sigma=2)
    assert_allclose([fit.chi2, fit.reduced_chi2], np.sum(fit.residuals(X, y) ** 2) / [4, 144])
    statistic, pvalue, dof = fit.test(["x1", "x2"])
    assert_allclose(statistic, lsq.fit(X[:, 0], y, sigma=2).chi2 - fit.chi2)
    assert (dof, pvalue) == (2, pytest.approx(stats.chi2.sf(statistic, 2)))
    assert not hasattr(lsq.fit(X, y), "chi2")
    assert not hasattr(lsq.ridge(X, y, 1), "fvalue")


def test_powers_of_timestamps_keep_their_test():
    u, y = np.linspace(0, 1, 40), make()[1]
    far, near = lsq.polyfit(1.8e9 + 600 * u, y, 5), lsq.polyfit(u, y, 5)
    for C in ["x^3", "x^4", "x^5"], "x":
        assert_allclose(far.test(C)[:2], near.test(C)[:2], rtol=1e-6)
    assert_allclose(far.fvalue, near.fvalue, rtol=1e-6)


@given(st.integers(0, 99), st.booleans(), st.sampled_from(["classic", "hc1"]))
def test_each_member_is_its_single_fit(seed, has_gaps, cov):
    rng = np.random.default_rng(seed)
    x, Y = rng.normal(size=30) + 9, rng.normal(size=(3, 30))
    Y[1, : 4 * has_gaps] = np.nan
    many = lsq.polyfit(x, Y, 2, axis=1, missing="drop", cov=cov)
    found = many.diagnostics(x, Y)
    for i, y in enumerate(Y):
        one = lsq.polyfit(x, y, 2, missing="drop", cov=cov)
        for name in "fvalue", "f_pvalue", "vif", "corr", "loglik":
            assert_allclose(getattr(many, name)[i], getattr(one, name), rtol=1e-7)
        assert_allclose(many.test("x", [1, 2]).pvalue[i], one.test("x", [1, 2]).pvalue, rtol=1e-6)
        for ours, own in zip(found, one.diagnostics(x, y), strict=True):
            assert_allclose(ours[i], own, rtol=1e-7)


def test_diagnostics_of_groups_and_stacks():
    (X, y), labels = make(60), np.arange(60) % 2
    groups = lsq.fit_groups(X, y, labels).diagnostics(X, y, groups=labels)
    stacked = np.stack([X[::2], X[1::2]]), np.stack([y[::2], y[1::2]])
    stack = lsq.fit_stack(*stacked).diagnostics(*stacked)
    for i in range(2):
        one = lsq.fit(X[i::2], y[i::2]).diagnostics(X[i::2], y[i::2])
        assert_allclose(np.array(groups[:3])[:, i::2], one[:3])
        assert_allclose(np.array(stack[:3])[:, i], one[:3])
        assert_allclose([groups.durbin_watson[i], stack.durbin_watson[i]], one.durbin_watson)


def test_diagnostics_refuse_what_they_cannot_judge():
    X, y = make()
    with pytest.raises(ValueError, match="points that were fitted"):
        lsq.fit(X, y).diagnostics(X[:20], y[:20])
    with pytest.raises(ValueError, match="needs weights="):
        lsq.fit(X, y, weights=y**2).diagnostics(X, y)
    with pytest.raises(TypeError, match="robust"):
        lsq.fit(X, y, loss="huber").diagnostics(X, y)
    with pytest.raises(TypeError, match="covariance"):
        lsq.lasso(X, y, 0.1).diagnostics(X, y)


def test_a_linear_curve_has_the_linear_statistics():
    x, y = make(p=1)
    x = x[:, 0]
    curve, line = lsq.fit_curve(lambda x, a, b: a + b * x, x, y, [0, 0]), lsq.fit(x, y)
    assert_allclose(curve.test({"a": 1, "b": 2}, 1)[:2], line.test([1, 2], 1)[:2], rtol=1e-7)
    assert_allclose(curve.diagnostics(x, y)[:3], line.diagnostics(x, y)[:3], rtol=1e-6)
    assert not hasattr(curve, "fvalue")


def test_compare_tests_each_nested_pair():
    X, y = make()
    fits = [lsq.fit(X[:, :2], y), lsq.fit(X, y), lsq.fit(X[:, 1:], y), lsq.fit(X[:, 0], y)]
    table = lsq.compare(*fits)
    assert set(table.tests) == {(0, 1), (3, 0), (3, 1)}  # the third has other columns by one name
    big, small = (sm.OLS(y, sm.add_constant(part)).fit() for part in (X, X[:, 0]))
    assert_allclose(table.tests[3, 1][:2], big.compare_f_test(small)[:2])
    assert_allclose([table.aic[1], table.bic[3]], [big.aic, small.bic])
    assert "[1] against [3]: F(2, 36)" in table
    robust = lsq.fit(X, y, cov="hc1")
    assert lsq.compare(fits[0], robust).tests[0, 1] == robust.test("x2")
    tied = lsq.fit(X, y, constraints=({"x1": 1, "x2": -1}, 0))
    assert_allclose(lsq.compare(tied, fits[1]).tests[0, 1][:2], fits[1].test([0, 0, 1, -1])[:2])


def test_compare_curves_and_many_fits():
    x, noise = np.linspace(0, 3, 40), make()[0]
    y = decay(x, 2, 1) + 0.1 * noise[:, 0]
    free = lsq.fit_curve(decay, x, y, [1, 1])
    held = lsq.fit_curve(decay, x, y, [1, 1], bounds=([-9, 1], [9, 1]))
    assert_allclose(lsq.compare(held, free).tests[0, 1][0], (held.rss / free.rss - 1) * 38)
    table = lsq.compare(lsq.polyfit(x, noise, 1), lsq.polyfit(x, noise, 2))
    assert_allclose(table.tests[0, 1].pvalue, lsq.polyfit(x, noise, 2).pvalues[:, 2])


def test_compare_needs_the_same_data():
    X, y = make()
    with pytest.raises(ValueError, match="numbers of rows"):
        lsq.compare(lsq.fit(X, y), lsq.fit(X[1:], y[1:]))
    with pytest.raises(ValueError, match="different values"):
        lsq.compare(lsq.fit(X, y), lsq.fit(X, np.exp(y)))
    with pytest.raises(TypeError, match="two or more"):
        lsq.compare([lsq.fit(X, y)] * 2)
