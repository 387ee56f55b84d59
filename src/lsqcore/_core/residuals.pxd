from lsqcore._core.linear.sweep cimport Sweeper, Visit
from lsqcore._core.linear.tile cimport Problem
from lsqcore._core.losses cimport Loss


cdef class Passes:
    cdef Problem problem
    cdef Sweeper sweeper
    cdef double[:, ::1] frame
    cdef double[::1] against
    cdef unsigned char[::1] scratch
    cdef tuple owners

    cdef int run(self, Visit visit, void* job, Py_ssize_t n_sums, double cost,
                 double target_offset) except -1
    cdef block_sums(self, Py_ssize_t n_sums)
    cdef int check_rows(self, Py_ssize_t length) except -1
    cdef const double* pull(self, const double* beta, double* residuals, Loss loss,
                            double scale) except NULL
    cdef run_whitened(self, Visit visit, root, const double* factors, const double* blur,
                      Py_ssize_t n_sums, double target_offset)
