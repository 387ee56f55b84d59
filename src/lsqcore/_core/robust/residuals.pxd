from libc.stddef cimport ptrdiff_t

from lsqcore._core.linear.sweep cimport Sweeper, Visit
from lsqcore._core.linear.tile cimport Problem
from lsqcore._core.robust.losses cimport Loss


cdef extern from "kernels/robust/robust.h" nogil:
    ctypedef struct RobustKernels "lsq_robust_kernels":
        double (*bend)(double* u, ptrdiff_t rows, double stretch, double k,
                       int tukey) noexcept nogil
        void (*weigh)(const double* residuals, ptrdiff_t count, double stretch, double k, int tukey,
                      double* out) noexcept nogil
        ptrdiff_t (*gather)(const double* residuals, ptrdiff_t count, double low, double high,
                            double* out, ptrdiff_t* below) noexcept nogil


cdef const RobustKernels* robust_kernels() noexcept nogil


cdef class Passes:
    cdef Problem problem
    cdef Sweeper sweeper
    cdef double[:, ::1] scaling
    cdef double[::1] against
    cdef unsigned char[::1] scratch
    cdef tuple owners

    cdef int run(self, Visit visit, void* job, Py_ssize_t n_sums, double cost,
                 double target_offset) except -1
    cdef block_sums(self, Py_ssize_t n_sums)
    cdef int check_rows(self, Py_ssize_t length) except -1
    cdef const double* pull(self, const double* beta, double* residuals, Loss loss,
                            double scale) except NULL
    cdef double oppose(self, const double* beta) noexcept
    cdef run_whitened(self, Visit visit, const double[:, :] root, void* argument,
                      Py_ssize_t n_sums, double target_offset)
