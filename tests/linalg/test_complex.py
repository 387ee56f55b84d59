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
