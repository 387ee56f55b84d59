"""Standard errors come straight from the core's records, and equal those of the unpacked roots."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lsqcore as lsq

RNG = np.random.default_rng(0)
X, Y, T = RNG.normal(3, 1, (90, 3)), RNG.normal(size=(90, 6, 9)), 2000 + np.arange(90.0)
GAPS = np.where(RNG.random(Y.shape) < 0.01, np.nan, Y)
GAPS[:, 0, 0], GAPS[:, 0, 1], GAPS[4:, 0, 2] = np.nan, T, np.nan
CUBIC = lsq.basis.Polynomial(3)

CALLS = {
    "one": lambda y, **o: lsq.fit(X, y[:, 1, 1], **o),
    "no intercept": lambda y, **o: lsq.fit(X, y[:, 1, 1], intercept=False, **o),
    "polynomial": lambda y, **o: lsq.polyfit(T, y[:, 1, 1], 4, **o),
    "some powers": lambda y, **o: lsq.polyfit(T, y[:, 1, 1], [3, 0, 1], **o),
    "surface": lambda y, **o: lsq.polyfit2d(X[:, 0], X[:, 1], y[:, 1, 1], (2, 3), **o),
    "a few series": lambda y, **o: lsq.fit(X, y[:, 1, :2], **o),
    "cube": lambda y, **o: lsq.fit(X, y, **o),
    "cube of polynomials": lambda y, **o: lsq.polyfit(T, np.asfortranarray(y), 2, **o),
    "windows": lambda y, **o: lsq.fit_rolling(X, y[:, 1, 1], 4, **o),
    "longer windows": lambda y, **o: lsq.fit_rolling(X[:, :2], y[:, 1, 1], 6, **o),
    "cubic windows": lambda y, **o: lsq.fit_rolling(T, y[:, 1, 1], 20, basis=CUBIC, **o),
    "groups": lambda y, **o: lsq.fit_groups(X, y[:, 1, 1], np.arange(90) % 11, **o),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("noise", [None, "weights", "sigma"])
@pytest.mark.parametrize("y", [Y, GAPS, Y * 1e-200], ids=["whole", "gaps", "tiny"])
def test_the_same_bits_after_a_pickle(call, noise, y):
    fit = CALLS[call](y, missing="drop", **({noise: X[:, 0] ** 2} if noise else {}))
    errors = fit.stderr
    assert not errors.flags.writeable
    assert_array_equal(errors, pickle.loads(pickle.dumps(fit)).stderr)


def test_errors_and_sums_unpack_no_triangle():
    rows = np.random.default_rng(1).normal(size=(5000, 16))
    fits = lsq.fit_rolling(rows[:, 1:], rows[:, 0], 300)
    tracemalloc.start()
    assert np.isfinite(fits.r2[299:]).all()
    assert np.isfinite(fits.stderr[299:]).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * fits.coef.nbytes
