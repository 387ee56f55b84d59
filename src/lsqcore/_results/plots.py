"""Pictures of a fit, with Matplotlib."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._inputs.sources import Source
from lsqcore._types import Array, Data

if TYPE_CHECKING:
    from lsqcore._results.fit import Fit

_CURVE_POINTS = 400
_MOST_SERIES = 10


def new_axes(columns: int = 1) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need Matplotlib: install it, or lsqcore's 'plot' extra") from error
    return pyplot.subplots(1, columns, figsize=(6.4 * columns**0.8, 4.4), layout="constrained")[1]


def label_axes(ax: Any, x: str, y: str, title: str = "") -> None:
    """Users' names stay text: a dollar sign does not start mathematics."""
    ax.set_xlabel(x, parse_math=False, usetex=False)
    ax.set_ylabel(y, parse_math=False, usetex=False)
    ax.set_title(title, parse_math=False, usetex=False)


def plot_fit(fit: "Fit", data: Sequence[Data], ax: Any) -> Any:
    if np.prod(fit.shape) > _MOST_SERIES:
        raise ValueError(f"{np.prod(fit.shape)} fits are too many for one plot; index them first")
    schema = fit._model.schema
    observed, predicted = fit._compare(data)
    if len(schema.arguments) == 2:
        return _surface(fit, data, observed - predicted, predicted, ax)
    ax = new_axes() if ax is None else ax
    observed, predicted = (_series(fit, values) for values in (observed, predicted))
    if len(schema.variables) == 1 and not schema.levels:
        _curve(fit, fit._model.read(data[:1]).sources[0], observed, ax)
    else:
        for seen, fitted in zip(observed, predicted, strict=True):
            _dots(ax, fitted, seen)
        middle = np.ma.masked_invalid(predicted).mean()
        ax.axline((middle, middle), slope=1, color="black", linewidth=1)
        label_axes(ax, f"fitted {schema.target}", f"observed {schema.target}", fit._model.title)
    return ax


def plot_history(fit: "Fit", ax: Any) -> Any:
    if not hasattr(fit, "history"):
        raise TypeError("this fit has no history to plot: only an iterative fit keeps one")
    if np.prod(fit.shape) > _MOST_SERIES:
        raise ValueError(f"{np.prod(fit.shape)} fits are too many for one plot; index them first")
    ax = new_axes() if ax is None else ax
    costs = np.asarray(fit.history, float)
    for series in costs.reshape(int(np.prod(fit.shape)), costs.shape[-1]):
        ax.plot(np.arange(1, len(series) + 1), series, marker="." if len(series) < 50 else None)
    known = costs[np.isfinite(costs)]
    if known.size and 0 < known.min() < known.max() / 20:
        ax.set_yscale("log")
    label_axes(ax, "step", "cost", fit._model.title)
    return ax


def _series(fit: "Fit", values: Any) -> Any:
    """One row for each member."""
    values = np.moveaxis(values, fit._solution.axis, -1) if fit.shape else values
    return np.ma.atleast_1d(values).reshape(int(np.prod(fit.shape)), -1)


def _dots(ax: Any, x: Array, y: Array, **style: Any) -> Any:
    many = len(x) > 1000
    return ax.plot(x, y, ".", markersize=2 if many else 6, alpha=0.6, rasterized=many, **style)[0]


def _coordinates(source: Source) -> Array:
    return source.values if source.values.dtype.kind == "M" else to_floats(source)


def _curve(fit: "Fit", source: Source, observed: Any, ax: Any) -> None:
    x = _coordinates(source).ravel()
    shown = ~np.isnan(x) if source.mask is None else ~np.isnan(x) & ~source.mask.ravel()
    x, observed = x[shown], observed[:, shown]
    if x.dtype.kind == "M":
        x = x.astype(np.promote_types(x.dtype, "datetime64[ms]"))
    grid = x.min() + (x.max() - x.min()) * np.linspace(0, 1, _CURVE_POINTS)
    band = [_series(fit, edge) for edge in fit.interval(grid)] if hasattr(fit, "stderr") else None
    for i, curve in enumerate(_series(fit, fit.predict(grid))):
        colour = _dots(ax, x, observed[i], label="data").get_color()
        colour = colour if fit.shape else "C1"
        ax.plot(grid, curve, color=colour, label="fit")
        if band:
            style = {"color": colour, "alpha": 0.25, "linewidth": 0, "label": "95% confidence"}
            ax.fill_between(grid, band[0][i], band[1][i], **style)
    if not fit.shape:
        ax.legend()
    label_axes(ax, fit._model.schema.variables[0], fit._model.schema.target, fit._model.title)


def _surface(fit: "Fit", data: Sequence[Data], residuals: Any, predicted: Any, ax: Any) -> Any:
    """The surface and its residuals on two axes; given only one, the residuals under contours."""
    axes = np.ravel(new_axes(2) if ax is None else ax)
    schema = fit._model.schema
    x, y = (_coordinates(read_array(value, "x or y")) for value in data[:2])
    if np.ndim(predicted) == 2 and x.ndim == y.ndim == 1:
        y = y[:, None]
    x, y, _ = np.broadcast_arrays(x, y, predicted)
    residuals = np.ma.masked_invalid(residuals)
    reach = np.percentile(np.abs(residuals.compressed()), 99.5) if residuals.count() else 1
    panels = [
        (predicted, f"fitted {schema.target}", {}),
        (residuals, "residuals", {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}),
    ]
    is_grid = x.ndim == 2 and (x == x[:1]).all() and (y == y[:, :1]).all()
    is_grid = is_grid and _is_sorted(x[0]) and _is_sorted(y[:, 0])
    for panel, (values, title, style) in zip(axes[::-1], panels[::-1], strict=False):
        if is_grid:
            drawn = panel.pcolormesh(x[0], y[:, 0], values, rasterized=True, **style)
        else:
            drawn = panel.scatter(x.ravel(), y.ravel(), c=np.ma.ravel(values), s=12, **style)
        panel.figure.colorbar(drawn, ax=panel)
        label_axes(panel, schema.variables[0], schema.variables[1], title)
    if len(axes) == 1 and is_grid:
        axes[0].contour(x[0], y[:, 0], predicted, colors="black", linewidths=0.5)
    return axes if ax is None else ax


def plot_degrees(fit: "Fit", degree: int, ax: Any) -> Any:
    degrees, train, validation = fit.degrees, fit.train_error, fit.validation_error
    ax = new_axes() if ax is None else ax
    ax.plot(degrees, train, "o-", markersize=4, label="training")
    ax.plot(degrees, validation, "o-", markersize=4, label="validation (leave one out)")
    ax.axvline(degree, color="black", linestyle=":", label=f"chosen: {degree}")
    if train.max() > 0:
        ax.set_yscale("log")
        # Overfitting can raise the error by so much that nothing else would show.
        ceiling = 10 * max(train.max(), validation.min())
        if np.isfinite(ceiling) and validation.max() > ceiling:
            ax.set_ylim(0.8 * train[train > 0].min(), ceiling)
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    label_axes(ax, "degree", f"RMS error in {fit._model.schema.target}", "Error by degree")
    return ax


def _is_sorted(values: Array) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())
