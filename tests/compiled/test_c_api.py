"""The C API gives Python's bits, stays inside its memory, and reports what is wrong."""

import re
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from compiled import c_api as c
from compiled.c_api import CONSTANTS, api
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore
from lsqcore import linalg

OK, SINGULAR, BAD_VALUE, OVERFLOW, BAD_ARGUMENT, SMALL_WORKSPACE = range(6)
ROW_MAJOR = 101


def padded(values, order):
    """A copy inside a larger array of NaN."""
    whole = np.full(np.add(values.shape, 3), np.nan, order=order)
    whole[1:-2, 1:-2] = values
    return whole[1:-2, 1:-2]


def assert_only_inside(view, expected):
    assert_array_equal(view, expected)
    assert np.isfinite(view.base).sum() == view.size


def test_header_and_pxd_agree():
    pxd = Path(lsqcore.__file__).with_name("cython_api.pxd").read_text()
    assert {name: int(value) for name, value in re.findall(r"(\w+) = (\d+)", pxd)} == CONSTANTS
    assert [CONSTANTS[name] for name in list(CONSTANTS)[2:10]] == list(range(8))
    assert api.oldest_version <= api.version == lsqcore.cython_api.API_VERSION
    assert len({api.message(status) for status in range(9)}) == 9


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n", [1, 2, 3, 4, 7, 8, 9, 40, 131])
def test_solve_and_inv_give_pythons_bits(kernel_set, n, order):
    rng = np.random.default_rng(n)
    a = rng.normal(size=(n, n))
    for k in 1, 2, 5, 32, 37:
        b = rng.normal(size=(n, k))
        x = padded(b, order)
        assert c.solve(padded(a, order), x, x, order) == OK
        assert_only_inside(x, linalg.solve(a, b))
        packed = np.empty_like(b, order=order)
        assert c.solve(a.copy(order), b.copy(order), packed, order) == OK
        assert_array_equal(packed, x)
    x = padded(a, order)
    assert c.inv(x, x, order) == OK
    assert_only_inside(x, linalg.inv(a))


def test_badly_scaled_systems_are_solved(kernel_set):
    a = np.array([[2.0, 1], [1, 3]]) * [[1e-200], [1e100]]
    b = a @ [[1.0], [2]]
    assert c.solve(a, b, b) == OK
    assert_allclose(b, [[1], [2]], rtol=1e-15)


@given(st.integers(1, 30), st.integers(0, 3000), st.integers(1, 4), st.sampled_from("CF"))
def test_lstsq_gives_pythons_bits(kernel_set, n, extra, k, order):
    rng = np.random.default_rng(n + extra)
    a, b = rng.normal(size=(n + extra, n)) + extra % 3 * 50, rng.normal(size=(n + extra, k))
    x, rss = padded(np.zeros((n, k)), order), np.empty(k)
    assert c.lstsq(padded(a, order), padded(b, order), x, rss, order) == OK
    expected, residuals, _, _ = linalg.lstsq(a, b)
    assert_only_inside(x, expected)
    assert_array_equal(rss[: len(residuals)], residuals)


@given(st.integers(0, 12), st.integers(1, 5000), st.sampled_from([None, 1, 1e-60, 1e60]))
def test_polyfit_gives_pythons_bits(kernel_set, degree, extra, weight):
    rng = np.random.default_rng(extra)
    x, y = rng.uniform(3, 9, degree + extra), rng.normal(size=degree + extra)
    weights = weight and weight * rng.uniform(0.5, 2, len(x))
    coef, rss = np.empty(degree + 1), np.empty(1)
    assert c.polyfit(x, y, coef, weights, rss) == OK
    expected = lsqcore.polyfit(x, y, degree, weights=weights)
    assert_array_equal(coef, expected.coef)
    assert rss[0] == expected.rss


def test_points_of_zero_weight_are_left_out():
    x, y, coef = np.array([0, 1, np.nan, 2]), np.array([1, 3, np.inf, 5]), np.empty(2)
    assert c.polyfit(x, y, coef, np.array([1.0, 1, 0, 1])) == OK
    assert_allclose(coef, [1, 2], rtol=1e-15)


@pytest.mark.parametrize("degree", [0, 1, 2, 9])
def test_polyval_at_every_length(kernel_set, degree):
    rng = np.random.default_rng(degree)
    coef, points = rng.uniform(size=degree + 1), rng.uniform(size=140)
    exact = [float(sum(Fraction(a) * Fraction(x) ** k for k, a in enumerate(coef))) for x in points]
    whole = np.empty(140)
    assert c.polyval(coef, points, whole) == OK
    assert_allclose(whole, exact, rtol=1e-15)
    for n in range(140):
        values = points.copy()
        assert c.polyval(coef, values[:n], values) == OK
        assert_array_equal(values, [*whole[:n], *points[n:]])


@pytest.mark.parametrize("n", [2, 12])
def test_failures_leave_the_outputs_alone(kernel_set, n):
    x, rss, eye, ones = np.full((n, n), 7.0), np.full(n, 7.0), np.eye(n), np.ones((n, n))
    last_is_nan = eye.copy()
    last_is_nan[-1, -1] = np.nan
    for call in c.solve, lambda a, b, x: c.lstsq(a, b, x, rss):
        assert call(ones, eye, x) == SINGULAR
        assert call(last_is_nan, eye, x) == BAD_VALUE
        assert call(eye, last_is_nan, x) == BAD_VALUE
        assert call(eye * 1e-200, eye * 1e200, x) == OVERFLOW
    assert c.inv(ones, x) == SINGULAR
    assert c.inv(last_is_nan, x) == BAD_VALUE
    assert c.lstsq(eye[:-1], eye[:-1], x, rss) == SINGULAR
    points, coef = np.arange(n, dtype=float), x[0, :2]
    assert c.polyfit(ones[0], points, coef, None, rss) == SINGULAR
    assert c.polyfit(points[:0], points[:0], coef, None, rss) == SINGULAR
    assert c.polyfit(points, points, coef, 0 * points, rss) == SINGULAR
    assert c.polyfit(points, points, coef, points - 0.5, rss) == BAD_VALUE
    assert c.polyfit(points, last_is_nan[-1], coef, None, rss) == BAD_VALUE
    assert c.polyfit(points * 1e-200, points * 1e200, coef, None, rss) == OVERFLOW
    assert (x == 7).all()
    assert (rss == 7).all()


def test_each_bad_argument_is_refused():
    a, x, work = np.array([[1.0, 2], [3, 5]]), np.empty((2, 2)), np.empty(100_000, np.uint8)
    A, X, W = a.ctypes.data, x.ctypes.data, work.ctypes.data
    # Each argument's good value, then bad ones.
    layout, size, ld, degree = (ROW_MAJOR, 0), (2, -1, 2**62), (2, 1, -2), (1, -1, 101)
    source, target, optional = (A, None), (X, None), (None,)
    calls = {
        "solve": (layout, size, size, source, ld, source, ld, target, ld),
        "inv": (layout, size, source, ld, target, ld),
        "lstsq": (layout, size, (*size, 0), size, source, ld, source, ld, target, ld, optional),
        "polyfit": (size, degree, source, source, optional, target, optional),
        "polyval": ((2, -1), (1, -1), source, source, target),
    }
    for name, choices in calls.items():
        function, good = getattr(api, name), [values[0] for values in choices]
        workspace = () if name == "polyval" else (W, work.size)
        assert function(*good, *workspace) == OK
        for i, values in enumerate(choices):
            for bad in values[1:]:
                assert function(*good[:i], bad, *good[i + 1 :], *workspace) == BAD_ARGUMENT
        if workspace:
            assert function(*good, W, 100) == function(*good, None, work.size) == SMALL_WORKSPACE
    assert api.solve_work_bytes(-1, 1) == api.inv_work_bytes(2**40) == 0
    assert api.lstsq_work_bytes(5, 0, 1) == api.polyfit_work_bytes(5, 101) == 0


def test_empty_problems_need_no_memory():
    assert api.solve(ROW_MAJOR, 0, 1, None, 0, None, 0, None, 0, None, 0) == OK
    assert api.inv(ROW_MAJOR, 0, None, 0, None, 0, None, 0) == OK
    assert api.polyval(0, 0, np.ones(1).ctypes, None, None) == OK


@pytest.mark.parametrize("width", [1, 3, 20, 100])
def test_a_workspace_serves_fewer_rows(width):
    rows = [*range(3000), *np.geomspace(3000, 1e12, 500).astype(np.int64).tolist()]
    for sizes in (
        [api.lstsq_work_bytes(m, width, 2) for m in rows],
        [api.polyfit_work_bytes(m, width) for m in rows],
    ):
        assert sizes == sorted(sizes)
        assert sizes[0] > 0


def test_threads_share_nothing():
    def work(seed):
        rng = np.random.default_rng(seed)
        a, x, y = rng.normal(size=(20_000, 12)), np.empty((12, 1)), np.empty((12, 12))
        assert c.lstsq(a, rng.normal(size=(20_000, 1)), x) == c.inv(a[:12], y) == OK
        return np.hstack([x, y])

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(work, range(16))), list(map(work, range(16))))
