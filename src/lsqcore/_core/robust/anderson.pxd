# Anderson's acceleration of a fixed-point iteration.

from libc.math cimport sqrt
from libc.string cimport memcpy


cdef enum:
    MEMORY = 6  # the earlier steps that a blend may use


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += a[i] * b[i]
    return total


cdef inline void add(double* total, double factor, const double* a, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        total[i] += factor * a[i]


cdef inline void blend(const double* steps, const double* ends, Py_ssize_t last, Py_ssize_t n,
                       double* scratch, double* out) noexcept nogil:
    """The blend of the recent `ends` whose blend of `steps` is the shortest.

    `scratch` holds 2 * MEMORY vectors of n values.
    """
    cdef const double* step = steps + last * n
    cdef double* pair = scratch  # a change of the step, then that of its end
    cdef double before, after
    cdef Py_ssize_t i, k, kept = 0
    memcpy(out, ends + last * n, n * sizeof(double))
    for k in range(last - 1, max(last - min(<Py_ssize_t>MEMORY, n), 0) - 1, -1):
        for i in range(n):
            pair[i], pair[n + i] = step[i] - steps[k * n + i], ends[last * n + i] - ends[k * n + i]
        before = dot(pair, pair, n)
        for i in range(kept):  # Gram-Schmidt, newest first
            add(pair, -dot(pair, scratch + 2 * n * i, n), scratch + 2 * n * i, 2 * n)
        after = dot(pair, pair, n)
        if not after > 1e-6 * before:
            return
        after = 1 / sqrt(after)
        for i in range(2 * n):
            pair[i] *= after
        add(out, -dot(step, pair, n), pair + n, n)
        pair, kept = pair + 2 * n, kept + 1
