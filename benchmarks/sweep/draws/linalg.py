"""`lsqcore.linalg`, beside NumPy's and SciPy's functions of the same name."""

from functools import partial

import numpy as np
import scipy.linalg
import scipy.optimize

from benchmarks.harness import Contest
from benchmarks.sweep.draw import Draw, contest
from lsqcore import linalg, optimize


def matrices(draw: Draw, *shape: int) -> np.ndarray:
    """Well conditioned, with determinants in range."""
    a = np.eye(*shape[-2:]) + draw.normal(*shape) * 0.3 / np.sqrt(max(shape[-2:]))
    dtype = draw.choose(None, None, None, None, "float32", "complex128")
    if dtype == "complex128":
        a = a + 0.1j * a[..., ::-1]
    return draw.held(a.astype(dtype), frames=False)[0]


def square_size(draw: Draw) -> int:
    n = draw.between(2, min(2000, (draw.budget * 100) ** (1 / 3)))
    draw.notes.append(f"{n:,} × {n:,}")
    return n


def eliminate(draw: Draw, *shape: int) -> Contest:
    name = draw.choose("solve", "solve", "inv", "det", "slogdet")
    arguments = [a := matrices(draw, *shape)]
    draw.products = a.size * shape[-1] / (1 if name == "inv" else 3)
    if name == "solve":
        arguments.append(draw.normal(*shape[:-1], 1).astype(a.dtype))
    peers = {"NumPy": partial(getattr(np.linalg, name), *arguments)}
    if a.ndim == 2 and name != "slogdet":
        peers["SciPy"] = partial(getattr(scipy.linalg, name), *arguments, check_finite=False)
    return contest(partial(getattr(linalg, name), *arguments), peers, 1e-3)


def square(draw: Draw) -> Contest:
    n = square_size(draw)
    return eliminate(draw, n, n)


def stack_of_squares(draw: Draw) -> Contest:
    rows, n = draw.shape(40, effort=2, spare=2)
    return eliminate(draw, rows // n, n, n)


def lu(draw: Draw) -> Contest:
    n = square_size(draw)
    (a,), b = draw.held(draw.normal(n, n), frames=False), draw.normal(n)
    draw.products = n**3 / 3

    def peer() -> np.ndarray:
        factors = scipy.linalg.lu_factor(a, check_finite=False)
        return scipy.linalg.lu_solve(factors, b, check_finite=False)

    return contest(lambda: linalg.lu(a).solve(b), {"SciPy": peer})


def one_triangle(draw: Draw) -> Contest:
    if draw.sometimes("stack", 0.5):
        rows, n = draw.shape(40, effort=2, spare=2)
        shape: tuple[int, ...] = rows // n, n, n
    else:
        shape = (n := square_size(draw)), n
    root = np.eye(n) + draw.normal(*shape) * 0.3 / np.sqrt(n)
    (a,), b = draw.held(root @ root.mT, frames=False), draw.normal(*shape[:-1], 1)
    name = draw.choose("cholesky", "solve", "solve_triangular")
    draw.products = a.size / 2 * (1 if name == "solve_triangular" else n / 3)
    if name == "cholesky":
        upper = draw.sometimes("upper")
        peers = {"NumPy": partial(np.linalg.cholesky, a, upper=upper)}
        return contest(partial(linalg.cholesky, a, upper=upper), peers)
    options = {"assume_a": "pos"} if name == "solve" else {"trans": draw.choose("N", "T")}
    options["lower"] = draw.sometimes("lower")
    peer = partial(getattr(scipy.linalg, name), a, b, check_finite=False, **options)
    return contest(partial(getattr(linalg, name), a, b, **options), {"SciPy": peer})


def qr(draw: Draw) -> Contest:
    m, n = draw.shape(effort=4, spare=0.3)
    a = matrices(draw, *((m // n, n, n) if m > 8 * n and draw.sometimes("stack") else (m, n)))
    name = draw.choose("qr", "qr", "matrix_rank")
    ours, theirs = partial(getattr(linalg, name), a), partial(getattr(np.linalg, name), a)
    if name == "qr":
        return contest(lambda: ours().R, {"NumPy": lambda: theirs().R}, 1e-3)
    return contest(ours, {"NumPy": theirs})


def lstsq(draw: Draw) -> Contest:
    """SciPy's gelsy is no peer, as it gives neither singular values nor residuals."""
    m, n = draw.shape(effort=2, spare=0.3)
    a = matrices(draw, m, n)
    b, draw.products = draw.normal(m).astype(a.dtype), m * n * min(m, n) / 2
    peers = {
        "NumPy": lambda: np.linalg.lstsq(a, b)[0],
        "SciPy": lambda: scipy.linalg.lstsq(a, b, check_finite=False)[0],
    }
    return contest(lambda: linalg.lstsq(a, b)[0], peers, 1e-3)


def nnls(draw: Draw) -> Contest:
    m, n = draw.shape(500, effort=8, spare=1)
    a, b = draw.held(draw.normal(m, n), draw.normal(m), frames=False)
    peers = {"SciPy": lambda: scipy.optimize.nnls(a, b, maxiter=30 * n)[0]}
    return contest(lambda: optimize.nnls(a, b)[0], peers)


def pinv(draw: Draw) -> Contest:
    a = matrices(draw, *draw.shape(effort=4, spare=0.3))
    peers = {
        "NumPy": partial(np.linalg.pinv, a),
        "SciPy": partial(scipy.linalg.pinv, a, check_finite=False),
    }
    return contest(partial(linalg.pinv, a), peers, 1e-3)


DRAWS = [square, stack_of_squares, lu, one_triangle, qr, lstsq, nnls, pinv]
