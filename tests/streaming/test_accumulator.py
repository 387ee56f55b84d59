import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from members import assert_same_fit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lsqcore as lsq
from lsqcore.basis import BSpline, Chebyshev, Fourier, Polynomial


def rows(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(2, 1, (n, p))
    return X, 1 + X.sum(axis=1) + rng.normal(size=n)


def streamed(X, y, size, noise=None, **options):
    accumulator = lsq.Accumulator(**options)
    for start in range(0, len(y), size):
        own = {name: values[start : start + size] for name, values in (noise or {}).items()}
        accumulator.update(X[start : start + size], y[start : start + size], **own)
    return accumulator


@given(st.integers(1, 400), st.integers(1, 12), st.booleans())
def test_any_chunk_size(kernel_set, size, p, intercept):
    X, y = rows(600, p)
    fit = streamed(X, y, size, intercept=intercept).fit()
    assert_same_fit(fit, lsq.fit(X, y, intercept=intercept), X[:3])


@pytest.mark.parametrize("size", [1, 7, 50])
@pytest.mark.parametrize("name", ["weights", "sigma"])
def test_weights_of_any_size(size, name):
    X, y = rows(100, 2)
    noise = {name: np.geomspace(1e-60, 1e-56, 100)}
    assert_same_fit(streamed(X, y, size, noise).fit(), lsq.fit(X, y, **noise), X[:3])


@pytest.mark.parametrize("size", [1, 30])
def test_offsets_units_and_dates(size):
    k, (X, y) = np.arange(90), rows(90, 2)
    times = np.datetime64("2024-05-01T00:00:00.000000000") + k * 400_000_007
    for inputs in 1.8e9 + k, X * [1e-200, 1e120], times, np.c_[k // 45, X]:
        assert_same_fit(streamed(inputs, y, size).fit(), lsq.fit(inputs, y), inputs[:3])


def test_has_the_accuracy_of_qr():
    X, _ = rows(4000, 3)
    X = np.round(X * 2**20)
    X[:, 2] = X[:, 1] + np.round(X[:, 2] / 2**20)
    assert_allclose(streamed(X, 5 + X @ [1, -2, 3], 300).fit().coef[1:], [1, -2, 3], rtol=1e-9)


@pytest.mark.parametrize("size", [1, 8, 70])
@pytest.mark.parametrize("intercept", [True, False])
def test_polynomials_need_no_range(size, intercept):
    x, y = np.sort(rows(140, 1)[0][:, 0]) + 1e6 * intercept, rows(140, 1, seed=1)[1]
    x[:3] = x[0] * intercept
    fit = streamed(x, y, size, basis=Polynomial(4), intercept=intercept).fit()
    assert_same_fit(fit, lsq.fit(x, y, basis=Polynomial(4), intercept=intercept), x[:3], 1e-10)


@pytest.mark.parametrize(
    "basis",
    [None, Polynomial(3), Polynomial(2) + Fourier(3, 1), Chebyshev(3, domain=(-2, 6))],
    ids=repr,
)
@pytest.mark.parametrize("intercept", [True, False])
def test_bases_and_ridge(basis, intercept):
    X, y = rows(300, 2)
    options = {"basis": basis, "intercept": intercept}
    accumulator = streamed(X, y, 37, **options)
    assert_same_fit(accumulator.fit(), lsq.fit(X, y, **options), X[:3], 1e-10)
    path, expected = accumulator.fit(alpha=[0.1, 30]), lsq.ridge(X, y, [0.1, 30], **options)
    assert_allclose(path.coef, expected.coef, rtol=1e-9)
    assert_allclose(path(X[:3]), expected(X[:3]), rtol=1e-10)


def test_collinear_columns_warn():
    X, y = rows(100, 2)
    X[:, 1] = X[:, 1] > 2
    for inputs, basis in (np.c_[X, X[:, 0]], None), (X, Polynomial(2)):
        with pytest.warns(lsq.RankWarning):
            fit, expected = (
                streamed(inputs, y, 30, basis=basis).fit(),
                lsq.fit(inputs, y, basis=basis),
            )
        assert_allclose(fit.coef, expected.coef, rtol=1e-10)


def test_the_first_chunk_settles_a_range():
    x, y = np.r_[0, 10, np.linspace(1, 9, 98)], rows(100, 1)[1]
    basis = BSpline(4)
    accumulator = lsq.Accumulator(basis=basis).update(x[:2], [np.nan] * 2, missing="drop")
    accumulator.update(x[:50], y[:50]).update(x[50:], y[50:])
    assert_same_fit(accumulator.fit(), lsq.fit(x, y, basis=basis), x[:3])
    with pytest.raises(ValueError, match="give every accumulator the same domain"):
        accumulator.merge(lsq.Accumulator(basis=basis).update(x[50:], y[50:]))


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_match_by_name_and_declared_category(library):
    X, y = rows(60, 2)
    kind = ["a"] * 20 + ["b", "c"] * 20
    kind = pd.Categorical(kind) if library is pd else pl.Series(kind, dtype=pl.Enum(list("abc")))
    frame = library.DataFrame({"u": X[:, 0], "kind": kind, "v": X[:, 1]})
    accumulator = lsq.Accumulator().update(frame[:10], y[:10])
    accumulator.update(frame[10:][["v", "u", "kind"]], y[10:])
    assert_same_fit(accumulator.fit(), lsq.fit(frame, y), frame[:3])


def test_single_rows_sparse_chunks_and_series():
    X, y = rows(40, 2)
    frame = pd.DataFrame(X, columns=["u", "v"])
    accumulator = lsq.Accumulator().update(frame.iloc[0], y[0]).update(list(X[1]), float(y[1]))
    accumulator.update(X[2], y[2]).update(sparse.csr_array(X[3:]), y[3:])
    assert_same_fit(accumulator.fit(), lsq.fit(frame, y))
    both = np.c_[y, y**2]
    assert_allclose(streamed(X, both, 9).fit().stderr, lsq.fit(X, both).stderr, rtol=1e-12)


def test_a_reused_buffer_is_read_at_once():
    X, y = rows(20, 2)
    accumulator, buffer = lsq.Accumulator(), np.empty((1, 3))
    for row in np.c_[X, y]:
        buffer[0] = row
        accumulator.update(buffer[:, :2], buffer[:, 2])
    assert_same_fit(accumulator.fit(), lsq.fit(X, y))


def test_merging_pickling_and_copying():
    X, y = rows(90, 2)
    first, second = streamed(X[:40], y[:40], 1), streamed(X[40:], y[40:], 1)
    stored = pickle.dumps(first)
    assert X[39, 0].tobytes() not in stored
    total = lsq.Accumulator().merge(pickle.loads(stored)).merge(lsq.Accumulator())
    assert total.merge(second) is total
    assert_same_fit(total.fit(), lsq.fit(X, y))
    assert (copy.copy(first).update(X[:1], y[:1]).nobs, first.nobs, second.nobs) == (41, 40, 50)
    assert first.merge(first).nobs == 80


def test_threads_lose_no_rows():
    X, y = rows(3000, 3)
    accumulator = lsq.Accumulator()
    pieces = np.split(np.arange(3000), [*range(3, 900, 3), *range(900, 3000, 150)])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda own: accumulator.update(X[own], y[own]), pieces))
    assert_same_fit(accumulator.fit(), lsq.fit(X, y))


def test_memory_stays_flat():
    X, y = rows(300, 5)
    accumulator = streamed(X, y, 1).update(X, y)
    tracemalloc.start()
    for _ in range(300):
        accumulator.update(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * X.nbytes


@pytest.mark.parametrize("n", [1, 200])
def test_a_rejected_chunk_changes_nothing(n):
    X, y = rows(n, 2, seed=1)
    accumulator, untouched = streamed(*rows(30, 2), 5), streamed(*rows(30, 2), 5)
    for arguments, options, message in [
        ((X * [1, np.inf], y), {}, "column 1 of X is infinite"),
        ((X, y * np.nan), {}, "y is missing"),
        ((X[:, :1], y), {}, "the earlier rows had 2"),
        ((X, np.c_[y, y]), {}, "series of shape"),
        ((X, y), {"weights": -1}, "negative"),
        ((X, y), {"sigma": 1}, "give it for all"),
        ((X, y), {"missing": "skip"}, "missing must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            accumulator.update(*arguments, **options)
    assert_array_equal(accumulator.fit().cov, untouched.fit().cov)


def test_accumulators_say_why_they_cannot_merge():
    X, y = rows(30, 2)
    frame = pd.DataFrame(X, columns=["u", "v"])
    accumulator = lsq.Accumulator().update(frame, y)
    for other, message in [
        (lsq.Accumulator(intercept=False), "intercept"),
        (lsq.Accumulator(basis=Polynomial(2)), "the bases are"),
        (lsq.Accumulator(basis=Polynomial(2)).update(X, y), "the bases are"),
        (lsq.Accumulator().update(frame[["v", "u"]], y), "the columns are"),
        (lsq.Accumulator().update(X[:, 0], y), "the columns are"),
        (lsq.Accumulator().update(X, y, sigma=2), "sigma"),
    ]:
        with pytest.raises(ValueError, match=message):
            accumulator.merge(other)
    assert accumulator.nobs == 30
    with pytest.raises(ValueError, match="no usable rows"):
        lsq.Accumulator().update(X[:0], y[:0]).fit()


def test_plain_chunks_mix_with_any_others():
    X, y = rows(3000, 2)
    X[1000:] *= 1e3
    y[2500], weights = np.nan, np.repeat([1, 1, 1, 3, 1, 1], 500)
    accumulator = lsq.Accumulator()
    for start, stop, form, options in [
        (0, 3, np.float64, {}),
        (3, 1000, np.asfortranarray, {}),
        (1000, 1400, np.ndarray.tolist, {}),
        (1400, 1500, lambda a: a.astype(">f8"), {}),
        (1500, 2000, np.float64, {"weights": weights[1500:2000]}),
        (2000, 2400, np.float64, {}),
        (2400, 3000, np.float64, {"missing": "drop"}),
    ]:
        fit = accumulator.update(form(X[start:stop]), y[start:stop], **options).fit()
        given = weights[:stop] if stop > 1500 else None
        assert_same_fit(fit, lsq.fit(X[:stop], y[:stop], weights=given, missing="drop"))


def test_a_fit_stays_as_it_was_and_changes_nothing():
    X, y = rows(900, 2)
    accumulator = streamed(X[:100], y[:100], 10)
    early = accumulator.fit()
    late = accumulator.update(X[100:], y[100:]).fit()
    assert_same_fit(early, lsq.fit(X[:100], y[:100]))
    assert_array_equal(late.cov, streamed(X[:100], y[:100], 10).update(X[100:], y[100:]).fit().cov)
