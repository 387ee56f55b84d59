from libc.stdint cimport uint64_t

from lsqcore._core.linear.tile cimport Problem
from lsqcore._core.robust.sample cimport Sample
from lsqcore._core.runtime.machine cimport Arena


cdef class Start(Sample):
    cdef double* beta  # the result, without the target's offset
    cdef double* subset  # a few rows of [terms | residuals]
    cdef double* candidates
    cdef double best_squares, best_size
    cdef uint64_t random

    cdef void plan(self, const Problem* problem, Py_ssize_t most_rows, Arena* arena) noexcept nogil
    cdef bint find(self, const Problem* whole, const Py_ssize_t* sample,
                   Py_ssize_t m) noexcept nogil
