"""Compiled or interpreted, the Numba forms give the bits of the Python calls."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore
from lsqcore import linalg

numba = pytest.importorskip("numba")
nb = pytest.importorskip("lsqcore.numba_api")

rng = np.random.default_rng(0)
solve = numba.njit(lambda a, b: nb.solve(a, b))
inv = numba.njit(lambda a: nb.inv(a))
lstsq = numba.njit(lambda a, b: nb.lstsq(a, b))
polyfit = numba.njit(lambda x, y, deg, weights: nb.polyfit(x, y, deg, weights))
polyval = numba.njit(lambda x, coef: nb.polyval(x, coef))


@pytest.fixture(params=["compiled", "interpreted"])
def run(request):
    return lambda f, *arguments: (f if request.param == "compiled" else f.py_func)(*arguments)


@pytest.mark.parametrize("n", [0, 1, 4, 9, 70])
def test_square_systems(run, n):
    a, b = rng.normal(size=(n, n)), rng.normal(size=(n, 3))
    assert_array_equal(run(solve, a, b), linalg.solve(a, b), strict=True)
    assert_array_equal(run(solve, a, b[:, 0].copy()), linalg.solve(a, b[:, 0]), strict=True)
    assert_array_equal(run(inv, a), linalg.inv(a), strict=True)


@pytest.mark.parametrize("m", [6, 40_000])
def test_lstsq_in_any_layout_and_dtype(run, m):
    a, b = rng.integers(-99, 99, (m, 5)).astype(float), rng.normal(size=(m, 2))
    one, two = linalg.lstsq(a, b[:, 0])[0], linalg.lstsq(a, b)[0]
    for same in a, np.asfortranarray(a), np.asfortranarray(a, np.int16), a.repeat(2, 1)[:, ::2]:
        assert_array_equal(run(lstsq, same, b[:, 0]), one, strict=True)
    assert_array_equal(run(lstsq, np.asfortranarray(a), b), two, strict=True)


def test_polynomials(run):
    x, y, weights = rng.uniform(1, 2, (3, 500))
    for given in None, weights:
        coef = run(polyfit, x, y, 4, given)
        assert_array_equal(coef, lsqcore.polyfit(x, y, 4, weights=given).coef, strict=True)
    grid, coef = x.reshape(20, 25).T, np.array([1.0, 2, 3])
    assert_allclose(run(polyval, grid, coef), 1 + 2 * grid + 3 * grid**2, rtol=1e-15, strict=True)
    assert run(polyval, 2, coef) == 17
    assert isinstance(run(polyval, 2, coef), float)


def test_errors_name_their_cause(run):
    eye, ones, x = np.eye(3), np.ones((3, 3)), np.arange(3.0)
    for error, message, *call in [
        (linalg.SingularMatrixError, "singular", inv, ones),
        (linalg.SingularMatrixError, "singular", lstsq, ones, eye[:, 0]),
        (linalg.SingularMatrixError, "singular", polyfit, x, x, 3, None),
        (LinAlgError, "NaN", solve, eye, x * np.nan),
        (LinAlgError, "negative weight", polyfit, x, x, 1, -x),
        (LinAlgError, "too large", solve, eye * 1e-200, x * 1e200),
        (ValueError, "square", inv, eye[:2]),
        (ValueError, "as many rows", solve, eye, x[:2]),
        (ValueError, "as many rows", lstsq, eye[:2], eye[:, 0]),
        (ValueError, "same length", polyfit, x, x[:2], 1, None),
        (ValueError, "as long as x", polyfit, x, x, 1, x[:2]),
        (ValueError, "limit of 100", polyfit, x, x, -1, None),
        (ValueError, "at least one", polyval, 2, x[:0]),
        ((TypeError, numba.TypingError), "real arrays", inv, eye * 1j),
    ]:
        with pytest.raises(error, match=message):
            run(*call)


def test_singular_as_a_variable(run):
    invert = numba.njit(lambda a, singular: nb.inv(a, singular=singular))
    assert np.isnan(run(invert, np.ones((2, 2)), "nan")).all()
    with pytest.raises(ValueError, match="'raise' or 'nan'"):
        run(invert, np.eye(2), "ignore")


def test_cached_functions_load_in_another_process(tmp_path):
    script = tmp_path / "cached.py"
    script.write_text(
        "import numba, numpy as np\n"
        "from lsqcore.numba_api import inv\n"
        "@numba.njit(cache=True, nogil=True)\n"
        "def f(a): return inv(a)[0, 0]\n"
        "print(f(4 * np.eye(2)), len(f.stats.cache_hits))\n"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for hits in 0, 1:
        printed = subprocess.check_output([sys.executable, "-W", "error", script], env=env)
        assert printed.split() == [b"0.25", b"%d" % hits]


def test_example(tmp_path):
    # In its own process, since Numba's thread pool would not survive the tests that fork.
    example = Path(__file__).parents[2] / "examples" / "compiled" / "optical_flow.py"
    slopes = rng.normal(size=(12, 14, 2))
    slopes[:6, :6] = 0
    np.savez(tmp_path / "frames.npz", slopes=slopes, change=-slopes @ [0.25, -0.5])
    code = (
        f"import runpy, numpy as np; flow = runpy.run_path({str(example)!r})['flow']; "
        "np.save('motion.npy', flow(**np.load('frames.npz'), reach=2))"
    )
    path = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
    subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        check=True,
    )
    motion = np.load(tmp_path / "motion.npy")
    assert np.isnan(motion[:4, :4]).all()
    assert_allclose(motion[5:-2, 2:-2], np.broadcast_to([0.25, -0.5], (5, 10, 2)), rtol=1e-14)
