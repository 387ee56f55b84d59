"""A categorical column as one Source, which reads as its indicators and costs only its codes."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from lsqcore._core.data.table import Computed
from lsqcore._inputs.sources import Source
from lsqcore._types import Array, Floats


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


def width_of(part: Any) -> int:
    """The number of columns in one part of a table."""
    if isinstance(part, Computed):
        return part.n_columns
    values = part.values if isinstance(part, Source) else part
    return int(values.shape[-1]) if values.ndim > 1 else 1


def columns_of(part: Any, start: int, stop: int) -> Any:
    """A view of some columns of an array or a Source."""
    if not isinstance(part, Source):
        return part[..., start:stop] if part.ndim > 1 else part
    cut = part.apply(lambda a: columns_of(a, start, stop))
    return cut._replace(level=part.level + start) if is_indicators(part) else cut


def first_indicators(parts: Sequence[Any]) -> list[Any]:
    """These parts with one column for each categorical, which shows its gaps as well as all do."""
    return [columns_of(part, 0, 1) if is_indicators(part) else part for part in parts]


def joined_indicators(parts: Sequence[Any]) -> list[Any]:
    """These parts, with each run of one categorical's single indicators as one Source again."""
    joined: list[Any] = []
    for codes, run in groupby(parts, lambda part: id(part.values) if is_indicators(part) else None):
        first, *others = run
        levels = [other.level - first.level for other in others] if codes else None
        if others and levels == list(range(1, len(others) + 1)):
            joined.append(indicators(first.values, first.level, others[-1].level + 1))
        else:
            joined += [first, *others]
    return joined


def with_origins(parts: Sequence[Any], origins: Sequence[float] | Floats) -> list[Any]:
    """These parts, with each column of numbers counted from its origin."""
    moved, start = [], 0
    for part in parts:
        if isinstance(part, Source) and not is_indicators(part):
            columns = enumerate(single_columns([part]), start)
            moved += [column._replace(origin=float(origins[j])) for j, column in columns]
        else:
            moved.append(part)
        start += width_of(part)
    return moved


def single_columns(sources: Sequence[Source]) -> list[Source]:
    """A Source for each column of these."""
    columns = []
    for source in sources:
        if source.values.ndim != 2:
            columns.append(source)
        elif is_indicators(source):
            codes, levels = (
                codes_behind(source),
                range(source.level, source.level + width_of(source)),
            )
            columns += [Source(codes, level=level) for level in levels]
        else:
            columns += [source.apply(lambda a, j=j: a[:, j]) for j in range(width_of(source))]
    return columns
