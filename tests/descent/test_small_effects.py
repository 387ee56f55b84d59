import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lsqcore as lsq


@pytest.mark.parametrize("method", ["nesterov", "plain", "sgd", "adam"])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_small_coefficient_beside_a_huge_one(method, container):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.exp(4 * rng.normal(size=1000)), rng.normal(size=1000)])
    y = X @ [1e3, 1e-2] + 1e-3 * rng.normal(size=1000)
    fit = lsq.gradient_descent(container(X), y, method=method, seed=0)
    assert_allclose(fit.coef[1:], lsq.fit(X, y).coef[1:], rtol=2e-6)
