"""Complex arithmetic in a trace, as pairs of real symbols, arrays or numbers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lsqcore._core.nonlinear.tape import Symbol


class Complex(NDArrayOperatorsMixin):
    __slots__ = "imag", "real"

    def __init__(self, real: Any, imag: Any) -> None:
        self.real, self.imag = real, imag

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", (None,))[0]
        result = NotImplemented if method != "__call__" or options else apply(ufunc, inputs)
        if isinstance(out, Complex) and isinstance(result, Complex) and _is_column(out):
            out.real, out.imag = result.real, result.imag
            return out
        return result

    def __bool__(self) -> bool:
        return bool(self.real) or bool(self.imag)

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    conj = conjugate


def _is_column(z: Complex) -> bool:
    return any(p.is_column if isinstance(p, Symbol) else np.ndim(p) for p in (z.real, z.imag))


def _is_zero(part: Any) -> bool:
    return type(part) in (int, float) and part == 0


def _add(a: Any, b: Any) -> Any:
    return b if _is_zero(a) else a if _is_zero(b) else a + b


def _subtract(a: Any, b: Any) -> Any:
    return a if _is_zero(b) else -b if _is_zero(a) else a - b


def _times(a: Any, b: Any) -> Any:
    return 0 if _is_zero(a) or _is_zero(b) else a * b


def _multiply(a: Complex, b: Complex) -> Complex:
    return Complex(
        _subtract(_times(a.real, b.real), _times(a.imag, b.imag)),
        _add(_times(a.real, b.imag), _times(a.imag, b.real)),
    )


def _norm(z: Complex) -> Any:
    return _add(_times(z.real, z.real), _times(z.imag, z.imag))


def _divide(a: Complex, b: Complex) -> Complex:
    if _is_zero(b.imag):
        return _multiply(a, Complex(1 / b.real, 0))
    return _divide(_multiply(a, b.conj()), Complex(_norm(b), 0))


def _exp(z: Complex) -> Complex:
    return _multiply(Complex(np.exp(z.real), 0), Complex(np.cos(z.imag), np.sin(z.imag)))


def _log(z: Complex) -> Complex:
    return Complex(0.5 * np.log(_norm(z)), np.arctan2(z.imag, z.real))


def _power(z: Complex, power: Complex) -> Complex:
    count = power.real
    if not (_is_zero(power.imag) and type(count) in (int, float) and count in range(-8, 9)):
        return _exp(_multiply(power, _log(z)))
    product = Complex(1, 0)
    for _ in range(abs(int(count))):
        product = _multiply(product, z)
    return product if count >= 0 else _divide(Complex(1, 0), product)


def _faddeeva(z: Complex) -> Complex:
    symbol = z.real if isinstance(z.real, Symbol) else z.imag
    return Complex(*symbol.faddeeva(z.real, z.imag))


def _tanh(z: Complex) -> Complex:
    slope, turn = np.tanh(z.real), np.tan(z.imag)
    return _divide(Complex(slope, turn), Complex(1, slope * turn))


def _by_parts(combine: Callable[[Any, Any], Any]) -> Callable[[Complex, Complex], Complex]:
    return lambda a, b: Complex(combine(a.real, b.real), combine(a.imag, b.imag))


#: By the ufunc's name, so that SciPy need not be imported.
_RULES: dict[str, Callable[..., Any]] = {
    "add": _by_parts(_add),
    "subtract": _by_parts(_subtract),
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "negative": lambda z: Complex(-z.real, -z.imag),
    "positive": lambda z: Complex(+z.real, +z.imag),
    "conjugate": operator.methodcaller("conj"),
    "square": lambda z: _multiply(z, z),
    "reciprocal": lambda z: _divide(Complex(1, 0), z),
    "absolute": lambda z: np.sqrt(_norm(z)),
    "exp": _exp,
    "log": _log,
    "sqrt": lambda z: _power(z, Complex(0.5, 0)),
    "tanh": _tanh,
    "wofz": _faddeeva,
}


def as_complex(value: Any) -> Complex:
    if isinstance(value, Complex):
        return value
    if isinstance(value, Symbol) or not np.iscomplexobj(value):
        return Complex(value, 0)
    if np.ndim(value) == 0:
        return Complex(float(value.real), float(value.imag))
    return Complex(value.real if value.real.any() else 0, value.imag)


def apply(ufunc: Any, inputs: tuple[Any, ...]) -> Any:
    rule = _RULES.get(ufunc.__name__)
    return NotImplemented if rule is None else rule(*map(as_complex, inputs))
