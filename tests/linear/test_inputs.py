"""The input rules: what is accepted, what is left out, and what is refused."""

import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g"]


def unaligned(array):
    room = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    room[...] = array
    return room


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "every other row": lambda a: np.repeat(a, 2, axis=0)[::2],
    "every other column": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "part of each row": lambda a: np.concatenate([a, a], axis=-1)[..., : a.shape[-1]],
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
}


@given(
    st.sampled_from(DTYPES),
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from([1, 2, 3, 4, 7, 9, 33, 140]),
    st.integers(400, 1300),
)
def test_any_array_gives_what_its_float64_copy_gives(kernel_set, dtype, layout, p, n):
    rng = np.random.default_rng(n)
    low = 0 if dtype[0] == "u" else -100
    X, y, weights = (
        LAYOUTS[layout]((values > 50 if dtype == "?" else values).astype(dtype))
        for values in (
            rng.uniform(low, 100, (n, p)),
            rng.uniform(low, 100, n),
            rng.uniform(30, 100, n),
        )
    )
    for array in X, y, weights:
        array.flags.writeable = False
    fit = lsq.fit(X, y, weights=weights)
    copy = lsq.fit(X.astype(float, order="C"), y.astype(float), weights=weights.astype(float))
    assert_array_equal(fit.coef, copy.coef)
    assert_allclose(fit(X), copy(X.astype(float)), atol=1e-11, rtol=0)


def test_every_half_float():
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = x[np.isfinite(x)]
    assert_allclose(lsq.fit([1, 2], [1, 2], intercept=False)(x), x.astype(float), rtol=1e-15)


@given(st.sampled_from(["mask", "weight", "drop"]), st.integers(12, 4000), st.floats(0, 0.995))
def test_rows_left_out_leave_no_trace(kernel_set, how, n, share):
    rng = np.random.default_rng(n)
    data = rng.standard_normal((n, 3))
    out = rng.random(n) < share
    out[rng.choice(n, 12, replace=False)] = False
    bad = out[:, None] & (rng.integers(0, 3, n)[:, None] == np.arange(3))
    dirty = np.where(bad, np.nan if how == "drop" else rng.choice([np.inf, 1e300, np.nan]), data)
    dirty = np.ma.masked_array(dirty, bad) if how == "mask" else dirty
    options = {"mask": {}, "weight": {"weights": ~out}, "drop": {"missing": "drop"}}[how]
    for call in (
        lambda d, **o: lsq.fit(d[:, :2], d[:, 2], **o),
        lambda d, **o: lsq.polyfit2d(*d.T, 2, **o),
        lambda d, **o: lsq.polyfit(d[:, 0] + d[:, 1], d[:, 2], 3, **o),
    ):
        fit, clean = call(dirty, **options), call(data[~out])
        assert (fit.nobs, fit.dof) == (clean.nobs, clean.dof)
        assert_allclose(fit.coef, clean.coef, atol=1e-12)
        assert_allclose(fit.stderr, clean.stderr, rtol=1e-12)
        assert fit.aic == pytest.approx(clean.aic, rel=1e-12)


@given(st.integers(0, 99), st.integers(-250, 250), st.integers(0, 14))
def test_units_and_offsets_change_neither_rank_nor_predictions(seed, unit, offset):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(-1000, 1000, (60, 3)).astype(float), rng.standard_normal(60)
    moved = (X + np.array([10.0**offset, 0, 0])) * [1, 10.0**unit, 1]
    fit = lsq.fit(moved, y)
    assert fit.rank == 4
    assert_allclose(fit(moved), lsq.fit(X, y)(X), atol=1e-13)


def test_python_objects():
    y = [Decimal(1), Fraction(3), None, np.float32(7), 9]
    assert_allclose(lsq.fit(range(5), y, missing="drop").coef, [1, 2])
    assert_allclose(lsq.fit((0, 1, 2, 3), [1, 3, np.ma.masked, 7]).coef, [1, 2])


@pytest.mark.parametrize("unit", ["D", "h", "s", "ms", "us", "ns", "10s"])
def test_times_are_seconds_at_any_resolution(unit):
    days = np.array([0, 1, 2, 5, 9])
    dates = np.datetime64("2024-03-01") + days.astype("timedelta64[D]")
    fit = lsq.fit(dates.astype(f"datetime64[{unit}]"), 3.0 * days)
    assert_allclose(fit.coef, [-3 * 19783, 3 / 86400], rtol=1e-15)
    for noon in np.datetime64("2024-03-02T12"), datetime.datetime(2024, 3, 2, 12):
        assert fit(noon) == pytest.approx(4.5, rel=1e-14)
    assert fit(np.datetime64("2024-04")) == pytest.approx(93, rel=1e-14)
    spans = days.astype("timedelta64[D]").astype(f"timedelta64[{unit}]")
    assert_allclose(lsq.polyfit(spans, 1 + 86400.0 * days, 1).coef, [1, 1], rtol=1e-15)


def test_times_keep_their_nanoseconds():
    k = np.arange(100)
    times = np.datetime64("2026-05-05T01:02:03", "ns") + k.astype("timedelta64[ns]")
    assert lsq.fit(times, k).coef[1] == pytest.approx(1e9, rel=1e-14)


def test_nat_is_missing():
    times = np.array(["2020-01-01", "NaT", "2020-01-03", "2020-01-04"], "datetime64[D]")
    assert lsq.fit(times, [0, 9, 2, 3], missing="drop").nobs == 3
    with pytest.raises(ValueError, match=r"missing.*row 1"):
        lsq.fit(times, [0, 9, 2, 3])


@pytest.mark.parametrize("n", [10, 50_000])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "missing"), (-np.inf, "infinite")])
@pytest.mark.parametrize(
    ("column", "name"), [(1, "column 1 of X"), (2, "y"), (3, "weights"), (3, "sigma")]
)
def test_the_first_bad_value_is_named(n, value, word, column, name, kernel_set):
    data = np.random.default_rng(0).uniform(1, 2, (n, 4))
    data[[n - 3, n - 2], column] = value
    noise = {name if column == 3 else "weights": data[:, 3]}
    with pytest.raises(ValueError, match=f"^{name} is {word} .* at row {n - 3}"):
        lsq.fit(data[:, :2], data[:, 2], **noise)


@pytest.mark.parametrize("deg", [0, 3, [0], [2]])
def test_a_bad_x_is_found_at_any_degree(deg):
    x = np.linspace(0, 1, 50_000)
    x[777] = np.inf
    with pytest.raises(ValueError, match=r"x is infinite .* row 777"):
        lsq.polyfit(x, np.ones_like(x), deg, missing="drop")


x = np.arange(4.0)
REFUSED = [
    (lambda: lsq.fit(x, x[:3]), ValueError, "X has 4 rows, but y has 3"),
    (lambda: lsq.fit([], []), ValueError, "no usable rows"),
    (lambda: lsq.fit(x, x, weights=0 * x), ValueError, "no usable rows"),
    (lambda: lsq.polyfit(x, np.ma.masked_all(4), 1), ValueError, "no usable rows"),
    (lambda: lsq.fit(x, x, weights=1 - x), ValueError, r"weights is negative \(-1\) at row 2"),
    (lambda: lsq.fit(x, x, sigma=x), ValueError, "sigma is zero at row 0"),
    (lambda: lsq.fit(x, x, weights=x, sigma=1), ValueError, "not both"),
    (lambda: lsq.fit(x, x, weights=x[:2]), ValueError, "weights must be one number"),
    (lambda: lsq.fit(x, x, missing="skip"), ValueError, "missing must be"),
    (lambda: lsq.fit(x, x, weights=x + 1j), TypeError, "weights is complex"),
    (lambda: lsq.fit(x, ["1", "2", "3", "4"]), TypeError, "y holds text"),
    (lambda: lsq.fit(x, np.array([1, "2", 3, 4], object)), TypeError, "y holds text"),
    (lambda: lsq.fit(x, [1, 2, {}, 4]), TypeError, "y must hold real numbers, not dict"),
    (lambda: lsq.fit([[1, 2], [3]], [1, 2]), ValueError, "X is not a rectangular"),
    (lambda: lsq.fit(np.ones((4, 2, 2)), x), ValueError, "X must be"),
    (lambda: lsq.fit(x, 3.0), ValueError, "y must have a value for each row"),
    (lambda: lsq.fit(np.ones((4, 0)), x, intercept=False), ValueError, "nothing to fit"),
    (lambda: lsq.fit(np.arange(4).astype("m8[M]"), x), TypeError, "months or years"),
    (lambda: lsq.fit(x * 1e-300, x * 1e300), ValueError, "too large for float64"),
    (lambda: lsq.polyfit(np.ones((4, 2)), x, 1), ValueError, "x must be one-dimensional"),
    (lambda: lsq.polyfit(x, x, 4), ValueError, "do not determine"),
    (lambda: lsq.polyfit(np.arange(900) % 3, np.arange(900), 3), ValueError, "do not determine"),
    (lambda: lsq.polyfit([-1, 1, 1], [1, 2, 3], [0, 2]), ValueError, "do not determine"),
    (lambda: lsq.polyfit(x, x, -1), ValueError, "between 0 and"),
    (lambda: lsq.polyfit(x, x, 10**9), ValueError, "limit of 100"),
    (lambda: lsq.polyfit(x, x, range(10**12)), ValueError, "limit of 100"),
    (lambda: lsq.polyfit(x, x, 1.5), TypeError, "whole numbers"),
    (lambda: lsq.polyfit(x, x, [1, 1]), ValueError, "repeats a power"),
    (lambda: lsq.polyfit(x, x, []), ValueError, "no terms"),
    (lambda: lsq.polyfit2d(x, x, x, 1), ValueError, "do not determine"),
    (lambda: lsq.polyfit2d(x, x, x, (1, 1, 1)), ValueError, "total degree or a pair"),
    (lambda: lsq.polyfit2d(x, x, x, (100, 100)), ValueError, "past the limit"),
    (lambda: lsq.polyfit2d(x, x[:3], x, 1), ValueError, "do not broadcast"),
    (lambda: lsq.polyfit2d(x, x[:3], np.ones((4, 3)), 1), ValueError, r"len\(y\), len\(x\)"),
    (lambda: lsq.fit(np.broadcast_to(0.0, (4, 10**9)), x), ValueError, "past the limit"),
    (
        lambda: lsq.fit(np.broadcast_to(0.0, (20_000, 20_000)), np.zeros(20_000)),
        ValueError,
        "past the limit",
    ),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("p", [1, 3, 8, 21])
@pytest.mark.parametrize("order", "CF")
def test_a_mask_anywhere_in_a_row_leaves_it_out(p, order):
    rng = np.random.default_rng(p)
    X, y = rng.standard_normal((1003, p)), rng.standard_normal(1003)
    mask = rng.random(X.shape) < 0.2 / p
    mask[0, 0] = mask[-1, -1] = True
    kept = ~mask.any(axis=1)
    fit = lsq.fit(np.ma.masked_array(X, np.asarray(mask, order=order)), y)
    assert fit.nobs == kept.sum()
    assert_allclose(fit.coef, lsq.fit(X[kept], y[kept]).coef, atol=1e-14)


@pytest.mark.parametrize("p", range(1, 9))
def test_narrow_tables_past_the_caches_in_either_order(kernel_set, p):
    X = np.random.default_rng(p).integers(-99, 99, (1_100_003 // (p + 1), p)).astype(float)
    y = 3 + X @ np.arange(1, p + 1)
    for held in X, np.asfortranarray(X):
        assert_allclose(lsq.fit(held, y).coef, [3, *range(1, p + 1)], rtol=1e-13)
