"""How a fit was found: its cost at each step, and its error at each degree."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._results.plotting.axes import count_series, label_axes, new_axes

if TYPE_CHECKING:
    from lsqcore._results.predictions import Predictions


def plot_history(fit: "Predictions", ax: Any) -> Any:
    if not hasattr(fit, "history"):
        raise TypeError("this fit has no history to plot: only an iterative fit keeps one")
    costs = np.asarray(fit.history, float)
    costs = costs.reshape(count_series(fit) if fit.shape else 1, costs.shape[-1])
    ax = new_axes() if ax is None else ax
    for series in costs:
        ax.plot(np.arange(1, len(series) + 1), series, marker="." if len(series) < 50 else None)
    known = costs[np.isfinite(costs)]
    if known.size and 0 < known.min() < known.max() / 20:
        ax.set_yscale("log")
    label_axes(ax, "step", "cost", fit._title)
    return ax


def plot_degrees(fit: "Predictions", degree: int, ax: Any) -> Any:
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
