"""The NumPy and SciPy functions that a tape can hold, beyond its own few operations."""

import math
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from lsqcore._nonlinear import complex_symbols

Rule = Callable[..., Any]
Complex, apply_complex = complex_symbols.Complex, complex_symbols.apply
_BELL = 2 / math.sqrt(math.pi)


def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    a = a if a_min is None else np.maximum(a, a_min)
    return +a if a_max is None else np.minimum(a, a_max)


def _sinc(a: Any) -> Any:
    """Near 0 it is a series, as the quotient's derivative would cancel there."""
    angle = np.pi * a
    square = angle * angle
    series = _polyval((-1 / 5040, 1 / 120, -1 / 6, 1), square)
    return np.where(square < 1e-3, series, np.sin(angle) / angle)


def _erfcx_slope(a: Any, y: Any) -> Any:
    """For large arguments it is a series, as 2ay comes ever nearer to the constant."""
    u = 0.5 / (a * a)
    series = _polyval((10395, -945, 105, -15, 3, -1, 0), u)
    return np.where(a > 30, _BELL * series, 2 * a * y - _BELL)


def _voigt_profile(x: Any, sigma: Any, gamma: Any) -> Any:
    """A sigma of 0 is raised a little, which keeps the Lorentzian limit finite."""
    scale = math.sqrt(0.5) / (sigma + 1e-30 * gamma)
    return x.faddeeva(x, gamma, scale)[0] * (1 / math.sqrt(math.pi))


def _polyval(p: Any, x: Any) -> Any:
    total = 0
    for coefficient in p:
        total = total * x + coefficient
    return total


def _pieces(arrays: Any, axis: Any = 0) -> Any:
    """Arrays that are joined stay apart, for `Outputs.join`. Nothing else can be done to them."""
    return _Pieces(part for item in arrays for part in (item if type(item) in _LISTS else [item]))


class _Pieces(list[Any]):
    @property
    def T(self) -> "_Pieces":
        return self

    def ravel(self) -> "_Pieces":
        return self


_LISTS = list, tuple, _Pieces


def _filled(value: float) -> Rule:
    return lambda a, dtype=None: a.filled(value)


_REWRITES: dict[Any, Rule] = {
    np.negative: lambda a: -a,
    np.positive: lambda a: +a,
    np.square: lambda a: a * a,
    np.reciprocal: lambda a: 1 / a,
    np.absolute: lambda a: np.where(a < 0, -a, a),
    np.fabs: abs,
    np.maximum: lambda a, b: np.where((a < b) | (b != b), b, a),
    np.minimum: lambda a, b: np.where((a > b) | (b != b), b, a),
    np.greater: lambda a, b: b < a,
    np.greater_equal: lambda a, b: b <= a,
    np.not_equal: lambda a, b: a != b,
    np.logical_not: lambda a: a == 0,
    np.logical_and: lambda a, b: np.where(a, b != 0, 0),
    np.logical_or: lambda a, b: np.where(a, 1, b != 0),
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.invert: np.logical_not,
    np.log2: lambda a: np.log(a) * (1 / math.log(2)),
    np.log10: lambda a: np.log(a) * (1 / math.log(10)),
    np.exp2: lambda a: 2**a,
    np.deg2rad: lambda a: a * (np.pi / 180),
    np.radians: np.deg2rad,
    np.rad2deg: lambda a: a * (180 / np.pi),
    np.degrees: np.rad2deg,
    np.clip: _clip,
    np.sinc: _sinc,
    np.polyval: _polyval,
    **dict.fromkeys([np.stack, np.vstack, np.hstack, np.column_stack, np.concatenate], _pieces),
    np.append: lambda arr, values: _pieces([arr, values]),
    np.copy: lambda a: +a,
    np.real: lambda a: a,
    np.ravel: lambda a: a,
    np.zeros_like: _filled(0),
    np.ones_like: _filled(1),
    np.full_like: lambda a, fill_value, dtype=None: a.filled(fill_value),
}

# The derivative in each operand, given the operands and the result y.
_STEP = (lambda a, y: 0,)
_PARTIALS: dict[Any, tuple[Rule, ...]] = {
    np.tan: (lambda a, y: 1 + y * y,),
    np.arcsin: (lambda a, y: 1 / np.sqrt((1 - a) * (1 + a)),),
    np.arccos: (lambda a, y: -1 / np.sqrt((1 - a) * (1 + a)),),
    np.arctan: (lambda a, y: 1 / (1 + a * a),),
    np.sinh: (lambda a, y: np.cosh(a),),
    np.cosh: (lambda a, y: np.sinh(a),),
    np.tanh: (lambda a, y: 4 / (2 + np.exp(2 * a) + np.exp(-2 * a)),),
    np.arcsinh: (lambda a, y: 1 / np.hypot(a, 1),),
    np.arccosh: (lambda a, y: 1 / np.sqrt(a - 1) / np.sqrt(a + 1),),
    np.arctanh: (lambda a, y: 1 / ((1 - a) * (1 + a)),),
    np.expm1: (lambda a, y: np.exp(a),),
    np.log1p: (lambda a, y: 1 / (1 + a),),
    np.cbrt: (lambda a, y: 1 / (3 * y * y),),
    np.sign: _STEP,
    np.floor: _STEP,
    np.ceil: _STEP,
    np.rint: _STEP,
    np.trunc: _STEP,
    np.heaviside: (lambda a, b, y: 0, lambda a, b, y: a == 0),
    np.remainder: (lambda a, b, y: 1, lambda a, b, y: np.rint((y - a) / b)),
    np.arctan2: (
        lambda a, b, y: np.cos(y) / np.hypot(a, b),
        lambda a, b, y: -np.sin(y) / np.hypot(a, b),
    ),
    np.logaddexp: (lambda a, b, y: np.exp(a - y), lambda a, b, y: np.exp(b - y)),
}


@cache
def _special_partials() -> dict[Any, tuple[Rule, ...]]:
    from scipy import special

    return {
        special.erf: (lambda a, y: _BELL * np.exp(-(a * a)),),
        special.erfc: (lambda a, y: -_BELL * np.exp(-(a * a)),),
        special.erfcx: (_erfcx_slope,),
        special.ndtr: (lambda a, y: np.exp(-0.5 * (a * a)) / math.sqrt(2 * math.pi),),
        special.expit: (lambda a, y: y / (1 + np.exp(a)),),
        special.gamma: (lambda a, y: y * special.psi(a),),
        special.gammaln: (lambda a, y: special.psi(a),),
        special.j0: (lambda a, y: -special.j1(a),),
        special.j1: (lambda a, y: np.where(a, special.j0(a) - y / a, 0.5),),
        special.i0: (lambda a, y: special.i1(a),),
        special.i1: (lambda a, y: np.where(a, special.i0(a) - y / a, 0.5),),
    }


def rewrite(function: Any) -> Rule | None:
    """The same function in terms of others."""
    if function not in _REWRITES and function.__name__ == "voigt_profile":
        return _voigt_profile
    return _REWRITES.get(function)


def partials(ufunc: Any) -> tuple[Rule, ...] | None:
    """The derivatives of a ufunc that the tape runs through its own inner loop."""
    if ufunc not in _PARTIALS and "scipy.special" in sys.modules:
        return _special_partials().get(ufunc)
    return _PARTIALS.get(ufunc)
