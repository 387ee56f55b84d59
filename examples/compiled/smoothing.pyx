# cython: language_level=3, freethreading_compatible=True
"""From Cython: a Savitzky-Golay filter for unevenly spaced points."""

cimport lsqcore.cython_api as lsq

import numpy as np


def smooth(const double[::1] x, const double[::1] y, Py_ssize_t window, Py_ssize_t degree):
    """At each x, the value of a polynomial fitted to the `window` points around it."""
    cdef Py_ssize_t n = len(x), i, j, first
    cdef size_t size = lsq.polyfit_work_bytes(window, degree)
    cdef int status = lsq.OK
    if len(y) != n or not 0 < window <= n or size == 0:
        raise ValueError("the lengths, the window or the degree do not fit")
    cdef unsigned char[::1] work = np.empty(size, np.uint8)
    cdef double[::1] near = np.empty(window), coef = np.empty(degree + 1), out = np.empty(n)

    with nogil:
        for i in range(n):
            first = max(0, min(i - window // 2, n - window))
            for j in range(window):
                near[j] = x[first + j] - x[i]
            status = lsq.polyfit(
                window, degree, &near[0], &y[first], NULL, &coef[0], NULL, &work[0], size
            )
            if status != lsq.OK:
                break
            out[i] = coef[0]
    if status != lsq.OK:
        raise ValueError(f"around point {i}, {lsq.message(status).decode()}")
    return np.asarray(out)
