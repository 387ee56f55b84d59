"""Backward error beside LAPACK's, at every small size and around each block boundary."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from threadpoolctl import threadpool_limits

from lsqcore import linalg

EPS = np.finfo(float).eps
BOUNDARIES = [95, 96, 97, 127, 128, 129, 191, 192, 193, 255, 257, 383, 385, 513, 769]


def backward_error(a, x, b):
    """The worst over the columns, and over a stack."""
    if x.size == 0:
        return 0
    scale = np.abs(a).sum(-1).max(-1)[..., None] * np.abs(x).max(-2)
    return (np.abs(a @ x - b).max(-2) / scale).max()


def check_beside_lapack(a, b):
    for ours, theirs, side in (
        (linalg.solve(a, b), np.linalg.solve(a, b), b),
        (linalg.inv(a), np.linalg.inv(a), np.eye(a.shape[-1])),
    ):
        assert ours.shape == theirs.shape
        assert backward_error(a, ours, side) <= 2 * backward_error(a, theirs, side) + EPS
    ours, theirs = linalg.slogdet(a), np.linalg.slogdet(a)
    np.testing.assert_array_equal(ours.sign, theirs.sign)
    np.testing.assert_allclose(ours.logabsdet, theirs.logabsdet, rtol=0, atol=1e-9)


def test_one_matrix_of_every_size(kernel_set):
    rng = np.random.default_rng(0)
    for n in [*range(71), *BOUNDARIES]:
        check_beside_lapack(rng.normal(size=(n, n)), rng.normal(size=(n, 1 + n % 5)))


def test_widest_blocks():
    rng = np.random.default_rng(1)
    check_beside_lapack(rng.normal(size=(1203, 1203)), rng.normal(size=(1203, 1)))


def test_stacks_of_every_size(kernel_set):
    rng = np.random.default_rng(2)
    for n in range(35):
        for count, n_rhs in (19, 1), (16, n), (5, 3):
            a = rng.normal(size=(count, n, n))
            check_beside_lapack(a, rng.normal(size=(count, n, n_rhs)))
            np.testing.assert_allclose(linalg.det(a), np.linalg.det(a), rtol=1e-9)


@pytest.mark.parametrize("shape", [(3, 3), (13, 13), (9, 6, 6)])
def test_every_number_of_right_sides(kernel_set, shape):
    rng = np.random.default_rng(3)
    a = rng.normal(size=shape)
    for n_rhs in range(70):
        check_beside_lapack(a, rng.normal(size=(*shape[:-1], n_rhs)))


@pytest.mark.parametrize("n", [4, 12, 50, 150])
def test_ill_conditioned(kernel_set, n):
    rng = np.random.default_rng(n)
    u, v = np.linalg.qr(rng.normal(size=(2, n, n))).Q
    a, b = u * np.geomspace(1, 1e-13, n) @ v, rng.normal(size=(n, 3))
    assert backward_error(a, linalg.solve(a, b), b) < 2 * EPS
    assert backward_error(a, linalg.inv(a), np.eye(n)) < 2 * EPS


@pytest.mark.parametrize("shape", [(40, 40), (150, 150), (50, 3, 3), (50, 9, 9)])
def test_single_precision_is_rounded_once(kernel_set, shape):
    rng = np.random.default_rng(4)
    a, b = rng.normal(size=(2, *shape)).astype(np.float32)
    wide = a.astype(float)
    np.testing.assert_array_equal(linalg.solve(a, b), linalg.solve(wide, b).astype(np.float32))
    np.testing.assert_array_equal(linalg.inv(a), linalg.inv(wide).astype(np.float32))


@pytest.mark.parametrize("shape", [(450, 450), (20001, 3, 3), (701, 12, 12), (40, 70, 70)])
def test_threads_do_not_change_the_bits(shape):
    a = np.random.default_rng(5).normal(size=shape)
    results = []
    for n_threads in 1, 3:
        with threadpool_limits(n_threads, user_api="openmp"):
            results.append((linalg.inv(a), linalg.solve(a, a[..., :1, :].mT), *linalg.slogdet(a)))
    for alone, shared in zip(*results, strict=True):
        np.testing.assert_array_equal(alone, shared)


def exact_determinant(a):
    rows, result = [[Fraction(value) for value in row] for row in a.tolist()], Fraction(1)
    while rows:
        i = next((i for i, row in enumerate(rows) if row[0]), None)
        if i is None:
            return 0
        top = rows.pop(i)
        result *= (-1) ** i * top[0]
        rows = [
            [x - row[0] / top[0] * y for x, y in zip(row, top, strict=True)][1:] for row in rows
        ]
    return result


@given(st.integers(1, 9).flatmap(lambda n: arrays(int, (n, n), elements=st.integers(-4, 4))))
def test_small_integers_agree_with_exact_arithmetic(kernel_set, a):
    exact = exact_determinant(a)
    for given_as in a, np.array([a] * 5):
        np.testing.assert_allclose(linalg.det(given_as), float(exact), rtol=1e-11, atol=1e-6)
        inverse = linalg.inv(given_as, singular="nan")
        if exact == 0:
            assert np.isnan(inverse).all()
        else:
            assert backward_error(given_as, inverse, np.eye(len(a))) < 4 * EPS


def wilkinson(n, below):
    a = np.eye(n) - below * np.tri(n, k=-1)
    a[:, -1] = 1
    return a


def shooting(n):
    """Wright's (1993) two-point boundary value problem."""
    a = np.eye(2 * n) - np.kron(np.eye(n, k=-1), [[1, 0.25], [0.25, 1]])
    a[:2, -2:] = np.eye(2)
    return a


@pytest.mark.parametrize(
    ("build", "arguments"),
    [(wilkinson, size) for size in [(30, 1), (60, 1), (200, 0.25), (700, 1 / 32), (1100, 1)]]
    + [(shooting, (200,))],
)
def test_well_conditioned_matrices_whose_entries_grow(build, arguments):
    a = build(*arguments)
    x = np.random.default_rng(0).integers(-(2**30), 2**30, (len(a), 1)) * 2.0**-30 + 2.0**-36
    b = a @ x  # exactly
    copies = np.broadcast_to(a, (4, *a.shape))
    found = linalg.solve(a, b), linalg.inv(a) @ b, linalg.lu(a).solve(b), linalg.solve(copies, b)[3]
    for solution in *found, 1j * linalg.solve(1j * a, b):
        np.testing.assert_allclose(solution, x, atol=1e-11, rtol=0)
