"""Computed blocks that feed the tiles: the rows of a sparse matrix, and some of the rows."""

from libc.string cimport memset

from lsqcore._core.data.table cimport Computed, Table

import numpy as np


cdef class SparseRows(Computed):
    """A well-formed CSR matrix of float64."""

    cdef readonly object matrix
    cdef const double[::1] values
    cdef const int[::1] columns
    cdef const Py_ssize_t[::1] starts

    def __init__(self, matrix):
        self.matrix, self.values = matrix, np.ascontiguousarray(matrix.data)
        self.columns = np.ascontiguousarray(matrix.indices, np.intc)
        self.starts = np.ascontiguousarray(matrix.indptr, np.intp)
        self.n_rows, self.n_columns = matrix.shape

    cdef void fill(self, const Py_ssize_t* index, Py_ssize_t start, Py_ssize_t count, double* out,
                   Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t i, j, row
        for j in range(self.n_columns):
            memset(out + j * ld, 0, count * sizeof(double))
        for i in range(count):
            row = start + i if index == NULL else index[start + i]
            for j in range(self.starts[row], self.starts[row + 1]):
                out[self.columns[j] * ld + i] += self.values[j]


cdef class SomeRows(Computed):
    """A slice of another block's rows, or those that an array lists."""

    cdef Computed whole
    cdef Py_ssize_t first
    cdef const Py_ssize_t[::1] listed

    def __init__(self, Computed whole not None, rows):
        self.whole, self.n_columns, self.listed = whole, whole.n_columns, None
        if isinstance(rows, slice):
            span = range(whole.n_rows)[rows]
            self.first, self.n_rows = span.start, len(span)
            return
        if len(rows) and not 0 <= rows.min() <= rows.max() < whole.n_rows:
            raise ValueError("the rows are out of range")
        self.listed, self.n_rows = rows, len(rows)

    cdef void fill(self, const Py_ssize_t* index, Py_ssize_t start, Py_ssize_t count, double* out,
                   Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t[64] moved
        cdef Py_ssize_t i, row, done = 0, size
        if index == NULL and self.listed is None:
            self.whole.fill(NULL, self.first + start, count, out, ld)
            return
        while done < count:
            size = min(count - done, 64)
            for i in range(size):
                row = start + done + i if index == NULL else index[start + done + i]
                moved[i] = self.first + row if self.listed is None else self.listed[row]
            self.whole.fill(moved, 0, size, out + done, ld)
            done += size


cdef class PickedRows(Table):
    """Some rows of a table, read in place. Only for the core: its `inputs` keep every row."""

    cdef const Py_ssize_t[::1] rows

    def __init__(self, Table whole not None, const Py_ssize_t[::1] rows not None):
        cdef Py_ssize_t i
        Table.__init__(self, whole.inputs, whole.targets, whole.weights, whole.data.weighting,
                       whole.data.drop_nan)
        for i in range(rows.shape[0]):
            if not 0 <= rows[i] < self.data.n_rows:
                raise ValueError("the rows are out of range")
        self.rows, self.data.n_rows = rows, rows.shape[0]
        if rows.shape[0]:
            self.data.index = &rows[0]
