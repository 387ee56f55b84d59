"""Checks and scales a covariance matrix in one reading, finds its band, and divides by a band."""

from libc.math cimport fabs

from lsqcore._core.runtime.machine cimport run_tasks, threads_for

import numpy as np

cdef enum:
    SIDE = 64  # of a block, which shares the cache with its mirror image

# Far below rounding. Products of smaller entries would be subnormal, and so very slow.
cdef double NEGLIGIBLE = 2.0 ** -100


cdef class Reading:
    cdef const double[:, :] matrix
    cdef const Py_ssize_t[::1] rows
    cdef const double[::1] scales
    cdef double tolerance
    cdef double[:, ::1] out
    cdef Py_ssize_t[:, ::1] found  # for each strip of rows: its bandwidth, and a bad entry's place

    cdef void read_strip(self, Py_ssize_t strip) noexcept nogil:
        cdef const double[:, :] matrix = self.matrix
        cdef const Py_ssize_t[::1] rows = self.rows
        cdef const double[::1] scales = self.scales
        cdef double[:, ::1] out = self.out
        cdef Py_ssize_t n = rows.shape[0], top = strip * SIDE, band = 0, bad = n * n, block, i, j
        cdef double value, mirror, tolerance = self.tolerance
        for block in range(strip, self.found.shape[0]):
            for i in range(top, min(top + SIDE, n)):
                for j in range(max(block * SIDE, i), min((block + 1) * SIDE, n)):
                    value = matrix[rows[i], rows[j]] * scales[i] * scales[j]
                    mirror = matrix[rows[j], rows[i]] * scales[i] * scales[j]
                    if not fabs(value - mirror) <= tolerance:
                        bad = min(bad, i * n + j)
                    elif fabs(value) > NEGLIGIBLE:
                        out[i, j], band = (value + mirror) / 2, max(band, j - i)
        self.found[strip, 0], self.found[strip, 1] = band, bad


cdef void read_strip(void* reading, Py_ssize_t index, int thread) noexcept nogil:
    (<Reading>reading).read_strip(index)


def correlations_of(const double[:, :] matrix, const Py_ssize_t[::1] rows,
                    const double[::1] scales, double tolerance):
    """The upper triangle of matrix[rows][:, rows] * outer(scales, scales), and its bandwidth.

    Where an entry differs from its mirror image or is not finite, None and its place instead.
    """
    cdef Py_ssize_t n = rows.shape[0], n_strips = (n + SIDE - 1) // SIDE
    cdef Reading reading = Reading()
    if scales.shape[0] != n or not 0 <= np.min(rows) <= np.max(rows) < min(matrix.shape[0],
                                                                           matrix.shape[1]):
        raise ValueError("the rows do not suit the matrix")
    result, found = np.zeros((n, n)), np.empty((n_strips, 2), np.intp)
    reading.matrix, reading.rows, reading.scales = matrix, rows, scales
    reading.tolerance, reading.out, reading.found = tolerance, result, found
    with nogil:
        run_tasks(read_strip, <void*>reading, n_strips, threads_for(1.0 * n * n))
    band, bad = int(found[:, 0].max()), int(found[:, 1].min())
    return (result, band) if bad == n * n else (None, divmod(bad, n))


def band_of(matrix, const double[::1] scales, double tolerance, double least_fill):
    """The same for all of a canonical CSR matrix, as LAPACK's lower band, and any bad place.

    The band is None if the entries fill less than that share of it.
    """
    cdef const Py_ssize_t[::1] ends = np.ascontiguousarray(matrix.indptr, np.intp)
    cdef const Py_ssize_t[::1] columns = np.ascontiguousarray(matrix.indices, np.intp)
    cdef const double[::1] values = np.ascontiguousarray(matrix.data, np.float64)
    cdef Py_ssize_t n = scales.shape[0], width = 1, i, j, at
    cdef Py_ssize_t count = min(columns.shape[0], values.shape[0])
    cdef double value, mirror
    if ends.shape[0] != n + 1:
        raise ValueError("the scales do not suit the matrix")
    for i in range(n):
        if not 0 <= ends[i] <= ends[i + 1] <= count:
            raise ValueError("the sparse matrix has malformed rows")
        for at in range(ends[i], ends[i + 1]):
            if not 0 <= columns[at] < n:
                raise ValueError("the sparse matrix has an index out of range")
            width = max(width, abs(columns[at] - i) + 1)
    if ends[n] < least_fill * width * n:
        return None, None
    found = np.zeros((n, width))
    cdef double[:, ::1] band = found, upper = np.zeros((n, width))
    for i in range(n):
        for at in range(ends[i], ends[i + 1]):
            j = columns[at]
            value = values[at] * scales[i] * scales[j]
            if j <= i:
                band[j, i - j] = value
            if j >= i:
                upper[i, j - i] = value
    for j in range(n):
        for at in range(width):
            value, mirror = band[j, at], upper[j, at]
            if not fabs(value - mirror) <= tolerance:
                return None, (j + at, j)
            band[j, at] = (value + mirror) / 2
    return found.T, None


def substitute(const double[::1, :] band not None, double[::1, :] columns not None):
    """columns = inv(L) @ columns, for L as LAPACK's lower band.

    Each row waits for the one before, so several columns go side by side.
    """
    cdef Py_ssize_t n = band.shape[1], count = columns.shape[1], block, i, j, k, reach
    cdef const double* factors
    cdef double* values
    cdef double value
    if columns.shape[0] != n:
        raise ValueError("the columns do not suit the band")
    with nogil:
        for block in range((count + 7) // 8):
            for i in range(n):
                factors, reach = &band[0, i], min(band.shape[0], n - i)
                for j in range(8 * block, min(8 * block + 8, count)):
                    values = &columns[i, j]
                    values[0] = value = values[0] / factors[0]
                    for k in range(1, reach):
                        values[k] -= factors[k] * value
