"""The reduced row echelon form, by Gauss-Jordan elimination that keeps track of its rounding."""

from libc.math cimport fabs

from lsqcore._core.runtime.machine cimport Watch, interrupted, raise_if_interrupted

import numpy as np

ctypedef fused number:
    double
    double complex


cdef inline double size_of(number value) noexcept nogil:
    if number is double:
        return fabs(value)
    else:
        return fabs(value.real) + fabs(value.imag)


cdef Py_ssize_t choose_pivot(
    number[:, ::1] a, double[:, ::1] reach, const Py_ssize_t[::1] pivots, Py_ssize_t rank,
    Py_ssize_t column, double tolerance, double* weights,
) noexcept nogil:
    """Zero what rounding can explain below the pivot rows. The row of the largest left, or -1."""
    cdef Py_ssize_t i, k, chosen = -1
    cdef double noise, largest = 0
    for k in range(rank):
        weights[k] = size_of(a[k, column])
    for i in range(rank, a.shape[0]):
        # The entry is what is left of this column after subtracting weighted pivot columns.
        noise = reach[i, column]
        for k in range(rank):
            noise = max(noise, weights[k] * reach[i, pivots[k]])
        if size_of(a[i, column]) <= tolerance * noise:
            a[i, column] = 0
        elif size_of(a[i, column]) > largest:
            chosen, largest = i, size_of(a[i, column])
    return chosen


cdef void clear_column(
    number[:, ::1] a, double[:, ::1] reach, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef number pivot = a[row, column], multiplier
    cdef double size = size_of(pivot)
    for j in range(column + 1, a.shape[1]):
        a[row, j] = a[row, j] / pivot
    for j in range(a.shape[1]):
        reach[row, j] /= size
    a[row, column] = 1
    for i in range(a.shape[0]):
        multiplier = a[i, column]
        if i == row or multiplier == 0:
            continue
        size = size_of(multiplier)
        for j in range(0 if i > row else column + 1, a.shape[1]):
            reach[i, j] = max(reach[i, j], size * reach[row, j])
        for j in range(column + 1, a.shape[1]):
            a[i, j] = a[i, j] - multiplier * a[row, j]
        a[i, column] = 0


def reduce(number[:, ::1] a, double tolerance):
    """Reduce `a` in place and return its pivot columns. Rows should be of about one size."""
    # The largest term that went into each entry. Its rounding error is in proportion to that.
    cdef double[:, ::1] reach = np.abs(a, order="C")
    cdef Py_ssize_t[::1] pivots = np.empty(min(a.shape[0], a.shape[1]), np.intp)
    cdef double[::1] weights = np.empty(pivots.shape[0] + 1)
    cdef Py_ssize_t rank = 0, column, row, j
    cdef Watch watch = Watch(False, 0, 0)
    with nogil:
        for column in range(a.shape[1]):
            if rank == a.shape[0] or interrupted(&watch, 0, <double>a.shape[0] * a.shape[1]):
                break
            row = choose_pivot(a, reach, pivots, rank, column, tolerance, &weights[0])
            if row < 0:
                continue
            for j in range(a.shape[1]):
                a[rank, j], a[row, j] = a[row, j], a[rank, j]
                reach[rank, j], reach[row, j] = reach[row, j], reach[rank, j]
            clear_column(a, reach, rank, column)
            pivots[rank] = column
            rank += 1
    raise_if_interrupted(&watch)
    return tuple(np.asarray(pivots[:rank]).tolist())
