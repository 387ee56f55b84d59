"""Data frames, in pandas and Polars."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq

AREA = [50, 80, 65, 120, 95, 70, 110, 60]
TOWN = ["b", "a", "c", "a", "b", "c", "c", "a"]
PRICE = np.array(AREA) * 2.0 + 10 + [{"a": 0, "b": 5, "c": -3}[town] for town in TOWN]


def houses(library, area=AREA, town=TOWN):
    if library is pd:
        return pd.DataFrame({"area": area, "town": pd.Categorical(town)})
    return pl.DataFrame({"area": area, "town": pl.Series(town, dtype=pl.Categorical)})


@pytest.fixture(params=[pd, pl], ids=["pandas", "polars"])
def library(request):
    return request.param


def test_names_and_categories(library):
    fit = lsq.fit(houses(library), PRICE)
    assert fit.names == ["intercept", "area", "town[b]", "town[c]"]
    assert_allclose(fit.coef, [10, 2, 5, -3])


@pytest.mark.parametrize("other", [pd, pl])
def test_predict_matches_columns_and_categories_by_name(library, other):
    fit = pickle.loads(pickle.dumps(lsq.fit(houses(library), PRICE)))
    new = other.DataFrame({"note": ["x", "y"], "town": ["c", "b"], "area": [100, 10]})
    assert_allclose(fit(new), [207, 35])
    with pytest.raises(ValueError, match="no column 'area'"):
        fit(new[["town"]])
    with pytest.raises(ValueError, match="'town' of X has the category 'z' at row 1"):
        fit(houses(other, [1, 2], ["a", "z"]))
    with pytest.raises(TypeError, match="must be a data frame"):
        fit(np.ones((2, 3)))


def test_one_row_of_a_frame():
    assert lsq.fit(houses(pd), PRICE)(houses(pd).iloc[2]) == pytest.approx(PRICE[2])


def test_declared_order_of_categories_and_unused_ones():
    order = ["unused", "c", "b", "a"]
    for frame in (
        pd.DataFrame({"area": AREA, "town": pd.Categorical(TOWN, order)}),
        pl.DataFrame({"area": AREA, "town": pl.Series(TOWN, dtype=pl.Enum(order))}),
    ):
        assert_allclose(lsq.fit(frame, PRICE).coef, [7, 2, 8, 3])


def test_a_category_only_in_rows_left_out_gets_no_column(library):
    fit = lsq.fit(houses(library), PRICE, weights=np.array(TOWN) != "a")
    assert fit.names == ["intercept", "area", "town[c]"]
    assert_allclose(fit.coef, [15, 2, -8])


@pytest.mark.parametrize("column", ["area", "town"])
def test_nulls_are_missing(library, column):
    gappy = {"area": AREA, "town": TOWN}
    gappy[column] = [*gappy[column][:3], None, *gappy[column][4:]]
    frame = houses(library, **gappy)
    with pytest.raises(ValueError, match=f"column '{column}' of X is missing .* row 3"):
        lsq.fit(frame, PRICE)
    fit = lsq.fit(frame, PRICE, missing="drop")
    assert fit.nobs == 7
    assert_allclose(fit(frame), np.where(np.arange(8) == 3, np.nan, PRICE))


@pytest.mark.parametrize(
    "x",
    [
        pd.Series([0, 1, None, 1], dtype="Int64"),
        pd.Series([False, True, None, True], dtype="boolean"),
        pd.Series([0, 1, None, 1], dtype="float32[pyarrow]"),
        pd.Series([0, 1, pd.NA, 1], dtype=object),
        pd.array([0, 1, None, 1], dtype="Float64"),
        pd.Index([0, 1, np.nan, 1]),
        pd.Series(pd.to_timedelta([0, 1, None, 1], unit="s")),
        pd.Series(pd.to_datetime([0, 1, None, 1], unit="s", utc=True)).dt.tz_convert("Asia/Tokyo"),
        pl.Series([False, True, None, True]),
        pl.Series([Decimal(0), Decimal(1), None, Decimal(1)]),
        pl.Series([0, 1000, None, 1000]).cast(pl.Datetime("ms", "Asia/Tokyo")),
        pl.Series([0, 1000, None, 1000]).cast(pl.Duration("ms")),
        pa.chunked_array([[0, 1], [None, 1]]),
    ],
    ids=lambda x: f"{type(x).__module__.split('.')[0]}-{getattr(x, 'dtype', 'chunked')}",
)
def test_column_types(x):
    assert_allclose(lsq.polyfit(x, [1, 3, 99, 3], 1, missing="drop").coef, [1, 2])
    assert_allclose(lsq.fit(x, [1, 3, 99, 3], missing="drop").coef, [1, 2])


def test_dates_beside_numbers(library):
    days = [datetime.date(2024, 1, day) for day in (1, 2, 4, 9)]
    frame = library.DataFrame({"size": [1.0, 5, 2, 3], "day": days})
    y = np.array([1, 5, 2, 3]) + 2.0 * np.array([1, 2, 4, 9])
    fit = lsq.fit(frame, y)
    assert_allclose(fit.coef[1:], [1, 2 / 86400])
    assert_allclose(fit(frame), y)
    with pytest.raises(TypeError, match="times beside other columns"):
        fit([[1, 19723 * 86400]])


def test_text_says_how_to_convert(library):
    with pytest.raises(TypeError, match=r"column 'town' of X holds text.*category"):
        lsq.fit(library.DataFrame({"area": AREA, "town": TOWN}), PRICE)


def test_differing_indexes_are_refused():
    x = pd.Series(AREA)
    for call in (
        lambda: lsq.fit(x, x[::-1]),
        lambda: lsq.polyfit(x, x, 1, weights=x[::-1]),
        lambda: lsq.polyfit2d(x, x**2, x[::-1], 1),
        lambda: lsq.fit(x, x).residuals(x, x[::-1]),
        lambda: lsq.fit(x, x).score(x, x, weights=x[::-1]),
        lambda: lsq.fit(x, x).interval(x, kind="prediction", weights=x[::-1]),
    ):
        with pytest.raises(ValueError, match=r"indexes of .* differ"):
            call()


def test_series_lend_their_names():
    frame = pd.DataFrame({"area": AREA, "price": PRICE})
    fit = lsq.polyfit(frame["area"], frame["price"], 2)
    assert fit.names == ["intercept", "area", "area^2"]
    assert "of price" in fit.summary()


def test_several_targets_in_a_frame(library):
    fits = lsq.fit(houses(library), library.DataFrame({"p": PRICE, "q": AREA}))
    assert_allclose(fits.coef, [[10, 2, 5, -3], [0, 1, 0, 0]], atol=1e-12)


def test_ambiguous_frames_are_refused():
    with pytest.raises(ValueError, match="several columns named 'a'"):
        lsq.fit(pd.DataFrame(np.eye(2), columns=["a", "a"]), [1, 2])
    with pytest.raises(TypeError, match="collect"):
        lsq.fit(houses(pl).lazy(), PRICE)
    with pytest.raises(TypeError, match="y is categorical"):
        lsq.fit(AREA, houses(pd)["town"])


@pytest.mark.parametrize("n", [30, 3000, 9000])
@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("dtypes", ["ddd", "fff", "lll", "df?", "lLf", "d"])
def test_frames_of_plain_numbers_equal_their_arrays(n, library, dtypes):
    rng = np.random.default_rng(0)
    columns = {
        name: rng.integers(0, 4, n).astype(t) for name, t in zip("cab", dtypes, strict=False)
    }
    frame, X = library.DataFrame(columns), np.array(list(columns.values()), float).T
    y = rng.normal(size=n)
    fit, expected = lsq.fit(frame, library.Series(y)), lsq.fit(X, y)
    assert fit.names == ["intercept", *columns]
    np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-14)
    for values in fit(frame), fit(frame[sorted(columns)]), expected(frame):
        np.testing.assert_allclose(values, expected(X), atol=1e-14)


@pytest.mark.parametrize("n", [30, 3000, 9000])
@pytest.mark.parametrize("others", [[], ["a"], ["a", "b"]])
def test_numbered_categories_are_not_taken_for_numbers(n, others):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, len(others))), columns=others)
    frame["k"] = pd.Categorical(np.arange(n) % 3)
    assert lsq.fit(frame, rng.normal(size=n)).names == ["intercept", *others, "k[1]", "k[2]"]


@pytest.mark.parametrize("n", [12, 3000])
@pytest.mark.parametrize("dtype", ["category", "Int64", "Float64", "int64[pyarrow]", "int8"])
def test_a_frame_of_one_column_keeps_its_meaning(n, dtype):
    k = np.arange(n) % 3
    fit = lsq.fit(pd.DataFrame({"k": pd.Series(k).astype(dtype)}), k**2)
    assert_allclose(fit.coef, [0, 1, 4] if dtype == "category" else [-1 / 3, 2], atol=1e-12)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Int16, pl.Boolean, pl.Date, pl.Decimal(9, 1)])
@pytest.mark.parametrize("has_null", [False, True])
def test_a_short_wide_polars_frame(dtype, has_null):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (90, 24)), rng.standard_normal(90)
    frame = pl.DataFrame(X)
    if has_null:
        frame[0, 5] = None
    fit = lsq.fit(frame.cast(dtype), y, missing="drop")
    expected = lsq.fit(X[int(has_null) :] * (86400 if dtype == pl.Date else 1), y[int(has_null) :])
    assert_allclose(fit.coef, expected.coef, rtol=1e-10)
