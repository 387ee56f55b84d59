"""Reads a dense covariance matrix once: checks it, scales it, and measures its band."""

from libc.math cimport fabs

import numpy as np

cdef enum:
    SIDE = 64  # of a block, which shares the cache with its mirror image

# Far below rounding. Products of smaller entries would be subnormal, and so very slow.
cdef double NEGLIGIBLE = 2.0 ** -100


def correlations_of(const double[:, :] matrix, const Py_ssize_t[::1] rows,
                    const double[::1] scales, double tolerance):
    """The lower triangle of matrix[rows][:, rows] * outer(scales, scales), and its bandwidth.

    Where an entry differs from its mirror image or is not finite, None and its place instead.
    """
    cdef Py_ssize_t n = rows.shape[0], band = 0, top = 0, left, i, j, bad = -1
    cdef double value, mirror
    if scales.shape[0] != n or not 0 <= np.min(rows) <= np.max(rows) < min(matrix.shape[0],
                                                                           matrix.shape[1]):
        raise ValueError("the rows do not suit the matrix")
    result = np.zeros((n, n))
    cdef double[:, ::1] out = result
    with nogil:
        while top < n:
            left = 0
            while left <= top:
                for i in range(top, min(top + SIDE, n)):
                    for j in range(left, min(left + SIDE, i + 1)):
                        value = matrix[rows[i], rows[j]] * scales[i] * scales[j]
                        mirror = matrix[rows[j], rows[i]] * scales[i] * scales[j]
                        if not fabs(value - mirror) <= tolerance:
                            bad = i * n + j if bad < 0 else bad
                        elif fabs(value) > NEGLIGIBLE:
                            out[i, j], band = (value + mirror) / 2, max(band, i - j)
                left += SIDE
            top += SIDE
    return (result, band) if bad < 0 else (None, divmod(bad, n))
