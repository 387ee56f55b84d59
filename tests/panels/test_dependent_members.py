"""Clustered and HAC errors of many members are those of each alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._layouts.many import Many


def options_of(way, labels, rows):
    if way == "cluster":
        return {"cov": way, "clusters": labels[rows]}
    return {"cov": "hac", "lags": way}


def assert_member(fits, index, fit_alone):
    try:
        single = fit_alone()
    except ValueError:
        assert fits.status[index] == lsq.Status.TOO_FEW_ROWS
        return
    member = fits[index]
    assert_allclose(member.cov, single.cov, 1e-9, 1e-11 * np.abs(single.cov).max())
    assert_allclose(fits.pvalues[index], single.pvalues, 1e-6, 1e-12)
    details, own = member._solution.details, single._solution.details
    assert (details.lags, np.any(details.n_clusters != own.n_clusters)) == (own.lags, False)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from(["cluster", "cluster", None, 0, 3, 17, 130]))
def test_groups_with_gaps_and_weights(seed, way):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(5), rng.choice([12, 20, 140, 1100], 5)))
    n, labels = len(groups), rng.integers(rng.choice([2, 3, 40, 900]), size=len(groups))
    X, y, w = rng.normal(size=(n, 3)) + 5, rng.normal(size=n), rng.uniform(0.5, 2, n)
    y[rng.random(n) < rng.choice([0, 0.05])], w[::29] = np.nan, 0

    def options(rows):
        return {"weights": w[rows], "missing": "drop", **options_of(way, labels, rows)}

    fits = lsq.fit_groups(X, y, groups, **options(slice(None)))
    for i, own in enumerate(groups == np.arange(5)[:, None]):
        assert_member(fits, i, lambda own=own: lsq.fit(X[own], y[own], **options(own)))


@pytest.mark.parametrize("way", ["cluster", None, 9])
def test_no_member_is_fitted_alone(way, kernel_set, monkeypatch):
    monkeypatch.delattr(Many, "method_of")
    rng = np.random.default_rng(0)
    x, Y, labels = rng.normal(size=90), rng.normal(size=(90, 40)), rng.integers(7, size=90)
    y, every, by_member = Y[:, 0], slice(None), np.arange(90).reshape(3, 30)
    options = options_of(way, labels, every)
    fits = lsq.polyfit(x, Y, 2, **options)
    assert_member(fits, 33, lambda: lsq.polyfit(x, Y[:, 33], 2, **options))
    for fits, index, rows in [
        (lsq.fit_rolling(x, y, 30, **options), 70, slice(41, 71)),
        (lsq.fit_rolling(x, y, 30, groups=np.arange(90) % 2, **options), 70, slice(12, 71, 2)),
        (
            lsq.fit_stack(x[by_member, None], y[by_member], **options_of(way, labels, by_member)),
            1,
            slice(30, 60),
        ),
    ]:
        own = options_of(way, labels, rows)
        assert_member(fits, index, lambda rows=rows, own=own: lsq.fit(x[rows], y[rows], **own))
