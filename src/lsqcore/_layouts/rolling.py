"""The windows of several series, and the result of `fit_rolling`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._inputs.tables import Dataset, Options, one_series
from lsqcore._layouts.layout import Layout, Solved, solve_whole
from lsqcore._layouts.own_rows import OwnRows, within_limit
from lsqcore._methods.method import Method
from lsqcore._results.assembly import assemble
from lsqcore._results.effects import with_labels
from lsqcore._results.fit import Fit
from lsqcore._results.sites import Sites
from lsqcore._results.solution import Solution
from lsqcore._storage import read_only, stored
from lsqcore._types import Data, Floats, Missing, Number


class SeriesOfWindows(Layout):
    """The members are laid out like `y`: the rows first, and then the series."""

    def __init__(self, data: Dataset, windows_of: Callable[[Table], Layout]) -> None:
        if data.table.n_targets == 0:
            raise ValueError("y has no series to fit")
        self.data, self.windows_of = data, windows_of

    def solve(self, method: Method) -> Solved:
        batch, parts = self.data.batch, []
        for series, place in enumerate(np.ndindex(batch)):
            own = method.of_series(series)
            model, found = solve_whole(self.windows_of(one_series(self.data, series)), own)
            parts.append(((slice(None), *place), found))
        shape = (self.data.table.n_rows, *batch)
        if not method.is_plain:
            return model, assemble(parts, shape, 1)
        coef = np.stack([found.coef for _, found in parts], 1).reshape(*shape, len(model.names))
        return model, Solution.deferred(read_only(coef), lambda _: assemble(parts, shape, 1))


class WholePoints(Layout):
    """Of windows on the real and imaginary rows of complex points, those that end with a point."""

    def __init__(self, windows: Layout) -> None:
        self.windows = windows

    def solve(self, method: Method) -> Solved:
        model, found = self.windows.solve(method)
        return model, found.adding(weights=None).take(slice(1, None, 2))


@stored("rolling fits")
class RollingFits(Fit):
    """A fit for each row, on the rows of its window."""

    def fitted(self, X: Data, *, absorb: Data = None, offset: Data = None) -> Any:
        """Each row's value from its own window.

        Args:
            X: A row for each member, such as the `X` that was fitted.
            absorb: Those rows' labels, for absorbed effects.
            offset: Those rows' offsets, for a family.

        Returns:
            Values laid out like the fitted `y`, with NaN where a window was not fitted.

        Raises:
            ValueError: If `X` has another number of rows.

        Examples:
            >>> from lsqcore import fit_rolling
            >>> fit_rolling([0, 1, 2], [0, 1, 4], 2).fitted([0, 1, 2]).round(9).tolist()
            [nan, 1.0, 4.0]
        """
        points, n = self._model.read(with_labels(self._model, [X], absorb)), self.shape[0]
        if points.shape != (n,):
            raise ValueError(f"X must have a row for each of the {n} windows, not {points.shape}")
        edges = np.arange(n + 1)

        def of_series(place: tuple[int, ...]) -> Floats:
            own = self._solution.take((slice(None), *place)) if place else self._solution
            return OwnRows(self._model, own, points, edges[:-1], None, edges).values()

        values = np.array([*map(of_series, np.ndindex(self.shape[1:]))])
        values = points.arrange(values.reshape(*self.shape[1:], n))
        return self._through_link(values, 1, offset, 0)

    def residuals(self, *data: Data, absorb: Data = None, offset: Data = None) -> Any:
        """residuals(X, y) is y - fitted(X)."""
        self._check_offset(offset)
        observed, fitted = self._compare(data, partial(self.fitted, absorb=absorb, offset=offset))
        return observed - fitted

    def score(
        self,
        *data: Data,
        weights: Data = None,
        sigma: Data = None,
        missing: Missing = "raise",
        absorb: Data = None,
        offset: Data = None,
    ) -> Number:
        """score(X, y) is the R² of `fitted(X)`, over the windows that were fitted.

        `data` is `X, y`. `weights`, `sigma`, `missing`, `absorb` and `offset` are as ever.

        Examples:
            >>> from lsqcore import fit_rolling
            >>> x, y = [0, 1, 2, 3, 4], [0, 1, 2, 3, 5]
            >>> round(fit_rolling(x, y, 2)[:-1].score(x[1:], y[1:]), 3)  # one step ahead
            0.786
        """
        self._check_offset(offset)
        observed, fitted = self._compare(data, partial(self.fitted, absorb=absorb, offset=offset))
        pair = observed, np.ma.masked_where(np.isnan(self.coef).all(axis=-1), fitted)
        options, series = Options(weights, sigma, missing), self.shape[1:]
        rows = self._scored_rows(data, pair, options, series, 0, np.array(True))
        is_centred = np.broadcast_to(self._explains_mean, self.shape).any(axis=0)
        return read_only(self._r2(*rows, is_centred))

    def _compare(self, data: Sequence[Data], predict: Any = None) -> tuple[Any, Any]:
        is_own = getattr(predict, "func", None) == self.fitted
        if not is_own and self._split(data)[1].values.shape == self.shape:
            raise TypeError("each window has its own rows: use fitted(X), or one member, fits[i]")
        return super()._compare(data, predict)

    def __getitem__(self, index: Any) -> Any:
        chosen, first = super().__getitem__(index), index[0] if isinstance(index, tuple) else index
        keeps_rows = first is Ellipsis or isinstance(first, slice) or np.ndim(first)
        return chosen if chosen.shape and keeps_rows else Fit._of(chosen._model, chosen._solution)

    def _why_no_influence(self) -> str:
        return "a row lies in many windows, so ask one for its diagnostics: fits[i]"

    def _sites(self, X: Sequence[Data]) -> Sites:
        return within_limit(super()._sites(X), "Call fitted(X) to give each row its own window")
