"""Compiled algorithms. Nothing here imports from the rest of the package."""

import os
import sys


def _load_runtime() -> None:
    """Load OpenMP with workers that soon sleep, unless the user has chosen how they wait.

    By default they spin for milliseconds after each job, on cores that BLAS or another process
    wants. The runtimes take this setting only from the environment, and only as they load.
    """
    brief = {"GOMP_SPINCOUNT": "20000", "KMP_BLOCKTIME": "1"}
    ours = {} if os.environ.keys() & {"OMP_WAIT_POLICY", *brief} else brief
    os.environ.update(ours)
    try:
        import lsqcore._core.runtime.machine  # noqa: F401
    finally:
        for name in ours:
            del os.environ[name]


if sys.platform == "darwin":
    # macOS wheels each carry LLVM's runtime, and without this a second copy aborts the process.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
_load_runtime()
