from lsqcore._core.linear.tile cimport Problem, Tile
from lsqcore._core.robust.cached cimport Cached
from lsqcore._core.runtime.machine cimport Arena


cdef class Sample:
    cdef Cached rows
    cdef Problem problem
    cdef Tile tile
    cdef Py_ssize_t m, h, p  # rows, the half of them that a fit must suit, and terms
    cdef bint has_flags  # some input is constant on most rows, as a category's indicator is
    cdef double* inputs  # and the target, each less its median; only until the terms are loaded
    cdef signed char* sides  # the signs of those
    cdef double* spreads  # of those; 0 where a distance would mean nothing
    cdef double* distances
    cdef double* far  # NaN where a row is far out in X, else 0
    cdef double* transposed  # the root

    cdef void plan_sample(self, const Problem* problem, Py_ssize_t most_rows,
                          Arena* arena) noexcept nogil
    cdef Py_ssize_t load(self, const Problem* whole, const Py_ssize_t* index,
                         Py_ssize_t m) noexcept nogil
    cdef bint find_leverages(self) noexcept nogil
    cdef bint is_thin(self) noexcept nogil


cdef Py_ssize_t thin_out(Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t p) noexcept nogil


cdef inline Py_ssize_t sample_size(Py_ssize_t p) noexcept nogil:
    """Enough that 40% of bad rows stay a minority, with p rows to spare."""
    return 512 + 16 * p
