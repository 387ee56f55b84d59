"""An axis of dates whose ticks do not overlap. Importing this imports Matplotlib."""

import importlib
from typing import Any

import numpy as np

_dates: Any = importlib.import_module("matplotlib.dates")


class _Locator(_dates.AutoDateLocator):  # type: ignore[misc]
    def __call__(self) -> Any:
        """Steps of a few days start again with each month, which can put two ticks side by side."""
        ticks = np.asarray(super().__call__())
        gaps = np.diff(ticks)
        return ticks[np.append(gaps > 0.6 * np.median(gaps), True)] if len(gaps) else ticks


def shorten_dates(axis: Any) -> None:
    """Ticks name only what changes."""
    axis.set_major_locator(locator := _Locator(minticks=3, maxticks=8))
    axis.set_major_formatter(_dates.ConciseDateFormatter(locator))
