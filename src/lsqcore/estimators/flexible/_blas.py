"""Keeps BLAS to one thread while SciPy or NumPy works between our kernels.

Its spinning threads would compete with ours, and their number would change the bits.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# By process, since a forked child could inherit a lock that is held.
_locks: dict[int, threading.Lock] = {}


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Most limits hold for the whole process, so a thread restores only those that it lowered."""
    lock, limits = _locks.setdefault(os.getpid(), threading.Lock()), ExitStack()
    try:
        with lock:
            threaded = [it.filepath for it in _libraries().lib_controllers if it.num_threads != 1]
            limits.enter_context(_libraries().select(filepath=threaded).limit(limits=1))
        yield
    finally:
        with lock:
            limits.close()
