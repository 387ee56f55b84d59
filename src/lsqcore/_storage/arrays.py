"""The arrays of immutable objects."""

from typing import Any

import numpy as np

_NUMPY = (np.ndarray, np.generic)


def read_only(value: Any) -> Any:
    """An array that cannot be written to, or the plain number in a 0-d one."""
    if not isinstance(value, _NUMPY):
        return value
    if value.ndim == 0:
        return value.item()
    if value.flags.writeable:
        value = value.view()
        value.setflags(write=False)
    return value
