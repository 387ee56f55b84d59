"""Arrays of other libraries, which may lie on a GPU or track gradients."""

from typing import Any

import numpy as np

from lsqcore._types import Array

#: DLPack's codes for the CPU, and for the host memory that CUDA and ROCm pin.
_HOST = (1, 3, 11)


def on_host(value: Any, label: str) -> Array:
    """`np.asarray`, which also reads through DLPack, and says what to do where it cannot."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return np.asarray(value)
    if getattr(value, "requires_grad", False):
        raise TypeError(
            f"{label} tracks gradients, which lsqcore cannot carry: pass {label}.detach(), "
            "or use torch.linalg to keep them"
        )
    try:
        return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
    except (TypeError, RuntimeError, BufferError) as error:
        if value.__dlpack_device__()[0] in _HOST:
            raise TypeError(f"NumPy cannot read {label}: convert it to float64") from error
        raise TypeError(
            f"{label} is on a GPU or another device: copy it to host memory first, "
            f"with {label}.cpu() in PyTorch or {label}.get() in CuPy"
        ) from error
