"""The input rules and results that every penalty, and gradient descent, share."""

import gc
import pickle
import weakref
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lsqcore as lsq
from lsqcore._design.problems import matrix_problem
from lsqcore._inputs.tables import Options
from lsqcore._layouts.reduced import Reduced
from lsqcore._penalties.factors import penalise_rows
from lsqcore._penalties.net import Net

CALLS = {
    "ridge": partial(lsq.ridge, alpha=0.5),
    "ridge cv": partial(lsq.ridge, alpha="cv"),
    "lasso": partial(lsq.lasso, alpha=0.05, tol=1e-12),
    "lasso path": partial(lsq.lasso, alpha=[0.5, 0.05], tol=1e-12),
    "net cv": partial(lsq.elastic_net, alpha="cv", tol=1e-12),
    "bayes": lsq.bayesian_ridge,
    "descent": lsq.gradient_descent,
    "sgd": partial(lsq.gradient_descent, method="sgd", seed=0),
}
pytestmark = pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
every_shape = pytest.mark.parametrize("shape", [(41, 3), (14, 40)], ids=["tall", "wide"])
close = partial(assert_allclose, rtol=1e-6, atol=1e-7)


@pytest.fixture(autouse=True)
def _keep_small_matrices_sparse(monkeypatch):
    monkeypatch.setattr("lsqcore._solve.centred._SMALL", 0)


def make(n, p):
    rng = np.random.default_rng(3)
    X = rng.integers(-9, 10, (n, p)).astype(float)
    return X, 3 + X[:, 0] - X[:, 2] / 2 + rng.normal(size=n), rng.uniform(0.5, 2, n)


@every_call
@every_shape
def test_rows_that_are_left_out(call, shape):
    X, y, w = make(*shape)
    kept = np.arange(4, len(y))
    expected = call(X[kept], y[kept], weights=w[kept])
    X[0, 1], w[0], X[1, 2], y[2], X[3, 0] = np.inf, 0, np.nan, np.nan, np.inf
    fit = call(np.ma.masked_equal(X, np.inf), y, weights=w, missing="drop")
    close(fit.coef, expected.coef)
    close(fit.r2, expected.r2)
    assert np.all(fit.nobs == len(kept))
    w[3] = 0
    fit = call(sparse.csr_array(X), y, weights=w, missing="drop")
    close(fit(X[kept]), expected(X[kept]))


@every_call
@every_shape
def test_types_and_layouts(call, shape):
    X, y, w = make(*shape)
    expected = call(X, y, weights=w).coef
    frame = pd.DataFrame(X).astype({0: "int8", 1: "float32"})
    for form in X.astype(">i2"), np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2], frame:
        close(call(form, y, weights=w).coef, expected)
    close(call(X.tolist(), y.tolist(), weights=w.tolist()).coef, expected)


@every_shape
@pytest.mark.parametrize("name", ["ridge", "ridge cv", "lasso", "descent"])
def test_sigma_is_an_inverse_root_weight(name, shape):
    X, y, w = make(*shape)
    close(CALLS[name](X, y, sigma=w**-0.5).coef, CALLS[name](X, y, weights=w).coef)


@every_call
@every_shape
@pytest.mark.parametrize("form", [np.array, sparse.csc_array])
def test_bad_values_are_named(call, shape, form):
    X, y, w = make(*shape)
    bad_X, bad_y, bad_w = X.copy(), y.copy(), w.copy()
    bad_X[11, 2], bad_y[12], bad_w[13] = np.nan, np.inf, -1
    for arguments, message in [
        ((bad_X, y, w), "column 2 of X is missing .* row 11"),
        ((X, bad_y, w), "y is infinite .* row 12"),
        ((X, y, bad_w), "weights is negative .* row 13"),
        ((X, y, 0 * w), "no usable rows"),
        ((X[:0], y[:0], None), "no usable rows|not 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(form(arguments[0]), arguments[1], weights=arguments[2])


@every_call
@every_shape
def test_offsets_and_dates(call, shape):
    X, y, _ = make(*shape)
    expected = call(X, y)
    frame = pd.DataFrame(X + 1.8e9)
    frame[0] = pd.to_datetime(frame[0], unit="s")
    fit = call(frame, y)
    close(fit.coef[..., 1:], expected.coef[..., 1:])
    close(fit(frame), expected(X))
    assert_allclose(fit.intercept, expected.intercept - 1.8e9 * fit.coef[..., 1:].sum(-1), 1e-6)


@every_shape
@pytest.mark.parametrize("name", ["ridge cv", "bayes", "descent", "sgd", "lasso cv"])
@pytest.mark.parametrize(("a", "b"), [(1e140, 1), (1e-140, 1), (1, 1e200), (1e-100, 1e-160)])
def test_extreme_units(name, shape, a, b):
    call = CALLS.get(name, partial(lsq.lasso, alpha="cv", tol=1e-12))
    X, y, _ = make(*shape)
    fit, expected = call(X * a, y * b), call(X, y)
    close(fit.coef[1:] * a / b, expected.coef[1:])
    close(fit(X * a) / b, expected(X))


@every_call
@every_shape
def test_nothing_to_explain(call, shape):
    X, y, _ = make(*shape)
    for fit, level in (call(X, 0 * y + 0.1), 0.1), (call(0 * X + 0.3, y), y.mean()):
        close(fit.intercept, level)
        close(fit.coef[..., 1:], 0)


@every_call
def test_no_columns(call):
    close(call(np.empty((6, 0)), np.arange(6)).coef, 2.5)
    with pytest.raises(ValueError, match="nothing to fit"):
        call(np.empty((6, 0)), np.arange(6), intercept=False)


@every_call
@every_shape
@pytest.mark.parametrize("gaps", [False, True])
def test_each_series_is_its_own_fit(call, shape, gaps):
    X, y, w = make(*shape)
    Y = np.stack([y, 50 * y[::-1], y + X[:, 1]])
    if gaps:
        Y[0, :3], Y[2] = np.nan, np.nan
    own = np.stack([w, w[::-1] if gaps else w, w])
    fits = call(X, Y, axis=1, weights=own if gaps else w, missing="drop")
    for k in 0, 1:
        one = call(X, Y[k], weights=own[k], missing="drop")
        close(fits.coef[..., k, :], one.coef)
        close(fits(X)[..., k, :], one(X))
        close(fits[..., k].r2, one.r2)
        close(getattr(fits[..., k], "alpha", 0), getattr(one, "alpha", 0))
        if hasattr(one, "stderr"):
            close(fits.stderr[k], one.stderr)
            close(fits.interval(X)[0][k], one.interval(X)[0])
    assert np.all(fits.status[..., 2] == gaps * lsq.Status.TOO_FEW_ROWS)
    assert np.isnan(fits.coef[..., 2, :]).all() == gaps


@every_call
@pytest.mark.parametrize("n", [60, 8])
def test_penalties_apply_to_the_terms_of_a_basis(call, n):
    X, y, _ = make(n, 3)
    X = X / 9 + 0.5
    for basis in lsq.basis.Polynomial(2), lsq.basis.Fourier(7.0, 2):
        fit, expected = call(X, y, basis=basis), call(basis.transform(X), y)
        close(fit.coef, expected.coef)
        close(fit(X), expected(basis.transform(X)))


@every_call
@every_shape
def test_the_fit_stands_alone(call, shape):
    X, y, _ = make(*shape)
    copy = X.copy()
    fit, alive = call(copy, y), weakref.ref(copy)
    assert_array_equal(copy, X)
    del copy
    gc.collect(0)
    assert alive() is None
    restored = pickle.loads(pickle.dumps(fit))
    assert_array_equal(restored(X), fit(X))
    close(restored.score(X, y), fit.r2)
    assert "intercept" in restored.summary()
    assert not hasattr(fit, "pvalues")
    assert not fit.coef.flags.writeable


def test_penalties_from_a_factor_alone():
    X, y, _ = make(41, 3)
    data, model = matrix_problem(X, y, Options(), True)
    rows = Reduced.of(data, model)
    close(penalise_rows(rows, 2).coef, lsq.ridge(X, y, 2).coef)
    close(penalise_rows(rows, [2], Net()).coef, lsq.lasso(X, y, [2]).coef)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha must be zero or positive"),
        ({"alpha": [1, np.nan]}, "alpha must be zero or positive"),
        ({"alpha": []}, "alpha is empty"),
        ({"alpha": "auto"}, "or 'cv'"),
        ({"alpha": None}, "or 'cv'"),
        ({"alpha": 1, "alphas": [1, 2]}, "candidates for alpha='cv'"),
        ({"alpha": 1, "l1_ratio": 1.5}, "between 0 and 1"),
        ({"alpha": "cv", "folds": 1}, "at least 2"),
        ({"alpha": "cv"}, "at least 5 usable rows"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lsq.elastic_net([1, 2, 3], [1, 2, 4], **options)
