"""Python threads, worker processes and Ctrl-C."""

import os
import signal
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stress.jobs import JOBS, MORE_JOBS, Data

import lsqcore as lsq
from lsqcore._core.runtime import machine

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def at_once(function, n_threads=8):
    barrier = threading.Barrier(n_threads)

    def run(_):
        barrier.wait()
        return function()

    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(run, range(n_threads)))


@pytest.mark.parametrize("name", JOBS)
def test_eight_threads_get_what_one_does(name):
    data = Data(3000, 6)
    results = at_once(lambda: JOBS[name](data))
    assert_array_equal(results, [JOBS[name](data)] * 8)
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        assert not sys._is_gil_enabled()


def test_eight_threads_share_a_result():
    def use(fit, surface, factors):
        parts = fit(data.X), fit.stderr, fit.interval(data.X), factors.solve(data.axis)
        return np.concatenate([*parts, surface(data.x, data.y)], axis=None)

    def make():
        surface = lsq.polyfit2d(data.axis, data.axis, data.square, 3)
        return lsq.fit(data.X, data.y), surface, lsq.linalg.lu(data.square)

    data = Data(3000, 6)
    for shared in (make() for _ in range(10)):
        assert_array_equal(at_once(lambda shared=shared: use(*shared)), [use(*make())] * 8)


def test_eight_threads_make_the_first_calls(run_script):
    """They race through the imports that wait for first use."""
    run_script("""
        import sys
        from concurrent.futures import ThreadPoolExecutor
        from stress.jobs import JOBS, Data
        sys.setswitchinterval(1e-5)
        data = Data(120, 3)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda job: job(data), JOBS.values()))
    """)


@needs_posix
@pytest.mark.parametrize("method", ["fork", "spawn", "joblib"])
def test_worker_processes_get_what_their_parent_does(method, run_script, slow):
    run_script(
        f"""
        import multiprocessing, joblib, numpy as np
        from stress.jobs import run_all
        expected = run_all(30_000)  # starts the thread pool before any fork
        if {method!r} == "joblib":
            results = joblib.Parallel(2)(joblib.delayed(run_all)(30_000) for _ in range(2))
        else:
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                results = pool.map_async(run_all, [30_000] * 2).get(300)
        for result in results:
            for name, values in expected.items():
                np.testing.assert_allclose(result[name], values, 1e-9, 1e-12, err_msg=name)
        """,
        OMP_NUM_THREADS="2",
    )


class Alarms:
    """Signals every 20 ms, which stand for Ctrl-C once a call has had its share of the CPU."""

    def __init__(self, seconds):
        self.seconds, self.longest_wait = seconds, 0.0

    def __enter__(self):
        self.start = self.last = os.times().user
        self.before = signal.signal(signal.SIGALRM, self.handle)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        return self

    def handle(self, *_):
        now = os.times().user
        self.longest_wait, self.last = max(self.longest_wait, now - self.last), now
        if now - self.start > self.seconds:
            self.seconds = np.inf
            raise KeyboardInterrupt

    def __exit__(self, kind, *_):
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, self.before)
        self.longest_wait = max(self.longest_wait, os.times().user - self.last)
        return kind is KeyboardInterrupt


@pytest.fixture(scope="module", params=[(4_000_000, 10), (30_000, 1500)], ids=["tall", "wide"])
def large(request):
    if not os.environ.get("LSQCORE_STRESS"):
        pytest.skip("runs under `make stress`")
    data = Data(*request.param)
    assert data.sparse.nnz
    return data


@needs_posix
@pytest.mark.parametrize("name", JOBS | MORE_JOBS)
def test_ctrl_c_is_answered_within_a_second(name, large):
    """In each thread's user time, which neither other work nor page faults lengthen."""
    if large.p > 100 and name in ("polyfit", "degree"):
        pytest.skip("no such degree")
    job, small = (JOBS | MORE_JOBS)[name], Data(120, 3)
    before = job(small)
    with Alarms(seconds=2.5) as alarms:
        job(large)
    assert alarms.longest_wait < machine.max_threads()
    assert_allclose(job(small), before, rtol=1e-12)
