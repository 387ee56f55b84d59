"""Masks and units of other libraries are honoured or refused, and never dropped."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq
from lsqcore import basis, linalg
from lsqcore.optimize import curve_fit

u = pytest.importorskip("astropy.units")
pint = pytest.importorskip("pint")
Masked = pytest.importorskip("astropy.utils.masked").Masked
CCDData = pytest.importorskip("astropy.nddata").CCDData
MaskedColumn = pytest.importorskip("astropy.table").MaskedColumn

k = np.arange(10.0)
LINE = 1 + 2 * k
NOISY = LINE + ((7 * k) % 11 - 5) / 8
SPOILT = np.where(k == 3, 1000, LINE)


def line(x, a, b):
    return a + b * x


@pytest.fixture(params=["astropy", "pint"])
def Q(request):
    return u.Quantity if request.param == "astropy" else pint.Quantity


CALLS = {
    "fit": lsq.fit,
    "polyfit": lambda x, y, **o: lsq.polyfit(x, y, 1, **o),
    "basis": lambda x, y, **o: lsq.fit(x, y, basis=basis.Polynomial(1), **o),
    "ridge": lambda x, y, **o: lsq.ridge(x, y, 0.0, **o),
    "descent": lambda x, y, **o: lsq.gradient_descent(x, y, **o),
    "groups": lambda x, y, **o: lsq.fit_groups(x, y, np.zeros(10, int), **o)[0],
    "rolling": lambda x, y, **o: lsq.fit_rolling(x, y, None, **o)[-1],
    "accumulator": lambda x, y, **o: lsq.Accumulator().update(x, y, **o).fit(),
    "curve": lambda x, y, **o: lsq.fit_curve(line, x, y, [0, 1], **o),
}
MASKS = {
    "masked": lambda: Masked(SPOILT, k == 3),
    "quantity": lambda: Masked(SPOILT * u.V, k == 3),
    "ccd": lambda: CCDData(SPOILT, unit="adu", mask=k == 3),
    "column": lambda: MaskedColumn(SPOILT, mask=k == 3, unit="V"),
    "pint": lambda: pint.Quantity(np.ma.masked_array(SPOILT, k == 3), "V"),
    "list": lambda: list(Masked(SPOILT * u.V, k == 3)),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("call", CALLS)
def test_a_mask_leaves_its_row_out(call, mask):
    found = CALLS[call](k, MASKS[mask]())
    assert found.nobs == 9
    assert_allclose(found.coef, [1, 2], rtol=1e-4)


@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_reaches_the_drop_ins(mask):
    assert_allclose(curve_fit(line, k, MASKS[mask]())[0], [1, 2])
    with pytest.raises(np.linalg.LinAlgError, match="masked"):
        linalg.lstsq(np.c_[k**0, k], MASKS[mask]())


@pytest.mark.parametrize("call", CALLS)
def test_sigma_and_new_points_are_converted(call, Q):
    found = CALLS[call](Q(k, "m"), Q(NOISY, "V"), sigma=Q(100, "mV"))
    plain = CALLS[call](k, NOISY, sigma=0.1)
    assert_allclose(found.coef, plain.coef)
    if hasattr(plain, "stderr"):
        assert_allclose(found.stderr, plain.stderr)
    found = pickle.loads(pickle.dumps(found))
    assert_allclose(found(Q(500.0, "cm")), plain(5.0))
    assert_allclose(found([Q(500.0, "cm"), Q(1.0, "m")]), plain([5.0, 1.0]))
    assert_allclose(found(5.0), plain(5.0))
    with pytest.raises(TypeError, match="does not convert"):
        found(Q(5.0, "s"))
    with pytest.raises(TypeError, match="plain numbers"):
        plain(Q(5.0, "m"))
    with pytest.raises(TypeError, match="sigma"):
        CALLS[call](k, NOISY, sigma=Q(100, "mV"))


def test_errors_are_differences():
    kelvin = lsq.fit(k, pint.Quantity(NOISY, "K"), sigma=pint.Quantity(0.9, "degF"))
    assert_allclose(kelvin.stderr, lsq.fit(k, NOISY, sigma=0.5).stderr)
    bright = lsq.fit(k, NOISY * u.ABmag, sigma=500 * u.mmag)
    assert_allclose(bright.stderr, kelvin.stderr)
    assert_allclose(lsq.fit(pint.Quantity(k, "degC"), LINE)(pint.Quantity(278.15, "K")), 11)


def test_a_scaled_unit_keeps_its_digits():
    third = u.Unit(u.m / 3)
    assert_allclose(lsq.fit(k * third, LINE)(1 * u.m), 7, rtol=1e-14)


def test_a_ratio_is_a_plain_number(Q):
    assert_allclose(lsq.fit(k, LINE)(Q(50.0, "%")), 2)


def test_a_surface_has_a_unit_for_each_variable(Q):
    z = k[:, None] + 2 * k
    found = lsq.polyfit2d(Q(k, "m"), Q(k, "s"), Q(z, "V"), 1, sigma=Q(100, "mV"))
    assert_allclose(found.stderr, lsq.polyfit2d(k, k, z, 1, sigma=0.1).stderr)
    assert_allclose(found(Q(100.0, "cm"), Q(3000.0, "ms")), 5)


def test_chunks_are_converted_and_merges_checked(Q):
    rows = lsq.Accumulator().update(Q(k[:5], "m"), Q(NOISY[:5], "V"), weights=Q(k[:5] + 1, "1/V"))
    rows.update(Q(100 * k[5:9], "cm"), Q(1e3 * NOISY[5:9], "mV"), weights=Q(k[6:] / 1e3, "1/mV"))
    rows.update(Q(900.0, "cm"), Q(1e3 * NOISY[9], "mV"), weights=10)
    assert_allclose(rows.fit().coef, lsq.fit(k, NOISY, weights=k + 1).coef)
    with pytest.raises(TypeError, match="cannot merge"):
        rows.merge(lsq.Accumulator().update(Q(k, "cm"), Q(NOISY, "V")))
    with pytest.raises(TypeError, match="plain numbers"):
        lsq.Accumulator().update(k, NOISY).update(Q(k, "m"), NOISY)
    assert rows.nobs == 10


def test_a_function_never_gets_degrees(Q):
    def wave(x, a):
        return a * np.sin(x)

    for call in lsq.fit_curve, curve_fit:
        with pytest.raises(TypeError, match="angle"):
            call(wave, Q(k, "deg"), LINE)
    with pytest.raises(TypeError, match="angle"):
        lsq.fit(Q(k, "deg"), LINE, basis=basis.Custom(np.sin))
    found = lsq.fit_curve(wave, Q(k, "rad"), 3 * np.sin(k))
    assert_allclose(found(Q(90.0, "deg")), 3)
    with pytest.raises(TypeError, match="plain numbers"):
        lsq.fit_curve(wave, k, np.sin(k))(Q(90.0, "deg"))


def test_a_model_may_return_a_quantity(Q):
    found = lsq.fit_curve(lambda x, a, b: Q(a + b * x, "mV"), k, Q(LINE, "V"), [1, 1])
    assert_allclose(found.coef, [1000, 2000], rtol=1e-6)


def test_settings_with_units_are_refused(Q):
    with pytest.raises(TypeError, match="cannot be checked"):
        basis.Fourier(Q(5.0, "cm"), 1)
    with pytest.raises(TypeError, match="cannot be checked"):
        lsq.fit_curve(line, Q(k, "m"), Q(LINE, "V"), [Q(1.0, "mV"), 1])


def test_curve_fit_converts_sigma(Q):
    _, cov = curve_fit(line, Q(k, "m"), Q(NOISY, "V"), None, Q(100 + 0 * k, "mV"), True)
    assert_allclose(cov, lsq.fit(k, NOISY, sigma=0.1).cov, rtol=1e-6)


@pytest.mark.parametrize("name", ["inv", "pinv", "solve", "lstsq"])
def test_linalg_gives_plain_arrays(name, Q):
    plain = [np.array([[2.0, 1], [1, 3]]), np.array([1.0, 2])][: 1 + (name in ("solve", "lstsq"))]
    found, expected = (getattr(linalg, name)(*a) for a in ([Q(a, "m") for a in plain], plain))
    found, expected = (found[0], expected[0]) if name == "lstsq" else (found, expected)
    assert type(found) is np.ndarray
    assert_array_equal(found, expected)


@pytest.mark.parametrize("attribute", ["mask", "unit", "units"])
def test_an_unknown_container_is_refused(attribute):
    subclass = type("Tagged", (np.ndarray,), {attribute: "something"})
    wrapper = type("Tagged", (), {attribute: "something", "__array__": lambda *_, **__: LINE})
    for value in LINE.view(subclass), wrapper():
        for call in CALLS.values():
            with pytest.raises(TypeError, match=f"Tagged with a {attribute[:4]}"):
                call(k, value)
    assert_allclose(lsq.fit(k, LINE.view(type("Plain", (np.ndarray,), {}))).coef, [1, 2])


def test_dask_beside_other_containers():
    da = pytest.importorskip("dask.array")
    x = da.from_array(k, chunks=4)
    assert_allclose(lsq.fit(x, MASKS["masked"]()).coef, [1, 2])
    found = lsq.fit(x, NOISY * u.V, sigma=100 * u.mV)
    assert_allclose(found.stderr, lsq.fit(k, NOISY, sigma=0.1).stderr)
    found = lsq.fit(x, pint.Quantity(NOISY, "V"), sigma=pint.Quantity(100, "mV"))
    assert_allclose(found.stderr, lsq.fit(k, NOISY, sigma=0.1).stderr)


def test_a_fit_opens_without_the_library():
    code = (
        "import pickle, sys; assert abs(pickle.load(sys.stdin.buffer)(1.0) - 3) < 1e-9; "
        "assert not {'astropy', 'pint'} & set(sys.modules)"
    )
    stored = pickle.dumps(lsq.fit(k * u.m, pint.Quantity(LINE, "V")))
    subprocess.run([sys.executable, "-c", code], input=stored, check=True)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RandomForestRegressor", "SVR"])
def test_estimators_refuse_units_and_see_masks(name, Q):
    model = getattr(pytest.importorskip("lsqcore.estimators"), name)()
    X = k[:, None]
    for data in (Q(X, "m"), LINE), (X, Q(LINE, "V")):
        with pytest.raises(TypeError, match="cannot be checked"):
            model.fit(*data)
    expected = model.fit(X, LINE).score(X[k != 3], LINE[k != 3])
    with pytest.raises(TypeError, match="cannot be checked"):
        model.predict(Q(X, "cm"))
    assert_allclose(model.score(X, Masked(SPOILT, k == 3)), expected)
    if name == "LinearRegression":
        assert_allclose(model.fit(X, Masked(SPOILT, k == 3)).coef_, 2)
    elif name == "SVR":
        with pytest.raises(ValueError, match="masked"):
            model.fit(X, Masked(SPOILT, k == 3))


@pytest.mark.parametrize("call", ["fit", "polyfit", "groups", "accumulator", "curve"])
def test_comparisons_are_in_the_fitted_units(call, Q):
    found = CALLS[call](Q(k, "m"), Q(NOISY, "V"), sigma=Q(100, "mV"))
    plain = CALLS[call](k, NOISY, sigma=0.1)
    x, y, errors = Q(100 * k, "cm"), Q(1000 * NOISY, "mV"), Q(100 + 100 * k, "mV")
    assert_allclose(found.residuals(x, y), plain.residuals(k, NOISY))
    assert_allclose(found.score(x, y, sigma=errors), plain.score(k, NOISY, sigma=1 + k))
    expected = plain.interval(k, kind="prediction", sigma=0.1 + 0.1 * k)
    assert_allclose(found.interval(x, kind="prediction", sigma=errors), expected)
    found.plot(x, y)
    with pytest.raises(TypeError, match="plain numbers"):
        plain.score(k, y)


def test_residuals_of_a_surface_and_a_stack(Q):
    z = k[:, None] + 2 * k
    found = lsq.polyfit2d(Q(k, "m"), Q(k, "s"), Q(z, "V"), 1)
    assert_allclose(found.residuals(Q(100 * k, "cm"), k, Q(1e3 * z, "mV")), 0, atol=1e-12)
    X, Y = np.stack([k, 2 * k])[..., None], np.stack([NOISY, NOISY])
    found = lsq.fit_stack(Q(X, "m"), Q(Y, "V"), sigma=Q(100, "mV"))
    plain = lsq.fit_stack(X, Y, sigma=0.1)
    assert_allclose(found.interval(Q(100 * X, "cm")), plain.interval(X))


def test_bounds_are_in_the_units_of_their_coefficients(Q):
    x, y = Q(k, "m"), Q(LINE, "V")
    expected = lsq.fit(k, LINE, bounds=(None, [3, 1.5])).coef
    assert_allclose(lsq.fit(x, y, bounds=(None, [Q(3e3, "mV"), Q(15.0, "mV/cm")])).coef, expected)
    curved = lsq.polyfit(x, y, 2, bounds={"x^2": (Q(0.01, "mV/cm**2"), None)})
    assert_allclose(curved.coef[2], 0.1)
    days = np.datetime64("2020-01-01") + np.arange(10)
    assert_allclose(lsq.fit(days, y, bounds={"x": (0, Q(1.0, "V/day"))}).coef[1], 1 / 86400)
    with pytest.raises(TypeError, match=r"for x, .* that coefficient is in (V|volt) / \(m"):
        lsq.fit(x, y, bounds=(None, Q(3.0, "V")))
    with pytest.raises(TypeError, match="cannot be checked"):
        lsq.fit(x, y, basis=basis.BSpline(3), bounds=(None, Q(3.0, "V")))
