"""Arrays past 2³¹ elements, allocations that fail, and leaks."""

import contextlib
import gc
import sys
import time

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose
from stress.jobs import JOBS, Data

import lsqcore as lsq

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_more_than_two_billion_rows(slow):
    """Only the last few rows, past 2³¹, determine the slope. Untouched zeros take no memory."""
    n = 2**31 + 1000
    x, y = np.zeros(n, "i1"), np.zeros(n, "i1")
    x[-500:], y[-500:] = 2, 6
    for fit in lsq.fit(x, y), lsq.polyfit(x, y, 1):
        assert fit.nobs == n
        assert_allclose(fit.coef, [0, 3], atol=1e-9)
    w = np.zeros(n, "i1")
    w[-1] = -1
    with pytest.raises(ValueError, match=f"row {n - 1}"):
        lsq.fit(x, y, weights=w)


def test_an_image_of_more_than_two_billion_pixels(slow):
    axis = np.arange(46_400.0)
    image = as_strided(np.arange(3 * len(axis), dtype="f4"), (len(axis),) * 2, (8, 4))
    fit = lsq.polyfit2d(axis, axis, image, 1)
    assert fit.nobs == image.size > 2**31
    assert_allclose(fit.coef_matrix, [[0, 2], [1, 0]], atol=1e-7)


@pytest.mark.parametrize("name", JOBS)
def test_rows_more_than_four_gigabytes_apart(name, slow):
    """Offsets that overflow 32 bits, on few enough rows for every job."""
    data = Data(120, 3)
    expected = JOBS[name](data)
    for key in "X", "x", "y", "square", "stack":
        values = getattr(data, key)
        room = np.zeros((len(values), 2**29 // (len(values) - 2)))
        spread = room[:, : values[0].size].reshape(values.shape)
        spread[...] = values
        setattr(data, key, spread)
    assert_allclose(JOBS[name](data), expected, rtol=1e-7, atol=1e-10)


@needs_linux
@pytest.mark.parametrize("name", JOBS)
def test_a_failed_allocation_is_a_memory_error(name, run_script, slow):
    """The cap rises until the job fits, so that one allocation after another fails."""
    run_script(
        f"""
        import resource, numpy as np
        from stress.jobs import JOBS, Data
        job, data = JOBS[{name!r}], Data(24_000, 12)
        expected, unlimited = job(data), resource.getrlimit(resource.RLIMIT_AS)
        for room in np.geomspace(2**12, 2**30, 60):
            held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (held + int(room), unlimited[1]))
            try:
                found = job(data)
                break
            except MemoryError:
                pass
            finally:
                resource.setrlimit(resource.RLIMIT_AS, unlimited)
        np.testing.assert_array_equal(found, expected)
        """,
        MALLOC_MMAP_THRESHOLD_="4096",  # or glibc would reuse what the first run freed
        MALLOC_ARENA_MAX="1",
        OPENBLAS_NUM_THREADS="1",  # threaded OpenBLAS exits when it cannot allocate
    )


def resident_bytes():
    gc.collect()
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * 4096


def repeat(job, count, good, bad):
    for _ in range(count // 2):
        job(good)
        with contextlib.suppress(ValueError):
            job(bad)


@needs_linux
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_million_calls_leave_nothing_behind(slow):
    """Half of them fail. Each job gets the same time, so quick ones get most of the calls."""
    good = Data(24, 2)
    bad, counts = good.spoilt(), {}
    for name, job in JOBS.items():
        repeat(job, 20, good, bad)
        start = time.process_time()
        repeat(job, 20, good, bad)
        counts[name] = 1 / (time.process_time() - start)
    total, growth = sum(counts.values()), {}
    for name, job in JOBS.items():
        before = resident_bytes(), sys.getallocatedblocks(), sys.getrefcount(good.X)
        repeat(job, int(1e6 * counts[name] / total) + 1000, good, bad)
        after = resident_bytes(), sys.getallocatedblocks(), sys.getrefcount(good.X)
        growth[name] = np.subtract(after, before)
    assert not {name: g for name, g in growth.items() if (g > [500_000, 400, 0]).any()}
