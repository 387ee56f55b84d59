from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from lsqcore import linalg


def exact_rref(a):
    rows, pivots = np.vectorize(Fraction, [object])(a.astype(object)), []
    for column in range(a.shape[1]):
        rank = len(pivots)
        for found in rank + np.flatnonzero(rows[rank:, column])[:1]:
            top = rows[found] / rows[found, column]
            rows[found] = rows[rank]
            rows -= np.outer(rows[:, column], top)
            rows[rank] = top
            pivots.append(column)
    return rows.astype(float), tuple(pivots)


@given(*[st.integers(0, 12)] * 3, st.integers(0, 2**32), st.sampled_from([0.3, 1]))
def test_agrees_with_exact_arithmetic_in_any_units(m, n, rank, seed, density):
    rng = np.random.default_rng(seed)
    left, right = (
        rng.integers(-5, 6, s) * (rng.random(s) < density) for s in [(m, rank), (rank, n)]
    )
    a = left @ right
    expected, pivots = exact_rref(a)
    for spread in 0, 100:
        rows, columns = (10.0 ** rng.uniform(-spread, spread, size) for size in [(m, 1), n])
        result = linalg.rref(rows * a * columns)
        assert result.pivots == pivots
        result.matrix[: len(pivots)] *= columns[list(pivots), None] / columns
        np.testing.assert_allclose(result.matrix, expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16"])
def test_decimals_that_are_dependent_before_rounding(dtype):
    a = (np.arange(1, 10).reshape(3, 3) / 10).astype(dtype)
    reduced, pivots = linalg.rref(a)
    assert (reduced.dtype, pivots) == (dtype, (0, 1))
    np.testing.assert_allclose(reduced, [[1, 0, -1], [0, 1, 2], [0, 0, 0]], rtol=1e-5)


def test_complex():
    reduced, pivots = linalg.rref([[1j, 2, 1], [1, -2j, 0]])
    assert pivots == (0, 2)
    np.testing.assert_array_equal(reduced, [[1, -2j, 0], [0, 0, 1]])


def test_large_and_ill_conditioned():
    rng = np.random.default_rng(0)
    assert linalg.rref(rng.normal(size=(200, 120)) @ rng.normal(size=(120, 250))).pivots == (
        *range(120),
    )
    assert len(linalg.rref(rng.normal(size=(300, 300))).pivots) == 300
    np.testing.assert_array_equal(linalg.rref(scipy.linalg.hilbert(10)).matrix, np.eye(10))


def test_columns_at_both_ends_of_the_range():
    assert linalg.rref([[1e200, 1e-200], [1e200, 2e-200]]).pivots == (0, 1)


def test_tolerance():
    a = [[1, 2], [1, 2.00001]]
    assert linalg.rref(a).pivots == (0, 1)
    assert linalg.rref(a, rtol=1e-4).pivots == (0,)


def test_errors():
    with pytest.raises(linalg.LinAlgError, match=r"a\[0, 1\] is NaN"):
        linalg.rref([[1, np.nan]])
    with pytest.raises(linalg.LinAlgError, match="one matrix"):
        linalg.rref(np.ones((2, 2, 2)))
    with pytest.raises(ValueError, match="rtol"):
        linalg.rref([[1]], rtol=np.nan)


@pytest.mark.parametrize("shape", [(40, 40), (40, 43), (50, 40)])
@pytest.mark.parametrize("unit", [1, 1e-200, 1j])
@pytest.mark.parametrize("rank", [39, 40])
def test_a_planted_form_of_many_pivots(shape, unit, rank):
    rng = np.random.default_rng(0)
    planted = np.zeros(shape)
    planted[:rank] = np.c_[np.eye(rank), rng.integers(-9, 9, (rank, shape[1] - rank))]
    reduced, pivots = linalg.rref(rng.integers(-9, 9, (shape[0],) * 2) @ planted * unit)
    assert pivots == tuple(range(rank))
    np.testing.assert_allclose(reduced, planted, atol=1e-10)
