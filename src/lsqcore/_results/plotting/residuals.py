"""The panels that show whether a model's assumptions hold."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._inputs.tables import Options
from lsqcore._results.plotting.axes import (
    as_series,
    count_series,
    dots,
    given_axes,
    label_axes,
    new_axes,
    zero_line,
)
from lsqcore._types import Data

if TYPE_CHECKING:
    from lsqcore._results.diagnostics import Influence

_COOKS_DISTANCES = 0.5, 1.0


def plot_residuals(
    fit: "Influence",
    data: tuple[Data, ...],
    ax: Any,
    weights: Data,
    sigma: Data,
    absorb: Data,
    offset: Data,
) -> Any:
    from scipy import special

    count_series(fit)
    pair = fit._compare(data, fit._predictor(offset, absorb=absorb))
    observed, fitted = (as_series(fit, values) for values in pair)
    if has_leverage := not fit._why_no_influence():
        found = fit.diagnostics(*data, weights=weights, sigma=sigma, absorb=absorb, offset=offset)
        leverage, residuals = as_series(fit, found.leverage), as_series(fit, found.studentized)
        name = "studentized residual"
    else:
        residuals, name = observed - fitted, "residual"
        if weights is not None or sigma is not None:
            roots = fit._roots_of(Options(weights, sigma), data, np.shape(pair[1]))
            roots = np.where(roots > 0, roots, np.nan).reshape(-1, residuals.shape[1])
            residuals, name = residuals * roots, "weighted residual"
    axes = new_axes(1, 2 + has_leverage) if ax is None else given_axes(ax, 2 + has_leverage)
    for member, own in enumerate(residuals):
        colour = dots(axes[0], fitted[member], own)
        ranked = np.sort(own[np.isfinite(own)])
        if len(ranked):
            normal = special.ndtri((np.arange(len(ranked)) + 0.625) / (len(ranked) + 0.25))
            dots(axes[1], normal, ranked, color=colour)
            low, high = np.percentile(ranked, [25, 75])
            slope = (high - low) / 2 / special.ndtri(0.75)
            axes[1].axline((0, (low + high) / 2), slope=slope, color="black", linewidth=0.8)
        if has_leverage:
            dots(axes[2], leverage[member], own, color=colour)
    zero_line(axes[0])
    label_axes(axes[0], f"fitted {fit._model.schema.target}", name, "Residuals")
    label_axes(axes[1], "normal quantile", name, "Q-Q")
    if has_leverage:
        zero_line(axes[2])
        _draw_cooks_distances(
            axes[2], float(np.max(fit.rank)), None if fit._knows_noise else float(np.max(fit.dof))
        )
        label_axes(axes[2], "leverage", name, "Leverage")
    return axes


def _draw_cooks_distances(ax: Any, rank: float, dof: float | None) -> None:
    """Those that pass through the picture."""
    right, (bottom, top) = ax.get_xlim()[1], ax.get_ylim()
    leverage = np.linspace(0, min(right, 1), 200)[1:]
    for distance, style in zip(_COOKS_DISTANCES, (":", "--"), strict=True):
        squares = distance * rank * (1 - leverage) / leverage
        if dof is not None:  # the residuals are externally studentized
            squares *= (dof - 1) / np.where(squares < dof, dof - squares, np.nan)
        edge = np.sqrt(squares)
        if edge[-1] < max(top, -bottom):
            ax.plot(leverage, edge, style, color="C3", label=f"Cook's distance {distance:g}")
            ax.plot(leverage, -edge, style, color="C3")
            ax.legend(loc="best" if len(ax.lines[0].get_xdata()) < 100_000 else "lower right")
    ax.set(xlim=(0, right), ylim=(bottom, top))
