"""A fit of two variables, and its residuals."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._inputs.columns import to_floats
from lsqcore._inputs.points import Points
from lsqcore._results.plotting.axes import label_axes, new_axes, with_unit
from lsqcore._types import Array

if TYPE_CHECKING:
    from lsqcore._results.predictions import Predictions


def plot_image(fit: "Predictions", points: Points, observed: Any, predicted: Any, ax: Any) -> Any:
    """The surface and its residuals on two axes; given only one, the residuals under contours."""
    axes, schema = np.ravel(new_axes(1, 2) if ax is None else ax), fit._model.schema
    x, y = _coordinates(points)
    residuals = np.ma.masked_invalid(observed - predicted)
    if x.ndim == 2 and not _is_grid(x, y):  # x may run down the rows
        x, y, predicted, residuals = x.T, y.T, predicted.T, residuals.T
    reach = np.percentile(np.abs(residuals.compressed()), 99.5) if residuals.count() else 1
    panels = [
        (predicted, f"fitted {with_unit(schema.target, schema.target_unit)}", {}),
        (residuals, "residuals", {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}),
    ]
    is_grid = _is_grid(x, y)
    names = [with_unit(name, schema.unit_of(j)) for j, name in enumerate(schema.variables)]
    for panel, (values, title, style) in zip(axes[::-1], panels[::-1], strict=False):
        if is_grid:
            drawn = panel.pcolormesh(x[0], y[:, 0], values, rasterized=True, **style)
        else:
            drawn = panel.scatter(x.ravel(), y.ravel(), c=np.ma.ravel(values), s=12, **style)
        panel.figure.colorbar(drawn, ax=panel)
        label_axes(panel, names[0], names[1], title)
        for axis, along in (panel.xaxis, x), (panel.yaxis, y):
            if along.dtype.kind == "M":
                from lsqcore._results.plotting.dates import shorten_dates

                shorten_dates(axis)
    if len(axes) == 1 and is_grid:
        axes[0].contour(x[0], y[:, 0], predicted, colors="black", linewidths=0.5)
    return axes if ax is None else ax


def _coordinates(points: Points) -> list[Array]:
    """The two variables, in the points' shape."""
    own = [s.values if s.values.dtype.kind == "M" else to_floats(s) for s in points.sources]
    columns = list(own[0].T) if len(own) == 1 else own
    order: Any = "F" if points.transposed else "C"
    return [np.ravel(column).reshape(points.shape, order=order) for column in columns]


def _is_grid(x: Array, y: Array) -> bool:
    is_straight = x.ndim == 2 and (x == x[:1]).all() and (y == y[:, :1]).all()
    return bool(is_straight and _is_sorted(x[0]) and _is_sorted(y[:, 0]))


def _is_sorted(values: Array) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())
