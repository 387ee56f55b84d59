"""`lstsq` and `pinv`."""

from fractions import Fraction

import numpy as np
import pytest
from exact import exact_fit
from hypothesis import given
from hypothesis import strategies as st
from linalg.parity import compare, layouts

from lsqcore import linalg

SHAPES = [(9, 4), (4, 4), (3, 7), (1, 1), (5, 1), (1, 5), (0, 3), (3, 0), (0, 0), (700, 21)]


def draw(shape, dtype="f8", seed=0):
    real, imaginary = 9 * np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def with_singular_values(m, values, seed=0):
    n = len(values)
    u, v = np.linalg.qr(draw((m, n), seed=seed)).Q, np.linalg.qr(draw((n, n), seed=seed + 1)).Q
    return u * values @ v


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8", "i8", "c8", "c16"])
@pytest.mark.parametrize("shape", SHAPES)
def test_like_numpy(dtype, shape):
    a = draw(shape, dtype)
    compare("pinv", a)
    compare("pinv", draw((2, 3, *shape), dtype))
    for b_shape in shape[:1], (shape[0], 3), (shape[0], 0):
        for other in "f8", "f4", "c16":
            compare("lstsq", a, draw(b_shape, other, seed=1))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_layouts(kernel_set, dtype):
    a, b = draw((900, 11), dtype), draw((900, 2), dtype, seed=1)
    for a_view, b_view in zip(layouts(a), layouts(b), strict=True):
        compare("pinv", a_view)
        if a_view.ndim == 2:
            compare("lstsq", a_view, b_view)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses_and_keywords():
    a, b = draw((5, 3)), draw((5, 2), seed=1)
    compare("lstsq", a=a.tolist(), b=np.matrix(b), rcond=None)
    compare("pinv", a=np.matrix(a))
    compare("pinv", a[:3], hermitian=True)
    stack = np.array([with_singular_values(6, [1, 1e-2, 1e-4])] * 3)
    for matrices in stack, stack.mT, stack[:, :3]:
        for keywords in {"rcond": [1e-1, 1e-3, 0]}, {"rtol": 1e-3}, {"rtol": None}:
            compare("pinv", matrices, **keywords)


@pytest.mark.parametrize("rcond", [-1, 0, 1e-9, 1e-3, 0.5, 1, 7])
@pytest.mark.parametrize("values", [[1, 0.1, 1e-2, 1e-4], [1, 1, 1, 1e-2]])
def test_an_explicit_rcond_means_what_it_does_in_numpy(rcond, values):
    a = with_singular_values(30, values)
    compare("lstsq", a, draw((30,)), rcond)
    compare("lstsq", a.T, draw((4, 2)), rcond)


def test_an_explicit_rcond_cuts_a_small_column():
    a, b = draw((30, 3)) * [1, 1e-6, 1], draw((30,), seed=1)
    compare("lstsq", a, b, 1e-3)
    assert linalg.lstsq(a, b, 1e-3)[2] == 2


@pytest.mark.parametrize("n", [80, 131])
def test_many_columns(kernel_set, n):
    a, b = draw((1500, n)), draw((1500,), seed=1)
    compare("lstsq", a, b)
    compare("pinv", a)
    compare("pinv", a + 100)
    a[:, 7], a[:, 9], a[:, 11] = a[:, 0], 0, a[:, 11] * 1e-200
    for matrix in a, 0 * a:
        expected = np.linalg.svd(matrix, compute_uv=False)
        np.testing.assert_allclose(linalg.lstsq(matrix, b)[3], expected, rtol=1e-13, atol=1e-11)


@pytest.mark.parametrize("n", [6, 12, 17])
def test_ill_conditioned_solutions_are_accurate(kernel_set, n):
    a, b = np.vander(np.linspace(0, 1, 40), n), draw((40,))
    exact_a, exact_b = (np.vectorize(Fraction, [object])(values) for values in (a, b))
    rows = exact_a.T @ np.c_[exact_a, exact_b]
    for i in range(n):
        top = rows[i] / rows[i, i]
        rows -= np.outer(rows[:, i], top)
        rows[i] = top
    np.testing.assert_allclose(linalg.lstsq(a, b)[0], rows[:, n].astype(float), rtol=1e-12)


def test_an_offset_is_not_low_rank(kernel_set):
    k = np.arange(50)
    x, _, rank, _ = linalg.lstsq(np.c_[np.ones(50), 1.8e9 + k], 3 + k / 2)
    assert rank == 2
    np.testing.assert_allclose(x, [3 - 0.9e9, 0.5], rtol=1e-14)


def test_true_low_rank_is_found(kernel_set):
    group = np.arange(3000) % 3
    a, b = np.c_[np.ones(3000), np.eye(3)[group]], 2.0 + 2 * group
    x, residuals, rank, _ = linalg.lstsq(a, b)
    assert (rank, residuals.shape) == (3, (0,))
    np.testing.assert_allclose(x, [3, -1, 1, 3], rtol=1e-13)
    np.testing.assert_allclose(linalg.pinv(a) @ b, [3, -1, 1, 3], rtol=1e-13)


@given(*[st.integers(1, 12)] * 3, st.integers(0, 2**32), st.sampled_from(["f8", "c16"]))
def test_units_change_neither_rank_nor_predictions(m, n, rank, seed, dtype):
    a, b = draw((m, rank), dtype, seed) @ draw((rank, n), seed=seed + 1), draw((m,), seed=seed + 2)
    expected = np.linalg.lstsq(a, b, rcond=1e-10)[0]
    np.testing.assert_allclose(linalg.lstsq(a, b)[0], expected, atol=1e-9 * abs(expected).max())
    scaled = a * 10.0 ** np.random.default_rng(seed).uniform(-100, 100, n)
    x, _, found, _ = linalg.lstsq(scaled, b)
    assert found == min(m, n, rank)
    np.testing.assert_allclose(scaled @ x, a @ expected, atol=1e-7)


@pytest.mark.parametrize("unit", [1e-100, 1e-20, 1e-5, 1e5, 1e100])
def test_least_norm_beside_a_column_in_other_units(unit):
    u, v = draw((2, 40))
    x, _, rank, _ = linalg.lstsq(np.c_[u, unit * v, 2 * u, 0 * u], 5 * u + 3 * v)
    assert rank == 2
    np.testing.assert_allclose(x, [1, 3 / unit, 2, 0], rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-300, 1e306])
def test_the_ends_of_the_range(scale):
    a, b = draw((900, 3)), draw((900,), seed=1)
    for matrix in a, np.c_[a, a]:
        expected = np.linalg.lstsq(matrix, b)[0]
        np.testing.assert_allclose(linalg.lstsq(matrix * scale, b * scale)[0], expected, rtol=1e-10)
    np.testing.assert_allclose(linalg.pinv(a[:9] * scale) * scale, np.linalg.pinv(a[:9]), rtol=1e-9)


@pytest.mark.parametrize("shape", [(8, 3), (3, 3), (2, 4)])
def test_a_stack_equals_its_members(shape):
    a, b = draw((300, 1, *shape)), draw((2, shape[0], 2), seed=1)
    a[5, ..., 1] = a[5, ..., 0]
    a[6] = 0
    for rcond in None, 0.3:
        x, residuals, rank, values = linalg.lstsq(a, b, rcond)
        for i, j in (0, 0), (5, 1), (6, 0), (299, 1):
            alone = linalg.lstsq(a[i, 0], b[j], rcond)
            np.testing.assert_allclose(x[i, j], alone[0], atol=1e-13)
            np.testing.assert_allclose(residuals[i, j], alone[1] if alone[1].size else np.nan)
            assert rank[i, j] == alone[2]
            np.testing.assert_allclose(values[i, j], alone[3], atol=1e-12)
    compare("pinv", a, 1e-10)
    assert linalg.lstsq(a[:0], b[0, :, 0])[0].shape == (0, 1, shape[1])


@pytest.mark.parametrize("m", [12, 20, 2000])
@pytest.mark.parametrize("condition", [3, 15, 100, 1e6, 1e12])
def test_pinv_is_as_accurate_as_the_svd(kernel_set, m, condition):
    a = with_singular_values(m, np.geomspace(1, 1 / condition, 12))
    ours, allowed = linalg.pinv(a), 20 * condition * np.finfo(float).eps
    assert np.abs(ours @ a - np.eye(12)).max() < allowed
    for row in 0, m - 1:
        exact = exact_fit(a, np.arange(m) == row, intercept=False).coef
        assert np.abs(ours[:, row] - exact).max() < allowed * np.abs(ours).max()


@pytest.mark.parametrize("shape", [(4000, 3), (3, 3), (2, 5), (4, 6, 2)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_entries_that_are_not_finite(shape, bad):
    a, b = draw(shape), draw(shape[-2:-1])
    spoiled_a, spoiled_b = a.copy(), b.copy()
    spoiled_a[..., 1, 0] = spoiled_b[1] = bad
    for call in linalg.pinv, lambda a: linalg.lstsq(a, b):
        with pytest.raises(linalg.LinAlgError, match=r"a\[(0, )?1, 0\] is "):
            call(spoiled_a)
    with pytest.raises(linalg.LinAlgError, match=r"b\[1\] is "):
        linalg.lstsq(a, spoiled_b)


def test_bad_arguments():
    with pytest.raises(linalg.LinAlgError, match="Incompatible dimensions"):
        linalg.lstsq(np.ones((3, 2)), np.ones(2))
    with pytest.raises(ValueError, match="rcond is NaN"):
        linalg.lstsq(np.eye(2), np.ones(2), np.nan)
    with pytest.raises(ValueError, match="both"):
        linalg.pinv(np.eye(2), 0.1, rtol=0.1)


@pytest.mark.parametrize("n", [*range(1, 42), 64, 130])
@pytest.mark.parametrize("values", [(3, 2), (1, 1), (1e200, 1e188)])
def test_singular_values(kernel_set, n, values):
    values = np.geomspace(*values, n)
    for a in with_singular_values(n + 3, values), np.diag(values[::-1]):
        found = linalg.lstsq(a, np.ones(len(a)))[3]
        np.testing.assert_allclose(found, values, rtol=0, atol=1e-14 * values[0])
    np.testing.assert_allclose(found, values, rtol=4e-15)


@pytest.mark.parametrize("n", [1, 2, 3, 7, 12, 13])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_long_stack_with_hard_members(kernel_set, n, dtype):
    a, b = draw((70, n + 4, n), dtype), draw((70, n + 4, 2), dtype, seed=1)
    a[3], b[4], b[5] = 0, 0, a[5] @ np.ones((n, 2), dtype)
    a[6] *= 1e-30
    a[7, :, -1] = a[7, :, 0]
    a[8] = with_singular_values(n + 4, np.geomspace(1, 1e-5, n))
    rtol = 1e-12 if dtype == "f8" else 1e-6
    for matrices in a, np.asfortranarray(a), np.repeat(a, 2, axis=0)[::2]:
        x, residuals, rank, values = linalg.lstsq(matrices, b)
        for i in range(0, 70, 1 if matrices is a else 23):
            alone = linalg.lstsq(a[i], b[i])
            assert np.linalg.norm(x[i] - alone[0]) <= rtol * np.abs(alone[0]).max() * n
            assert rank[i] == alone[2]
            if i != 5:
                expected = alone[1] if alone[1].size else np.nan
                np.testing.assert_allclose(residuals[i], expected, rtol)
            expected = np.linalg.svdvals(a[i].astype(float))
            np.testing.assert_allclose(values[i], expected, rtol, 1e-13 * expected[0])
    b[41, 2, 1] = np.inf
    with pytest.raises(np.linalg.LinAlgError, match=r"b\[41, 2, 1\] is inf"):
        linalg.lstsq(a, b)
