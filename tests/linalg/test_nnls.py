"""Non-negative least squares, judged by its conditions for a minimum and by planted answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lsqcore.optimize import nnls


@given(st.integers(1, 40), st.integers(1, 25), st.sampled_from([(), (3,)]), st.integers(0, 99))
def test_no_coefficient_could_do_better(m, n, count, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(-3, 9, (m, n)).astype(float), rng.normal(size=(m, *count))
    if seed % 3 == 0:
        a[:, -1], a[:, n // 2] = a[:, 0], 0
    units = 2.0 ** rng.integers(-300, 300, n)
    scaled, norm = nnls(a * units, b)
    x = (scaled.T * units).T
    pulls, noise = a.T @ (b - a @ x), 1e-11 * (1 + np.abs(x).sum())
    assert x.min() >= 0
    assert pulls.max() < noise
    assert np.abs(pulls[x > 0]).max(initial=0) < noise
    assert_allclose(norm, np.linalg.norm(b - a @ x, axis=0), atol=noise)


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
@pytest.mark.parametrize("count", [1, 2])
def test_a_planted_answer_in_any_unit(unit, count):
    a, b = [[1, 0], [1, 0], [0, 1]], np.tile([[5], [11], [-4]], count) * unit
    x, norm = nnls(a, b)
    assert x.shape == ((2,) if count == 1 else (2, 2))
    assert_allclose(x.T / unit - [8, 0], 0, atol=1e-14)
    assert_allclose(norm / unit, 34**0.5, rtol=1e-14)


def test_empty_problems():
    assert_array_equal(nnls(np.zeros((0, 2)), [])[0], [0, 0])
    assert nnls(np.zeros((2, 0)), [3, 4])[1] == 5


def test_refusals():
    eye = np.eye(3)
    for a, b, message in [
        (eye, [1, 2], "shapes are"),
        (eye[0], [1, 2, 3], "shapes are"),
        (eye + np.diag([0, np.inf, 0]), [1, 2, 3], r"A\[1, 1\] is"),
        (eye, np.ma.masked_equal([1, 2, 3], 2), r"b\[1\] is"),
        (eye[:, :2], [[1, 1], [2, np.nan], [3, 3]], r"b\[1, 1\] is"),
        (eye * 1e-200, [1e200, 1, 1], "float64"),
    ]:
        with pytest.raises(ValueError, match=message):
            nnls(a, b)
