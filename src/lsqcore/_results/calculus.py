"""Quantities that follow from a fit, each with its standard error."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.runtime import lapack
from lsqcore._inputs import units
from lsqcore._inputs.columns import read_array
from lsqcore._inputs.points import Points, elementwise
from lsqcore._inputs.sources import Source
from lsqcore._results.effects import AbsorbedModel
from lsqcore._results.links import linear_of, slope_of
from lsqcore._results.predictions import Predictions
from lsqcore._results.statistics import row_norms
from lsqcore._types import Data, Floats

if TYPE_CHECKING:
    from lsqcore._results.univariate import Univariate

#: A polynomial's range is known from a sample of its rows, so a search may go this much further.
_MARGIN = 0.02
_MOST_STEPS = 200
#: In standard errors: the step of the differences in `derive`.
_STEP = 0.005


class Calculus(Predictions):
    def derive(self, function: Callable[..., Any]) -> tuple[Any, Any]:
        """A function of the coefficients, with its standard error by the delta method.

        Args:
            function: Takes the coefficients that it names. With `**keywords`, or with one argument
                that is no coefficient's name, it gets them all, as in `params`. For many fits it
                gets arrays.

        Returns:
            (value, stderr). The error is infinite where the data does not determine the value, and
            NaN for a fit without errors.

        Raises:
            TypeError: If it needs a name that the fit does not have.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> np.round(line.derive(lambda intercept, x: -intercept / x), 3).tolist()
            [-0.5, 0.072]
        """
        call, used = _by_name(function, self._model.names)
        coef = self.coef[..., used]
        value = np.asarray(call(coef), np.float64)
        if self._solution.root is None:
            return value[()], value * np.nan
        with np.errstate(all="ignore"):
            spreads = self._user_rows(self._root)[..., used, :]
            if spreads.shape[-1] > len(used):
                spreads = np.asarray(lapack.qr(np.nan_to_num(spreads).mT, mode="r")).mT
            noise = np.asarray(self._unit_noise)
            sizes = np.nan_to_num(row_norms(spreads) * noise[..., None]) + 1e-3 * np.abs(coef)
            sizes = np.where(sizes > 0, sizes, 1)
            norms = _slopes(call, coef, spreads, sizes, value.shape)
            found = self._solution
            if found.blind is not None:
                loose = _slopes(
                    call, coef, self._user_rows(found.blind)[..., used, :], sizes, value.shape
                )
                is_blind = loose > 1e3 * norms
            else:
                is_blind = found.undetermined is not None and found.undetermined[..., used].any(-1)
            return value[()], np.where(is_blind, np.inf, norms * noise + 0 * value)[()]

    def derivative(self, x: Data, order: int = 1) -> tuple[Any, Any]:
        """A derivative of a fit in one variable. Against dates, it is per second.

        Args:
            x: Where to take it.
            order: How many times to differentiate. With 0, it gives the fit's own values.

        Returns:
            (value, stderr), each laid out like `predict(x)`. The errors are NaN if it has none.

        Raises:
            TypeError: If the fit has several variables.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> np.round(line.derivative(1.5), 3).tolist()
            [2.0, 0.063]
        """
        if not isinstance(order, Integral):
            raise TypeError(f"order must be a whole number, not {order!r}")
        if (order := int(order)) < 0:
            raise ValueError(f"order must be zero or more, not {order}")
        function = self._univariate("derivative", needs_level=not order)
        points, (at,) = _read(function.origin, x=read_array(x, "x", self._unit_of_x))
        with np.errstate(all="ignore"):
            return self._arranged(points, *function.derivative(at, order))

    def integral(self, a: Data, b: Data) -> tuple[Any, Any]:
        """The area under a fit in one variable. Between dates, the width counts in seconds.

        Args:
            a: The lower limit, or several.
            b: The upper limit. The two broadcast. For a curve, either may be infinite.

        Returns:
            (value, stderr)

        Raises:
            TypeError: If the fit has several variables, or absorbed effects.
            ValueError: If a limit is infinite, and the fit does not die away. Many fits give NaN.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> np.round(line.integral(0, 3), 3).tolist()
            [12.0, 0.212]
        """
        function, unit = self._univariate("integral"), self._unit_of_x
        points, ends = _read(
            function.origin,
            function.has_tails,
            a=read_array(a, "a", unit),
            b=read_array(b, "b", unit),
        )
        with np.errstate(all="ignore"):
            values, norms = function.integral(*ends)
            is_open = np.isinf(ends).any(axis=0) & ~np.isnan(ends).any(axis=0)
            if not self.shape and np.isnan(values[is_open]).any():
                raise ValueError(
                    "the curve does not fall to 0 fast enough for that infinite limit. "
                    "For a peak's area above its background, use derive"
                )
            return self._arranged(points, values, norms)

    def inverse(
        self, y: Data, *, sigma: Data = None, within: tuple[Data, Data] | None = None
    ) -> tuple[Any, Any]:
        """Where a fit in one variable takes a value, as in a calibration.

        Args:
            y: The value, or several.
            sigma: The error of `y`, which is otherwise exact. For one more reading like those that
                were fitted, pass `residual_std`.
            within: Where to look. By default the fitted range, or anywhere on a straight line.

        Returns:
            (x, stderr). For a fit on dates, a date and a duration.

        Raises:
            TypeError: If the fit has several variables, or absorbed effects.
            ValueError: If there are several solutions, or none. Many fits give NaN instead.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> np.round(line.inverse(4, sigma=0.1), 3).tolist()
            [1.5, 0.061]
        """
        function, unit = self._linear_part("inverse"), self._model.schema.target_unit
        points, (wanted, noise) = _read(
            0.0,
            y=read_array(y, "y", unit),
            sigma=read_array(0.0 if sigma is None else sigma, "sigma", units.Difference(unit)),
        )
        if (noise < 0).any():
            raise ValueError("sigma must not be negative")
        with np.errstate(all="ignore"):
            x = self._solve(function, wanted, within)
            noise = noise / slope_of(self._solution.details.link, wanted)
            spread = (
                function.derivative(x, 0)[1]
                * np.asarray(self._unit_noise if self._solution.root is not None else np.nan)[
                    ..., None
                ]
            )
            error = np.hypot(spread, noise) / np.abs(function.derivative(x, 1)[0])
        x, error = (points.arrange(a, self._solution.axis) for a in (x, error))
        if self._unit_of_x not in units.TIMES:
            return x + function.origin, error
        start = np.array(
            int(function.origin), "m8[s]" if self._unit_of_x == units.DURATION else "M8[s]"
        )
        return start + _as_duration(x), _as_duration(error)

    @property
    def _unit_of_x(self) -> units.Unit:
        return self._model.schema.unit_of(0)

    def _univariate(self, purpose: str, needs_level: bool = True) -> "Univariate":
        function = self._linear_part(purpose, needs_level or bool(self._solution.details.link))
        if self._solution.details.link is None:
            return function
        from lsqcore._results.univariate import Linked

        return Linked(getattr(self._model, "linear", self._model), self._solution, function)

    def _linear_part(self, purpose: str, needs_level: bool = True) -> "Univariate":
        """The model itself, before any link."""
        schema = self._model.schema
        if len(schema.variables) != 1 or schema.levels:
            has = ", ".join(schema.variables) or "none"
            raise TypeError(f"{purpose} needs a fit in one numeric variable, not {has}")
        found = self._solution
        if found.classic_root is not None and (blind := self._blind) is not None:
            found = replace(found, blind=blind)
        if not isinstance(self._model, AbsorbedModel):
            return self._model.univariate(found)
        if needs_level:
            raise TypeError(
                f"this {purpose} differs with each absorbed effect: fit one group alone, or use "
                "derive on the slopes"
            )
        return self._model.inner.univariate(found)

    def _arranged(self, points: Points, values: Floats, norms: Floats) -> tuple[Any, Any]:
        noise = np.nan if self._solution.root is None else np.asarray(self._unit_noise)[..., None]
        errors = np.where(np.isinf(norms), np.inf, norms * noise) + 0 * values
        return points.arrange(values, self._solution.axis), points.arrange(
            errors, self._solution.axis
        )

    def _solve(self, function: "Univariate", y: Floats, within: Any) -> Floats:
        span, wanted = function.span(), linear_of(self._solution.details.link, y)
        if within is not None:
            ends = [
                _read(function.origin, within=read_array(end, "within", self._unit_of_x))[1][0]
                for end in (within if np.iterable(within) else ())
            ]
            if np.shape(ends) != (2, 1) or not ends[0] < ends[1]:
                raise ValueError("within must be (low, high), with low below high")
            span = np.ravel(ends)
        if span is None:
            raise ValueError("this fit does not know its range of x: pass within=(low, high)")
        if is_line := np.isinf(span).all():
            level, slope = (function.derivative(np.zeros(1), order)[0] for order in (0, 1))
            x = np.where(slope == 0, np.nan, (wanted - level) / slope)
            x += (wanted - function.values(x)) / slope
            count = np.isfinite(x).astype(int)
        else:
            x, count = _search(function, span, wanted)
            if within is None and not count.all():
                wider = span + _MARGIN * np.ptp(span, axis=-1, keepdims=True) * [-1, 1]
                further, more = _search(function, wider, wanted)
                x, count = np.where(count == 0, further, x), np.where(count == 0, more, count)
        if not self.shape and (is_bad := (count != 1) & ~np.isnan(y)).any():
            i, shift = int(is_bad.argmax()), function.origin
            where = "" if is_line else f" between {span[0] + shift:.10g} and {span[1] + shift:.10g}"
            if not count[i]:
                raise ValueError(f"the fit never takes the value {y[i]:g}{where}")
            raise ValueError(
                f"the fit takes the value {y[i]:g} at {count[i]} places{where}, first near "
                f"{x[i] + shift:.10g}: choose one with within=(low, high)"
            )
        return np.where(count == 1, x, np.nan)


def _search(function: "Univariate", span: Floats, wanted: Floats) -> tuple[Floats, Any]:
    """For each wanted value, its first solution and how many there are."""
    grid = function.grid(span)
    values, count_of_steps = function.values(grid), grid.shape[-1]
    grid, turns = np.broadcast_to(grid, values.shape), np.diff(np.sign(np.diff(values))) != 0
    # Between its turns, a function takes each value once.
    kept = np.flatnonzero(np.r_[True, turns.reshape(-1, turns.shape[-1]).any(axis=0), True])
    shape = *values.shape[:-1], len(wanted)
    count, first, last = np.zeros((3, *shape), int)
    for i, j in zip(kept[-2::-1], kept[:0:-1], strict=True):
        before, after = values[..., i, None] - wanted, values[..., j, None] - wanted
        crosses = (np.sign(before) * np.sign(after) < 0) | (after == 0) | ((before == 0) & (i == 0))
        count += crosses
        first[crosses], last[crosses] = i, j
    starts = np.arange(0, values.size, values.shape[-1]).reshape(*shape[:-1], 1)
    first, last, grid, values = first + starts, last + starts, grid.ravel(), values.ravel()
    rises = values[last] > values[first]
    for _ in range(count_of_steps.bit_length()):  # the grid's values are known already
        middle = (first + last) // 2
        is_past = ((values[middle] > wanted) == rises) & (middle > first)
        first, last = np.where(is_past, first, middle), np.where(is_past, middle, last)
    low, high = np.where(count, grid[np.array([first, last])], np.nan)
    below, above = values[first], values[last]

    def miss(x: Floats) -> Floats:
        found = function.values(x) - wanted
        return np.where(np.abs(found) <= 2.0**-52 * np.abs(wanted), 0, found)

    return _root(miss, low, below - wanted, high, above - wanted), count


def _root(f: Callable[[Floats], Floats], a: Floats, fa: Floats, b: Floats, fb: Floats) -> Floats:
    """Chandrupatla's method, between ends of opposite sign: it interpolates or else it bisects."""
    least, share = 2.0**-64 * np.abs(b - a), fa / (fa - fb)
    share = np.where((share > 0) & (share < 1), share, 0.5)
    is_open = (fa != 0) & (fb != 0) & ~np.isnan(a)
    for _ in range(_MOST_STEPS):
        if not is_open.any():
            break
        x = np.where(is_open, a + share * (b - a), a)
        fx = np.where(is_open, f(x), fa)
        stays = (fx > 0) == (fa > 0)
        c, fc = np.where(stays, a, b), np.where(stays, fa, fb)
        a, fa, b, fb = x, fx, np.where(stays, b, a), np.where(stays, fb, fa)
        margin = (2.0**-51 * np.abs(a) + least) / np.abs(b - a)
        is_open &= (fa != 0) & (margin < 0.5)
        place, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
        share = fa / (fc - fb) * (fc / (fa - fb) + (c - a) / (b - a) * fb / (fc - fa))
        share = np.where((rise**2 < place) & ((1 - rise) ** 2 < 1 - place), share, 0.5)
        share = np.minimum(np.maximum(share, margin), 1 - margin)
    return np.where(np.abs(fa) <= np.abs(fb), a, b)


def _read(
    origin: float, may_be_infinite: bool = False, /, **parts: Source
) -> tuple[Points, list[Floats]]:
    """Their common shape, and each as a vector that counts from the origin. Masked is NaN."""
    points = elementwise(parts)
    vectors = []
    for label, source in zip(parts, points.sources, strict=True):
        values, is_masked = Table([source._replace(origin=origin)]).read(
            0, int(np.prod(points.shape))
        )
        vectors.append(np.where(is_masked, np.nan, values[:, 0]))
        if not may_be_infinite and np.isinf(vectors[-1]).any():
            raise ValueError(f"{label} must not be infinite")
    return points, vectors


def _as_duration(seconds: Any) -> Any:
    """In nanoseconds where those reach, else in microseconds. Infinity is NaT."""
    is_near = not np.any(np.abs(seconds[np.isfinite(seconds)]) > 1e9)
    ticks = np.rint(np.where(np.abs(seconds) < 9e12, seconds, np.nan) * (1e9 if is_near else 1e6))
    with np.errstate(invalid="ignore"):
        return ticks.astype("m8[ns]" if is_near else "m8[us]")[()]


def _by_name(
    function: Callable[..., Any], names: tuple[str, ...]
) -> tuple[Callable[[Floats], Any], list[int]]:
    """The function of an array of the coefficients that it takes, and their places."""
    if not callable(function):
        raise TypeError(f"derive takes a function of the coefficients, not {function!r}")
    arguments = inspect.signature(function).parameters.values()
    named = [a for a in arguments if a.kind not in (a.VAR_KEYWORD, a.VAR_POSITIONAL)]
    unknown = [a.name for a in named if a.name not in names and a.default is a.empty]
    takes_mapping = len(arguments) == len(unknown) == 1
    if unknown and not takes_mapping:
        raise TypeError(
            f"the fit has no coefficient {unknown[0]!r}; it has {', '.join(names[:20])}"
        )
    takes_all = takes_mapping or any(a.kind == a.VAR_KEYWORD for a in arguments)
    used = [j for j, name in enumerate(names) if takes_all or any(a.name == name for a in named)]

    def call(coef: Floats) -> Any:
        given = dict(zip([names[j] for j in used], np.moveaxis(coef, -1, 0), strict=True))
        if not takes_mapping:
            return function(**given)
        try:
            return function(MappingProxyType(given))
        except (TypeError, AttributeError) as error:
            raise TypeError(
                f"the fit has no coefficient {unknown[0]!r}, so that argument got a mapping of "
                f"them all: {error}"
            ) from error

    return call, used


def _slopes(
    call: Callable[[Floats], Any],
    coef: Floats,
    directions: Floats,
    sizes: Floats,
    shape: tuple[int, ...],
) -> Floats:
    """The norm of the function's slopes along these columns.

    Steps along them, unlike steps in one coefficient, keep the digits that correlations cancel.
    """
    norm = np.zeros(shape)
    for direction in np.moveaxis(directions, -1, 0):
        reach = np.max(np.abs(direction) / sizes, axis=-1, initial=0)
        step = np.where(reach > 0, _STEP / reach, 1)
        at = [np.asarray(call(coef + k * step[..., None] * direction)) for k in (-2, -1, 1, 2)]
        norm = np.hypot(norm, (8 * (at[2] - at[1]) - (at[3] - at[0])) / (12 * step))
    return norm
