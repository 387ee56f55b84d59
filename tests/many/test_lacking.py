"""A member that lacks a category is its single fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore.basis import BSpline, Polynomial

N, SIZE = 360, 30
rng = np.random.default_rng(0)
GROUP, x = np.arange(N) // SIZE, rng.uniform(0, 1, N)
#: Each stretch of rows has some of the levels: without the last, the first, or all but one.
SETS = ["abc", "ab", "bc", "c", "ac", "a"]
KIND = [SETS[group % 6][i % len(SETS[group % 6])] for i, group in enumerate(GROUP)]
X = pd.DataFrame({"kind": pd.Categorical(KIND), "x": x})
y = 3 * X.kind.cat.codes.to_numpy() + x + rng.normal(size=N)
OPTIONS = [
    {},
    {"intercept": False},
    {"basis": Polynomial(2)},
    {"basis": BSpline(2, domain=(0, 1))},
    {"cov": "hc1"},
    {"loss": "huber"},
    {"bounds": {"x": (1.2, None)}},
]


def assert_is_single(member, rows, options):
    alone = lsq.fit(X[rows], y[rows], **options)
    own = [member.names.index(name) for name in alone.names]
    assert member.status == lsq.Status.OK
    assert np.flatnonzero(~np.isnan(member.coef)).tolist() == own
    assert_allclose(member.conf_int()[own], alone.conf_int(), rtol=1e-6)
    assert_allclose(
        [member.dof, member.r2, member.rss], [alone.dof, alone.r2, alone.rss], rtol=1e-7
    )
    seen = X.kind.isin(set(X.kind[rows])).to_numpy()
    assert_allclose(np.array(member.interval(X))[:, seen], alone.interval(X[seen]), rtol=1e-6)
    assert np.isnan(member(X[~seen])).all()


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_groups(options):
    fits = pickle.loads(pickle.dumps(lsq.fit_groups(X, y, GROUP, **options)))
    every = fits(X)
    for group in range(6):
        assert_is_single(fits[group], group == GROUP, options)
        assert_allclose(every[group], fits[group](X), rtol=1e-12)
    for labels in GROUP, GROUP[::-1]:
        assert_allclose(fits(X, groups=labels), every[labels, np.arange(N)], rtol=1e-12)
    assert_allclose(fits.score(X, y, groups=GROUP), fits.r2, rtol=1e-7)


@pytest.mark.parametrize("options", OPTIONS[:5], ids=str)
def test_windows(options):
    fits = lsq.fit_rolling(X, y, SIZE, **options)
    assert np.isnan(fits.coef[: SIZE - 1]).all()
    for end in *range(SIZE, 7 * SIZE, SIZE), 105:
        rows = (end - SIZE <= np.arange(N)) & (np.arange(N) < end)
        assert_is_single(fits[end - 1], rows, options)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_series(options):
    fits = lsq.fit(
        X, np.ma.masked_array(np.tile(y, (12, 1)).T, GROUP[:, None] != range(12)), **options
    )
    for group in range(6):
        assert_is_single(fits[group], group == GROUP, options)


@pytest.mark.parametrize("order", "CF")
def test_a_flag_counts_as_a_category_in_a_stack(order):
    columns = np.asarray(np.c_[x, X.kind == "c"].reshape(-1, SIZE, 2), order=order)
    fits = lsq.fit_stack(columns, y.reshape(-1, SIZE))
    assert not fits.status.any()
    for group in 1, 3:
        alone = lsq.fit(columns[group, :, 0], y[group == GROUP])
        assert_allclose(fits.coef[group], [*alone.coef, np.nan], rtol=1e-12)
        assert_allclose(fits.stderr[group], [*alone.stderr, np.nan], rtol=1e-12)
        assert_allclose(fits(columns)[group], alone(columns[group, :, 0]), rtol=1e-12)
    unknown = np.isnan(fits([[0.5, 0], [0.5, 1]]))[:4]
    assert unknown.tolist() == [[False, False], [False, True], [False, False], [True, False]]
    assert np.isnan(fits(np.roll(columns, 2, axis=0))[3]).all()


def test_a_member_with_another_fault_still_fails():
    fits = lsq.fit_groups(X.assign(x=np.where(GROUP == 1, 5, x)), y, GROUP)
    assert fits.status.tolist() == [0, lsq.Status.RANK_DEFICIENT] + [0] * 10
    assert np.isnan(fits.coef[1]).all()
    assert np.isnan(fits(X)[1]).all()
