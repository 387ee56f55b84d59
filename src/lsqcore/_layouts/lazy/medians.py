"""The exact median magnitude of residuals that never leave the workers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lsqcore._types import Array, Floats

_BINS = 4096
#: A band with more values than this gives only their histogram.
_MOST_VALUES = 1 << 16


def _bits(size: float) -> int:
    """These sort as non-negative doubles do."""
    return int(np.float64(size).view(np.int64))


@dataclass(frozen=True)
class Band:
    """The magnitudes whose bits run from `first` in bins of `width`, and how many lie below."""

    first: int
    width: int
    below: int
    counts: Array
    values: Floats | None

    @classmethod
    def of(cls, residuals: Floats, low: float, high: float) -> "Band":
        sizes, first = np.abs(residuals), _bits(low)
        inside, width = sizes[(sizes >= low) & (sizes <= high)], (_bits(high) - first) // _BINS + 1
        counts = np.bincount((inside.view(np.int64) - first) // width, minlength=_BINS)
        values = inside if len(inside) <= _MOST_VALUES else None
        return cls(first, width, int(np.count_nonzero(sizes < low)), counts, values)

    def __add__(self, other: "Band") -> "Band":
        counts, values = self.counts + other.counts, None
        if self.values is not None and other.values is not None and counts.sum() <= _MOST_VALUES:
            values = np.concatenate([self.values, other.values])
        return Band(self.first, self.width, self.below + other.below, counts, values)


def median_of(count: int, band: Band | None, find: Callable[[float, float], Band]) -> float:
    """Of `count` magnitudes. `band` may hold it already, and find(low, high) is a further pass."""
    total, is_fresh = 0.0, False
    for rank in (count - 1) // 2, count // 2:
        while True:
            if band is None or not 0 <= (place := rank - band.below) < band.counts.sum():
                if is_fresh:
                    raise ValueError("the residuals overflow, or the data changed between passes")
                band, is_fresh = find(0, np.inf), True
                continue
            if band.values is not None:
                size = np.partition(band.values, place)[place]
                break
            first = band.first + band.width * int(np.searchsorted(band.counts.cumsum(), place + 1))
            ends = np.array([first, min(first + band.width - 1, _bits(np.inf))]).view(np.float64)
            if band.width == 1:
                size = ends[0]
                break
            band = find(*ends)
        total, is_fresh = total + size / 2, False
    return float(total)
