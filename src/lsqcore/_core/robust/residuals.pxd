from lsqcore._core.linear.sweep cimport Sweeper, Visit
from lsqcore._core.linear.tile cimport Problem, Tile
from lsqcore._core.runtime.kernels cimport Tally


cdef void load_terms(const Problem* problem, Tile* tile, Tally* tally) noexcept nogil
cdef void load_residuals(const Problem* problem, Tile* tile, Tally* tally, const double* against,
                         double* out) noexcept nogil


cdef class Passes:
    cdef Problem problem
    cdef Sweeper sweeper
    cdef double[:, ::1] scaling
    cdef double[::1] against
    cdef unsigned char[::1] scratch
    cdef tuple owners

    cdef int run(self, Visit visit, void* job, Py_ssize_t n_sums, double cost,
                 double target_offset) except -1
    cdef total(self, Py_ssize_t n_sums)
    cdef int check_rows(self, Py_ssize_t length) except -1
    cdef double oppose(self, const double* beta) noexcept
    cdef run_whitened(self, Visit visit, const double[:, :] root, void* argument,
                      Py_ssize_t n_sums, double target_offset)
