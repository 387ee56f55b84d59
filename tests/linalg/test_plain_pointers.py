"""The entry points for compiled callers, called without the GIL through ctypes."""

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_ssize_t, c_void_p, py_object

import numpy as np
import pytest

from lsqcore._core.elimination import solving

SOLVED, SINGULAR, NOT_FINITE = range(3)
MATRIX = c_void_p, c_ssize_t


def exported(name, *signature):
    capsule = solving.__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    get_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.CFUNCTYPE(*signature)(get_pointer(capsule, get_name(capsule)))


workspace_bytes = exported("workspace_bytes", c_size_t, c_ssize_t, c_ssize_t)
solve = exported("solve", c_int, c_ssize_t, c_ssize_t, *MATRIX * 3, c_void_p)
invert = exported("invert", c_int, c_ssize_t, *MATRIX * 2, c_void_p)


def call(function, sizes, *matrices):
    """With an unaligned workspace, whose surroundings must stay as they were."""
    memory = np.full(workspace_bytes(sizes[0], sizes[-1]) + 130, 0xFF, np.uint8)
    pointers = [part for m in matrices for part in (m.ctypes.data, m.strides[0] // 8)]
    status = function(*sizes, *pointers, memory.ctypes.data + 65)
    assert (memory[:65] == 0xFF).all()
    assert (memory[-65:] == 0xFF).all()
    return status


@pytest.mark.parametrize("n", [1, 2, 7, 40, 131])
@pytest.mark.parametrize("n_rhs", [1, 2, 5, 37])
def test_leading_dimensions_in_place(kernel_set, n, n_rhs):
    whole = np.random.default_rng(n).normal(size=(n, n + n_rhs + 1))
    before = whole.copy()
    a, b = whole[:, :n], whole[:, n:-1]
    assert call(solve, (n, n_rhs), a, b, b) == SOLVED
    assert call(invert, (n,), a, a) == SOLVED
    np.testing.assert_allclose(before[:, :n] @ b, before[:, n:-1], atol=1e-10)
    np.testing.assert_allclose(before[:, :n] @ a, np.eye(n), atol=1e-10)
    np.testing.assert_array_equal(whole[:, -1], before[:, -1])


def test_statuses():
    x = np.full((2, 2), 7.0)
    assert call(invert, (2,), np.ones((2, 2)), x) == SINGULAR
    assert call(invert, (2,), np.diag([1, np.nan]), x) == NOT_FINITE
    assert call(solve, (2, 2), np.eye(2), np.full((2, 2), np.inf), x) == NOT_FINITE
    assert (x == 7).all()
