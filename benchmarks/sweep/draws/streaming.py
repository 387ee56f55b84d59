"""Rows that arrive in chunks."""

import dask.array as da
import numpy as np

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep.draw import Draw, Sample, contest
from benchmarks.sweep.draws.linear import design


def chunked(draw: Draw, columns: int) -> tuple[np.ndarray, np.ndarray, int]:
    X = draw.normal(*draw.shape(columns, effort=2, rows=100, spare=20))
    count = draw.choose(2, 5, 16, note="{} chunks")
    draw.traffic = X.nbytes
    return X, draw.response(X), -(-len(X) // count)


def accumulator(draw: Draw) -> Contest:
    X, y, step = chunked(draw, 300)
    chunks = [(X[i : i + step], y[i : i + step]) for i in range(0, len(y), step)]

    def ours() -> np.ndarray:
        total = lsq.Accumulator()
        for chunk in chunks:
            total.update(*chunk)
        return total.fit().coef

    def peer() -> np.ndarray:
        gram = moments = 0
        for chunk in chunks:
            A, b = design(Sample(*chunk))
            gram, moments = gram + A.T @ A, moments + b @ A
        return np.linalg.solve(gram, moments)

    return contest(ours, {"summed normal equations": peer})


def dask(draw: Draw) -> Contest:
    X, y, step = chunked(draw, 100)
    X, y = da.from_array(X, (step, -1)), da.from_array(y, step)
    return contest(
        lambda: lsq.fit(X, y, intercept=False).coef,
        {"dask.array.linalg.lstsq": lambda: da.linalg.lstsq(X, y)[0].compute()},
    )


def forgetting(draw: Draw) -> Contest:
    X, y, step = chunked(draw, 100)
    halflife = draw.between(10 * X.shape[1], 10**5)

    def ours() -> np.ndarray:
        total = lsq.Accumulator(halflife=halflife)
        for i in range(0, len(y), step):
            total.update(X[i : i + step], y[i : i + step])
        return total.fit().coef

    def peer() -> np.ndarray:
        gram = moments = 0
        for i in range(0, len(y), step):
            A, b = design(Sample(X[i : i + step], y[i : i + step]))
            weighted = A.T * np.exp2(-np.minimum(np.arange(len(b))[::-1] / halflife, 900))
            kept = 0.5 ** (len(b) / halflife)
            gram, moments = kept * gram + weighted @ A, kept * moments + weighted @ b
        return np.linalg.solve(gram, moments)

    return contest(ours, {"summed normal equations": peer})


DRAWS = [forgetting, accumulator, dask]
