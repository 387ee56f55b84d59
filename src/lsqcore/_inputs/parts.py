"""Complex arguments as two real ones, which the common input rules can read."""

from typing import Any

import numpy as np

from lsqcore._inputs.containers import is_instance
from lsqcore._inputs.sources import Source
from lsqcore._types import Data


def is_complex(value: Data) -> bool:
    if value is None or type(value) is np.ndarray:
        return value is not None and value.dtype.kind == "c"
    if is_instance(value, "pandas", "DataFrame"):
        return any(dtype.kind == "c" for dtype in value.dtypes)
    return (hasattr(value, "real") or not hasattr(value, "columns")) and np.iscomplexobj(value)


def parts_of(value: Data) -> tuple[Data, Data]:
    """The real and the imaginary part, each in the same container. Anything real comes twice."""
    if not is_complex(value):
        return value, value
    return _part(value, np.real), _part(value, np.imag)


def _part(value: Data, take: Any) -> Data:
    if is_instance(value, "pandas", "DataFrame"):
        return value.apply(_part, args=(take,))
    if not is_instance(value, "pandas", "Series"):
        return take(value)
    if value.dtype.kind not in "biufc":
        raise TypeError(f"beside complex columns, {value.name!r} must hold numbers too")
    values = value.to_numpy(complex, na_value=np.nan)
    return type(value)(take(values), index=value.index, name=value.name)


def as_complex(real: Any, imag: Any) -> Any:
    """Unlike real + 1j * imag, this keeps an infinite part to itself."""
    values = np.asanyarray(real).astype(complex)
    np.ma.getdata(values).imag = np.ma.getdata(imag)
    return values[()]


def interleaved(real: Any, imag: Any, n_rows: int) -> Source:
    """Two parts of tables as one, with two rows for each. A gap in one part is a gap in both."""
    pair = [part if isinstance(part, Source) else Source(part) for part in (real, imag)]
    shape = (-1,) if pair[0].values.ndim != 2 else (-1, pair[0].values.shape[1])

    def join(first: Any, second: Any) -> Any:
        both = np.empty((n_rows, 2, first.size // n_rows), np.result_type(first, second))
        both[:, 0], both[:, 1] = first.reshape(n_rows, -1), second.reshape(n_rows, -1)
        if both.dtype.kind == "f" and np.count_nonzero(gaps := np.isnan(both)):
            both = np.where(gaps.any(axis=1, keepdims=True), np.nan, both)
        return both.reshape(shape)

    mask = None if (own := pair[0].mask) is None else join(own, own)
    return Source(join(pair[0].values, pair[1].values), mask)
