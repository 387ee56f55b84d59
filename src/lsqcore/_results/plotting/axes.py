"""What all the pictures share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._inputs import units
from lsqcore._types import Array

if TYPE_CHECKING:
    from lsqcore._results.predictions import Predictions

#: Users' names stay text: a dollar sign does not start mathematics.
AS_TEXT = {"parse_math": False, "usetex": False}
_MOST_SERIES = 10
_MANY_POINTS = 1000


def new_axes(rows: int = 1, columns: int = 1, **layout: Any) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need Matplotlib: install it, or lsqcore's 'plot' extra") from error
    size = 6.4 * columns**0.65, 4.4 * rows**0.3
    return pyplot.subplots(rows, columns, figsize=size, layout="constrained", **layout)[1]


def given_axes(ax: Any, count: int) -> Any:
    if np.size(ax) != count:
        raise ValueError(f"this plot needs {count} axes in ax, not {np.size(ax)}")
    return np.ravel(ax)


def label_axes(ax: Any, x: str, y: str, title: str = "") -> None:
    ax.set_xlabel(x, **AS_TEXT)
    ax.set_ylabel(y, **AS_TEXT)
    ax.set_title(title, **AS_TEXT)


def with_unit(name: str, unit: units.Unit) -> str:
    is_shown = units.is_physical(unit) or unit == units.DURATION
    return f"{name} ({units.symbol(unit)})" if is_shown else name


def piece_names(fit: Any) -> list[str]:
    """Of the real values that a curve gives for each point, unless it gives only one."""
    return getattr(fit, "_piece_names", [])


def count_series(fit: "Predictions") -> int:
    if (count := int(np.prod(fit.shape)) * (len(piece_names(fit)) or 1)) > _MOST_SERIES:
        raise ValueError(f"{count} fits are too many for one plot; index them first")
    return count


def as_series(fit: Any, values: Any) -> Array:
    """One row for each member and each of a point's values, with NaN for what is masked."""
    values = np.ma.filled(np.ma.asarray(values) + 0.0, np.nan)
    values = fit._by_piece(values) if piece_names(fit) else fit._by_member(values)
    return values.reshape(count_series(fit), -1)


def dots(
    ax: Any,
    x: Array,
    y: Array,
    errors: Array | None = None,
    x_errors: Array | None = None,
    **style: Any,
) -> Any:
    """Returns their colour."""
    many = len(x) > _MANY_POINTS
    style |= {"alpha": 0.6, "rasterized": many}
    colour = ax.plot(x, y, ".", markersize=2 if many else 6, **style)[0].get_color()
    if errors is not None or x_errors is not None:
        style = {"alpha": 0.1 if many else 0.6, "rasterized": many, "zorder": 1.5}
        ax.errorbar(x, y, errors, x_errors, fmt="none", ecolor=colour, elinewidth=0.8, **style)
    return colour


def zero_line(ax: Any) -> None:
    ax.axhline(0, color="black", linewidth=0.8)
