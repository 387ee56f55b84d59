"""A fit at points: its values, their intervals, and how they compare with data."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from lsqcore._core.data.table import Weighting
from lsqcore._core.runtime import lapack
from lsqcore._inputs import pairing
from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._inputs.frames import plain_series
from lsqcore._inputs.points import read_noise
from lsqcore._inputs.sources import Source, as_source
from lsqcore._inputs.tables import Options
from lsqcore._inputs.units import in_fit_units
from lsqcore._results.effects import check_has_intervals, with_labels
from lsqcore._results.means import Means
from lsqcore._results.sites import Sites
from lsqcore._results.statistics import row_norms
from lsqcore._storage import read_only
from lsqcore._types import Array, Data, Flags, Floats, Missing, Number, PerFit


def _check_rows_of(offset: Data, X: Sequence[Data]) -> None:
    pairing.check_indexes([*(("X", part) for part in X), ("offset", offset)])


class Predictions(Means):
    @cached_property
    def _shortcut(self) -> Callable[[Data], Any] | None:
        return None if self._solution.details.link else self._model.shortcut(self._solution)

    def predict(self, *X: Data, absorb: Data = None, offset: Data = None) -> Any:
        """The model's values. Calling the fit does the same.

        Args:
            *X: New points, in the form that was fitted: `X`, or `x, y` for a surface.
            absorb: The labels of absorbed effects, unless they are columns of a frame `X`.
            offset: For a family, whose values are means. By default 0.

        Returns:
            An array laid out like the fitted `y`. NaN gives NaN, and masked points masked values.

        Raises:
            ValueError: For other columns than the fit's, infinity, or an unseen category.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> line.predict([4, 5]).round(9).tolist()
            [9.0, 11.0]
        """
        if offset is not None:
            _check_rows_of(offset, X)
        if absorb is not None:
            X = with_labels(self._model, X, absorb)
        elif len(X) == 1 and offset is None and (shortcut := self._shortcut):
            if (values := shortcut(X[0])) is not None:
                return values
            # With several variables, a series is one row, whose labels matter.
            if len(self._model.schema.variables) == 1 and (x := plain_series(X[0])) is not None:
                return self.predict(x)
        return self._predicted(self._sites(X), offset)

    __call__ = predict

    def _sites(self, X: Sequence[Data]) -> Sites:
        return Sites(self._model, self._solution, self._model.read(X))

    def interval(
        self,
        *X: Data,
        kind: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
        weights: Data = None,
        sigma: Data = None,
        absorb: Data = None,
        offset: Data = None,
    ) -> tuple[Any, Any]:
        """The range that the model's values, or new points, are likely to lie in.

        Args:
            *X: Points, as for `predict`.
            kind: "confidence" for the model's values, or "prediction" for new points.
            level: The chance that the range holds them.
            weights: Those of the new points, if the fit's points each had their own.
            sigma: The same.
            absorb: Refused, since absorbed effects have no errors.
            offset: A family's. Its interval is that of its mean.

        Returns:
            (low, high), each like `predict(X)`. They are infinite where the data says nothing.

        Raises:
            AttributeError: If the fit has no errors, like a lasso.
            ValueError: If the new points need weights or sigma, and have none.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> np.round(line.interval(1.5), 2).tolist()
            [3.7, 4.3]
        """
        check_has_intervals(self._model, absorb)
        return self._interval(self._sites, X, kind, level, weights, sigma, offset)

    def _interval(
        self,
        locate: Callable[[Sequence[Data]], Sites],
        X: Sequence[Data],
        kind: str,
        level: float,
        weights: Data,
        sigma: Data,
        offset: Data = None,
    ) -> tuple[Any, Any]:
        schema = self._model.schema
        count = len(schema.arguments)
        if len(X) > count and isinstance(X[count], str):  # interval(X, kind, level)
            X, kind, level = X[:count], X[count], (*X, level)[count + 1]
        if kind not in ("confidence", "prediction"):
            raise ValueError(f"kind must be 'confidence' or 'prediction', not {kind!r}")
        if kind == "confidence" and not (weights is None and sigma is None):
            raise ValueError("weights and sigma apply only to kind='prediction'")
        if kind == "prediction" and self._solution.details.family:
            raise ValueError(
                "a family's new points are not normal about its mean, so it has only "
                "kind='confidence': take their range from the family's own distribution"
            )
        if offset is not None:
            _check_rows_of(offset, X)
        self._root  # noqa: B018
        if kind == "prediction":
            given = [*zip(schema.arguments, X, strict=False), *Options(weights, sigma).noise()]
            weights, sigma = pairing.on_one_grid(given, schema.target_dims * (count > 1))[-2:]
        sites = locate(X)
        points, quantile = sites.points, sites.by_row(self._quantile(level))
        unit, values = sites.by_row(np.asarray(self._unit_noise)[..., None]), sites.values()
        with np.errstate(all="ignore"):
            leverage, blind = sites.leverage(), self._blind
            spread = unit * self._model.widened(self._solution, leverage)
            if kind == "prediction":
                noise, weighting = read_noise(
                    self._new_noise(weights, sigma, "a prediction interval", "the new"),
                    points.shape,
                    schema,
                )
                noise = noise.ravel("F" if points.transposed else "C")
                if noise.size == spread.size:  # a stack's members may have their own points
                    noise = noise.reshape(spread.shape)
                if weighting != Weighting.SIGMAS:
                    root_scale = sites.by_row(np.asarray(self._solution.root_scale)[..., None])
                    noise = unit / (np.sqrt(noise) * root_scale)
                spread = np.hypot(spread, noise)
            half = quantile * spread
            if blind is not None:
                # A bound can leave a point no leverage at all, for rounding to stay below.
                least = sites.by_row(1e-4 / np.sqrt(self._solution.weight_sum)[..., None])
                half = np.where(sites.with_root(blind).leverage() > leverage + least, np.inf, half)
            low, high = values - half, values + half
            return self._as_means(sites, low, offset), self._as_means(sites, high, offset)

    @cached_property
    def _blind(self) -> Floats | None:
        """As `Solution.blind`, with the directions in which a sandwich has seen no residual.

        A row that alone determines a term has none, whatever its noise.
        """
        found, details = self._solution, self._solution.details
        has_few_clusters = details.n_clusters is not None and np.min(details.n_clusters) <= np.max(
            self.rank
        )
        if found.classic_root is None or has_few_clusters:
            return found.blind
        classic, root = np.nan_to_num(found.classic_root), np.nan_to_num(found.root)
        norms = row_norms(classic)[..., None]
        norms = np.where(norms > 0, norms, 1)
        turns, sizes, _ = lapack.svd(lapack.pinv(classic / norms) @ (root / norms), False)
        if not (is_unseen := sizes < 1e-8 * sizes[..., :1]).any():
            return found.blind
        unseen = 1e5 * classic @ (turns * is_unseen[..., None, :])
        return (
            unseen
            if found.blind is None
            else np.concatenate(
                [np.broadcast_to(found.blind, (*unseen.shape[:-1], found.blind.shape[-1])), unseen],
                -1,
            )
        )

    def _new_noise(self, weights: Data, sigma: Data, purpose: str, which: str = "these") -> Options:
        found = self._solution
        if weights is None and sigma is None and found.weighting != Weighting.UNWEIGHTED:
            name = "sigma" if self._knows_sigma else "weights"
            if found.common_noise is None:
                raise ValueError(
                    f"this fit's points each had their own {name}, so {purpose} needs {name}= "
                    f"for {which} points"
                )
            return Options(**{name: in_fit_units(found.common_noise)})  # type: ignore[arg-type]
        if weights is not None and self._knows_sigma:
            raise ValueError("this fit used sigma, so the new points need sigma=, not weights=")
        return Options(weights, sigma)

    def _split(self, data: Sequence[Data]) -> tuple[Sequence[Data], Source]:
        """The arguments of `predict`, and the observed values."""
        schema = self._model.schema
        names = (*schema.arguments, schema.target_argument)
        if len(data) != len(names):
            raise TypeError(f"this needs {', '.join(names[:-1])} and {names[-1]}")
        if type(data[-1]) is np.ndarray and len(data) == 2:
            return data[:1], as_source(data[1], names[1], schema.target_unit)
        *X, y, _, _ = pairing.observed(data, Options().noise(), schema)
        return X, read_array(y, names[-1], schema.target_unit)

    def _compare(
        self, data: Sequence[Data], predict: Callable[..., Any] | None = None
    ) -> tuple[Any, Any]:
        """The observed and the predicted values, in the same shape."""
        X, source = self._split(data)
        if predict is None:
            self._check_offset(None)
        observed, predicted = to_floats(source), (predict or self.predict)(*X)
        if source.mask is None and observed.shape == predicted.shape:
            return observed, predicted
        name = self._model.schema.target_argument
        is_path = self.shape and self._solution.details.alpha is not None
        if is_path and observed.shape == predicted.shape[1:]:
            source = source.apply(lambda a: np.broadcast_to(a, predicted.shape))
            observed = to_floats(source)
        if observed.shape != np.shape(predicted):
            raise ValueError(
                f"{name} has shape {observed.shape}, and the predictions {np.shape(predicted)}"
            )
        if source.mask is not None:
            return np.ma.masked_array(observed, source.mask.copy()), predicted
        return observed, predicted

    def _predictor(self, offset: Data, **labels: Data) -> Callable[..., Any]:
        """`predict`, for comparing with observed values."""
        self._check_offset(offset)
        return partial(self.predict, offset=offset, **labels)

    def residuals(self, *data: Data, absorb: Data = None, offset: Data = None) -> Any:
        """residuals(X, y) is y - predict(X).

        Args:
            *data: `X` and `y`, or `x, y, z` for a surface.
            absorb: As for `predict`.
            offset: The same.

        Raises:
            ValueError: If `y` has another shape than the predictions.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> line.residuals([0, 1], [1.1, 2.9]).round(9).tolist()
            [0.1, -0.1]
        """
        observed, predicted = self._compare(data, self._predictor(offset, absorb=absorb))
        if type(observed) is type(predicted) is np.ndarray:
            return np.subtract(observed, predicted, predicted)
        return observed - predicted

    def score(
        self,
        *data: Data,
        weights: Data = None,
        sigma: Data = None,
        missing: Missing = "raise",
        absorb: Data = None,
        offset: Data = None,
    ) -> Number:
        """score(X, y) is R² on these points, defined as for `r2`.

        Args:
            *data: `X` and `y`, or `x, y, z` for a surface.
            weights: These points' own.
            sigma: The same.
            missing: Whether NaN should "raise" an error or "drop" its row.
            absorb: As for `predict`.
            offset: The same.

        Raises:
            ValueError: For a value that is missing or infinite, or no usable rows.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> round(line.score([4, 5, 6], [9, 12, 13]), 3)
            0.885
        """
        pair = self._compare(data, self._predictor(offset, absorb=absorb))
        is_plain = weights is None and sigma is None and missing in ("raise", "drop")
        if is_plain and not self.shape and np.isfinite(r2 := self._plain_r2(*pair)):
            return r2
        options, is_fitted = Options(weights, sigma, missing), ~np.isnan(self.coef[..., :1])
        rows = self._scored_rows(data, pair, options, self.shape, self._solution.axis, is_fitted)
        return read_only(self._r2(*rows, self._explains_mean))

    def _scored_rows(
        self,
        data: Sequence[Data],
        pair: tuple[Any, Any],
        options: Options,
        batch: tuple[int, ...],
        axis: int,
        is_fitted: Flags,
    ) -> tuple[Floats, Floats, Floats]:
        """The observed and predicted values as (batch..., rows), and the roots of their weights."""
        schema, missing = self._model.schema, options.missing
        options = options.with_noise(*pairing.observed(data, options.noise(), schema)[-2:])
        left_out = np.ma.getmaskarray(pair[0]) | np.ma.getmaskarray(pair[1])
        extra = left_out.ndim - len(batch)
        samples = range(axis, axis + extra)
        shape = left_out.shape[axis : axis + extra]
        observed, predicted, left_out = (
            np.moveaxis(np.ma.getdata(a), samples, range(-extra, 0)).reshape(*batch, -1)
            for a in (*pair, left_out)
        )
        noise, weighting = read_noise(options, shape, schema)
        roots = (1 / noise if weighting == Weighting.SIGMAS else np.sqrt(noise)).ravel()
        left_out = left_out | ~(roots > 0)
        gaps = np.isnan(observed) | (np.isnan(predicted) & is_fitted)
        bad = (np.isinf(observed) | (gaps & (missing == "raise"))) & ~left_out
        if bad.any():
            row = np.argwhere(bad)[0, -1]
            raise ValueError(f"row {row} is infinite or missing (which missing='drop' leaves out)")
        return observed, predicted, np.where(left_out | gaps, 0, roots)

    def _plain_r2(self, observed: Any, predicted: Any) -> float:
        """NaN if there are masks, gaps or anything else for `score` to look into."""
        if not (type(observed) is type(predicted) is np.ndarray and observed.size):
            return np.nan
        with np.errstate(all="ignore"):
            room = (observed - predicted).ravel()
            error = row_norms(room)
            room[:] = observed.ravel()
            for _ in range(2 * self._explains_mean):
                room -= room.sum() / room.size
            total = row_norms(room)
            return float(1 - (error / total) ** 2) if total < np.inf else np.nan

    def _r2(self, observed: Floats, predicted: Floats, roots: Floats, is_centred: PerFit) -> PerFit:
        used = roots > 0
        if not self.shape and not used.any():
            raise ValueError("no usable rows: all are masked, missing or of zero weight")
        with np.errstate(all="ignore"):
            roots = roots / row_norms(roots)[..., None]
            observed = np.where(used, observed, 0)
            error = row_norms(np.where(used, observed - predicted, 0) * roots)
            shares = roots**2 * np.asarray(is_centred)[..., None]
            for _ in range(2):  # the second takes off the first's error
                observed = observed - np.sum(observed * shares, axis=-1, keepdims=True)
            total = row_norms(observed * roots)
            return np.where(total > 0, 1 - (error / total) ** 2, np.nan)

    def _by_member(self, values: Array) -> Array:
        """From the layout of `y` to (batch..., points)."""
        axis, extra = self._solution.axis, np.ndim(values) - len(self.shape)
        moved = (
            np.moveaxis(values, range(axis, axis + extra), range(-extra, 0))
            if self.shape
            else values
        )
        return np.reshape(moved, (*self.shape, -1))

    def _points_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The part of `y`'s shape that is the points'."""
        axis = self._solution.axis if self.shape else 0
        return shape[axis : axis + len(shape) - len(self.shape)]

    def _like_y(self, rows: Array, shape: tuple[int, ...]) -> Array:
        """The inverse of `_by_member`, for points of this shape."""
        axis = self._solution.axis if self.shape else 0
        return np.moveaxis(
            rows.reshape(self.shape + shape), range(-len(shape), 0), range(axis, axis + len(shape))
        )

    def _roots_of(self, options: Options, data: Sequence[Data], shape: tuple[int, ...]) -> Floats:
        """The roots of the weights of a `y` of this shape, as (points,) or (batch..., points)."""
        schema = self._model.schema
        options = options.with_noise(*pairing.observed(data, options.noise(), schema)[-2:])
        given = options.weights if options.sigma is None else options.sigma
        is_each = bool(self.shape) and np.ndim(given) == len(shape)
        own = shape if is_each else self._points_shape(shape)
        noise, weighting = read_noise(options._replace(missing="drop"), own, schema)
        roots = 1 / noise if weighting == Weighting.SIGMAS else np.sqrt(noise)
        return self._by_member(roots) if is_each else roots.ravel()

    def _labels(self) -> list[tuple[str, Array | None]]:
        schema, details, shape = self._model.schema, self._solution.details, self.shape
        if len(shape) == 1 and details.groups is not None:
            return [("group", np.asarray(details.groups))]
        names = schema.target_dims or ["series"] * len(schema.series_labels)
        axes = list(zip(names, schema.series_labels, strict=True))
        if 0 < len(axes) <= len(shape) + 1:  # a path's axis may come first
            del axes[self._solution.axis - (len(shape) + 1 - len(axes))]
        extra = shape[: max(len(shape) - len(axes), 0)]
        axes = [
            *((f"member_{i}" if len(extra) > 1 else "member", None) for i in range(len(extra))),
            *axes,
        ]
        return axes
