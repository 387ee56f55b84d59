"""Groups of a sparse Jacobian's columns that share no row, so one call differences them all."""

from cpython.exc cimport PyErr_CheckSignals

import numpy as np


def colour_columns(const Py_ssize_t[::1] column_starts, const Py_ssize_t[::1] rows,
                   const Py_ssize_t[::1] row_starts, const Py_ssize_t[::1] columns,
                   const Py_ssize_t[::1] order):
    """Gives each column in `order` the first colour that is free, from a matrix's CSC and CSR."""
    cdef Py_ssize_t j, k, at, other, colour, n = order.shape[0]
    result = np.full(n, n, np.intp)
    cdef Py_ssize_t[::1] colours = result, taken_for = np.full(n + 1, -1, np.intp)
    for k in range(n):
        j, colour = order[k], 0
        for at in range(column_starts[j], column_starts[j + 1]):
            for other in range(row_starts[rows[at]], row_starts[rows[at] + 1]):
                taken_for[colours[columns[other]]] = j
        while taken_for[colour] == j:
            colour += 1
        colours[j] = colour
        PyErr_CheckSignals()
    return result
