"""What a family of functions is told about the columns that it applies to."""

from collections.abc import Sequence
from typing import NamedTuple

from lsqcore._core.data.table import Table
from lsqcore._inputs.sources import Source

#: (least, greatest) for each column. An end that no row gives is infinite.
Ranges = Sequence[Sequence[float]]


class Input(NamedTuple):
    """One of the columns that a basis is applied to."""

    name: str
    #: The categorical variable that it is an indicator of, or None.
    category: str | None
    #: Whether it only stands in for the constant, so that its products would be redundant.
    is_constant: bool = False


class Rows(NamedTuple):
    """Those columns' data."""

    sources: Sequence[Source]
    #: Says which rows are usable.
    table: Table
    ranges: Ranges
