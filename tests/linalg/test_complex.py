"""Complex least squares, whose route depends on the shape and the rank."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lsqcore import linalg


@pytest.mark.parametrize("shape", [(200, 5), (9, 5), (5, 5), (3, 40)])
@pytest.mark.parametrize("repeats_a_column", [False, True])
def test_lstsq_and_pinv_agree_with_numpy(shape, repeats_a_column):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(*shape, 2)) @ [1, 1j], rng.normal(size=(shape[0], 2, 2)) @ [1, 1j]
    if repeats_a_column:
        a[:, 1] = 1j * a[:, 0]
    for ours, theirs in zip(linalg.lstsq(a, b), np.linalg.lstsq(a, b), strict=True):
        assert_allclose(ours, theirs, atol=1e-12, strict=True)
    assert_allclose(linalg.pinv(a), np.linalg.pinv(a, 1e-12), atol=1e-12, strict=True)


@pytest.mark.parametrize("n", [*range(1, 35), 63, 64, 65, 129, 200, 770])
def test_elimination_has_a_small_backward_error(n, kernel_set):
    rng = np.random.default_rng(n)
    a = rng.normal(size=(n, n, 2)) @ [1, 1j]
    for b in rng.normal(size=(n, 2)) @ [1, 1j], rng.normal(size=(n, 19)), None:
        x = linalg.inv(a) if b is None else linalg.solve(a, b)
        residual = a @ x - (np.eye(n) if b is None else b)
        assert np.abs(residual).max() < 4e-16 * (8 + n**0.5) * (np.abs(a) @ np.abs(x)).max()
    assert_allclose(linalg.slogdet(a), np.linalg.slogdet(a), atol=1e-10)


@pytest.mark.parametrize("dtype", [np.complex64, complex])
def test_determinants_of_a_stack_are_products_of_known_factors(dtype, kernel_set):
    lower, upper = np.random.default_rng(0).integers(1, 4, (2, 50, 5, 5, 2)) @ [1, 1j]
    a = ((np.tril(lower, -1) + np.eye(5)) @ np.triu(upper)).astype(dtype)
    expected = np.prod(np.diagonal(upper, axis1=1, axis2=2), axis=1).astype(dtype)
    assert_allclose(linalg.det(a.mT), expected, rtol=1e-9, strict=True)
    a[3, 0] = 0
    assert linalg.det(a)[3] == 0
