"""Keeps BLAS to one thread while SciPy or NumPy works between our kernels.

Its spinning threads would compete with ours, and their number would change the bits.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> AbstractContextManager[Any]:
    return _libraries().limit(limits=1)
