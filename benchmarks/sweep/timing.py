"""Quick timings, and this machine's limits."""

import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from benchmarks.harness import Call, wait_until_idle

TURN = 0.015


def seconds(call: Call) -> float:
    """The median of at least three calls, or of fewer if they are slow."""
    wait_until_idle()
    times: list[float] = []
    began = time.perf_counter()
    while (start := time.perf_counter()) - began < TURN * (1 if len(times) >= 3 else 10):
        call()
        times.append(time.perf_counter() - start)
    return sorted(times)[(len(times) - 1) // 2]


def peak_bytes(call: Call) -> int:
    """The most that the call holds at once from Python's and NumPy's allocators."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@cache
def limits(threads: int) -> tuple[float, float]:
    """Bytes read from main memory, and multiply-adds in a matrix product, per second."""
    parts, square = np.ones((threads, 2**25 // threads)), np.ones((800, 800))
    with ThreadPoolExecutor(threads) as pool:
        reading = seconds(lambda: list(pool.map(np.max, parts)))
    return parts.nbytes / reading, len(square) ** 3 / seconds(lambda: square @ square)
