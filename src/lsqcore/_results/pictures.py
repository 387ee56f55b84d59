"""A fit's plots. Matplotlib is imported only to draw one."""

from typing import Any

from lsqcore._results.diagnostics import Influence
from lsqcore._types import Data


class Plots(Influence):
    def plot(
        self,
        *data: Data,
        ax: Any = None,
        sigma: Data = None,
        residuals: bool = False,
        offset: Data = None,
    ) -> Any:
        """plot(X, y) draws the data with the fit and its 95% band, and returns Matplotlib's axes.

        One variable, numeric or categorical, goes along the axis. A surface, or a curve on a grid,
        gives two images. Anything else gives the observed values against the fitted ones.

        Args:
            ax: The axes to draw on: one, or two for `residuals` or an image.
            sigma: Error bars: one size, or one for each point.
            residuals: Whether to add a panel of residuals, and return both axes.
            offset: A family's. The observed values are then drawn against the fitted ones.

        Raises:
            ValueError: For more than 10 fits.

        Example:
            >>> top, bottom = fit.plot(x, y, sigma=dy, residuals=True)
        """
        from lsqcore._results.plotting.curves import plot_fit

        return plot_fit(self, data, ax, sigma, bool(residuals), offset)

    def plot_residuals(
        self,
        *data: Data,
        ax: Any = None,
        weights: Data = None,
        sigma: Data = None,
        offset: Data = None,
    ) -> Any:
        """plot_residuals(X, y) draws them against fitted values, normal quantiles and leverage.

        A fit without `diagnostics` gets the first two panels. The arguments are as for that method,
        and `ax` has one for each panel. Returns the axes.
        """
        from lsqcore._results.plotting.residuals import plot_residuals

        return plot_residuals(self, data, ax, weights, sigma, offset)

    def plot_history(self, *, ax: Any = None) -> Any:
        """Draws an iterative fit's cost at each step, and returns Matplotlib's axes."""
        from lsqcore._results.plotting.progress import plot_history

        return plot_history(self, ax)
