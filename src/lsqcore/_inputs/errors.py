"""The options `noise_cov` and `sigma_x`. Each is read with the table, and cut with its rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from math import prod
from typing import Any, Self

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._inputs import frames
from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._inputs.containers import is_data_array, is_instance
from lsqcore._inputs.factors import may_count, without_rows
from lsqcore._inputs.rows import usable_rows
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.sources import Source, extremes, spread_to
from lsqcore._inputs.sparse import is_sparse
from lsqcore._inputs.units import ANY, Difference, is_physical
from lsqcore._types import Array, Data, Flags, Floats


class KnownErrors(ABC):
    argument: str
    #: Set by a call that can give each series of y its own errors.
    shape_of_y: tuple[int, ...] = ()

    def __init__(self, given: Data) -> None:
        self.given = given
        #: That of the points, if they fill an array. For a stack, `transposed` is None.
        self.shape: tuple[int, ...] = ()
        self.transposed: bool | None = None

    def lay_out(self, shape: tuple[int, ...], transposed: bool | None = None) -> None:
        self.shape, self.transposed = shape, transposed

    @property
    def is_stack(self) -> bool:
        return bool(self.shape) and self.transposed is None

    @abstractmethod
    def named_columns(self) -> list[tuple[str, Data]]:
        """What may have an index, to be checked against that of the data."""

    @abstractmethod
    def read(self, table: Table) -> Table:
        """Reads the errors of a table's rows, and gives it without the rows that lack one."""

    @abstractmethod
    def of_rows(self, rows: slice | Array) -> Self:
        """The same, for a member that has only these rows."""


def _gaps(table: Table, values: Floats, mask: Any, label: str) -> Flags:
    """The rows that lack their value. Raises for NaN on a row that counts, unless it may drop."""
    gaps: Flags = np.isnan(values)
    if not table.drop_nan:
        unasked = gaps & may_count(table) & (True if mask is None else ~mask)
        if unasked.any():
            raise ValueError(
                f"{label} is missing (NaN) at row {unasked.argmax()}. Pass missing='drop' to "
                "leave out such rows"
            )
    return gaps if mask is None else gaps | mask


def _used(table: Table) -> Flags:
    """The rows that some series may use."""
    targets = table.targets if table.n_targets == 1 else ()
    return usable_rows(Table(table.inputs, targets, drop_nan=table.drop_nan))


class NoiseMatrix(KnownErrors):
    """The roots of its diagonal become the table's sigmas, which leaves only the correlations."""

    argument = "noise_cov"
    #: Dense or CSR, with a first axis of blocks if a stack's members each have their own.
    matrix: Any
    #: For each of the table's rows: its block times the matrix's side, plus its row there.
    places: Array
    #: The same side: the roots of the diagonals, in the matrix's own unit.
    roots: Floats

    def named_columns(self) -> list[tuple[str, Data]]:
        given = self.given
        if is_instance(given, "pandas", "DataFrame") and 0 < len(given) == given.shape[1]:
            if set(given.index) == set(given.columns) and not given.index.equals(given.columns):
                raise ValueError("noise_cov must have its rows and its columns in one order")
            return [(self.argument, given.iloc[:, 0])]
        if is_data_array(given) and given.ndim == 2 and given.size:
            return [(self.argument, given[:, 0].drop_vars(given.dims[1], errors="ignore"))]
        return []

    def read(self, table: Table) -> Table:
        n = self.shape[-1] if self.is_stack else table.n_rows
        source = self._read_matrix(n)
        shape = self.shape or (n,)
        if self.is_stack:
            own = np.arange(source.values.size).reshape(source.values.shape)
            self.places = np.broadcast_to(own, shape).ravel()
        else:
            self.places = np.arange(n).reshape(shape).ravel("F" if self.transposed else "C")
        variances = to_floats(source).ravel()
        with np.errstate(invalid="ignore"):
            self.roots = np.sqrt(variances)
        sigma, mask = (self.roots * self._unit(source, table.schema))[self.places], None
        low, high = extremes(variances) if variances.size else (0, 0)
        if source.mask is not None or not 0 < low <= high < np.inf:
            given = variances[self.places]
            mask = source.mask if source.mask is None else source.mask.ravel()[self.places]
            mask = _gaps(table, given, mask, "the diagonal of noise_cov")
            if (bad := ~((given > 0) & (given < np.inf)) & ~mask & _used(table)).any():
                raise ValueError(
                    f"noise_cov must be positive definite, but its diagonal has "
                    f"{given[bad.argmax()]:g} at row {self.places[bad.argmax()] % n}"
                )
        target = table.targets[0].values
        weights = Source(sigma, mask)
        if target.ndim == 3:
            weights = weights.apply(lambda a: a.reshape(target.shape))
        weighted = table.changed(weights=weights, weighting=Weighting.SIGMAS)
        return weighted

    def _read_matrix(self, n: int) -> Source:
        """Sets `matrix`, and gives its diagonal."""
        if is_sparse(self.given):
            if self.given.dtype.kind not in "biuf":
                raise TypeError(f"noise_cov must hold real numbers, not {self.given.dtype}")
            self._check_shape(self.given.shape, n)
            self.matrix = self.given.tocsr()
            if not self.matrix.has_canonical_format:
                self.matrix = self.matrix.copy()
                self.matrix.sum_duplicates()
            return Source(self.matrix.diagonal())
        source = read_array(self.given, "noise_cov", ANY)
        if source.values.dtype.kind in "mM":
            raise TypeError("noise_cov holds times, but must be in the square of y's unit")
        self._check_shape(source.values.shape, n)
        values = source.values
        values = values if source.mask is None else np.where(source.mask, np.nan, values)
        self.matrix = values if values.ndim == 2 else values.reshape(-1, n, n)
        return source.apply(lambda a: a.diagonal(0, -2, -1))

    def _check_shape(self, shape: tuple[int, ...], n: int) -> None:
        members = self.shape[:-1] if self.is_stack else ()
        pairs = zip(shape[-3::-1], members[::-1], strict=False)
        broadcasts = len(shape) <= len(members) + 2 and all(a in (1, b) for a, b in pairs)
        if shape[-2:] == (n, n) and broadcasts:
            return
        each = f", or {(*members, n, n)}" if members else ""
        hint = ". For independent errors, pass their roots as sigma" if len(shape) < 2 else ""
        raise ValueError(
            f"noise_cov must have a row and a column for each point, {(n, n)}{each}, "
            f"not {shape}{hint}"
        )

    def _unit(self, source: Source, schema: Schema) -> float:
        """What takes the roots to the unit of y."""
        if not is_physical(source.unit):
            return 1.0
        given = self.given.data if is_data_array(self.given) else self.given
        root = (1.0 * (given.unit if hasattr(given, "unit") else given.units)) ** 0.5
        return float(read_array(root, "the root of noise_cov", Difference(schema.target_unit))[0])

    def of_rows(self, rows: slice | Array) -> Self:
        own = copy(self)
        own.places = self.places[rows]
        return own


class InputErrors(KnownErrors):
    """Standard deviations for some of the variables of X."""

    argument = "sigma_x"
    #: A value for each row, for the variables that have any error. A row that is left out has 0.
    columns: dict[str, Floats]
    #: The table's inputs before any basis, and which of their rows this member has.
    inputs: tuple[Any, ...]
    rows: slice | Array = slice(None)
    #: Whether they are laid out like y, and so are left to `read_each`.
    is_each = False

    def named_columns(self) -> list[tuple[str, Data]]:
        given = self.given
        if isinstance(given, Mapping):
            return [(f"sigma_x[{name!r}]", part) for name, part in given.items()]
        if type(given) is tuple:
            return [(f"sigma_x[{j}]", part) for j, part in enumerate(given)]
        return [(self.argument, given)]

    def read(self, table: Table) -> Table:
        schema, hidden = table.schema, None
        self.columns, self.inputs = {}, table.inputs
        may_be_each = len(self.shape_of_y) > 1 and len(schema.variables) == 1 and not self.shape
        self.is_each = may_be_each and np.shape(self.given) == self.shape_of_y
        if self.is_each:
            return table
        for name, (part, pick) in self._parts(schema, table.n_rows).items():
            j = schema.variables.index(name)
            label = "sigma_x" if len(schema.variables) == 1 else f"sigma_x of {name}"
            unit = "" if name in schema.levels else schema.unit_of(j)
            source = read_array(part, label, Difference(unit))
            source = self._by_row(source if pick is None else source.apply(pick), j, table, label)
            values = to_floats(source)
            low, high = extremes(values) if len(values) else (0, 0)
            if source.mask is not None or not 0 <= low <= high < np.inf:
                gaps = _gaps(table, values, source.mask, label)
                bad = ~((values >= 0) & (values < np.inf))
                if (wrong := bad & ~gaps & _used(table)).any():
                    row = wrong.argmax()
                    raise ValueError(
                        f"{label} must be finite and not negative, but is {values[row]:g} at "
                        f"row {row}"
                    )
                values = np.where(bad | gaps, 0, values)
                hidden, high = gaps if hidden is None else hidden | gaps, values.max(initial=0)
            if high and name in schema.levels:
                raise ValueError(f"{name} is categorical, so it has no error: its sigma_x is 0")
            if high:
                self.columns[name] = values
        return table if hidden is None else without_rows(table, hidden)

    def read_each(self, table: Table, axis: int) -> Table:
        """Reads a column for each curve, if there is one, once the targets are in their order."""
        if not self.is_each:
            return table
        source = read_array(self.given, "sigma_x", Difference(table.schema.unit_of(0)))
        source = source.apply(lambda a: np.moveaxis(a, axis, 0).reshape(table.n_rows, -1))
        values, target = to_floats(source), table.targets[0]
        hidden = np.isnan(values) & table.drop_nan
        for mask in source.mask, target.mask:
            hidden = hidden if mask is None else hidden | mask
        if not ((values := np.where(hidden, 0, values)).min() >= 0 and values.max() < np.inf):
            raise ValueError("sigma_x must be finite and not negative, or NaN with missing='drop'")
        if values.any():
            self.columns[table.schema.variables[0]] = values
        own = Table(
            table.inputs,
            [target._replace(mask=hidden)],
            table.weights,
            table.weighting,
            table.drop_nan,
        )
        own.schema = table.schema
        return own

    def _parts(self, schema: Schema, n_rows: int) -> dict[str, tuple[Data, Any]]:
        """For each variable, what holds its errors, and how they are picked from that."""
        given, names = self.given, schema.variables
        if (named := _by_name(given, names)) is not None:
            for name in named.keys() - set(names):
                raise ValueError(f"sigma_x names {name!r}, which is not one of {', '.join(names)}")
            return {name: (part, None) for name, part in named.items()}
        m = len(names)
        is_each = isinstance(given, tuple | list) and len(given) == m
        if is_each and (type(given) is tuple or not isinstance(given[0], list | tuple)):
            return {name: (part, None) for name, part in zip(names, given, strict=True)}
        shape = np.shape(given)
        if not shape:
            return {name: (given, None) for name in names if name not in schema.levels}
        if is_data_array(given) and len(shape) > 1:
            raise TypeError("sigma_x takes no labelled cube: pass its values, laid out like X")
        is_flat = len(shape) <= max(len(self.shape), 1) and (shape[-1] > 1 or len(shape) == 1)
        if m == 1 and is_flat:
            return {names[0]: (given, None)}
        if shape == (m, n_rows) != (n_rows, m):
            return {name: (given, lambda a, j=j: a[j]) for j, name in enumerate(names)}
        if shape[-1] not in (1, m):
            raise ValueError(
                f"sigma_x must be a number, one for each of the {m} columns, a dict by name, or "
                f"laid out like them, not {shape}"
            )
        return {name: (given, lambda a, j=j % shape[-1]: a[..., j]) for j, name in enumerate(names)}

    def _by_row(self, source: Source, variable: int, table: Table, label: str) -> Source:
        shape, given = self.shape or (table.n_rows,), source.values.shape
        if given == shape and len(shape) == 1:
            return source
        if variable == 1 and given == shape[:1] and len(shape) == 2 and not self.is_stack:
            source = source.apply(lambda a: a[:, None])  # on a grid, y runs down the rows
        order: Any = "F" if self.transposed else "C"
        if not given:
            return source.apply(lambda a: spread_to(a, (prod(shape),)))
        try:
            return source.apply(lambda a: spread_to(a, shape).reshape(prod(shape), order=order))
        except ValueError:
            raise ValueError(f"{label} has shape {given}, and the points {shape}") from None

    def of_rows(self, rows: slice | Array) -> Self:
        own = copy(self)
        own.columns, own.rows = {name: part[rows] for name, part in self.columns.items()}, rows
        return own


def _by_name(given: Data, names: tuple[str, ...]) -> dict[str, Data] | None:
    if type(given) is np.ndarray or isinstance(given, float | int | tuple | list):
        return None
    if isinstance(given, Mapping):
        return {str(name): part for name, part in given.items()}
    is_short = is_instance(given, "pandas", "Series") and len(given) <= len(names)
    if is_short and all(isinstance(name, str) for name in given.index):
        return dict(given.items())
    frame = frames.as_frame_or_series(given, "sigma_x")
    if frame is None or frames.is_series(frame):
        return None
    columns = frames.named_columns(frame, "sigma_x")
    if columns.keys().isdisjoint(names) and len(columns) == len(names):  # such as da, db for a, b
        return dict(zip(names, columns.values(), strict=True))
    return columns
