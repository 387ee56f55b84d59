"""A fit's numbers by name, and in the containers that its data came in."""

import importlib
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from lsqcore._inputs import units
from lsqcore._results.hypotheses import Hypotheses
from lsqcore._types import Array, Floats, Number

#: One number for each member. A fit exports those that it has.
_STATISTICS = (
    *("status", "nobs", "rank", "dof", "rss", "rmse", "residual_std", "r2", "r2_adj", "loglik"),
    *("aic", "bic", "chi2", "reduced_chi2", "alpha", "scale", "n_iter", "converged"),
    *("deviance", "null_deviance", "pearson_chi2", "within_r2"),
)


class Exports(Hypotheses):
    @property
    def params(self) -> Mapping[str, Number]:
        """Each coefficient by its name. For many fits, an array of the members'."""
        coef = np.moveaxis(self.coef, -1, 0) if self.shape else self.coef.tolist()
        return MappingProxyType(dict(zip(self._model.names, coef, strict=True)))

    def to_frame(self, level: float = 0.95) -> Any:
        """A row for each coefficient: its term, coef, stderr, tvalue, pvalue, low and high.

        It is a frame of the library that was fitted, or else of pandas. Many fits give a row for
        each member and term, after columns that label the member. A fit without errors leaves
        their columns out.

        Args:
            level: The confidence of the interval from low to high.

        Raises:
            ImportError: If it needs pandas, and that is not installed.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> line.to_frame()[["term", "coef", "stderr"]].round(2)
                    term  coef  stderr
            0  intercept   1.0    0.12
            1          x   2.0    0.06
        """
        import narwhals as nw

        shape, numbers = self.coef.shape, self._by_term(level)
        axes = self._member_axes(taken={"term", *numbers})
        axes["term"] = np.array(self._model.names, object)
        places = np.unravel_index(np.arange(self.coef.size), shape)
        columns = {
            name: _as_column(np.arange(size) if labels is None else labels, at)
            for (name, labels), size, at in zip(axes.items(), shape, places, strict=True)
        }
        columns |= {name: values.flatten() for name, values in numbers.items()}
        library = _imported(self._model.schema.library or "pandas", "to_frame")
        return nw.from_dict(columns, backend=library).to_native()

    def to_xarray(self, level: float = 0.95) -> Any:
        """The columns of `to_frame` and the statistics, on the fitted cube's coordinates.

        Args:
            level: The confidence of the interval from low to high.

        Returns:
            A Dataset, in which the coefficients lie along a last dimension, "term".

        Raises:
            ImportError: If xarray is not installed.

        Examples:
            >>> trends = lsq.fit([0, 1, 2], [[0, 1], [1, 4], [2, 7]]).to_xarray()
            >>> trends.coef.sel(term="x").values.round(9).tolist()
            [1.0, 3.0]
        """
        numbers, statistics = self._by_term(level), self._by_member_name()
        axes = self._member_axes(taken={"term", *numbers, *statistics})
        variables = {name: ((*axes, "term"), values.copy()) for name, values in numbers.items()}
        variables |= {name: (tuple(axes), np.array(values)) for name, values in statistics.items()}
        coords = {name: labels for name, labels in axes.items() if labels is not None}
        dataset = _imported("xarray", "to_xarray").Dataset
        return dataset(variables, coords | {"term": self.names}, {"model": self._model.title})

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The coefficients and statistics as lists, numbers and text.

        Args:
            level: The confidence of the interval from low to high.

        Returns:
            A dict that is valid JSON, with None for what is not finite.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> line.to_dict()["names"]
            ['intercept', 'x']
        """
        schema, details = self._model.schema, self._solution.details
        found: dict[str, Any] = {"model": self._model.title, "target": schema.target}
        found |= {
            name: how
            for name in ("loss", "family", "link", "cov")
            if (how := getattr(details, name))
        }
        if symbols := {
            n: units.symbol(u)
            for n, u in zip(schema.variables, schema.units, strict=False)
            if units.symbol(u)
        }:
            found["units"] = symbols
        if self.shape:
            axes = self._member_axes(taken=set())
            found["members"] = {
                name: None if own is None else [*map(_as_json, own)] for name, own in axes.items()
            }
        numbers = self._by_term(level) | self._by_member_name()
        if details.first_stage_f is not None:
            numbers["first_stage_f"] = details.first_stage_f
        return found | {"names": self.names} | {name: _as_lists(v) for name, v in numbers.items()}

    def _by_term(self, level: float) -> dict[str, Floats]:
        found = {"coef": self.coef}
        if hasattr(self, "stderr"):
            found["stderr"] = self.stderr
            if hasattr(self, "tvalues"):
                found |= {"tvalue": self.tvalues, "pvalue": self.pvalues}
            found["low"], found["high"] = np.moveaxis(self.conf_int(level), -1, 0)
        return found

    def _by_member_name(self) -> dict[str, Array]:
        names = (name for name in _STATISTICS if hasattr(self, name))
        return {name: np.broadcast_to(getattr(self, name), self.shape) for name in names}

    def _member_axes(self, taken: set[str]) -> dict[str, Array | None]:
        """The name of each batch axis, which is not one that is `taken`, and its labels."""
        found: dict[str, Array | None] = {}
        for name, labels in self._labels():
            while name in taken or name in found:
                name += "_"
            found[name] = labels
        return found


def _imported(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {name}: install it, or use to_dict") from error


def _as_column(labels: Array, places: Array) -> Any:
    if labels.dtype.kind == "M" and np.datetime_data(labels.dtype)[0] not in ("ms", "us", "ns"):
        labels = labels.astype("datetime64[ms]")
    return labels[places].tolist() if labels.dtype.kind in "OU" else labels[places]


def _as_json(label: Any) -> Any:
    if isinstance(label, tuple):
        return [*map(_as_json, label)]
    if isinstance(label, np.generic) and label.dtype.kind not in "mM":
        label = label.item()
    is_plain = isinstance(label, str | int) or (isinstance(label, float) and np.isfinite(label))
    return label if is_plain else str(label)


def _as_lists(values: Array) -> Any:
    return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()
