"""Many members with one absorbed factor are fitted together, and each as it would be alone."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from members import STATISTICS
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._layouts import within
from lsqcore._layouts.many import Many


def assert_member(fits, index, single, X, labels):
    member = fits[index]
    assert (member.status, member.nobs, member.rank) == (0, single.nobs, single.rank)
    for name in "coef", "pvalues", "within_r2", *STATISTICS:
        assert_allclose(getattr(fits, name)[index], getattr(single, name), 1e-7, 1e-11, True, name)
    (own,), (expected,) = member.effects.values(), single.effects.values()
    assert list(own) == list(expected)
    assert_allclose([*own.values()], [*expected.values()], 1e-9, 1e-9)
    assert_allclose(member.predict(X, absorb=labels), single.predict(X, absorb=labels), 1e-9, 1e-9)


@settings(max_examples=100)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["classic", "hc1", "hac", "cluster"]),
    st.sampled_from([None, "weights", "sigma"]),
    st.sampled_from([0, 1e3]),
)
def test_groups_with_gaps_and_singletons(seed, cov, noise, offset):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(4), rng.choice([40, 70, 900], 4)))
    n, labels = len(groups), 7 * rng.integers(rng.choice([1, 3, 25]), size=len(groups))
    X, y = rng.normal(size=(n, 2)) + offset, rng.normal(size=n) + labels + offset
    y[rng.random(n) < 0.05] = np.nan
    by_row = {"absorb": labels} | ({noise: rng.uniform(0.5, 2, n)} if noise else {})
    if cov == "cluster":
        by_row["clusters"] = labels if labels.max() > 50 and seed % 2 else rng.integers(9, size=n)
    fits = lsq.fit_groups(X, y, groups, cov=cov, missing="drop", **by_row)
    for i, own in enumerate(groups == np.arange(4)[:, None]):
        options = {name: values[own] for name, values in by_row.items()}
        single = lsq.fit(X[own], y[own], cov=cov, missing="drop", **options)
        assert_member(fits, i, single, X[own], labels[own])


@pytest.mark.parametrize("most_values", [1000, 1 << 20])
def test_no_member_is_fitted_alone(most_values, monkeypatch):
    monkeypatch.delattr(Many, "method_of")
    monkeypatch.setattr(within, "_MOST_VALUES", most_values)
    rng = np.random.default_rng(0)
    X, Y, labels = rng.normal(size=(90, 2)), rng.normal(size=(90, 9)), rng.choice([*"abcde"], 90)
    y, members = Y[:, 8], np.arange(90).reshape(3, 30)
    for fits, index, rows in [
        (lsq.fit(X, Y, absorb=labels), 8, slice(None)),
        (lsq.fit_rolling(X, y, 30, absorb=labels), 70, slice(41, 71)),
        (lsq.fit_stack(X[members], y[members], absorb=labels[members]), 1, slice(30, 60)),
    ]:
        single = lsq.fit(X[rows], y[rows], absorb=labels[rows])
        assert_member(pickle.loads(pickle.dumps(fits)), index, single, X[rows], labels[rows])


@pytest.mark.parametrize(("dtype", "size"), [("f8", 1e6), ("f4", 10)])
def test_a_column_that_the_effects_explain_but_for_rounding(dtype, size):
    rng = np.random.default_rng(0)
    X, y, labels = rng.normal(size=(160, 2)), rng.normal(size=160), np.arange(160) % 5
    X[:40, 1] = X[:40, 0] + size * np.sqrt(labels[:40] + 2)
    fits = lsq.fit_groups(X.astype(dtype), y, np.arange(160) // 40, absorb=labels)
    assert fits.status.tolist() == [lsq.Status.RANK_DEFICIENT, 0, 0, 0]


@pytest.mark.parametrize("size", [1e-250, 1e-120, 1e120, 1e250])
def test_any_units(size):
    rng = np.random.default_rng(0)
    X, y, labels = rng.normal(size=(160, 2)), rng.normal(size=160), np.arange(160) % 5
    groups = np.arange(160) // 40
    plain = lsq.fit_groups(X, y, groups, absorb=labels)
    for a, b in (size, 1), (1, size):
        fits = lsq.fit_groups(X * a, y * b, groups, absorb=labels)
        assert_allclose([fits.stderr * a / b, fits.coef * a / b], [plain.stderr, plain.coef])
        assert_allclose(fits.r2, plain.r2)
