# From all the rows to one triangle.

from lsqcore._core.runtime.kernels cimport Triangle
from lsqcore._core.linear.sweep cimport Sweeper
from lsqcore._core.linear.tile cimport Problem


cdef enum Route:
    GRAM
    HOUSEHOLDER
    ROUGH_GRAM  # what a Gram pass has become, if its factor lost digits and is kept

cdef Py_ssize_t reduction_sums(const Problem* problem) noexcept nogil
cdef double row_cost(const Problem* problem, Route route) noexcept nogil
cdef bint reduce(Sweeper* sweeper, const Problem* problem, Route route, const double* guess,
                 Triangle* triangle, int threads) noexcept nogil
cdef void merge_blocks(Sweeper* sweeper, const Problem* problem, Py_ssize_t p,
                       Py_ssize_t k) noexcept nogil
