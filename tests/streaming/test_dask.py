import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from members import assert_members, assert_same_fit
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import TimeSeriesSplit

import lsqcore as lsq
from lsqcore.basis import BSpline, Chebyshev, Polynomial


def rows(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(2, 1, (n, p))
    return X, 1 + X.sum(axis=1) + rng.normal(size=n)


@pytest.mark.parametrize(
    ("of_X", "of_y"),
    [((50, 3), 50), ((70, 2), 45), (-1, 9), (((0, 1, 199, 0), (3,)), None), (None, 64)],
)
def test_any_chunking(of_X, of_y):
    X, y = rows(200, 3)
    weights = np.arange(200) // 60
    lazy = [a if own is None else da.from_array(a, own) for a, own in ((X, of_X), (y, of_y))]
    assert_same_fit(lsq.fit(*lazy, weights=weights), lsq.fit(X, y, weights=weights), X[:3])
    assert_same_fit(lsq.fit(*lazy, sigma=2), lsq.fit(X, y, sigma=2), X[:3])


def test_unknown_lengths_and_masks():
    X, y = rows(200, 2)
    lazy_X, lazy_y = da.from_array(X, 40), da.from_array(y, 40)
    expected = lsq.fit(X[y > 4], y[y > 4])
    assert_same_fit(lsq.fit(lazy_X[lazy_y > 4], lazy_y[lazy_y > 4]), expected)
    assert_same_fit(lsq.fit(lazy_X[lazy_y > 4], y[y > 4]), expected)
    assert_same_fit(lsq.fit(lazy_X, da.ma.masked_less_equal(lazy_y, 4)), expected)
    uneven = da.from_array(y, ((10, 70, 40, 40, 40),))
    assert_same_fit(lsq.fit(lazy_X[lazy_y > 4], uneven[uneven > 4]), expected)


def test_each_chunk_is_made_once_and_only_triangles_come_back():
    made, returned = [], []

    def scheduler(graph, keys, **options):
        returned.append(dask.get(graph, keys, **options))
        return returned[-1]

    def make(block):
        made.append(len(block))
        return block

    X = da.from_array(rows(40_000, 3)[0], 1000).map_blocks(make, meta=np.empty((0, 0)))
    with dask.config.set(scheduler=scheduler):
        lsq.fit(X[:, :2], X[:, 2])
    assert made == [1000] * 40
    assert len(pickle.dumps(returned)) < 3000


@pytest.mark.parametrize("known", [True, False])
def test_frames_with_categories_dates_and_gaps(known):
    X, y = rows(120, 1)
    frame = pd.DataFrame({"u": X[:, 0], "y": y, "kind": ["c"] * 50 + ["a", "b"] * 34 + ["z"] * 2})
    frame["t"] = pd.date_range("2024-01-01", periods=120, freq="37min")
    frame.loc[118:, "y"] = np.nan
    lazy = dd.from_pandas(frame, npartitions=4).astype({"kind": "category"})
    frame = frame.astype({"kind": "category"})
    lazy = dd.from_pandas(frame, npartitions=4) if known else lazy
    columns = ["u", "kind", "t"]
    expected = lsq.fit(frame[columns], frame["y"], missing="drop")
    for target in lazy["y"], lazy["y"].repartition(npartitions=3), frame["y"].to_numpy():
        assert_same_fit(lsq.fit(lazy[columns], target, missing="drop"), expected, frame[:3])


@pytest.mark.parametrize("basis", [Polynomial(3), Chebyshev(4), BSpline(5)], ids=repr)
def test_a_basis_gets_the_range_of_all_the_rows(basis):
    X, y = rows(400, 2)
    X[:, 0].sort()
    lazy = da.from_array(X, 64), da.from_array(y, 64)
    assert_same_fit(lsq.fit(*lazy, basis=basis), lsq.fit(X, y, basis=basis), X[:3], 1e-10)


@pytest.mark.parametrize("deg", [0, 1, 12, [0, 2, 5]])
def test_polynomials_of_sorted_points(deg):
    x, y = 1000 + np.arange(1000.0), rows(1000, 1)[1]
    fit = lsq.polyfit(da.from_array(x, 37), da.from_array(y, 100), deg)
    assert_same_fit(fit, lsq.polyfit(x, y, deg), x[:3], 1e-10)
    assert fit.degree == np.max(deg)


def test_surfaces():
    rng = np.random.default_rng(0)
    x, y = 5000 + np.arange(90.0), 30.0 * np.arange(70)
    z = np.ma.masked_greater(rng.normal(size=(70, 90)), 1)
    weights = rng.uniform(size=90)
    expected = lsq.polyfit2d(x, y, z, 3, weights=weights)
    lazy_z = da.from_array(z, (23, 40), asarray=False)
    assert_same_fit(lsq.polyfit2d(x, da.from_array(y, 9), lazy_z, 3, weights=weights), expected)
    assert_same_fit(lsq.polyfit2d(x[None], y[:, None], lazy_z, 3, weights=weights), expected)
    flat = [np.broadcast_to(a, z.shape).ravel() for a in (x, y[:, None], z.filled(np.nan), weights)]
    frame = dd.from_pandas(pd.DataFrame(dict(zip("xyzw", flat, strict=True))), npartitions=3)
    fit = lsq.polyfit2d(frame.x, frame.y, frame.z, 3, weights=frame.w, missing="drop")
    assert_same_fit(fit, expected)


@pytest.mark.parametrize("function", [lsq.ridge, lsq.lasso, lsq.elastic_net])
@pytest.mark.parametrize("basis", [None, Polynomial(2)], ids=repr)
def test_penalties(function, basis):
    X, y = rows(300, 3)
    y = np.stack([y, -y])
    fit = function(da.from_array(X, 70), da.from_array(y, 50), [0.05, 0.3], basis=basis, axis=1)
    expected = function(X, y, [0.05, 0.3], basis=basis, axis=1)
    assert_allclose(fit.coef, expected.coef, atol=1e-5)
    assert_allclose(fit(X), expected(X), atol=1e-5)


@pytest.mark.parametrize("chunks", [(4, -1, 12), (3, 7, 5)])
def test_an_xarray_cube_with_gaps_and_weights(chunks):
    rng = np.random.default_rng(0)
    times, values = pd.date_range("2001", periods=20, freq="YS"), rng.normal(size=(6, 20, 12))
    values[2:][rng.random((4, 20, 12)) < 0.2] = values[3:, :, :5] = np.nan
    cube = xr.DataArray(da.from_array(values, chunks), {"time": times}, ("lat", "time", "lon"))
    for weights in np.ones((1, 1, 1)), rng.uniform(size=values.shape):
        fits = lsq.polyfit(cube.time, cube, 2, axis=1, missing="drop", weights=weights)
        own = np.broadcast_to(weights, values.shape)
        assert_members(
            fits,
            lambda i, own=own: lsq.polyfit(
                times, values[i[0], :, i[1]], 2, weights=own[i[0], :, i[1]], missing="drop"
            ),
            times[:2],
        )
        assert fits(times).shape == cube.shape


def test_the_scheduler_does_not_change_the_bits():
    X, y = (da.from_array(a, 50) for a in rows(3000, 3))
    with dask.config.set(scheduler="synchronous"):
        expected = lsq.fit(X, y)
    assert_array_equal(lsq.fit(X, y).cov, expected.cov)


def test_bad_input():
    X, y = rows(100, 2)
    X[57, 1] = np.inf
    lazy = da.from_array(X, 25)
    with pytest.raises(ValueError, match=r"starts at row 50: column 1 of X is infinite.* row 7"):
        lsq.fit(lazy, y)
    with pytest.raises(ValueError, match="X has 100 rows, but y has 99"):
        lsq.fit(lazy, y[1:])
    with pytest.raises(ValueError, match="no usable rows"):
        lsq.fit(lazy, y, weights=0)
    with pytest.raises(ValueError, match="not both"):
        lsq.fit(lazy, y, weights=1, sigma=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: lsq.polyfit(y, y, "auto"),
        lambda X, y: lsq.fit_stack(X, y),
        lambda X, y: lsq.fit_groups(np.ones(10), np.ones(10), y),
        lambda X, y: lsq.fit_rolling(X, y, 3),
        lambda X, y: lsq.gradient_descent(X, y),
        lambda X, y: lsq.Accumulator().update(X, y),
    ],
)
def test_other_calls_refuse_without_loading(call):
    def scheduler(*arguments, **options):
        raise AssertionError("the data was loaded")

    with dask.config.set(scheduler=scheduler), pytest.raises(TypeError, match="Dask collection"):
        call(da.ones((10, 2)), da.ones(10))


@pytest.mark.parametrize("chunks", [(6000,), (1, 0, 7, 2992, 3000), (5100, 900)])
@pytest.mark.parametrize(
    ("call", "options"),
    [
        (lsq.ridge, {}),
        (lsq.ridge, {"basis": lsq.basis.Polynomial(2)}),
        (lsq.lasso, {}),
        (lsq.elastic_net, {"folds": 3}),
        (lsq.lasso, {"folds": TimeSeriesSplit(3)}),
    ],
)
def test_cross_validation_chooses_as_in_memory(chunks, call, options):
    X, y = rows(6000, 4)
    y[::17], w = np.nan, np.arange(6000) % 5
    lazy = da.from_array(X, (chunks, 4)), da.from_array(y, (chunks,))
    fit = call(*lazy, "cv", weights=w, missing="drop", **options)
    expected = call(X, y, "cv", weights=w, missing="drop", **options)
    assert_allclose(fit.cv_errors, expected.cv_errors, rtol=1e-7)
    assert_allclose(fit.coef, expected.coef, rtol=1e-6)


def test_further_passes_count_times_from_one_origin():
    t = np.datetime64("2024-01-01", "s") + np.arange(900) * 3600
    y = np.sin(np.arange(900) / 400)
    fit = lsq.ridge(da.from_array(t, 200), y, "cv")
    assert_allclose(fit.cv_errors, lsq.ridge(t, y, "cv").cv_errors, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_worker_that_dies_during_the_fit_loses_nothing(tmp_path):
    from distributed import Client, LocalCluster

    X, y = rows(4000, 3)
    died, client_process = tmp_path / "died", os.getpid()

    def load(block, block_id=None):
        assert os.getpid() != client_process
        if block_id[0] == 11 and not died.exists():
            died.touch()
            os._exit(1)
        return block

    lazy = da.from_array(X, (200, 3)).map_blocks(load, meta=np.empty((0, 0)))
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path),
        silence_logs=60,
    )
    with cluster, Client(cluster):
        fit = lsq.fit(lazy, da.from_array(y, 200))
    assert died.exists()
    assert_same_fit(fit, lsq.fit(X, y), X[:3])


@pytest.mark.parametrize("loss", ["squared", "tukey"])
def test_dependent_errors_when_constraints_leave_nothing_free(loss):
    X, y = rows(200, 2)
    options = {"loss": loss, "cov": "hac", "constraints": (np.eye(3), [1, 1, 1])}
    found = lsq.fit(da.from_array(X, 70), da.from_array(y, 70), **options)
    assert_allclose(found.coef, 1)
    assert_array_equal(found.stderr, lsq.fit(X, y, **options).stderr)
