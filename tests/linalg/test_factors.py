"""Cholesky, QR, triangular and positive definite systems, and the rank."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linalg.parity import compare, layouts
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import lsqcore
from lsqcore import linalg

EPS = np.finfo(float).eps
SHAPES = [(1, 1), (3, 3), (9, 9), (41, 41), (19, 2, 2), (2, 9, 4, 4), (11, 7, 7), (5, 33, 33)]


def random(shape, dtype="f8", seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=shape)
    return (a + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else a).astype(dtype)


def whole_factor(shape, seed=0):
    """Small whole numbers and powers of two, so that every product and quotient is exact."""
    rng, n = np.random.default_rng(seed), shape[-1]
    below = np.tril(rng.integers(-2, 3, shape), -1)
    return below + np.eye(n) * 2.0 ** rng.integers(5, 8, (*shape[:-1], 1))


def with_junk(a, lower, diagonal=False):
    """NaN wherever a function of one triangle must not look."""
    kept = np.tri(a.shape[-1], k=-diagonal, dtype=bool)
    return np.where(kept if lower else kept.T, a, np.nan).astype(a.dtype)


@pytest.mark.parametrize("shape", [*SHAPES, (130, 130), (331, 331)])
@pytest.mark.parametrize("lower", [True, False])
def test_exact_cholesky_factors_and_solutions(kernel_set, shape, lower):
    factor, n = whole_factor(shape), shape[-1]
    a, x = factor @ factor.mT, np.arange(3.0 * n).reshape(n, 3) % 7
    for view in layouts(with_junk(a, lower)) if n < 100 else [with_junk(a, lower)]:
        found = linalg.cholesky(view, upper=not lower)
        assert_array_equal(found if lower else found.mT, np.broadcast_to(factor, view.shape))
        for columns in x[:, :1], x:
            found = linalg.solve(view, a @ columns, assume_a="pos", lower=lower)
            assert_array_equal(found, np.broadcast_to(columns, found.shape))


@given(
    st.sampled_from([*SHAPES, (150, 150)]),
    st.sampled_from([0, 1, 2, 3, 40]),
    st.sampled_from(["f8", "f4", "c16"]),
    st.sampled_from(["N", "T", "C"]),
    st.booleans(),
    st.booleans(),
)
def test_triangular_systems(kernel_set, shape, k, dtype, trans, lower, unit):
    n = shape[-1]
    t = np.tril(random(shape, dtype), -1) / n + (1 if unit else 2 + random((), dtype)) * np.eye(n)
    t = (t if lower else t.mT).astype(dtype)
    b = random((n, k) if k else n, dtype, seed=1)
    used = {"N": t, "T": t.mT, "C": t.conj().mT}[trans]
    for view in layouts(with_junk(t, lower, unit)):
        x = linalg.solve_triangular(view, b, trans, lower, unit)
        assert x.dtype == dtype
        product = used @ x if k else (used @ x[..., None])[..., 0]
        assert_allclose(product - b, 0, atol=40 * np.finfo(dtype).eps)


def assert_is_qr(a, q, r):
    sizes = np.abs(a).max(axis=-2, keepdims=True) + 5e-324
    # Equal entries round alike, so errors can grow in step with the rows, as LAPACK's do.
    bound = (10 + 5 * a.shape[-2]) * EPS
    assert_allclose(q @ (r / sizes), a / sizes, rtol=0, atol=bound)
    assert_allclose(q.mT @ q - np.eye(q.shape[-1]), 0, atol=bound)
    assert not np.tril(r, -1).any()


@given(
    st.sampled_from([(), (), (3,), (2, 9)]),
    st.sampled_from([1, 2, 3, 4, 7, 8, 17, 33, 100, 141]),
    st.sampled_from([1, 2, 3, 4, 7, 8, 17, 33, 100, 141]),
    st.sampled_from(["reduced", "complete"]),
)
def test_qr_of_any_shape_is_numpys(kernel_set, stack, m, n, mode):
    a = random((*(stack if m * n < 2000 else ()), m, n))
    assert_is_qr(a, *linalg.qr(a, mode))
    compare("qr", a, mode)
    compare("qr", a, "r")


@pytest.mark.parametrize("shape", [(70_001, 1), (9000, 10), (1100, 64)])
def test_qr_of_a_tall_matrix_is_numpys(shape):
    a = random(shape)
    for view in a, np.asfortranarray(a), a[::-1], a.astype("f4"):
        compare("qr", view)
        compare("qr", view, "r")
    a[-5, 0] = np.nan
    with pytest.raises(linalg.LinAlgError, match=rf"a\[{len(a) - 5}, 0\]"):
        linalg.qr(a)


@pytest.mark.parametrize("shape", [(4, 4), (9, 4, 4), (9, 12, 6), (40, 20), (110, 110)])
def test_qr_of_awkward_matrices(kernel_set, shape):
    a, (m, n) = random(shape), shape[-2:]
    graded = a * 10.0 ** np.linspace(0, -250, m)[:, None]
    for hard in a * 1e300, a * 1e-300, a * 10.0 ** np.linspace(-200, 200, n), graded, a * 0 + 1:
        assert_is_qr(hard, *linalg.qr(hard))
    for plain in 0 * a, np.triu(a), np.where(np.eye(m, n), -0.0, a):
        compare("qr", plain)


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8", "i8", "c8", "c16"])
@pytest.mark.parametrize("shape", [(3, 3), (10, 10), (9, 3, 3), (0, 0), (0, 3, 3), (2, 0, 0)])
def test_dtypes_and_layouts_are_numpys(dtype, shape):
    g = random(shape, np.result_type(dtype, float))
    a = (g @ g.conj().mT + 5 * np.eye(shape[-1])).round().astype(dtype)
    for view in layouts(a):
        for upper in False, True:
            compare("cholesky", view, upper=upper)
        for mode in "reduced", "complete", "r", "raw":
            compare("qr", view, mode)
        if a.size:
            compare("matrix_rank", view)
        x = linalg.solve(view, view, assume_a="pos")
        assert x.dtype == np.linalg.solve(view, view).dtype
        assert_allclose(x - np.eye(shape[-1]), 0, atol=1e-12)


@pytest.mark.parametrize("shape", [(3, 3), (9, 3, 3), (20, 20)])
def test_units_do_not_matter(kernel_set, shape):
    factor, n = whole_factor(shape), shape[-1]
    x = np.arange(1.0, n + 1)[:, None]
    for low, high in (-520, -520), (-500, 490), (0, 40), (490, 490):
        units = 2.0 ** np.linspace(low, high, n).round()[:, None]
        a = factor @ factor.mT * units * units.T
        assert_array_equal(linalg.cholesky(a), factor * units)
        found = linalg.solve(a, factor @ factor.mT @ x * units, assume_a="pos")
        assert_array_equal(found * units - x, 0)
    for scale in 2.0**-1060, 2.0**1010:
        for sides in x, x.repeat(3, 1):
            found = linalg.solve_triangular(factor * scale, factor @ sides * scale, lower=True)
            assert_array_equal(found - sides, 0)


@pytest.mark.parametrize("n", [2, 6, 40, 300])
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_the_member_that_is_not_definite_is_named(n, dtype):
    a = np.tile(np.eye(n, dtype=dtype), (2, 3, 1, 1))
    a[1, 1:, -1, 0] = a[1, 1:, 0, -1] = 2
    for call in linalg.cholesky, lambda a: linalg.solve(a, np.ones(n), assume_a="pos"):
        with pytest.raises(linalg.NotPositiveDefiniteError, match=r"a\[1, 1\]") as caught:
            call(a)
        assert caught.value.index == (1, 1)
    x = linalg.solve(a, np.ones(n), assume_a="pos", singular="nan")
    assert np.isnan(x[1, 1:]).all()
    assert (x[0] == 1).all()


@pytest.mark.parametrize("n", [3, 12, 70])
def test_a_definite_system_that_is_singular_but_for_rounding_raises(kernel_set, n):
    g = (
        random((40, n, n - 1))
        * np.logspace(0, 5, n)[:, None] ** np.arange(2).repeat(20)[:, None, None]
    )
    x = linalg.solve(g @ g.mT, np.ones(n), assume_a="pos", singular="nan")
    assert np.isnan(x).all()
    hilbert = 1 / (np.arange(10) + np.arange(1, 11)[:, None])
    assert_allclose(linalg.solve(hilbert, hilbert.sum(1), assume_a="pos"), 1, rtol=1e-2)


@pytest.mark.parametrize("n", [3, 40])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_entries_that_are_not_finite_are_named(n, bad, dtype):
    for place in (2, 1), (1, 1):
        a = np.tile(np.eye(n, dtype=dtype), (5, 1, 1))
        a[3, *place] = bad
        for call in (
            linalg.cholesky,
            linalg.qr,
            linalg.matrix_rank,
            lambda a: linalg.solve(a, np.ones(n), assume_a="pos", lower=True),
            lambda a: linalg.solve_triangular(a, np.zeros(n), lower=True),
            lambda a: linalg.solve_triangular(a, np.ones(n), "T", lower=True),
            lambda a: linalg.solve_triangular(a, np.ones((n, 5)), "T", lower=True),
        ):
            with pytest.raises(linalg.LinAlgError, match=rf"[aA]\[3, {place[0]}, 1\] is"):
                call(a)
    with pytest.raises(linalg.LinAlgError, match=r"b\[0\] is"):
        linalg.solve_triangular(np.eye(n), a[3, 1:, 1].tolist() + [0], lower=True)  # noqa: RUF005


def test_refusals():
    with pytest.raises(linalg.SingularMatrixError, match=r"a\[1\]"):
        linalg.solve_triangular([np.eye(2), [[1, 1], [5, 0]]], [1, 1])
    with pytest.raises(ValueError, match="trans"):
        linalg.solve_triangular(np.eye(2), [1, 1], trans="H")
    with pytest.raises(ValueError, match="assume_a"):
        linalg.solve(np.eye(2), [1, 1], assume_a="banded")
    with pytest.raises(ValueError, match="mode"):
        linalg.qr(np.eye(2), "thin")


def test_a_complex_solution_keeps_its_parts_in_proportion_near_overflow():
    x = linalg.solve_triangular([[2.0**-1000 * 1j, 0], [0, 1]], [2.0**-990 + 2.0**-900 * 1j, 3])
    assert_array_equal(x, [2.0**100 - 1024j, 3])


@given(st.sampled_from([(), (30,)]), st.integers(1, 30), st.integers(1, 30), st.integers(0, 30))
def test_the_rank_of_a_product_of_whole_numbers(stack, m, n, rank):
    rank = min(rank, m, n)
    a = whole_factor((*stack, m, m))[..., :rank] @ whole_factor((*stack, n, n), 1).mT[..., :rank, :]
    for scale in 1, 1e-200, 1e200:
        assert_array_equal(linalg.matrix_rank(a * scale), np.full(stack, rank))
    for tolerance in {"tol": 3000.5}, {"rtol": 0.3}, {"rtol": np.full(stack, 1e-3)}:
        compare("matrix_rank", a, **tolerance)


def test_the_thread_count_does_not_change_the_bits():
    a = random((420, 400))
    gram, results = a.T @ a, []
    for count in 1, 3:
        with threadpool_limits(count, "openmp"):
            results.append(np.vstack([*linalg.qr(a), linalg.cholesky(gram)]))
    assert_array_equal(*results)
    assert_is_qr(a, results[0][:420], results[0][420:820])


def test_no_name_of_numpys_is_lost():
    assert set(np.linalg.__all__) <= set(linalg.__all__) <= set(dir(linalg))


class Capsule:
    """An array that speaks only DLPack."""

    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, **options):
        if self.device != 1:
            raise BufferError("not on the CPU")
        return self.array.__dlpack__(**options)


def test_fits_read_arrays_of_other_libraries():
    x = np.arange(5.0)
    line = lsqcore.fit(Capsule(x), Capsule(1 + 2 * x), weights=Capsule(x + 1))
    assert_allclose(line(Capsule(x)), 1 + 2 * x)
    assert_allclose(lsqcore.fit_groups(x, 2 * x, Capsule(x % 2)).coef[:, 1], 2)
    assert_allclose(lsqcore.optimize.nnls(Capsule(np.eye(5)), Capsule(x))[0], x)
    with pytest.raises(TypeError, match=r"y is on a GPU"):
        lsqcore.polyfit(x, Capsule(x, device=2), 1)


def test_arrays_of_other_libraries():
    a = np.array([[4.0, 2], [2, 10]])
    assert_array_equal(linalg.cholesky(Capsule(a)), [[2, 0], [1, 3]])
    assert_array_equal(linalg.solve(Capsule(a), Capsule(a[0])), [1, 0])
    with pytest.raises(TypeError, match=r"b is on a GPU.*b\.cpu\(\)"):
        linalg.solve(a, Capsule(a, device=2))
    tracked = Capsule(a)
    tracked.requires_grad = True
    with pytest.raises(TypeError, match=r"a\.detach\(\)"):
        linalg.qr(tracked)
