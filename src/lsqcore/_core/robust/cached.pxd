from lsqcore._core.linear.tile cimport Problem, Tile
from lsqcore._core.robust.linear cimport Linear
from lsqcore._core.runtime.kernels cimport FactorKernels, Triangle
from lsqcore._core.runtime.machine cimport Arena, Watch


# Columns are `ld` apart, and have `rows` entries, zero where a row is unusable or past the last.
cdef class Cached(Linear):
    cdef const FactorKernels* kernels
    cdef Py_ssize_t rows, ld
    cdef double* terms  # times the roots of the rows' own weights, as are the next two
    cdef double* residuals  # the column after the terms
    cdef double* target
    cdef double* gaps  # NaN where a row is to be left out, else 0
    cdef bint has_gaps
    cdef double* weighted  # room for a few of the terms
    cdef double* gradient
    cdef double* inverse  # the root
    cdef Triangle factor
    cdef double damping  # relative to the diagonal; with any, every solve succeeds
    cdef double typical_root
    cdef Watch* watch

    cdef void plan(self, Py_ssize_t most_rows, Py_ssize_t p, Arena* arena) noexcept nogil
    cdef void load(self, const Problem* problem, Tile* tile) noexcept nogil
    cdef void find_residuals(self) noexcept nogil
    cdef bint improve(self, const double* columns, const double* weights, Py_ssize_t rows,
                      Py_ssize_t ld) noexcept nogil
    cdef double condition(self) noexcept nogil
