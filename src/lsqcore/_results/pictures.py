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
        sigma_x: Data = None,
        residuals: bool = False,
        absorb: Data = None,
        offset: Data = None,
    ) -> Any:
        """plot(X, y) draws the data with the fit and its 95% band, and returns Matplotlib's axes.

        One variable, numeric or categorical, goes along the axis. A surface, or a curve on a grid,
        gives two images. Anything else gives the observed values against the fitted ones.

        Args:
            *data: `X` and `y`, or `x, y, z` for a surface.
            ax: The axes to draw on: one, or two for `residuals` or an image.
            sigma: Error bars: one size, or one for each point.
            sigma_x: The same along the axis, for one numeric variable.
            residuals: Whether to add a panel of residuals, and return both axes.
            absorb: The labels of absorbed effects, unless they are columns of `X`.
            offset: A family's. The observed values are then drawn against the fitted ones.

        Raises:
            ValueError: For more than 10 fits.

        Examples:
            >>> x, y = [0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1]
            >>> top, bottom = lsq.fit(x, y).plot(x, y, sigma=0.1, residuals=True)
        """
        from lsqcore._results.plotting.curves import plot_fit

        return plot_fit(self, data, ax, sigma, sigma_x, bool(residuals), absorb, offset)

    def plot_residuals(
        self,
        *data: Data,
        ax: Any = None,
        weights: Data = None,
        sigma: Data = None,
        absorb: Data = None,
        offset: Data = None,
    ) -> Any:
        """plot_residuals(X, y) draws them against fitted values, normal quantiles and leverage.

        A fit without `diagnostics` gets the first two panels. `data`, `weights`, `sigma`, `absorb`
        and `offset` are as for that method.

        Args:
            ax: The axes to draw on, one for each panel.

        Returns:
            Matplotlib's axes.

        Examples:
            >>> x, y = [0, 1, 2, 3, 4], [1.1, 2.9, 4.8, 7.1, 9.3]
            >>> len(lsq.fit(x, y).plot_residuals(x, y))
            3
        """
        from lsqcore._results.plotting.residuals import plot_residuals

        return plot_residuals(self, data, ax, weights, sigma, absorb, offset)

    def plot_history(self, *, ax: Any = None) -> Any:
        """Draws an iterative fit's cost at each step, and returns Matplotlib's axes.

        Args:
            ax: The axes to draw on.

        Examples:
            >>> ax = lsq.gradient_descent([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1]).plot_history()
        """
        from lsqcore._results.plotting.progress import plot_history

        return plot_history(self, ax)
