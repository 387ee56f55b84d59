"""What this installation runs on."""

import os

import numpy as np

from lsqcore._core.runtime import machine

__version__ = "0.1.0"


def get_include() -> str:
    """The folder that holds lsqcore.h, for compiling C and C++ extensions.

    Examples:
        >>> import os
        >>> os.path.exists(os.path.join(get_include(), "lsqcore.h"))
        True
    """
    return os.path.join(os.path.dirname(__file__), "include")


def show_config() -> None:
    """Print the version, the instruction set, the threads and the BLAS in use.

    Examples:
        >>> show_config()
        lsqcore  ...
        kernels  ...
        threads  ...
        BLAS     ...
    """
    import scipy

    blas = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    print(f"lsqcore  {__version__} (NumPy {np.__version__}, SciPy {scipy.__version__})")
    print(f"kernels  {machine.kernel_set()} (of {', '.join(machine.supported_kernel_sets())})")
    print(f"threads  {machine.max_threads()}")
    print(f"BLAS     {blas['name']} {blas.get('version', '')}")
