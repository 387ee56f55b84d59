"""Telling Dask collections from data in memory, without importing Dask."""

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from lsqcore._inputs.containers import is_data_array
from lsqcore._types import Data

#: Each pass over the blocks costs the scheduler milliseconds. A fit that would take many loads this
#: much instead, and one that takes a single pass so many times less.
MOST_BYTES_LOADED, _PASSES = 64 << 20, 32


def is_lazy(*values: Data) -> bool:
    """Whether any of the values is a Dask collection, or an xarray object that holds one."""
    return "dask" in sys.modules and any(map(_has_graph, values))


def _has_graph(value: Data) -> bool:
    """Dask's own test tries an import for each xarray object, which takes 50 microseconds."""
    if not _may_have_graph(value.__class__):
        return False
    if is_data_array(value):
        return type(value.variable._data) is not np.ndarray and value.__dask_graph__() is not None
    return bool(sys.modules["dask"].is_dask_collection(value))


@lru_cache(maxsize=256)
def _may_have_graph(cls: type) -> bool:
    return hasattr(cls, "__dask_graph__")


def computed_if_small(
    arguments: Sequence[Data], options: Mapping[str, Any], rereads: bool
) -> tuple[list[Data], dict[str, Any]] | None:
    """The same in memory, if the lazy ones are arrays that cost less to load than to visit."""
    values = [*arguments, *options.values()]
    places = [i for i, value in enumerate(values) if _has_graph(value)]
    lazy = [values[i] for i in places]
    most = MOST_BYTES_LOADED if rereads else MOST_BYTES_LOADED // _PASSES
    if not (all(map(_has_real_blocks, lazy)) and sum(array.nbytes for array in lazy) < most):
        return None
    for i, computed in zip(places, sys.modules["dask"].compute(*lazy), strict=True):
        values[i] = computed
    return values[: len(arguments)], dict(zip(options, values[len(arguments) :], strict=True))


def _has_real_blocks(value: Data) -> bool:
    block = getattr(value.data if is_data_array(value) else value, "_meta", None)
    return type(block) in (np.ndarray, np.ma.MaskedArray) and value.dtype.kind in "biufmM"
