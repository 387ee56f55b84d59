"""A fit remembers which kind of time each input was."""

import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

k = np.arange(20)
y = 1.0 + 2 * k
DAYS = pd.date_range("2020-10-15", periods=20)
KINDS = {
    "numbers": 2000.0 + k,
    "naive": DAYS.to_numpy(),
    "zoned": pd.Series(DAYS.tz_localize("UTC").tz_convert("Europe/Paris")),
    "durations": k * np.timedelta64(1, "D"),
}
CALLS = {
    "fit": lsq.fit,
    "origin": lambda x, y: lsq.fit(x, y, intercept=False),
    "polyfit": lambda x, y: lsq.polyfit(x, y, 1),
    "spline": lambda x, y: lsq.fit(x, y, basis=lsq.basis.BSpline(3)),
    "lasso": lambda x, y: lsq.lasso(x, y, 1e-3),
    "groups": lambda x, y: lsq.fit_groups(x, y, k % 2),
    "curve": lambda x, y: lsq.fit_curve(lambda x, a: a * x, x, y),
}


@pytest.mark.parametrize("fitted", KINDS)
@pytest.mark.parametrize("call", CALLS)
def test_kinds_do_not_mix(call, fitted):
    found = CALLS[call](KINDS[fitted], y)
    assert np.isfinite(found(KINDS[fitted])).all()
    for other in KINDS.keys() - {fitted}:
        for x in KINDS[other], KINDS[other][0], list(KINDS[other]), pd.Series(KINDS[other]):
            with pytest.raises(TypeError, match="but the fit has"):
                found(x)


@pytest.mark.parametrize("first", KINDS)
def test_nor_do_they_in_an_accumulator(first):
    for other in KINDS.keys() - {first}:
        for order in slice(None), slice(None, None, -1):  # as X, and as y
            rows = lsq.Accumulator().update(*(KINDS[first], y)[order])
            with pytest.raises(TypeError, match="but the fit has"):
                rows.update(*(KINDS[other], y)[order])
            with pytest.raises(TypeError, match="cannot merge"):
                rows.merge(lsq.Accumulator().update(*(KINDS[other], y)[order]))
            assert rows.nobs == 20


def test_each_column_of_a_frame_has_its_kind():
    X = pd.DataFrame({"when": DAYS, "size": np.sin(k)})
    found = lsq.fit(X, y)
    assert_allclose(found(pl.from_pandas(X[["size", "when"]])), y)
    assert_allclose(found(X.iloc[3]), y[3])
    for other in X.assign(when=k), X.assign(size=DAYS), np.ones((3, 2)):
        with pytest.raises(TypeError, match="fit has"):
            found(other)


def test_any_zone_gives_the_same_instant():
    found = lsq.polyfit(KINDS["zoned"], y, 1)
    assert_allclose(found(pl.Series(KINDS["zoned"]).dt.convert_time_zone("Asia/Tokyo")), y)
    assert_allclose(found(datetime.datetime(2020, 10, 16, tzinfo=datetime.UTC)), 3)
    with pytest.raises(TypeError, match="mixes dates"):
        found([KINDS["zoned"][0], DAYS[0]])


def test_the_error_of_a_time_is_a_duration():
    expected = lsq.fit(y, DAYS, sigma=3600.0).stderr
    assert_allclose(lsq.fit(y, DAYS, sigma=np.timedelta64(1, "h")).stderr, expected)
    with pytest.raises(TypeError, match="sigma holds durations"):
        lsq.fit(k, y, sigma=np.timedelta64(1, "h"))


def test_a_period_counts_from_its_start():
    months = pd.period_range("2020-01", periods=20, freq="M")
    expected = lsq.polyfit(months.to_timestamp(), y, 1)
    assert_array_equal(lsq.polyfit(months, y, 1).coef, expected.coef)
    assert_allclose(lsq.fit(pd.DataFrame({"month": months}), y).coef, expected.coef)
    assert expected(months[3]) == expected(months[3].start_time)


@pytest.mark.parametrize("library", [pd.Series, pl.Series])
def test_group_labels_keep_their_zone(library):
    # The clocks went back, so the second and the third are both at 2:30.
    hours = pd.date_range("2020-10-24 23:30", periods=4, freq="h", tz="UTC").tz_convert("CET")
    groups = library(pd.Series(hours[3 - k % 4]))
    found = lsq.fit_groups(k, y + 3 - k % 4, groups)
    assert [label.isoformat() for label in found.groups] == [t.isoformat() for t in hours]
    assert_allclose(found.coef[:, 0], [1, 2, 3, 4])


def test_group_labels_are_matched_across_types():
    stamps = pd.Series(DAYS[k % 4])
    found = lsq.fit_groups(k, y + k % 4, stamps)
    for labels in stamps.dt.date, stamps.tolist(), pl.Series(stamps).dt.date():
        assert_allclose(found(k, groups=labels), y + k % 4)
    for labels in stamps.dt.tz_localize("UTC"), stamps.astype(str), k % 4:
        with pytest.raises(TypeError, match="but the fit has dates"):
            found(k, groups=labels)
    zoned = lsq.fit_groups(k, y + k % 4, stamps.dt.tz_localize("CET"))
    assert_allclose(zoned(k, groups=stamps.dt.tz_localize("CET").dt.tz_convert("UTC")), y + k % 4)


def test_observed_times_are_checked():
    found = lsq.fit(y, DAYS, sigma=np.timedelta64(1, "h"))
    assert_allclose(found.score(y, DAYS), 1)
    assert np.isfinite(found.interval(y, kind="prediction")).all()
    with pytest.raises(TypeError, match="but the fit has dates"):
        found.score(y, DAYS.to_numpy().astype(np.int64))
