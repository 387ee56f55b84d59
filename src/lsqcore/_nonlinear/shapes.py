"""The built-in curves, which `lsqcore.models` publishes."""

import inspect
import numbers
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from lsqcore._nonlinear.signatures import Function, names_of, signature_of
from lsqcore._types import Array, Floats

MOST_PEAKS, HIGHEST_BASELINE = 100, 10


def gaussian(x: Any, amplitude: Any, center: Any, sigma: Any, offset: Any = 0.0) -> Any:
    """A bell of height `amplitude` above `offset`, and standard deviation `sigma`.

    Returns:
        amplitude · exp(-((x - center) / sigma)² / 2) + offset

    Examples:
        >>> x = np.linspace(0, 10, 100)
        >>> lsq.fit_curve(gaussian, x, gaussian(x, 2, 4, 0.5, 1)).coef.round(6)
        array([2. , 4. , 0.5, 1. ])
    """
    return amplitude * np.exp(-0.5 * (np.subtract(x, center) / sigma) ** 2) + offset


def lorentzian(x: Any, amplitude: Any, center: Any, width: Any, offset: Any = 0.0) -> Any:
    """A peak of height `amplitude`, which falls to half of that at `center` ± `width`.

    Returns:
        amplitude / (1 + ((x - center) / width)²) + offset

    Examples:
        >>> lorentzian([3, 4, 5], amplitude=2, center=4, width=1)
        array([1., 2., 1.])
    """
    return amplitude / (1 + (np.subtract(x, center) / width) ** 2) + offset


def voigt(x: Any, amplitude: Any, center: Any, sigma: Any, gamma: Any, offset: Any = 0.0) -> Any:
    """A Lorentzian of half width `gamma` blurred by a Gaussian of `sigma`, `amplitude` high.

    Returns:
        V(x - center) · amplitude / V(0) + offset, where V is SciPy's `voigt_profile`.

    Examples:
        >>> x = np.linspace(0, 10, 100)
        >>> lsq.fit_curve(voigt, x, voigt(x, 2, 4, 0.5, 0.3, 1)).coef.round(6)
        array([2. , 4. , 0.5, 0.3, 1. ])
    """
    from scipy.special import voigt_profile

    scale = amplitude / voigt_profile(0, sigma, gamma)
    return scale * voigt_profile(np.subtract(x, center), sigma, gamma) + offset


def pseudo_voigt(
    x: Any, amplitude: Any, center: Any, width: Any, fraction: Any, offset: Any = 0.0
) -> Any:
    """A `fraction` of a Lorentzian and the rest a Gaussian, both halved at `center` ± `width`.

    Returns:
        Their mixture at `x`, which rises `amplitude` above `offset`.

    Examples:
        >>> pseudo_voigt([3, 4, 5], amplitude=2, center=4, width=1, fraction=0.3)
        array([1., 2., 1.])
    """
    square = (np.subtract(x, center) / width) ** 2
    bell = np.exp(-np.log(2) * square)
    return amplitude * (bell + fraction * (1 / (1 + square) - bell)) + offset


def exponential(x: Any, amplitude: Any, rate: Any, offset: Any = 0.0) -> Any:
    """Growth, or with a negative `rate`, a decay.

    Returns:
        amplitude · exp(rate · x) + offset

    Examples:
        >>> x = np.linspace(0, 10, 100)
        >>> lsq.fit_curve(exponential, x, 3 * np.exp(-x / 2) + 1).coef.round(6)
        array([ 3. , -0.5,  1. ])
    """
    return amplitude * np.exp(np.multiply(rate, x)) + offset


def power_law(x: Any, amplitude: Any, exponent: Any, offset: Any = 0.0) -> Any:
    """A power of x, which must not be negative.

    Returns:
        amplitude · x^exponent + offset

    Examples:
        >>> power_law([1, 4, 9], amplitude=2, exponent=0.5)
        array([2., 4., 6.])
    """
    return amplitude * np.float_power(x, exponent) + offset


def logistic(x: Any, amplitude: Any, center: Any, rate: Any, offset: Any = 0.0) -> Any:
    """A smooth step from `offset` to `offset + amplitude`, half done at `center`.

    Returns:
        amplitude / (1 + exp(rate · (center - x))) + offset

    Examples:
        >>> logistic([-50, 0, 50], amplitude=2, center=0, rate=1, offset=1)
        array([1., 2., 3.])
    """
    with np.errstate(over="ignore"):
        return amplitude / (1 + np.exp(rate * np.subtract(center, x))) + offset


def michaelis_menten(x: Any, vmax: Any, km: Any) -> Any:
    """A rate that saturates at `vmax`, and reaches half of that at `km`.

    Returns:
        vmax · x / (km + x)

    Examples:
        >>> michaelis_menten([0, 1, 3], vmax=4, km=1)
        array([0., 2., 3.])
    """
    return vmax * np.divide(x, np.add(km, x))


def sine(x: Any, amplitude: Any, frequency: Any, phase: Any, offset: Any = 0.0) -> Any:
    """A wave with `frequency` cycles in each unit of x, and a `phase` in radians.

    Returns:
        amplitude · sin(2π · frequency · x + phase) + offset

    Examples:
        >>> x = np.linspace(0, 10, 100)
        >>> lsq.fit_curve(sine, x, sine(x, 2, 0.7, 1, 5)).coef.round(6)
        array([2. , 0.7, 1. , 5. ])
    """
    return amplitude * np.sin(np.multiply(2 * np.pi * frequency, x) + phase) + offset


def gaussian2d(
    xy: Any, amplitude: Any, x0: Any, y0: Any, sigma_x: Any, sigma_y: Any, offset: Any = 0.0
) -> Any:
    """A bell over the plane, with its axes along x and y. `xy` is the pair (x, y).

    Returns:
        amplitude · exp(-((x - x0) / sigma_x)² / 2 - ((y - y0) / sigma_y)² / 2) + offset

    Examples:
        >>> grid = np.arange(30), np.arange(20)[:, None]
        >>> lsq.fit_curve(gaussian2d, grid, gaussian2d(grid, 5, 12, 9, 3, 2, 1)).coef.round(6)
        array([ 5., 12.,  9.,  3.,  2.,  1.])
    """
    x, y = xy
    squares = (np.subtract(x, x0) / sigma_x) ** 2 + (np.subtract(y, y0) / sigma_y) ** 2
    return amplitude * np.exp(-0.5 * squares) + offset


def rotated_gaussian2d(
    xy: Any,
    amplitude: Any,
    x0: Any,
    y0: Any,
    sigma_x: Any,
    sigma_y: Any,
    angle: Any,
    offset: Any = 0.0,
) -> Any:
    """`gaussian2d`, turned about its centre by `angle` radians from the x axis towards y.

    Returns:
        At the pair `xy`, a bell of height `amplitude` above `offset`, centred on (`x0`, `y0`). Its
        widths `sigma_x` and `sigma_y` are along the turned axes.

    Examples:
        >>> along_y = [0, 0], [0, 3]
        >>> rotated_gaussian2d(along_y, 1, 0, 0, sigma_x=3, sigma_y=1, angle=np.pi / 2).round(3)
        array([1.   , 0.607])
    """
    x, y = xy
    x, y, cos, sin = np.subtract(x, x0), np.subtract(y, y0), np.cos(angle), np.sin(angle)
    return gaussian2d(
        (x * cos + y * sin, y * cos - x * sin), amplitude, 0, 0, sigma_x, sigma_y, offset
    )


PEAKS = gaussian, lorentzian, voigt, pseudo_voigt
SURFACES = gaussian2d, rotated_gaussian2d
_LIMITS = {"sigma": (0, np.inf), "gamma": (0, np.inf), "fraction": (0, 1)}


@dataclass(frozen=True)
class Peaks:
    """What `peaks` returns."""

    shape: Function
    count: int
    baseline: int | None

    __name__ = "peaks"

    @cached_property
    def names(self) -> tuple[str, ...]:
        own = list(signature_of(self.shape)[0])[:-1]
        n_powers = 0 if self.baseline is None else self.baseline + 1
        return (
            *(f"{name}_{k + 1}" for k in range(self.count) for name in own),
            *(f"baseline_{power}" for power in range(n_powers)),
        )

    @cached_property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in ("x", *self.names)])

    def __call__(self, x: Any, *params: Any, **named: Any) -> Any:
        if named or len(params) != len(self.names):
            params = self.__signature__.bind(x, *params, **named).args[1:]
        total, size = 0.0, self._size
        for coefficient in reversed(params[self.count * size :]):
            total = np.multiply(total, x) + coefficient
        for k in range(self.count):
            total = self.shape(x, *params[k * size : (k + 1) * size], total)
        return total

    def __reduce__(self) -> tuple[Any, ...]:
        return peaks, (self.shape, self.count, self.baseline)

    @property
    def _size(self) -> int:
        return self.shape.__code__.co_argcount - 2

    def with_count(self, count: int) -> "Peaks":
        return Peaks(self.shape, count, self.baseline)

    def of_peaks(self, params: Array) -> Array:
        """A view of (..., p) as (..., peak, its own parameters)."""
        shape = *params.shape[:-1], self.count, self._size
        return params[..., : self.count * self._size].reshape(shape)

    def lorentzian_width(self, peaks: Floats) -> Any:
        return peaks[..., 3] if self.shape is voigt else 0

    def order_of(self, params: Floats, bounds: Floats | None = None) -> Array:
        """Indexes that sort the peaks by centre, unless their `bounds` tell them apart."""
        order = np.broadcast_to(np.arange(params.shape[-1]), params.shape).copy()
        ranks = np.argsort(self.of_peaks(params)[..., 1:2], axis=-2, kind="stable")
        self.of_peaks(order)[...] = ranks * self._size + np.arange(self._size)
        if bounds is None:
            return order
        bounds = np.broadcast_to(bounds, (*params.shape[:-1], *bounds.shape[-2:]))
        is_free = (np.take_along_axis(bounds, order[..., None, :], -1) == bounds).all(axis=(-2, -1))
        return np.where(is_free[..., None], order, np.arange(params.shape[-1]))


def peaks(shape: Function, n: int, baseline: int | None = 0) -> Function:
    """A model that sums `n` peaks over a polynomial. A fit numbers them in the order of centres.

    Args:
        shape: `gaussian`, `lorentzian`, `voigt` or `pseudo_voigt`.
        n: How many peaks there are.
        baseline: The polynomial's degree, or None for no baseline.

    Returns:
        A function of x, then `amplitude_1`, `center_1` and so on for each peak, and then
        `baseline_0`, `baseline_1` and so on, which multiply the powers of x.

    Raises:
        ValueError: For another shape, more than 100 peaks, or a degree over 10.

    Examples:
        >>> doublet = peaks(gaussian, 2)
        >>> x = np.linspace(0, 10, 200)
        >>> lsq.fit_curve(doublet, x, doublet(x, 2, 4, 0.5, 1, 6, 0.8, 3)).coef.round(6)
        array([2. , 4. , 0.5, 1. , 6. , 0.8, 3. ])
    """
    if not any(shape is known for known in PEAKS):
        raise ValueError(f"shape must be one of {', '.join(known.__name__ for known in PEAKS)}")
    for name, value, low, high in (
        ("n", n, 1, MOST_PEAKS),
        ("baseline", baseline, 0, HIGHEST_BASELINE),
    ):
        is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        if not (is_whole and low <= value <= high) and (name, value) != ("baseline", None):  # type: ignore[operator]
            raise ValueError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
    return Peaks(shape, int(n), None if baseline is None else int(baseline))


def has_limits(model: Function) -> bool:
    """Whether a built-in curve has no meaning beyond some `natural_bounds`."""
    model = model.func if type(model) is partial else model
    model = model.shape if type(model) is Peaks else model
    return model is voigt or model is pseudo_voigt


def natural_bounds(model: Function, p: int) -> Floats:
    """(2, p)"""
    names = names_of(model, p) if has_limits(model) else [""] * p
    pairs = [_LIMITS.get(name.partition("_")[0], (-np.inf, np.inf)) for name in names]
    return np.array(pairs, float).T.copy()
