"""The arguments `instruments` and `endogenous` of two-stage least squares."""

import copy
import re
from typing import Any, Self

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.linear.fitting import survey_table
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.linear.tile import Terms
from lsqcore._inputs.columns import read_matrix
from lsqcore._inputs.factors import without_rows
from lsqcore._inputs.indicators import codes_behind, first_indicators, indicators, is_indicators
from lsqcore._inputs.rows import check_values, usable_rows
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.sparse import is_sparse
from lsqcore._inputs.tables import Options
from lsqcore._types import Array, Data, Flags


class Instruments:
    """Like RowLabels, they are read when the data is."""

    argument = "instruments"

    def __init__(self, given: Data, has_intercept: bool) -> None:
        self.given, self.has_intercept = given, has_intercept
        self.sources: list[Any] = []
        #: Which of the model's terms they stand in for.
        self.endogenous: Flags = np.zeros(0, bool)

    def among(self, options: Options) -> Options:
        """The same rules for the rows, which then read these too."""
        labels: Any = (*options.labels, self)
        return options._replace(labels=labels)

    def named_columns(self) -> list[tuple[str, Data]]:
        return [(self.argument, self.given)]

    def read(self, table: Table) -> Table:
        """Reads those of a table's rows, and gives it without the rows that lack one."""
        if isinstance(self.given, str):
            raise TypeError(
                f"instruments takes the columns themselves, such as df[{self.given!r}], not a name"
            )
        if is_sparse(self.given):
            raise TypeError("instruments must be an array or a data frame, not a sparse matrix")
        try:
            sources, schema, n_rows = read_matrix(self.given)
        except (TypeError, ValueError) as error:
            raise type(error)(re.sub(r"\bX\b", self.argument, str(error))) from None
        if n_rows != table.n_rows:
            raise ValueError(f"X has {table.n_rows} rows, but instruments has {n_rows}")
        self.sources = list(map(self._coded, sources))
        own = Table(first_indicators(self.sources), drop_nan=table.drop_nan)
        if np.count_nonzero(usable := usable_rows(own)) < n_rows:
            table = without_rows(table, ~usable)
        if own.n_inputs and survey_table(own, Terms(own.n_inputs, False))[0] == Outcome.BAD_VALUE:
            names = tuple(f"column {name!r} of instruments" for name in schema.variables)
            counted = Table(own.inputs, [np.zeros(n_rows)], drop_nan=table.drop_nan)
            check_values(
                without_rows(counted, ~usable_rows(table)), Schema(names, {}, arguments=names)
            )
        return table

    def _coded(self, source: Any) -> Any:
        """Without an intercept, the first category needs a column too."""
        if self.has_intercept:
            return source.near_its_origin()
        if is_indicators(source):
            return indicators(codes_behind(source), 0, source.values.shape[1] + 1)
        return source

    def of_rows(self, rows: slice | Array) -> Self:
        own = copy.copy(self)
        own.given, own.sources = None, [source.apply(lambda a: a[rows]) for source in self.sources]
        return own

    def of_terms(self, terms: Flags) -> Self:
        own = copy.copy(self)
        own.endogenous = self.endogenous[terms]
        return own


def read_endogenous(endogenous: Any, schema: Schema) -> set[str]:
    """The variables that it names or numbers."""
    known = schema.variables
    is_one = isinstance(endogenous, str | int) or np.ndim(endogenous) == 0
    if not is_one and len(endogenous) > len(known):
        raise ValueError(
            f"endogenous has {len(endogenous)} entries, but X has {len(known)} columns: put the "
            "endogenous columns in X, and give their names or positions"
        )
    chosen = set()
    for column in [endogenous] if is_one else list(endogenous):
        is_position = isinstance(column, int | np.integer) and not isinstance(column, bool)
        if not (is_position or isinstance(column, str)):
            raise TypeError(f"endogenous takes names or positions of columns of X, not {column!r}")
        if not (-len(known) <= column < len(known) if is_position else column in known):
            raise ValueError(f"X has no column {column!r}, which endogenous names")
        chosen.add(known[column] if is_position else column)
    if not chosen:
        raise ValueError("endogenous names no column: use fit")
    return chosen
