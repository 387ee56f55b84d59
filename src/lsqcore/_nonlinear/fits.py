"""The result for curves that each had their own x, or that have several values for each point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from lsqcore._inputs.columns import read_array
from lsqcore._inputs.containers import bare
from lsqcore._inputs.parts import as_complex
from lsqcore._inputs.points import Points
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import Options
from lsqcore._nonlinear.outputs import Outputs
from lsqcore._nonlinear.predictors import as_rows
from lsqcore._nonlinear.reading import noise_for_parts, parts_of, shape_of
from lsqcore._results.fit import Fit
from lsqcore._results.sites import Sites
from lsqcore._storage import read_only, stored
from lsqcore._types import Array, Data, Floats, Missing, Number


class _Stacked(Sites):
    """Results are (values, batch..., points) until they are arranged."""

    def __init__(self, sites: Sites, outputs: Outputs) -> None:
        super().__init__(sites.model, sites.solution, sites.points)
        self.sites, self.outputs = sites, outputs

    def unstacked(self, rows: Floats) -> Floats:
        return np.moveaxis(rows.reshape(*rows.shape[:-1], self.outputs.size, -1), -2, 0)

    def values(self) -> Floats:
        return self.unstacked(self.sites.values())

    def leverage(self) -> Floats:
        return self.unstacked(self.sites.leverage())

    def arrange(self, rows: Floats) -> Any:
        return _joined(self.outputs, list(map(self.sites.arrange, rows)), len(self.points.shape))


def _joined(outputs: Outputs, parts: list[Any], point_dims: int) -> Any:
    """From the layout of a plain `y` for each real value, to that of this model's."""
    if outputs.is_complex:
        half = len(parts) // 2
        parts = [as_complex(*pair) for pair in zip(parts[:half], parts[half:], strict=True)]
    if outputs.count is None:
        return parts[0]
    stack = np.ma.stack if np.ma.isMaskedArray(parts[0]) else np.stack
    return stack(parts, axis=point_dims if outputs.place == 1 else outputs.place)


class _OwnPoints(Sites):
    """Each curve at its own points."""

    def __init__(self, fit: Fit, x: Source) -> None:
        self.x = x.apply(lambda a: np.moveaxis(a, fit._solution.axis, -1))
        n = self.x.values.shape[-1]
        super().__init__(fit._model, fit._solution, Points([Source(np.zeros(n))], (n,)))

    def each(self, evaluate: Callable[..., Floats]) -> Floats:
        shape = self.solution.shape
        rows = [
            evaluate(self.solution.take(i), self.model.read([self.x.apply(lambda a, i=i: a[i])]))
            for i in np.ndindex(shape)
        ]
        return np.reshape(rows, (*shape, -1))

    def values(self) -> Floats:
        return self.each(self.model.values)

    def leverage(self) -> Floats:
        return self.each(self.model.leverage)


@stored("own x fit")
@dataclass(frozen=True, eq=False, repr=False)
class OwnPointsFit(Fit):
    """An `x` that is laid out like the fitted `y` gives each curve its own points."""

    def _sites(self, X: Sequence[Data]) -> Sites:
        shape, axis = shape_of(X[0]) if len(X) == 1 else (), self._solution.axis
        if len(shape) < 2 or shape[:axis] + shape[axis + 1 :] != self.shape:
            return super()._sites(X)
        return _OwnPoints(self, read_array(X[0], "x", self._model.schema.unit_of(0)))


@stored("stacked fit")
@dataclass(frozen=True, eq=False, repr=False)
class StackedFit(Fit):
    """Of a model with complex values, or with several for each point."""

    @property
    def _outputs(self) -> Outputs:
        return self._model.outputs  # type: ignore[attr-defined]

    def _sites(self, X: Sequence[Data]) -> Sites:
        has_own_x = self._model.own_x  # type: ignore[attr-defined]
        sites = (
            OwnPointsFit._of(self._model, self._solution)._sites(X)
            if has_own_x
            else super()._sites(X)
        )
        return _Stacked(sites, self._outputs)

    @property
    def weights(self) -> Floats:
        """Each value's robust weight, laid out like `y`. A complex one has a part for each part."""
        if (weights := self._solution.details.weights) is None:
            raise AttributeError
        n = weights.shape[-1] // self._outputs.size
        points = Points([Source(np.zeros(n))], (n,))
        sites = _Stacked(Sites(self._model, self._solution, points), self._outputs)
        return read_only(sites.arrange(sites.unstacked(weights)))

    def _compare(self, data: Sequence[Data], predict: Any = None) -> tuple[Any, Any]:
        if not self._outputs.is_complex or len(data) != 2:
            return super()._compare(data, predict)
        Options().check_indexes(("x", data[0]), ("y", data[1]))
        observed, predicted = np.asanyarray(bare(data[1], "y")), self.predict(data[0])
        if observed.shape != np.shape(predicted):
            raise ValueError(
                f"y has shape {observed.shape}, and the predictions {np.shape(predicted)}"
            )
        return observed, predicted

    def score(  # type: ignore[override]
        self, *data: Data, weights: Data = None, sigma: Data = None, missing: Missing = "raise"
    ) -> Number:
        """score(x, y) is R² on these points, with each value measured about its own mean."""
        pair, outputs, options = (
            self._compare(data),
            self._outputs,
            Options(weights, sigma, missing),
        )
        shape, axis = np.shape(pair[0]), self._axis
        if outputs.is_complex:
            pair, options = (parts_of(pair[0]), parts_of(pair[1])), noise_for_parts(options, shape)
        roots: Any = np.ones(1)
        if noise := options.read(self._model.schema.target_unit)[0]:
            given = as_rows(noise.apply(np.ravel), slice(None)).reshape(noise.values.shape)
            roots = np.sqrt(given) if sigma is None else 1 / given
        roots = roots.reshape(-1, *[1] * (pair[0].ndim - axis - 1)) if roots.ndim == 1 else roots
        observed, predicted = np.array([np.ma.filled(a, np.nan) for a in pair], float)
        is_gap = np.isnan(observed * roots)
        if missing == "raise" and (np.isnan(np.ma.filled(pair[0], 0)) & (roots > 0)).any():
            raise ValueError("y has a missing value (which missing='drop' leaves out)")
        shares = np.where(is_gap, 0, roots**2)
        observed, predicted = np.where(shares > 0, [observed, predicted], 0)
        mean = np.sum(shares * observed, axis, keepdims=True) / np.sum(shares, axis, keepdims=True)
        own = [axis, *[-1] * outputs.is_complex]
        own += [outputs.place % len(shape)] if outputs.count else []
        error, total = (np.sum(shares * (observed - a) ** 2, tuple(own)) for a in (predicted, mean))
        return read_only(1 - error / total)

    def derivative(self, x: Data, order: int = 1) -> tuple[Any, Any]:
        """That of each value, laid out like `predict(x)`. Complex errors have one for each part."""
        return self._for_each_piece(lambda piece: piece.derivative(x, order))

    def integral(self, a: Data, b: Data) -> tuple[Any, Any]:
        """That of each value. Complex errors have one for each part."""
        return self._for_each_piece(lambda piece: piece.integral(a, b))

    def _for_each_piece(self, estimate: Callable[[Fit], tuple[Any, Any]]) -> tuple[Any, Any]:
        curve: Any = self._model
        pieces = (
            Fit._of(curve.changed(piece=j), self._solution) for j in range(self._outputs.size)
        )
        values, errors = map(list, zip(*map(estimate, pieces), strict=True))
        dims = np.ndim(values[0]) - len(self.shape)
        return _joined(self._outputs, values, dims), _joined(self._outputs, errors, dims)

    def inverse(self, *arguments: Any, **options: Any) -> NoReturn:
        """Several values have none."""
        raise TypeError("inverse needs one real value for each point: no x would match them all")

    def _why_no_influence(self) -> str:
        return "a point has several values, which could only be left out together"

    @property
    def _piece_names(self) -> list[str]:
        count, parts = self._outputs.count, ["real", "imaginary"] * self._outputs.is_complex
        names = [f"value {j}" for j in range(count or 0)] or [""]
        return [f"{name} {part}".strip() for part in parts or [""] for name in names]

    def _by_piece(self, values: Array) -> Floats:
        """From the layout of `y` to (values, batch..., points). Real ones serve both parts."""
        outputs, parts = self._outputs, [values]
        if outputs.is_complex:
            parts = [values.real, values.imag if np.iscomplexobj(values) else values]
        if outputs.count:
            parts = [own for part in parts for own in np.moveaxis(part, outputs.place, 0)]
        return np.array(list(map(self._by_member, parts)))

    def _roots_of(self, options: Options, data: Sequence[Data], shape: tuple[int, ...]) -> Floats:
        label, given = options.noise()[options.sigma is not None]
        noise = np.ma.filled(np.ma.asarray(bare(given, label)) + 0.0, np.nan)
        noise = (
            noise.reshape(-1, *[1] * (len(shape) - self._axis - 1)) if noise.ndim == 1 else noise
        )
        noise = self._by_piece(np.broadcast_to(noise, shape))
        return np.sqrt(noise) if options.sigma is None else 1 / noise

    @property
    def _axis(self) -> int:
        """That of the samples in `y`."""
        return self._solution.axis + (self._outputs.place == 0 and bool(self._outputs.count))
