"""Rows with 1 as their target, to learn whether their terms can make a constant."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Malloc
from libc.math cimport isfinite
from libc.string cimport memcpy

from lsqcore._core.data.table cimport UNWEIGHTED, Block, Data, Table, double_block

cnp.import_array()

cdef double ONE = 1


@cython.final
cdef class RowsOfOnes(Table):
    """About `count` evenly spaced rows of a table, or all, read in place. Only for the core."""

    cdef Table whole
    cdef cnp.ndarray rows

    def __init__(self, Table whole not None, cnp.npy_intp count):
        cdef Py_ssize_t i, n = whole.data.n_rows, last = len(whole.inputs)
        cdef Py_ssize_t* rows
        if self.whole is not None:
            raise ValueError("a table is made once")
        cdef Block* blocks = <Block*>PyMem_Malloc((last + 1) * sizeof(Block))
        if blocks == NULL:
            raise MemoryError
        memcpy(blocks, whole.data.blocks, last * sizeof(Block))
        blocks[last] = double_block(&ONE, 1, 0, 0)
        if whole.data.n_targets == 1:
            blocks[last].mask = whole.data.blocks[last].mask
        self.whole, self.inputs, self.data = whole, whole.inputs, whole.data
        self.data.blocks, self.data.n_blocks, self.data.n_targets = blocks, last + 1, 1
        if self.data.weights.columns > 1:  # each series' own
            self.data.weighting, self.data.weights.columns = UNWEIGHTED, 0
        if count < 2 or 2 * count > n:
            return
        self.rows = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INTP, 0)
        rows = <Py_ssize_t*>cnp.PyArray_DATA(self.rows)
        for i in range(count):
            rows[i] = i * (n - 1) // (count - 1)
            rows[i] = rows[i] if whole.data.index == NULL else whole.data.index[rows[i]]
        self.data.index, self.data.n_rows = rows, count

    def level_column(self):
        """(place, value) for the one input that is the same in all the rows, and not 0; or None."""
        cdef const Data* data = &self.data
        cdef cnp.ndarray read, masked
        read, masked = self.read(0, data.n_rows)
        cdef const double* values = <double*>cnp.PyArray_DATA(read)
        cdef char* left_out = cnp.PyArray_BYTES(masked)
        cdef Py_ssize_t i, j, n = data.n_rows, first = 0, count = 0, place = 0, n_level = 0
        cdef bint is_level
        for i in range(n - 1, -1, -1):
            for j in range(data.n_inputs + 2):
                left_out[i] |= not isfinite(values[j * n + i])
            if not left_out[i]:
                first, count = i, count + 1
        for j in range(data.n_inputs if count > 1 else 0):
            is_level = values[j * n + first] != 0
            for i in range(n):
                is_level &= left_out[i] or values[j * n + i] == values[j * n + first]
            if is_level:
                place, n_level = j, n_level + 1
        return (place, values[place * n + first]) if n_level == 1 else None
