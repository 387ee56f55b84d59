"""Telling Dask collections from data in memory, without importing Dask."""

import sys

import numpy as np

from lsqcore._inputs.containers import is_data_array
from lsqcore._types import Data


def is_lazy(*values: Data) -> bool:
    """Whether any of the values is a Dask collection, or an xarray object that holds one."""
    return "dask" in sys.modules and any(map(_has_graph, values))


def _has_graph(value: Data) -> bool:
    """Dask's own test tries an import for each xarray object, which takes 50 microseconds."""
    if type(value) is np.ndarray or not hasattr(type(value), "__dask_graph__"):
        return False
    if is_data_array(value):
        return value.chunks is not None and value.__dask_graph__() is not None
    return bool(sys.modules["dask"].is_dask_collection(value))
