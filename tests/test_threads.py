"""The pool of threads: its limits, forks, small stacks, and other packages' pools."""

import importlib.util
import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import lsqcore as lsq
from lsqcore._core.runtime import cpus, machine

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

WORK = {
    "lsqcore": "import lsqcore; lsqcore.fit(X, X[:, 0] ** 2)",
    "sklearn": "from sklearn.cluster import KMeans; KMeans(3, max_iter=2).fit(X)",
    "torch": "import torch; torch.from_numpy(X).exp().sum()",
}


def run(code, **environment):
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ
        | {"OMP_NUM_THREADS": "2", "PYTHONPATH": os.pathsep.join(sys.path)}
        | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip() or result.stderr


@pytest.mark.parametrize(
    ("asked", "cap", "threads"),
    [("3", "", 3), (" 5,2", "", 5), ("7", "4", 4), ("", "", 6), ("0", "", 6), ("many", "", 6)],
)
def test_the_environment_sets_the_default(asked, cap, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setenv("OMP_THREAD_LIMIT", cap)
    monkeypatch.setattr(cpus, "_allowed_cpus", lambda: 64)
    monkeypatch.setattr(cpus, "cpu_quotas", lambda: [8, 6])
    assert cpus.default_threads() == threads


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/a/b:c", {"a/cpu.max": "50000 100000", "a/b:c/cpu.max": "400000 100000"}, [1, 4]),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/f00d",
            {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"},
            [3],
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
        ("", {}, []),
    ],
)
@needs_fork
def test_container_quotas_are_read(groups, files, quotas, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text and text + "\n")
    assert list(cpus.cpu_quotas(str(tmp_path))) == quotas


def test_threadpoolctl_limits_the_thread_that_asks():
    default, seen = machine.max_threads(), []
    ours = [it for it in threadpool_info() if "libgomp_limit" in Path(it["filepath"]).name]
    assert [it["num_threads"] for it in ours] == [default]
    with threadpool_limits(default + 1, "openmp"):
        other = threading.Thread(target=lambda: seen.append(machine.max_threads()))
        other.start()
        other.join()
        seen.append(machine.max_threads())
    assert [*seen, machine.max_threads()] == [default, default + 1, default]


@pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
@pytest.mark.parametrize(
    ("n", "p", "series", "apart", "dtype"),
    [
        (3003, 300, 1, 1, "f4"),
        (11_000, 260, 1, 1e-7, "f8"),
        (701, 450, 1, 1e-3, "f8"),
        (1001, 60, 700, 1, "f8"),
        (301, 2000, 1, 1, "f8"),
    ],
)
def test_threads_beyond_the_blocks_share_their_tiles_and_change_no_bit(n, p, series, apart, dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, 1)) * (apart < 1) + apart * rng.normal(size=(n, p))).astype(dtype)
    y = np.squeeze(X[:, :1] + 1e-3 * rng.normal(size=(n, series)))
    found = []
    for threads in 1, 3, 24:
        with threadpool_limits(threads, "openmp"):
            fit = lsq.fit(X, y)
        found.append(fit.coef.tobytes() + fit.stderr.tobytes())
    assert found[0] == found[1] == found[2]
    if n > p:
        terms = np.c_[np.ones(n), X]
        q, r = np.linalg.qr(terms)
        sizes = np.linalg.norm(y - q @ (q.T @ y), axis=0) / (n - p - 1) ** 0.5
        expected = np.multiply.outer(sizes, np.linalg.norm(np.linalg.inv(r), axis=1))
        np.testing.assert_allclose(fit.stderr, expected, 1e-6)
        np.testing.assert_allclose(fit.r2, 1 - sizes**2 * (n - p - 1) / n / y.var(axis=0), 1e-9)


@needs_fork
@pytest.mark.parametrize("other", ["sklearn", "torch"])
@pytest.mark.parametrize("order", [1, -1])
def test_no_hang_after_a_fork_beside_openmp(other, order):
    if not importlib.util.find_spec(other):
        pytest.skip(f"needs {other}")
    parent, child = [WORK["lsqcore"], WORK[other]][::order]
    code = f"""
        import os, signal, numpy
        X = numpy.random.default_rng(0).normal(size=(100_000, 8))
        {parent}
        if os.fork() == 0:
            signal.alarm(100)
            {child}
            {WORK["lsqcore"]}
            os._exit(0)
        print(os.wait()[1])
    """
    assert run(code) == "0"


@needs_fork
def test_a_fork_in_the_middle_of_other_threads_jobs():
    code = """
        import os, signal, threading, numpy as np, lsqcore
        x = np.arange(3e5)
        fit, done = lambda: list(lsqcore.polyfit(x, x % 7, 3).coef), threading.Event()
        expected = fit()
        def keep_fitting():
            while not done.is_set():
                if fit() != expected:
                    os._exit(1)
        threads = [threading.Thread(target=keep_fitting) for _ in range(2)]
        for thread in threads:
            thread.start()
        codes = set()
        for _ in range(20):
            if os.fork() == 0:
                signal.alarm(100)
                os._exit(fit() != expected)
            codes.add(os.wait()[1])
        done.set()
        print(codes)
    """
    assert run(code, OMP_NUM_THREADS="4") == "{0}"


def test_every_call_runs_on_a_small_stack_after_the_main_thread_has_ended():
    code = """
        import os, threading, numpy as np, lsqcore
        def load():  # from Python 3.14, importing SciPy itself needs more than a small stack
            threading.main_thread().join()
            import stress.jobs
        (loader := threading.Thread(target=load)).start()
        def survive():
            loader.join()
            from stress.jobs import run_all
            run_all(1200)
            a = np.random.default_rng(0).normal(size=(3000, 50))
            inverse = lsqcore.linalg.pinv(np.hstack([a, a]))
            print(round(np.trace(inverse @ np.hstack([a, a]))))
        # AddressSanitizer pads every frame.
        threading.stack_size((1024 if "ASAN_OPTIONS" in os.environ else 128) * 1024)
        threading.Thread(target=survive).start()
    """
    assert run(code, OPENBLAS_NUM_THREADS="1") == "50"


def test_lapack_runs_at_exit():
    code = """
        import atexit, numpy as np
        from lsqcore._core.runtime import lapack
        atexit.register(lambda: print(round(lapack.svd(np.ones((90_000, 4)), False)[1][0])))
    """
    assert run(code) == "600"


def test_overlapping_fits_give_blas_its_threads_back():
    pytest.importorskip("sklearn")
    code = """
        import threading
        from threadpoolctl import threadpool_info
        from lsqcore.estimators.flexible._blas import one_blas_thread
        counts = lambda: [it["num_threads"] for it in threadpool_info()]
        before, entered, may_leave = counts(), threading.Event(), threading.Event()
        def second():
            with one_blas_thread():
                entered.set()
                may_leave.wait()
        thread = threading.Thread(target=second)
        with one_blas_thread():
            thread.start()
            entered.wait()
        may_leave.set()
        thread.join()
        print(counts() == before)
    """
    assert run(code) == "True"
