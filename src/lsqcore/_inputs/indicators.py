"""A categorical column as one Source, which reads as its indicators and costs only its codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lsqcore._inputs.sources import Source
from lsqcore._types import Array


def indicators(codes: Array, first: int, n_levels: int) -> Source:
    """A column for each level from `first`. A negative code is missing."""
    columns = np.broadcast_to(codes[:, None], (len(codes), max(n_levels - first, 0)))
    return Source(columns, level=first)


def is_indicators(part: Any) -> bool:
    return isinstance(part, Source) and part.level >= 0


def codes_behind(source: Source) -> Array:
    values = source.values
    if values.ndim == 1:
        return values
    return values[:, 0] if values.shape[1] else np.zeros(len(values), np.int8)


def single_columns(sources: Sequence[Source]) -> list[Source]:
    """A Source for each column of these."""
    columns = []
    for source in sources:
        if source.values.ndim != 2:
            columns.append(source)
            continue
        for j in range(source.values.shape[1]):
            column = source.apply(lambda a, j=j: a[:, j])
            columns.append(column._replace(level=source.level + j) if source.level >= 0 else column)
    return columns
