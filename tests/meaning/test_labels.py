"""Names and coordinates decide which value goes with which."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
xr = pytest.importorskip("xarray")

rng = np.random.default_rng(0)
k = np.arange(12.0)
t = xr.DataArray(k, {"t": k}, name="t")
SLOPES = xr.DataArray(rng.normal(size=(12, 12)), {"lat": k, "lon": 10 * k})
CUBE = 1 + SLOPES * t  # (lat, lon, t), all of one length
FRAME = pd.DataFrame({"a": np.sin(k), "b": k})
Y = pd.DataFrame({"u": 2 * k, "v": -2 * k})


def line(x, a, b):
    return a + b * x


CALLS = {
    "fit": lsq.fit,
    "polyfit": lambda x, y, **o: lsq.polyfit(x, y, 1, **o),
    "ridge": lambda x, y, **o: lsq.ridge(x, y, 0.0, **o),
    "curve": lambda x, y, **o: lsq.fit_curve(line, x, y, [0, 1], **o),
    "dask": lambda x, y, **o: lsq.polyfit(x, y.chunk(5), 1, **o),
}


@pytest.mark.parametrize("call", [*CALLS.values(), lsq.Accumulator().update])
def test_coordinates_must_agree(call):
    with pytest.raises(ValueError, match="along 't' differ"):
        call(t, (1 + 2 * t)[::-1])
    with pytest.raises(ValueError, match="along 't' differ"):
        call(t, 1 + 2 * t, weights=t[::-1] + 1)
    with pytest.raises(ValueError, match="samples along 's'"):
        call(t, (1 + 2 * t).rename(t="s"))
    with pytest.raises(ValueError, match="indexes"):
        call(t.to_series()[::-1], 1 + 2 * t)


@pytest.mark.parametrize("call", CALLS)
def test_samples_lie_along_the_shared_dimension(call):
    assert_allclose(CALLS[call](CUBE.t, CUBE).coef[..., 1], SLOPES)
    assert_allclose(CALLS[call](k, CUBE, axis="t").coef[..., 1], SLOPES)
    with pytest.raises(ValueError, match="no dimension 'time'"):
        CALLS[call](k, CUBE, axis="time")
    with pytest.raises(ValueError, match="samples along 'lon'"):
        CALLS[call](CUBE.t, CUBE, axis=1)


@pytest.mark.parametrize("call", ["fit", "polyfit", "curve", "dask"])
def test_weights_follow_their_dimensions(call):
    cube = CUBE + rng.normal(size=CUBE.shape)
    weights = cube.copy(data=rng.uniform(1, 9, cube.shape))
    expected = lsq.fit(k, cube.values, weights=weights.values, axis=2).coef
    found = CALLS[call](t, cube, weights=weights.transpose("lon", "t", "lat"))
    assert_allclose(found.coef, expected, atol=1e-6)
    found = CALLS[call](t, cube, sigma=1 + cube.lon)
    assert_allclose(found.stderr[0, :, 0] / found.stderr[0, 0, 0], 1 + cube.lon, rtol=1e-6)


def test_a_surface_is_read_by_its_dimensions():
    z = 1 + 2 * SLOPES.lon + 3 * SLOPES.lat
    for image in z, z.T, z.chunk(5):
        found = lsq.polyfit2d(image.lon, image.lat, image, 1)
        assert_allclose(found.coef, [1, 2, 3])
        assert_allclose(found(z.lon, z.lat), image)
        assert_allclose(lsq.polyfit2d(z.lon, k, image, 1).coef, [1, 2, 3])
    curve = lsq.fit_curve(lambda x, a, b, c: a + b * x[0] + c * x[1], (z.lon, z.lat), z.T)
    assert_allclose(curve.coef, [1, 2, 3])
    assert_allclose(curve((z.lon, z.lat)), z.T)
    with pytest.raises(ValueError, match="along 'lat' differ"):
        lsq.polyfit2d(z.lon, z.lat[::-1], z, 1)


def test_the_columns_of_an_xarray_have_names():
    X = xr.DataArray(FRAME.to_numpy(), {"t": k, "feature": ["a", "b"]})
    y = 1 + 2 * np.sin(t) + 3 * t
    found = lsq.fit(X.T, y)
    assert found.names == ["intercept", "a", "b"]
    for other in X, X.T, X[:, ::-1], FRAME[["b", "a"]]:
        assert_allclose(found(other), y)
    assert_allclose(found(X[3, ::-1]), y[3])
    assert_allclose(lsq.fit(FRAME, y.values)(X[:, ::-1]), y)
    rows = lsq.Accumulator().update(X[:6], y[:6]).update(X[6:, ::-1].T, y[6:])
    assert_allclose(rows.fit().coef, [1, 2, 3])


def test_every_arrow_container_is_read_by_name():
    y = 1 + 2 * FRAME.a + 3 * FRAME.b
    batch = pa.RecordBatch.from_pandas(FRAME[["b", "a"]])
    for other in batch, pa.table(batch), batch.to_struct_array():
        assert_allclose(lsq.fit(FRAME, y)(other), y)
        assert_allclose(lsq.Accumulator().update(FRAME, y).update(other, y).fit().coef, [1, 2, 3])
    with pytest.raises(TypeError, match="stream"):
        lsq.fit(pa.table(batch).to_reader(), y)
    assert lsq.fit(k, pa.array([None, *range(11)]), missing="drop").nobs == 11


def test_a_dictionary_column_is_categorical():
    kinds = pa.array(list("bca") * 4).dictionary_encode()
    for X in pa.record_batch({"x": kinds}), kinds:
        found = lsq.fit(X, [20, 30, 10] * 4)
        assert_allclose(found.coef, [10, 10, 20])
        assert_allclose(found(X), [20, 30, 10] * 4)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.RecordBatch.from_pandas])
def test_series_are_matched_by_name(library):
    turned = library(Y[["v", "u"]])
    rows = lsq.Accumulator().update(k, library(Y)).update(k, turned)
    assert_allclose(rows.fit().coef[:, 1], [2, -2])
    with pytest.raises(ValueError, match="no series 'v'"):
        rows.update(k, library(Y.rename(columns={"v": "w"})))
    with pytest.raises(ValueError, match="the series of y"):
        rows.merge(lsq.Accumulator().update(k, turned))
    sigma = pd.DataFrame({"v": 2 + 0 * k, "u": 1 + 0 * k})
    errors = lsq.fit(k, library(Y), sigma=library(sigma)).stderr
    assert_allclose(errors[1], 2 * errors[0])


def test_a_cube_is_accumulated_by_its_labels():
    first = CUBE.transpose("t", ...)
    rows = lsq.Accumulator().update(t[:6], first[:6])
    rows.update(t[6:], first[6:, ::-1].transpose("lon", "lat", "t"))
    assert_allclose(rows.fit().coef[..., 1], SLOPES)


def test_several_keys_make_tuples():
    keys = pd.DataFrame({"shop": list("baab") * 3, "year": [2, 2, 1, 1] * 3})
    y = k + [3, 1, 0, 2] * 3
    table = pl.from_pandas(keys)
    for groups in keys, pd.MultiIndex.from_frame(keys), table, table.to_struct(), pa.table(keys):
        found = lsq.fit_groups(k, y, groups)
        assert found.groups.tolist() == [("a", 1), ("a", 2), ("b", 1), ("b", 2)]
        assert_allclose(found.coef[:, 0], [0, 1, 2, 3], atol=1e-12)
        assert_allclose(found.predict(k, groups=keys), y)
    keys.loc[5, "shop"] = None
    with pytest.raises(ValueError, match="missing at row 5"):
        lsq.fit_groups(k, y, keys)
    assert_array_equal(lsq.fit_groups(k, y, keys, missing="drop").nobs, [3, 2, 3, 3])


def test_an_estimator_matches_its_targets_by_name():
    model = pytest.importorskip("lsqcore.estimators").LinearRegression()
    assert_allclose(model.fit(FRAME, Y).score(FRAME, Y[["v", "u"]]), 1)
    assert_allclose(model.partial_fit(FRAME, Y[["v", "u"]]).coef_[:, 1], [2, -2])


def test_linalg_refuses_shuffled_rows():
    a = pd.DataFrame([[2.0, 1], [1, 3]], index=["p", "q"])
    b = pd.Series([4.0, 3], index=["q", "p"])
    for call in lsq.linalg.solve, lsq.linalg.lstsq:
        with pytest.raises(ValueError, match="different orders"):
            call(a, b)
    assert_allclose(lsq.linalg.solve(a, b[::-1]), [1, 1])
    assert type(lsq.linalg.inv(xr.DataArray(a))) is np.ndarray


@pytest.mark.parametrize("call", ["fit", "polyfit", "ridge", "curve"])
def test_observed_series_are_matched_by_name(call):
    found, turned = CALLS[call](k, Y), Y[["v", "u"]]
    assert_allclose(found.score(k, turned), 1)
    assert_allclose(found.residuals(k, pl.from_pandas(turned)), 0, atol=1e-9)
    for members in found[::-1], found[[1]], found[..., 1:], found[np.array([False, True])]:
        assert_allclose(members.score(k, Y), 1)
    assert_allclose(found[1].score(k, Y.v), 1)
    assert_allclose(lsq.ridge(k, Y, [0.0, 1.0])[0][::-1].score(k, Y), 1)


@pytest.mark.parametrize("call", CALLS)
def test_an_observed_cube_is_matched_by_its_labels(call):
    found, turned = CALLS[call](t, CUBE), CUBE[::-1].transpose("lon", "t", "lat")
    for members in found, found[2:5, ::-1], found[:, [3, 1]]:
        assert_allclose(members.residuals(t, turned), 0, atol=1e-9)
    assert_allclose(found[3].score(t, CUBE[3, ::-1], weights=1 + t), 1)
    with pytest.raises(ValueError, match="along 't' differ"):
        found.score(t[::-1], CUBE)


def test_the_weights_of_new_points_must_have_their_coordinates():
    with pytest.raises(ValueError, match="along 't' differ"):
        lsq.fit(t, CUBE).interval(t, kind="prediction", weights=1 + t[::-1])


def test_an_observed_surface_is_matched_by_its_dimensions():
    z = 1 + 2 * SLOPES.lon + 3 * SLOPES.lat + SLOPES
    weights = 1 + SLOPES**2
    found = lsq.polyfit2d(z.lon, z.lat, z, 1, weights=weights)
    assert_allclose(found.score(z.lon, z.lat, z.T, weights=weights), found.r2)
    assert_allclose(found.residuals(z.lon, z.lat, z.T), z.values - found(z.lon, z.lat))


def test_a_stack_is_matched_by_its_labels():
    X = (SLOPES * np.sin(t)).expand_dims(column=["u"], axis=-1)
    y = 1 + SLOPES.lat * X[..., 0]
    found = lsq.fit_stack(X.transpose("lon", "lat", ...), y)
    assert found.names == ["intercept", "u"]
    assert_allclose(found.coef[:, 0, 1], k, atol=1e-12)
    assert_allclose(found(X[::-1].transpose("lon", "lat", ...)), y)
    with pytest.raises(ValueError, match="along 'lat' differ"):
        lsq.fit_stack(X[::-1], y)
