"""NumPy's slow factorisations, called so that Ctrl-C need not wait for them."""

import contextlib
import contextvars
import importlib
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

# SciPy, which is loaded on demand, needs this. It cannot be loaded once the main thread has ended.
with contextlib.suppress(RuntimeError):
    importlib.import_module("concurrent.futures.thread")

#: In values. Smaller matrices are done within a fraction of a second.
_LARGE = 250_000


def _hears_ctrl_c() -> bool:
    """Only the main thread does. Once it has ended, executors take no more work either."""
    main = threading.main_thread()
    return threading.current_thread() is main and main.is_alive()


def _interruptible(function: Callable[..., Any]) -> Callable[..., Any]:
    """After Ctrl-C, its thread finishes unseen. It only reads its arguments, so that is safe."""

    def call(a: Any, *arguments: Any, **options: Any) -> Any:
        if a.size < _LARGE or not _hears_ctrl_c():
            return function(a, *arguments, **options)
        from concurrent.futures import ThreadPoolExecutor, wait

        pool = ThreadPoolExecutor(1)
        job = pool.submit(
            contextvars.copy_context().run, partial(function, a, *arguments, **options)
        )
        pool.shutdown(wait=False)
        while not job.done():
            wait([job], 0.1)  # on Windows, a wait with no end ignores Ctrl-C
        return job.result()

    return call


def run(function: Callable[..., Any], a: Any, *arguments: Any, **options: Any) -> Any:
    """The same for any other routine. If it overwrites `a`, nothing else may hold that."""
    return _interruptible(function)(a, *arguments, **options)


cholesky = _interruptible(np.linalg.cholesky)
cond = _interruptible(np.linalg.cond)
det = _interruptible(np.linalg.det)
eigh = _interruptible(np.linalg.eigh)
inv = _interruptible(np.linalg.inv)
lstsq = _interruptible(np.linalg.lstsq)
pinv = _interruptible(np.linalg.pinv)
qr = _interruptible(np.linalg.qr)
slogdet = _interruptible(np.linalg.slogdet)
solve = _interruptible(np.linalg.solve)
svd = _interruptible(np.linalg.svd)
