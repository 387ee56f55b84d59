"""A program keeps working when `np.linalg` becomes `lsqcore.linalg`."""

import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from linalg.parity import compare, layouts
from threadpoolctl import threadpool_limits

from lsqcore import linalg

DTYPES = ["f8", "f4", ">f8", ">f4", "i8", "u1", "?", "c8", "c16"]
UNARY = ["inv", "det", "slogdet"]


def matrices(shape, dtype="f8"):
    rng = np.random.default_rng(0)
    a = 4 * np.eye(*shape[-2:]) + np.tril(rng.random(shape) * 2)
    return (a + 1j * rng.random(shape) if np.dtype(dtype).kind == "c" else a).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(3, 3), (6, 6), (2, 5, 3, 3), (0, 0), (0, 3, 3), (2, 0, 0)])
def test_dtypes_and_shapes(dtype, shape):
    a = matrices(shape, dtype)
    for name in UNARY:
        compare(name, a)
    for other in DTYPES:
        for b_shape in shape[-1:], (shape[-1], 2), (*shape[:-1], 0):
            compare("solve", a, np.ones(b_shape, other))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("shape", [(2, 2), (37, 37), (24, 4, 4), (3, 8, 7, 7), (2, 34, 34)])
def test_layouts(kernel_set, dtype, shape):
    a = matrices(shape, dtype)
    for view in layouts(a):
        before = view.copy()
        for name in UNARY:
            compare(name, view)
        compare("solve", view, a[..., :1])
        compare("solve", a.mT, view)
        np.testing.assert_array_equal(view, before)


@given(
    mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=5, max_dims=3),
    st.sampled_from([1, 2, 4, 5, 49]),
    st.sampled_from([1, 2, 4, 34]),
    st.sampled_from(["f8", "f4", "c16"]),
)
def test_broadcasting(shapes, n, n_rhs, dtype):
    of_a, of_b = shapes.input_shapes
    compare("solve", matrices((*of_a, n, n), dtype), matrices((*of_b, n, n_rhs), dtype))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses_lists_and_keywords():
    class Tagged(np.ndarray):
        pass

    a = matrices((3, 3))
    for value in np.matrix(a), a.view(Tagged), np.ma.array(a), a.tolist():
        for name in UNARY:
            compare(name, a=value)
        compare("solve", a=value, b=a)
        compare("solve", a=a, b=value)


def test_masked_entries_are_not_used():
    a = np.ma.array(np.eye(2, dtype=int), mask=[[0, 1], [0, 0]])
    with pytest.raises(linalg.LinAlgError, match=r"a\[0, 1\] is NaN or masked"):
        linalg.inv(a)


@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        (1.0, [1], linalg.LinAlgError, "at least two-dimensional"),
        ([1, 2], [1, 2], linalg.LinAlgError, "at least two-dimensional"),
        (np.ones((2, 3)), np.ones(2), linalg.LinAlgError, "must be square"),
        (np.eye(2), np.ones(3), ValueError, r"b must have shape \(2,\)"),
        (np.eye(2), 1.0, ValueError, "b must have shape"),
        (matrices((5, 2, 2)), np.ones((5, 2)), ValueError, "stack of vectors"),
        (matrices((5, 2, 2)), np.ones((4, 2, 1)), ValueError, "do not broadcast"),
        (np.eye(2, dtype="f2"), [1, 2], TypeError, "float16 is unsupported"),
        (np.eye(2), ["1", "2"], TypeError, "convert b"),
        (np.eye(2, dtype=object), [1, 2], TypeError, "object is unsupported"),
    ],
)
def test_bad_arguments(a, b, error, message):
    with pytest.raises(error, match=message):
        linalg.solve(a, b)
    with pytest.raises(error):
        np.linalg.solve(a, b)


def test_unknown_policy():
    with pytest.raises(ValueError, match="singular must be"):
        linalg.inv(np.eye(2), singular="ignore")


@pytest.mark.parametrize(("shape", "copies"), [((700, 700), 1), ((100_000, 3, 3), 0)])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_memory(shape, copies, dtype):
    a = matrices(shape, dtype).mT
    with threadpool_limits(2):
        tracemalloc.start()
        linalg.inv(a)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < a.nbytes + copies * 8 * a.size + 1e6


def test_scipy_is_not_loaded():
    code = "import sys, lsqcore.linalg as m; m.inv([[2]]); sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_a_signal_stops_a_long_run():
    endless = np.broadcast_to(matrices((200, 200)), (200_000, 200, 200))  # half a minute or more
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.monotonic()
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        linalg.det(endless)
    signal.signal(signal.SIGALRM, before)
    assert time.monotonic() - start < 10
