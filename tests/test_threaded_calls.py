"""Each part that shares its work out, once, on data large enough that it does. Every wheel runs
these, since threads are what differs most between systems.
"""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from stress.jobs import JOBS, Data
from threadpoolctl import threadpool_limits

import lsqcore as lsq
from lsqcore import linalg, models, optimize


def definite(d):
    return d.square @ d.square.T + np.eye(len(d.square))


def decays(d):
    return np.exp(-d.axis / 100) + 0.01 * d.square


def longer(d):
    return np.resize(d.y, d.X.size)


def labels(d):
    return np.random.default_rng(0).integers(0, 5000, (d.X.size, 2))


def scattered(d):
    return sparse.random_array((len(d.y), 600), density=0.01, random_state=0)


def wide(d):
    return d.X.reshape(100, -1)


CALLS = JOBS | {
    "absorb": lambda d: lsq.fit(d.X.ravel(), longer(d), absorb=labels(d)).coef,
    "family": lambda d: lsq.fit(d.X.ravel(), np.round(longer(d) ** 2), family="poisson").coef,
    "wide and ill-conditioned": lambda d: (
        lsq.fit(wide(d).T + 1e6 * d.x[:3840, None], d.y[:3840]).coef
    ),
    "long and sparse": lambda d: lsq.fit(scattered(d), d.y).coef,
    "sparse lasso": lambda d: lsq.lasso(sparse.csc_array(wide(d)), d.y[:100], 1e-3).coef,
    "noise_cov": lambda d: lsq.fit(d.axis, d.square[0], noise_cov=definite(d)).coef,
    "wide ridge": lambda d: lsq.ridge(wide(d), d.y[:100], 1).coef,
    "shared": lambda d: (
        lsq.fit_curve(models.exponential, d.axis, decays(d).T, shared=["rate"]).coef
    ),
    "many lstsq": lambda d: linalg.lstsq(d.X.reshape(10, -1, 40), d.y[:960])[0],
    "robust series": lambda d: lsq.polyfit(d.axis, d.square, 1, loss="huber").coef,
    "curves": lambda d: lsq.fit_curve(models.exponential, d.axis, decays(d).T).coef,
    "smooth": lambda d: lsq.smooth(d.axis, d.square)(d.axis),
    "smooth with gaps": lambda d: lsq.smooth(d.axis, d.square, weights=d.square)(d.axis),
    "wide lasso": lambda d: lsq.lasso(wide(d), d.y[:100], 0.01).coef,
    "wide lstsq": lambda d: linalg.lstsq(wide(d), d.y[:100])[0],
    "dependent": lambda d: linalg.lstsq(np.tile(d.X.reshape(-1, 400), 2), d.y[:960])[0],
    "one inverse": lambda d: linalg.inv(d.square),
    "cholesky": lambda d: linalg.cholesky(definite(d)),
    "qr": lambda d: linalg.qr(d.square).Q,
    "ranks": lambda d: linalg.matrix_rank(d.stack, 1.0),
    "nnls": lambda d: optimize.nnls(d.square[:, :6], d.square)[0],
}

ESTIMATORS = {
    "LogisticRegression": {},
    "RandomForestRegressor": {"n_estimators": 4, "max_depth": 6, "random_state": 0},
    "GradientBoostingRegressor": {"n_estimators": 3, "random_state": 0},
    "MLPRegressor": {"max_iter": 1, "batch_size": 4000, "random_state": 0},
    "SVR": {"epsilon": 0.3},
}


@cache
def data():
    return Data(48_000, 8)


def check(call):
    with threadpool_limits(1):
        alone = call(data())
    with threadpool_limits({"blas": 1, "openmp": 3}):
        assert_array_equal(call(data()), alone)
    assert np.isfinite(alone).any()


@pytest.mark.parametrize("name", CALLS)
def test_three_threads_get_what_one_does(name):
    check(CALLS[name])


@pytest.mark.filterwarnings("ignore:the loss was still falling")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_on_three_threads_get_what_one_does(name):
    pytest.importorskip("sklearn")
    from lsqcore import estimators

    model = getattr(estimators, name)(**ESTIMATORS[name])
    rows = slice(6000 if name == "SVR" else None)
    target = data().y > 1 if name == "LogisticRegression" else data().y
    check(lambda d: model.fit(d.X[rows], target[rows]).predict(d.X[rows]))
