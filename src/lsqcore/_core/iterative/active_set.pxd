# Minimises |a @ x - b|² / 2 + sum(l1 * |x - kink|) for low <= x <= high, exactly.

from lsqcore._core.iterative.matrix cimport VectorKernels
from lsqcore._core.runtime.machine cimport Watch


cdef struct Variable:
    Py_ssize_t index  # the caller's, since the search reorders them
    double low, high, kink, l1
    double noise  # the norm of its column's rounding errors; 0 if no column can be dependent
    # The rest is the search's own.
    double norm
    double floor, ceiling, slope  # of the smooth piece that a free variable is on

# The rows are rotated and the columns reordered, so that `a` stays triangular with the free
# variables first.
cdef struct ActiveSet:
    const VectorKernels* kernels
    Py_ssize_t n_rows, p, ld, n_free
    double* rows  # [a | b], `ld` apart
    double* x
    double* work
    Variable* variables


cdef bint open_set(ActiveSet* s, Py_ssize_t n_rows, Py_ssize_t p) noexcept nogil
cdef void close_set(ActiveSet* s) noexcept nogil
cdef bint triangulate(ActiveSet* s, Watch* watch) noexcept nogil
cdef void move(ActiveSet* s, Py_ssize_t source, Py_ssize_t to) noexcept nogil
cdef bint minimise(ActiveSet* s, bint start_free, Watch* watch) noexcept nogil
cdef bint is_dependent(ActiveSet* s, Py_ssize_t j) noexcept nogil
cdef double squared_misfit(const ActiveSet* s) noexcept nogil
