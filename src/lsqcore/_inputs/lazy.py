"""Telling Dask collections from data in memory, without importing Dask."""

import sys

from lsqcore._types import Data


def is_lazy(*values: Data) -> bool:
    """Whether any of the values is a Dask collection, or an xarray object that holds one."""
    dask = sys.modules.get("dask")
    return dask is not None and any(
        hasattr(type(value), "__dask_graph__") and dask.is_dask_collection(value)
        for value in values
    )
