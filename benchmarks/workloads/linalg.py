"""`lsqcore.linalg` beside the faster of `numpy.linalg` and `scipy.linalg`."""

from functools import partial

import numpy as np
import scipy.linalg

from benchmarks.harness import Contest, Workload
from lsqcore import linalg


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

WORKLOADS = [
    *(
        Workload(f"linalg.{function}, {describe(shape)}", partial(square, function, shape, target))
        for function in ("solve", "inv", "det")
        for shape, target in SQUARES.items()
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
