import pickle

import numpy as np
import pytest

from lsqcore import linalg
from lsqcore._storage import restore


@pytest.mark.parametrize("n", [0, 1, 5, 40, 150])
@pytest.mark.parametrize("spread", [0, 50])
def test_factors_multiply_back(kernel_set, n, spread):
    rng = np.random.default_rng(n)
    rows, columns = 10.0 ** rng.uniform(-spread, spread, (2, n, 1))
    a = rows * rng.normal(size=(n, n)) * columns.T
    factors = linalg.lu(a)
    lower, upper, order = factors.lower, factors.upper, factors.order
    np.testing.assert_array_equal(np.triu(lower), np.eye(n))
    np.testing.assert_array_equal(np.tril(upper, -1), 0)
    np.testing.assert_allclose((lower @ upper - a[order]) / rows[order] / columns.T, 0, atol=1e-12)


@pytest.mark.parametrize("a_type", ["f8", "f4", "c16", "c8"])
@pytest.mark.parametrize("b_type", ["f8", "f4", "i4", "c16", "c8"])
@pytest.mark.parametrize("shape", [(6,), (6, 1), (6, 40), (6, 0), (2, 3, 6, 2), (0, 6, 2)])
def test_solves_like_numpy(a_type, b_type, shape):
    rng = np.random.default_rng(0)

    def draw(shape, dtype):
        real, imaginary = 9 * rng.normal(size=(2, *shape))
        return (real + 1j * imaginary if dtype[0] == "c" else real).astype(dtype)

    a, b = draw((6, 6), a_type), draw(shape, b_type)
    expected = np.linalg.solve(a, b)
    np.testing.assert_allclose(linalg.lu(a).solve(b), expected, rtol=1e-6, strict=True)


def test_keeps_no_reference_to_the_matrix():
    a = np.diag([2.0, 4.0])
    factors = linalg.lu(a)
    a[:] = 0
    np.testing.assert_array_equal(factors.solve([2, 2]), [1, 0.5])


def test_errors():
    with pytest.raises(linalg.LinAlgError, match="one matrix"):
        linalg.lu(np.ones((2, 1, 1)))
    with pytest.raises(linalg.LinAlgError, match=r"a\[0, 1\] is inf"):
        linalg.lu([[1, np.inf], [0, 1]])
    with pytest.raises(linalg.LinAlgError, match=r"b\[1\] is NaN"):
        linalg.lu(np.eye(2)).solve([1, np.nan])
    with pytest.raises(ValueError, match="b must have shape"):
        linalg.lu(np.eye(2)).solve([1, 2, 3])
    with pytest.raises(TypeError, match="complex"):
        _ = linalg.lu([[1j]]).lower


@pytest.mark.parametrize("a", [[[1, 2], [3, 4]], [[2, 2e100], [1, 1]], [[1j, 2], [3, 4]]])
def test_pickle(a):
    factors = linalg.lu(a)
    copy = pickle.loads(pickle.dumps(factors))
    np.testing.assert_array_equal(copy.solve([1, 2]), factors.solve([1, 2]))


def test_format_1_opens():
    fields = {
        "dtype": "float64",
        "packed": np.array([[2, 1], [0.5, 1]]),
        "order": np.array([1, 0]),
        "row_exponents": np.array([0, 1]),
        "column_exponents": np.array([0, 0]),
    }
    np.testing.assert_array_equal(restore(1, "LU", fields).solve([4, 2]), [1, 2])
    with pytest.raises(ValueError, match="not a permutation"):
        restore(1, "LU", fields | {"order": np.array([1, 7])}).solve([4, 2])
