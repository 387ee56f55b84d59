"""Large factorisations run on another thread, and behave as they would on the caller's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lsqcore._core.runtime import lapack


def test_results_and_errors_come_back():
    a = np.random.default_rng(0).standard_normal((50_000, 6))
    assert_array_equal(lapack.svd(a, compute_uv=False), np.linalg.svd(a, compute_uv=False))
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        lapack.eigh(a)
