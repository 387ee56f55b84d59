"""A narrow float is known only to its own rounding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

pd = pytest.importorskip("pandas")

rng = np.random.default_rng(0)
CELSIUS = rng.normal(15, 8, 600).astype(np.float32)
X = np.c_[CELSIUS, CELSIUS + np.float32(273.15)]
y = 3 + 2.0 * CELSIUS + rng.normal(size=600)


def in_chunks(X, y, size):
    total = lsq.Accumulator()
    for start in range(0, len(y), size):
        total.update(X[start : start + size], y[start : start + size])
    return total.fit()


CALLS = {
    "fit": lambda: lsq.fit(X, y),
    "frame": lambda: lsq.fit(pd.DataFrame({"c": CELSIUS.astype(float), "k": X[:, 1]}), y),
    "weights": lambda: lsq.fit(X, y, weights=1 + np.arange(600) % 4),
    "series": lambda: lsq.fit(X, np.c_[y, y])[0],
    "huber": lambda: lsq.fit(X, y, loss="huber"),
    "bounds": lambda: lsq.fit(X, y, bounds=(-1e9, 1e9)),
    "own constant": lambda: lsq.fit(np.c_[X[:, 0] * 0 + 1, X], y, intercept=False),
    "rows": lambda: in_chunks(X, y, 1),
    "chunks": lambda: in_chunks(pd.DataFrame(X), y, 250),
    "dask": lambda: lsq.fit(pytest.importorskip("dask.array").from_array(X, 250), y),
    "float16": lambda: lsq.fit(X.astype(np.float16), y),
}


@pytest.mark.parametrize("call", CALLS)
def test_celsius_and_kelvin_are_collinear(call):
    with pytest.warns(lsq.RankWarning):
        found = CALLS[call]()
    assert found.rank == 2
    assert_allclose(np.abs(found.coef[1:]).sum(), 2, rtol=0.02)


def test_so_they_are_in_many_fits():
    for fits in (
        lsq.fit_groups(X, y, np.arange(600) % 9),
        lsq.fit_stack(X.reshape(10, 60, 2), y.reshape(10, 60)),
        lsq.fit_rolling(X, y, 50)[49:],
        lsq.fit_rolling(X, y, 300)[299:],
    ):
        assert_array_equal(fits.status, lsq.Status.RANK_DEFICIENT)


def test_and_beside_categories_and_absorbed_effects():
    kinds = pd.Categorical(np.arange(600) % 100)
    frame = pd.DataFrame({"c": X[:, 0], "k": X[:, 1]})
    for given, options in (frame.assign(kind=kinds), {}), (frame, {"absorb": kinds}):
        with pytest.warns(lsq.RankWarning):
            found = lsq.fit(given, y, **options)
        assert np.abs(found.coef[found.names.index("c")]) < 3


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_exact_values_that_barely_differ_are_a_good_column(dtype):
    steps = np.arange(600) % 3
    x = (np.nextafter(dtype(1500), dtype(2000)) - dtype(1500)) * steps + 1500
    assert_allclose(lsq.fit(x.astype(dtype), steps).coef, lsq.fit(x, steps).coef)
