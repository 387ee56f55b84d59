"""What a fit hands on keeps its values, or is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq
from lsqcore.basis import BSpline, Polynomial

YEARS = np.arange(1950.0, 2025)
WAVE = np.sin(6 * (YEARS - 1987) / 37)


@pytest.mark.parametrize(
    ("low", "high", "degree"), [(6500, 6620, 9), (1950, 2024, 5), (-1, 1, 60), (1e12, 1e12 + 99, 1)]
)
def test_to_numpy_keeps_the_values(low, high, degree):
    x = np.linspace(low, high, 500)
    fit = lsq.polyfit(x, np.sin(np.linspace(0, degree, 500)) + np.arange(500) % 3, degree)
    assert_allclose(fit.to_numpy()(x), fit(x), atol=1e-5 if degree == 1 else 1e-9)


def test_to_numpy_keeps_plain_powers_that_hold_the_fit():
    fit = lsq.polyfit(YEARS, WAVE, 2)
    assert_array_equal(fit.to_numpy().coef, fit.coef)


@pytest.mark.parametrize(
    "penalise",
    [
        lambda x, y, basis: lsq.ridge(x, y, 1e-6, basis=basis),
        lambda x, y, basis: lsq.ridge(x, y, "cv", basis=basis),
        lambda x, y, basis: lsq.lasso(x, y, 1e-6, basis=basis),
        lambda x, y, basis: lsq.bayesian_ridge(x, y, basis=basis),
        lambda x, y, basis: lsq.Accumulator(basis=basis).update(x, y).fit(1e-6),
    ],
)
def test_penalties_refuse_powers_that_rounding_takes(penalise):
    with pytest.raises(ValueError, match="centre and scale"):
        penalise(YEARS, WAVE, Polynomial(10))
    assert penalise((YEARS - 1987) / 37, WAVE, Polynomial(10)).r2 > 0.99
    flag = YEARS % 2 * 1e9  # its powers are truly collinear
    assert np.isfinite(penalise(flag, WAVE, Polynomial(3)).coef).all()


def test_a_stream_does_not_stretch_the_knots_of_its_first_rows():
    x = np.linspace(0, 10, 10_000)
    stream = lsq.Accumulator(basis=BSpline(4)).update(x[:7600], np.sin(x[:7600]))
    with pytest.raises(ValueError, match="domain="):
        stream.update(x[7600:], np.sin(x[7600:]))
    assert stream.nobs == 7600
    x = np.random.default_rng(0).permutation(x)
    stream = lsq.Accumulator(basis=BSpline(4)).update(x[:500], np.sin(x[:500]))
    whole = lsq.fit(x, np.sin(x), basis=BSpline(4))
    assert_allclose(stream.update(x[500:], np.sin(x[500:])).fit().rss, whole.rss, rtol=0.02)
