import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from members import assert_members
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import lsqcore as lsq
from lsqcore._inputs.labels import group_rows


def rows(n, n_groups, seed=0):
    rng = np.random.default_rng(seed)
    X, codes = rng.normal(size=(n, 2)), rng.integers(n_groups, size=n)
    return X, codes + X @ [1, 2] + rng.normal(size=n), codes


@pytest.mark.parametrize("others", [1, 30])
def test_a_group_of_one_point_gets_no_invented_fit(kernel_set, others):
    x, labels = np.arange(1 + 3 * others), (np.arange(1 + 3 * others) + 2) // 3
    fits = lsq.fit_groups(x + 2, 9 + x**2, labels)
    assert np.isnan(fits.coef[0]).all()
    assert fits.status.tolist() == [lsq.Status.TOO_FEW_ROWS] + [0] * others
    assert fits.nobs[0] == 1


@pytest.mark.parametrize("basis", [None, lsq.basis.Polynomial(2), lsq.basis.Fourier(5, 1)])
def test_uneven_groups_with_gaps_and_weights(kernel_set, basis):
    rng = np.random.default_rng(3)
    codes = rng.permutation(np.repeat(np.arange(22), [*range(1, 21), 400, 2500]))
    X, y, _ = rows(len(codes), 1)
    weights = rng.uniform(size=len(y)) * (codes != 9)
    y[::13] = np.nan
    fits = lsq.fit_groups(X, y, codes, weights=weights, missing="drop", basis=basis)

    def alone(i):
        own = codes == i
        return lsq.fit(X[own], y[own], weights=weights[own], missing="drop", basis=basis)

    assert_members(fits, alone, X[:2])
    assert (fits.nobs[9], fits.status[9]) == (0, lsq.Status.TOO_FEW_ROWS)


NAMES = np.array(["Ada", "Bo", "Cy", "Åsa"])
DAYS = np.datetime64("2020-01-01") + np.arange(4)
LARGE = 2**62 + np.arange(4)
LABELS = {
    "int8": (np.array([-128, -1, 5, 127], "i1"), np.asarray),
    "far apart": (np.array([-(2**63), 0, 7, 2**63 - 1]), np.asarray),
    "unsigned": (np.array([0, 1, 2**63, 2**64 - 1], "u8"), np.asarray),
    "swapped": (np.arange(4, dtype=">i4"), np.asarray),
    "floats": (np.array([-np.inf, 0, 0.5, 1e300]), np.asarray),
    "long doubles": (np.arange(4, dtype="g"), np.asarray),
    "text": (NAMES, np.asarray),
    "bytes": (np.array([b"a", b"ab", b"abcdefghi", b"b"]), np.asarray),
    "variable text": (NAMES, lambda a: a.astype("T")),
    "objects": (NAMES, lambda a: a.astype(object)),
    "list of text": (NAMES, np.ndarray.tolist),
    "list of numbers": (LARGE, np.ndarray.tolist),
    "dates": (DAYS, np.asarray),
    "pandas text": (NAMES, pd.Series),
    "pandas nullable": (LARGE, lambda a: pd.Series(a, dtype="Int64")),
    "pandas zoned": (DAYS, lambda a: pd.Series(a).dt.tz_localize("UTC").dt.tz_convert("CET")),
    "pandas categories": (NAMES[::-1], lambda a: pd.Categorical(a, ["none", *NAMES[::-1]])),
    "polars text": (NAMES, pl.Series),
    "polars numbers": (LARGE, pl.Series),
    "polars dates": (DAYS, pl.Series),
    "polars categories": (NAMES, lambda a: pl.Series(a).cast(pl.Categorical)),
    "polars enum": (NAMES[::-1], lambda a: pl.Series(a).cast(pl.Enum(["none", *NAMES[::-1]]))),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_kind(kind):
    labels, convert = LABELS[kind]
    X, y, codes = rows(60, 4)
    fits, expected = lsq.fit_groups(X, y, convert(labels[codes])), lsq.fit_groups(X, y, codes)
    shown = convert(labels).tolist() if kind == "pandas zoned" else labels
    assert_array_equal(fits.groups, shown)
    assert_array_equal(fits.coef, expected.coef)
    assert_array_equal(fits(X, groups=convert(labels[codes])), expected(X, groups=codes))
    assert fits[2].groups == shown[2] or kind == "polars dates"


def test_tuples_and_signed_zeros():
    X, y, codes = rows(60, 4)
    fits = lsq.fit_groups(X, y, [("ab"[c // 2], int(c % 2)) for c in codes])
    assert fits.groups.tolist() == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]
    zeros = lsq.fit_groups(X, y, np.array([0.0, -0.0, 1, np.nan])[codes], missing="drop")
    assert_array_equal(zeros.coef[0], lsq.fit(X[codes < 2], y[codes < 2]).coef)


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: np.array(a, float),
        lambda a: np.array(a, "datetime64[D]"),
        list,
        pd.Categorical,
        lambda a: pd.Series(a, dtype="Int64"),
        pl.Series,
        lambda a: pl.Series(a).cast(pl.String),
    ],
)
def test_missing_labels(convert):
    X, y, codes = rows(60, 4)
    labels = convert([None if code == 1 else int(code) for code in codes])
    with pytest.raises(ValueError, match=f"groups is missing at row {np.argmax(codes == 1)}"):
        lsq.fit_groups(X, y, labels)
    expected = lsq.fit_groups(X, y, codes).coef[[0, 2, 3]]
    assert_array_equal(lsq.fit_groups(X, y, labels, missing="drop").coef, expected)
    y[codes == 1] = np.inf
    assert_array_equal(lsq.fit_groups(X, y, np.ma.masked_equal(codes, 1)).coef, expected)


@given(st.lists(st.integers(-3, 3) | st.integers(-(2**40), 2**40), max_size=80))
def test_each_row_reaches_its_group(labels):
    y = np.arange(len(labels)) ** 2
    fits = lsq.fit_groups(np.empty((len(labels), 0)), y, labels)
    assert fits.groups.tolist() == sorted(set(labels))
    means = [y[np.equal(labels, label)].mean() for label in fits.groups]
    assert_allclose(fits.coef[:, 0], means, rtol=1e-14)


def test_many_distinct_labels():
    X, y, codes = rows(60_000, 20_000)
    fits, expected = lsq.fit_groups(X, y, codes * 0.25), lsq.fit_groups(X, y, codes)
    assert_array_equal(fits.coef, expected.coef)


def test_frames_and_prediction_by_group():
    X, y, codes = rows(400, 20)
    y[codes == 3] *= 1e150
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    fits = pickle.loads(pickle.dumps(lsq.fit_groups(frame, y, codes)))
    assert fits.names == ["intercept", "a", "b"]
    residuals = fits.residuals(frame[["b", "a"]], y, groups=codes)
    assert_allclose(np.bincount(codes, residuals**2), fits.rss)
    assert np.isnan(fits(X[:3], groups=[5, 99, None])).tolist() == [False, True, True]
    assert np.isnan(fits[:0](X[:2], groups=[5, 6])).all()
    assert fits(X[:3]).shape == (20, 3)


def test_bad_input():
    X, y, codes = rows(60, 4)
    with pytest.raises(ValueError, match="one label for each of the 60 rows"):
        lsq.fit_groups(X, y, codes[1:])
    with pytest.raises(TypeError, match="cannot be sorted"):
        lsq.fit_groups(X, y, [1, "1"] * 30)
    with pytest.raises(TypeError, match="cannot be a label"):
        lsq.fit_groups(X, y, [[1], [2, 3]] * 30)
    with pytest.raises(ValueError, match="indexes of y and groups differ"):
        lsq.fit_groups(X, pd.Series(y), pd.Series(codes)[::-1])
    with pytest.raises(ValueError, match="one value for each row"):
        lsq.fit_groups(X, X, codes)
    y[41] = np.inf
    with pytest.raises(ValueError, match=r"y is infinite \(inf\) at row 41"):
        lsq.fit_groups(X, y, codes)


@pytest.mark.parametrize(
    "names",
    [[0, 1, 2, 5], [3.0, 2.0, 1.0, 0.0], [0, 1, 2, np.nan], [np.nan, 0, 1, 2], list("abdc")],
)
def test_rows_that_come_group_by_group(kernel_set, names):
    rng = np.random.default_rng(0)
    labels = np.repeat(names, [9, 40, 5, 17])
    X, y = rng.normal(size=(71, 2)), 1e200 * rng.normal(size=71)
    for target in y, y / 1e200:
        fits = lsq.fit_groups(X, target, labels, missing="drop")
        assert fits.groups.tolist() == sorted(name for name in names if name == name)
        predicted = fits.predict(X, groups=labels)
        for label, coef in zip(fits.groups, fits.coef, strict=True):
            single = lsq.fit(X[labels == label], target[labels == label])
            np.testing.assert_allclose(coef, single.coef, 1e-12)
            np.testing.assert_allclose(
                predicted[labels == label], single(X[labels == label]), 1e-11
            )


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize("threads", [1, 3])
def test_threads_keep_each_groups_rows_in_order(dtype, threads):
    labels = np.random.default_rng(0).integers(-50, 50, 200_002).astype(dtype)[::-2]
    with threadpool_limits(threads):
        rows = group_rows(labels, len(labels), "raise").rows
    np.testing.assert_array_equal(rows, labels.argsort(kind="stable"))
