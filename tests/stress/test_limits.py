"""Each size in docs/limits.md is refused. The arrays are broadcast, and take no memory."""

import numpy as np
import pytest
from scipy import sparse

import lsqcore as lsq
from lsqcore import basis, models

x = np.linspace(1, 2, 30)


def ones(*shape):
    return np.broadcast_to(1.0, shape)


def line(x, a, b):
    return a + b * x


TOO_LARGE = {
    "degree": lambda: lsq.polyfit(x, x, 101),
    "spline degree": lambda: basis.BSpline(3, 21),
    "columns": lambda: lsq.fit(ones(3, 10**6 + 1), x[:3]),
    "basis columns": lambda: lsq.fit(ones(30, 200), x, basis=basis.Polynomial(9)),
    "both sides": lambda: lsq.fit(ones(10_001, 10_001), ones(10_001)),
    "both sides, family": lambda: lsq.fit(ones(10_001, 10_001), ones(10_001), family="gamma"),
    "both sides, complex": lambda: lsq.fit(np.broadcast_to(1j, (10**5, 10**5)), ones(10**5)),
    "both sides, sigma_x": lambda: lsq.fit(ones(10**5, 10**5), ones(10**5), sigma=1, sigma_x=1),
    "both sides, nnls": lambda: lsq.optimize.nnls(ones(10**5, 10**5), ones(10**5)),
    "instruments": lambda: lsq.fit_iv(
        ones(10**5), ones(10**5), endogenous=0, instruments=ones(10**5, 10**5)
    ),
    "sparse with options": lambda: lsq.fit(sparse.eye_array(20_000), ones(20_000), loss="huber"),
    "accumulator": lambda: lsq.Accumulator().update(ones(3, 10_001), x[:3]),
    "absorbed columns": lambda: lsq.fit(x, x, absorb=ones(30, 65)),
    "absorbed rows": lambda: lsq.fit(ones(2**31), ones(2**31), absorb=ones(2**31)),
    "ways to cluster": lambda: lsq.fit(x, x, cov="cluster", clusters=ones(30, 40)),
    "lags": lambda: lsq.fit_groups(x, x, x > 1.5, cov="hac", lags=2**70),
    "noise_cov": lambda: lsq.fit(ones(10**5), ones(10**5), noise_cov=ones(10**5, 10**5)),
    "constraints": lambda: lsq.fit(x, x, constraints=(ones(10**9, 2), ones(10**9))),
    "parameters": lambda: lsq.fit_residuals(lambda b: b, ones(2001)),
    "peaks": lambda: models.peaks(models.gaussian, 101),
    "knots": lambda: lsq.smooth(x, x, knots=10**7 + 1),
    "members": lambda: lsq.fit_stack(ones(10**8, 50, 40), ones(10**8, 50)),
    "windows refitted": lambda: lsq.fit_rolling(ones(10**6), ones(10**6), None, loss="huber"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_size_past_its_limit_is_refused(name):
    with pytest.raises(ValueError, match=r"limit|at most|less than|to [12]|between|fewer|two"):
        TOO_LARGE[name]()
