"""Imports, kernel choice, threads, processes, signals and memory."""

import os
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import lsqcore as lsq
from lsqcore._core.runtime import machine

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_a_fit_imports_numpy_alone():
    result = run("""
        import sys, numpy
        before = set(sys.modules)
        import lsqcore
        lsqcore.polyfit([0, 1, 2, 3], [0, 1, 4, 8], 2).stderr
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*sorted(n for n in loaded - sys.stdlib_module_names if "cy" not in n))
    """)
    assert set(result.stdout.split()) - {"numpy"} == {"lsqcore"}, result.stderr


def test_the_environment_picks_the_kernels():
    code = "import lsqcore; lsqcore.show_config()"
    assert "kernels  baseline" in run(code, LSQCORE_SIMD="baseline").stdout
    assert "LSQCORE_SIMD is 'mmx'" in run(code, LSQCORE_SIMD="mmx").stderr


def test_thread_limits_are_obeyed():
    assert "threads  3" in run("import lsqcore; lsqcore.show_config()", OMP_NUM_THREADS="3").stdout
    with threadpool_limits(1):
        assert machine.max_threads() == 1


def large_fits():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((60_000, 9)), rng.standard_normal(60_000)
    yield lsq.fit(X, y, weights=y**2)
    yield lsq.fit(X + 1e7 * X[:, :1], y)
    yield lsq.polyfit(X.ravel(), np.sin(X.ravel()), 4)
    yield lsq.polyfit2d(np.arange(900), np.arange(600), X.reshape(600, 900), 3)


def bits(fits):
    return np.concatenate([[*fit.coef, fit.rss, fit.aic] for fit in fits])


def test_the_thread_count_does_not_change_the_bits(kernel_set):
    with threadpool_limits(1, "openmp"):
        alone = bits(large_fits())
    for count in 2, 5:
        with threadpool_limits(count, "openmp"):
            assert_array_equal(bits(large_fits()), alone)


def test_python_threads_fit_at_once():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: bits(large_fits()), range(4)))
    assert_array_equal(results, [bits(large_fits())] * 4)


@needs_posix
def test_a_forked_child_can_fit():
    result = run(
        """
        import os, signal, numpy as np, lsqcore
        x = np.arange(1e6)
        parent = lsqcore.polyfit(x, x % 7, 3).coef
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(0 if (lsqcore.polyfit(x, x % 7, 3).coef == parent).all() else 1)
        print(os.wait()[1])
        """,
        OMP_NUM_THREADS="2",
    )
    assert result.stdout == "0\n", result.stderr


@needs_posix
def test_ctrl_c_stops_a_long_fit_and_the_gil_is_free_meanwhile():
    result = run("""
        import os, signal, threading, numpy as np, lsqcore
        signal.signal(signal.SIGINT, signal.default_int_handler)
        endless = np.broadcast_to(1.0, 10**13)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            lsqcore.fit(endless, endless)
        except KeyboardInterrupt:
            print(lsqcore.fit([0, 1], [1, 3]).coef)
    """)
    assert result.stdout == "[1. 2.]\n", result.stderr


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_the_data_is_not_copied(dtype, tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", dtype, (500_000, 8))
    X[:] = np.random.default_rng(0).integers(-999, 999, X.shape, np.int16)
    image, axis = X.reshape(2000, 2000), np.arange(2000)
    masked = np.ma.masked_greater(image, 900, copy=False)
    with threadpool_limits(2):
        tracemalloc.start()
        lsq.fit(X[:, ::2], X[:, 1], weights=2)
        lsq.polyfit(X[:, 0], X[:, 1], 10, missing="drop")
        of_columns = tracemalloc.get_traced_memory()[1]
        lsq.polyfit2d(axis, axis, image.T, 4)
        lsq.polyfit2d(axis, axis, masked, 4)
        of_images = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert of_columns < 900_000  # one column of the smallest type is a megabyte
    assert of_images < 2_000_000  # even the mask is four
