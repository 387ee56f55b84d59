"""Accumulator and Dask. `python -m benchmarks.workloads.streaming` streams 10⁹ rows."""

import time
import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

import lsqcore as lsq
from benchmarks.harness import Contest, Workload


def rows(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return X, X.sum(axis=1) + rng.standard_normal(n)


def accumulator(n: int, p: int, size: int) -> Contest:
    X, y = rows(n, p)

    def stream() -> np.ndarray:
        total = lsq.Accumulator(intercept=False)
        for start in range(0, n, size):
            total.update(X[start : start + size], y[start : start + size])
        return total.fit().coef

    peers = {"np.linalg.lstsq": lambda: np.linalg.lstsq(X, y)[0]}
    return Contest(stream, peers, {tuple(peers): 8})


def row_by_row(p: int, halflife: float | None) -> Contest:
    X, y = rows(2000 + 2 * p, p)
    (first, rest), kept = (slice(2 * p), slice(2 * p, None)), 0.5 ** (1 / (halflife or np.inf))

    def ours() -> np.ndarray:
        total = lsq.Accumulator(intercept=False, halflife=halflife).update(X[first], y[first])
        for row, value in zip(X[rest], y[rest], strict=True):
            coef = total.update(row, value).fit().coef
        return coef

    def recursive() -> np.ndarray:
        weighted = X[first].T * kept ** np.arange(2 * p)[::-1]
        inverse = np.linalg.inv(weighted @ X[first])
        inverse = (inverse + inverse.T) / 2
        coef = inverse @ weighted @ y[first]
        for row, value in zip(X[rest], y[rest], strict=True):
            step = inverse @ row
            gain = step / (kept + row @ step)
            coef = coef + gain * (value - row @ coef)
            inverse -= gain[:, None] * step
            if halflife:
                inverse /= kept
        return coef

    peers = {"recursive least squares": recursive}
    return Contest(ours, peers, {tuple(peers): 2})


def with_dask(n: int, p: int, size: int) -> Contest:
    import dask.array as da

    X, y = (da.from_array(a, (size, p)[: a.ndim], name=False) for a in rows(n, p))
    peers = {"dask.array.linalg.lstsq": lambda: da.linalg.lstsq(X, y)[0].compute()}
    return Contest(lambda: lsq.fit(X, y, intercept=False).coef, peers, {tuple(peers): 5})


WORKLOADS = [
    Workload("streaming: 10 chunks of 10⁵ × 20", partial(accumulator, 10**6, 20, 10**5)),
    Workload("streaming: a fit after each row, 5 columns", partial(row_by_row, 5, None)),
    Workload("streaming: the same with 50 columns, forgetting", partial(row_by_row, 50, 500)),
    Workload("streaming: Dask, 10⁷ × 20", partial(with_dask, 10**7, 20, 250_000)),
]

TRUE = np.array([7e8, 0.5, -3, 2])


def generate(n: int, size: int = 10**5) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A clock and two nearly equal columns, all whole numbers.

    Each row comes twice, with opposite errors, so the exact solution is TRUE.
    """
    rng = np.random.default_rng(0)
    for start in range(0, n, size):
        a, step, error = rng.integers(-(2**15), 2**15, (3, size // 2), np.int16).astype(float)
        X = np.tile([1.8e9 + start + np.arange(size // 2), a, a + step // 2**10], 2).T
        yield X, TRUE[0] + X @ TRUE[1:] + np.concatenate([error, -error])


def stream_a_billion_rows() -> None:
    total, seconds = lsq.Accumulator(), 0.0
    tracemalloc.start()
    print("| Rows | Seconds in `update` | Peak memory | Correct digits |\n|---|---|---|---|")
    for X, y in generate(10**9):
        start = time.perf_counter()
        total.update(X, y)
        seconds += time.perf_counter() - start
        if np.log10(total.nobs) % 1 == 0:
            digits = -np.log10(np.abs(total.fit().coef / TRUE - 1).clip(1e-16))
            peak, each = tracemalloc.get_traced_memory()[1], np.array2string(digits, precision=1)
            print(f"| {total.nobs:,} | {seconds:.3g} | {peak / 1e6:.1f} MB | {each} |", flush=True)


if __name__ == "__main__":
    stream_a_billion_rows()
