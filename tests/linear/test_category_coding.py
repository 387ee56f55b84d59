"""Which categories and B-splines get a column: without an intercept, and under a penalty."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore.basis import BSpline, Custom, Polynomial

LEVELS = list("abcd")


def sample(order=LEVELS, n=120):
    rng = np.random.default_rng(0)
    x, codes, other = rng.uniform(0, 4, n), rng.integers(0, 4, n), rng.integers(0, 3, n)
    c = pd.Categorical(np.array(LEVELS)[codes], order)
    frame = pd.DataFrame({"x": x, "c": c, "d": pd.Categorical(other)})
    return frame, pd.Series(50 + x * (1 + codes) + 3 * codes + other + rng.normal(size=n))


def streamed(X, y, alpha=None, **options):
    parts = (lsq.Accumulator(**options).update(X[at], y[at]) for at in np.s_[:50, 50:90])
    return next(parts).merge(next(parts)).update(X[90:], y[90:]).fit(alpha)


def lazy(*values):
    return [dd.from_pandas(value, 3) for value in values]


CALLS = {
    "fit": lsq.fit,
    "groups": lambda X, y, **options: lsq.fit_groups(X, y, np.zeros(len(y)), **options)[0],
    "windows": lambda X, y, **options: lsq.fit_rolling(X, y, None, **options)[-1],
    "series": lambda X, y, **options: lsq.fit(X, np.c_[y, y], **options)[1],
    "stream": streamed,
    "dask": lambda X, y, **options: lsq.fit(*lazy(X, y), **options),
}
SPLINE = BSpline(4, domain=(0, 4))
BASES = [None, Polynomial(2), SPLINE, Polynomial(1).on("d") + SPLINE.on("x"), SPLINE.on("x")]


def test_every_category_has_its_mean_without_an_intercept():
    X = pd.DataFrame({"c": pd.Categorical(list("aabbcc"))})
    fit = lsq.fit(X, [10, 10, 20, 20, 30, 30], intercept=False)
    assert fit.names == ["c[a]", "c[b]", "c[c]"]
    assert_allclose(fit.coef, [10, 20, 30], rtol=1e-15)
    assert_allclose(fit(X[::2]), [10, 20, 30], rtol=1e-15)
    assert_allclose(lsq.fit(X[:2], [1, 3], intercept=False).coef, [2], rtol=1e-15)


@pytest.mark.parametrize("n", [50, 20_000])
def test_a_spline_holds_a_constant_without_an_intercept(n):
    x = np.linspace(0, 10, n)
    fit = lsq.fit(x, 100 + x, basis=BSpline(4), intercept=False)
    assert fit.names[0] == "B0(x)"
    assert_allclose(fit([0, 5]), [100, 105], rtol=1e-13)
    assert_allclose(fit.basis.transform(x) @ fit.coef, 100 + x, rtol=1e-13)
    assert lsq.fit(x, x, basis=fit.basis).names[:2] == ["intercept", "B1(x)"]


@pytest.mark.parametrize("basis", BASES, ids=str)
@pytest.mark.parametrize("call", CALLS)
def test_the_terms_span_the_same_with_and_without_an_intercept(call, basis):
    X, y = sample()
    usual = lsq.fit(X, y, basis=basis)
    for intercept in True, False:
        fit = CALLS[call](X, y, basis=basis, intercept=intercept)
        assert len(fit.names) == fit.rank == usual.rank
        assert_allclose(fit(X), usual(X), rtol=1e-11)
        assert_allclose(fit.interval(X), usual.interval(X), rtol=1e-11)


PENALTIES = {
    "ridge": lambda X, y, **options: lsq.ridge(X, y, 5.0, **options),
    "ridge cv": lambda X, y, **options: lsq.ridge(X, y, "cv", **options),
    "lasso": lambda X, y, **options: lsq.lasso(X, y, 0.1, tol=1e-12, **options),
    "net": lambda X, y, **options: lsq.elastic_net(X, y, 0.1, tol=1e-12, **options),
    "bayes": lsq.bayesian_ridge,
    "stream": lambda X, y, **options: streamed(X, y, 5.0, **options),
    "dask": lambda X, y, **options: lsq.ridge(*lazy(X, y), 5.0, **options),
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("basis", BASES[:3], ids=str)
@pytest.mark.parametrize("call", PENALTIES)
def test_a_penalty_does_not_depend_on_the_order_of_categories(call, basis, intercept):
    (X, y), (other, _) = sample(), sample(list("cadb"))
    fits = [PENALTIES[call](own, y, basis=basis, intercept=intercept) for own in (X, other)]
    assert set(fits[0].names) == set(fits[1].names) > {"c[a]", "d[0]"}
    assert_allclose(fits[0](X), fits[1](X), rtol=1e-6)


@pytest.mark.parametrize("call", ["ridge", "stream", "dask"])
def test_a_ridge_is_that_of_all_the_indicators(call):
    X, y = sample()
    plain = lsq.ridge(pd.get_dummies(X, dtype=float), y, 5.0)
    assert_allclose(PENALTIES[call](X, y).coef, plain.coef, rtol=1e-11)


def test_custom_functions_get_the_same_columns_in_every_fit():
    X, y = sample()
    widths = set()
    basis = Polynomial(1).on("c") + Custom(lambda a: widths.add(a.shape[1]) or a[:, 0] ** 2)
    lsq.fit(X, y, basis=basis)
    lsq.fit(X, y, basis=basis, intercept=False)
    lsq.ridge(X, y, 1.0, basis=basis)
    assert widths == {1 + 3 + 2}
