from libc.stdint cimport uint64_t

from lsqcore._core.linear.tile cimport Problem, Tile
from lsqcore._core.robust.cached cimport Cached
from lsqcore._core.runtime.machine cimport Arena


cdef class Start:
    cdef Cached rows
    cdef Problem problem  # the sample, in a scaling that outliers do not sway
    cdef Tile tile
    cdef double* beta  # the result, without the target's offset
    cdef bint has_flags  # some input is constant on most rows, as a category's indicator is

    cdef Py_ssize_t m, h, p
    cdef double* inputs  # and the target, each less its median
    cdef double* spreads  # of those; 0 where a distance would mean nothing
    cdef double* distances
    cdef double* far  # NaN where a row is far out in X, else 0
    cdef double* subset  # a few rows of [terms | residuals]
    cdef double* candidates
    cdef double best_squares, best_size
    cdef uint64_t random

    cdef void plan(self, const Problem* problem, Py_ssize_t most_rows, Arena* arena) noexcept nogil
    cdef bint find(self, const Problem* whole, const Py_ssize_t* sample,
                   Py_ssize_t m) noexcept nogil
    cdef bint is_thin(self) noexcept nogil


cdef Py_ssize_t thin_out(Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t p) noexcept nogil


cdef inline Py_ssize_t sample_size(Py_ssize_t p) noexcept nogil:
    """Enough that 40% of bad rows stay a minority, with p rows to spare."""
    return 512 + 16 * p
