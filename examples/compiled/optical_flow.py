"""From Numba: Lucas-Kanade optical flow, with one small least-squares problem for each pixel."""

import numba
import numpy as np

from lsqcore.numba_api import lstsq


@numba.njit(parallel=True)
def flow(slopes, change, reach):
    """The motion along each axis. NaN at the border, and where the image has no texture.

    `slopes` is the image's gradient, (rows, columns, 2), and `change` is the next frame minus it.
    """
    rows, columns = change.shape
    motion = np.full((rows, columns, 2), np.nan)
    for i in numba.prange(reach, rows - reach):
        for j in range(reach, columns - reach):
            near = slice(i - reach, i + reach + 1), slice(j - reach, j + reach + 1)
            a, b = slopes[near].copy().reshape(-1, 2), -change[near].ravel()
            motion[i, j] = lstsq(a, b, singular="nan")  # Numba loses exceptions in a prange loop
    return motion
