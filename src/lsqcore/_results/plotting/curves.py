"""A fit with its data: against its one variable, by category, or against its own values."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsqcore._inputs import units
from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._inputs.indicators import codes_behind
from lsqcore._inputs.pairing import check_indexes
from lsqcore._inputs.points import Points
from lsqcore._inputs.tables import Options
from lsqcore._results.effects import AbsorbedModel, with_labels
from lsqcore._results.plotting.axes import (
    AS_TEXT,
    as_series,
    count_series,
    dots,
    given_axes,
    label_axes,
    new_axes,
    piece_names,
    with_unit,
    zero_line,
)
from lsqcore._results.plotting.images import plot_image
from lsqcore._types import Array, Data, Floats

if TYPE_CHECKING:
    from lsqcore._results.predictions import Predictions

#: A curve is drawn at this many even steps, and at as many again among the points.
_STEPS = 2000
_MOST_NAMES = 40


class _Drawing(NamedTuple):
    """Arrays are (members, points)."""

    fit: "Predictions"
    X: Sequence[Data]
    points: Points
    observed: Array
    predicted: Array
    errors: Array | None
    x_errors: Array | None

    def dots(self, ax: Any, x: Array, y: Array, member: int, **style: Any) -> Any:
        errors = (None if own is None else own[member] for own in (self.errors, self.x_errors))
        return dots(ax, x, y[member], *errors, color=f"C{member}", **style)

    def band(self, *X: Data) -> Array | None:
        """(2, members, points)"""
        if self.fit._solution.root is None:
            return None
        return np.array([as_series(self.fit, edge) for edge in self.fit.interval(*X)])

    def colour(self, member: int) -> str:
        return f"C{member}" if len(self.observed) > 1 else "C1"


def plot_fit(
    fit: "Predictions",
    data: Sequence[Data],
    ax: Any,
    sigma: Data,
    sigma_x: Data,
    residuals: bool,
    absorb: Data,
    offset: Data,
) -> Any:
    count_series(fit)
    schema, X = fit._model.schema, data[:-1] if piece_names(fit) else fit._split(data)[0]
    observed, predicted = fit._compare(data, fit._predictor(offset, absorb=absorb))
    points = fit._model.read(with_labels(fit._model, X, absorb))
    is_shifted = offset is not None or isinstance(fit._model, AbsorbedModel)
    has_axis = len(schema.variables) == 1 and not is_shifted
    if sigma_x is not None and (not has_axis or schema.levels):
        raise ValueError("sigma_x is drawn only along the axis of one numeric variable")
    is_grid = len(schema.variables) == len(points.shape) == 2 and not fit.shape
    if len(schema.arguments) == 2 or (is_grid and not piece_names(fit)):
        if sigma is not None or fit.shape:
            raise ValueError("an image shows one fit, and has no room for error bars")
        return plot_image(fit, points, observed, predicted, ax)
    errors = None
    if sigma is not None:
        errors = 1 / fit._roots_of(Options(sigma=sigma), data, np.shape(predicted))
        n = errors.shape[-1]
        errors = np.broadcast_to(errors.reshape(-1, n), (count_series(fit), n))
    observed, predicted = as_series(fit, observed), as_series(fit, predicted)
    x_errors = None if sigma_x is None else _x_errors(fit, X, points, sigma_x, observed.shape)
    drawing = _Drawing(fit, X, points, observed, predicted, errors, x_errors)
    if residuals:
        axes = new_axes(2, sharex=True, height_ratios=[3, 1]) if ax is None else given_axes(ax, 2)
    else:
        axes = [new_axes()] if ax is None else given_axes(ax, 1)
    if not has_axis:
        x, name = _against_fitted(drawing, axes[0]), f"fitted {schema.target}"
    else:
        draw = _by_category if schema.levels else _against_variable
        x, name = draw(drawing, axes[0]), with_unit(schema.variables[0], schema.unit_of(0))
    target = with_unit(schema.target, schema.target_unit)
    target = target if has_axis else f"observed {target}"
    label_axes(axes[0], "" if residuals else name, target, fit._title)
    if residuals:
        for member, own in enumerate(np.broadcast_to(x, drawing.observed.shape)):
            drawing.dots(axes[1], own, drawing.observed - drawing.predicted, member)
        zero_line(axes[1])
        label_axes(axes[1], name, "residual")
    for panel in axes:
        if x.dtype.kind == "M":
            from lsqcore._results.plotting.dates import shorten_dates

            shorten_dates(panel.xaxis)
        elif has_axis and schema.levels:
            _name_ticks(panel, schema.levels[schema.variables[0]])
    return axes if residuals else axes[0]


def _x_errors(
    fit: "Predictions", X: Sequence[Data], points: Points, sigma_x: Data, shape: tuple[int, ...]
) -> Array:
    check_indexes([("X", X[0]), ("sigma_x", sigma_x)])
    source = read_array(sigma_x, "sigma_x", units.Difference(fit._model.schema.unit_of(0)))
    sizes: Array = to_floats(source)
    if source.mask is not None:
        sizes = np.where(source.mask, np.nan, sizes)
    if sizes.size not in (1, shape[1], shape[0] * shape[1]) or (sizes < 0).any():
        raise ValueError("sigma_x must be one size or one for each point, and not negative")
    sizes = as_series(fit, sizes) if sizes.size > shape[1] else sizes.ravel()
    if points.sources[0].values.dtype.kind == "M":
        sizes = _as_dates(sizes) - np.datetime64(0, "us")
    return np.broadcast_to(sizes, shape)


def _against_fitted(drawing: _Drawing, ax: Any) -> Array:
    for member, fitted in enumerate(drawing.predicted):
        drawing.dots(ax, fitted, drawing.observed, member)
    middle = np.ma.masked_invalid(drawing.predicted).mean()
    ax.axline((middle, middle), slope=1, color="black", linewidth=1)
    return drawing.predicted


def _by_category(drawing: _Drawing, ax: Any) -> Array:
    codes = codes_behind(drawing.points.sources[0])
    levels, firsts = np.unique(codes, return_index=True)
    levels, firsts = levels[levels >= 0], firsts[levels >= 0]
    x = np.where(codes < 0, np.nan, codes + 0.5 * (np.arange(len(codes)) * 0.618034 % 1 - 0.5))
    band = drawing.band(*drawing.X)
    for member, fitted in enumerate(drawing.predicted[:, firsts]):
        drawing.dots(ax, x, drawing.observed, member, label="data")
        style = {"color": drawing.colour(member), "zorder": 3}
        ax.hlines(fitted, levels - 0.35, levels + 0.35, label="fit", **style)
        if band is not None:
            ax.vlines(
                levels, *band[:, member, firsts], linewidth=3, label="95% confidence", **style
            )
    _add_legend(drawing, ax)
    return x


def _name_ticks(ax: Any, levels: tuple[Any, ...]) -> None:
    places = range(0, len(levels), -(-len(levels) // _MOST_NAMES))
    names = [str(levels[i]) for i in places]
    is_crowded = len(names) * (2 + max(map(len, names))) > 70
    ax.set_xticks(places, names, rotation=90 * is_crowded, **AS_TEXT)


def _against_variable(drawing: _Drawing, ax: Any) -> Array:
    source = drawing.points.sources[0]
    seconds = drawing.points.arrange(to_floats(source).ravel())
    if seconds.size == drawing.observed.shape[1]:
        seconds = np.ma.filled(seconds, np.nan).ravel()
        grid, curves, band = _trace(drawing, seconds)
    else:  # each member has its own points
        seconds = as_series(drawing.fit, seconds)
        grid = np.linspace(np.nanmin(seconds), np.nanmax(seconds), _STEPS)
        curves = as_series(drawing.fit, drawing.fit.predict(units.in_fit_units(grid)))
        band = drawing.band(units.in_fit_units(grid))
    if len(curves) > 1:
        seen = np.ma.masked_invalid(seconds + 0 * drawing.observed)
        low, high = (end(axis=1, keepdims=True).filled(np.nan) for end in (seen.min, seen.max))
        within = np.where((low <= grid) & (grid <= high), 0, np.nan)
        curves, band = curves + within, None if band is None else band + within
    is_date = source.values.dtype.kind == "M"
    x, grid = (_as_dates(a) if is_date else a for a in (seconds, grid))
    for member, curve in enumerate(curves):
        drawing.dots(ax, x if x.ndim == 1 else x[member], drawing.observed, member, label="data")
        ax.plot(grid, curve, color=drawing.colour(member), label="fit")
    if band is not None:
        _draw_band(drawing, ax, grid, band)
    _add_legend(drawing, ax)
    return x


def _trace(drawing: _Drawing, x: Floats) -> tuple[Floats, Array, Array | None]:
    """Rising x, and the fit and its band there. They follow every turn that the points show."""
    fit, order = drawing.fit, np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
    shown = order[_outline(drawing.predicted[:, order])]
    among = np.linspace(0, len(shown) - 1, _STEPS)
    among = np.interp(among, np.arange(len(shown)), x[shown])
    grid = np.unique(np.concatenate([x[shown], among, np.linspace(among[0], among[-1], _STEPS)]))
    try:
        curves = as_series(fit, fit.predict(units.in_fit_units(grid)))
        misses = curves[:, np.searchsorted(grid, x[shown])] - drawing.predicted[:, shown]
        spread = np.ma.masked_invalid(drawing.predicted).ptp(axis=1).filled(0)[:, None]
        if not (np.abs(misses) > 1e-4 * spread + 1e-12 * np.abs(drawing.predicted[:, shown])).any():
            return grid, curves, drawing.band(units.in_fit_units(grid))
    except (ValueError, IndexError):
        pass
    # A model that convolves, say, means something only on all the points, as they were given.
    band = drawing.band(*drawing.X)
    return x[shown], drawing.predicted[:, shown], None if band is None else band[..., shown]


def _outline(values: Array) -> Array:
    """The points that hold the ends, and the highest and lowest values of each short run."""
    n = values.shape[1]
    if n <= 4 * _STEPS:
        return np.arange(n)
    run = -(-n // _STEPS)
    runs = np.pad(values, [(0, 0), (0, -n % run)], "edge").reshape(len(values), -1, run)
    starts = np.arange(runs.shape[1]) * run
    turns = [(starts + pick(runs, axis=-1)).ravel() for pick in (np.argmin, np.argmax)]
    return np.unique(np.minimum(np.concatenate([starts, *turns, [n - 1]]), n - 1))


def _draw_band(drawing: _Drawing, ax: Any, grid: Array, band: Array) -> None:
    """Where it is infinite or far wider than the data, it runs out of the picture."""
    low, high = ax.get_ylim()
    reach = high - low
    bottom, top = np.clip(band, low - 50 * reach, high + 50 * reach)
    for member in range(len(bottom)):
        style = {"color": drawing.colour(member), "alpha": 0.25, "linewidth": 0}
        ax.fill_between(grid, bottom[member], top[member], label="95% confidence", **style)
    if (bottom < low - reach).any() or (top > high + reach).any():
        ax.set_ylim(low - reach / 4, high + reach / 4)


def _series_names(fit: "Predictions") -> Any:
    if pieces := piece_names(fit):
        return None if fit.shape else pieces
    return axes[0][1] if len(axes := fit._labels()) == 1 else None


def _add_legend(drawing: _Drawing, ax: Any) -> None:
    place = "best" if drawing.observed.size < 100_000 else "upper left"
    if len(drawing.observed) == 1:
        ax.legend(loc=place)
    elif (labels := _series_names(drawing.fit)) is not None:
        dotted = [line for line in ax.lines if line.get_label() == "data"][-len(labels) :]
        for text in ax.legend(dotted, [*map(str, labels)], loc=place).get_texts():
            text.set(**AS_TEXT)


def _as_dates(seconds: Floats) -> Array:
    with np.errstate(invalid="ignore"):
        return np.rint(seconds * 1e6).astype("datetime64[us]")
