"""`lsqcore.linalg` beside the faster of `numpy.linalg` and `scipy.linalg`."""

from functools import partial

import numpy as np
import scipy.linalg
import scipy.optimize

from benchmarks.harness import Contest, Workload
from lsqcore import linalg, optimize


def square(function: str, shape: tuple[int, ...], target: float) -> Contest:
    rng = np.random.default_rng(0)
    n = shape[-1]
    # This scale keeps large determinants representable.
    arguments = [rng.normal(size=shape) * np.sqrt(np.e / n)]
    if function == "solve":
        arguments.append(rng.normal(size=(*shape[:-1], 1)))
    peers = {"NumPy": partial(getattr(np.linalg, function), *arguments)}
    if len(shape) == 2 or n > 16:  # on smaller members SciPy takes two to nine times NumPy's time
        peers["SciPy"] = partial(getattr(scipy.linalg, function), *arguments, check_finite=False)
    return Contest(partial(getattr(linalg, function), *arguments), peers, {tuple(peers): target})


def definite(*shape: int) -> np.ndarray:
    root = np.random.default_rng(0).normal(size=shape)
    return root @ root.mT + np.eye(shape[-1])


def cholesky(shape: tuple[int, ...], target: float) -> Contest:
    a = definite(*shape)
    peers = {"NumPy": lambda: np.linalg.cholesky(a)}
    if a.ndim == 2:  # the transpose spares SciPy a change of order
        peers["SciPy"] = lambda: scipy.linalg.cholesky(a.T, lower=True, check_finite=False)
    return Contest(lambda: linalg.cholesky(a), peers, {tuple(peers): target})


def qr(shape: tuple[int, ...], target: float) -> Contest:
    a = np.random.default_rng(0).normal(size=shape)
    peers = {"NumPy": lambda: np.linalg.qr(a)[0]}
    if a.ndim == 2:
        peers["SciPy"] = lambda: scipy.linalg.qr(a, mode="economic", check_finite=False)[0]
    return Contest(lambda: linalg.qr(a)[0], peers, {tuple(peers): target})


def solve_definite(n: int) -> Contest:
    a, b = definite(n, n), np.ones(n)

    def peer() -> np.ndarray:
        factor = scipy.linalg.cho_factor(a.T, lower=True, check_finite=False)
        return scipy.linalg.cho_solve(factor, b, check_finite=False)

    return Contest(lambda: linalg.solve(a, b, assume_a="pos"), {"SciPy": peer}, {("SciPy",): 1.5})


def solve_complex(n: int) -> Contest:
    values = np.random.default_rng(0).normal(size=(n + 1, 2 * n)).view(complex)
    a, b = values[:n], values[n]
    peers = {
        "NumPy": lambda: np.linalg.solve(a, b),
        "SciPy": lambda: scipy.linalg.solve(a, b, check_finite=False),
    }
    return Contest(lambda: linalg.solve(a, b), peers, {tuple(peers): 1.5})


def nnls(shape: tuple[int, int]) -> Contest:
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=shape), rng.normal(size=shape[0])
    peers = {"SciPy": lambda: scipy.optimize.nnls(a, b)[0]}
    return Contest(lambda: optimize.nnls(a, b)[0], peers, {tuple(peers): 2})


def tall_lstsq(shape: tuple[int, int], target: float) -> Contest:
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=shape), rng.normal(size=shape[0])
    peers = {
        "NumPy": lambda: np.linalg.lstsq(a, b)[0],
        "SciPy": lambda: scipy.linalg.lstsq(a, b, check_finite=False, lapack_driver="gelsy")[0],
    }
    return Contest(lambda: linalg.lstsq(a, b)[0], peers, {tuple(peers): target})


def tall_pinv(shape: tuple[int, int], target: float) -> Contest:
    a = np.random.default_rng(0).normal(size=shape)
    peers = {
        "NumPy": lambda: np.linalg.pinv(a),
        "SciPy": lambda: scipy.linalg.pinv(a, check_finite=False),
    }
    return Contest(lambda: linalg.pinv(a), peers, {tuple(peers): target})


def describe(shape: tuple[int, ...]) -> str:
    matrix = f"{shape[-2]:,} × {shape[-1]:,}"
    return matrix if len(shape) == 2 else f"{shape[0]:,} of {matrix}"


SQUARES = {
    (3, 3): 2,
    (32, 32): 2,
    (128, 128): 2,
    (512, 512): 1.5,
    (1000, 1000): 1,
    (2000, 2000): 1,
    (1_000_000, 2, 2): 20,
    (100_000, 4, 4): 20,
    (50_000, 8, 8): 8,
    (10_000, 32, 32): 4,
}

FACTORED = {
    (6, 6): 2,
    (40, 40): 2,
    (120, 120): 2,
    (450, 450): 1.5,
    (1100, 1100): 1,
    (100_000, 3, 3): 15,
    (100_000, 4, 4): 15,
    (10_000, 16, 16): 3,
}

WORKLOADS = [
    *(
        Workload(f"linalg.{function}, {describe(shape)}", partial(square, function, shape, target))
        for function in ("solve", "inv", "det")
        for shape, target in SQUARES.items()
    ),
    *(
        Workload(f"linalg.{function.__name__}, {describe(shape)}", partial(function, shape, target))
        for function in (cholesky, qr)
        for shape, target in FACTORED.items()
    ),
    *(
        Workload(f"linalg.solve, positive definite {describe((n, n))}", partial(solve_definite, n))
        for n in (10, 120, 900)
    ),
    *(
        Workload(f"linalg.solve, complex {describe((n, n))}", partial(solve_complex, n))
        for n in (60, 250, 800)
    ),
    *(
        Workload(f"optimize.nnls, {describe(shape)}", partial(nnls, shape))
        for shape in [(40, 6), (2000, 100)]
    ),
    *(
        Workload(f"linalg.lstsq, {describe(shape)}", partial(tall_lstsq, shape, 15))
        for shape in [(100_000, 3), (100_000, 20), (1_000_000, 8), (100_000, 100)]
    ),
    *(
        Workload(f"linalg.pinv, {describe(shape)}", partial(tall_pinv, shape, 3))
        for shape in [(100, 5), (100_000, 10), (5_000, 200)]
    ),
]
