"""Factors, triangles, errors, bounds and surfaces, from C and from Numba."""

import numpy as np
import pytest
from compiled import c_api as c
from compiled.c_api import CONSTANTS, api, layout, matrices, pointer, with_workspace
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore
from lsqcore import linalg, optimize

rng = np.random.default_rng(0)


def definite(n):
    root = rng.normal(size=(n, n))
    return root @ root.T + np.eye(n)


def cholesky(a, x, order="C"):
    return with_workspace("cholesky", [len(a)], layout(order), len(a), *matrices(order, a, x))


def triangular(flags, a, b, x, order="C"):
    arguments = layout(order), flags, *b.shape, *matrices(order, a, b, x)
    return with_workspace("solve_triangular", b.shape, *arguments)


def regress(name, a, order, *vectors):
    arguments = layout(order), *a.shape, *matrices(order, a), *map(pointer, vectors)
    return with_workspace(name, a.shape, *arguments)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n", [1, 2, 5, 8, 9, 70, 270])
def test_triangles_give_pythons_bits(kernel_set, n, order):
    a, x = np.asarray(definite(n), order=order), np.empty((n, n), order=order)
    a[np.triu_indices(n, 1)] = np.nan
    assert cholesky(a, x, order) == 0
    assert_array_equal(x, linalg.cholesky(a))
    for k in 1, 5:
        b, y = np.asarray(rng.normal(size=(n, k)), order=order), np.empty((n, k), order=order)
        arguments = layout(order), n, k, *matrices(order, a, b, y)
        assert with_workspace("solve_definite", (n, k), *arguments) == 0
        assert_array_equal(y, linalg.solve(a, b, assume_a="pos", lower=True))
        for trans in 0, 1:
            flags = CONSTANTS["LOWER"] + trans * CONSTANTS["TRANSPOSED"]
            assert triangular(flags, x, b, y, order) == 0
            assert_array_equal(y, linalg.solve_triangular(x, b, trans, lower=True))
    assert cholesky(a, a, order) == 0
    assert_array_equal(a, x)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("m", [4, 30, 5000])
def test_errors_are_those_of_a_fit(m, order):
    a = np.asarray(rng.normal(size=(m, 4)) * [1, 1e9, 1e-9, 1e200], order=order)
    b, x, errors, rss = rng.normal(size=m), np.empty(4), np.empty(4), np.empty(1)
    for weights in None, 1e30 * rng.uniform(0, 2, m) * (np.arange(m) != 7):
        assert regress("weighted_lstsq", a, order, b, weights, x, errors, rss) == 0
        fit = lsqcore.fit(a, b, intercept=False, weights=weights)
        assert_array_equal(x, fit.coef)
        assert_allclose(errors, fit.stderr if m > 4 else np.nan, rtol=1e-14)
        assert rss[0] == fit.rss


@pytest.mark.parametrize("shape", [(1, 1), (3, 9), (6, 6), (400, 7)])
def test_nnls_gives_pythons_bits(shape):
    a, b, x, rss = rng.normal(size=shape), rng.normal(size=shape[0]), np.empty(shape[1]), np.ones(1)
    assert regress("nnls", a, "C", b, x, rss) == 0
    expected, norm = optimize.nnls(a, b)
    assert_array_equal([*x, *rss], [*expected, norm * norm])


@pytest.mark.parametrize("degree", [0, 1, 3])
def test_surfaces_give_pythons_bits(degree):
    x, y, z, weights = rng.uniform(1, 2, (4, 300))
    coef, sizes = np.empty((degree + 1) * (degree + 2) // 2), (300, degree)
    pointers = map(pointer, (x, y, z, weights, coef, None))
    assert with_workspace("polyfit2d", sizes, *sizes, *pointers) == 0
    assert_array_equal(coef, lsqcore.polyfit2d(x, y, z, degree, weights=weights).coef)


@pytest.mark.parametrize("n", [3, 20])
def test_failures_leave_the_outputs_alone(n):
    x, eye, ones = np.full((n, n), 7.0), np.eye(n), np.ones((n, n))
    for status, found in [
        ("NOT_DEFINITE", cholesky(ones, x)),
        ("BAD_VALUE", cholesky(eye * np.nan, x)),
        ("SINGULAR", triangular(1, ones - eye, ones, x)),
        ("OVERFLOW", triangular(1, eye * 1e-200, ones * 1e200, x)),
        ("BAD_ARGUMENT", triangular(3, eye, ones, x)),
        ("BAD_VALUE", regress("nnls", eye, "C", ones * np.inf, x, None)),
        ("BAD_VALUE", regress("nnls", eye[:, :2], "C", ones * np.inf, x, None)),
        ("OVERFLOW", regress("nnls", eye * 1e-200, "C", ones * 1e200, x, None)),
        ("BAD_ARGUMENT", regress("nnls", eye, "C", None, x, None)),
        ("SMALL_WORKSPACE", api.nnls(101, n, n, *c.matrices("C", eye), *[pointer(x)] * 4, 8)),
        ("SINGULAR", regress("weighted_lstsq", ones, "C", eye, None, x, x, None)),
        ("BAD_VALUE", regress("weighted_lstsq", eye, "C", eye, -ones, x, x, None)),
    ]:
        assert found == CONSTANTS[status]
    assert (x == 7).all()


def test_numba_forms():
    numba, nb = pytest.importorskip("numba"), pytest.importorskip("lsqcore.numba_api")

    @numba.njit
    def everything(a, b, w):
        factor, (x, errors) = nb.cholesky(a), nb.weighted_lstsq(a[:, :2], b, w)
        solved = nb.solve_triangular(factor, b, trans=1, lower=True), nb.solve_definite(a, b)
        return factor, x, errors, *solved, nb.nnls(a, b), nb.polyfit2d(a[0], a[1], b, 1, w)

    a, b, w = definite(6), rng.normal(size=6), rng.uniform(1, 2, 6)
    fit, factor = lsqcore.fit(a[:, :2], b, intercept=False, weights=w), linalg.cholesky(a)
    solved = linalg.solve(factor.T, b), linalg.solve(a, b)
    surface = lsqcore.polyfit2d(a[0], a[1], b, 1, weights=w).coef
    expected = factor, fit.coef, fit.stderr, *solved, optimize.nnls(a, b)[0], surface
    for function in everything, everything.py_func:
        for pair in zip(function(a, b, w), expected, strict=True):
            assert_allclose(*pair, rtol=1e-12)
        with pytest.raises(linalg.NotPositiveDefiniteError):
            function(-a, b, w)


def test_out_is_filled_and_nothing_is_allocated():
    numba, nb = pytest.importorskip("numba"), pytest.importorskip("lsqcore.numba_api")
    from numba.core.runtime import _nrt_python, rtsys

    @numba.njit
    def repeat(a, b, x, inverse, count):
        for _ in range(count):
            nb.inv(a, out=inverse)
            nb.solve(a, b, out=x)
        return nb.polyval(x, b[:2], out=x)

    def allocations(count):
        before = rtsys.get_allocation_stats().alloc
        assert_allclose(repeat(a, b, x, inverse, count), b[0] + b[1] * linalg.solve(a, b))
        return rtsys.get_allocation_stats().alloc - before

    a, b, x, inverse = definite(8), rng.normal(size=8), np.empty(8), np.empty((8, 8))
    repeat(a, b, x, inverse, 0)
    _nrt_python.memsys_enable_stats()
    assert allocations(1) == allocations(100) > 0  # for passing the arguments in
    _nrt_python.memsys_disable_stats()
    assert_array_equal(inverse, linalg.inv(a))
    for function in repeat, repeat.py_func:
        with pytest.raises(ValueError, match="shape of the result"):
            function(a, b, x[:7], inverse, 1)
        with pytest.raises(ValueError, match="overlap"):
            function(a, b, b, inverse, 0)
    with pytest.raises(TypeError, match="float64"):
        nb.inv(a, out=inverse.astype("f4"))
    with pytest.raises(numba.TypingError, match="float64"):
        numba.njit(lambda a, out: nb.inv(a, out=out))(a, inverse.astype("f4"))
