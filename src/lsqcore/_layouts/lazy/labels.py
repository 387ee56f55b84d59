"""`absorb` and `clusters` beside Dask collections. Their codes are held in memory."""

from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._inference.dependence import with_pairs
from lsqcore._inputs.factors import MISSING, RowLabels, read_labels, without_rows
from lsqcore._inputs.lazy import is_lazy
from lsqcore._inputs.offsets import Offset
from lsqcore._inputs.tables import Options
from lsqcore._types import Array, Data, Flags


def load_labels(options: Options) -> list[RowLabels]:
    """Reads the labels. They then hold only their codes, so that they can travel."""
    chosen = [labels for labels in options.labels if isinstance(labels, RowLabels)]
    for labels in (labels for labels in chosen if not labels.factors):
        columns = {
            name: own.compute() if is_lazy(own) else own for name, own in labels.columns.items()
        }
        n_rows = len(next(iter(columns.values())))
        labels.factors = [
            read_labels(own, name, labels.argument, n_rows) for name, own in columns.items()
        ]
        labels.given, labels.earlier, labels.columns = None, None, dict.fromkeys(columns)
    return chosen


def label_arguments(options: Options) -> dict[str, Array]:
    """What blocks of rows need of them: their clusters, and which rows lack a label."""
    arguments, gaps = {}, []
    for labels in load_labels(options):
        for factor in (factor for factor in labels.factors if factor.has_gaps):
            if options.missing != "drop":
                labels.check_present(factor, factor.codes == MISSING)
            gaps.append(factor.codes < 0)
        if labels.argument == "clusters":
            arguments["clusters"] = np.column_stack(
                [way.codes for way in with_pairs(labels.factors)]
            )
    return arguments | ({"the labels": np.any(gaps, axis=0)} if gaps else {})


class HiddenRows(NamedTuple):
    """Stands for all the labels in a block's options."""

    hidden: Flags
    argument: str = "the labels"

    def named_columns(self) -> list[tuple[str, Data]]:
        return []

    def read(self, table: Table) -> Table:
        return without_rows(table, self.hidden)


def labels_in(parts: dict[str, Data]) -> Any:
    hidden = [HiddenRows(parts["the labels"])] if "the labels" in parts else []
    return (*hidden, Offset(parts["offset"])) if "offset" in parts else tuple(hidden)
