"""The tape: its kernels, its derivatives, and that it is always the user's own function."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

import lsqcore as lsq
from lsqcore._inputs.schema import CURVE_SCHEMA
from lsqcore._nonlinear import rules
from lsqcore._nonlinear.tracing import ROWS_AT_ONCE, trace_pointwise

SIZES = [60, 2 * ROWS_AT_ONCE + 5]
ODD = [0.0, 5e-324, 1e-310, 1e-300, 1, 708, 709.7, 710, 745, 746.5, 1e15, 1e308, np.inf, np.nan]


def run(model, x, *params):
    """The values, and then each derivative."""
    traced = trace_pointwise(model, len(params), "vector", CURVE_SCHEMA)
    return traced.evaluate(params, [x], True)


@pytest.mark.parametrize("function", [np.exp, np.log, np.sin, np.cos, np.sqrt])
def test_vector_functions_match_the_c_library(kernel_set, function):
    rng = np.random.default_rng(0)
    spread = [rng.uniform(-1, 1, 4000) * 10.0**k for k in (-9, 0, 1, 2.9, 6, 12)]
    near = [np.arange(1, 4001) * np.pi / 2, 1 + spread[0], np.exp(rng.uniform(-700, 700, 4000))]
    x = np.concatenate([*spread, *near, ODD, np.negative(ODD)])
    with np.errstate(all="ignore"):
        exact = function(x.astype(np.longdouble)).astype(float)
    ours = run(lambda x, a: function(x), x, 1)[0]
    np.testing.assert_allclose(ours, exact, rtol=7e-16, atol=1e-323)


@pytest.mark.parametrize("power", [-70.5, -3, -0.3, 0, 1e-3, 2, 7.7, 40.1])
def test_powers(kernel_set, power):
    x = np.concatenate([np.exp(np.random.default_rng(0).uniform(-8, 8, 4000)), ODD, [-2, -0.5]])
    with np.errstate(all="ignore"):
        exact = x**power
    rtol = 5e-16 * (1 + abs(power) / 4)
    np.testing.assert_allclose(run(lambda x, b: x**b, x, power)[0], exact, rtol, atol=1e-323)


def assert_derivatives(model, x, *params, rtol=1e-6):
    values, *slopes = run(model, x, *params)
    np.testing.assert_allclose(values, model(x, *params), rtol=1e-12, atol=1e-13)
    for slope, step in zip(slopes, 1e-6 * np.eye(len(params)), strict=True):
        difference = (model(x, *(params + step)) - model(x, *(params - step))) / 2e-6
        np.testing.assert_allclose(slope, difference, rtol, rtol * (1 + np.abs(values).max()))


UFUNCS = [
    f
    for f in (*rules._REWRITES, *rules._PARTIALS, *rules._special_partials())
    if isinstance(f, np.ufunc) and "d" * f.nin + "->d" in f.types
]


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_every_rule(ufunc):
    x = np.linspace(-0.83, 0.79, 23) + 2 * (ufunc is np.arccosh)
    x = x[x > 0] if ufunc in (np.log2, np.log10) else x
    assert_derivatives(lambda x, a, b: ufunc(*(a * x, b - x / 7)[: ufunc.nin]), x, 1.1, 0.31)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, b: np.clip(a * x, -0.4, b),
        lambda x, a, b: np.sinc(a * x) + np.polyval([a, b, 2], x),
        lambda x, a, b: np.where((x > b) & ~(x >= 0.7) | (x < -0.5), a * x, b) + (x <= a / 4),
        lambda x, a, b: np.where(x > b, a * (x - b) ** 1.5, 0),
        lambda x, a, b: 1 / (1 + np.exp(9000 * a * (x - b))),
        lambda x, a, b: np.full_like(x, a) * np.ones_like(x) + 2**b + a**b - x**-3,
        lambda x, a, b: np.sum([a * x, np.exp(b * x)], axis=0),
    ],
)
def test_composites_and_branches_that_are_not_taken(kernel_set, model):
    with np.errstate(all="ignore"):
        assert_derivatives(model, np.linspace(-0.83, 0.79, 23), 1.1, 0.31)


UNARY = [np.sin, np.cos, np.tanh, np.negative, lambda v: np.exp(-(v**2)), lambda v: v * v / 4]
BINARY = [np.add, np.subtract, np.multiply, lambda u, v: u / (2 + v * v)]


@given(st.lists(st.tuples(*[st.integers(0, 99)] * 3), max_size=14), st.integers(1, 300))
def test_random_expressions(kernel_set, steps, n):
    def model(x, a, b, c):
        made = [x, a, b, c]
        for choice, i, j in steps:
            u, v = made[-1 - i % len(made)], made[j % len(made)]
            value = UNARY[choice % 6](u) if choice < 40 else BINARY[choice % 4](u, v)
            made.append(value / np.sqrt(1 + value * value / 9))
        return made[-1] + made[-2] * x

    assert_derivatives(model, np.linspace(-1, 1, n), 0.7, -0.4, 1.2, rtol=1e-5)


def in_place(x, a, b):
    y = np.zeros_like(x)
    y += a
    alias = y
    y *= np.exp(-b * x)
    return alias


def overwrites_x(x, a, b):
    x *= -b
    return a * np.exp(x)


def real_accumulator(x, a, b):
    y = np.zeros(len(x))
    y += a * np.exp(-b * x)
    return y


def writes_to_out(x, a, b):
    y = np.zeros(len(x))
    np.multiply(a, np.exp(-b * x), out=y)
    return y


def swallows_errors(x, a, b):
    try:
        return float(a) * np.exp(-b * x)
    except Exception:
        return a * x


def checks_types_near_the_solution(x, a, b):
    return a * np.exp(-b * x) + (0 if isinstance(a, float) else np.where(a > 2.5, 0.1, 0))


def checks_types_in_the_last_row(x, a, b):
    return a * np.exp(-b * x) + (0 if isinstance(a, float) else 1e3 * (x == 4))


def loses_a_parameter(x, a, b):
    return a * np.exp(-(b if isinstance(b, float) else 0.25) * x)


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize(
    ("model", "traced"),
    [
        (in_place, True),
        (overwrites_x, True),
        (real_accumulator, True),
        (lambda x, a, b: a * np.exp(-b * (np.asarray(x) - x.min())), True),
        (lambda x, a, b: a * np.exp(-b * np.linspace(0, 4, len(x))), True),
        (lambda x, *p: p[0] * np.exp(-p[1] * x), True),
        (writes_to_out, False),
        (swallows_errors, False),
        (checks_types_near_the_solution, False),
        (checks_types_in_the_last_row, False),
        (loses_a_parameter, False),
        (lambda x, a, b: a * np.exp(-b * x) if b > 0 else x, False),
        (lambda x, a, b: a * math.exp(-b) ** x, False),
        (lambda x, a, b: a * np.exp(-b * x[::-1])[::-1], False),
        (lambda x, a, b: a * np.exp(-b * x) / np.exp(-b * x).max(), False),
    ],
)
def test_the_fit_is_of_the_real_function(model, traced, n):
    x = np.linspace(0, 4, n)
    fit = lsq.fit_curve(model, x, 3 * np.exp(-0.7 * x), (1, 0.25))
    np.testing.assert_allclose(fit.coef, [3, 0.7], rtol=1e-11)
    assert fit.traced == traced
    np.testing.assert_array_equal(x, np.linspace(0, 4, n))


def test_a_batch_is_checked_at_its_extreme_members():
    x, heights = np.linspace(0, 4, 30), np.append(np.linspace(1, 2, 40), [3, 1.5])
    y = heights * np.exp(-0.7 * x[:, None])
    fit = lsq.fit_curve(checks_types_near_the_solution, x, y, (1, 0.25))
    np.testing.assert_allclose(fit.coef[:, 0], heights)


@pytest.mark.parametrize("n", SIZES)
def test_a_changed_closure_is_seen(n):
    x, factor, template = np.linspace(0, 1, n), 2, np.ones(n)

    def model(x, a):
        return a * factor * x * template

    assert lsq.fit_curve(model, x, 12 * x).coef == pytest.approx([6])
    factor = 3
    assert lsq.fit_curve(model, x, 12 * x).coef == pytest.approx([4])
    template *= 2
    assert lsq.fit_curve(model, x, 12 * x).coef == pytest.approx([2])


def test_a_loop_over_the_points_is_called():
    x = np.linspace(0, 4, 3000)
    fit = lsq.fit_curve(lambda x, a, b: [a * v + b for v in x], x, 2 * x + 5)
    np.testing.assert_allclose(fit.coef, [2, 5])


def test_special_functions_are_traced():
    x = np.linspace(-3, 3, 50)
    fit = lsq.fit_curve(lambda x, a, b: a * special.erf(b * x), x, 2 * special.erf(0.8 * x))
    assert fit.traced
    np.testing.assert_allclose(fit.coef, [2, 0.8], rtol=1e-12)


@pytest.mark.parametrize("start", [None, (1, 0.4, 0.2, 0)])
def test_memory_does_not_grow_with_the_points(start):
    def peak_memory(n):
        x = np.linspace(0, 1, n, dtype=np.float32)
        y, weights = lsq.models.gaussian(x, 2, 0.5, 0.1, 1), np.ones(n, np.uint8)
        tracemalloc.start()
        lsq.fit_curve(lsq.models.gaussian, x, y, start, weights=weights)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_memory(1_000_000) < peak_memory(50_000) + 200_000


def test_derivatives_that_would_cancel():
    large = np.array([10, 29, 31, 1e3, 1e7, 1e12])
    slope = run(lambda x, a: special.erfcx(x + a), large, 0)[1]
    exact = [  # differentiated under the integral that defines erfcx
        integrate.quad(lambda u, a=a: u * np.exp(-u - (u / 2 / a) ** 2), 0, 60, epsabs=0)[0] / a**2
        for a in large
    ]
    np.testing.assert_allclose(-slope * np.sqrt(np.pi), exact, rtol=1e-11)
    tiny = np.array([0, 1e-17, 1e-9, 1e-6])
    slope = run(lambda x, a: np.sinc(x + a), tiny, 0)[1]
    np.testing.assert_allclose(slope, -(np.pi**2) / 3 * tiny, rtol=1e-11)


@pytest.mark.parametrize("y", [-3, -0.1, 0, 1e-6, 0.5, 4, 7.9, 30, 1e5])
def test_the_faddeeva_function(kernel_set, y):
    x = np.concatenate([np.linspace(-12, 12, 997), 10.0 ** np.arange(-9, 9)])
    real = run(lambda x, a, b: special.wofz(x + a + 1j * b).real, x, 0, y)
    imag = run(lambda x, a, b: np.imag(special.wofz(x + a + 1j * b)), x, 0, y)
    z, (w, by_x, by_y) = x + 1j * y, real + 1j * imag
    np.testing.assert_allclose(w, special.wofz(z), rtol=2e-13)
    slope, near = 2j / np.sqrt(np.pi) - 2 * z * special.wofz(z), np.abs(z) < 100
    np.testing.assert_allclose(by_x[near], slope[near], rtol=1e-9)
    np.testing.assert_allclose(by_x[-3:], -w[-3:] / z[-3:], rtol=1e-9)
    np.testing.assert_array_equal(by_y, 1j * by_x)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, b: special.voigt_profile(x - a, a, b),
        lambda x, a, b: special.voigt_profile(9 * x, 0, b) + special.voigt_profile(x, a, 0),
        lambda x, a, b: abs(a / (1 + 1j * b * x) ** 2),
        lambda x, a, b: (np.exp((1j * a - b) * x) * np.sqrt(x + 1j * b)).imag,
        lambda x, a, b: np.real(np.tanh((1j * x) ** b + a).conj() / np.log(a + 2j)),
    ],
)
def test_voigt_profiles_and_complex_arithmetic(model):
    assert_derivatives(model, np.linspace(0.1, 3, 23), 1.1, 0.31)


def test_hypot_at_any_scale(kernel_set):
    sizes = np.exp(np.random.default_rng(0).uniform(-700, 700, 2000))
    x = np.concatenate([np.linspace(-3, 3, 1000), sizes, ODD])
    for a in 0, 1e-300, 1.7, 1e300, np.inf:
        with np.errstate(all="ignore"):
            exact = np.hypot(x, a)
        np.testing.assert_allclose(run(np.hypot, x, a)[0], exact, 5e-16)
    assert run(np.hypot, np.array([0.0, 4]), 0)[1].tolist() == [0, 0]
    assert_derivatives(lambda x, a, b: np.hypot(x - a, b * x), x[:1000], 0.3, 1.1)
