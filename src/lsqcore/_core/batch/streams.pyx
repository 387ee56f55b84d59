"""Chunks of plain columns on their way into one factor."""

cimport cython
cimport numpy as cnp
from libc.math cimport isfinite
from libc.string cimport memset

from lsqcore._core.runtime.kernels cimport Kernels, active_kernels, aligned
from lsqcore._core.data.table cimport (
    STAGING, UNWEIGHTED, Block, Data, Run, Table, double_block, load_block,
)
from lsqcore._core.linear.tile cimport Terms
from lsqcore._core.batch.factors cimport PackedFactor, factor_data, merged

cnp.import_array()

cdef enum:
    RUN_ROWS = 256
    FEWEST_ROWS = 512
    # A merge costs about as much as factoring a few rows for each term.
    ROWS_PER_TERM = 32
    MOST_VALUES = 1 << 21


@cython.final
cdef class Stream:
    """Small chunks wait until they are worth a merge. Only one thread may use it at a time."""

    cdef Terms terms
    cdef PackedFactor done
    cdef cnp.ndarray memory  # the waiting [inputs | target] by columns, then ones and zeros
    cdef double* rows
    cdef Py_ssize_t width, capacity, ld, n_waiting

    def __cinit__(self, Terms terms not None):
        self.terms, self.width = terms, terms.design.n_inputs + 1
        self.capacity = min(ROWS_PER_TERM * self.width, MOST_VALUES // self.width)
        self.capacity = aligned(max(<Py_ssize_t>FEWEST_ROWS, self.capacity))
        self.ld = self.capacity | 8  # to spread over the cache sets

    @property
    def nobs(self):
        return self.n_waiting + (0 if self.done is None else <Py_ssize_t>self.done.tally.count)

    def let_wait(self, Table table not None):
        """Copy the rows of a plain_table. False if they are too many, weighted or not finite."""
        cdef const Data* data = &table.data
        if data.n_inputs + 1 != self.width or data.n_targets != 1:
            raise ValueError("the table does not suit the terms")
        if data.n_rows > self.capacity or data.weighting != UNWEIGHTED:
            return False
        if self.memory is None:
            self.make_room()
        if self.n_waiting + data.n_rows > self.capacity:
            self.done, self.n_waiting = self.factor(), 0
        if not self.copy_rows(data):
            return False
        self.n_waiting += data.n_rows
        return True

    cdef make_room(self):
        cdef cnp.npy_intp j, size = (self.ld + 2) * self.width + 8
        self.memory = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)
        self.rows = <double*>cnp.PyArray_DATA(self.memory)
        for j in range(2 * self.width):
            self.rows[self.ld * self.width + j] = j < self.width

    cdef bint copy_rows(self, const Data* data) noexcept:
        cdef const Kernels* kernels = active_kernels()
        cdef const double* ones = self.rows + self.ld * self.width
        cdef double[STAGING] staging
        cdef Run run = Run(0, 0, NULL, &staging[0])
        cdef Py_ssize_t i, j
        cdef double* top
        cdef double total = 0
        while run.start < data.n_rows:
            run.count = min(<Py_ssize_t>RUN_ROWS, data.n_rows - run.start)
            top = self.rows + self.n_waiting + run.start
            for i in range(2):
                load_block(kernels.load, data, &data.blocks[i], &run, ones, ones + self.width,
                           top + i * data.n_inputs * self.ld, self.ld)
            for j in range(self.width):
                if run.count >= 8:
                    total += kernels.load.sum(top + j * self.ld, run.count & ~7)
                for i in range(run.count & ~7, run.count):
                    total += top[j * self.ld + i]
            run.start += run.count
        return isfinite(total)

    def add(self, PackedFactor factor not None):
        self.done = factor if self.done is None else merged([self.done, factor])

    cpdef PackedFactor factor(self):
        """Of all the rows so far, or None if there are none."""
        cdef Block[2] blocks
        cdef Data data
        if not self.n_waiting:
            return self.done
        blocks[0] = double_block(self.rows, self.width - 1, 1, self.ld)
        blocks[1] = double_block(self.rows + (self.width - 1) * self.ld, 1, 1, 0)
        memset(&data, 0, sizeof(Data))
        data.blocks, data.n_blocks, data.n_inputs, data.n_targets = blocks, 2, self.width - 1, 1
        data.n_rows = data.line_length = self.n_waiting
        waiting = factor_data(&data, self.terms)
        if waiting is None:
            raise ValueError("the data is too large for float64; change its units")
        return waiting if self.done is None else merged([self.done, waiting])
