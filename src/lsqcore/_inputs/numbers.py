"""Arguments that are wanted whole, as float64 arrays."""

import numpy as np

from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._inputs.sources import Source
from lsqcore._types import Data, Floats


def with_nan(source: Source) -> Floats:
    """The values, with NaN where they are masked."""
    values = to_floats(source)
    return values if source.mask is None else np.where(source.mask, np.nan, values)


def read_finite(value: Data, label: str) -> Floats:
    """Dates and durations become seconds, as they do in `X`."""
    values = with_nan(read_array(value, label))
    if not np.isfinite(values).all():
        raise ValueError(f"{label} must be finite, with nothing missing")
    return values
