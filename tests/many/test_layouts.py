"""Every function that takes an N-D y puts each member in its place, whatever the memory order."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lsqcore as lsq

ROWS = 14


def lazily(x, y, **options):
    da = pytest.importorskip("dask.array")
    return lsq.fit(x, da.from_array(y, asarray=False) if y.ndim > 1 else y, **options)


def lazy_ridge(x, y, **options):
    da = pytest.importorskip("dask.array")
    return lsq.ridge(x, da.from_array(y, asarray=False) if y.ndim > 1 else y, 0.5, **options)


def wide_and_sparse(x, y, **options):
    X = sparse.hstack([sparse.eye(ROWS), sparse.csr_array((ROWS, 40_000))])
    with pytest.warns(lsq.RankWarning):
        return lsq.fit(X, y, **options)


def accumulated(x, y, axis=0, **options):
    return lsq.Accumulator().update(x, np.moveaxis(y, axis, 0), **options).fit()


CALLS = {
    "fit": lsq.fit,
    "basis": partial(lsq.fit, basis=lsq.basis.Fourier(3, 1)),
    "polynomial basis": partial(lsq.fit, basis=lsq.basis.Polynomial(2)),
    "sparse": wide_and_sparse,
    "polyfit": partial(lsq.polyfit, deg=2),
    "ridge": partial(lsq.ridge, alpha=0.5),
    "ridge with a basis": partial(lsq.ridge, alpha=0.5, basis=lsq.basis.Polynomial(2)),
    "ridge path": partial(lsq.ridge, alpha=[0.5, 3]),
    "lasso": partial(lsq.lasso, alpha=0.01),
    "elastic_net": partial(lsq.elastic_net, alpha=0.01),
    "bayesian_ridge": lsq.bayesian_ridge,
    "gradient_descent": lsq.gradient_descent,
    "fit_curve": partial(lsq.fit_curve, lambda x, a, b: a + b * x, start=[1, 1]),
    "dask": lazily,
}
ON_SHARED_ROWS = {"dask ridge": lazy_ridge, "accumulator": accumulated}


def in_any_order(array, rng):
    order = np.roll(np.arange(array.ndim), rng.integers(1, array.ndim))[:: rng.choice([1, -1])]
    return array.transpose(order).copy().transpose(np.argsort(order))


@pytest.mark.parametrize(("batch", "axis"), [((2, 2), 0), ((3, 2), 2), ((2, 3, 2), 1)])
@pytest.mark.parametrize(
    ("name", "own_rows"),
    [*((name, False) for name in CALLS | ON_SHARED_ROWS), *((name, True) for name in CALLS)],
)
def test_members_keep_their_places(name, own_rows, batch, axis):
    call, rng = (CALLS | ON_SHARED_ROWS)[name], np.random.default_rng(axis)
    x = np.linspace(0, 2, ROWS)
    y = rng.uniform(2, 9, (*batch, 1)) * x + rng.normal(size=(*batch, ROWS))
    weights = np.broadcast_to(1 + x, y.shape)
    cube, given = np.asfortranarray(np.moveaxis(y, -1, axis)), weights[(0,) * len(batch)]
    if own_rows:
        weights, mask = rng.uniform(1, 5, y.shape), rng.random(y.shape) < 0.1
        given, gaps = (in_any_order(np.moveaxis(a, -1, axis), rng) for a in (weights, mask))
        y, cube = np.ma.masked_array(y, mask), np.ma.masked_array(cube, gaps)
    fits = call(x, cube, weights=given, axis=axis)
    for index in np.ndindex(batch):
        single = call(x, y[index], weights=weights[index])
        assert_allclose(fits.coef[..., *index, :], single.coef, 1e-6, 1e-9)
        assert_allclose(fits.rss[..., *index], single.rss, 1e-6, 1e-9)


@pytest.mark.parametrize("stray", [None, -9, 7, 100])
def test_labels_that_are_sorted_but_for_one(stray):
    labels, y = np.repeat(np.array([-5, 0, 7, 90], np.int8), 50), np.arange(200.0)
    labels[61] = labels[61] if stray is None else stray
    fits = lsq.fit_groups(np.empty((200, 0)), y, labels)
    assert fits.groups.tolist() == sorted(set(labels.tolist()))
    assert_allclose(fits.coef[:, 0], [y[labels == label].mean() for label in fits.groups])
