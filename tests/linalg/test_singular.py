"""What is singular, what is only badly scaled, and what is not finite."""

import pickle

import numpy as np
import pytest
import scipy.linalg

from lsqcore import linalg
from lsqcore.linalg import LinAlgError, SingularMatrixError

SIZES = [2, 3, 4, 5, 8, 17, 33, 140]


def count_for(n):
    return max(4, 3000 // n**2)


def units(rng, count, n):
    """Factors from 1e-100 to 1e100, as a column for each member."""
    return 10.0 ** rng.uniform(-100, 100, (count, n, 1))


def singular_matrices(rng, count, n):
    yield rng.integers(-9, 10, (count, n, n - 1)) @ rng.integers(-9, 10, (count, n - 1, n))
    yield rng.normal(size=(count, n, 1)) @ rng.normal(size=(count, 1, n))
    yield (np.eye(n) - 1 / n) * rng.random((count, 1, 1))
    links = rng.random((count, n, n)) * (1 - np.eye(n))
    yield links - np.eye(n) * links.sum(-1, keepdims=True)
    repeated_row, block_of_zeros = rng.normal(size=(2, count, n, n))
    repeated_row[:, -1] = repeated_row[:, 0]
    yield repeated_row
    block_of_zeros[:, : n // 2 + 1, n // 2 :] = 0
    yield block_of_zeros[:, rng.permutation(n)]
    yield np.zeros((count, n, n))


def well_conditioned_matrices(rng, count, n):
    noise = rng.uniform(-1, 1, (count, n, n))
    yield np.linalg.qr(noise).Q
    yield np.eye(n) + np.triu(noise, 1) / n
    yield np.eye(n) + np.tril(noise, -1) / n
    yield (3 * np.eye(n) + np.triu(np.tril(noise, 1), -1) / 2)[:, rng.permutation(n)]


def test_dependent_rows_that_leave_a_rounding_error(kernel_set):
    a = [[4, 8, 12], [5, 1, 6], [7, 7, 14]]
    for call in linalg.inv, linalg.lu, lambda a: linalg.solve(a, [1, 2, 3]):
        for dtype in float, np.float32, complex:
            with pytest.raises(SingularMatrixError, match="Singular matrix"):
                call(np.array(a, dtype))
    assert issubclass(SingularMatrixError, np.linalg.LinAlgError)


@pytest.mark.parametrize("n", SIZES)
def test_singular_in_any_units(kernel_set, n):
    rng, count = np.random.default_rng(n), count_for(n)
    for a in singular_matrices(rng, count, n):
        for scaled in a, a * units(rng, count, n) * units(rng, count, n).mT, a * (1 + 2j):
            assert np.isnan(linalg.solve(scaled, np.ones(n), singular="nan")).all()
            assert np.isnan(linalg.inv(scaled[0], singular="nan")).all()


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize(("by_row", "by_column"), [(1, 0), (0, 1), (1, 1)])
def test_bad_scaling_is_not_singularity(kernel_set, n, by_row, by_column):
    rng, count = np.random.default_rng(n), count_for(n)
    for a in well_conditioned_matrices(rng, count, n):
        rows, columns = units(rng, count, n) ** by_row, units(rng, count, n) ** by_column
        scaled, x = rows * a * columns.mT, rng.normal(size=(count, n, 1))
        b = rows * (a @ x)
        np.testing.assert_allclose(linalg.solve(scaled, b) * columns, x, atol=1e-9)
        np.testing.assert_allclose(linalg.lu(scaled[0]).solve(b[0]) * columns[0], x[0], atol=1e-9)
        inverse = linalg.inv(scaled) * columns * rows.mT
        np.testing.assert_allclose(inverse, np.linalg.inv(a), atol=1e-9)
        sign, size = np.linalg.slogdet(a)
        size += np.log(rows * columns).sum((1, 2))
        np.testing.assert_allclose(linalg.slogdet(scaled), (sign, size), rtol=1e-12, atol=1e-9)


def test_a_large_row_does_not_take_the_pivot(kernel_set):
    a, b = np.array([[2, 2e100], [1, 1]]), [2e100, 2]
    np.testing.assert_allclose(linalg.solve(a, b), [1, 1], rtol=1e-15)
    np.testing.assert_allclose(linalg.solve(1j * a, b), [-1j, -1j], rtol=1e-15)


def test_hilbert(kernel_set):
    exact = scipy.linalg.invhilbert(10)
    np.testing.assert_allclose(linalg.inv(scipy.linalg.hilbert(10)), exact, rtol=1e-3)
    np.testing.assert_allclose(linalg.inv([scipy.linalg.hilbert(10)] * 9)[8], exact, rtol=1e-3)
    with pytest.raises(SingularMatrixError):
        linalg.inv(scipy.linalg.hilbert(14))


def test_a_triangle_with_a_huge_inverse_is_solved_exactly(kernel_set):
    a = np.eye(100) - np.triu(np.ones((100, 100)), 1)
    assert linalg.inv(a)[0, -1] == pytest.approx(2.0**98, rel=1e-14)


@pytest.mark.parametrize("n", [2, 6, 40])
@pytest.mark.parametrize("scale", [2.0**-1065, 2.0**-1000, 2.0**1000, 2.0**1021])
def test_the_ends_of_the_range(kernel_set, n, scale):
    a = 4 * np.eye(n) + 4 * np.eye(n, k=1) - 4 * np.eye(n, k=-1)
    x = np.arange(n) % 2 / 2
    for matrices in a * scale, [a * scale] * 5:
        np.testing.assert_allclose(linalg.solve(matrices, a @ x * scale) - x, 0, atol=1e-14)
        size = np.linalg.slogdet(a).logabsdet + n * np.log(scale)
        np.testing.assert_allclose(linalg.slogdet(matrices).logabsdet, size, rtol=1e-14)


def test_overflow_on_the_way_to_a_solution(kernel_set):
    x = linalg.solve([[1.0, 1], [-1, 1]], [1.5e308, 1.5e308])
    np.testing.assert_array_equal(x, [0, 1.5e308])
    x = linalg.solve(np.diag([1e-200, 1]), [1e200, 1])
    np.testing.assert_array_equal(x, [np.inf, 1])


@pytest.mark.parametrize("count", [1, 9])
def test_determinants(kernel_set, count):
    def det(a):
        return linalg.det([a] * count)[-1]

    assert det(np.diag([5, 5])) == 25
    assert det(np.diag([5] * 7)) == 5**7
    assert det([[49, 98], [49, 98]]) == 0
    assert det(np.ones((6, 6))) == 0
    for repeats in 2, 5, 40:
        sizes = np.repeat([2.0**900, 2.0**-900], repeats)
        assert det(np.diag(sizes)) == det(np.diag(sizes[::-1])) == 1
    assert det(np.diag([1e200, -1e200])) == -np.inf
    assert det(np.diag([1e-200, 1e-200])) == 0
    assert det([[1e-200, 2e-200], [3e200, 4e200]]) == pytest.approx(-2, rel=1e-15)
    assert linalg.slogdet(np.zeros((3, 3))) == (0, -np.inf)
    assert linalg.slogdet(np.diag([1 + 2.0**-40, 1])).logabsdet == pytest.approx(
        2.0**-40, abs=1e-23
    )


def test_one_member_does_not_abort_a_stack(kernel_set):
    eye = np.eye(3)
    result = linalg.inv([eye, np.ones((3, 3)), 2 * eye], singular="nan")
    np.testing.assert_array_equal(result, [eye, eye * np.nan, eye / 2])


@pytest.mark.parametrize("dtype", [float, np.float32, complex])
@pytest.mark.parametrize("n", [2, 7, 50])
def test_the_first_singular_member_is_named(n, dtype):
    a = np.tile(np.eye(n, dtype=dtype), (3, 40000 // n**2, 1, 1))
    a[1, 5] = a[2, 3] = 1
    with pytest.raises(SingularMatrixError, match=r"a\[1, 5\] is singular") as caught:
        linalg.inv(a)
    assert pickle.loads(pickle.dumps(caught.value)).index == (1, 5)
    with pytest.raises(SingularMatrixError, match=r"a\[1, 0\] is singular"):
        linalg.solve(a[:, 5:6], np.ones((2, 1, 4, n, 1)))


@pytest.mark.parametrize("n", [1, 3, 6, 50])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [float, complex])
def test_entries_that_are_not_finite(kernel_set, n, bad, dtype):
    rng = np.random.default_rng(n)
    good = rng.normal(size=(9, n, n)).astype(dtype)
    for i, j in (0, 0), (n - 1, n - 1), (n // 2, 0), (0, n - 1):
        spoiled = good.copy()
        spoiled[6, i, j] = bad
        for call in linalg.inv, linalg.det, linalg.slogdet, lambda a: linalg.solve(a, np.ones(n)):
            with pytest.raises(LinAlgError, match=rf"a\[6, {i}, {j}\] is .*(NaN|inf)"):
                call(spoiled)
            with pytest.raises(LinAlgError, match=rf"a\[{i}, {j}\] is "):
                call(spoiled[6])
        with pytest.raises(LinAlgError, match=rf"b\[6, {i}, {j}\] is "):
            linalg.solve(good, spoiled)
        with pytest.raises(LinAlgError, match=rf"b\[{i}\] is "):
            linalg.solve(np.eye(n), spoiled[6, :, j])
        for x in linalg.inv(spoiled, singular="nan"), linalg.solve(good, spoiled, singular="nan"):
            assert np.isnan(x[6]).all()
            assert np.isfinite(np.delete(x, 6, axis=0)).all()
