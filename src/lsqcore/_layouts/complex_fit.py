"""The result of a linear fit to complex data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._inputs.pairing import observed
from lsqcore._inputs.parts import as_complex, is_complex, parts_of
from lsqcore._inputs.tables import Options
from lsqcore._layouts.groups import GroupFits
from lsqcore._layouts.rolling import RollingFits
from lsqcore._results.fit import Fit
from lsqcore._results.statistics import statistic
from lsqcore._storage import read_only, stored
from lsqcore._types import Array, Data, Floats, Missing, Number


def _paired(parts: Array, axis: int = -1) -> Any:
    return as_complex(*(np.take(parts, range(j, parts.shape[axis], 2), axis) for j in range(2)))


def _of_parts(name: str) -> Any:
    return property(lambda self: getattr(self.parts, name), doc="That of `parts`.")


@stored("complex fit")
@dataclass(frozen=True, eq=False, repr=False)
class ComplexFit(Fit):
    """A fit with complex coefficients. Counts such as `nobs` and `dof` are of real numbers.

    Examples:
        >>> lsq.fit([0, 1j, 2], [1, 0, 1 + 2j]).coef.round(9).imag.tolist()[1]
        1.0
    """

    _model: Any

    @cached_property
    def parts(self) -> Fit:
        """The same fit with two real coefficients for each complex one, such as "x0.imag"."""
        return Fit._of(self._model, self._solution)

    summary, _repr_html_, test = _of_parts("summary"), _of_parts("_repr_html_"), _of_parts("test")
    to_frame, to_dict = _of_parts("to_frame"), _of_parts("to_dict")
    to_xarray, cond = _of_parts("to_xarray"), _of_parts("cond")

    @property
    def names(self) -> list[str]:
        """The name of each coefficient."""
        return list(self._model.terms.base.names)

    @statistic
    def coef(self) -> Array:
        """Every coefficient in the user's units, constant first."""
        return _paired(self.parts.coef)

    @property
    def params(self) -> Mapping[str, Number]:
        """Each coefficient by its name. For many fits, an array of the members'."""
        return MappingProxyType(dict(zip(self.names, np.moveaxis(self.coef, -1, 0), strict=True)))

    @statistic
    def intercept(self) -> Number:
        """The constant term, or 0 without one."""
        return self.coef[..., 0] if self._model.explains_mean else np.zeros(self.shape, complex)

    @statistic
    def stderr(self) -> Floats:
        """The root of the mean squared distance of each coefficient from the truth."""
        return np.abs(_paired(self.parts.stderr))

    @statistic
    def corr(self) -> Array:
        """`cov`, scaled to a diagonal of ones."""
        shares = self.parts.stderr / self.stderr.repeat(2, axis=-1)
        rows = _paired(shares[..., :, None] * self.parts.corr * shares[..., None, :], -2)
        return rows[..., ::2] - 1j * rows[..., 1::2]

    @statistic
    def cov(self) -> Array:
        """The Hermitian covariance matrix of `coef`."""
        return self.stderr[..., :, None] * self.corr * self.stderr[..., None, :]

    @statistic
    def tvalues(self) -> Array:
        """coef / stderr"""
        return self.coef / self.stderr

    @statistic
    def pvalues(self) -> Floats:
        """Of the hypothesis that both parts of a coefficient are zero."""
        t = _paired(self.parts.tvalues)
        likeness = np.diagonal(self.parts.corr, 1, -2, -1)[..., ::2]
        squares = (np.abs(t) ** 2 - 2 * likeness * t.real * t.imag) / (1 - likeness**2)
        return np.moveaxis(self._tail(np.moveaxis(squares, -1, 0), 2), 0, -1)

    def conf_int(self, level: float = 0.95) -> Array:
        """A row (low, high) for each coefficient, whose real and imaginary parts bound its own."""
        return _paired(self.parts.conf_int(level), -2)

    @property
    def weights(self) -> Array:
        """Each point's robust weights, with a part for each of its parts."""
        axis = self._solution.axis if self._solution.details.row_weights is None else 0
        return read_only(_paired(self.parts.weights, axis if self.shape else -1))

    @property
    def groups(self) -> Any:
        """The labels of `fit_groups`, in the members' order."""
        return self._on_rows.groups

    @cached_property
    def _on_rows(self) -> Any:
        """The same call's result for the real rows."""
        kind = Fit if self._solution.details.groups is None else GroupFits
        return kind._of(self._model.real, self._solution)

    def __getitem__(self, index: Any) -> Any:
        real = self._on_rows[index]
        kind = ComplexRollingFits if isinstance(real, RollingFits) else ComplexFit
        return kind._of(super().__getitem__(index)._model, real._solution)

    def predict(self, *X: Data, **options: Any) -> Any:
        """The model's values. The options are those of the same call's real fit."""
        return as_complex(
            *(self._on_rows.predict(own, **options) for own in self._model.terms.at(X))
        )

    __call__ = predict

    def interval(self, *X: Data, **options: Any) -> tuple[Any, Any]:
        """(low, high), whose real and imaginary parts bound those of the values."""
        count, sigmas = len(self._model.schema.arguments), parts_of(options.pop("sigma", None))
        real, imag = (
            self._on_rows.interval(own, *X[count:], sigma=sigma, **options)
            for own, sigma in zip(self._model.terms.at(X[:count]), sigmas, strict=True)
        )
        return as_complex(real[0], imag[0]), as_complex(real[1], imag[1])

    def residuals(self, *data: Data, **options: Any) -> Any:
        """residuals(X, y) is y - predict(X)."""
        y, predicted = self._observed_and_predicted(data, partial(self.predict, **options))
        return y - predicted

    def _observed_and_predicted(self, data: Any, predict: Any) -> tuple[Any, Any]:
        schema, parts = self._model.schema, []
        if len(data) != len(schema.arguments) + 1:
            raise TypeError(
                f"this needs {', '.join(schema.arguments)} and {schema.target_argument}"
            )
        for own in parts_of(data[-1]):
            *X, y, _, _ = observed([*data[:-1], own], Options().noise(), schema)
            parts.append(to_floats(source := read_array(y, "y", schema.target_unit)))
        y = as_complex(parts[0], parts[1] if is_complex(data[-1]) else 0)
        if len(X) == 2 and np.ndim(y) == 2 and np.ndim(X[0]) == np.ndim(X[1]) == 1:  # a grid
            X = [np.asanyarray(X[0]), np.asanyarray(X[1])[:, None]]
        if np.shape(y) != np.shape(predicted := predict(*X)):
            raise ValueError(f"y has shape {np.shape(y)}, and the predictions {predicted.shape}")
        return y if source.mask is None else np.ma.masked_array(y, source.mask.copy()), predicted

    def score(  # type: ignore[override]
        self, *data: Data, weights: Data = None, sigma: Data = None, missing: Missing = "raise"
    ) -> Number:
        """score(X, y) is R² on these points, defined as for `r2`."""
        y, predicted = self._observed_and_predicted(data, self.predict)
        real = [*data[:-1], parts_of(data[-1])[0]]
        rest = Options(weights, sigma, missing), self.shape, self._solution.axis
        pair = np.abs(y - predicted), np.abs(predicted)
        errors, _, roots = self._scored_rows(real, pair, *rest, ~np.isnan(self.coef[..., :1]))
        with np.errstate(all="ignore"):
            shares = (roots / roots.max(axis=-1, keepdims=True)) ** 2
            y, errors = (
                np.where(roots > 0, a, 0) for a in (self._by_member(np.asarray(y)), errors)
            )
            if self._model.explains_mean:
                y = y - np.sum(shares * y, -1, keepdims=True) / np.sum(shares, -1, keepdims=True)
            return read_only(1 - np.sum(shares * errors**2, -1) / np.sum(shares * abs(y) ** 2, -1))

    @property
    def vif(self) -> NoReturn:
        """A complex fit has none."""
        raise AttributeError

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("this needs real data: use predict, interval, residuals or parts")

    plot = plot_residuals = diagnostics = derivative = integral = inverse = derive = _refuse


@stored("complex rolling fits")
class ComplexRollingFits(ComplexFit):
    """A complex fit for each row, on the rows of its window."""

    @cached_property
    def _on_rows(self) -> Any:
        return RollingFits._of(self._model.real, self._solution)

    def fitted(self, X: Data) -> Any:
        """Each row's value from its own window."""
        return as_complex(*map(self._on_rows.fitted, self._model.terms.at([X])))

    def residuals(self, *data: Data) -> Any:  # type: ignore[override]
        """residuals(X, y) is y - fitted(X)."""
        y, fitted = self._observed_and_predicted(data, self.fitted)
        return y - fitted
